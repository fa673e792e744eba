use std::collections::BTreeSet;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{WrittenFile, WrittenStep, is_among};
use cfn_boot_template::ini::{Ini, Setting};
use cfn_boot_template::nearest;
use cfn_boot_template::shell::is_known;

pub const RULE: Definition = Definition {
    reason: "systemd ignores a key or section that it does not know, and refuses a service with no `ExecStart`. It \
        does not run `ExecStart` in a shell. It cannot enable a unit that has no `[Install]` section.",
    frame: Frame::Config,
    bad: "files:
  /etc/systemd/system/app.service:
    content: |
      [Service]
      Execstart=/opt/app/run",
    good: Good::Replace("Execstart=/opt/app/run", "ExecStart=/opt/app/run"),
    checks: &[ForEach::File(check), ForEach::Boot(enabled_without_install)],
};

const WRONG_DIRECTORIES: &str =
    "/etc/systemd /lib/systemd /usr/lib/systemd /etc/system /etc/system/systemd /etc/init.d";
const SECTIONS: &str = "Unit Service Install Timer Socket Mount Automount Path Slice Swap Scope";
/// The common keys of each section. Any other is reported only if it is nearly one of these.
const KEYS: [(&str, &str); 4] = [
    ("Unit", "Description Documentation After Before Requires Requisite Wants BindsTo PartOf Conflicts"),
    (
        "Service",
        "Type ExecStart ExecStartPre ExecStartPost ExecStop ExecStopPost ExecReload Restart RestartSec User Group WorkingDirectory Environment EnvironmentFile RemainAfterExit PIDFile StandardOutput StandardInput StandardError KillMode",
    ),
    ("Install", "WantedBy RequiredBy Alias Also"),
    ("Timer", "OnCalendar OnBootSec OnUnitActiveSec OnUnitInactiveSec Persistent"),
];
const VALUES: [(&str, &str); 2] = [
    ("Type", "simple exec forking oneshot dbus notify notify-reload idle"),
    ("Restart", "no always on-success on-failure on-abnormal on-abort on-watchdog"),
];
const TARGETS: [&str; 5] =
    ["multi-user.target", "network.target", "network-online.target", "timers.target", "default.target"];

fn check(file: &WrittenFile, lint: &mut Lint) {
    let is_misplaced = file.path.ends_with(".service") && is_among(file.directory(), WRONG_DIRECTORIES);
    let extension = file.name().rsplit('.').next().unwrap_or_default();
    let is_misspelled = || nearest(extension, ["service"]).is_some() && !file.has_unit_name();
    if is_misplaced || (file.directory() == "/etc/systemd/system" && is_misspelled()) {
        return lint.report(&file.declared, "systemd does not load this path; write /etc/systemd/system/NAME.service");
    }
    let Some((content, settings)) = file.ini().filter(|_| file.is_unit()) else { return };
    if let Some(offset) = settings.unreadable_lines.first() {
        let message =
            "systemd ignores this line; it needs Key=value, under a header such as [Service] on a line of its own";
        return lint.report(&content.at(*offset), message);
    }
    let before = lint.findings.len();
    for section in &settings.sections {
        if !is_among(&section.name, SECTIONS) && !section.name.starts_with("X-") {
            let advice = nearest(&section.name, SECTIONS.split(' '))
                .map_or("see systemd.unit".to_owned(), |meant| format!("did you mean [{meant}]?"));
            let message = format!("systemd ignores the section [{}]; {advice}", section.name);
            lint.report(&content.at(section.offset), message);
            continue;
        }
        for setting in &section.settings {
            let problem = key_problem(&section.name, &setting.key).or_else(|| value_problem(&section.name, setting));
            problem.into_iter().for_each(|message| lint.report(&content.at(setting.offset), message));
        }
    }
    let starts = settings.all().any(|setting| is_among(&setting.key, "ExecStart ExecStop SuccessAction"));
    let is_sound = !settings.is_open && !settings.sections.is_empty() && lint.findings.len() == before;
    if file.path.ends_with(".service") && !starts && is_sound {
        lint.report(&file.declared, "systemd refuses a service with no ExecStart; add one under [Service]");
    }
}

fn enabled_without_install(boot: &Boot, lint: &mut Lint) {
    let by_steps = boot.steps().filter_map(WrittenStep::service).filter(|service| service.enabled == Some(true));
    let commands = boot.runs().filter(|run| run.program() == "systemctl" && run.operand(0) == "enable");
    let by_commands = commands.flat_map(|run| run.operands()).map(|word| word.text.as_str());
    let names = by_steps.map(|service| service.name.as_str()).chain(by_commands);
    let enabled: BTreeSet<_> = names.map(|name| name.trim_end_matches(".service")).collect();
    let is_enabled = |file: &&WrittenFile| file.is_unit() && enabled.contains(file.name().trim_end_matches(".service"));
    for file in boot.contents().files.into_iter().filter(is_enabled) {
        let is_installable = |settings: &Ini| {
            settings.is_open
                || settings.all().any(|setting| is_among(&setting.key, "WantedBy RequiredBy UpheldBy Alias Also"))
        };
        if !file.settings.as_ref().is_none_or(is_installable) {
            lint.report(&file.declared, "this unit is enabled, but has no WantedBy, so it does not start after a reboot; add WantedBy=multi-user.target under [Install]");
        }
    }
}

fn key_problem(section: &str, key: &str) -> Option<String> {
    let all = || KEYS.iter().flat_map(|(section, keys)| keys.split(' ').map(move |key| (*section, key)));
    match all().find(|(_, known)| *known == key) {
        Some((home, _)) if home != section && is_among(section, "Unit Service Install") => {
            Some(format!("systemd ignores {key} in [{section}]; move it to [{home}]"))
        }
        Some(_) => None,
        None => {
            let (_, meant) = all().find(|(_, known)| {
                strsim::osa_distance(&key.to_lowercase(), &known.to_lowercase()) <= usize::from(key.len() > 4)
            })?;
            Some(format!("systemd ignores {key}; did you mean {meant}?"))
        }
    }
}

fn value_problem(section: &str, setting: &Setting) -> Option<String> {
    let (key, value) = (setting.key.as_str(), setting.value.as_str());
    let program = value.trim_start_matches(['-', '@', '+', '!', ':', '"']).split_whitespace().next()?;
    if let Some((_, choices)) = VALUES.iter().find(|(name, _)| *name == key && section == "Service" && is_known(value))
    {
        (!is_among(value, choices)).then(|| format!("systemd ignores {key}={value}; write one of: {choices}"))
    } else if key == "WantedBy" && !TARGETS.contains(&value) {
        nearest(value, TARGETS)
            .or(TARGETS.into_iter().find(|target| target.strip_suffix(".target") == Some(value)))
            .map(|meant| format!("there is no unit {value}; did you mean {meant}?"))
    } else if !key.starts_with("ExecSt") {
        None
    } else if program.contains('/') && !program.starts_with(['/', '%', '$', '<'])
        || is_among(program, "cd source export")
    {
        Some(format!("{key} needs the absolute path of a program, not {program}; use WorkingDirectory for a directory"))
    } else {
        let mut unquoted = value.split_whitespace().take_while(|word| !word.contains(['"', '\'']));
        let operator = unquoted.find(|word| is_among(word, "&& || | > >> & 2>&1"))?;
        Some(format!("systemd runs no shell, so {operator} is passed as an argument; use /bin/sh -c '...'"))
    }
}
