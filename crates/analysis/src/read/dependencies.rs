//! The order in which CloudFormation creates resources.

use std::collections::BTreeSet;

use super::Stack;
use cfn_boot_template::{Entry, Node};

/// Further away than this, a dependency is not looked for, and the answer is not known.
const MOST_FOLLOWED: usize = 100;

impl<'a> Stack<'a> {
    /// The resources that are complete before this one starts. `None` if there are too many to follow.
    pub fn created_before(&self, resource: &'a Entry) -> Option<BTreeSet<&'a str>> {
        let (mut found, mut open) = (BTreeSet::new(), vec![resource]);
        while let Some(next) = open.pop() {
            let mut names = Vec::new();
            names.extend(next.node.get("DependsOn").into_iter().flat_map(Node::scalars).filter_map(Node::text));
            add_references(&next.node, &mut names);
            let needed = names.into_iter().filter_map(|name| self.document.resource(name.split('.').next()?));
            open.extend(needed.filter(|needed| found.insert(&*needed.key)));
            if found.len() > MOST_FOLLOWED {
                return None;
            }
        }
        Some(found)
    }
}

fn add_references<'a>(node: &'a Node, names: &mut Vec<&'a str>) {
    let first = |function| node.get(function)?.one_or_many().first()?.text();
    names.extend(first("Ref").or_else(|| first("Fn::GetAtt")));
    let text = first("Fn::Sub").unwrap_or_default();
    names.extend(text.split("${").skip(1).filter_map(|rest| rest.split('}').next()));
    node.children().for_each(|child| add_references(child, names));
}
