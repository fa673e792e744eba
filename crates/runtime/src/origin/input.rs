//! The one reader of what a command is given as FILE.
//!
//! A new kind of file is a variant of [`Input`]. `check` needs it as a template's tree, and the other commands need the
//! text of the document that has its steps; the compiler asks for both.

use std::fs;
use std::sync::Arc;

use super::cdk::template_in;
use super::user_data::{self, Defect, Part, PartKind};
use super::{TerraformPlan, TerraformResource, TerraformTemplate, Text};
use crate::fetch::read_bounded;
use crate::{Failure, OrFail, Result, log};
use cfn_boot_template::model::Location;
use cfn_boot_template::{self as template, Entry, Extent, Finding, INIT_KEY, Kind, Node, Position, Rule, Severity};

pub enum Input {
    /// A template or a metadata document. So is a file of no known kind, since parsing it gives the best message.
    Document(Text),
    /// A script, cloud-config or a MIME message.
    UserData(UserDataFile),
    /// The output of `terraform show -json`. It holds inputs of the first two kinds.
    TerraformPlan(TerraformPlan),
    /// A `.tftpl` file. It is rendered to inputs of the first two kinds.
    TerraformTemplate(TerraformTemplate),
}

pub struct UserDataFile {
    /// All of it, decompressed.
    pub text: Text,
    /// In bytes, as it was read.
    pub size: usize,
    /// The part that has Init metadata.
    document: Option<Part>,
    defect: Option<Defect>,
    plain: Vec<u8>,
}

impl Input {
    /// Each kind may be gzipped.
    pub fn read(name: &str, bytes: &[u8]) -> Result<Self, Finding> {
        if let Some(plan) = Self::terraform_plan(name, bytes) {
            Ok(Self::TerraformPlan(plan))
        } else if TerraformTemplate::is_one(name, bytes) {
            Ok(Self::TerraformTemplate(TerraformTemplate::read(name, template::decode(bytes)?)))
        } else {
            Self::of_text(name, bytes, name.ends_with(".sh") || is_named_user_data(name))
        }
    }

    pub(super) fn terraform_plan(name: &str, bytes: &[u8]) -> Option<TerraformPlan> {
        TerraformPlan::read(name, &user_data::unpacked(bytes, &mut Extent::default()).ok()?)
    }

    pub(super) fn of_resource(name: &str, bytes: &[u8], resource: &Arc<TerraformResource>) -> Result<Self, Finding> {
        let mut input = Self::of_text(name, bytes, resource.is_user_data())?;
        if let Self::Document(text) | Self::UserData(UserDataFile { text, .. }) = &mut input {
            text.terraform = Some(resource.clone());
            text.user_data = resource.applied_by();
        }
        Ok(input)
    }

    pub(super) fn of_rendering(name: &str, bytes: &[u8]) -> Result<Self, Finding> {
        let mut input = Self::of_text(name, bytes, true)?;
        // Its values have any length, and Terraform may compress the result.
        if let Self::UserData(file) = &mut input {
            file.size = 0;
        }
        Ok(input)
    }

    pub fn text(&self) -> &Text {
        match self {
            Self::Document(text)
            | Self::UserData(UserDataFile { text, .. })
            | Self::TerraformPlan(TerraformPlan { text, .. })
            | Self::TerraformTemplate(TerraformTemplate { text, .. }) => text,
        }
    }

    /// With `is_user_data`, a text of no known kind is user data.
    fn of_text(name: &str, bytes: &[u8], is_user_data: bool) -> Result<Self, Finding> {
        let plain = user_data::unpacked(bytes, &mut Extent::default())?;
        let is_readable = plain.len() <= template::MAX_BYTES;
        let defect = is_readable.then(|| Defect::of(&plain)).flatten();
        let is_marked = defect.is_some()
            || PartKind::by_start(&plain).is_some()
            || [&b"<powershell>"[..], b"<script>"].iter().any(|tag| plain.trim_ascii_start().starts_with(tag));
        let may_be_script = is_readable && (is_marked || is_user_data);
        let is_message = user_data::is_mime(&plain) || is_readable && Defect::of_message(&plain).is_some();
        if !(is_message || may_be_script && !is_document(&plain)) {
            return Ok(Self::Document(Text::plain(name, template::decode(&plain)?)));
        }
        let document = user_data::split(&plain)?.into_iter().find(Part::is_document);
        let text = Text::plain(name, template::readable_text(&plain));
        Ok(Self::UserData(UserDataFile { text, size: bytes.len(), document, defect, plain }))
    }

    /// The document that has its steps.
    pub fn into_document(self) -> Result<Text> {
        let file = match self {
            Self::Document(text) => return Ok(text),
            Self::UserData(file) => file,
            Self::TerraformPlan(plan) => {
                let message = format!("{} is a Terraform file", plan.text.name);
                return Err(
                    Failure::new(message).advise("check, plan and rehearse read the output of terraform show -json")
                );
            }
            Self::TerraformTemplate(file) => {
                let message = format!("{} is a template that only Terraform can fill in", file.text.name);
                return Err(Failure::new(message)
                    .advise("run cfn-boot check on it, or give the output of terraform show -json"));
            }
        };
        file.failure().map_or(Ok(()), Err)?;
        let Some(part) = &file.document else {
            let advice = "check examines it, and rehearse runs it in a sandbox";
            let no_steps = format!("{} is user data with no {INIT_KEY}, so it has no steps", file.text.subject());
            return Err(Failure::new(no_steps).advise(advice));
        };
        // Blank lines are put before it, so that its line numbers match the message.
        let lines = file.plain.iter().take(part.offset).filter(|byte| part.is_verbatim && **byte == b'\n').count();
        let source = template::decode(&part.content)
            .map_err(|finding| Failure::new(file.text.placed(&finding).as_cause(&file.text.name)))?;
        Ok(Text { source: "\n".repeat(lines) + &source, user_data: Some(file.plain), ..file.text })
    }
}

impl UserDataFile {
    /// The logical id in [`Self::as_template`]. No real one has a space.
    pub const RESOURCE: &str = "user data";

    pub fn has_document(&self) -> bool {
        self.document.is_some()
    }

    /// Why none of it would run.
    pub fn defect(&self) -> Option<Finding> {
        let finding = Finding::new(Rule::Shebang, Position::START, self.defect?.explain());
        Some(Finding { severity: Severity::Error, ..finding })
    }

    /// The same, for a command that cannot go on.
    pub fn failure(&self) -> Option<Failure> {
        self.defect.map(|defect| Failure::new(defect.explain()).during(self.text.subject()))
    }

    /// A template with one instance, which has this user data. Positions are those in the file.
    pub fn as_template(&self) -> Node {
        let position = Position::START;
        let map = |entries: &[(&str, Node)]| {
            let entry = |(key, node): &(&str, Node)| Entry { key: (*key).into(), position, node: node.clone() };
            Node::map(entries.iter().map(entry).collect(), position)
        };
        let text = |text: &str| Node::scalar(text, Kind::Text, position);
        let mut properties = vec![("UserData", map(&[("Fn::Base64", text(&self.text.source))]))];
        if self.text.terraform.as_ref().is_some_and(|resource| resource.requires_token()) {
            properties.push(("MetadataOptions", map(&[("HttpTokens", text("required"))])));
        }
        let instance = map(&[("Type", text("AWS::EC2::Instance")), ("Properties", map(&properties))]);
        map(&[("Resources", map(&[(Self::RESOURCE, instance)]))])
    }
}

impl Text {
    /// The document in a file of any kind.
    pub fn new(name: impl AsRef<str>, bytes: &[u8]) -> Result<Self> {
        let name = name.as_ref();
        Input::read(name, bytes).map_err(|finding| Failure::new(finding.as_cause(name)))?.into_document()
    }

    /// `-` is standard input.
    pub fn from_file(path: &str) -> Result<Self> {
        Self::new(path, &read_bytes(path)?)
    }

    pub fn from_stdin() -> Result<Self> {
        Self::new("<stdin>", &read_stdin()?)
    }
}

pub(super) fn read_stdin() -> Result<Vec<u8>> {
    log::waiting_for("standard input");
    read_bounded(&mut std::io::stdin()).or_fail(|| "cannot read standard input")
}

/// `-` is standard input.
pub fn read_bytes(path: &str) -> Result<Vec<u8>> {
    let bytes = if path == "-" {
        read_bounded(&mut std::io::stdin())
    } else {
        fs::File::open(path).and_then(|mut file| read_bounded(&mut file))
    };
    bytes.or_fail(|| format!("cannot read {path}"))
}

/// Whether the file's name starts with `user-data`, `user_data` or `userdata`, in any case.
pub fn is_named_user_data(path: &str) -> bool {
    template::shell::file_name(path).to_lowercase().replace(['-', '_'], "").starts_with("userdata")
}

/// Whether it is a template or a document. To YAML, a first line such as `#!/usr/bin/cfn-boot run` is a comment.
fn is_document(bytes: &[u8]) -> bool {
    let has_section = |root: Node| root.get(INIT_KEY).or(root.get("Resources")).is_some_and(Node::is_map);
    user_data::is_document(bytes) || template::parse(bytes).is_ok_and(has_section)
}

/// Where FILE is. A directory such as cdk.out stands for the template of `stack`, or for the only one that boots an instance.
pub fn locate(file: &str, stack: Option<&str>) -> Result<Location> {
    match Location::parse(file).map_err(Failure::new)? {
        Location::Local(path) if path.is_dir() => template_in(&path, stack).map(Location::Local),
        other => Ok(other),
    }
}
