//! Rules that a template turns off for itself.

use std::collections::BTreeSet;

use cfn_boot_template::{Document, Finding, Node};

const COMMENT: &str = "cfn-boot: ignore";

pub fn apply(findings: &mut Vec<Finding>, document: &Document, source: &str) {
    let everywhere = document.written_metadata(None).into_iter().chain(document.root.get("Metadata"));
    let everywhere: Vec<_> = everywhere.flat_map(listed).collect();
    let commented = commented(source);
    // A loop makes resources that are out of the file's order.
    let mut resources: Vec<_> = document.resources().iter().collect();
    resources.sort_by_key(|resource| resource.position);
    findings.retain(|finding| {
        let rule = finding.rule.name();
        let resource = resources[..resources.partition_point(|resource| resource.position <= finding.position)].last();
        let metadata = resource.and_then(|resource| resource.node.get("Metadata"));
        let in_resource = metadata.is_some_and(|metadata| listed(metadata).any(|named| named == rule));
        let is_silenced =
            commented.contains(&(finding.position.line, rule)) || in_resource || everywhere.contains(&rule);
        !(finding.can_be_silenced() && is_silenced)
    });
}

/// Each line with a rule that a comment turns off there. A comment on a line of its own covers the next line too.
fn commented(source: &str) -> BTreeSet<(usize, &str)> {
    let mut found = BTreeSet::new();
    for (line, number) in source.lines().zip(1..) {
        let Some((_, rules)) = line.split_once('#').and_then(|(_, comment)| comment.split_once(COMMENT)) else {
            continue;
        };
        let last = number + usize::from(line.trim_start().starts_with('#'));
        let names = rules.split(|c: char| !c.is_alphanumeric() && c != '-');
        found.extend(names.flat_map(|rule| [(number, rule), (last, rule)]));
    }
    found
}

fn listed(metadata: &Node) -> impl Iterator<Item = &str> {
    metadata.at(&["cfn-boot", "ignore"]).into_iter().flat_map(Node::one_or_many).filter_map(Node::text)
}
