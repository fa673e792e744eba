//! Finds user data, CloudFormation templates and metadata in what `terraform show -json` prints for a plan or a state.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha1::{Digest, Sha1};

use super::appliers::Appliers;
use super::resource::{Launch, Role, StackSettings, TerraformResource};
use super::sensitive::{SensitiveValues, is_marked};
use crate::fetch::hex;
use crate::log::MASK;
use crate::origin::user_data::calls;
use crate::origin::{InputFile, Text};
use cfn_boot_template::model::Location;
use cfn_boot_template::{self as template, Extent, Finding, KeyPath, Kind, Node, Position, Rule};

const STACK: &str = "aws_cloudformation_stack";
const LAUNCH_TEMPLATE: &str = "aws_launch_template";
const SPOT_FLEET: &str = "aws_spot_fleet_request";
const OBJECT_TYPES: [&str; 2] = ["aws_s3_object", "aws_s3_bucket_object"];
/// These take `user_data` as text or in base64, or else `user_data_base64`.
const INSTANCE_TYPES: [&str; 3] = ["aws_instance", "aws_spot_instance_request", "aws_launch_configuration"];

pub struct TerraformPlan {
    /// Only its name. The file is one long line with every secret in it, so it is never quoted.
    pub text: Text,
    /// What its resources launch with. Resources that have the same share one.
    pub files: Vec<InputFile>,
    /// Why the file, or the resource that a finding's path names, cannot be read.
    pub findings: Vec<Finding>,
}

impl TerraformPlan {
    /// `None` if Terraform did not write these bytes.
    pub(in crate::origin) fn read(name: &str, bytes: &[u8]) -> Option<Self> {
        let mut plan = Self { text: Text::plain(name, String::new()), files: Vec::new(), findings: Vec::new() };
        if let Err(finding) = root_of(bytes)?.and_then(|root| plan.add_resources(&root)) {
            plan.findings.push(finding);
        }
        Some(plan)
    }

    fn add_resources(&mut self, root: &Node) -> Result<(), Finding> {
        if let Some(version) = root.get_text("format_version").filter(|it| !it.starts_with(['0', '1'])) {
            let message = format!("this is version {version} of Terraform's format, and cfn-boot reads version 1");
            return Err(Finding::new(Rule::Syntax, Position::START, message));
        }
        if root.get("errored").is_some_and(Node::is_true) {
            let message = "terraform plan failed, so resources may be missing here; fix its error, and plan again";
            self.findings.push(Finding::new(Rule::NotExamined, Position::START, message));
        }
        let reader = PlanReader::new(root);
        let mut alike = BTreeMap::<_, (Position, Vec<String>)>::new();
        let all = planned(root);
        for resource in &all {
            for launch in reader.launches(resource) {
                match launch {
                    Ok((position, launch)) => {
                        alike.entry(launch).or_insert((position, Vec::new())).1.push(resource.address.to_owned())
                    }
                    Err(finding) => self.findings.push(finding.under(KeyPath::of(&[resource.address]))),
                }
            }
        }
        let mut alike = Vec::from_iter(alike);
        alike.sort_by_key(|(_, (position, _))| *position);
        let (sensitive, mut spent) = (SensitiveValues::of(root), Extent::default());
        let mut read =
            |(position, launch), addresses| TerraformResource::new(launch, addresses, position, &sensitive, &mut spent);
        let file = |resource| InputFile::of_resource(&self.text.name, Arc::new(resource));
        let objects = Vec::from_iter(all.iter().filter(|each| OBJECT_TYPES.contains(&each.resource_type)));
        let locations = Vec::from_iter(objects.iter().map(|object| object.location()));
        // By their places in `objects`.
        let mut appliers =
            Vec::from_iter(locations.iter().map(|it| Appliers { location: it.clone(), ..Appliers::default() }));
        let mut has_unread = self.findings.iter().any(|finding| finding.rule == Rule::NotExamined);
        for (launch, (position, addresses)) in alike {
            let mut resource = read((position, launch), addresses)?;
            let own_calls = if resource.is_user_data() { calls(&resource.launch.bytes) } else { Vec::new() };
            for call in own_calls.iter().filter(|call| call.operands.iter().any(|file| file.text != "-")) {
                let location = call.document();
                has_unread |= location.is_none();
                if resource.objects.iter().any(|(known, _)| Some(known) == location.as_ref()) {
                    continue;
                }
                let index = locations.iter().position(|each| each.is_some() && *each == location);
                match location.zip(index.and_then(|index| Some((index, reader.object(objects[index])?)))) {
                    // Each user data has its own copy, which knows only that user data.
                    Some((location, (index, launch))) => {
                        let mut object = read(launch, vec![objects[index].address.to_owned()])?;
                        let own = Appliers { location: Some(location.clone()), ..Appliers::default() };
                        object.appliers.insert(own).add(&resource);
                        appliers[index].add(&resource);
                        resource.objects.push((location, file(object)));
                    }
                    None => {
                        let note = Finding::new(Rule::NotExamined, position, unread(index.map(|at| objects[at])));
                        self.findings.push(note.under(KeyPath::of(&[resource.address()])));
                    }
                }
            }
            self.files.push(file(resource));
        }
        for (object, appliers) in objects.into_iter().zip(appliers) {
            // User data that is known only after apply may name any object that is metadata.
            let is_applied = !appliers.scripts.is_empty();
            if let Some(launch) = reader.object(object).filter(|(_, launch)| is_applied || is_metadata(&launch.bytes)) {
                let mut resource = read(launch, vec![object.address.to_owned()])?;
                resource.appliers = Some(Appliers { may_be_more: has_unread, ..appliers });
                self.files.push(file(resource));
            }
        }
        Ok(())
    }
}

/// Why the metadata that user data names was not read. `object` is the resource that uploads it.
fn unread(object: Option<&PlannedResource>) -> String {
    let advice = match object.map(|object| (object.address, object.attributes.get("source").text().is_some())) {
        Some((address, true)) => {
            format!("give cfn-boot the source file of {address}, or set content in place of source")
        }
        Some((address, false)) => format!("{address} has it only after apply, so give cfn-boot its file or the state"),
        None => "give cfn-boot that file".to_owned(),
    };
    format!("the metadata that its user data applies is not in the plan, and was not read; {advice}")
}

/// Whether it has the Init key at its top, even if it has a syntax error too.
fn is_metadata(bytes: &[u8]) -> bool {
    let text = template::readable_text(bytes);
    text.contains(template::INIT_KEY)
        && (text.lines().any(|line| line.starts_with(template::INIT_KEY))
            || template::parse(bytes).is_ok_and(|root| root.get(template::INIT_KEY).is_some()))
}

/// The other files that Terraform writes are told too, since they are easily given by mistake.
fn root_of(bytes: &[u8]) -> Option<Result<Node, Finding>> {
    let other = |what: &str, command: &str| {
        let message = format!("this is {what}; give the output of {command}");
        Some(Err(Finding::new(Rule::Syntax, Position::START, message)))
    };
    let start = &bytes[..bytes.len().min(64)];
    if start.starts_with(b"PK") && start.windows(6).any(|name| name == b"tfplan") {
        return other("Terraform's binary plan", "terraform show -json FILE");
    }
    let start = template::readable_text(start);
    if start.starts_with("{\"@level\":") {
        return other("the log of terraform plan -json", "terraform show -json, for a plan that -out has saved");
    }
    let text = start.trim_start().starts_with('{').then(|| template::readable_text(bytes))?;
    let has_key = |key: &str| text.contains(&format!("\"{key}\""));
    if !(has_key("terraform_version") || has_key("format_version")) {
        return None;
    }
    match template::parse(bytes) {
        Ok(root) if root.get("Resources").or(root.get(template::INIT_KEY)).is_some() => None,
        Ok(root) if root.get("format_version").is_some() => {
            let is_terraform = ["terraform_version", "planned_values", "resource_changes", "values"];
            // An empty state has nothing but its version.
            (root.entries().len() == 1 || is_terraform.iter().any(|key| root.get(key).is_some())).then_some(Ok(root))
        }
        Ok(root) => root.get("lineage").and(other("Terraform's state file", "terraform show -json")),
        Err(finding) => (has_key("terraform_version") && !has_key("Resources")).then_some(Err(finding)),
    }
}

/// An object of a resource, with Terraform's trees of the same shape that mark its unknown and sensitive parts.
#[derive(Clone, Copy)]
struct Attributes<'a> {
    values: Option<&'a Node>,
    unknown: Option<&'a Node>,
    sensitive: [Option<&'a Node>; 2],
}

impl<'a> Attributes<'a> {
    /// A mark on the whole holds for each part.
    fn part(self, of: &dyn Fn(&'a Node) -> Option<&'a Node>) -> Self {
        let marks =
            |marks: Option<&'a Node>| marks.and_then(|marks| if marks.is_true() { Some(marks) } else { of(marks) });
        Self { values: self.values.and_then(of), unknown: marks(self.unknown), sensitive: self.sensitive.map(marks) }
    }

    fn get(self, key: &str) -> Self {
        self.part(&|node| node.get(key))
    }

    fn item(self, index: usize) -> Self {
        self.part(&|node| node.items()?.get(index))
    }

    fn text(self) -> Option<&'a str> {
        self.values?.text().filter(|text| !text.is_empty())
    }

    fn is_unknown(self) -> bool {
        is_marked(self.unknown)
    }

    fn is_sensitive(self) -> bool {
        self.sensitive.into_iter().any(is_marked)
    }
}

/// A managed resource that exists once the plan is applied.
struct PlannedResource<'a> {
    address: &'a str,
    resource_type: &'a str,
    position: Position,
    attributes: Attributes<'a>,
}

impl PlannedResource<'_> {
    /// Of an S3 object.
    fn location(&self) -> Option<Location> {
        let text = |key| self.attributes.get(key).text();
        // The provider drops a slash at the start of a key.
        Some(Location::S3 { bucket: text("bucket")?.into(), key: text("key")?.trim_start_matches('/').into() })
    }

    fn note(&self, message: impl Into<String>) -> Finding {
        Finding::new(Rule::NotExamined, self.position, message)
    }

    fn not_known(&self, what: &str) -> Finding {
        self.note(format!(
            "its {what} is known only after apply, and was not checked; check its source file, or the state afterwards"
        ))
    }
}

fn planned(root: &Node) -> Vec<PlannedResource<'_>> {
    let is_current = |node: &&Node| {
        node.get_text("mode") != Some("data") && node.get_text("deposed").or(node.get_text("deposed_key")).is_none()
    };
    let mut by_address = BTreeMap::<_, [Option<&Node>; 2]>::new();
    let mut modules =
        Vec::from_iter(root.get("planned_values").or(root.get("values")).and_then(|all| all.get("root_module")));
    let mut listed = Vec::from_iter(items(root, "resource_changes").map(|change| (1, change)));
    while let Some(module) = modules.pop() {
        modules.extend(items(module, "child_modules"));
        listed.extend(items(module, "resources").map(|resource| (0, resource)));
    }
    for (slot, node) in listed.into_iter().filter(|(_, node)| is_current(node)) {
        by_address.entry(node.get_text("address").unwrap_or_default()).or_default()[slot] = Some(node);
    }
    let mut all = Vec::new();
    for (address, [resource, change]) in by_address {
        let in_resource = |key| resource.and_then(|resource| resource.get(key));
        let in_change = |key| change.and_then(|change| change.at(&["change", key]));
        let actions = in_change("actions").map(Node::one_or_many).unwrap_or_default();
        let is_removed = matches!(actions, [only] if matches!(only.text(), Some("delete" | "forget")));
        let Some(node) = resource.or(change).filter(|_| !is_removed) else { continue };
        let attributes = Attributes {
            values: in_resource("values").or(in_change("after")),
            unknown: in_change("after_unknown"),
            sensitive: [in_resource("sensitive_values"), in_change("after_sensitive")],
        };
        let resource_type = node.get_text("type").unwrap_or_default();
        all.push(PlannedResource { address, resource_type, position: node.position, attributes });
    }
    all
}

fn items<'a>(node: &'a Node, key: &str) -> impl Iterator<Item = &'a Node> + use<'a> {
    node.get(key).and_then(Node::items).into_iter().flatten()
}

/// With the place of its text in the file.
type Placed = Result<(Position, Launch), Finding>;

struct PlanReader<'a> {
    root: &'a Node,
    /// The blocks of the configuration, by their address without indexes. A state has none.
    blocks: BTreeMap<String, &'a Node>,
    /// For providers before version 6, whose resources have no region of their own.
    only_region: Option<&'a str>,
    /// Every text in the file, by the SHA-1 that the provider would store for it.
    by_digest: OnceCell<BTreeMap<String, &'a str>>,
}

impl<'a> PlanReader<'a> {
    fn new(root: &'a Node) -> Self {
        let mut blocks = BTreeMap::new();
        let mut modules = Vec::from_iter(root.at(&["configuration", "root_module"]).map(|top| (String::new(), top)));
        while let Some((prefix, module)) = modules.pop() {
            for block in items(module, "resources") {
                blocks.insert(format!("{prefix}{}", block.get_text("address").unwrap_or_default()), block);
            }
            for call in module.get("module_calls").map(Node::entries).unwrap_or_default() {
                modules.extend(call.node.get("module").map(|inner| (format!("{prefix}module.{}.", call.key), inner)));
            }
        }
        let providers = root.at(&["configuration", "provider_config"]).into_iter().flat_map(Node::children);
        let only_region = match Vec::from_iter(providers.filter(|each| each.get_text("name") == Some("aws")))[..] {
            [only] => only.at(&["expressions", "region", "constant_value"]).and_then(Node::text),
            _ => None,
        };
        Self { root, blocks, only_region, by_digest: OnceCell::new() }
    }

    fn launches(&self, resource: &PlannedResource) -> Vec<Placed> {
        let own = resource.attributes;
        match resource.resource_type {
            STACK => vec![self.stack(resource)],
            SPOT_FLEET => {
                let all = own.get("launch_specification");
                let count = all.values.and_then(Node::items).map_or(usize::from(all.is_unknown()), <[_]>::len);
                (0..count).filter_map(|index| self.user_data(resource, all.item(index))).collect()
            }
            kind if kind == LAUNCH_TEMPLATE || INSTANCE_TYPES.contains(&kind) => {
                Vec::from_iter(self.user_data(resource, own))
            }
            kind => {
                let has = |key: &&str| kind.starts_with("aws") && own.get(key).text().is_some();
                let unread = |key| resource.note(format!("the {key} of this type of resource is not checked"));
                Vec::from_iter(
                    ["user_data", "user_data_base64", "template_body"].into_iter().find(has).map(unread).map(Err),
                )
            }
        }
    }

    fn launch(&self, resource: &PlannedResource, attribute: Attributes, bytes: Vec<u8>) -> (Position, Launch) {
        let region = resource.attributes.get("region").text().or(self.only_region).map(str::to_owned);
        let tokens = resource.attributes.get("metadata_options").item(0).get("http_tokens").text();
        let (requires_token, is_sensitive) = (tokens == Some("required"), attribute.is_sensitive());
        let position = attribute.values.map_or(resource.position, |value| value.position);
        (position, Launch { bytes, role: Role::UserData, region, requires_token, is_sensitive })
    }

    /// `None` if the plan does not have the object's content.
    fn object(&self, resource: &PlannedResource) -> Option<(Position, Launch)> {
        let (plain, encoded) = (resource.attributes.get("content"), resource.attributes.get("content_base64"));
        let (position, launch) = match plain.text() {
            Some(text) => self.launch(resource, plain, text.into()),
            None => self.launch(resource, encoded, decoded(encoded.text()?)?),
        };
        Some((position, Launch { role: Role::Metadata, ..launch }))
    }

    /// `None` if `holder` has none.
    fn user_data(&self, resource: &PlannedResource, holder: Attributes) -> Option<Placed> {
        const KEYS: [&str; 2] = ["user_data_base64", "user_data"];
        let Some((attribute, text)) = KEYS.iter().find_map(|key| Some((holder.get(key), holder.get(key).text()?)))
        else {
            let is_set = |key| resource.resource_type == SPOT_FLEET || self.may_set(resource, key);
            let is_awaited = KEYS.into_iter().any(|key| holder.get(key).is_unknown() && is_set(key));
            return is_awaited.then(|| Err(resource.not_known("user data")));
        };
        let is_digest = text.len() == 40 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        let Some(text) = (if is_digest { self.by_digest().get(text).copied() } else { Some(text) }) else {
            return Some(Err(resource.note(
                "the provider keeps only a SHA-1 of its user data, so that was not checked; \
                 use user_data_base64, or check its source file",
            )));
        };
        if resource.resource_type == LAUNCH_TEMPLATE && decoded(text).is_none() {
            let message = "EC2 takes the user data of a launch template in base64 only; put it in base64encode()";
            return Some(Err(Finding::new(Rule::MissingBase64, resource.position, message)));
        }
        (!text.is_empty()).then(|| Ok(self.launch(resource, attribute, as_sent(text))))
    }

    /// The provider also calls an attribute unknown that the configuration does not set.
    fn may_set(&self, resource: &PlannedResource, key: &str) -> bool {
        let block = self.blocks.get(&without_indexes(resource.address));
        block.is_none_or(|block| block.at(&["expressions", key]).is_some())
    }

    fn by_digest(&self) -> &BTreeMap<String, &'a str> {
        self.by_digest.get_or_init(|| {
            let texts = self.root.scalars().into_iter().filter(|node| node.kind() == Some(Kind::Text));
            texts.filter_map(Node::text).chain([""]).map(|text| (hex(&Sha1::digest(as_sent(text))), text)).collect()
        })
    }

    fn stack(&self, resource: &PlannedResource) -> Placed {
        let own = resource.attributes;
        let (body, given) = (own.get("template_body"), own.get("parameters"));
        let Some(text) = body.text() else {
            let has_url = own.get("template_url").text().is_some() || own.get("template_url").is_unknown();
            let at_url = "its template is at template_url, and was not checked; check that file";
            return Err(if has_url { resource.note(at_url) } else { resource.not_known("template") });
        };
        let name = own.get("name").text().map(str::to_owned);
        let has_unknown_parameters = given.is_unknown() && self.may_set(resource, "parameters");
        let mut stack = StackSettings { name, has_unknown_parameters, ..StackSettings::default() };
        for entry in [given.unknown, given.values].into_iter().flatten().flat_map(Node::entries) {
            let parameter = given.get(&entry.key);
            // CloudFormation returns a mask for a NoEcho parameter, and the state may have that.
            let value = parameter.values.and_then(Node::text).filter(|value| *value != MASK).map(str::to_owned);
            stack.secrets.extend(value.clone().filter(|value| parameter.is_sensitive() && !value.is_empty()));
            if parameter.is_unknown() || parameter.values.is_some_and(|value| value.text().is_some()) {
                stack.parameters.insert(entry.key.to_string(), value);
            }
        }
        let (position, launch) = self.launch(resource, body, text.into());
        Ok((position, Launch { role: Role::Stack(stack), ..launch }))
    }
}

fn decoded(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()
}

/// The provider does not encode a text that is in base64 already.
fn as_sent(text: &str) -> Vec<u8> {
    decoded(text).unwrap_or_else(|| text.into())
}

/// `module.a.b.c` for `module.a["x]"].b.c[0]`.
fn without_indexes(address: &str) -> String {
    let address = address.replace("\\\\", "").replace("\\\"", "");
    let without_keys: String = address.split('"').step_by(2).collect();
    without_keys.split(['[', ']']).step_by(2).collect()
}

#[test]
fn an_address_leads_to_its_block() {
    assert_eq!(
        without_indexes(r#"module.a["x]\"[\\"].module.b[3].aws_instance.c[0]"#),
        "module.a.module.b.aws_instance.c"
    );
}
