//! The text of `check --explain`, which is also the reference part of `docs/rules.md`.

use super::{Example, definition};
use cfn_boot_template::Rule;

const WIDTH: usize = 120;

/// In Markdown.
pub fn explain(rule: Rule) -> String {
    let found = definition(rule);
    let text = wrapped(&format!("{} ({}). {}", rule.summary(), rule.severity(), found.reason));
    format!("### {}\n\n{text}\n\n{}\n{}", rule.name(), shown("Bad", &found.bad), shown("Good", &found.good))
}

fn shown(title: &str, example: &Example) -> String {
    let (place, language, text) = match example {
        Example::Config(text) => (", in a config", "yaml", text),
        Example::Init(text) => (", in the Init metadata", "yaml", text),
        Example::Script(text) => (", in user data", "sh", text),
        Example::Server(text) => (", in the instance Server", "yaml", text),
        Example::Template(text) => ("", "yaml", text),
        Example::OnImage(path, inner) => {
            return shown(
                &format!("{title}, on {}", if path.contains("ubuntu") { "Ubuntu" } else { "Amazon Linux 2023" }),
                inner,
            );
        }
        Example::WithValue(name, value, inner) => return shown(&format!("{title}, with `-p {name}={value}`"), inner),
    };
    format!("{title}{place}:\n\n```{language}\n{text}\n```\n")
}

fn wrapped(text: &str) -> String {
    let mut lines = Vec::<String>::new();
    for word in text.split(' ') {
        match lines.last_mut().filter(|line| line.len() + word.len() < WIDTH) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.to_owned()),
        }
    }
    lines.join("\n")
}
