//! User data, split and read as cloud-init does.

use super::{
    Budget, CloudCommand, CloudEncoding, CloudFile, CloudSettings, Contents, Place, Role, Shell, ShellScript, Tools,
    WrittenFile, interpreter_of,
};
use cfn_boot_runtime::flags::Flag;
use cfn_boot_runtime::origin::user_data::{self, Defect, PartKind, split};
use cfn_boot_template::shell::file_name;
use cfn_boot_template::{
    self as template, Document, Entry, Extent, Finding, INIT_KEY, KeyPath, Node, Position, Rule, UNKNOWN_MARK,
};

/// `#!/` in base64.
pub const ENCODED_SHEBANG: &str = "IyEv";

pub struct ReadUserData<'a> {
    pub owner: &'a Entry,
    pub found: template::UserData<'a>,
    /// Of the key.
    pub place: Place,
    pub parts: Vec<ReadPart>,
    /// In the order in which they run.
    pub scripts: Vec<ShellScript>,
    /// How many of them are boothooks and `bootcmd`, which run before the other modules of cloud-init.
    pub early_scripts: usize,
    /// From `write_files`.
    pub files: Vec<WrittenFile>,
    /// Of each cloud-config part by itself, so that one that a later part replaces is checked too.
    pub settings: Vec<CloudSettings>,
}

pub struct ReadPart {
    pub place: Place,
    pub format: PartFormat,
    is_boothook: bool,
}

pub enum PartFormat {
    Shell,
    /// Looks like a script, but nothing tells cloud-init so.
    Unmarked,
    CloudConfig(Result<Node, (usize, Finding)>),
    Windows,
    /// A script in another language, or a text that is filled in at deploy time.
    Unread(String),
    /// Init metadata, or settings for another agent.
    Data,
    /// What is wrong with a MIME message.
    BrokenMime(String),
}

impl<'a> ReadUserData<'a> {
    pub fn all(document: &'a Document, tools: &Tools) -> Vec<Self> {
        document.user_data().into_iter().map(|found| Self::new(found, tools)).collect()
    }

    fn new(found: template::UserData<'a>, tools: &Tools) -> Self {
        let whole = Place::new(&found.text, KeyPath::of(&[&found.owner.key, "UserData"]));
        let place = whole.with(&Node::scalar("", template::Kind::Text, found.position));
        let parts = parts_of(&whole, &tools.budget);
        let (scripts, files, settings) = Default::default();
        let mut read = Self { owner: found.owner, found, place, parts, scripts, early_scripts: 0, files, settings };
        let (mut boothooks, mut bootcmd) = (Vec::new(), Vec::new());
        for ReadPart { place, format, is_boothook } in &read.parts {
            let shell = match format {
                PartFormat::Shell | PartFormat::Unmarked => {
                    interpreter_of(place.text()).and_then(Shell::named).unwrap_or(Shell::Bash)
                }
                PartFormat::Windows => Shell::Windows,
                PartFormat::CloudConfig(Ok(config)) => {
                    let (reader, settings) = (CloudConfig::new(place), CloudSettings::read([(config, None)]));
                    bootcmd.extend(reader.commands(&settings.bootcmd, tools));
                    read.scripts.extend(reader.commands(&settings.runcmd, tools));
                    read.files.extend(settings.files.iter().map(|file| reader.file(file, tools)));
                    read.settings.push(settings);
                    continue;
                }
                _ => continue,
            };
            let stage = if *is_boothook { &mut boothooks } else { &mut read.scripts };
            stage.push(ShellScript::new(place.clone(), Role::UserData, shell, tools));
        }
        read.early_scripts = boothooks.len() + bootcmd.len();
        read.scripts.splice(0..0, boothooks.into_iter().chain(bootcmd));
        read
    }

    /// Each part of cloud-config, with the text that holds it.
    pub fn cloud_configs(&self) -> impl Iterator<Item = (&Place, &Node)> {
        self.parts.iter().filter_map(|part| match &part.format {
            PartFormat::CloudConfig(Ok(config)) => Some((&part.place, config)),
            _ => None,
        })
    }

    pub fn is_windows(&self) -> bool {
        self.parts.iter().any(|part| matches!(part.format, PartFormat::Windows))
    }

    /// Whether all that it runs could be read.
    pub fn is_complete(&self) -> bool {
        let is_read = |part: &ReadPart| {
            !matches!(part.format, PartFormat::Unread(_) | PartFormat::BrokenMime(_) | PartFormat::CloudConfig(Err(_)))
        };
        self.parts.iter().all(is_read) && self.scripts.iter().all(|script| script.trace.notes.problem.is_none())
    }

    /// Its owner, and the resources whose metadata it applies.
    pub fn resources(&self) -> impl Iterator<Item = &str> {
        let calls = self.scripts.iter().flat_map(ShellScript::calls).filter_map(|run| run.call());
        calls.filter(|call| call.tool.applies()).filter_map(|call| call.text(Flag::Resource)).chain([&*self.owner.key])
    }

    pub fn contents(&self) -> Contents<'_> {
        let mut contents = Contents::default();
        self.scripts.iter().for_each(|script| contents.add_script(script));
        self.files.iter().for_each(|file| contents.add_file(file));
        contents
    }
}

/// Text with one of these was meant as a script or as cloud-config.
const SCRIPT_SIGNS: [&str; 12] =
    ["#!", "cfn-", "yum ", "dnf ", "apt ", "apt-get ", "echo ", "sudo ", "systemctl ", "runcmd:", "packages:", "/bin/"];
const TOO_LARGE: &str = "beyond the size that check reads for one template";

fn parts_of(whole: &Place, budget: &Budget) -> Vec<ReadPart> {
    let only = |format| vec![ReadPart { place: whole.clone(), format, is_boothook: false }];
    let Some(Ok(parts)) = budget.allows_text(whole.text()).then(|| split(whole.text().as_bytes())) else {
        return only(PartFormat::Unread(TOO_LARGE.to_owned()));
    };
    if let Some(defect) = Defect::of_message(whole.text().as_bytes()) {
        return only(PartFormat::BrokenMime(defect.explain()));
    }
    let read = |part: &user_data::Part| {
        let text = String::from_utf8_lossy(&part.content);
        let place = match part.offset {
            0 => whole.clone(),
            offset if part.is_verbatim => whole.inner(offset, &text),
            _ if !budget.allows_text(&text) => {
                let format = PartFormat::Unread(TOO_LARGE.to_owned());
                return ReadPart { place: whole.clone(), format, is_boothook: false };
            }
            // Its lines are not in the file, so all of it stands at the first byte of its encoding.
            offset => whole.inner(offset, "=").inner(0, &text),
        };
        ReadPart {
            format: format_of(&place, part.kind(), budget),
            place,
            is_boothook: part.kind() == PartKind::Boothook,
        }
    };
    parts.iter().filter(|part| part.offset == 0 || !part.content.trim_ascii().is_empty()).map(read).collect()
}

fn format_of(place: &Place, kind: PartKind, budget: &Budget) -> PartFormat {
    let text = place.text().trim_start();
    let first_line = text.lines().next().unwrap_or_default();
    let has = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
    if kind == PartKind::BrokenMultipart {
        PartFormat::BrokenMime("no line has -- and the boundary that the header names, so no part runs".to_owned())
    } else if kind == PartKind::Message {
        PartFormat::Unread("a MIME message inside another".to_owned())
    } else if kind == PartKind::Document {
        PartFormat::Data
    } else if text.starts_with(UNKNOWN_MARK) || (text.is_empty() && place.node.is_unknown()) {
        PartFormat::Unread("text that is resolved at deploy time".to_owned())
    } else if let Some(interpreter) = interpreter_of(text) {
        match file_name(interpreter) {
            "cfn-boot" => PartFormat::Data,
            name if name.contains("bash") || name.starts_with("sh") || name == "dash" || name.is_empty() => {
                PartFormat::Shell
            }
            name => PartFormat::Unread(format!("a script for {name}")),
        }
    } else if has(&["<powershell>", "<script>", "executeScript"]) && kind != PartKind::CloudConfig {
        PartFormat::Windows
    } else if kind == PartKind::CloudConfig {
        cloud_config(place, budget)
    } else if kind == PartKind::Boothook {
        PartFormat::Shell
    } else if matches!(PartKind::by_start(text.as_bytes()), Some(PartKind::Other(_)))
        || first_line.starts_with("## template")
    {
        PartFormat::Unread(format!("a part that starts with {first_line}"))
    } else if matches!(kind, PartKind::Script | PartKind::PerBootScript)
        || text.starts_with(ENCODED_SHEBANG)
        || Defect::of(text.as_bytes()).is_some()
    {
        PartFormat::Unmarked
    } else if kind != PartKind::Unmarked
        || text.is_empty()
        || text.starts_with(['{', '['])
        || has(&[INIT_KEY, "apiVersion:"]) && !has(&["#!"])
    {
        PartFormat::Data
    } else if has(&SCRIPT_SIGNS) {
        PartFormat::Unmarked
    } else {
        // An appliance may read settings of its own.
        PartFormat::Unread("text in no format that cloud-init knows".to_owned())
    }
}

/// Parses it within the budget, since its aliases can make a short text expand to the limit of a whole document.
fn cloud_config(place: &Place, budget: &Budget) -> PartFormat {
    let parsed = budget.allows_text(place.text()).then(|| template::parse_text(place.text()));
    match parsed {
        Some(Ok(config)) if budget.spend(Extent::of(&config)) => PartFormat::CloudConfig(Ok(config)),
        Some(Err(finding)) if finding.rule != Rule::Limit => {
            PartFormat::CloudConfig(Err((CloudConfig::new(place).offset_of(finding.position), finding)))
        }
        Some(Err(_)) => {
            budget.spend(Extent::LIMIT);
            PartFormat::Unread(TOO_LARGE.to_owned())
        }
        _ => PartFormat::Unread(TOO_LARGE.to_owned()),
    }
}

/// Finds the values of a cloud-config document in the text that holds it.
pub struct CloudConfig<'a> {
    place: &'a Place,
    lines: Vec<(usize, &'a str)>,
}

impl<'a> CloudConfig<'a> {
    pub fn new(place: &'a Place) -> Self {
        Self { place, lines: place.lines().collect() }
    }

    pub fn offset_of(&self, position: Position) -> usize {
        let Some((start, line)) = self.lines.get(position.line - 1) else { return self.place.text().len() };
        start + line.char_indices().nth(position.column - 1).map_or(line.len(), |(offset, _)| offset)
    }

    fn text_at(&self, node: &Node, text: &str) -> Place {
        let offset = self.offset_of(node.position);
        let start = match self.place.text()[offset..].chars().next() {
            Some('|' | '>') => self.offset_of(Position { line: node.position.line + 1, column: 1 }),
            Some('"' | '\'') => offset + 1,
            _ => offset,
        };
        self.place.inner(start, text)
    }

    /// cloud-init writes the items into one script for /bin/sh.
    fn commands(&self, commands: &[CloudCommand], tools: &Tools) -> Option<ShellScript> {
        let line = |command: &CloudCommand| Some(self.text_at(&command.item, command.line.as_ref()?).node);
        let lines: Vec<_> = commands.iter().filter_map(line).collect();
        let place = self.place.with(&Node::of_lines(&lines, self.place.node.position));
        (!commands.is_empty()).then(|| ShellScript::new(place, Role::CloudConfig, Shell::Sh, tools))
    }

    fn file(&self, file: &CloudFile, tools: &Tools) -> WrittenFile {
        let whole_text = file.item.get("content").filter(|_| file.encoding == CloudEncoding::Plain && !file.appends);
        let content = whole_text.and_then(|node| Some(self.text_at(node, node.text()?)));
        let declared = self.place.at(self.offset_of(file.item.position));
        WrittenFile::new(&file.path.to_string_lossy(), declared, content, file.mode, Some(tools))
    }
}
