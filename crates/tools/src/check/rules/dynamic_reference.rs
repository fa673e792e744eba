use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{Metadata, Place};
use cfn_boot_template::{AUTHENTICATION_KEY, KeyPath, Node};

pub const RULE: Definition = Definition {
    reason: "CloudFormation resolves `{{resolve:...}}` only in resource properties, not in metadata, so it \
        arrives as written.",
    frame: Frame::Config,
    bad: r#"files: {/etc/key: {content: "{{resolve:ssm:/app/key}}"}}"#,
    good: Good::Text(r#"files: {/etc/key: {content: "{{KEY}}", secrets: {KEY: "ssm:/app/key"}}}"#),
    checks: &[ForEach::Metadata(check)],
};

fn check(metadata: &Metadata, lint: &mut Lint) {
    let configs = metadata.config_entries().map(|config| &config.node);
    let parts = configs.chain(metadata.resolved.metadata.get(AUTHENTICATION_KEY));
    for node in parts.flat_map(Node::scalars) {
        if let Some(offset) = node.text().and_then(|text| text.find("{{resolve:")) {
            let message = "{{resolve:...}} is not resolved in metadata, and arrives as written; name it under the key secrets, as ssm:NAME or secretsmanager:ID";
            lint.report(&Place::new(node, KeyPath::default()).at(offset), message);
        }
    }
}
