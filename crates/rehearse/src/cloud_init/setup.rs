//! The `groups`, `users` and `packages` of cloud-config, as configs for the engine that applies metadata.

use serde_json::{Map, Value, json};

use crate::shared::SandboxSettings;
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

/// Call it inside the sandbox. As in cloud-init, a user that exists is left alone. The `users` and `groups` sections
/// would not do, as they make system accounts.
pub fn accounts(settings: &CloudSettings) -> Result<Plan> {
    let [mut files, mut commands] = [(); 2].map(|()| Map::new());
    let has_one_user = SandboxSettings::read().is_some_and(|sandbox| sandbox.has_one_user);
    // Commands run by name: groups, homes, members, users.
    let mut add = |name: String, words: &[&str]| _ = commands.insert(name, json!({"command": words}));
    let users = Vec::from_iter(settings.users.iter().filter(|user| accounts::user(&user.name).is_none()));
    let of_users = users.iter().flat_map(|user| user.groups.iter().chain(&user.primary_group));
    let groups = Vec::from_iter(settings.groups.iter().map(|(group, _)| group).chain(of_users));
    for group in groups.iter().filter(|group| accounts::group(group).is_none()) {
        add(format!("group {group}"), &["groupadd", "--", group]);
    }
    for (group, members) in &settings.groups {
        for member in members.iter().filter(|member| accounts::user(member).is_some()) {
            add(format!("member {member} of {group}"), &["usermod", "-aG", group, "--", member]);
        }
    }
    for (index, user) in users.into_iter().enumerate() {
        let (name, listed) = (&user.name, user.groups.join(","));
        // useradd refuses to make a private group whose name is taken.
        let own_group = Some(name).filter(|name| groups.contains(name) || accounts::group(name).is_some());
        let options = [
            ("--home-dir", Some(&user.home)),
            ("--uid", user.uid.as_ref()),
            ("--gid", user.primary_group.as_ref().or(own_group)),
            ("--groups", Some(&listed).filter(|listed| !listed.is_empty())),
            ("--shell", user.shell.as_ref()),
        ];
        // Without root, useradd could not give the home to its user.
        if user.creates_home && has_one_user {
            add(format!("home of {name}"), &["mkdir", "-p", "--", &user.home]);
        }
        let mut words = vec!["useradd", if user.creates_home && !has_one_user { "-m" } else { "-M" }];
        words.extend(user.is_system.then_some("--system"));
        words.extend(options.into_iter().filter_map(|(flag, value)| Some([flag, value?.as_str()])).flatten());
        words.extend(["--", name]);
        // The order decides the ids.
        add(format!("user {:02} {name}", index + 1), &words);
    }
    let rules = settings.users.iter().flat_map(|it| it.sudo_rules.iter().map(|rule| format!("{} {rule}\n", it.name)));
    let content = String::from_iter(rules);
    if !content.is_empty() {
        files.insert(SUDOERS.to_owned(), json!({"content": content, "mode": "000440"}));
    }
    plan_of(&json!({"files": files, "commands": commands}))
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
