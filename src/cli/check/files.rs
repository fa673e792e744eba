//! The files that `check` is given, and the templates and user data in the directories that it is given.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::cli::flags::read_bytes;
use cfn_boot_runtime::origin::{
    CDK_SUFFIX, CdkStack, Input, InputFile, Rendering, Text, is_named_user_data, with_unknowns,
};
use cfn_boot_template::{self as template, Finding, INIT_KEY, Node, Position, Rule};

const EXTENSIONS: [&str; 7] = ["yaml", "yml", "json", "template", "cfn", "cform", "tftpl"];
/// Not `.tpl` and its like, whose name does not say which tool fills them in.
const USER_DATA_EXTENSIONS: [&str; 5] = ["", "sh", "txt", "mime", "gz"];
const VERSION_KEY: &str = "AWSTemplateFormatVersion";
const TOP_LEVEL_KEYS: [&str; 10] = [
    VERSION_KEY,
    "Transform",
    "Description",
    "Metadata",
    "Parameters",
    "Mappings",
    "Conditions",
    "Resources",
    "Outputs",
    "AWS::CloudFormation::",
];

pub struct ReadFile {
    pub input: Input,
    /// The template that is checked. It is empty for a file of Terraform's.
    pub root: Result<Node, Finding>,
    /// What is checked in its place: the resources of a Terraform plan, or the renderings of a Terraform template.
    pub inner: Vec<ReadFile>,
}

impl ReadFile {
    fn new(input: Input) -> Self {
        let empty = || Ok(Node::map(Vec::new(), Position::START));
        let (root, inner) = match &input {
            Input::Document(text) => (text.root(), Vec::new()),
            Input::UserData(file) => (Ok(file.as_template()), Vec::new()),
            Input::TerraformPlan(plan) => (empty(), plan.files.iter().map(Self::of_resource).collect()),
            Input::TerraformTemplate(file) => {
                (empty(), file.renderings.iter().map(|each| Self::of_rendering(&file.text.name, each)).collect())
            }
        };
        Self { input, root, inner }
    }

    fn of_resource(file: &InputFile) -> Self {
        let text = || Text { terraform: file.terraform.clone(), ..Text::plain(&file.name, String::new()) };
        file.read().map_or_else(|finding| Self { root: Err(finding), ..Self::new(Input::Document(text())) }, Self::new)
    }

    fn of_rendering(name: &str, rendering: &Rendering) -> Self {
        let file =
            rendering.read(name).map_or_else(|finding| Self::unreadable(name, String::new(), finding), Self::new);
        Self { root: file.root.map(|root| with_unknowns(&root)), ..file }
    }

    /// The templates in it that take values. `None` for one that cannot be read.
    pub fn templates(&self) -> Vec<Option<Node>> {
        let own = self.embedded_template().or(self.root.clone().ok());
        self.inner.iter().flat_map(Self::templates).chain([own]).collect()
    }

    /// The whole template inside a file of user data.
    pub fn embedded_template(&self) -> Option<Node> {
        match &self.input {
            Input::Document(_) | Input::TerraformPlan(_) | Input::TerraformTemplate(_) => None,
            Input::UserData(file) => cfn_boot_tools::check::embedded_template(file),
        }
    }

    fn unreadable(name: &str, source: String, finding: Finding) -> Self {
        Self { input: Input::Document(Text::plain(name, source)), root: Err(finding), inner: Vec::new() }
    }

    pub fn text(&self) -> &Text {
        self.input.text()
    }
}

/// What to do with a file that is named, and would not be taken from a directory.
#[derive(Clone, Copy, PartialEq)]
pub enum OtherFiles {
    Report,
    Ignore,
}

/// A file that is reached twice, such as by its name and through its directory, is read once.
pub fn inputs_of(names: &[String], other_files: OtherFiles) -> Vec<ReadFile> {
    let mut inputs = Vec::new();
    for name in names {
        if Path::new(name).is_dir() {
            add_directory(Path::new(name), &mut inputs);
        } else {
            let cannot_open = || name != "-" && std::fs::File::open(name).is_err();
            let is_wanted =
                |input: &ReadFile| other_files == OtherFiles::Report || is_for_a_boot(input) || cannot_open();
            inputs.extend(Some(read(name)).filter(is_wanted));
        }
    }
    let mut seen = BTreeSet::new();
    inputs.retain(|input| seen.insert(input.text().name.trim_start_matches("./").to_owned()));
    inputs
}

/// Links to directories are not followed, so there is no cycle.
fn add_directory(directory: &Path, inputs: &mut Vec<ReadFile>) {
    let mut paths: Vec<PathBuf> = match directory.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(error) => {
            let finding = unreadable(format!("cannot read this directory: {error}"));
            return inputs.push(ReadFile::unreadable(&directory.to_string_lossy(), String::new(), finding));
        }
    };
    let stacks = CdkStack::listed_in(directory);
    let is_from_cdk = !stacks.is_empty() || directory.ends_with("cdk.out");
    paths.extend(stacks.into_iter().map(|stack| stack.template).filter(|path| !path.exists()));
    paths.sort();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // CDK copies the sources of its assets into cdk.out.
        let is_foreign = name.starts_with('.') || name.starts_with("asset.") || name == "node_modules";
        if path.is_dir() && !path.is_symlink() && !is_foreign {
            add_directory(&path, inputs);
        } else if is_from_cdk && name.ends_with(CDK_SUFFIX) && !is_foreign {
            let is_damaged = |file: &ReadFile| !file.root.as_ref().is_ok_and(|root| root.is_map() && !root.is_empty());
            inputs.extend(Some(read(&path.to_string_lossy())).filter(|file| is_damaged(file) || is_for_a_boot(file)));
        } else if path.is_file() && !is_foreign && has_likely_name(&path) {
            inputs.extend(Some(read(&path.to_string_lossy())).filter(is_for_a_boot));
        }
    }
}

/// .pre-commit-hooks.yaml has the same choice as a pattern.
fn has_likely_name(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    let is_among = |known: &[&str]| known.iter().any(|known| extension.eq_ignore_ascii_case(known));
    is_among(&EXTENSIONS) || (is_among(&USER_DATA_EXTENSIONS) && is_named_user_data(&path.to_string_lossy()))
}

/// Any script could be user data, so one that nobody names counts only by its name, or if it has Init metadata.
fn is_for_a_boot(file: &ReadFile) -> bool {
    match &file.input {
        Input::Document(_) => is_template(file),
        Input::UserData(user_data) => user_data.has_document() || is_named_user_data(&user_data.text.name),
        // A finding with no path is about a file that is damaged, or that is not from `terraform show -json`.
        Input::TerraformPlan(plan) => !plan.files.is_empty() || plan.findings.iter().any(|it| !it.path.0.is_empty()),
        Input::TerraformTemplate(template) => {
            let Text { name, source, .. } = &template.text;
            let calls_a_tool = || ["cfn-boot", "cfn-init", "cfn-signal"].iter().any(|tool| source.contains(tool));
            is_named_user_data(name)
                || source.starts_with("#cloud-config")
                || (source.contains("#!/") && calls_a_tool())
                || file.inner.iter().any(is_for_a_boot)
        }
    }
}

/// A file that does not parse counts if it looks like a template, so that its error is shown.
fn is_template(input: &ReadFile) -> bool {
    let source = &input.text().source;
    match &input.root {
        Ok(root) => {
            let has_version = root.get(VERSION_KEY).is_some();
            let is_resource = |node: &Node| node.get_text("Type").is_some_and(|name| name.starts_with("AWS::"));
            (root.get("Resources").is_some_and(Node::is_map) && (has_version || source.contains("::")))
                || (has_version && root.any(&is_resource))
                || root.get(INIT_KEY).or(root.at(&["Metadata", INIT_KEY])).is_some()
        }
        Err(_) => {
            let has_words = source.contains(INIT_KEY)
                || source.contains(VERSION_KEY)
                || (source.contains("Resources") && source.contains("AWS::"));
            has_words && starts_a_section(source)
        }
    }
}

/// Whether a line at the top level starts with a key of a template. A Helm chart or a playbook that only contains a
/// template has them further in.
fn starts_a_section(source: &str) -> bool {
    let mut lines = source.lines().filter_map(|line| {
        let rest = line.trim_start_matches(|c: char| c.is_whitespace() || c == '{');
        let is_content = !rest.is_empty() && !["#", "//", "---", "%"].iter().any(|start| rest.starts_with(start));
        is_content.then(|| (line.len() - rest.len(), rest.trim_start_matches(['"', '\'', '“'])))
    });
    let Some(first) = lines.next() else { return false };
    let mut top_level = lines.chain([first]).filter(|(indent, _)| *indent <= first.0);
    top_level.any(|(_, line)| TOP_LEVEL_KEYS.iter().any(|key| line.starts_with(key)))
}

fn read(name: &str) -> ReadFile {
    let bytes = match read_bytes(name) {
        Ok(bytes) => bytes,
        Err(failure) => return ReadFile::unreadable(name, String::new(), unreadable(failure.to_string())),
    };
    match Input::read(name, &bytes) {
        Ok(input) => ReadFile::new(input),
        Err(finding) => ReadFile::unreadable(name, template::readable_text(&bytes), finding),
    }
}

fn unreadable(message: String) -> Finding {
    Finding::new(Rule::Syntax, Position::START, message)
}
