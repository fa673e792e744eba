//! The `groups`, `users` and `packages` of cloud-config, as configs for the engine that applies metadata.

use serde_json::{Map, Value, json};

use cfn_boot_agent::host::{accounts, programs};
use cfn_boot_analysis::read::CloudSettings;
use cfn_boot_runtime::{OrFail, Result};
use cfn_boot_template::plan::{self, Plan};
use cfn_boot_template::{self as template, INIT_KEY, Resolved};

/// The config that the steps are in, as `--skip` names it.
pub const CONFIG: &str = "cloud-config";
const SUDOERS: &str = "/etc/sudoers.d/90-cloud-init-users";
/// Each program, with its key under `packages`, and the command that refreshes its lists.
const MANAGERS: [(&str, &str, &str); 4] = [
    ("apt-get", "apt", "update"),
    ("dnf", "yum", "makecache"),
    ("yum", "yum", "makecache"),
    ("zypper", "zypper", "refresh"),
];
/// Gives a new user a shell and a home, as cloud-init does. The `users` section makes an account with neither.
const FINISH_USER: &str = r#"shell=${3:-$(useradd -D | sed -n 's/^SHELL=//p')}
usermod --shell "${shell:-/bin/sh}" ${4:+--gid "$4"} "$1" || exit
[ -z "$2" ] || [ -e "$2" ] || { mkdir -p "$2" && { [ ! -d /etc/skel ] || cp -RT /etc/skel "$2"; } && chown -R "$1:" "$2"; }"#;

/// Call it inside the sandbox. As in cloud-init, a user that exists is left alone.
pub fn accounts(settings: &CloudSettings) -> Result<Plan> {
    let [mut groups, mut users, mut files, mut commands] = [(); 4].map(|()| Map::new());
    for (group, members) in &settings.groups {
        groups.insert(group.clone(), json!({}));
        for member in members.iter().filter(|member| accounts::user(member).is_some()) {
            commands.insert(format!("{member} in {group}"), json!({"command": ["usermod", "-aG", group, member]}));
        }
    }
    for user in settings.users.iter().filter(|user| accounts::user(&user.name).is_none()) {
        let (name, home) = (&user.name, &user.home);
        groups.extend(user.groups.iter().chain(&user.primary_group).map(|group| (group.clone(), json!({}))));
        users.insert(name.clone(), json!({"groups": user.groups, "homeDir": home}));
        if let Some(uid) = &user.uid {
            users[name]["uid"] = json!(uid);
        }
        let optional = [user.creates_home.then_some(home), user.shell.as_ref(), user.primary_group.as_ref()];
        let [home, shell, group] = optional.map(|word| word.map_or("", String::as_str));
        commands.insert(name.clone(), json!({"command": ["sh", "-c", FINISH_USER, "sh", name, home, shell, group]}));
    }
    let rules = settings.users.iter().flat_map(|it| it.sudo_rules.iter().map(|rule| format!("{} {rule}\n", it.name)));
    let content = String::from_iter(rules);
    if !content.is_empty() {
        files.insert(SUDOERS.to_owned(), json!({"content": content, "mode": "000440"}));
    }
    plan_of(&json!({"groups": groups, "users": users, "files": files, "commands": commands}))
}

/// Call it inside the sandbox, as `packages` too.
pub fn refresh(settings: &CloudSettings) -> Result<Plan> {
    let (program, _, verb) = manager();
    let commands = json!({"commands": {"package_update": {"command": [program, verb]}}});
    if settings.refreshes_packages { plan_of(&commands) } else { Ok(Plan::default()) }
}

pub fn packages(settings: &CloudSettings) -> Result<Plan> {
    let (_, key, _) = manager();
    let wanted = settings.packages.iter().filter(|package| package.manager.as_ref().is_none_or(|only| only == key));
    let wanted = Map::from_iter(wanted.map(|package| (package.name.clone(), json!(package.versions))));
    plan_of(&json!({"packages": {key: wanted}}))
}

fn manager() -> (&'static str, &'static str, &'static str) {
    MANAGERS.into_iter().find(|(program, ..)| programs::find(program).is_some()).unwrap_or(MANAGERS[1])
}

fn plan_of(config: &Value) -> Result<Plan> {
    let metadata = json!({INIT_KEY: {"configSets": {"default": [CONFIG]}, CONFIG: config}});
    let metadata = template::parse_text(&metadata.to_string()).or_fail(|| "cannot read it")?;
    let built = plan::build(&Resolved::as_delivered(metadata), &[]);
    let error = built.findings.into_iter().find(|finding| finding.rule == template::Rule::Invalid);
    error.map_or(Ok(built.plan), |finding| Err(finding.message)).or_fail(|| "cannot read it")
}
