//! The `sources` section.

use super::context::Context;
use crate::failure::{OrFail, Result};
use crate::host::archive::{self, TopFolder};
use crate::init::{Location, Source};
use crate::journal::StepResult;

pub fn perform(source: &Source, context: &mut Context) -> Result<StepResult> {
    let stage = context
        .fetcher
        .read(&source.archive, context.early.take(), "unpack", |archive| archive::unpack(archive, &source.folder))?;
    context.about_to_change(&[]);
    let committed = stage.commit(top_folder(&source.archive.location), &mut context.unsynced);
    committed.map(|()| StepResult::Changed).or_fail(|| format!("cannot unpack {}", source.archive.location))
}

/// GitHub wraps these in a folder named after the commit, which no template can know.
fn top_folder(location: &Location) -> TopFolder {
    let Location::Web(url) = location else { return TopFolder::Keep };
    let is_snapshot = url::Url::parse(url).is_ok_and(|url| {
        url.host_str() == Some("github.com")
            && ["/tarball/", "/zipball/"].iter().any(|kind| url.path().to_lowercase().contains(kind))
    });
    if is_snapshot { TopFolder::StripIfSingle } else { TopFolder::Keep }
}
