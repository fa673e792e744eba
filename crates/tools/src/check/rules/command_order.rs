use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{Metadata, Place};
use cfn_boot_template::{Entry, INIT_KEY, KeyPath, Node};

pub const RULE: Definition = Definition {
    reason: "Commands run in the byte order of their names, whatever order they are written in.",
    frame: Frame::Config,
    bad: "commands:
  update: {command: dnf update -y}
  install: {command: dnf install -y git}",
    good: Good::Text(
        "commands:
  01_update: {command: dnf update -y}
  02_install: {command: dnf install -y git}",
    ),
    checks: &[ForEach::Metadata(check)],
};

const MOST_NAMED: usize = 8;

fn check(metadata: &Metadata, lint: &mut Lint) {
    for config in metadata.config_entries() {
        if let Some((early, message)) = config.node.get("commands").and_then(first_out_of_order) {
            lint.report(&Place::of_key(early, KeyPath::of(&[INIT_KEY, &config.key, "commands"])), message);
        }
    }
}

fn first_out_of_order(commands: &Node) -> Option<(&Entry, String)> {
    let running: Vec<_> = commands.by_key().into_keys().collect();
    let (place, (early, _)) =
        commands.entries().iter().zip(&running).enumerate().find(|(_, (written, runs))| &*written.key != **runs)?;
    let runs_at = running.binary_search(&&*early.key).ok()?;
    let listed =
        running[..running.len().min(MOST_NAMED)].join(", ") + if running.len() > MOST_NAMED { ", ..." } else { "" };
    let message = format!(
        "{} is written as command {} but runs as {} of {}, since commands run in order of their names ({listed}); number them 01_, 02_ and so on",
        early.key,
        place + 1,
        runs_at + 1,
        running.len()
    );
    Some((early, message))
}
