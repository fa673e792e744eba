use std::collections::BTreeSet;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{CommandRun, Metadata, WrittenFile, hook_settings, is_among};
use cfn_boot_runtime::flags::Flag;
use cfn_boot_template::hup::{self, HookTrigger, Watched};
use cfn_boot_template::ini::Setting;
use cfn_boot_template::model::Service;
use cfn_boot_template::shell::{file_name, is_known};
use cfn_boot_template::{Entry, Rule, Severity, nearest};

pub const RULE: Definition = Definition {
    reason: "cfn-hup needs `[main]` with `stack` in /etc/cfn/cfn-hup.conf, and at least one hook with `triggers`, \
        `path` and `action`. A mistake shows only when a stack update does nothing.",
    frame: Frame::Config,
    bad: r#"files:
  /etc/cfn/cfn-hup.conf:
    content: !Sub "[main]\nstack=${AWS::StackId}\nregion=${AWS::Region}"
  /etc/cfn/hooks.d/reload.conf:
    content: |
      [reload]
      triggers=post-update
      path=Resources.Server.Metadata
      action=/opt/reload
services: {systemd: {cfn-hup: {ensureRunning: true}}}"#,
    good: Good::Replace("triggers=post-update", "triggers=post.update"),
    checks: &[
        ForEach::File(file),
        ForEach::Metadata(|metadata, lint| missing_keys(&metadata.contents().files, lint)),
        ForEach::UserData(|user_data, lint| missing_keys(&user_data.contents().files, lint)),
        ForEach::Boot(whole),
    ],
};

const MAIN_KEYS: [&str; 8] = ["stack", "region", "url", "role", "credential-file", "interval", "verbose", "umask"];
const HOOK_KEYS: [&str; 4] = ["triggers", "path", "action", "runas"];

fn file(file: &WrittenFile, lint: &mut Lint) {
    let is_hook = file.content.as_ref().is_some_and(|content| content.text().contains("triggers=post."));
    let is_read = file.is_hook_file() || file.is_hup_main() || file.script.is_some();
    if is_hook && !is_read && file.path.contains("cfn") && file.path.starts_with("/etc/") {
        return lint.report(&file.declared, "cfn-hup does not read hooks from here; put the file in /etc/cfn/hooks.d");
    }
    let Some((content, settings)) = file.ini().filter(|_| !file.is_unit()) else { return };
    if let Some(offset) = settings.unreadable_lines.first() {
        let message = "cfn-hup cannot read this line; it needs key=value, under a [section] on a line of its own";
        return lint.report(&content.at(*offset), message);
    }
    let keys = if file.is_hup_main() { &MAIN_KEYS[..] } else { &HOOK_KEYS[..] };
    if file.is_hup_main() && settings.section("main").is_none() && !settings.is_open {
        return lint.report(&content.at(0), "cfn-hup reads its settings from [main], and there is none; add it");
    }
    let is_read = |name: &str| !file.is_hup_main() || ["main", "DEFAULT"].contains(&name);
    for setting in settings.sections.iter().filter(|section| is_read(&section.name)).flat_map(|each| &each.settings) {
        if setting.key == "stack" && lint.stack.names_no_stack(&setting.value) {
            lint.report(&content.at(setting.offset), "this is a resource, not a stack; write stack=${AWS::StackId}");
        }
        problem(setting, keys).into_iter().for_each(|message| lint.report(&content.at(setting.offset), message));
    }
}

/// A hook may take a key from another file, so the files are read together.
fn missing_keys(files: &[&WrittenFile], lint: &mut Lint) {
    let hooks = hook_settings(files);
    for file in files.iter().filter(|file| !file.is_unit()) {
        let Some((content, own)) = file.ini() else { continue };
        let (keys, required, all) =
            if file.is_hup_main() { (&MAIN_KEYS[..], 1, own) } else { (&HOOK_KEYS[..], 3, &hooks) };
        let names = own.names().filter(|name| *name == "main" || !file.is_hup_main());
        for section in names.filter_map(|name| own.section(name)) {
            // Another finding explains why the key is missing.
            let is_explained = all.is_open
                || !own.unreadable_lines.is_empty()
                || section.settings.iter().any(|setting| problem(setting, keys).is_some());
            let is_missing = |key: &&&str| own.get(&section.name, key).or(all.get(&section.name, key)).is_none();
            if let Some(key) = keys[..required].iter().find(is_missing).filter(|_| !is_explained) {
                let message =
                    format!("[{}] has no {key}, which cfn-hup needs; add it on a line of its own", section.name);
                lint.report(&content.at(section.offset), message);
            }
        }
    }
}

fn problem(setting: &Setting, keys: &[&str]) -> Option<String> {
    let (key, value) = (setting.key.as_str(), setting.value.as_str());
    let is_in_value = |other: &str| value.contains(&format!("{other}=")) && !value.contains(&format!("-{other}="));
    let swallowed = keys.iter().find(|other| is_in_value(other) && (key != "action" || **other == "runas"));
    let unknown_trigger = || {
        HookTrigger::listed(value).find_map(|(word, known)| (known.is_none() && word != "on.command").then_some(word))
    };
    Some(match key {
        _ if !keys.contains(&key) => {
            format!("cfn-hup ignores {key}; did you mean {}?", nearest(key, keys.iter().copied())?)
        }
        _ if swallowed.is_some() => {
            let other = swallowed?;
            format!("{other} becomes part of the value of {key}; give it a line of its own, at the same indent")
        }
        _ if key != "action" && value.starts_with(['"', '\'']) => {
            format!("cfn-hup reads the quotes as part of the {key}; remove them")
        }
        "stack" if value.contains("AWS::Region") => "this is the region; write stack=${AWS::StackId}".to_owned(),
        "stack" if value.contains("AWS::AccountId") => "this is the account; write stack=${AWS::StackId}".to_owned(),
        "region" if value.contains("AWS::Stack") => "this is the stack; write region=${AWS::Region}".to_owned(),
        _ if key != "action" && (value.contains(" #") || value.contains(" ;")) => {
            format!("the comment becomes part of the {key}; give it a line of its own")
        }
        _ if !is_known(value) => return None,
        "triggers" => {
            format!("the trigger {} never fires; use post.add, post.update or post.remove", unknown_trigger()?)
        }
        "path" if Watched::by(value).is_none() => format!("the path must be {}", hup::PATH_FORM),
        "verbose" if !is_among(&value.to_lowercase(), "true false yes no on off 1 0") => {
            "verbose is true or false".to_owned()
        }
        // Another rule reports a variable that nothing fills in.
        _ if value.contains(['$', '{']) => return None,
        _ => format!("cfn-hup does not start: {}", hup::refusal(key, value)?),
    })
}

/// Whether the service cfn-hup is under a key that is reported as ignored.
fn has_ignored_service(metadata: &Metadata) -> bool {
    let unknown_keys = metadata.findings().filter(|finding| finding.rule == Rule::UnknownKey);
    let ignored: BTreeSet<_> = unknown_keys.map(|finding| finding.position).collect();
    let hides_it = |entry: &Entry| {
        ignored.contains(&entry.position) && (&*entry.key == "cfn-hup" || entry.node.find("cfn-hup").is_some())
    };
    metadata.resolved.metadata.any(&|node| node.entries().iter().any(hides_it))
}

fn whole(boot: &Boot, lint: &mut Lint) {
    if boot.user_data.is_none() || boot.is_windows() || boot.has_unseen() && boot.applied.is_empty() {
        return;
    }
    let files = boot.contents().files;
    let (main, hook) = (files.iter().find(|file| file.is_hup_main()), files.iter().find(|file| file.is_hook_file()));
    let is_hup = |name: &str| file_name(name).trim_end_matches(".service") == "cfn-hup";
    let starts_it = |service: &Service| is_hup(&service.name) && service.running == Some(true);
    let by_step = boot.steps().find(|step| step.service().is_some_and(starts_it));
    let by_command = || {
        boot.runs().find(|run| {
            is_hup(run.program())
                || run.has(&["hup"])
                || (run.has(&["start", "restart", "--now"]) && run.operands().any(|word| is_hup(&word.text)))
        })
    };
    let start = by_step.map(|step| step.place.clone()).or_else(|| by_command().map(CommandRun::place));
    let is_elsewhere = |names: &[&str]| {
        let names_it =
            |run: CommandRun| run.words_and_outputs().any(|word| names.iter().any(|name| word.text.contains(name)));
        boot.has_unseen() || boot.runs().any(|run| run.file().is_none() && names_it(run))
    };
    let watched =
        main.and_then(|file| Some((file.content.as_ref()?, file.settings.as_ref()?.setting("main", "stack")?)));
    let names_own_stack =
        || boot.calls().any(|(_, call)| call.text(Flag::Stack).is_some_and(|name| name.contains("AWS::Stack")));
    let is_fixed = |name: &str| is_known(name) && !name.contains(['$', ':', '=']) && !name.is_empty();
    if let Some((content, stack)) = watched
        && is_fixed(&stack.value)
        && !lint.stack.own_names.contains(&stack.value)
        && names_own_stack()
    {
        let message = "cfn-hup watches this fixed name, not the template's own stack; write stack=${AWS::StackId}";
        lint.report(&content.at(stack.offset), message);
    }
    // Only the package for Amazon Linux brings a service.
    let lacks_service = || {
        boot.image.is_stock
            && boot.image.system.is_some_and(|system| !system.may_be_amazon())
            && !files.iter().any(|file| is_hup(&file.path))
            && !boot.may_use_cfn_boot()
            && !is_elsewhere(&["init.d", "/systemd/", "cfn-bootstrap-latest.amzn"])
            && (by_step.is_some() || by_command().is_some_and(|run| run.is_one_of("systemctl service")))
    };
    let (place, message) = match (main, hook, &start) {
        (.., Some(start)) if lacks_service() => (
            start,
            "pip installs no service for cfn-hup, and nothing writes one; add /etc/systemd/system/cfn-hup.service",
        ),
        (None, Some(_), Some(start)) if !is_elsewhere(&["cfn-hup.conf"]) => {
            (start, "cfn-hup does not start without /etc/cfn/cfn-hup.conf, and nothing writes it; add it")
        }
        (Some(main), Some(hook), _) if main.directory() != "/etc/cfn" && hook.path.starts_with("/etc/cfn/") => {
            (&main.declared, "cfn-hup does not read this path; write /etc/cfn/cfn-hup.conf")
        }
        (Some(_), None, Some(start)) if !is_elsewhere(&["hooks"]) => {
            (start, "cfn-hup does not start without a hook, and nothing writes one; add a file to /etc/cfn/hooks.d")
        }
        (Some(_), Some(_), None) if boot.applied.iter().copied().any(has_ignored_service) => return,
        (Some(_), Some(hook), None)
            if !is_elsewhere(&["cfn-hup"])
                || (!boot.has_unseen() && boot.runs().all(|run| !run.has(&["start", "restart", "--now"]))) =>
        {
            // A custom image may start it, but that is unlikely if the template starts its other services.
            let is_likely = boot.image.is_stock || boot.steps().any(|step| step.service().is_some());
            let message = "nothing starts cfn-hup, so this hook does not run on a stack update; add cfn-hup to services, with ensureRunning";
            return lint.report_as(if is_likely { Severity::Warning } else { Severity::Note }, &hook.declared, message);
        }
        _ => return,
    };
    lint.report(place, message);
}
