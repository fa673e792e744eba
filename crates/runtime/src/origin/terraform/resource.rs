//! The user data, template or metadata of a resource in a Terraform plan: where it is, its values, and what is secret in it.

use std::collections::{BTreeMap, BTreeSet};

use super::InputFile;
use super::appliers::Appliers;
use super::sensitive::SensitiveValues;
use super::words::{may_be_secret, spelled_out, words_of};
use crate::log::{self, MASK};
use crate::origin::user_data::{ApplyingCall, split};
use cfn_boot_template::model::Location;
use cfn_boot_template::{Document, Entry, Extent, Finding, INIT_KEY, Inputs, KeyPath, Kind, Node, Position};

/// How many resources with the same finding are named.
const MOST_NAMED: usize = 10;
/// The keys of Init metadata whose values are shown if the plan tells what is secret in a sensitive document.
const SETTINGS: [&str; 7] = ["configSets", "services", "mode", "owner", "group", "encoding", "ignoreErrors"];

/// What a resource gives to EC2, to CloudFormation or to S3.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Launch {
    /// User data as the instance gets it, a stack's template, or an object's metadata document.
    pub bytes: Vec<u8>,
    pub role: Role,
    pub region: Option<String>,
    pub requires_token: bool,
    /// Terraform hides all of it, since some part of it is secret.
    pub is_sensitive: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    UserData,
    Stack(StackSettings),
    Metadata,
}

impl Launch {
    fn stack(&self) -> Option<&StackSettings> {
        if let Role::Stack(stack) = &self.role { Some(stack) } else { None }
    }
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StackSettings {
    pub name: Option<String>,
    /// `None` for a value that is known only after apply.
    pub parameters: BTreeMap<String, Option<String>>,
    /// Not even their names are known. One unknown value is enough for the provider to say so.
    pub has_unknown_parameters: bool,
    pub secrets: BTreeSet<String>,
}

#[derive(Clone)]
pub struct TerraformResource {
    /// Of all resources that launch with this. There is at least one.
    pub(super) addresses: Vec<String>,
    /// In the plan.
    position: Position,
    pub(super) launch: Launch,
    /// Its text, unpacked, and followed by what is encoded in it.
    pub(super) plain: String,
    /// The sensitive values that the plan shows, and that are in it.
    sensitive_values: BTreeSet<String>,
    /// The S3 objects in the plan that its user data applies.
    pub objects: Vec<(Location, InputFile)>,
    /// The user data that applies it, if it is an object.
    pub(super) appliers: Option<Appliers>,
}

impl TerraformResource {
    /// From now on its sensitive values are masked in the log. `spent` is what the plan has expanded to so far.
    pub(super) fn new(
        mut launch: Launch,
        addresses: Vec<String>,
        position: Position,
        sensitive: &SensitiveValues,
        spent: &mut Extent,
    ) -> Result<Self, Finding> {
        // What cannot be unpacked is reported when it is read.
        let plain = spelled_out(&split(&launch.bytes).unwrap_or_default());
        spent.grow(Extent::of_text(plain.len()), position)?;
        let mut found = sensitive.in_text(&plain);
        launch.is_sensitive |= found.has_whole_text;
        if let Some(stack) = launch.stack() {
            found.values.extend(stack.secrets.iter().cloned());
            found.values.extend(stack.parameters.values().flatten().flat_map(|value| sensitive.in_text(value).values));
            // `Fn::Split` can take a piece out of a secret.
            let is_split = plain.contains("Fn::Split") || plain.contains("!Split");
            found.values.extend(stack.secrets.iter().filter(|_| is_split).flat_map(|secret| words_of(secret)));
        }
        found.values.iter().for_each(|value| log::hide(value));
        Ok(Self {
            addresses,
            position,
            launch,
            plain,
            sensitive_values: found.values,
            objects: Vec::new(),
            appliers: None,
        })
    }

    pub fn address(&self) -> &str {
        &self.addresses[0]
    }

    pub fn is_stack(&self) -> bool {
        self.launch.stack().is_some()
    }

    pub fn is_user_data(&self) -> bool {
        self.launch.role == Role::UserData
    }

    /// The user data that applies it, if it is an object.
    pub(in crate::origin) fn applied_by(&self) -> Option<Vec<u8>> {
        self.appliers.as_ref()?.only().cloned()
    }

    /// The calls in the plan's user data that apply it, if it is an object.
    pub fn applying_calls(&self) -> Vec<ApplyingCall> {
        self.appliers.as_ref().map(Appliers::calls).unwrap_or_default()
    }

    /// Where it is, if it is an object.
    pub fn location(&self) -> Option<&Location> {
        self.appliers.as_ref()?.location.as_ref()
    }

    /// Whether none of its lines may be quoted.
    pub fn is_sensitive(&self) -> bool {
        self.launch.is_sensitive
    }

    /// Whether its instances have only IMDSv2.
    pub fn requires_token(&self) -> bool {
        self.launch.requires_token
    }

    pub(super) fn stack_name(&self) -> Option<&str> {
        self.launch.stack()?.name.as_deref()
    }

    /// Adds the region, unless `inputs` have one, and the stack's name.
    pub fn add_pseudo_parameters(&self, inputs: &mut Inputs) {
        if let Some(region) = &self.launch.region {
            inputs.entry("AWS::Region".to_owned()).or_insert_with(|| region.clone());
        }
        inputs.extend(self.stack_name().map(|name| ("AWS::StackName".to_owned(), name.to_owned())));
    }

    /// The template with Terraform's values as the defaults of its parameters, so that `-p` wins, and each version of
    /// an update has its own. It fails where CloudFormation would refuse them.
    pub(in crate::origin) fn with_parameters(&self, root: Node) -> Result<Node, Finding> {
        let Some(stack) = self.launch.stack() else { return Ok(root) };
        let known = stack.parameters.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
        Document::new(root.clone(), known.collect())?;
        let Some(declared) = root.entry("Parameters") else { return Ok(root) };
        // Of two equal keys the later one counts, and the written one can still be masked.
        let followed_by = |map: &Node, entry| Node::map([map.entries(), &[entry]].concat(), map.position);
        let with_value = |parameter: &Entry| {
            let Some(value) = stack.parameters.get(&*parameter.key).or(stack.has_unknown_parameters.then_some(&None))
            else {
                return parameter.clone();
            };
            let position = parameter.node.get("Default").map_or(parameter.position, |written| written.position);
            let kind = if value.is_some() { Kind::Text } else { Kind::Null };
            let node = Node::scalar(value.as_deref().unwrap_or_default(), kind, position);
            let node = followed_by(&parameter.node, Entry { key: "Default".into(), position, node });
            Entry { node, ..parameter.clone() }
        };
        let node = Node::map(declared.node.entries().iter().map(with_value).collect(), declared.node.position);
        Ok(followed_by(&root, Entry { node, ..declared.clone() }))
    }

    /// Whether the template is checked without the values that it will get.
    pub fn lacks_parameters(&self) -> bool {
        self.launch
            .stack()
            .is_some_and(|stack| stack.has_unknown_parameters || stack.parameters.values().any(Option::is_none))
    }

    /// Whether it is sensitive, and the plan shows no value that would be the reason. Then even a name may be the secret.
    fn hides_names(&self) -> bool {
        self.is_sensitive() && self.sensitive_values.is_empty()
    }

    /// What to mask when it runs. A sensitive text may have more secrets than the plan shows, so that is all its words.
    pub fn secrets(&self) -> BTreeSet<String> {
        let mut secrets = self.sensitive_values.clone();
        for object in self.objects.iter().flat_map(|(_, file)| &file.terraform) {
            secrets.append(&mut object.secrets());
        }
        if self.is_sensitive() {
            secrets.extend(words_of(&self.plain));
        }
        secrets
    }

    /// What to mask in a plan of this metadata: if it is sensitive, all of its contents and commands.
    pub(in crate::origin) fn secrets_in(&self, metadata: &Node) -> BTreeSet<String> {
        let mut secrets = self.sensitive_values.clone();
        let mut nodes = Vec::from_iter(metadata.get(INIT_KEY).filter(|_| self.is_sensitive()));
        while let Some(node) = nodes.pop() {
            let keys = node.entries().iter().map(|entry| &*entry.key).filter(|_| self.hides_names());
            let lines = node.text().unwrap_or_default().lines().map(str::trim);
            secrets.extend(lines.chain(keys).filter(|text| may_be_secret(text)).map(str::to_owned));
            let fields = node.entries().iter().filter(|entry| self.hides_names() || !SETTINGS.contains(&&*entry.key));
            nodes.extend(fields.map(|entry| &entry.node).chain(node.items().unwrap_or_default()));
        }
        secrets
    }

    /// A finding in its text, as one in the plan.
    pub(in crate::origin) fn in_plan(&self, finding: &Finding) -> Finding {
        let shown = |key: &str| if self.hides_names() && may_be_secret(key) { MASK.into() } else { log::masked(key) };
        let keys = finding.path.0.iter().map(|key| shown(key).into());
        let path = KeyPath([self.address().into()].into_iter().chain(keys).collect());
        let others = &self.addresses[1..];
        let same = match others.split_at_checked(MOST_NAMED).filter(|(_, more)| !more.is_empty()) {
            Some((named, more)) => format!("; the same in {} and {} more", named.join(", "), more.len()),
            None if others.is_empty() => String::new(),
            None => format!("; the same in {}", others.join(", ")),
        };
        let sensitive = if self.is_sensitive() { "sensitive " } else { "" };
        let what = match self.launch.role {
            Role::UserData => "user data",
            Role::Stack(_) => "template",
            Role::Metadata => "content",
        };
        let (message, line) = (self.masked(&finding.message), finding.position.line);
        let message = format!("{message} (line {line} of its {sensitive}{what}{same})");
        Finding { position: self.position, path, message, ..finding.clone() }
    }

    /// Any part of a sensitive text may be its secret, so a message repeats none of its words.
    fn masked(&self, message: &str) -> String {
        let is_quoted = |part: &str| self.is_sensitive() && may_be_secret(part) && self.plain.contains(part);
        let shown = |word: &str| {
            let inner = word.trim_matches(|c: char| "\"'(),.:;?".contains(c));
            // The log does not mask the shortest values.
            let is_secret = self.sensitive_values.contains(inner)
                || is_quoted(inner)
                || inner.split(|c: char| !c.is_alphanumeric()).any(is_quoted);
            if is_secret { word.replace(inner, MASK) } else { word.to_owned() }
        };
        Vec::from_iter(log::masked(message).split(' ').map(shown)).join(" ")
    }
}
