//! The project file, with defaults for `check`, and for `plan` and `rehearse` of a file. A boot never reads it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::flags::{ProjectFlag, SourceFlags, read_bytes};
use cfn_boot_runtime::origin::{Origin, Text};
use cfn_boot_runtime::{Failure, Result, log};
use cfn_boot_template::model::Location;
use cfn_boot_template::{
    self as template, Finding, Inputs, Kind, Node, Position, Rule, nearest, parameters_from_file, takes_input,
};

pub const FILE_NAMES: [&str; 2] = [".cfn-boot.yaml", ".cfn-boot.yml"];
const KEYS: [&str; 3] = ["paths", "parameters", "ignore"];

pub struct Project {
    pub text: Text,
    /// Relative to the working directory, like the paths in `settings`.
    directory: PathBuf,
    pub settings: ProjectSettings,
}

#[derive(Default)]
pub struct ProjectSettings {
    paths: Vec<(PathBuf, Position)>,
    pub parameters: Inputs,
    /// The value of the key `parameters`, for positions.
    written_parameters: Option<Node>,
    pub ignore: Vec<Rule>,
}

/// A project file that cannot be used.
pub struct Mistake {
    pub text: Text,
    pub finding: Finding,
}

impl From<Box<Mistake>> for Failure {
    fn from(mistake: Box<Mistake>) -> Self {
        mistake.text.failure(&mistake.finding)
    }
}

impl ProjectFlag {
    /// The project file in the working directory, or else in the nearest directory above it.
    pub fn find(&self) -> Result<Option<Project>, Box<Mistake>> {
        let Some(start) = std::env::current_dir().ok().filter(|_| !self.no_project) else { return Ok(None) };
        let mut directory = PathBuf::new();
        for _ in start.ancestors() {
            let mut found = FILE_NAMES.iter().map(|name| directory.join(name)).filter(|path| is_usable(path));
            if let Some(path) = found.next() {
                return Project::read(&path, found.next()).map(Some);
            }
            directory.push("..");
        }
        Ok(None)
    }

    /// Gives a local file the project's ignored rules, and those of its parameters that the file has a use for.
    pub fn apply(&self, source: &SourceFlags) -> Result<SourceFlags> {
        let mut source = source.clone();
        let Origin::Document(Location::Local(path)) = source.origin()? else { return Ok(source) };
        // A pipe can be read only once.
        let project = if path.is_file() { self.find()? } else { None };
        let Some(project) = project else { return Ok(source) };
        source.ignored = project.settings.ignore;
        if project.settings.parameters.is_empty() {
            return Ok(source);
        }
        // The command itself reports a file that cannot be read.
        let root = Text::from_file(&path.to_string_lossy()).ok().and_then(|text| text.root().ok());
        let mut values = project.settings.parameters;
        values.retain(|name, _| root.as_ref().is_some_and(|root| takes_input(root, name)));
        if !values.is_empty() {
            let names: Vec<_> = values.keys().map(String::as_str).collect();
            log::say(format!("note: {} has defaults for {}", project.text.name, names.join(", ")));
        }
        source.values.defaults = values;
        Ok(source)
    }
}

/// Whether it exists, and is not one that another user left in /tmp: parameters end up in the commands of a rehearsal.
fn is_usable(path: &Path) -> bool {
    const STICKY_AND_WORLD_WRITABLE: u32 = 0o1002;
    let Ok(file) = path.symlink_metadata() else { return false };
    let is_foreign = path.with_file_name(".").metadata().is_ok_and(|directory| {
        directory.mode() & STICKY_AND_WORLD_WRITABLE == STICKY_AND_WORLD_WRITABLE
            && ![directory.uid(), nix::unistd::geteuid().as_raw()].contains(&file.uid())
    });
    if is_foreign {
        log::say(format!("warning: {} is ignored: it belongs to another user, in a shared directory", path.display()));
    }
    !is_foreign
}

impl Project {
    fn read(path: &Path, second: Option<PathBuf>) -> Result<Self, Box<Mistake>> {
        let mut text = Text::plain(path.display().to_string(), String::new());
        let directory = path.parent().unwrap_or(path).to_owned();
        let mut read = || {
            if let Some(second) = &second {
                return Err(invalid(Position::START, format!("there is also {}; keep one of them", second.display())));
            }
            let bytes = read_bytes(&text.name).map_err(|failure| invalid(Position::START, failure.to_string()))?;
            text.source = template::decode(&bytes)?;
            ProjectSettings::read(&text.source, &directory)
        };
        match read() {
            Ok(settings) => Ok(Self { text, directory, settings }),
            Err(finding) => Err(Box::new(Mistake { text, finding })),
        }
    }

    /// What `check` reads if it is given no file. Without `paths`, that is the project's directory.
    pub fn paths(&self) -> Vec<String> {
        let mut paths: Vec<_> = self.settings.paths.iter().map(|(path, _)| path).collect();
        if paths.is_empty() {
            paths.push(&self.directory);
        }
        paths.retain(|path| path.as_os_str().is_empty() || path.exists());
        let name = |path: &PathBuf| if path.as_os_str().is_empty() { ".".into() } else { path.display().to_string() };
        paths.into_iter().map(name).collect()
    }

    /// These are mistakes only for a check of the whole project: cdk.out, for one, is not always there.
    pub fn missing_paths(&self) -> Vec<Finding> {
        let missing = self.settings.paths.iter().filter(|(path, _)| !path.exists());
        let finding = |(path, position): &(PathBuf, Position)| {
            let path = path.display().to_string();
            let advice = if path.contains(['*', '?']) {
                "patterns are not expanded, so name the directory"
            } else {
                "a path starts at the project file's directory"
            };
            invalid(*position, format!("there is no {path}; {advice}"))
        };
        missing.map(finding).collect()
    }

    /// The parameters that none of the project's templates has a use for.
    pub fn unused_parameters(&self, roots: &[&Node]) -> Vec<Finding> {
        let Some(written) = &self.settings.written_parameters else { return Vec::new() };
        let declared = || roots.iter().filter_map(|root| root.get("Parameters")).flat_map(Node::entries);
        let finding = |name: &String| {
            let advice = nearest(name, declared().map(|entry| &*entry.key))
                .map_or_else(|| "remove it".to_owned(), |meant| format!("did you mean {meant}?"));
            let position = written.entry(name).map_or(written.position, |entry| entry.position);
            Finding::new(Rule::Parameter, position, format!("no template has a parameter or resource {name}; {advice}"))
        };
        let is_unused = |name: &&String| !roots.iter().any(|root| takes_input(root, name));
        self.settings.parameters.keys().filter(is_unused).map(finding).collect()
    }
}

impl ProjectSettings {
    pub fn read(source: &str, directory: &Path) -> Result<Self, Finding> {
        if source.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#') || line == "---") {
            return Ok(Self::default());
        }
        let root = template::parse_text(source)?;
        if !root.is_map() {
            let message = format!("expected a map with the keys {}, but this is {}", KEYS.join(", "), root.shape());
            return Err(invalid(root.position, message));
        }
        if let Some(unknown) = root.entries().iter().find(|entry| !KEYS.contains(&&*entry.key)) {
            let advice = nearest(&unknown.key, KEYS)
                .map_or_else(|| format!("the keys are {}", KEYS.join(", ")), |meant| format!("did you mean {meant}?"));
            return Err(invalid(unknown.position, format!("there is no key {}; {advice}", unknown.key)));
        }
        refuse_repeated_keys(&root)?;
        let given = |key| root.get(key).filter(|node| !node.is_empty());
        let mut settings = Self::default();
        for (path, position) in texts(given("paths"), "a path")? {
            settings.paths.push((directory.join(path), position));
        }
        for (names, position) in texts(given("ignore"), "a rule's name")? {
            for name in names.split(',').map(str::trim) {
                settings.ignore.push(rule_named(name).map_err(|message| invalid(position, message))?);
            }
        }
        if let Some(written) = given("parameters") {
            refuse_repeated_keys(written)?;
            settings.parameters = parameters(written, directory)?;
            settings.written_parameters = Some(written.clone());
        }
        Ok(settings)
    }
}

/// The values themselves, or the name of a file as for `--parameters`.
fn parameters(written: &Node, directory: &Path) -> Result<Inputs, Finding> {
    if let Some(empty) = written.entries().iter().find(|entry| entry.node.kind() == Some(Kind::Null)) {
        let message = format!("{} has no value; remove it, or write \"\" for empty text", empty.key);
        return Err(invalid(empty.position, message));
    }
    let Some(path) = written.text() else { return parameters_from_file(written) };
    let read = || {
        let text = Text::from_file(&directory.join(path.trim_start_matches("file://")).to_string_lossy())?;
        let values = template::parse_text(&text.source).and_then(|root| parameters_from_file(&root));
        values.map_err(|finding| Failure::new(finding.as_cause(&text.name)))
    };
    read().map_err(|failure: Failure| invalid(written.position, failure.to_string()))
}

pub fn rule_named(name: &str) -> Result<Rule, String> {
    let names = || Rule::ALL.iter().map(|rule| rule.name());
    Rule::named(name).ok_or_else(|| match nearest(name, names()) {
        Some(meant) => format!("there is no rule {name}; did you mean {meant}?"),
        None => format!("there is no rule {name}; the rules are {}", names().collect::<Vec<_>>().join(", ")),
    })
}

/// The items of a list, or one bare text.
fn texts<'a>(node: Option<&'a Node>, expected: &str) -> Result<Vec<(&'a str, Position)>, Finding> {
    let text = |item: &'a Node| match item.text() {
        Some("") => Err(invalid(item.position, format!("expected {expected}, but this is empty"))),
        Some(text) => Ok((text, item.position)),
        None => Err(invalid(item.position, format!("expected {expected}, but this is {}", item.shape()))),
    };
    node.map(Node::one_or_many).unwrap_or_default().iter().map(text).collect()
}

fn refuse_repeated_keys(map: &Node) -> Result<(), Finding> {
    let mut seen = std::collections::BTreeSet::new();
    match map.entries().iter().find(|entry| !seen.insert(&entry.key)) {
        Some(again) => Err(invalid(again.position, format!("{} is given twice; keep one", again.key))),
        None => Ok(()),
    }
}

fn invalid(position: Position, message: String) -> Finding {
    Finding::new(Rule::Invalid, position, message)
}
