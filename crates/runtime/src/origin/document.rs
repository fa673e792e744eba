//! A template or a metadata document, from its bytes to the metadata of one resource.

use std::collections::BTreeSet;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::{cautious_excerpt, embedded_document, user_data};
use crate::failure::{Failure, OrFail, Result};
use crate::fetch::{Fetcher, read_bounded};
use crate::log;
use cfn_boot_template::model::{Download, Location, mustache};
use cfn_boot_template::plan::{DEFAULT_SET, SETS_KEY};
use cfn_boot_template::{
    self as template, Document, Entry, Finding, INIT_KEY, Inputs, JsonStyle, Kind, Node, Position, Resolved, Rule,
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
    pub fn new(name: impl Into<String>, bytes: &[u8]) -> Result<Self> {
        let name = name.into();
        let source = user_data::mime_part(bytes)
            .and_then(|part| template::decode(part.as_deref().unwrap_or(bytes)))
            .map_err(|finding| Failure::new(finding.in_file(&name)))?;
        Ok(Self { name, source })
    }

    pub fn fetch(location: &Location, fetcher: &Fetcher) -> Result<Self> {
        let download = Download { location: location.clone(), authentication: None, sha256: None };
        Self::new(location.to_string(), &fetcher.read_all(&download, None)?)
    }

    pub fn from_stdin() -> Result<Self> {
        log::waiting_for("standard input");
        Self::new("<stdin>", &read_bounded(&mut std::io::stdin()).or_fail(|| "cannot read standard input")?)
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
        template::with_includes(template::parse_text(&self.source)?, &read)
    }

    pub fn load(&self, selection: &Selection) -> Result<Loaded> {
        self.root().and_then(|root| load(root, &self.source, selection)).map_err(|finding| self.failure(&finding))
    }

    /// The source line of a syntax error, without what may be secret in it.
    pub fn excerpt(&self, finding: &Finding) -> Option<String> {
        (finding.rule == Rule::Syntax).then(|| cautious_excerpt(&self.source, finding.position))?
    }

    pub fn describe(&self, finding: &Finding) -> String {
        [Some(finding.in_file(&self.name)), self.excerpt(finding)].into_iter().flatten().collect::<Vec<_>>().join("\n")
    }

    pub fn failure(&self, finding: &Finding) -> Failure {
        Failure::new(self.describe(finding))
    }
}

fn load(root: Node, source: &str, selection: &Selection) -> Result<Loaded, Finding> {
    let template = Document::new(root, selection.inputs.clone())?;
    let (document, secrets) = match in_user_data(&template, source, selection.resource.as_deref()) {
        Some(embedded) => (embedded?, template.no_echo_values()),
        None => (template, BTreeSet::new()),
    };
    let chosen = document.choose(selection.resource.as_deref())?;
    let resource = chosen.map(|resource| resource.key.to_string());
    let mut resolved = document.metadata(chosen)?;
    resolved.secrets = resolved.secrets.iter().chain(&secrets).flat_map(|secret| spellings(secret)).collect();
    let lacks_default = resolved.metadata.at(&[INIT_KEY, SETS_KEY]).is_some_and(|sets| sets.get(DEFAULT_SET).is_none());
    let config_sets = match &resource {
        Some(resource) if selection.config_sets.is_empty() && lacks_default => {
            document.config_sets_in_user_data(resource)
        }
        _ => selection.config_sets.clone(),
    };
    Ok(Loaded { document: Some(document), resource, resolved, config_sets })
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
