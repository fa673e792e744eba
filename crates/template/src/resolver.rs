//! Walks a tree and replaces each intrinsic function with its value.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::limits::{Extent, too_deep};
use super::scope::{LOOP_PREFIX, Scope, TRANSFORM_KEY};
use super::{
    Basis, Entry, Finding, KeyPath, Kind, MAX_DEPTH, Node, Position, Rule, UNKNOWN_MARK, Value, nearest, parameters,
};

/// A value, or `None` for `AWS::NoValue`. An error ends the innermost function, or at a limit the whole walk.
pub type Resolution = Result<Option<Node>, Finding>;

#[derive(Debug, Clone)]
pub enum Truth {
    Known(bool),
    /// With the names whose values would decide it.
    Undecided(Vec<String>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    Plain,
    /// A computed text remembers where its pieces were written.
    Traced,
    /// The same, and each `Fn::If` takes the branch that it otherwise would not.
    OtherBranches,
}

pub struct FunctionResolver<'a> {
    pub scope: &'a Scope,
    pub reading: Reading,
    /// The conditions seen so far. One is `None` while it is being decided, which is how a cycle shows.
    pub decided: HashMap<&'a str, Option<Truth>>,
    path: Vec<Arc<str>>,
    depth: usize,
    /// How many functions are being computed, one inside the other.
    pub open_calls: usize,
    pub spent: Extent,
    pub findings: Vec<Finding>,
    /// Every name that was asked for and has no value, in order.
    pub missing: Vec<String>,
    /// The same with those of conditions, and for each the separator at which it is split into a list.
    pub needed: BTreeMap<String, Option<String>>,
    /// The values of `NoEcho` parameters, and what functions made of them.
    pub secrets: BTreeSet<String>,
}

impl<'a> FunctionResolver<'a> {
    pub fn new(scope: &'a Scope, reading: Reading) -> Self {
        Self {
            scope,
            reading,
            decided: HashMap::new(),
            path: Vec::new(),
            depth: 0,
            open_calls: 0,
            spent: Extent::default(),
            findings: Vec::new(),
            missing: Vec::new(),
            needed: BTreeMap::new(),
            secrets: BTreeSet::new(),
        }
    }

    pub fn resolve(&mut self, node: &Node) -> Resolution {
        self.spend(node.text().map_or(0, str::len), node.position)?;
        self.nested(node.position, |resolver| match &node.value {
            Value::Scalar(text, Kind::Number | Kind::Boolean) if resolver.is_template() => {
                // The keys that a config set names keep their written text.
                let is_name = resolver.path.get(1).is_some_and(|key| &**key == "configSets");
                let text = node.delivered_text().filter(|_| !is_name).unwrap_or(text);
                Ok(Some(Node::scalar(text, Kind::Stringified, node.position)))
            }
            // Only a document from a template's user data has these as written.
            Value::Scalar(text, Kind::Unknown) => {
                for name in text.split(UNKNOWN_MARK).skip(1).filter_map(|rest| rest.split('>').next()) {
                    resolver.unknown(name, node.position);
                }
                Ok(Some(node.clone()))
            }
            Value::Scalar(..) => Ok(Some(node.clone())),
            Value::List(items) => {
                let items = items.iter().filter_map(|item| resolver.resolve(item).transpose());
                Ok(Some(Node::list(items.collect::<Result<_, _>>()?, node.position)))
            }
            Value::Map(entries) => match &**entries {
                [call] if &*call.key == "Ref" || call.key.starts_with("Fn::") => resolver.call_or_report(call),
                _ => resolver.map(entries, node.position).map(Some),
            },
        })
    }

    fn is_template(&self) -> bool {
        !self.scope.resources.is_empty()
    }

    fn map(&mut self, entries: &[Entry], position: Position) -> Result<Node, Finding> {
        let (mut resolved, mut seen) = (Vec::new(), HashSet::new());
        for entry in entries {
            // A transform beside other keys adds entries that exist only at deploy time.
            if &*entry.key == TRANSFORM_KEY || entry.key.starts_with(LOOP_PREFIX) {
                self.deploy_time_only(&entry.key, entry.position);
                continue;
            }
            self.spent.grow(Extent::of_text(entry.key.len()), entry.position)?;
            self.path.push(entry.key.clone());
            if !seen.insert(&entry.key) {
                let message = "this key is written twice; rename or remove one";
                self.report(Finding::new(Rule::DuplicateKey, entry.position, message));
            }
            let node = self.resolve(&entry.node);
            self.path.pop();
            resolved.extend(node?.map(|node| Entry { node, ..entry.clone() }));
        }
        Ok(Node::map(resolved, position))
    }

    /// Computes a function. A broken one is reported and counts as unknown, so that it does not hide the next mistake.
    fn call_or_report(&mut self, call: &Entry) -> Resolution {
        self.open_calls += 1;
        let resolution = self.call(call);
        self.open_calls -= 1;
        match resolution {
            Err(finding) if finding.rule != Rule::Limit => {
                self.report(finding);
                Ok(Some(placeholder(&call.key, call.position)))
            }
            resolution => resolution,
        }
    }

    /// The value of `Ref`, of `Fn::GetAtt` with its parts joined by dots, or of `${name}`.
    pub fn lookup(&mut self, name: &str, position: Position) -> Resolution {
        if name == "AWS::NoValue" {
            return Ok(None);
        }
        let declaration = self.scope.parameters.get(name).map(|entry| &entry.node);
        let passed = self.scope.inputs.get(name).cloned();
        let is_linted = self.reading == Reading::Traced;
        let is_refused = |default: &str| default.is_empty() && declaration.is_some_and(parameters::names_existing);
        let default = || declaration.map_or_else(|| self.implied(name), parameters::default_of);
        let value = passed.or_else(|| default().filter(|default| !(is_linted && is_refused(default))));
        let is_secret = declaration.is_some_and(parameters::is_no_echo);
        if is_secret {
            let advice = "keep it in Secrets Manager, and fetch it with the key secrets";
            let message = format!("NoEcho does not hide {name} in metadata; {advice}");
            let mut finding = Finding::new(Rule::SecretInMetadata, position, message).based_on(Basis::Name);
            // The id of a key only names it.
            if is_linted && name.to_lowercase().ends_with("keyid") {
                finding.severity = crate::Severity::Note;
            }
            self.report(finding);
        }
        let Some(value) = value else {
            self.check_declared(name, position)?;
            return Ok(Some(self.unknown(name, position)));
        };
        self.spend(value.len(), position)?;
        let is_list = declaration.is_some_and(parameters::is_list) || name == "AWS::NotificationARNs";
        let parts: Vec<_> = if is_list { value.split(',').map(str::trim).collect() } else { vec![&value] };
        self.spend_nodes(parts.len(), position)?;
        if is_secret {
            self.secrets.extend(parts.iter().map(|&part| part.to_owned()));
        }
        let is_traced = declaration.is_some() && self.reading != Reading::Plain;
        let text = |text: &str| match Node::scalar(text, Kind::Text, position) {
            node if is_traced => node.inserted_for(name),
            node => node,
        };
        Ok(Some(if is_list { Node::list(parts.into_iter().map(text).collect(), position) } else { text(&value) }))
    }

    fn implied(&self, name: &str) -> Option<String> {
        let (partition, suffix) = parameters::partition_of(self.scope.inputs.get("AWS::Region")?);
        match name {
            "AWS::Partition" => Some(partition.to_owned()),
            "AWS::URLSuffix" => Some(suffix.to_owned()),
            _ => None,
        }
    }

    fn check_declared(&self, name: &str, position: Position) -> Result<(), Finding> {
        let owner = name.split('.').next().unwrap_or(name);
        let Scope { parameters, resources, .. } = self.scope;
        let is_name = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric());
        // A bare document declares nothing.
        if !self.is_template()
            || parameters::PSEUDO_PARAMETERS.contains(&name)
            || parameters.contains_key(name)
            || resources.contains_key(owner)
            || (is_name(owner) && self.scope.may_be_added(owner))
        {
            return Ok(());
        }
        let declared = parameters.keys().chain(resources.keys()).map(|name| &**name);
        let advice = match nearest(owner, parameters::PSEUDO_PARAMETERS.into_iter().chain(declared)) {
            Some(meant) if meant != owner => format!("did you mean {meant}?"),
            _ => format!("declare it, or in Fn::Sub write ${{!{name}}} to leave it to the shell"),
        };
        Err(Finding::new(Rule::Function, position, format!("{name} is neither a parameter nor a resource; {advice}")))
    }

    /// A placeholder for a value that can be passed by name.
    pub fn unknown(&mut self, name: &str, position: Position) -> Node {
        self.missing.push(name.to_owned());
        self.needed.entry(name.to_owned()).or_default();
        let message = format!("{name} is resolved at deploy time; pass {}", flag_for(name));
        self.report(Finding::new(Rule::UnknownValue, position, message).based_on(Basis::Name));
        placeholder(name, position)
    }

    /// A placeholder for a value that no flag can supply.
    pub fn deploy_time_only(&mut self, function: &str, position: Position) -> Node {
        let message = format!("{function} is resolved at deploy time; use the processed template, or --stack");
        self.report(Finding::new(Rule::UnknownValue, position, message).based_on(Basis::Name));
        placeholder(function, position)
    }

    pub fn report(&mut self, finding: Finding) {
        let finding = finding.under(KeyPath(self.path.clone()));
        self.spent = self.spent.plus(Extent::of_finding(&finding));
        self.findings.push(finding);
    }

    pub fn spend(&mut self, bytes: usize, position: Position) -> Result<(), Finding> {
        self.spent.grow(Extent { nodes: 1, bytes }, position)
    }

    pub fn spend_nodes(&mut self, nodes: usize, position: Position) -> Result<(), Finding> {
        self.spent.grow(Extent { nodes, bytes: 0 }, position)
    }

    /// Works one level deeper. Conditions and mappings lead out of the tree, so the parser's limit is not enough.
    pub fn nested<T>(
        &mut self,
        position: Position,
        work: impl FnOnce(&mut Self) -> Result<T, Finding>,
    ) -> Result<T, Finding> {
        if self.depth > 2 * MAX_DEPTH {
            return Err(too_deep(position));
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }
}

pub fn placeholder(name: &str, position: Position) -> Node {
    Node::scalar(format!("{UNKNOWN_MARK}{name}>"), Kind::Unknown, position)
}

pub fn flag_for(name: &str) -> String {
    match name {
        "AWS::Region" | "AWS::Partition" | "AWS::URLSuffix" => "--region".to_owned(),
        _ => format!("-p {name}=VALUE"),
    }
}
