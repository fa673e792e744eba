//! The Init metadata of one resource, as steps.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Contents, Place, Role, Shell, ShellScript, Tools, WrittenFile};
use cfn_boot_template::model::{Action, Content, Item, Program, Section, Service};
use cfn_boot_template::plan::Built;
use cfn_boot_template::{Document, Entry, Fact, Finding, INIT_KEY, KeyPath, Kind, Node, Resolved, Rule};

pub struct Metadata<'a> {
    /// `None` for a bare document.
    pub resource: Option<&'a Entry>,
    pub written: Option<&'a Node>,
    pub resolved: Resolved,
    pub built: Built,
    pub is_windows: bool,
    /// The steps of each config, in the order in which they run.
    pub configs: BTreeMap<String, Vec<WrittenStep>>,
}

pub struct WrittenStep {
    pub entry: Entry,
    /// Of its key.
    pub place: Place,
    pub action: Arc<Action>,
    pub scripts: Vec<ShellScript>,
    pub file: Option<WrittenFile>,
}

impl<'a> Metadata<'a> {
    pub fn new(
        document: &'a Document,
        resource: Option<&'a Entry>,
        resolved: Resolved,
        built: Built,
        is_windows: bool,
        tools: &Tools,
    ) -> Self {
        let configs = resolved.metadata.get(INIT_KEY).map(Node::by_key).unwrap_or_default();
        let mut commands = configs.values().filter_map(|config| config.node.get("commands"));
        let is_windows = is_windows
            || built.findings.iter().any(|finding| finding.rule == Rule::Windows)
            || commands.any(|commands| commands.any(&is_windows_command));
        let reader = (!is_windows).then_some(tools);
        let steps = |(name, items): (&String, &Vec<Item>)| {
            Some((name.clone(), steps_of(configs.get(name.as_str())?, items, reader)))
        };
        let configs = built.configs.iter().filter_map(steps).collect();
        Self { resource, written: document.written_metadata(resource), resolved, built, is_windows, configs }
    }

    pub fn init(&self) -> Option<&Node> {
        self.resolved.metadata.get(INIT_KEY)
    }

    pub fn written_init(&self) -> Option<&'a Node> {
        self.written?.find(INIT_KEY).map(|init| &init.node)
    }

    /// Whether a transform or a loop adds configs at deploy time.
    pub fn has_hidden_configs(&self) -> bool {
        let adds = |entry: &Entry| entry.key.starts_with("Fn::") && &*entry.key != "Fn::If";
        self.written_init().is_some_and(|init| {
            init.entries().iter().chain(init.get("configSets").map(Node::entries).unwrap_or_default()).any(adds)
        })
    }

    /// What was found while it was read.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        let has_hidden_configs = self.has_hidden_configs();
        self.built.findings.iter().filter(move |finding| {
            !(has_hidden_configs && matches!(finding.rule, Rule::ConfigSet | Rule::UnusedConfig))
        })
    }

    /// The entries under the Init key that are configs, in the order in which they are written.
    pub fn config_entries(&self) -> impl Iterator<Item = &Entry> {
        self.init().into_iter().flat_map(Node::entries).filter(|config| self.configs.contains_key(&*config.key))
    }

    pub fn steps(&self) -> impl Iterator<Item = &WrittenStep> {
        self.configs.values().flatten()
    }

    pub fn contents(&self) -> Contents<'_> {
        let mut contents = Contents::default();
        self.steps().for_each(|step| contents.add_step(step));
        contents
    }
}

impl WrittenStep {
    /// The value of an attribute.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry.node.get(key)
    }

    /// Whether its `test` is sure to fail, with the parameters' values.
    pub fn is_skipped(&self) -> bool {
        let is_test =
            |script: &&ShellScript| self.get("test").is_some_and(|test| test.position == script.place.node.position);
        self.scripts.iter().find(is_test).is_some_and(|test| test.trace.succeeds == Fact::No)
    }

    pub fn service(&self) -> Option<&Service> {
        if let Action::Service(service) = &*self.action { Some(service) } else { None }
    }

    /// Of an attribute's value, or else of the step.
    pub fn place_of(&self, key: &str) -> Place {
        self.entry.node.get(key).map_or_else(|| self.place.clone(), |node| self.place.with(node))
    }
}

fn is_windows_command(node: &Node) -> bool {
    let program = node.text().and_then(|text| text.split_whitespace().next()).unwrap_or_default().to_lowercase();
    program.starts_with("powershell") || program.ends_with(".exe") || program.contains(":\\")
}

fn steps_of(config: &Entry, items: &[Item], reader: Option<&Tools>) -> Vec<WrittenStep> {
    let mut entries = BTreeMap::new();
    for section in Section::ALL {
        let Some(node) = config.node.get(section.key()) else { continue };
        let groups = if section == Section::Services { node.children().collect() } else { vec![node] };
        entries.extend(groups.into_iter().flat_map(Node::entries).map(|entry| ((section, &*entry.key), entry)));
    }
    let step = |item: &Item| {
        let section = item.action.section();
        let entry = entries.get(&(section, &*item.name)).copied().unwrap_or(config);
        let path = KeyPath(vec![INIT_KEY.into(), config.key.clone(), section.key().into(), item.name.clone()]);
        let place = Place::of_key(entry, path);
        let mut step =
            WrittenStep { entry: entry.clone(), place, action: item.action.clone(), scripts: Vec::new(), file: None };
        step.file = file_of(&step, reader);
        step.scripts = reader.map(|tools| scripts_of(&step, tools)).unwrap_or_default();
        step
    };
    items.iter().map(step).collect()
}

fn file_of(step: &WrittenStep, reader: Option<&Tools>) -> Option<WrittenFile> {
    let Action::File(file) = &*step.action else { return None };
    // A secret can be a whole value of a JSON file, which is then not valid until it is filled in.
    let content = match &file.content {
        Content::WithSecrets(template) if file.path.extension().is_none_or(|extension| extension != "json") => {
            &template.content
        }
        content => content,
    };
    let text = match content {
        Content::Inline(bytes) => str::from_utf8(bytes).ok(),
        Content::Unresolved(text) => Some(text.as_str()).filter(|_| step.entry.node.get("context").is_none()),
        Content::Link(_) | Content::Download { .. } | Content::WithSecrets(_) => None,
    };
    let text = text.filter(|text| reader.is_none_or(|tools| tools.budget.allows_text(text)));
    let written = step.place_of("content");
    let content = text.map(|text| if written.text() == text { written.clone() } else { written.inner(0, text) });
    let structure = step.get("content").filter(|content| content.kind().is_none()).cloned();
    Some(WrittenFile {
        structure,
        ..WrittenFile::new(&file.path.to_string_lossy(), step.place.clone(), content, file.mode, reader)
    })
}

fn scripts_of(step: &WrittenStep, tools: &Tools) -> Vec<ShellScript> {
    let programs = match &*step.action {
        Action::Command(command) => vec![
            ("defaults", &command.defaults, Role::Test),
            ("test", &command.test, Role::Test),
            ("command", &command.program, if command.ignore_errors == Some(true) { Role::Test } else { Role::Command }),
        ],
        Action::File(file) => vec![("validate", &file.validate, Role::Command)],
        action if action.section() == Section::WaitFor => {
            let probe = step.entry.node.get("command").filter(|probe| probe.text().is_some());
            let script = probe.map(|probe| ShellScript::new(step.place.with(probe), Role::Test, Shell::Sh, tools));
            return Vec::from_iter(script);
        }
        _ => Vec::new(),
    };
    let script = |(key, program, role): (&str, &Option<Program>, Role)| {
        let written = step.place_of(key);
        let place = match program.as_ref()? {
            Program::Shell(_) => written,
            words @ Program::Argv(_) => written.with(&Node::scalar(words.script(), Kind::Text, written.node.position)),
        };
        Some(ShellScript::new(place, role, Shell::Sh, tools))
    };
    programs.into_iter().filter_map(script).collect()
}
