//! cloud-config: how its parts merge, and what its keys ask for.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::is_among;
use cfn_boot_runtime::origin::user_data::shell_line;
use cfn_boot_template::{Kind, Node};

/// The keys that change nothing that a boot depends on.
const HARMLESS: [&str; 4] = ["merge_how", "merge_type", "output", "final_message"];
/// The keys of the modules that install software or run code, apart from `packages` and the commands.
const INSTALLERS: &str = "snap ansible chef puppet salt_minion mcollective landscape lxd drivers fan wireguard ubuntu_pro \
    ubuntu_advantage";
/// The keys of a user that are read. The others have to do with logging in.
const USER_KEYS: [&str; 9] =
    ["name", "uid", "groups", "primary_group", "homedir", "shell", "system", "no_create_home", "sudo"];

#[derive(Debug, Clone, Default)]
pub struct CloudSettings {
    pub bootcmd: Vec<CloudCommand>,
    pub runcmd: Vec<CloudCommand>,
    /// The deferred ones come last.
    pub files: Vec<CloudFile>,
    /// Each with its members.
    pub groups: Vec<(String, Vec<String>)>,
    pub users: Vec<CloudUser>,
    pub packages: Vec<CloudPackage>,
    pub refreshes_packages: bool,
    /// A module that is not read installs software or runs code.
    pub has_other_installer: bool,
    /// Every word of `mounts`, which also counts as unread.
    pub mounts: Vec<String>,
    /// What cloud-init would act on, and the fields above do not describe.
    pub unread: Vec<String>,
    /// What cloud-init would ignore.
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct CloudCommand {
    pub item: Node,
    /// As a line of a script for /bin/sh. `None` for a map.
    pub line: Option<String>,
}

#[derive(Debug, Clone)]
pub struct CloudFile {
    pub item: Node,
    pub path: PathBuf,
    pub content: Vec<u8>,
    pub encoding: CloudEncoding,
    /// `None` if it is not a number.
    pub mode: Option<u32>,
    /// `USER` or `USER:GROUP`.
    pub owner: Option<String>,
    pub appends: bool,
    /// Whether it is written after the accounts and the packages.
    pub is_deferred: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CloudEncoding {
    Plain,
    Base64,
    /// In YAML, compressed content is in base64 even if the encoding does not say so.
    Gzip,
}

#[derive(Debug, Clone)]
pub struct CloudUser {
    pub name: String,
    pub uid: Option<String>,
    pub groups: Vec<String>,
    pub primary_group: Option<String>,
    pub home: String,
    pub creates_home: bool,
    pub is_system: bool,
    pub shell: Option<String>,
    pub sudo_rules: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct CloudPackage {
    /// `apt` or `snap`, if it is only for that.
    pub manager: Option<String>,
    pub name: String,
    pub versions: Vec<String>,
}

impl CloudSettings {
    /// Merges the documents, each of which comes with its part's Merge-Type header.
    pub fn read<'a>(documents: impl IntoIterator<Item = (&'a Node, Option<&'a str>)>) -> Self {
        let (mut settings, mut merged) = (Self::default(), BTreeMap::<_, Vec<_>>::new());
        for (root, header) in documents {
            let rules = ["merge_how", "merge_type"].iter().filter_map(|key| root.get(key)).flat_map(Node::scalars);
            let appends = rules.filter_map(Node::text).chain(header).any(|rule| rule.contains("append"));
            for entry in root.entries().iter().filter(|entry| !HARMLESS.contains(&&*entry.key)) {
                let (items, is_list) = (merged.entry(&*entry.key).or_default(), entry.node.items().is_some());
                if ["bootcmd", "runcmd"].contains(&&*entry.key) && !is_list && !entry.node.is_empty() {
                    settings.warnings.push(format!("cloud-init runs none of {}, as it is not a list", entry.key));
                    items.clear();
                    continue;
                } else if !appends {
                    items.clear();
                }
                items.extend(entry.node.one_or_many().iter().filter(|item| !item.is_empty()));
            }
        }
        let mounts = merged.get("mounts").into_iter().flatten().flat_map(|item| item.scalars());
        settings.mounts = mounts.filter_map(Node::text).map(str::to_owned).collect();
        for (key, items) in merged {
            items.iter().for_each(|item| settings.add(key, item));
        }
        settings.files.sort_by_key(|file| file.is_deferred);
        settings.unread.dedup();
        settings
    }

    fn add(&mut self, key: &str, item: &Node) {
        let command = || CloudCommand { item: item.clone(), line: shell_line(item) };
        self.has_other_installer |= is_among(key, INSTALLERS);
        match key {
            "bootcmd" => self.bootcmd.push(command()),
            "runcmd" => self.runcmd.push(command()),
            "write_files" => match CloudFile::read(item) {
                Some(file) => self.files.push(file),
                None => self.warnings.push("cloud-init cannot write an item of write_files that has no path".into()),
            },
            "groups" => {
                self.groups.extend(names(item).into_iter().map(|name| (name, Vec::new())));
                self.groups.extend(item.entries().iter().map(|group| (group.key.to_string(), names(&group.node))));
            }
            "users" => self.add_users(item),
            "packages" => {
                self.packages.extend(CloudPackage::read(None, item));
                for entry in item.entries() {
                    let packages = entry.node.one_or_many().iter();
                    self.packages.extend(packages.filter_map(|item| CloudPackage::read(Some(&entry.key), item)));
                }
            }
            "package_update" | "apt_update" => self.refreshes_packages |= item.is_true(),
            _ => self.unread.push(format!("{key} in cloud-config")),
        }
    }

    fn add_users(&mut self, item: &Node) {
        let named = names(item).into_iter().chain(item.get_text("name").map(str::to_owned)).map(|name| (name, item));
        let keyed = item.entries().iter().filter(|_| item.get("name").is_none());
        for (name, node) in named.chain(keyed.map(|user| (user.key.to_string(), &user.node))) {
            let others = node.entries().iter().filter(|entry| !USER_KEYS.contains(&&*entry.key.replace('-', "_")));
            self.unread.extend(others.map(|entry| format!("{} of the user {name} in cloud-config", entry.key)));
            match &*name {
                "default" => self.unread.push("the image's default user in cloud-config".to_owned()),
                _ => self.users.push(CloudUser::read(name, node)),
            }
        }
    }
}

impl CloudFile {
    fn read(item: &Node) -> Option<Self> {
        // A number with no leading zero is decimal.
        let mode = item.get("permissions").map_or(Some(0o644), |node| {
            let digits = node.text()?;
            let is_decimal = node.kind() == Some(Kind::Number) && !digits.starts_with('0');
            u32::from_str_radix(digits.trim_start_matches("0o"), if is_decimal { 10 } else { 8 }).ok()
        });
        let encoding = match item.get_text("encoding").unwrap_or_default() {
            name if name.starts_with("gz") => CloudEncoding::Gzip,
            name if name.ends_with("64") => CloudEncoding::Base64,
            _ => CloudEncoding::Plain,
        };
        Some(Self {
            item: item.clone(),
            path: item.get_text("path")?.into(),
            content: item.get_text("content").unwrap_or_default().into(),
            encoding,
            mode,
            owner: item.get_text("owner").map(str::to_owned),
            appends: item.get("append").is_some_and(Node::is_true),
            is_deferred: item.get("defer").is_some_and(Node::is_true),
        })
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
            is_system: get("system").is_some_and(Node::is_true),
            shell: text("shell"),
            sudo_rules: rules.filter(|rule| rule.contains('=')).map(str::to_owned).collect(),
            name,
        }
    }
}

impl CloudPackage {
    fn read(manager: Option<&str>, item: &Node) -> Option<Self> {
        let words = item.one_or_many().iter().filter_map(Node::text).flat_map(|word| word.split('='));
        let mut words = words.map(str::to_owned);
        Some(Self { manager: manager.map(str::to_owned), name: words.next()?, versions: words.collect() })
    }
}

/// From a list, or from text with commas.
fn names(node: &Node) -> Vec<String> {
    let texts = node.one_or_many().iter().filter(|item| !item.is_empty()).filter_map(Node::text);
    texts.flat_map(|text| text.split(',')).map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}
