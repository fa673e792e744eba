use std::collections::BTreeSet;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{Metadata, Place};
use cfn_boot_template::{AUTHENTICATION_KEY, KeyPath, Node, Rule};

pub const RULE: Definition = Definition {
    reason: "`NoEcho` does not hide a value in metadata. Anyone who can describe the stack's resources can read it. \
        They can also read any password or private key that is written there.",
    frame: Frame::Config,
    bad: r#"files: {/etc/tls.key: {content: "-----BEGIN PRIVATE KEY-----..."}}"#,
    good: Good::Text(r#"files: {/etc/tls.key: {source: "secretsmanager:app/tls"}}"#),
    checks: &[ForEach::Metadata(check)],
};

const EXPOSED: &str = "is readable by whoever can describe the stack";

/// The resolver reports `NoEcho` parameters itself.
fn check(metadata: &Metadata, lint: &mut Lint) {
    if metadata.resource.is_none() {
        return;
    }
    let reported = metadata.resolved.findings.iter().filter(|finding| finding.rule == Rule::SecretInMetadata);
    let reported: BTreeSet<_> = reported.map(|finding| finding.position).collect();
    let blocks = metadata.resolved.metadata.get(AUTHENTICATION_KEY).into_iter().flat_map(Node::children);
    for entry in blocks.flat_map(|block| ["password", "secretKey"].map(|key| block.entry(key))).flatten() {
        if entry.node.text().is_some_and(|text| !text.is_empty() && !text.contains("{{resolve:"))
            && !reported.contains(&entry.node.position)
        {
            let message = format!("this {} {EXPOSED}; use S3 with roleName", entry.key);
            lint.report(&Place::new(&entry.node, KeyPath::default()), message);
        }
    }
    let holds_key = |text: &str| text.contains("-----BEGIN") && text.contains("PRIVATE KEY-----");
    let scalars = metadata.steps().flat_map(|step| step.entry.node.scalars());
    for key in scalars.filter(|node| !node.is_unknown() && node.text().is_some_and(holds_key)) {
        let message =
            format!("this private key {EXPOSED}; fetch it with the key secrets, or with source: secretsmanager:ID");
        lint.report(&Place::new(key, KeyPath::default()), message);
    }
}
