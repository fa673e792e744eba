//! Rules that a template turns off for itself.

use crate::template::{Document, Finding, Node};

const COMMENT: &str = "cfn-boot: ignore";

pub fn apply(findings: &mut Vec<Finding>, document: &Document, source: &str) {
    let lines: Vec<_> = source.lines().collect();
    let everywhere = document.written_metadata(None).into_iter().chain(document.root.get("Metadata"));
    let everywhere: Vec<_> = everywhere.flat_map(listed).collect();
    let resources = document.resources();
    findings.retain(|finding| {
        let rule = finding.rule.name();
        let in_comment = |line: &&str| {
            let rules = line.split_once('#').and_then(|(_, comment)| comment.split_once(COMMENT));
            rules.is_some_and(|(_, rules)| {
                rules.split(|c: char| !c.is_alphanumeric() && c != '-').any(|named| named == rule)
            })
        };
        let line = |back| lines.get(finding.position.line.checked_sub(back)?);
        let is_commented = line(1).is_some_and(in_comment)
            || line(2).filter(|line| line.trim_start().starts_with('#')).is_some_and(in_comment);
        let resource = resources[..resources.partition_point(|resource| resource.position <= finding.position)].last();
        let in_resource = resource
            .and_then(|resource| resource.node.get("Metadata"))
            .is_some_and(|metadata| listed(metadata).any(|named| named == rule));
        !(finding.can_be_silenced() && (is_commented || in_resource || everywhere.contains(&rule)))
    });
}

fn listed(metadata: &Node) -> impl Iterator<Item = &str> {
    metadata.at(&["cfn-boot", "ignore"]).into_iter().flat_map(Node::one_or_many).filter_map(Node::text)
}
