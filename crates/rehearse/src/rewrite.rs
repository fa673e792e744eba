//! The two changes to a template's text: a command cannot install AWS's tools over cfn-boot, and a real wait condition
//! handle loses its signature.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::programs::KEEP_TOOLS;
use super::shared::DIRECTORY;
use super::stack::FakeStack;
use super::waiting::without_signatures;
use super::wiring::AWS_TOOLS;
use cfn_boot_template::{Entry, JsonStyle, Kind, Node, Value, parse_text};

const INSTALLERS: [&str; 6] = ["yum", "dnf", "apt", "apt-get", "zypper", "rpm"];
/// These can have a version after their name.
const PYTHON_INSTALLERS: [&str; 3] = ["pip", "easy_install", "python"];
/// Words that can stand before a command's name.
const PREFIXES: [&str; 11] = ["sudo", "env", "if", "then", "else", "elif", "do", "until", "while", "!", "{"];

/// What is not text stays as it is.
pub fn bytes(bytes: &[u8]) -> Vec<u8> {
    str::from_utf8(bytes).map_or_else(|_| bytes.to_vec(), |text| script(text).into_bytes())
}

pub fn stack(stack: &FakeStack) -> FakeStack {
    let mut stack = stack.clone();
    for json in stack.resources.values_mut().filter_map(|resource| resource.metadata.as_mut()) {
        if let Ok(parsed) = parse_text(json) {
            *json = metadata(&parsed).to_json(JsonStyle::Verbatim);
        }
    }
    stack
}

pub fn metadata(node: &Node) -> Node {
    let is_base64 = node.get_text("encoding") == Some("base64");
    let entry = |entry: &Entry| {
        let encoded = entry.node.text().filter(|_| is_base64 && &*entry.key == "content");
        let node = match encoded.and_then(|text| BASE64_STANDARD.decode(text.replace(char::is_whitespace, "")).ok()) {
            Some(decoded) => Node::scalar(BASE64_STANDARD.encode(bytes(&decoded)), Kind::Text, entry.position),
            None => metadata(&entry.node),
        };
        Entry { node, ..entry.clone() }
    };
    match &node.value {
        Value::Map(entries) => Node::map(entries.iter().map(entry).collect(), node.position),
        _ => node.map_text(&script),
    }
}

/// Undoes the rewriting, for a line that is shown.
pub fn as_written(line: &str) -> String {
    line.replace(&format!("{DIRECTORY}/{KEEP_TOOLS} "), "")
}

pub fn script(text: &str) -> String {
    keeping_tools(&without_signatures(text))
}

/// Puts a program of ours before each command that installs or links AWS's tools. Line numbers stay the same.
fn keeping_tools(script: &str) -> String {
    if !script.contains("cfn-") {
        return script.to_owned();
    }
    let mut commands: Vec<String> = Vec::new();
    for piece in script.split_inclusive(['\n', ';', '&', '|', '(']) {
        match commands.last_mut().filter(|last| last.ends_with("\\\n")) {
            Some(continued) => continued.push_str(piece),
            None => commands.push(piece.to_owned()),
        }
    }
    for command in &mut commands {
        if let Some(at) = start_of_installer(command, script.contains(AWS_TOOLS)) {
            command.insert_str(at, &format!("{DIRECTORY}/{KEEP_TOOLS} "));
        }
    }
    commands.concat()
}

/// `may_hide_tools` says whether a variable could name them.
fn start_of_installer(command: &str, may_hide_tools: bool) -> Option<usize> {
    let is_prefix = |word: &&str| {
        word.trim().is_empty() || PREFIXES.contains(&word.trim()) || word.starts_with('-') || word.contains('=')
    };
    let start = command.split_inclusive(char::is_whitespace).take_while(is_prefix).map(str::len).sum();
    let mut words = command[start..].split_whitespace();
    let name = words.next()?.rsplit('/').next()?;
    let plain = name.trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c));
    let concerns_tools = match name {
        "ln" | "cp" => command.contains("/cfn-"),
        "chmod" => command.contains("/init/") && command.contains("/cfn-hup"),
        "mkdir" => command.contains("/opt/aws"),
        _ if plain == "python"
            && !matches!([words.next(), words.next()], [Some("-m"), Some("pip" | "easy_install")]) =>
        {
            false
        }
        _ if PYTHON_INSTALLERS.contains(&plain) && may_hide_tools && command.contains('$') => true,
        _ => (INSTALLERS.contains(&name) || PYTHON_INSTALLERS.contains(&plain)) && command.contains(AWS_TOOLS),
    };
    concerns_tools.then_some(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_in_base64_is_rewritten_too() {
        let file = |text: &str| format!(r#"{{"encoding":"base64","content":"{}"}}"#, BASE64_STANDARD.encode(text));
        let (written, wrapper) = ("pip install aws-cfn-bootstrap", "/run/cfn-boot-rehearsal/keep-tools");
        let node = metadata(&parse_text(&file(written)).unwrap());
        assert_eq!(node.to_json(JsonStyle::Compact), file(&format!("{wrapper} {written}")));
    }

    #[test]
    fn only_commands_that_install_the_tools_are_wrapped() {
        for marked in [
            "@yum install -y \\\n aws-cfn-bootstrap nginx\nyum install -y git",
            "apt-get update && sudo -H @pip3.9 install /tmp/aws-cfn-bootstrap-py3-latest.tar.gz || true",
            "until A=b @/usr/bin/python3 -m pip install aws-cfn-bootstrap; do sleep 1; done",
            "@python3 -m easy_install aws-cfn-bootstrap.tgz",
            "url=/aws-cfn-bootstrap.tgz\n@pip3 install \"$url\"",
            "  @ln -s /usr/local/bin/cfn-* /opt/aws/bin/",
            "echo yum install aws-cfn-bootstrap\n# yum install aws-cfn-bootstrap\npython3 aws-cfn-bootstrap.py",
        ] {
            let wrapped = marked.replace('@', "/run/cfn-boot-rehearsal/keep-tools ");
            assert_eq!(script(&marked.replace('@', "")), wrapped);
        }
    }
}
