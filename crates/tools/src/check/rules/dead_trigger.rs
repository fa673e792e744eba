use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::{Definition, ForEach, Frame, Good, Lint, add_keys, suggestion};
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{Metadata, Place, WrittenStep};
use cfn_boot_template::shell::is_known;
use cfn_boot_template::{INIT_KEY, KeyPath, Node, TRANSFORM_KEY};

pub const RULE: Definition = Definition {
    reason: "A service is restarted only for entries of its own config, named exactly as they are written there.",
    frame: Frame::Config,
    bad: "files: {/etc/nginx/nginx.conf: {content: x}}
services: {systemd: {nginx: {files: [/etc/nginx.conf]}}}",
    good: Good::Replace("[/etc/nginx.conf]}}}", "[/etc/nginx/nginx.conf]}}}"),
    checks: &[ForEach::Metadata(check), ForEach::Boot(mounts)],
};

/// Those that a trigger can name, besides `packages`.
const SECTIONS: [&str; 5] = ["groups", "users", "sources", "files", "commands"];

type Names<'a> = Option<BTreeSet<&'a str>>;

fn check(metadata: &Metadata, lint: &mut Lint) {
    let written = metadata.written_init().map(Node::by_key).unwrap_or_default();
    for config in metadata.config_entries() {
        let written = written.get(&*config.key).map(|config| &config.node);
        let mut names = BTreeMap::new();
        for service in config.node.get("services").into_iter().flat_map(Node::children).flat_map(Node::entries) {
            let mut dead = Vec::new();
            let managers = service.node.get("packages").into_iter().flat_map(Node::entries);
            let of_packages = managers.map(|list| ("packages", Some(&*list.key), &list.node));
            let others = SECTIONS.into_iter().filter_map(|key| Some((key, None, service.node.get(key)?)));
            for (section, manager, triggers) in of_packages.chain(others) {
                let known = names
                    .entry((section, manager))
                    .or_insert_with(|| names_in(&config.node, written, section, manager));
                let Some(known) = known else { continue };
                for trigger in triggers.one_or_many().iter().filter(|trigger| !trigger.is_unknown()) {
                    let Some(name) = trigger.text().filter(|name| !name.is_empty() && !known.contains(name)) else {
                        continue;
                    };
                    let meant = lint.nearest(name, known.iter().copied());
                    let managers =
                        config.node.get("packages").filter(|_| manager.is_some()).into_iter().flat_map(Node::entries);
                    let advice = match managers.into_iter().find(|other| other.node.get(name).is_some()) {
                        Some(other) => format!("it is installed by {0}, so list it under {0} here too", other.key),
                        None => suggestion(meant, "move the entry here, or remove the trigger"),
                    };
                    let section = manager.map_or(section.to_owned(), |manager| format!("{manager} {section}"));
                    let message = format!(
                        "{name} will never restart {}, because it is not in this config's {section}; {advice}",
                        service.key
                    );
                    dead.push((trigger, message));
                }
            }
            let Some((first, message)) = dead.iter().min_by_key(|(trigger, _)| trigger.position) else { continue };
            let others =
                if dead.len() > 1 { format!(" ({} of its triggers never fire)", dead.len()) } else { String::new() };
            lint.report(
                &Place::new(first, KeyPath::of(&[INIT_KEY, &config.key, "services"])),
                format!("{message}{others}"),
            );
        }
    }
}

/// A service also needs a mount of another config or of a command, so only a near miss is a mistake.
fn mounts(boot: &Boot, lint: &mut Lint) {
    if boot.steps().filter_map(WrittenStep::service).all(|service| service.mounts().next().is_none()) {
        return;
    }
    let known: BTreeSet<_> = boot.mounts().filter_map(|(.., mount)| mount.directory.to_str()).collect();
    let mounts_by_hand = !boot.disks.fstab.is_empty() || boot.runs().any(|run| run.program() == "mount");
    let is_all_seen = boot.is_fully_known() && !mounts_by_hand && !boot.mentions(&[".mount"]);
    let is_open = |each: &&Metadata| each.written_init().is_some_and(|init| init.find("Fn::If").is_some());
    if boot.applied.iter().any(is_open) || !known.iter().all(|directory| is_known(directory)) {
        return;
    }
    for (step, service) in boot.steps().filter_map(|step| Some((step, step.service()?))) {
        for name in service.mounts().filter_map(Path::to_str).filter(|name| is_known(name) && !known.contains(name)) {
            let meant = lint.nearest(name, known.iter().copied()).filter(|_| !mounts_by_hand);
            if meant.is_some() || is_all_seen {
                let advice = suggestion(meant, "list the directory as it is written under mounts");
                lint.report(&step.place_of("mounts"), format!("{name} is not a directory of mounts; {advice}"));
            }
        }
    }
}

/// `None` if they are not known. An entry that a condition leaves out is still meant.
fn names_in<'a>(config: &'a Node, written: Option<&'a Node>, section: &str, manager: Option<&str>) -> Names<'a> {
    let homes = match manager {
        Some("yum" | "dnf") => vec![config.at(&[section, "yum"]), config.at(&[section, "dnf"])],
        Some(manager) => vec![config.at(&[section, manager])],
        None => vec![config.get(section)],
    };
    let written = written.and_then(|config| config.find(section)).map(|entry| &entry.node);
    if homes.iter().flatten().any(|home| home.is_unknown())
        || written.is_some_and(|section| section.find(TRANSFORM_KEY).is_some())
    {
        return None;
    }
    let mut names: BTreeSet<_> = homes.into_iter().flatten().flat_map(Node::entries).map(|entry| &*entry.key).collect();
    if let Some(section) = written.filter(|section| section.find("Fn::If").is_some()) {
        add_keys(section, &mut names);
    }
    Some(names)
}
