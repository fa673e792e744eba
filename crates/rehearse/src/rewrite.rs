//! Rewrites a template's text for the copy: the metadata address, signals, stubbed URLs, and commands that install AWS's tools.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::programs::KEEP_TOOLS;
use super::stack::Stack;
use super::stubs::Stubs;
use super::waiting::HANDLE_BUCKETS;
use crate::shared::{DIRECTORY, DIVERTED, Settings};
use crate::wiring::AWS_TOOLS;
use cfn_boot_template::{Entry, JsonStyle, Kind, Node, Value, parse_text};

const IMDS_HOSTS: [&str; 2] = ["169.254.169.254", "[fd00:ec2::254]"];
const INSTALLERS: [&str; 6] = ["yum", "dnf", "apt", "apt-get", "zypper", "rpm"];
/// These can have a version after their name.
const PYTHON_INSTALLERS: [&str; 3] = ["pip", "easy_install", "python"];
/// Words that can stand before a command's name.
const PREFIXES: [&str; 11] = ["sudo", "env", "if", "then", "else", "elif", "do", "until", "while", "!", "{"];

pub struct Rewriter<'a> {
    pub settings: &'a Settings,
    pub stubs: &'a Stubs,
}

impl Rewriter<'_> {
    /// For a script, or a file that may be one.
    pub fn text(&self, text: &str) -> String {
        self.addresses(&keeping_tools(text))
    }

    /// What is not text stays as it is.
    pub fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        str::from_utf8(bytes).map_or_else(|_| bytes.to_vec(), |text| self.text(text).into_bytes())
    }

    /// Points signals at the stand-in, and IMDS too.
    pub fn addresses(&self, text: &str) -> String {
        let (settings, address) = (self.settings, self.settings.address);
        let mut text = self.diverting(text, |url| url.contains(HANDLE_BUCKETS));
        text = text.replace("://instance-data/", &format!("://{address}/"));
        for host in IMDS_HOSTS {
            text = text.replace(&format!("{host}:80/"), &format!("{address}/"));
            text = if settings.is_full {
                text.replace(&format!("{host}/32"), &format!("{}/32", address.ip())).replace(host, &address.to_string())
            } else {
                text.replace(&format!("{host}/latest"), &format!("{address}/latest"))
            };
        }
        text
    }

    pub fn stack(&self, stack: &Stack) -> Stack {
        let mut stack = stack.clone();
        for json in stack.resources.values_mut().filter_map(|resource| resource.metadata.as_mut()) {
            if let Ok(metadata) = parse_text(json) {
                *json = self.metadata(&metadata).to_json(JsonStyle::Verbatim);
            }
        }
        stack
    }

    pub fn metadata(&self, node: &Node) -> Node {
        let is_base64 = node.get_text("encoding") == Some("base64");
        let entry = |entry: &Entry| {
            let decoded = entry
                .node
                .text()
                .filter(|_| is_base64 && &*entry.key == "content")
                .and_then(|text| BASE64_STANDARD.decode(text.replace(char::is_whitespace, "")).ok());
            let node = match (decoded, entry.node.text()) {
                (Some(bytes), _) => {
                    Node::scalar(BASE64_STANDARD.encode(self.bytes(&bytes)), Kind::Text, entry.position)
                }
                (_, Some(_)) if &*entry.key == "command" => entry.node.map_text(&|text| self.script(text)),
                _ => self.metadata(&entry.node),
            };
            Entry { node, ..entry.clone() }
        };
        match &node.value {
            Value::Map(entries) => Node::map(entries.iter().map(entry).collect(), node.position),
            _ => node.map_text(&|text| self.text(text)),
        }
    }

    /// For what is known to be run. curl and wget get the stubs too.
    pub fn script(&self, text: &str) -> String {
        let is_stubbed = |url: &str| url.parse().is_ok_and(|url| self.stubs.for_url(&url).is_some());
        self.diverting(&self.text(text), |url| url.contains(AWS_TOOLS) || is_stubbed(url))
    }

    /// Sends the URLs in `text` that are `wanted` to the stand-in.
    fn diverting(&self, text: &str, is_wanted: impl Fn(&str) -> bool) -> String {
        let is_end = |c: char| c.is_whitespace() || "\"'`;|&<>()".contains(c);
        let own = self.settings.url();
        let word = |word: &str| {
            let (before, url) = word.split_at(["https://", "http://"].iter().find_map(|start| word.find(start))?);
            (!url.starts_with(&format!("{own}/")) && is_wanted(url.trim_end_matches(is_end)))
                .then(|| format!("{before}{own}{DIVERTED}{}", url.replacen("://", "/", 1)))
        };
        text.split_inclusive(is_end).map(|each| word(each).unwrap_or_else(|| each.to_owned())).collect()
    }
}

/// Undoes the rewriting of installers and URLs, for a line that is shown.
pub fn as_written(line: &str, settings: &Settings) -> String {
    let line = line.replace(&format!("{DIRECTORY}/{KEEP_TOOLS} "), "");
    let restore =
        |line: String, scheme| line.replace(&format!("{}{DIVERTED}{scheme}/", settings.url()), &format!("{scheme}://"));
    ["https", "http"].into_iter().fold(line, restore)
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

    fn with_rewriter<T>(work: impl FnOnce(Rewriter) -> T) -> T {
        let settings = Settings::for_test(true, true);
        work(Rewriter { settings: &settings, stubs: &Stubs::read(&["s3://b/k=Cargo.toml".to_owned()]).unwrap() })
    }

    #[test]
    fn the_metadata_address_and_stubbed_urls_lead_to_the_stand_in() {
        for (written, rewritten) in [
            ("curl 169.254.169.254/latest", "curl 127.0.0.1:9/latest"),
            ("a=http://169.254.169.254:80/ b='http://[fd00:ec2::254]'", "a=http://127.0.0.1:9/ b='http://127.0.0.1:9'"),
            ("curl \"https://b.s3.amazonaws.com/k\"", "curl \"http://127.0.0.1:9/-/https/b.s3.amazonaws.com/k\""),
            ("curl https://b.s3.amazonaws.com/other", "curl https://b.s3.amazonaws.com/other"),
        ] {
            assert_eq!(with_rewriter(|rewriter| rewriter.script(written)), rewritten);
        }
    }

    #[test]
    fn content_in_base64_is_rewritten_too() {
        let file = |text| format!(r#"{{"encoding":"base64","content":"{}"}}"#, BASE64_STANDARD.encode(text));
        let node = with_rewriter(|rewriter| rewriter.metadata(&parse_text(&file("http://169.254.169.254/")).unwrap()));
        assert_eq!(node.to_json(JsonStyle::Compact), file("http://127.0.0.1:9/"));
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
            assert_eq!(keeping_tools(&marked.replace('@', "")), wrapped);
        }
    }
}
