use std::collections::BTreeSet;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{CloudConfig, PartFormat, Place, ReadUserData, is_among};
use cfn_boot_template::shell::is_known;
use cfn_boot_template::{Kind, Node, Severity, nearest};

pub const RULE: Definition = Definition {
    reason: "cloud-init logs a warning and continues when its YAML is invalid or a key is unknown. A `runcmd` \
        item with `: ` in it is a map, and stops all of `runcmd`. The modules run in a fixed order, however \
        they are written: `bootcmd`, `write_files`, `users`, `packages`, files with `defer`, and `runcmd`.",
    frame: Frame::Script,
    bad: "#cloud-config
runcmd:
  - echo state: ready",
    good: Good::Replace("echo state: ready", r#""echo state: ready""#),
    checks: &[ForEach::UserData(check), ForEach::UserData(replaced_lists), ForEach::Boot(written_files)],
};

const KEYS: [&str; 8] =
    ["runcmd", "bootcmd", "packages", "write_files", "package_update", "package_upgrade", "users", "mounts"];
const FILE_KEYS: [&str; 8] = ["path", "content", "owner", "permissions", "encoding", "append", "defer", "source"];

fn check(user_data: &ReadUserData, lint: &mut Lint) {
    for part in &user_data.parts {
        match &part.format {
            PartFormat::CloudConfig(Err((offset, finding))) => lint.report_sure_if(
                !part.place.node.is_unknown(),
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
        lint.report_as(
            Severity::Error,
            &at(config.position),
            "cloud-config is a map of settings; put commands in a list under runcmd",
        );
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
            lint.report_as(Severity::Error, &at(commands.position), message);
        }
        for item in commands.items().unwrap_or_default().iter().filter(|item| item.is_map()) {
            let message =
                "YAML reads this command as a map because of its colon, and cloud-init then runs none; quote it";
            lint.report_as(Severity::Error, &at(item.position), message);
        }
    }
}

fn configs<'a>(user_data: &'a ReadUserData) -> impl Iterator<Item = (&'a Place, &'a Node)> {
    user_data.parts.iter().filter_map(|part| match &part.format {
        PartFormat::CloudConfig(Ok(config)) => Some((&part.place, config)),
        _ => None,
    })
}

/// Unless it is told how to merge, cloud-init keeps only the last part's list.
fn replaced_lists(user_data: &ReadUserData, lint: &mut Lint) {
    let text = user_data.found.script().to_lowercase();
    if ["merge_how", "merge_type", "merge-type"].iter().any(|setting| text.contains(setting)) {
        return;
    }
    let mut seen = BTreeSet::new();
    for (place, config) in configs(user_data) {
        for entry in config.by_key().into_values().filter(|entry| entry.node.items().is_some()) {
            if KEYS.contains(&&*entry.key) && !seen.insert(&entry.key) {
                let message = format!(
                    "this replaces the {} of an earlier part; put both in one list, or add merge_how",
                    entry.key
                );
                lint.report(&place.at(CloudConfig::new(place).offset_of(entry.position)), message);
            }
        }
    }
}

/// `write_files` comes before `users`, `packages` and `runcmd`, and stops at the first owner that does not exist.
fn written_files(boot: &Boot, lint: &mut Lint) {
    let Some(user_data) = boot.user_data else { return };
    let (early, late) = user_data.scripts.split_at(user_data.early_scripts);
    let [made_early, by_commands] = [early, late].map(|scripts| {
        let makers = scripts
            .iter()
            .flat_map(|script| script.runs())
            .filter(|run| run.is_one_of("useradd adduser groupadd addgroup"));
        makers
            .filter_map(|run| run.invocation().operands().last())
            .map(|word| word.text.as_str())
            .collect::<BTreeSet<_>>()
    });
    let listed = |keys: &[&str]| {
        let lists = configs(user_data).flat_map(|(_, config)| keys.iter().filter_map(|key| config.get(key)));
        lists.flat_map(Node::children).filter_map(name_of).collect::<BTreeSet<_>>()
    };
    let (accounts, packages) = (listed(&["users", "groups"]), listed(&["packages"]));
    for (place, config) in configs(user_data) {
        let reader = CloudConfig::new(place);
        let at = |node: &Node| place.at(reader.offset_of(node.position));
        for file in config.get("write_files").into_iter().flat_map(Node::children) {
            let mode = file.get("permissions").filter(|mode| mode.kind() == Some(Kind::Number));
            if let Some((mode, text)) = mode.zip(mode.and_then(Node::text))
                && !text.starts_with('0')
                && text.len() == 3
                && u32::from_str_radix(text, 8).is_ok_and(|meant| meant >> 6 >= 6)
            {
                lint.report(
                    &at(mode),
                    format!("YAML reads {text} as a decimal number, which is another mode; write '0{text}'"),
                );
            }
            let Some(owner) = file.get("owner") else { continue };
            let is_deferred = file.get("defer").is_some_and(Node::is_true);
            let names = owner.text().unwrap_or_default().split(':').map(str::trim);
            let problem = names.filter(|name| !made_early.contains(name) && !is_among(name, "root ec2-user")).find_map(|name| {
                let (maker, advice) = match name {
                    _ if is_deferred && (accounts.contains(name) || packages.contains(name)) => return None,
                    _ if accounts.contains(name) => ("users and groups", "add defer: true"),
                    _ if by_commands.contains(name) => ("the commands", "leave owner out, and run chown there"),
                    _ if is_deferred => return None,
                    _ if packages.contains(name) => ("packages", "add defer: true"),
                    "ubuntu" if boot.image.is_stock => ("the default user is made", "add defer: true"),
                    _ => return None,
                };
                Some(format!("cloud-init writes files before {maker}, so {name} does not exist yet, and the rest of write_files is skipped; {advice}"))
            });
            problem.into_iter().for_each(|message| lint.report_sure_if(boot.image.is_stock, &at(owner), message));
        }
    }
}

/// Of an item of `users`, `groups` or `packages`.
fn name_of(item: &Node) -> Option<&str> {
    item.text().or_else(|| item.get_text("name")).or_else(|| Some(&*item.entries().first()?.key))
}
