//! Finds the document or the resource that the flags do not name. It asks the instance at most once for each.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;

use super::discovery::discover;
use super::input::read_stdin;
use super::user_data::Defect;
use super::{InputFile, Loaded, Needed, Origin, Selection, Text, user_data};
use crate::aws::Aws;
use crate::aws::cloudformation::{self, Detail, Resource};
use crate::aws::imds::Need;
use crate::fetch::Fetcher;
use crate::flags::Call;
use crate::http::{self, Error};
use crate::{Failure, Result};
use cfn_boot_template::model::Location;
use cfn_boot_template::{Finding, INIT_KEY, Node, Position, Resolved, parse_text};

const NOT_KNOWN: &str = "cannot tell where this instance's metadata is";

pub struct Finder<'a> {
    aws: &'a Arc<Aws>,
    stack: Option<&'a str>,
    selection: &'a Selection,
    own: OnceCell<http::Result<Resource>>,
    user_data: OnceCell<http::Result<Vec<u8>>>,
    /// The resource that `find` has read, if its type takes no signal.
    takes_no_signal: OnceCell<Resource>,
    need: Need,
    lag: Duration,
}

pub struct Found {
    /// `None` for metadata that CloudFormation delivered, whose line numbers do not match the template.
    pub text: Option<Text>,
    pub loaded: Loaded,
    /// What CloudFormation said of the resource when it delivered the metadata.
    pub described: Option<(Resource, Detail)>,
}

impl Found {
    pub fn delivered(metadata: Option<Node>, resource: Option<String>, config_sets: &[String]) -> Self {
        let resolved = Resolved::as_delivered(metadata.unwrap_or_else(|| Node::map(Vec::new(), Position::START)));
        let config_sets = config_sets.to_vec();
        Self { text: None, loaded: Loaded { document: None, resource, resolved, config_sets }, described: None }
    }

    pub fn in_stack(aws: &Aws, resource: Resource, config_sets: &[String]) -> Result<Self> {
        let failed = |error: Error| error.during(format!("cannot read the metadata of {resource}"));
        let describe = || cloudformation::describe(aws, &resource);
        let detail =
            http::block_on(http::retrying("CloudFormation", aws.retry_limit.clone(), describe)).map_err(failed)?;
        let metadata = detail.metadata.as_deref().map(parse_text).transpose();
        let metadata = metadata.map_err(Error::permanent).map_err(failed)?.filter(|metadata| !metadata.is_empty());
        let found = Self::delivered(metadata, Some(resource.name.clone()), config_sets);
        Ok(Self { described: Some((resource, detail)), ..found })
    }

    /// The resource's logical id, or else the document's name.
    pub fn origin_name(&self) -> String {
        self.loaded.resource.as_ref().or(self.text.as_ref().map(|text| &text.name)).cloned().unwrap_or_default()
    }

    pub fn describe(&self, finding: &Finding) -> String {
        self.text.as_ref().map_or_else(|| finding.to_string(), |text| text.describe(finding))
    }

    /// Fails for a resource with no metadata, and for a document without the Init key, which only a resource may lack.
    pub fn require_metadata(&self) -> Result<()> {
        let metadata = &self.loaded.resolved.metadata;
        match (&self.text, &self.loaded.resource) {
            (Some(text), _) if metadata.get(INIT_KEY).is_none() => Err(Failure::new(format!(
                "{} has no {INIT_KEY}; put the configs under that key, spelled exactly like that",
                text.name
            ))),
            (None, Some(resource)) if metadata.is_empty() => Err(Failure::new(format!(
                "{resource} does not specify any metadata; name the resource that has {INIT_KEY}"
            ))),
            _ => Ok(()),
        }
    }
}

impl<'a> Finder<'a> {
    pub fn new(aws: &'a Arc<Aws>, stack: Option<&'a str>, selection: &'a Selection) -> Self {
        let (own, user_data, takes_no_signal) = Default::default();
        Self { aws, stack, selection, own, user_data, takes_no_signal, need: Need::Optional, lag: Duration::ZERO }
    }

    /// For a boot, which cannot do without its stack: waits for IMDS, and up to `lag` for the stack to list the instance.
    pub fn waiting(self, lag: Duration) -> Self {
        Self { need: Need::Essential, lag, ..self }
    }

    pub fn find(&self, origin: &Origin) -> Result<Found> {
        let not_known = |error: Error| error.during(NOT_KNOWN).advise("pass a FILE, or --stack and --resource");
        let text = match origin {
            Origin::Stack => return self.in_stack(),
            Origin::Automatic if http::block_on(self.reads_stack(origin)).map_err(not_known)? => {
                return self.in_stack();
            }
            Origin::Automatic | Origin::UserData => {
                let user_data = http::block_on(self.user_data(Need::Essential))?;
                let missing = || {
                    let advice = format!("add {INIT_KEY}, alone or as a text/x-cfn-init part");
                    let cause = Defect::of(user_data).map_or(advice, |defect| defect.to_string());
                    Failure::new(format!("user data contains no document; {cause}"))
                };
                Text::new("user data", &user_data::document_in(user_data)?.ok_or_else(missing)?)?
            }
            Origin::Document(location) => {
                let bytes = Fetcher::new(self.aws.clone(), &[]).read_all(&location.clone().into(), None)?;
                return self.in_file(location.to_string(), bytes);
            }
            Origin::Stdin => return self.in_file("<stdin>".to_owned(), read_stdin()?),
            Origin::Inline(source) => Text::new("<stdin>", source.as_bytes())?,
        };
        Ok(Found { loaded: text.load(self.selection)?, text: Some(text), described: None })
    }

    /// Fails if only the user data can tell, and IMDS does not answer.
    pub async fn reads_stack(&self, origin: &Origin) -> http::Result<bool> {
        Ok(match origin {
            Origin::Automatic => !matches!(user_data::document_in(self.user_data(self.need).await?), Ok(Some(_))),
            other => *other == Origin::Stack,
        })
    }

    /// The calls in this instance's user data. There are none if the user data has a document of its own.
    pub fn own_calls(&self) -> http::Result<Vec<Call>> {
        if !http::block_on(self.reads_stack(&Origin::Automatic))? {
            return Ok(Vec::new());
        }
        Ok(user_data::calls(http::block_on(self.user_data(self.need))?))
    }

    /// What the first of `calls` reads, if that is not the stack or the user data. Else it is `Origin::Automatic`.
    pub fn origin_of(calls: &[Call]) -> Origin {
        // The script's working directory is not known.
        let is_findable = |location: &Location| !matches!(location, Location::Local(path) if path.is_relative());
        calls.first().and_then(Call::document).filter(is_findable).map_or(Origin::Automatic, Origin::Document)
    }

    /// The resource that this instance is, or belongs to.
    pub async fn own(&self) -> http::Result<Resource> {
        self.own.get_or_init(|| discover(self.aws, self.lag)).await.clone()
    }

    /// The instance's own stack and name fill in what is not given.
    pub async fn resource(&self, name: Option<&str>) -> http::Result<Resource> {
        if let (Some(stack), Some(name)) = (self.stack, name) {
            return Ok(Resource { stack: stack.to_owned(), name: name.to_owned() });
        }
        let own = self.own().await?;
        Ok(Resource { stack: self.stack.map_or(own.stack, str::to_owned), name: name.map_or(own.name, str::to_owned) })
    }

    pub fn takes_no_signal(&self) -> Option<&Resource> {
        self.takes_no_signal.get()
    }

    fn in_file(&self, name: String, bytes: Vec<u8>) -> Result<Found> {
        let mut selection = self.selection.clone();
        let text = InputFile::choose(name, bytes, &mut selection, Needed::Steps)?.text()?;
        Ok(Found { loaded: text.load(&selection)?, text: Some(text), described: None })
    }

    fn in_stack(&self) -> Result<Found> {
        let resource = http::block_on(self.resource(self.selection.resource.as_deref()))?;
        let found = Found::in_stack(self.aws, resource, &self.selection.config_sets)?;
        if let Some((resource, _)) = found.described.as_ref().filter(|(_, detail)| detail.takes_no_signal()) {
            _ = self.takes_no_signal.set(resource.clone());
        }
        Ok(found)
    }

    /// Empty if the instance has none.
    async fn user_data(&self, need: Need) -> http::Result<&[u8]> {
        let read = async || Ok(self.aws.imds.bytes("user-data", need).await?.unwrap_or_default());
        self.user_data.get_or_init(read).await.as_deref().map_err(Clone::clone)
    }
}
