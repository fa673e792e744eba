//! A whole template or a bare metadata document, and the parts of it that a boot reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::resolver::{FunctionResolver, Reading, Truth};
use super::scope::Scope;
use super::{
    Entry, Extent, Finding, INIT_KEY, Inputs, KeyPath, Kind, Node, Position, Rule, loops, nearest, parameters,
};

pub struct Document {
    pub root: Node,
    scope: Arc<Scope>,
    reading: Reading,
}

/// A resource's metadata as CloudFormation would deliver it.
#[derive(Debug, Clone)]
pub struct Resolved {
    pub metadata: Node,
    pub findings: Vec<Finding>,
    pub secrets: BTreeSet<String>,
}

pub struct UserData<'a> {
    /// The resource whose instances run it.
    pub owner: &'a Entry,
    pub position: Position,
    /// What is written under `UserData`.
    pub written: &'a Node,
    /// The script, with the places of its parts.
    pub text: Node,
    pub is_encoded: bool,
    pub findings: Vec<Finding>,
}

impl UserData<'_> {
    pub fn script(&self) -> &str {
        self.text.text().unwrap_or_default()
    }
}

impl Resolved {
    /// For metadata that holds no functions, because CloudFormation has resolved them.
    pub fn as_delivered(metadata: Node) -> Self {
        Self { metadata, findings: Vec::new(), secrets: BTreeSet::new() }
    }
}

impl Document {
    pub fn new(root: Node, inputs: Inputs) -> Result<Self, Finding> {
        if !root.is_map() {
            let message = format!("expected a template or a map with {INIT_KEY}, but the document is {}", root.shape());
            return Err(Finding::new(Rule::Invalid, root.position, message));
        }
        let mut scope = Scope::new(&root, parameters::as_delivered(&root, inputs.clone()));
        let has_loops = !scope.resources.is_empty() && root.any(&|node| node.entries().iter().any(loops::is_loop));
        let expanded = has_loops.then(|| loops::expand(&root, &scope)).transpose()?;
        if let Some(expanded) = &expanded {
            scope = Scope::new(expanded, scope.inputs);
        }
        let root = expanded.unwrap_or(root);
        let document = Self { root, scope: scope.into(), reading: Reading::Plain };
        parameters::check_inputs(&document.root, &inputs, |name| document.computes(name))?;
        document.extent()?;
        Ok(document)
    }

    /// What all resources expand to together. Each is resolved by itself later, so only this keeps their sum in bounds.
    pub fn extent(&self) -> Result<Extent, Finding> {
        self.resources().iter().try_fold(Extent::default(), |spent, resource| {
            let mut resolver = self.resolver();
            resolver.spent = spent;
            // A broken condition is reported where it matters.
            _ = resource.node.get("Condition").map(|name| resolver.named(name));
            resolver.resolve(&resource.node).map(|_| resolver.spent)
        })
    }

    /// Whether it imports an export whose name comes out as `name`, or calls a function that an input can stand for.
    fn computes(&self, name: &str) -> bool {
        let is_it = |export: &Node| self.value(export).is_some_and(|export| export.text() == Some(name));
        ["Fn::GetAZs", "Fn::Cidr"].contains(&name)
            || self.root.any(&|node| node.get("Fn::ImportValue").is_some_and(is_it))
    }

    /// The inputs that these parts lack, each with the separator at which it is split into a list.
    pub fn values_needed(&self, parts: &[&Node]) -> BTreeMap<String, Option<String>> {
        let mut resolver = self.resolver();
        parts.iter().for_each(|part| _ = resolver.resolve(part));
        resolver.needed
    }

    pub fn read_as(&self, reading: Reading) -> Self {
        Self { root: self.root.clone(), scope: self.scope.clone(), reading }
    }

    pub(crate) fn scope(&self) -> &Scope {
        &self.scope
    }

    pub(crate) fn with_scope(&self, scope: Scope) -> Self {
        Self { root: self.root.clone(), scope: scope.into(), reading: self.reading }
    }

    fn resolver(&self) -> FunctionResolver<'_> {
        FunctionResolver::new(&self.scope, self.reading)
    }

    pub fn parameter(&self, name: &str) -> Option<&Node> {
        self.scope.parameters.get(name).map(|entry| &entry.node)
    }

    pub fn input(&self, name: &str) -> Option<&str> {
        self.scope.inputs.get(name).map(String::as_str)
    }

    /// Whether a macro, a module or a loop that was not expanded could add a resource of this name.
    pub fn may_add(&self, name: &str) -> bool {
        self.scope.may_be_added(name)
    }

    /// Whether the resource's `Condition` is false.
    pub fn is_left_out(&self, resource: &Entry) -> bool {
        let Some(name) = resource.node.get("Condition") else { return false };
        let settled = name.text().and_then(|name| self.scope.truths.by_name.get(name));
        settled.map_or_else(|| matches!(self.resolver().named(name), Ok(Truth::Known(false))), |truth| !truth)
    }

    /// Whether a resource that is left out is the matter of another [variant](super::Variants).
    pub fn is_checked_elsewhere(&self, resource: &Entry) -> bool {
        let truths = &self.scope.truths;
        truths.are_forced
            || resource.node.get_text("Condition").is_some_and(|name| truths.true_elsewhere.contains(name))
    }

    pub fn is_template(&self) -> bool {
        self.root.get(INIT_KEY).is_none() && self.root.get("Resources").is_some_and(Node::is_map)
    }

    /// The resources of a template. A bare document has none.
    pub fn resources(&self) -> &[Entry] {
        self.root.get("Resources").filter(|_| self.is_template()).map(Node::entries).unwrap_or_default()
    }

    pub fn resource(&self, name: &str) -> Option<&Entry> {
        self.scope.resources.get(name).filter(|_| self.is_template())
    }

    pub fn init_resources(&self) -> impl Iterator<Item = &Entry> {
        let has_init = |metadata: &Node| metadata.find(INIT_KEY).is_some();
        self.resources().iter().filter(move |resource| resource.node.get("Metadata").is_some_and(has_init))
    }

    /// The named resource, or the only one with Init metadata. `None` for a bare document.
    pub fn choose(&self, name: Option<&str>) -> Result<Option<&Entry>, Finding> {
        if !self.is_template() {
            return Ok(None);
        }
        let candidates: Vec<_> = self.init_resources().collect();
        if let Some(found) = name.and_then(|name| self.resource(name).or_else(|| by_construct(name, &candidates))) {
            return Ok(Some(found));
        }
        let listed = candidates.iter().map(|resource| match construct_path(resource) {
            Some(path) => format!("{} ({path})", resource.key),
            None => resource.key.to_string(),
        });
        let listed = listed.collect::<Vec<_>>().join(", ");
        let message = match (name, &candidates[..]) {
            (None, [only]) => return Ok(Some(only)),
            (_, []) => format!("no resource has {INIT_KEY} in its Metadata"),
            (None, _) => format!("several resources have {INIT_KEY}; choose one with -r: {listed}"),
            (Some(name), _) => match nearest(name, candidates.iter().map(|resource| &*resource.key)) {
                Some(meant) => {
                    format!("there is no resource {name}; did you mean {meant}? These have {INIT_KEY}: {listed}")
                }
                None => format!("there is no resource {name}; choose one with -r: {listed}"),
            },
        };
        let position = self.root.entry("Resources").map_or(Position::START, |entry| entry.position);
        Err(Finding::new(Rule::WrongResource, position, message))
    }

    /// The metadata as written. A bare document may keep the `Metadata` level that it had in a template.
    pub fn written_metadata<'a>(&'a self, resource: Option<&'a Entry>) -> Option<&'a Node> {
        match resource {
            Some(resource) => resource.node.get("Metadata"),
            None if self.root.get(INIT_KEY).is_some() => Some(&self.root),
            None => self.root.get("Metadata").filter(|inner| inner.get(INIT_KEY).is_some()).or(Some(&self.root)),
        }
    }

    pub fn metadata(&self, resource: Option<&Entry>) -> Result<Resolved, Finding> {
        let mut resolver = self.resolver();
        let metadata = self.written_metadata(resource).map(|written| resolver.resolve(written)).transpose()?.flatten();
        let position = resource.map_or(Position::START, |resource| resource.position);
        let metadata = metadata.unwrap_or_else(|| Node::map(Vec::new(), position));
        Ok(Resolved { metadata, findings: resolver.findings, secrets: resolver.secrets })
    }

    pub fn no_echo_parameters(&self) -> impl Iterator<Item = &Entry> {
        self.scope.parameters.values().filter(|parameter| parameters::is_no_echo(&parameter.node))
    }

    /// What was passed for each `NoEcho` parameter, or else its default.
    pub fn no_echo_values(&self) -> BTreeSet<String> {
        let passed = |parameter: &Entry| self.scope.inputs.get(&*parameter.key).cloned();
        let value = |parameter: &Entry| passed(parameter).or_else(|| parameters::default_of(&parameter.node));
        self.no_echo_parameters().filter_map(value).filter(|value| !value.is_empty()).collect()
    }

    /// Any other part of the template, as far as it can be resolved.
    pub fn value(&self, node: &Node) -> Option<Node> {
        self.resolver().resolve(node).ok().flatten()
    }

    /// The functions in a part of the template that cannot be resolved.
    pub fn broken_functions(&self, node: &Node) -> Vec<Finding> {
        let mut resolver = self.resolver();
        _ = resolver.resolve(node);
        resolver.findings.into_iter().filter(|finding| finding.rule == Rule::Function).collect()
    }

    pub fn user_data(&self) -> Vec<UserData<'_>> {
        // One resolver, so that its limits hold for all user data together.
        let mut resolver = self.resolver();
        self.resources().iter().filter_map(|owner| user_data_of(owner, &mut resolver)).collect()
    }
}

fn user_data_of<'a>(owner: &'a Entry, resolver: &mut FunctionResolver) -> Option<UserData<'a>> {
    let entry = owner.node.get("Properties")?.find("UserData")?;
    resolver.findings.clear();
    let mut written = &entry.node;
    while let Some([condition, first, second]) = written.get("Fn::If").and_then(Node::items)
        && let Ok(takes_first) = resolver.takes_first_branch(condition)
    {
        written = if takes_first { first } else { second };
    }
    let plain = written.get("Fn::Base64");
    let text = resolver.resolve(plain.unwrap_or(written)).unwrap_or_else(|finding| {
        resolver.findings.push(finding);
        Some(Node::scalar("", Kind::Unknown, written.position))
    })?;
    let literal = text.text().filter(|_| plain.is_none());
    let decoded = literal.and_then(|text| BASE64_STANDARD.decode(text.replace(char::is_whitespace, "")).ok());
    let is_encoded = plain.is_some() || decoded.is_some();
    let text = match decoded.map(String::from_utf8) {
        Some(Ok(decoded)) => Node::scalar(decoded, Kind::Text, text.position),
        Some(Err(_)) => Node::scalar("", Kind::Unknown, text.position),
        None => text,
    };
    let path = KeyPath::of(&[&owner.key, "UserData"]);
    Some(UserData {
        owner,
        position: entry.position,
        written: &entry.node,
        text,
        is_encoded,
        findings: resolver.findings.drain(..).map(|finding| finding.under(path.clone())).collect(),
    })
}

/// Where the resource is in its CDK app, such as `Web/Server`.
pub fn construct_path(resource: &Entry) -> Option<&str> {
    let path = resource.node.at(&["Metadata", "aws:cdk:path"])?.text()?;
    Some(path.strip_suffix("/Resource").unwrap_or(path))
}

/// The one resource with this construct path, or whose path or id starts so. CDK ends each logical id with a hash.
fn by_construct<'a>(name: &str, candidates: &[&'a Entry]) -> Option<&'a Entry> {
    let name = name.trim_start_matches('/');
    let name = name.strip_suffix("/Resource").unwrap_or(name);
    let only = |fits: &dyn Fn(&str) -> bool| {
        let mut found = candidates.iter().copied().filter(|resource| {
            construct_path(resource).is_some_and(|path| {
                [path, path.split_once('/').map_or(path, |(_, in_stack)| in_stack), &resource.key].into_iter().any(fits)
            })
        });
        found.next().filter(|_| found.next().is_none())
    };
    only(&|known| known == name).or_else(|| only(&|known| !name.is_empty() && known.starts_with(name)))
}
