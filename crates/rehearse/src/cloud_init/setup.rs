//! The `groups`, `users` and `packages` of cloud-config, as configs for the engine that applies metadata.

use serde_json::{Map, Value, json};

use cfn_boot_agent::host::{accounts, programs};
use cfn_boot_runtime::{OrFail, Result};
use cfn_boot_template::plan::{self, Plan};
use cfn_boot_template::{self as template, INIT_KEY, Node, Resolved};

/// The config that the steps are in, as `--skip` names it.
pub const CONFIG: &str = "cloud-config";
/// The keys of a user that are performed. The others have to do with logging in, which nobody does in a rehearsal.
const USER_KEYS: [&str; 9] =
    ["name", "uid", "groups", "primary_group", "homedir", "shell", "system", "no_create_home", "sudo"];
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

#[derive(Debug, Clone, Default, PartialEq)]
pub struct CloudSetup {
    /// Each with its members.
    groups: Vec<(String, Vec<String>)>,
    users: Vec<CloudUser>,
    /// Each with the manager that it is for, if it names one, and its versions.
    packages: Vec<(Option<&'static str>, String, Vec<String>)>,
    refreshes: bool,
}

#[derive(Debug, Clone, PartialEq)]
struct CloudUser {
    name: String,
    uid: Option<String>,
    groups: Vec<String>,
    primary_group: Option<String>,
    home: String,
    creates_home: bool,
    shell: Option<String>,
    sudo_rules: Vec<String>,
}

impl CloudSetup {
    /// `take` gives the items of a key. What will not be performed is added to `omitted`.
    pub fn read(mut take: impl FnMut(&str) -> Vec<Node>, omitted: &mut Vec<String>) -> Self {
        let refreshes = ["package_update", "apt_update"].map(&mut take).iter().flatten().any(Node::is_true);
        let mut setup = Self { refreshes, ..Self::default() };
        for item in take("groups") {
            setup.groups.extend(names(&item).into_iter().map(|name| (name, Vec::new())));
            setup.groups.extend(item.entries().iter().map(|group| (group.key.to_string(), names(&group.node))));
        }
        for item in take("users") {
            let named =
                names(&item).into_iter().chain(item.get_text("name").map(str::to_owned)).map(|name| (name, &item));
            let keyed = item.entries().iter().filter(|_| item.get("name").is_none());
            for (name, node) in named.chain(keyed.map(|user| (user.key.to_string(), &user.node))) {
                let others = node.entries().iter().filter(|entry| !USER_KEYS.contains(&&*entry.key.replace('-', "_")));
                omitted.extend(others.map(|entry| format!("{} of the user {name} in cloud-config", entry.key)));
                match &*name {
                    "default" => omitted.push("the image's default user in cloud-config".to_owned()),
                    _ => setup.users.push(CloudUser::read(name, node)),
                }
            }
        }
        for item in take("packages") {
            let for_apt = item.get("apt").into_iter().flat_map(Node::one_or_many).map(|item| (Some("apt"), item));
            for (manager, package) in for_apt.chain([(None, &item)]) {
                let mut words = package.one_or_many().iter().filter_map(Node::text).flat_map(|word| word.split('='));
                let Some(name) = words.next() else { continue };
                setup.packages.push((manager, name.to_owned(), words.map(str::to_owned).collect()));
            }
            let others = item.entries().iter().filter(|entry| &*entry.key != "apt");
            omitted.extend(others.map(|entry| format!("the {} packages in cloud-config", entry.key)));
        }
        setup
    }

    /// Call it inside the sandbox. As in cloud-init, a user that exists is left alone.
    pub fn accounts(&self) -> Result<Plan> {
        let [mut groups, mut users, mut files, mut commands] = [(); 4].map(|()| Map::new());
        for (group, members) in &self.groups {
            groups.insert(group.clone(), json!({}));
            for member in members.iter().filter(|member| accounts::user(member).is_some()) {
                commands.insert(format!("{member} in {group}"), json!({"command": ["usermod", "-aG", group, member]}));
            }
        }
        for user in self.users.iter().filter(|user| accounts::user(&user.name).is_none()) {
            let CloudUser { name, home, .. } = user;
            groups.extend(user.groups.iter().chain(&user.primary_group).map(|group| (group.clone(), json!({}))));
            users.insert(name.clone(), json!({"groups": user.groups, "homeDir": home}));
            if let Some(uid) = &user.uid {
                users[name]["uid"] = json!(uid);
            }
            let optional = [user.creates_home.then_some(home), user.shell.as_ref(), user.primary_group.as_ref()];
            let [home, shell, group] = optional.map(|word| word.map_or("", String::as_str));
            commands
                .insert(name.clone(), json!({"command": ["sh", "-c", FINISH_USER, "sh", name, home, shell, group]}));
        }
        let rules = self.users.iter().flat_map(|it| it.sudo_rules.iter().map(|rule| format!("{} {rule}\n", it.name)));
        let content = String::from_iter(rules);
        if !content.is_empty() {
            files.insert(SUDOERS.to_owned(), json!({"content": content, "mode": "000440"}));
        }
        plan_of(&json!({"groups": groups, "users": users, "files": files, "commands": commands}))
    }

    /// Call it inside the sandbox, as `packages` too.
    pub fn refresh(&self) -> Result<Plan> {
        let (program, _, verb) = manager();
        let commands = json!({"commands": {"package_update": {"command": [program, verb]}}});
        if self.refreshes { plan_of(&commands) } else { Ok(Plan::default()) }
    }

    pub fn packages(&self) -> Result<Plan> {
        let (_, key, _) = manager();
        let wanted = self.packages.iter().filter(|(only, ..)| only.is_none_or(|only| only == key));
        let wanted = Map::from_iter(wanted.map(|(_, name, versions)| (name.clone(), json!(versions))));
        plan_of(&json!({"packages": {key: wanted}}))
    }
}

impl CloudUser {
    fn read(name: String, node: &Node) -> Self {
        let get = |key: &str| node.get(key).or_else(|| node.get(&key.replace('_', "-")));
        let text = |key| get(key).and_then(Node::text).map(str::to_owned);
        let rules = get("sudo").into_iter().flat_map(Node::one_or_many).filter_map(Node::text);
        Self {
            uid: text("uid"),
            groups: get("groups").map(names).unwrap_or_default(),
            primary_group: text("primary_group"),
            home: text("homedir").unwrap_or_else(|| format!("/home/{name}")),
            creates_home: !["system", "no_create_home"].into_iter().filter_map(get).any(Node::is_true),
            shell: text("shell"),
            sudo_rules: rules.filter(|rule| rule.contains('=')).map(str::to_owned).collect(),
            name,
        }
    }
}

/// From a list, or from text with commas.
fn names(node: &Node) -> Vec<String> {
    let texts = node.one_or_many().iter().filter(|item| !item.is_empty()).filter_map(Node::text);
    texts.flat_map(|text| text.split(',')).map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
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
