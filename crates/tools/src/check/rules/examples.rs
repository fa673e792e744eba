//! The examples of a rule, and the text of `check --explain`, which is also the reference part of `docs/reference/rules.md`.

use super::{Definition, definition};
use cfn_boot_template::Rule;

const WIDTH: usize = 120;
pub const UBUNTU: &str = "/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id";
pub const AMAZON_LINUX: &str = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64";

/// The part of a template that an example is. The tests complete it, around an instance named Server.
#[derive(Clone, Copy)]
pub enum Frame {
    /// The sections of one config.
    Config,
    /// What is under `AWS::CloudFormation::Init`.
    Init,
    /// User data, under `Fn::Base64` and `Fn::Sub`.
    Script,
    /// The attributes of the instance.
    Server,
    Template,
    /// With this public parameter as the image.
    OnImage(&'static str, &'static Self),
    /// User data, in a template that declares this parameter.
    WithParameter(&'static str),
    /// With `-p NAME=VALUE`.
    WithValue(&'static str, &'static str, &'static Self),
}

/// The good example, as what differs from the bad one.
pub enum Good {
    Text(&'static str),
    /// The bad text, with the first of these replaced by the second.
    Replace(&'static str, &'static str),
    /// The bad text, in another frame.
    SameIn(Frame),
    TextIn(Frame, &'static str),
}

pub struct Example {
    pub frame: Frame,
    pub text: String,
}

impl Definition {
    /// The bad one and the good one.
    pub fn examples(&self) -> [Example; 2] {
        let (frame, text) = match self.good {
            Good::Text(text) => (self.frame, text.to_owned()),
            Good::Replace(old, new) => (self.frame, self.bad.replace(old, new)),
            Good::SameIn(frame) => (frame, self.bad.to_owned()),
            Good::TextIn(frame, text) => (frame, text.to_owned()),
        };
        [Example { frame: self.frame, text: self.bad.to_owned() }, Example { frame, text }]
    }
}

/// In Markdown.
pub fn explain(rule: Rule) -> String {
    let found = definition(rule);
    let text = wrapped(&format!("{} ({}). {}", rule.summary(), rule.severities(), found.reason));
    let [bad, good] = found.examples();
    let (bad, good) = (shown("Bad", bad.frame, &bad.text), shown("Good", good.frame, &good.text));
    format!("### {}\n\n{text}\n\n{bad}\n{good}", rule.name())
}

fn shown(title: &str, frame: Frame, text: &str) -> String {
    let (place, language) = match frame {
        Frame::Config => (", in a config", "yaml"),
        Frame::Init => (", in the Init metadata", "yaml"),
        Frame::Script => (", in user data", "sh"),
        Frame::Server => (", in the instance Server", "yaml"),
        Frame::Template => ("", "yaml"),
        Frame::OnImage(UBUNTU, inner) => return shown(&format!("{title}, on Ubuntu"), *inner, text),
        Frame::OnImage(_, inner) => return shown(&format!("{title}, on Amazon Linux 2023"), *inner, text),
        Frame::WithParameter(declared) => {
            return shown(&format!("{title}, with the parameter `{declared}`"), Frame::Script, text);
        }
        Frame::WithValue(name, value, inner) => {
            return shown(&format!("{title}, with `-p {name}={value}`"), *inner, text);
        }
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
