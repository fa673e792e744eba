//! Something wrong or doubtful in a document, with its place.

use std::fmt;
use std::sync::Arc;

use super::{INIT_KEY, Node, Position, Rule, Severity};

/// The keys that lead from a resource's metadata to a node.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct KeyPath(pub Vec<Arc<str>>);

impl KeyPath {
    pub fn of(keys: &[&str]) -> Self {
        Self(keys.iter().map(|&key| key.into()).collect())
    }

    pub fn key(&self, level: usize) -> Option<&str> {
        self.0.get(level).map(|key| &**key)
    }
}

impl fmt::Display for KeyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let obvious = usize::from(self.0.len() > 1 && self.key(0) == Some(INIT_KEY));
        f.write_str(&self.0[obvious..].join(" > "))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    pub position: Position,
    pub path: KeyPath,
    /// What is wrong, and then what to do.
    pub message: String,
    pub basis: Basis,
    pub refusal: Refusal,
    /// The findings of a rule that have the same topic are one mistake, and only the first of the worst is shown.
    pub topic: Option<Arc<str>>,
    /// A text and an offset in it, from which `Source::place` finds a more exact position.
    pub inside: Option<Box<(Node, usize)>>,
}

/// What a finding follows from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// What is written at its position.
    Text,
    /// A parameter or a condition, so one report is enough for all its uses.
    Name,
    /// The values of parameters, so other values may not have it.
    Values,
}

/// When `cfn-boot run` refuses a warning, with which cfn-init boots.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    Never,
    /// What is ignored has steps in it, so it is refused if no other step would run.
    WithoutSteps,
    /// What is ignored is a safeguard, or chooses the steps.
    Always,
}

impl Finding {
    pub fn new(rule: Rule, position: Position, message: impl Into<String>) -> Self {
        Self {
            rule,
            severity: rule.severity(),
            position,
            path: KeyPath::default(),
            message: message.into(),
            basis: Basis::Text,
            refusal: Refusal::Never,
            topic: None,
            inside: None,
        }
    }

    /// About the part of a text that starts at `offset`.
    pub fn inside(rule: Rule, text: &Node, offset: usize, message: impl Into<String>) -> Self {
        Self { inside: Some(Box::new((text.clone(), offset))), ..Self::new(rule, text.position, message) }
    }

    pub fn based_on(self, basis: Basis) -> Self {
        Self { basis, ..self }
    }

    pub fn on_topic(self, topic: impl Into<Arc<str>>) -> Self {
        Self { topic: Some(topic.into()), ..self }
    }

    pub fn refused(self, refusal: Refusal) -> Self {
        Self { refusal, ..self }
    }

    /// Makes it the error that it is under `cfn-boot run`.
    pub fn refuse(&mut self) {
        if !self.is_error() {
            self.severity = Severity::Error;
            self.message += " (cfn-boot run refuses this)";
        }
    }

    /// A copy that is a warning at most, for a case that may not fail.
    pub fn as_warning(&self) -> Self {
        Self { severity: self.severity.min(Severity::Warning), ..self.clone() }
    }

    pub fn under(self, path: KeyPath) -> Self {
        Self { path, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Whether it is no error, or only the linter's analysis of a script or a policy. An error that stops a boot stays.
    pub fn can_be_silenced(&self) -> bool {
        use Rule::{ConfigSet, DuplicateKey, Function, Invalid, Limit, Parameter, Syntax};
        use Rule::{UndecidedCondition, UnknownKey, UnknownValue, UnusedConfig, Windows};
        let is_unusable =
            matches!(self.rule, Syntax | Limit | DuplicateKey | Parameter | Function | ConfigSet | Invalid);
        let is_refused = matches!(self.rule, UnknownKey | UnusedConfig | Windows | UnknownValue | UndecidedCondition);
        !(self.is_error() && (is_unusable || is_refused))
    }

    /// The line that editors and CI systems parse.
    pub fn in_file(&self, file: &str) -> String {
        let Position { line, column } = self.position;
        format!("{file}:{line}:{column}: {}[{}]: {self}", self.severity, self.rule.name())
    }

    /// The same without the severity, for a message that is shown after `error:`.
    pub fn as_cause(&self, file: &str) -> String {
        let Position { line, column } = self.position;
        format!("{file}:{line}:{column}: [{}]: {self}", self.rule.name())
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.0.is_empty() { f.write_str(&self.message) } else { write!(f, "{}: {}", self.path, self.message) }
    }
}

/// The candidate that `word` is most likely a typo of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_NAME: usize = 255;
    const MOST_CANDIDATES: usize = 500;
    let word = (word.len() <= LONGEST_NAME).then(|| word.to_lowercase())?;
    candidates
        .into_iter()
        .take(MOST_CANDIDATES)
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= 3)
        .map(|candidate| (candidate.to_lowercase(), candidate))
        .map(|(lower, candidate)| (if lower == word { 0 } else { strsim::osa_distance(&word, &lower) }, candidate))
        .filter(|(distance, _)| *distance <= (word.len() / 3).clamp(1, 3))
        .min()
        .map(|(_, candidate)| candidate)
}
