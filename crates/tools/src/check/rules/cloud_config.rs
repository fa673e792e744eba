use std::collections::BTreeSet;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{CloudConfig, PartFormat, Place, ReadUserData, is_among};
use cfn_boot_template::shell::is_known;
use cfn_boot_template::{Node, nearest};

pub const RULE: Definition = Definition {
    reason: "cloud-init logs a warning and continues when its YAML is invalid or a key is unknown. A `runcmd` \
        item with `: ` in it is a map, and stops all of `runcmd`.",
    frame: Frame::Script,
    bad: "#cloud-config
runcmd:
  - echo state: ready",
    good: Good::Replace("echo state: ready", r#""echo state: ready""#),
    checks: &[ForEach::UserData(check)],
};

const KEYS: [&str; 8] =
    ["runcmd", "bootcmd", "packages", "write_files", "package_update", "package_upgrade", "users", "mounts"];
const FILE_KEYS: [&str; 8] = ["path", "content", "owner", "permissions", "encoding", "append", "defer", "source"];

fn check(user_data: &ReadUserData, lint: &mut Lint) {
    for part in &user_data.parts {
        match &part.format {
            PartFormat::CloudConfig(Err((offset, finding))) => lint.report(
                &part.place.at(*offset),
                format!("cloud-init ignores this, as it is not valid YAML: {}", finding.message),
            ),
            PartFormat::CloudConfig(Ok(config)) => entries(config, &part.place, lint),
            _ => {}
        }
    }
}

fn entries(config: &Node, place: &Place, lint: &mut Lint) {
    let reader = CloudConfig::new(place);
    let at = |position| place.at(reader.offset_of(position));
    if config.text().is_some_and(is_known) {
        lint.report(&at(config.position), "cloud-config is a map of settings; put commands in a list under runcmd");
    }
    let files = config.get("write_files").into_iter().flat_map(Node::children);
    let of_files = files.flat_map(Node::entries).map(|entry| (entry, FILE_KEYS));
    let mut seen = BTreeSet::new();
    for (entry, known) in config.entries().iter().map(|entry| (entry, KEYS)).chain(of_files) {
        // These look alike, and are real.
        if let Some(meant) = nearest(&entry.key, known)
            .filter(|meant| *meant != &*entry.key && !is_among(&entry.key, "user repo_update repo_upgrade"))
        {
            lint.report(&at(entry.position), format!("cloud-init ignores {}; did you mean {meant}?", entry.key));
        } else if known == KEYS && !seen.insert(&entry.key) {
            let message = format!("{} is written twice, and only the last counts; merge them", entry.key);
            lint.report(&at(entry.position), message);
        }
    }
    for commands in ["runcmd", "bootcmd"].into_iter().filter_map(|key| config.get(key)) {
        if commands.text().is_some_and(is_known) {
            let message = "cloud-init needs a list here; start each command with a dash and a space";
            lint.report(&at(commands.position), message);
        }
        for item in commands.items().unwrap_or_default().iter().filter(|item| item.is_map()) {
            let message =
                "YAML reads this command as a map because of its colon, and cloud-init then runs none; quote it";
            lint.report(&at(item.position), message);
        }
    }
}
