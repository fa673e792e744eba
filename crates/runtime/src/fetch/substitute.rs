//! Lets a rehearsal serve a location from a local file. It is asked before any credentials are looked up.

use std::sync::OnceLock;

use reqwest::{Method, Request};
use url::Url;

use crate::aws::{Aws, s3};
use crate::http::{Error, Reply, Response, Result};
use cfn_boot_template::model::Location;

static CURRENT: OnceLock<Substitutes> = OnceLock::new();

pub struct Substitutes {
    /// Gets the location as JSON in the query parameter `LOCATION`. It answers with the content, or with `NONE`.
    pub server: Option<Url>,
    /// Called for each location that could not be downloaded.
    pub note_failure: fn(&Location),
}

impl Substitutes {
    pub const LOCATION: &str = "location";
    /// The status for a location that is to be fetched as usual.
    pub const NONE: u16 = 204;

    /// Applies to all later downloads of this process.
    pub fn install(self) {
        _ = CURRENT.set(self);
    }
}

pub(super) async fn open(aws: &Aws, location: &Location) -> Result<Option<Response>> {
    let Some(mut url) = CURRENT.get().and_then(|current| current.server.clone()) else { return Ok(None) };
    let json = serde_json::to_string(location).map_err(Error::permanent)?;
    url.query_pairs_mut().append_pair(Substitutes::LOCATION, &json);
    match aws.direct.open(Request::new(Method::GET, url)).await? {
        response if response.status() == Substitutes::NONE => Ok(None),
        response if response.is_success() => Ok(Some(response)),
        response => Err(s3::error_of(&Reply::read(response).await?)),
    }
}

pub(super) fn note_failure(location: &Location) {
    if let Some(current) = CURRENT.get() {
        (current.note_failure)(location);
    }
}
