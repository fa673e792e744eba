//! The two changes to a template's text: a command cannot install AWS's tools over cfn-boot, and a real wait condition
//! handle loses its signature.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::programs::KEEP_TOOLS;
use super::shared::DIRECTORY;
use super::stack::FakeStack;
use super::waiting::without_signatures;
use super::wiring::AWS_TOOLS;
use cfn_boot_template::shell::{Invocation, file_name, trace};
use cfn_boot_template::{Entry, JsonStyle, Kind, Node, Value, parse_text};

const INSTALLERS: [&str; 8] = ["yum", "dnf", "apt", "apt-get", "zypper", "rpm", "pip", "easy_install"];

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
    let mut starts = BTreeSet::new();
    let mut look = |run: &Invocation, base: usize| {
        // Inside `sh -c` or a here-document, an expansion can shift the offset, so the word has to be there.
        let Some((before, rest)) = script.split_at_checked(base + run.offset()) else { return };
        let word = rest.split(char::is_whitespace).next().unwrap_or_default().trim_matches(['"', '\'']);
        let starts_word = before.chars().next_back().is_none_or(|c| c.is_whitespace() || ";&|()`'\"".contains(c));
        if starts_word && file_name(word) == run.program() && concerns_tools(run, script.contains(AWS_TOOLS)) {
            starts.insert(before.len());
        }
    };
    for run in trace(script).invocations {
        look(&run, 0);
        if let Some(written) = run.input_text.filter(|it| it.text.starts_with("#!") && it.text.contains("cfn-")) {
            trace(&written.text).invocations.iter().for_each(|run| look(run, written.offset));
        }
    }
    let mut script = script.to_owned();
    starts.into_iter().rev().for_each(|start| script.insert_str(start, &format!("{DIRECTORY}/{KEEP_TOOLS} ")));
    script
}

/// `may_hide_tools` says whether a variable could name them.
fn concerns_tools(run: &Invocation, may_hide_tools: bool) -> bool {
    let names = |part| run.arguments().iter().any(|word| word.text.contains(part));
    let module = run.value_of(&["-m"]).map_or("", |module| &module.text);
    // A version can follow the name.
    match run.program().trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c)) {
        _ if run.is_function => false,
        "ln" | "cp" => names("/cfn-"),
        "chmod" => names("/init/") && names("/cfn-hup"),
        "mkdir" => names("/opt/aws"),
        name if INSTALLERS.contains(&if name == "python" { module } else { name }) => {
            names(AWS_TOOLS) || (may_hide_tools && run.arguments().iter().any(|word| word.is_computed()))
        }
        _ => false,
    }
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
            "timeout 60 @pip install aws-cfn-bootstrap; sudo -u app @pip install aws-cfn-bootstrap",
            "sh -c 'cd /; @pip install aws-cfn-bootstrap'; @\"$v/bin/pip\" install aws-cfn-bootstrap",
            "f() { @pip install \"$1\"; }; f aws-cfn-bootstrap; f aws-cfn-bootstrap",
            "echo 'a; pip install aws-cfn-bootstrap'; cat >/notes <<E\npip install aws-cfn-bootstrap\nE",
            "cat >/script <<'E'\n#!/bin/sh\n@pip install aws-cfn-bootstrap\nE",
            "  @ln -s /usr/local/bin/cfn-* /opt/aws/bin/",
            "echo yum install aws-cfn-bootstrap\n# yum install aws-cfn-bootstrap\npython3 aws-cfn-bootstrap.py",
        ] {
            let wrapped = marked.replace('@', "/run/cfn-boot-rehearsal/keep-tools ");
            assert_eq!(script(&marked.replace('@', "")), wrapped);
        }
    }
}
