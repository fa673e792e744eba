//! The names that a template declares, indexed once.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::variants::Truths;
use super::{Entry, Node, parameters};

pub const LOOP_PREFIX: &str = "Fn::ForEach::";
pub const TRANSFORM_KEY: &str = "Fn::Transform";

/// By the name that the template uses: `Stage`, `AWS::Region`, `Db.Endpoint.Address`, or an export's.
pub type Inputs = BTreeMap<String, String>;

type Declarations = BTreeMap<Arc<str>, Entry>;

#[derive(Clone)]
pub struct Scope {
    pub inputs: Inputs,
    pub parameters: Declarations,
    pub resources: Declarations,
    pub conditions: Declarations,
    pub mappings: Option<Node>,
    pub truths: Truths,
    /// How the names start that a macro, a module or a loop adds at deploy time. An empty one allows any name.
    pub added_prefixes: Vec<String>,
}

impl Scope {
    pub fn new(root: &Node, inputs: Inputs) -> Self {
        let entries = |name| root.get(name).map(Node::entries).unwrap_or_default();
        let section = |name| entries(name).iter().map(|entry| (entry.key.clone(), entry.clone())).collect();
        let mut added_prefixes: Vec<_> = entries("Resources").iter().flat_map(prefixes_added_by).collect();
        for transform in root.get("Transform").into_iter().flat_map(Node::one_or_many) {
            match transform.text().unwrap_or_default() {
                "AWS::LanguageExtensions" => {}
                name if name.starts_with("AWS::Serverless") => added_prefixes.push("Serverless".to_owned()),
                name if name.starts_with("AWS::SecretsManager") || name == "AWS::CodeDeployBlueGreen" => {}
                _ => added_prefixes.push(String::new()),
            }
        }
        if root.get(TRANSFORM_KEY).is_some() || root.at(&["Parameters", TRANSFORM_KEY]).is_some() {
            added_prefixes.push(String::new());
        }
        Self {
            inputs,
            parameters: section("Parameters"),
            resources: section("Resources"),
            conditions: section("Conditions"),
            mappings: root.get("Mappings").cloned(),
            truths: Truths::default(),
            added_prefixes,
        }
    }

    /// What was passed for a parameter, or else its default.
    pub fn value_of(&self, name: &str) -> Option<String> {
        self.inputs.get(name).cloned().or_else(|| parameters::default_of(&self.parameters.get(name)?.node))
    }

    /// Takes away the value of a name, and its default.
    pub fn forget(&mut self, name: &str) {
        self.inputs.remove(name);
        if let Some(Entry { node, .. }) = self.parameters.get_mut(name)
            && !parameters::is_looked_up(node)
        {
            *node = Node::map(
                node.entries().iter().filter(|each| &*each.key != "Default").cloned().collect(),
                node.position,
            );
        }
    }

    pub fn may_be_added(&self, name: &str) -> bool {
        self.added_prefixes.iter().any(|prefix| name.starts_with(prefix))
    }
}

fn prefixes_added_by(resource: &Entry) -> Vec<String> {
    let kind = resource.node.get_text("Type").unwrap_or_default();
    if &*resource.key == TRANSFORM_KEY {
        vec![String::new()]
    } else if resource.key.starts_with(LOOP_PREFIX) {
        let body = resource.node.one_or_many().iter().skip(2).flat_map(Node::entries);
        let fixed_start = |key: &str| {
            key.split(['$', '&']).next().filter(|_| !key.starts_with("Fn::")).unwrap_or_default().to_owned()
        };
        body.map(|entry| fixed_start(&entry.key)).collect()
    } else if kind.ends_with("::MODULE") || kind.starts_with("AWS::Serverless::") {
        vec![resource.key.to_string()]
    } else {
        Vec::new()
    }
}
