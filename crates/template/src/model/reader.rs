//! Reads typed values out of nodes, and collects what is wrong with its path.

use std::time::Duration;

use super::keys::Key;
use super::{Action, Item, Section, WhyUnrunnable, parse_duration, safeguards};
use crate::{AUTHENTICATION_KEY, Entry, Extent, Finding, KeyPath, Node, Position, Refusal, Rule, nearest};

pub struct ModelReader<'a> {
    path: KeyPath,
    findings: &'a mut Vec<Finding>,
    /// What the document has expanded to so far.
    pub spent: Extent,
}

impl<'a> ModelReader<'a> {
    pub fn new(path: &[&str], findings: &'a mut Vec<Finding>) -> Self {
        Self { path: KeyPath::of(path), findings, spent: Extent::default() }
    }

    pub fn within<T>(&mut self, entry: &Entry, read: impl FnOnce(&mut Self, &Node) -> T) -> T {
        self.path.0.push(entry.key.clone());
        let value = read(self, &entry.node);
        self.path.0.pop();
        value
    }

    /// Reads one entry of a section. One that cannot be read is still a step, so that a plan shows it.
    pub fn item(&mut self, section: Section, entry: &Entry, read: impl FnOnce(&mut Self) -> Option<Action>) -> Item {
        let action = self.within(entry, |reader, _| read(reader));
        let action = action.unwrap_or(Action::Unrunnable(section, WhyUnrunnable::Unreadable));
        Item { name: entry.key.clone(), action: action.into(), has_unknowns: entry.node.any(&Node::is_unknown) }
    }

    pub fn report(&mut self, rule: Rule, position: Position, message: impl Into<String>) {
        self.add(Finding::new(rule, position, message));
    }

    fn add(&mut self, finding: Finding) {
        let finding = finding.under(self.path.clone());
        if self.expand(finding.position, |spent| spent.grow(Extent::of_finding(&finding), finding.position)).is_some() {
            self.findings.push(finding);
        }
    }

    /// Does work that counts towards the document's limit. Once that is reported, nothing more is done or reported.
    pub fn expand<T>(&mut self, position: Position, work: impl FnOnce(&mut Extent) -> Result<T, Finding>) -> Option<T> {
        if self.spent.is_over_limit() {
            return None;
        }
        let result =
            work(&mut self.spent).and_then(|value| self.spent.grow(Extent::default(), position).map(|()| value));
        result.map_err(|finding| self.findings.push(Finding { position, ..finding }.under(self.path.clone()))).ok()
    }

    /// Reports something that has no effect.
    pub fn ignored(&mut self, refusal: Refusal, position: Position, message: impl Into<String>) {
        self.add(Finding::new(Rule::UnknownKey, position, message).refused(refusal));
    }

    /// Reports an error and returns `None`. A value that is resolved at deploy time is assumed to be valid.
    pub fn invalid<T>(&mut self, node: &Node, message: impl Into<String>) -> Option<T> {
        if !node.is_unknown() {
            self.report(Rule::Invalid, node.position, message);
        }
        None
    }

    /// The same for a map that has none of the keys `wanted`. If one of them is misspelled, the warning about that
    /// becomes the error, so that one mistake gives one finding.
    pub fn lacking<T>(&mut self, node: &Node, wanted: &[&str], message: impl Into<String>) -> Option<T> {
        for entry in node.entries() {
            let Some(meant) = nearest(&entry.key, wanted.iter().copied()) else { continue };
            let is_about_it = |it: &&mut Finding| it.rule == Rule::UnknownKey && it.position == entry.position;
            let mut of_map = self.findings.iter_mut().rev().take_while(|it| it.path.0.starts_with(&self.path.0));
            if let Some(warning) = of_map.find(is_about_it).filter(|_| *meant != *entry.key) {
                let message = format!("{} is not a key here; did you mean {meant}?", entry.key);
                *warning = Finding::new(Rule::Invalid, entry.position, message).under(self.path.clone());
                return None;
            }
        }
        self.invalid(node, message)
    }

    /// Reads a value that AWS's tools boot with, whatever it is: an error in it becomes a warning.
    pub fn leniently<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        self.errors_as_warnings(Refusal::Never, read)
    }

    /// The same for the value of a safeguard, which `cfn-boot run` does not go on without.
    pub fn safeguard<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        self.errors_as_warnings(Refusal::Always, read)
    }

    fn errors_as_warnings<T>(&mut self, refusal: Refusal, read: impl FnOnce(&mut Self) -> T) -> T {
        let already_found = self.findings.len();
        let value = read(self);
        for finding in self.findings[already_found..].iter_mut().filter(|finding| finding.rule == Rule::Invalid) {
            let message = format!("the value is ignored: {}", finding.message);
            *finding =
                Finding::new(Rule::UnknownKey, finding.position, message).refused(refusal).under(finding.path.clone());
        }
        value
    }

    /// Accepts a map, or an empty value in its place.
    pub fn map(&mut self, node: &Node) -> Option<()> {
        if node.is_map() || node.is_empty() {
            return Some(());
        }
        self.invalid(node, format!("expected a map, but this is {}", node.shape()))
    }

    /// The same, with a warning for each key that is not listed.
    pub fn attributes(&mut self, node: &Node, known: &[Key]) -> Option<()> {
        self.attributes_with_hint(node, known, |_| None)
    }

    pub fn attributes_with_hint(
        &mut self,
        node: &Node,
        known: &[Key],
        hint: impl Fn(&Entry) -> Option<String>,
    ) -> Option<()> {
        for entry in node.entries().iter().filter(|entry| known.iter().all(|(key, ..)| **key != *entry.key)) {
            if self.spent.is_over_limit() {
                break;
            }
            let known: Vec<_> = known.iter().map(|(key, ..)| *key).collect();
            let (advice, refusal) = if let Some(advice) = self.safeguard_advice(entry, node, &known) {
                (advice, Refusal::Always)
            } else if let Some(meant) = nearest(&entry.key, known.iter().copied()) {
                (format!("did you mean {meant}?"), self.refusal_if(!entry.node.is_empty()))
            } else if let Some(advice) = hint(entry) {
                (advice, self.refusal_if(true))
            } else {
                let has_steps = entry.node.children().any(Node::is_map);
                (format!("the keys here are {}", known.join(", ")), self.refusal_if(has_steps))
            };
            self.ignored(refusal, entry.position, format!("{} is ignored; {advice}", entry.key));
        }
        self.map(node)
    }

    fn safeguard_advice(&self, entry: &Entry, map: &Node, known: &[&str]) -> Option<String> {
        let parent = self.path.0.last().map_or("", |key| key);
        let advice = safeguards::advice(entry, known).or_else(|| safeguards::advice_for_check(entry, map, parent));
        advice.filter(|_| self.is_in_config())
    }

    fn refusal_if(&self, may_have_steps: bool) -> Refusal {
        if may_have_steps && self.is_in_config() { Refusal::WithoutSteps } else { Refusal::Never }
    }

    fn is_in_config(&self) -> bool {
        self.path.key(0) != Some(AUTHENTICATION_KEY)
    }

    /// Reads an attribute that is present and not empty.
    pub fn optional<T>(
        &mut self,
        map: &Node,
        key: &str,
        read: impl FnOnce(&mut Self, &Node) -> Option<T>,
    ) -> Option<T> {
        self.within(map.entry(key).filter(|entry| !entry.node.is_empty())?, read)
    }

    /// Text that can be a path or an argument.
    pub fn text(&mut self, node: &Node) -> Option<String> {
        match node.text() {
            Some(text) if text.contains('\0') => {
                self.invalid(node, "this contains a zero byte, which is not allowed in a path or argument")
            }
            Some(text) => Some(text.to_owned()),
            None => self.invalid(node, format!("expected text, but this is {}", node.shape())),
        }
    }

    /// A list, one bare string, or the keys of a map, which cfn-init takes for a list too. Empty items are left out.
    pub fn texts(&mut self, node: &Node) -> Option<Vec<String>> {
        if node.is_map() {
            return Some(node.entries().iter().map(|entry| entry.key.to_string()).collect());
        }
        node.one_or_many().iter().filter(|item| !item.is_empty()).map(|item| self.text(item)).collect()
    }

    pub fn flag(&mut self, map: &Node, key: &str) -> Option<bool> {
        map.get(key).filter(|node| !node.is_unknown()).map(Node::is_true)
    }

    pub fn number(&mut self, node: &Node) -> Option<u32> {
        let text = self.text(node)?;
        text.trim().parse().ok().or_else(|| self.invalid(node, format!("{text:?} is not a whole number from 0 up")))
    }

    pub fn duration(&mut self, node: &Node) -> Option<Duration> {
        parse_duration(&self.text(node)?).map_or_else(|why| self.invalid(node, why), Some)
    }

    /// A key that becomes an argument of a tool, which must not treat it as an option.
    pub fn name(&mut self, entry: &Entry) -> Option<String> {
        if entry.key.is_empty() || entry.key.starts_with('-') || entry.key.contains(char::is_control) {
            let message = "a name cannot be empty, start with a dash or contain a control character";
            self.report(Rule::Invalid, entry.position, message);
            return None;
        }
        Some(entry.key.to_string())
    }

    /// Reports an entry that is for Windows, and returns what stands for it.
    pub fn windows(&mut self, section: Section, entry: &Entry) -> Action {
        let message = "this is for Windows and cannot run on Linux; use AWS's cfn-init.exe there";
        self.report(Rule::Windows, entry.position, message);
        Action::Unrunnable(section, WhyUnrunnable::Windows)
    }
}
