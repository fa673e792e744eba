//! The calls of cfn-init, cfn-signal and cfn-boot in user data.

use super::shell::{Argument, Invocation, MAX_WORK, is_known, trace_within};

pub struct Script {
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tool {
    Init,
    Signal,
    Run,
    Hup,
    GetMetadata,
}

impl Tool {
    const ALL: [Self; 5] = [Self::Init, Self::Signal, Self::Run, Self::Hup, Self::GetMetadata];

    pub fn subcommand(self) -> &'static str {
        match self {
            Self::Init => "init",
            Self::Signal => "signal",
            Self::Run => "run",
            Self::Hup => "hup",
            Self::GetMetadata => "get-metadata",
        }
    }

    /// Whether it runs config sets.
    pub fn applies(self) -> bool {
        matches!(self, Self::Init | Self::Run)
    }

    /// The tool that a command calls, by either of its names, and the tool's arguments.
    pub fn called_by(invocation: &Invocation) -> Option<(Self, &[Argument])> {
        let (name, arguments) = match invocation.program().trim_end_matches(".exe").strip_prefix("cfn-")? {
            "boot" => invocation.arguments().split_first().map(|(first, rest)| (first.text.as_str(), rest))?,
            "run" => return None,
            name => (name, invocation.arguments()),
        };
        Some((Self::ALL.into_iter().find(|tool| tool.subcommand() == name)?, arguments))
    }
}

/// A call that runs config sets.
pub struct Call {
    pub tool: Tool,
    pub arguments: Vec<Argument>,
    /// From a pipe, a file or a here-document.
    pub has_input: bool,
}

impl Script {
    pub fn new(text: String) -> Self {
        Self { text }
    }

    pub fn calls(&self) -> Vec<Call> {
        if !self.text.contains("cfn-") {
            return Vec::new();
        }
        let mut work_left = MAX_WORK;
        let calls = calls_in(&self.text, &mut work_left);
        if !calls.is_empty() {
            return calls;
        }
        // In cloud-config, a here-document or a broken script, a single line can still be read.
        let joined = self.text.replace('\r', "").replace("\\\n", "");
        let from_program = |line: &str| {
            let start = line.find("cfn-")?;
            let before = line[..start].rfind([' ', '\t', '=', '"', '\'', '\\']).map_or(0, |index| index + 1);
            let is_comment = line.trim_start().starts_with('#');
            let calls = calls_in(line[before..].trim_end_matches(['"', '\'', ']', ' ']), &mut work_left);
            // As opposed to a mention, such as `echo cfn-init failed`.
            let has_flags = |call: &Call| call.arguments.first().is_some_and(|word| word.text.starts_with('-'));
            calls.into_iter().find(|call| !is_comment && has_flags(call))
        };
        joined.lines().filter_map(from_program).collect()
    }
}

fn calls_in(text: &str, work_left: &mut usize) -> Vec<Call> {
    let invocations = trace_within(text, work_left).invocations;
    let call = |invocation: &Invocation| {
        let (tool, arguments) = Tool::called_by(invocation)?;
        let is_wanted = tool.applies() && (tool == Tool::Run || !arguments.is_empty());
        is_wanted.then(|| Call { tool, arguments: arguments.to_vec(), has_input: invocation.has_input })
    };
    invocations.iter().filter_map(call).collect()
}

impl Call {
    pub fn resource(&self) -> Option<&str> {
        self.value("--resource", "-r")
    }

    /// Those that are written out. Empty when it runs the default.
    pub fn config_sets(&self) -> impl Iterator<Item = &str> {
        self.value("--configsets", "-c")
            .into_iter()
            .flat_map(|sets| sets.split(','))
            .filter(|set| !set.is_empty() && is_known(set))
    }

    /// A boot needs two values only, and must find them even if another flag is wrong. `check` uses the real parser.
    fn value(&self, long: &str, short: &str) -> Option<&str> {
        const SHORTEST: usize = "--co".len();
        let mut words = self.arguments.iter().map(|word| word.text.as_str()).take_while(|word| *word != "--");
        let mut found = None;
        while let Some(word) = words.next() {
            let (name, joined) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
            if name == short || (name.len() >= SHORTEST && long.starts_with(name)) {
                found = joined.or_else(|| words.next());
            } else if let Some(attached) = word.strip_prefix(short) {
                found = Some(attached);
            }
        }
        found
    }
}

#[test]
fn calls_are_found_in_scripts_and_in_other_text() {
    let sets = |text: &str| {
        let calls = Script::new(text.to_owned()).calls();
        calls.iter().flat_map(Call::config_sets).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(sets("#!/bin/sh\nT=/opt/aws/bin/cfn-init\n$T -v --conf a,b\ncfn-boot run -cc -- d -c e"), "a b c");
    assert_eq!(sets("#cloud-config\nruncmd:\n- \"/opt/aws/bin/cfn-init -s a \\\n  -c b\"\n# cfn-init -c c"), "b");
    assert!(Script::new("echo 'cfn-init failed'; ln -s /a/cfn-init /b".to_owned()).calls().is_empty());
}
