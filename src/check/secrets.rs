//! Rules about secrets. The resolver reports `NoEcho` parameters itself.

use crate::plan::Built;
use crate::template::{AUTHENTICATION_KEY, Finding, INIT_KEY, Node, Rule};

pub fn check(metadata: &Node, built: &Built) -> Vec<Finding> {
    const ADVICE: &str = "is readable by whoever can describe the stack";
    let is_reported = |node: &Node| {
        built.findings.iter().any(|finding| finding.rule == Rule::SecretInMetadata && finding.position == node.position)
    };
    let blocks = metadata.get(AUTHENTICATION_KEY).into_iter().flat_map(Node::children);
    let credentials = blocks.flat_map(|block| ["password", "secretKey"].map(|key| block.entry(key))).flatten();
    let credentials =
        credentials.filter(|entry| !entry.node.is_empty() && !is_reported(&entry.node) && !is_dynamic(&entry.node));
    let mut findings: Vec<_> = credentials
        .map(|entry| {
            Finding::new(
                Rule::SecretInMetadata,
                entry.node.position,
                format!("this {} {ADVICE}; use S3 with roleName", entry.key),
            )
        })
        .collect();
    let holds_key = |text: &str| text.contains("-----BEGIN") && text.contains("PRIVATE KEY-----");
    let keys = texts(metadata, built).filter(|node| !node.is_unknown() && node.text().is_some_and(holds_key));
    findings.extend(keys.map(|key| {
        Finding::new(
            Rule::SecretInMetadata,
            key.position,
            format!("this private key {ADVICE}; use source: secretsmanager:ID"),
        )
    }));
    findings
}

pub fn dynamic_references(metadata: &Node, built: &Built) -> Vec<Finding> {
    const MESSAGE: &str = "{{resolve:...}} is not resolved in metadata, and arrives as written; use source: ssm:NAME or secretsmanager:ID";
    let everything = texts(metadata, built).chain(metadata.get(AUTHENTICATION_KEY).into_iter().flat_map(Node::scalars));
    everything
        .filter(|node| is_dynamic(node))
        .map(|node| Finding::new(Rule::DynamicReference, node.position, MESSAGE))
        .collect()
}

fn is_dynamic(node: &Node) -> bool {
    node.text().is_some_and(|text| text.contains("{{resolve:"))
}

fn texts<'a>(metadata: &'a Node, built: &Built) -> impl Iterator<Item = &'a Node> {
    let configs = metadata.get(INIT_KEY).into_iter().flat_map(Node::entries);
    configs.filter(|config| built.configs.contains_key(&*config.key)).flat_map(|config| config.node.scalars())
}
