//! The early try at a pinned download, while commands are still to run before its step.
//!
//! Those commands may set up the route, the proxy or the credentials, and may need the disk. So the try shares nothing
//! that it learns, says nothing, and is dropped as soon as it is in anybody's way.

use std::fs::File;
use std::future::pending;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::sleep;
use url::Url;

use super::body::Body;
use super::prefetch::Job;
use super::queue::{Load, PAUSE, Ticket};
use super::reader::Started;
use super::spool::{self, LEAST_FREE};
use super::{Fetcher, Timing, traffic};
use crate::aws::s3::Object;
use cfn_boot_template::model::{Download, Location, SecretReference};

const MOST_CONNECTIONS: usize = 8;
/// How long a try may have been silent once the commands before it are done. One of them may have changed the route.
const LONGEST_SILENCE: Duration = PAUSE.saturating_mul(2);
/// No program writes `LEAST_FREE` in this time.
const DISK_POLL: Duration = Duration::from_millis(100);

impl Fetcher {
    /// Whether no command can change what the download returns, or what its request would give away.
    pub fn may_start_early(&self, download: &Download) -> bool {
        let has_digest = download.sha256.is_some();
        match &download.location {
            Location::Web(url) => Url::parse(url).is_ok_and(|url| match url.scheme() {
                "https" => has_digest || names_a_version(&url),
                // Until a command has set up a VPN or a name, another server may answer, and would get the credentials.
                _ => has_digest && !may_hold_credentials(&url) && self.authentication.is_empty(),
            }),
            // A parameter's version is not enough, since the numbers start again if it is deleted.
            Location::S3 { .. } | Location::Parameter(_) => has_digest,
            Location::Secret(id) => has_digest || SecretReference::parse(id).is_ok_and(|id| id.version.is_some()),
            Location::Local(_) => false,
        }
    }

    /// Early tries leave half of the free space to the steps, and never less than twice the usual.
    pub(super) fn for_early_tries(&self) -> Self {
        let early = self.early.get_or_init(|| Self {
            aws: self.aws.apart().into(),
            timing: Timing::Early,
            least_free: (spool::room() / 2).max(2 * LEAST_FREE),
            connections: Semaphore::new(MOST_CONNECTIONS).into(),
            stores: Arc::default(),
            early: Arc::default(),
            ..self.clone()
        });
        early.clone()
    }
}

fn may_hold_credentials(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some() || url.query().is_some()
}

/// Whether it is a version of an S3 object, or a commit on GitHub.
fn names_a_version(url: &Url) -> bool {
    let is_commit = |name: &str| {
        let id = name.strip_suffix(".tar.gz").or_else(|| name.strip_suffix(".zip")).unwrap_or(name);
        id.len() == 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    match (url.host_str(), &url.path().split('/').collect::<Vec<_>>()[..]) {
        (Some("github.com"), [_, _, _, "archive" | "tarball" | "zipball", name])
        | (Some("raw.githubusercontent.com"), [_, _, _, name, _, ..]) => is_commit(name),
        // The version `null` is overwritten by each upload while versioning is off.
        _ => Object::at(url).is_some() && url.query_pairs().any(|(name, id)| name == "versionId" && id != "null"),
    }
}

pub(super) async fn try_once(fetcher: &Fetcher, job: &mut Job) -> Option<Started> {
    let (server, ticket) = (job.server.clone(), job.ticket.clone());
    let connection = tokio::select! {
        biased;
        () = ticket.until_near() => return None,
        permit = fetcher.connections.acquire() => permit,
    };
    let under_way = server.admit(Timing::Early).filter(|_| spool::room() > fetcher.least_free)?;
    ticket.note_read();
    let receive = async {
        let body = Body::open(fetcher, &job.download, ticket.clone()).await.ok()?;
        let is_long = body.load() != Load::Short;
        let mut started = Started::new(body, job.download.sha256, Timing::Early);
        let file = if is_long { Arc::downgrade(started.spool.move_to_disk().ok()?) } else { Weak::new() };
        tokio::select! {
            biased;
            started = job.receive(started, fetcher.least_free) => Some((started.ok()??, file)),
            () = while_far(&ticket, disk_runs_short(&file)) => None,
            () = while_far(&ticket, traffic::watch(&fetcher.queue)), if is_long => None,
        }
    };
    let (started, file) = tokio::select! {
        biased;
        received = receive => received?,
        () = while_far(&ticket, server.refuses(Timing::Early)) => return None,
        () = stalls(&ticket) => return None,
    };
    drop((connection, under_way));
    tokio::select! {
        biased;
        () = ticket.until_near() => Some(started),
        () = disk_runs_short(&file) => None,
    }
}

/// Ends with `event`, unless the commands before the step are done by then.
async fn while_far(ticket: &Ticket, event: impl Future<Output = ()>) {
    tokio::select! {
        biased;
        () = ticket.until_near() => pending().await,
        () = event => {}
    }
}

async fn disk_runs_short(file: &Weak<File>) {
    while let Some(room) = file.upgrade().map(|file| spool::room_beside(&file)) {
        if room < LEAST_FREE {
            return;
        }
        sleep(DISK_POLL).await;
    }
    pending().await
}

async fn stalls(ticket: &Ticket) {
    ticket.until_near().await;
    while let Some(left) = LONGEST_SILENCE.checked_sub(ticket.silent_for()) {
        sleep(left).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aws::{Access, Aws};

    #[test]
    fn only_what_no_command_can_change_or_overhear_starts_early() {
        let fetcher = Fetcher::new(Aws::new(Access::default()), &[]);
        for (text, without_digest, with_digest) in [
            ("https://h/a", false, true),
            ("https://user:password@h/a", false, true),
            ("http://h/a", false, true),
            ("http://user:password@h/a", false, false),
            ("/a", false, false),
            ("s3://b/k", false, true),
            ("https://b.s3.amazonaws.com/k?versionId=3sL4", true, true),
            ("https://b.s3.amazonaws.com/k?versionId=null", false, true),
            ("http://b.s3.amazonaws.com/k?versionId=3sL4", false, false),
            ("http://h/a?token=1", false, false),
            ("https://h/k?versionId=3sL4", false, true),
            ("https://github.com/o/r/archive/@.tar.gz", true, true),
            ("https://github.com/o/r/tarball/@", true, true),
            ("https://github.com/o/r/tarball/main", false, true),
            ("https://github.com/o/r/releases/download/@/a", false, true),
            ("https://raw.githubusercontent.com/o/r/@/a/b", true, true),
            ("https://raw.githubusercontent.com/o/r/main/@", false, true),
            ("secretsmanager:db", false, true),
            ("secretsmanager:db:SecretString:::0b4f", true, true),
            ("ssm:/db:3", false, true),
        ] {
            let location = Location::parse(&text.replace("/@", &format!("/{}", "0a".repeat(20)))).unwrap();
            let may_start = |sha256| fetcher.may_start_early(&Download { sha256, ..location.clone().into() });
            assert_eq!([None, Some([0; 32])].map(may_start), [without_digest, with_digest], "{text}");
        }
    }
}
