//! The `sources` section.

use super::context::StepContext;
use super::mounts;
use crate::host::archive::{self, TopDirectory};
use crate::journal::StepResult;
use cfn_boot_runtime::{OrFail, Result};
use cfn_boot_template::model::{Location, Source};

pub fn perform(source: &Source, context: &mut StepContext) -> Result<StepResult> {
    super::files::declare_earlier_links(context);
    let top = top_directory(&source.archive.location);
    let stage = context.fetcher.read(&source.archive, context.prefetch.take(), "unpack", |archive| {
        archive::unpack(archive, &context.file_system, &source.directory)
    })?;
    context.about_to_change(&[]);
    let mounted = mounts::access_within(&source.directory, context);
    let committed = stage.commit(top, &mut context.unsynced);
    let members = committed.or_fail(|| format!("cannot unpack {}", source.archive.location))?;
    context.note_written(members);
    mounted.iter().try_for_each(|(directory, access)| access.apply(directory).map(drop))?;
    Ok(StepResult::Changed)
}

/// Strips the top directory of a GitHub snapshot. It is named after the commit, which no template can know.
fn top_directory(location: &Location) -> TopDirectory {
    let Location::Web(url) = location else { return TopDirectory::Keep };
    let is_snapshot = url::Url::parse(url).is_ok_and(|url| {
        url.host_str() == Some("github.com")
            && ["/tarball/", "/zipball/"].iter().any(|kind| url.path().to_lowercase().contains(kind))
    });
    if is_snapshot { TopDirectory::StripIfSingle } else { TopDirectory::Keep }
}
