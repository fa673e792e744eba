//! A template or a metadata document, from its bytes to the metadata of one resource.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::{TerraformResource, cautious_excerpt, embedded_document, user_data};
use crate::fetch::read_bounded;
use crate::flags::{Call, Flag};
use crate::{Failure, Result};
use cfn_boot_template::model::mustache;
use cfn_boot_template::plan::{DEFAULT_SET, SETS_KEY};
use cfn_boot_template::{
    self as template, Document, Entry, Finding, INIT_KEY, Inputs, JsonStyle, Kind, Node, Position, Resolved, Rule,
    UserData,
};

/// The resource, config sets and parameter values that the flags select.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub resource: Option<String>,
    pub config_sets: Vec<String>,
    pub inputs: Inputs,
}

/// A decoded document, with its name for messages.
pub struct Text {
    pub name: String,
    pub source: String,
    /// The user data that it is a part of, or that applies it in a Terraform plan.
    pub user_data: Option<Vec<u8>>,
    /// The resource that has it, if the file is a Terraform plan.
    pub terraform: Option<Arc<TerraformResource>>,
}

pub struct Loaded {
    /// `None` for metadata that CloudFormation delivered.
    pub document: Option<Document>,
    /// `None` for a bare document.
    pub resource: Option<String>,
    pub resolved: Resolved,
    /// The chosen sets, or else those that user data runs. Empty means the default set.
    pub config_sets: Vec<String>,
}

impl Text {
    pub fn plain(name: impl Into<String>, source: String) -> Self {
        Self { name: name.into(), source, user_data: None, terraform: None }
    }

    /// The file's name, or in a Terraform plan the resource's address.
    pub fn subject(&self) -> &str {
        self.terraform.as_ref().map_or(&self.name, |resource| resource.address())
    }

    /// Whether its lines may be shown.
    pub fn is_quotable(&self) -> bool {
        !self.terraform.as_ref().is_some_and(|resource| resource.is_sensitive())
    }

    /// A finding in `source` as it is printed: with its place in the file, of which `source` may be only one value.
    pub fn placed<'a>(&self, finding: &'a Finding) -> Cow<'a, Finding> {
        self.terraform.as_ref().map_or(Cow::Borrowed(finding), |resource| Cow::Owned(resource.in_plan(finding)))
    }

    pub fn parse(&self) -> Result<Node> {
        template::parse_text(&self.source).map_err(|finding| self.failure(&finding))
    }

    /// The document. If it is a local file, so are the files that it includes.
    pub fn root(&self) -> Result<Node, Finding> {
        let directory = Some(Path::new(&self.name)).filter(|path| path.is_file()).and_then(Path::parent);
        let read = |location: &str| {
            let path = Some(directory?.join(location)).filter(|path| path.is_file())?;
            read_bounded(&mut std::fs::File::open(path).ok()?).ok()
        };
        let root = template::with_includes(template::parse_text(&self.source)?, &read)?;
        match &self.terraform {
            Some(resource) => resource.with_parameters(root),
            None => Ok(root),
        }
    }

    pub fn load(&self, selection: &Selection) -> Result<Loaded> {
        self.root().and_then(|root| load(root, self, selection)).map_err(|finding| self.failure(&finding))
    }

    /// The calls in user data that apply `resource`, for each script, with the resource's own script first.
    /// `template` is the whole of this text. `resource` is `None` for a document in user data.
    pub fn calls(&self, template: &Document, resource: Option<&str>) -> Vec<Vec<Call>> {
        if let Some(user_data) = &self.user_data {
            let mut calls = user_data::calls(user_data);
            if let Some(object) = self.terraform.as_ref().and_then(|resource| resource.location()) {
                calls.retain(|call| call.document().as_ref() == Some(object));
            }
            return vec![calls];
        }
        let mut scripts = template.user_data();
        let is_own = |script: &UserData| resource.is_none_or(|resource| &*script.owner.key == resource);
        scripts.sort_by_key(|script| !is_own(script));
        let calls_in = |script: &UserData| {
            let mut calls = user_data::calls(script.script().as_bytes());
            calls.retain(|call| call.text(Flag::Resource).zip(resource).map_or(is_own(script), |(a, b)| a == b));
            calls
        };
        scripts.iter().map(calls_in).collect()
    }

    /// The source line of a syntax error, without what may be secret in it.
    pub fn excerpt(&self, finding: &Finding) -> Option<String> {
        (finding.rule == Rule::Syntax && self.is_quotable())
            .then(|| cautious_excerpt(&self.source, finding.position))?
    }

    pub fn describe(&self, finding: &Finding) -> String {
        self.with_excerpt(self.placed(finding).in_file(&self.name), finding)
    }

    pub fn failure(&self, finding: &Finding) -> Failure {
        Failure::new(self.with_excerpt(self.placed(finding).as_cause(&self.name), finding))
    }

    fn with_excerpt(&self, line: String, finding: &Finding) -> String {
        self.excerpt(finding).into_iter().fold(line, |line, excerpt| format!("{line}\n{excerpt}"))
    }
}

fn load(root: Node, text: &Text, selection: &Selection) -> Result<Loaded, Finding> {
    let template = Document::new(root, selection.inputs.clone())?;
    let embedded = in_user_data(&template, &text.source, selection.resource.as_deref()).transpose()?;
    let mut secrets = if embedded.is_some() { template.no_echo_values() } else { BTreeSet::new() };
    let document = embedded.as_ref().unwrap_or(&template);
    let chosen = document.choose(selection.resource.as_deref()).map_err(|finding| with_cause(finding, document))?;
    let resource = chosen.map(|resource| resource.key.to_string());
    let mut resolved = document.metadata(chosen)?;
    secrets.extend(text.terraform.iter().flat_map(|resource| resource.secrets_in(&resolved.metadata)));
    resolved.secrets = resolved.secrets.iter().chain(&secrets).flat_map(|secret| spellings(secret)).collect();
    let lacks_default = resolved.metadata.at(&[INIT_KEY, SETS_KEY]).is_some_and(|sets| sets.get(DEFAULT_SET).is_none());
    let mut config_sets = selection.config_sets.clone();
    if config_sets.is_empty() && lacks_default {
        let sets_in = |calls: &Vec<Call>| calls.iter().flat_map(Call::known_config_sets).collect::<Vec<_>>();
        let scripts = text.calls(&template, resource.as_deref().or(selection.resource.as_deref()));
        config_sets = scripts.iter().map(sets_in).find(|sets| !sets.is_empty()).unwrap_or_default();
    }
    Ok(Loaded { document: Some(embedded.unwrap_or(template)), resource, resolved, config_sets })
}

/// Adds why user data cannot be read, if the template may seem to have no steps only for that reason.
fn with_cause(mut finding: Finding, template: &Document) -> Finding {
    let scripts = if template.init_resources().next().is_none() { template.user_data() } else { Vec::new() };
    let cause = |each: &UserData| {
        let defect = user_data::Defect::of(each.script().as_bytes())?;
        Some(format!(", and cloud-init does not run the user data of {}: {defect}", each.owner.key))
    };
    finding.message.extend(scripts.iter().find_map(cause));
    finding
}

/// The document in user data, if there is exactly one and no selected resource has Init metadata.
fn in_user_data(template: &Document, source: &str, resource: Option<&str>) -> Option<Result<Document, Finding>> {
    let is_selected = |candidate: &Entry| resource.is_none_or(|name| name == &*candidate.key);
    if template.init_resources().any(is_selected) {
        return None;
    }
    let scripts = template.user_data();
    let mut found =
        scripts.iter().filter(|each| is_selected(each.owner)).filter_map(|each| embedded_document(each, source));
    found.next().filter(|_| found.next().is_none())
}

/// A secret as it is, and as object content, Mustache or `encoding: base64` would write it.
fn spellings(secret: &str) -> [String; 4] {
    let decoded = BASE64_STANDARD.decode(secret).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let quoted = Node::scalar(secret, Kind::Text, Position::START).to_json(JsonStyle::Python);
    [secret.to_owned(), quoted[1..quoted.len() - 1].to_owned(), mustache::escape(secret), decoded.unwrap_or_default()]
}
