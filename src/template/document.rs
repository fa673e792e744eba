//! A whole template or a bare metadata document, and the parts of it that a boot reads.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::resolver::Resolver;
use super::script::{Call, Script};
use super::{Entry, Finding, Inputs, Node, Position, Rule, nearest, parameters};

pub const INIT_KEY: &str = "AWS::CloudFormation::Init";
pub const AUTHENTICATION_KEY: &str = "AWS::CloudFormation::Authentication";

pub struct Document {
    pub root: Node,
    inputs: Inputs,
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
    pub script: Script,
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
        parameters::check_inputs(&root, &inputs)?;
        Ok(Self { root, inputs })
    }

    pub fn is_template(&self) -> bool {
        self.root.get(INIT_KEY).is_none() && self.root.get("Resources").is_some_and(Node::is_map)
    }

    /// Empty for a bare document.
    pub fn resources(&self) -> &[Entry] {
        self.root.get("Resources").filter(|_| self.is_template()).map(Node::entries).unwrap_or_default()
    }

    pub fn resource(&self, name: &str) -> Option<&Entry> {
        self.resources().iter().rfind(|resource| &*resource.key == name)
    }

    pub fn init_resources(&self) -> impl Iterator<Item = &Entry> {
        self.resources()
            .iter()
            .filter(|resource| resource.node.get("Metadata").is_some_and(|metadata| metadata.find(INIT_KEY).is_some()))
    }

    /// The named resource, or the only one with Init metadata. `None` for a bare document.
    pub fn choose(&self, name: Option<&str>) -> Result<Option<&Entry>, Finding> {
        if !self.is_template() {
            return Ok(None);
        }
        let candidates: Vec<_> = self.init_resources().collect();
        let names = || candidates.iter().map(|resource| &*resource.key);
        let listed = names().collect::<Vec<_>>().join(", ");
        let message = match (name, &candidates[..]) {
            (Some(name), _) if self.resource(name).is_some() => return Ok(self.resource(name)),
            (None, [only]) => return Ok(Some(only)),
            (_, []) => format!("no resource has {INIT_KEY} in its Metadata"),
            (None, _) => format!("several resources have {INIT_KEY}; choose one with -r: {listed}"),
            (Some(name), _) => match nearest(name, names()) {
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
        let mut resolver = Resolver::new(&self.root, &self.inputs);
        let metadata = self.written_metadata(resource).map(|written| resolver.resolve(written)).transpose()?.flatten();
        let position = resource.map_or(Position::START, |resource| resource.position);
        let metadata = metadata.unwrap_or_else(|| Node::map(Vec::new(), position));
        Ok(Resolved { metadata, findings: resolver.findings, secrets: resolver.secrets })
    }

    /// The values that were passed for `NoEcho` parameters.
    pub fn no_echo_values(&self) -> BTreeSet<String> {
        let is_secret = |name: &str| self.root.at(&["Parameters", name]).is_some_and(parameters::is_no_echo);
        self.inputs.iter().filter(|(name, _)| is_secret(name)).map(|(_, value)| value.clone()).collect()
    }

    /// Any other part of the template, as far as it can be resolved.
    pub fn value(&self, node: &Node) -> Option<Node> {
        Resolver::new(&self.root, &self.inputs).resolve(node).ok().flatten()
    }

    pub fn user_data(&self) -> Vec<UserData<'_>> {
        let mut resolver = Resolver::new(&self.root, &self.inputs);
        let mut text_of = |written: &Node| match written.get("Fn::Base64") {
            Some(plain) => resolver.resolve(plain).ok()??.text().map(str::to_owned),
            None => resolver.resolve(written).ok()??.text().map(decoded),
        };
        let found = self.resources().iter().filter_map(|owner| {
            let written = owner.node.get("Properties")?.find("UserData")?;
            Some(UserData { owner, position: written.position, script: Script::new(text_of(&written.node)?) })
        });
        found.collect()
    }

    /// The config sets that user data runs for this resource, in order.
    pub fn config_sets_in_user_data(&self, resource: &str) -> Vec<String> {
        let applies = |call: &&Call| call.applies() && call.resource().is_none_or(|named| named == resource);
        let mut scripts = self.user_data();
        scripts.sort_by_key(|user_data| &*user_data.owner.key != resource);
        let sets_in = |user_data: &UserData| -> Vec<String> {
            let is_own = &*user_data.owner.key == resource;
            let calls =
                user_data.script.calls.iter().filter(applies).filter(|call| is_own || call.resource().is_some());
            calls.flat_map(Call::config_sets).map(str::to_owned).collect()
        };
        scripts.iter().map(sets_in).find(|sets| !sets.is_empty()).unwrap_or_default()
    }
}

fn decoded(text: &str) -> String {
    BASE64_STANDARD.decode(text).ok().and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_else(|| text.to_owned())
}
