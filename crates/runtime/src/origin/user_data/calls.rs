//! The calls of cfn-init and `cfn-boot run` in user data.

use super::installer::Installer;
use super::mime::split;
use super::part::{Part, PartKind};
use crate::flags::{Call, CallReader, Flag, Tool};
use cfn_boot_template::shell::{Invocation, Join, MAX_WORK, When, trace_within};
use cfn_boot_template::{self as template, Node};

/// A call that applies a metadata document.
pub struct ApplyingCall {
    pub call: Call,
    /// The Terraform resource whose user data has the call, if the document is in another resource.
    pub address: Option<String>,
    /// Whether the words of the call must not be shown beside the document.
    pub is_sensitive: bool,
}

impl ApplyingCall {
    /// Those that apply the document that is a part of this user data.
    pub fn of_own_document(user_data: &[u8]) -> Vec<Self> {
        // A variable may hold flags that name a stack.
        let reads_it = |call: &Call| call.reads_user_data() && (!call.is_open || call.has(Flag::UserData));
        calls(user_data)
            .into_iter()
            .filter(reads_it)
            .map(|call| Self { call, address: None, is_sensitive: false })
            .collect()
    }
}

/// Those that run config sets, in the order of the text. One that runs only after another has failed is left out.
pub fn calls(user_data: &[u8]) -> Vec<Call> {
    let (reader, mut work_left) = (CallReader::default(), MAX_WORK);
    let mut calls_in = |text: &str, is_wanted: fn(&Invocation) -> bool| -> Vec<Call> {
        let invocations = trace_within(text, &mut work_left).invocations;
        let wanted = invocations.iter().enumerate().filter(|(_, each)| is_wanted(each));
        let calls = wanted.filter_map(|(index, each)| Some((index, reader.read(each).filter(Call::applies)?)));
        let mut calls: Vec<_> = calls.collect();
        calls.dedup_by(|later, first| is_second_try(&invocations, first, later));
        calls.into_iter().map(|(_, call)| call).collect()
    };
    let mut all = Vec::new();
    for part in split(user_data).unwrap_or_default().iter().filter(|part| part.kind() != PartKind::Document) {
        let text = String::from_utf8_lossy(&part.content).replace('\r', "");
        if !text.contains("cfn-") {
            continue;
        }
        let text = Installer::find(&text).map(|installer| installer.removed(&text)).unwrap_or(text);
        let found = calls_in(commands_in(part).as_ref().unwrap_or(&text), |each| !each.arguments().is_empty());
        // In a here-document, a written file or a broken script, a single line can still be read.
        let joined = if found.is_empty() { text.replace("\\\n", "") } else { String::new() };
        all.extend(found);
        all.extend(joined.lines().filter_map(from_program).flat_map(|line| calls_in(line, has_flags)));
    }
    all
}

/// Whether `later` repeats or replaces `first` if that fails. Each comes with the index of its command.
fn is_second_try(commands: &[Invocation], (from, first): &(usize, Call), (to, later): &(usize, Call)) -> bool {
    let tried = &commands[*from];
    let is_retry = tried.is_tested
        && tried.followed_by != Some(Join::And)
        && commands[*to].when != When::Always
        && first.config_sets() == later.config_sets();
    let is_fallback = commands[from + 1..=*to].iter().all(|each| each.follows == Some(Join::Or));
    (is_retry || is_fallback) && first.tool == later.tool && first.text(Flag::Resource) == later.text(Flag::Resource)
}

/// An item of cloud-config's `runcmd` or `bootcmd`, as cloud-init writes it into their script.
pub fn shell_line(item: &Node) -> Option<String> {
    match item.items() {
        Some(words) => shlex::try_join(words.iter().map(Node::text).collect::<Option<Vec<_>>>()?).ok(),
        None => item.text().map(str::to_owned),
    }
}

/// `None` unless it is cloud-config.
fn commands_in(part: &Part) -> Option<String> {
    let config = (part.kind() == PartKind::CloudConfig).then(|| template::parse(&part.content))?.ok()?;
    let items = ["bootcmd", "runcmd"].into_iter().filter_map(|key| config.get(key)?.items()).flatten();
    Some(items.filter_map(shell_line).collect::<Vec<_>>().join("\n"))
}

/// The line from the word that names a tool.
fn from_program(line: &str) -> Option<&str> {
    let start = line.find("cfn-").filter(|_| !line.trim_start().starts_with('#'))?;
    let before = line[..start].rfind([' ', '\t', '=', '"', '\'', '\\']).map_or(0, |index| index + 1);
    Some(line[before..].trim_end_matches(['"', '\'', ']', ' ']))
}

/// As opposed to a mention, such as `echo cfn-init failed`.
fn has_flags(invocation: &Invocation) -> bool {
    Tool::called_by(invocation).and_then(|(_, words)| words.first()).is_some_and(|word| word.text.starts_with('-'))
}

#[test]
fn calls_are_found_in_scripts_and_in_other_text() {
    let sets = |text: &str| calls(text.as_bytes()).iter().flat_map(Call::config_sets).collect::<Vec<_>>().join(" ");
    assert_eq!(sets("#!/bin/sh\nT=/opt/aws/bin/cfn-init\n$T -v --conf a,b\ncfn-boot run -cc -- d -c e"), "a b c");
    assert_eq!(sets("#!/bin/sh\ncfn-init -vc a\ncfn-init --configsets=b,c\ncfn-init --bad -vc 'd, e'"), "a b c d e");
    assert_eq!(sets("#!/bin/sh\ncfn-init --secret-key -cx --conf a"), "a");
    assert_eq!(sets("#cloud-config\nruncmd:\n- \"/opt/aws/bin/cfn-init -s a \\\n  -c b\"\n# cfn-init -c c"), "b");
    assert_eq!(sets("#cloud-config\nruncmd:\n- [cfn-init, -vc, a]"), "a");
    assert_eq!(sets("#!/bin/sh\ncat >/a <<E\naction=cfn-init -vc a\nE"), "a");
    assert!(calls(b"echo 'cfn-init failed'; ln -s /a/cfn-init /b").is_empty());
}
