//! Asks each source about each instance, a few instances at a time.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::{Instance, Investigation, State, is_instance_id, read_pages};
use cfn_boot_runtime::aws::ec2::{self, ConsoleCopy};
use cfn_boot_runtime::aws::{Aws, logs, s3};
use cfn_boot_runtime::evidence::cause::FailureCause;
use cfn_boot_runtime::evidence::console::{self, ConsoleReading};
use cfn_boot_runtime::evidence::marker::Marker;
use cfn_boot_runtime::evidence::report::Report;
use cfn_boot_runtime::http::{self, Error, Result, RetryLimit, retrying};
use cfn_boot_runtime::{log, threads};

/// EC2's limit on calls is shared by the whole account.
const AT_ONCE: usize = 8;
const PROGRESS_EVERY: usize = 10;
/// How far back to look for a marker in a log stream.
const MOST_EVENTS: usize = 20_000;

/// The places to look besides the console.
#[derive(Debug, Default)]
pub struct Sources {
    /// The bucket and the prefix.
    pub report: Option<(String, String)>,
    pub log_group: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum EvidenceSource {
    Report,
    LogGroup,
    Console,
}

impl EvidenceSource {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Report => "report",
            Self::LogGroup => "log stream",
            Self::Console => "console",
        }
    }
}

pub enum Evidence {
    Cause(FailureCause),
    /// A source was read, and shows none.
    NoFailure,
    Missing,
}

/// With the second at which it was last written, if the source says.
type Dated = (ConsoleReading, Option<i64>);

struct EvidenceReader {
    search: Arc<Investigation>,
    sources: Sources,
    /// When the stack's operation began.
    since: Option<Timestamp>,
    /// The sources that did not answer. Retrying for each instance would take minutes.
    unreachable: Mutex<BTreeSet<EvidenceSource>>,
}

/// In the order of their ids.
pub(super) async fn gather(
    search: &Arc<Investigation>,
    sources: Sources,
    since: Option<Timestamp>,
    instances: Vec<Instance>,
) -> Result<Vec<(Instance, Evidence)>> {
    let total = instances.len();
    if total > 0 {
        log::say(format!("reading the evidence of {}", log::counted(total, "instance")));
    }
    let reader = Arc::new(EvidenceReader { search: search.clone(), sources, since, unreachable: Mutex::default() });
    let (turns, mut tasks) = (Arc::new(Semaphore::new(AT_ONCE)), JoinSet::new());
    for mut instance in instances {
        let (reader, turns) = (reader.clone(), turns.clone());
        tasks.spawn(async move {
            let _turn = turns.acquire().await;
            let finding = reader.examine(&mut instance).await;
            (instance, finding)
        });
    }
    let mut found = Vec::new();
    while let Some(ended) = tasks.join_next().await {
        found.push(ended.map_err(Error::permanent)?);
        if found.len() % PROGRESS_EVERY == 0 {
            log::say(format!("  {} of {total}", found.len()));
        }
    }
    found.sort_by(|(a, _), (b, _)| a.id.cmp(&b.id));
    Ok(found)
}

impl EvidenceReader {
    async fn examine(&self, instance: &mut Instance) -> Evidence {
        let (mut finding, mut notes) = (Evidence::Missing, Vec::new());
        let given = [
            self.sources.report.as_ref().map(|_| EvidenceSource::Report),
            self.sources.log_group.as_ref().map(|_| EvidenceSource::LogGroup),
            Some(EvidenceSource::Console),
        ];
        let mut older = None;
        for source in given.into_iter().flatten() {
            let noun = source.noun();
            let reading = match self.read(source, &instance.id).await {
                Ok(Some((ConsoleReading::Failure(cause) | ConsoleReading::Hint(cause), time)))
                    if is_before(time, self.since) =>
                {
                    older.get_or_insert((source, cause));
                    continue;
                }
                reading => reading.map(|dated| dated.map(|(reading, _)| reading)),
            };
            match reading {
                Ok(Some(ConsoleReading::Failure(cause))) => {
                    instance.source = Some(source);
                    return Evidence::Cause(cause);
                }
                Ok(Some(_)) if matches!(finding, Evidence::Cause(_)) => {}
                // Many healthy boots print a line that looks like an error. An unfinished step is better evidence.
                Ok(Some(ConsoleReading::Hint(cause))) if instance.state != State::Launched || cause.step.is_some() => {
                    (finding, instance.source) = (Evidence::Cause(cause), Some(source));
                }
                Ok(Some(_)) => {
                    finding = Evidence::NoFailure;
                    notes.push(format!("its {noun} shows no failure"));
                }
                Ok(None) if source != EvidenceSource::Console => notes.push(format!("it has no {noun}")),
                Ok(None) if !is_instance_id(&instance.id) => notes.push("the signal's id is no instance id".to_owned()),
                Ok(None) => notes.push("EC2 has no console output for it".to_owned()),
                Err(error) => {
                    if error.cause == http::Cause::Unreachable {
                        threads::lock(&self.unreachable).insert(source);
                    }
                    self.search.warn(&format!("a {noun}"), &error);
                    notes.push(format!("its {noun} could not be read"));
                }
            }
        }
        if !matches!(finding, Evidence::Cause(_)) {
            if let Some((source, cause)) = older {
                instance.notes.push(format!(
                    "its {} is older than the operation, so this may be an earlier failure",
                    source.noun()
                ));
                (finding, instance.source) = (Evidence::Cause(cause), Some(source));
            }
            instance.notes.extend(notes);
        }
        finding
    }

    /// `None` if the source has nothing for this instance.
    async fn read(&self, source: EvidenceSource, id: &str) -> Result<Option<Dated>> {
        if threads::lock(&self.unreachable).contains(&source) {
            return Err(Error::permanent("the service cannot be reached"));
        }
        let aws = &self.search.aws;
        match (source, &self.sources.report, &self.sources.log_group) {
            (EvidenceSource::Report, Some((bucket, prefix)), _) => {
                from_report(aws, bucket, &format!("{prefix}{id}/")).await
            }
            (EvidenceSource::LogGroup, _, Some(group)) => from_stream(aws, &logs::Stream { group, name: id }).await,
            (EvidenceSource::Console, ..) if is_instance_id(id) => {
                Ok(from_console(aws, id).await?.map(|reading| (reading, None)))
            }
            _ => Ok(None),
        }
    }
}

fn is_before(second: Option<i64>, since: Option<Timestamp>) -> bool {
    second.zip(since).is_some_and(|(second, since)| second < since.as_second())
}

async fn from_report(aws: &Aws, bucket: &str, prefix: &str) -> Result<Option<Dated>> {
    let keys = read_pages("the list of reports", |token| s3::list(aws, bucket, prefix, token), |_| false).await?;
    // A report is named after the start of its run.
    let Some(key) = keys.iter().filter(|key| key.ends_with(".json")).max() else { return Ok(None) };
    let json = retrying("the report", RetryLimit::Short, || s3::get(aws, bucket, key)).await?;
    let report = Report::parse(&json).map_err(|why| Error::permanent(why).during(format!("s3://{bucket}/{key}")))?;
    let started = report.started.parse::<Timestamp>().ok();
    let ended = started.map(|time| time.as_second().saturating_add(report.seconds.ceil() as i64));
    let reading = match report.cause() {
        Some(cause) if report.failure.is_some() => ConsoleReading::Failure(cause),
        Some(cause) => ConsoleReading::Hint(cause),
        None => ConsoleReading::Nothing,
    };
    Ok(Some((reading, ended)))
}

async fn from_stream(aws: &Aws, stream: &logs::Stream<'_>) -> Result<Option<Dated>> {
    let mut count = 0;
    let is_enough = |event: &logs::Event| {
        count += 1;
        count >= MOST_EVENTS || Marker::from_line(&event.message).is_some()
    };
    let events = match read_pages("the log stream", |token| stream.read_back(aws, token), is_enough).await {
        Err(error) if error.code == logs::NOT_FOUND => return Ok(None),
        events => events?,
    };
    let time = events.first().and_then(|newest| i64::try_from(newest.timestamp / 1000).ok());
    let mut lines: Vec<_> = events.into_iter().rev().map(|event| event.message).collect();
    let Some(first) = lines.first() else { return Ok(None) };
    let step = match Marker::from_line(first) {
        Some(Marker::Failed(cause)) => return Ok(Some((ConsoleReading::Failure(cause), time))),
        Some(Marker::Suspended(cause)) => return Ok(Some((ConsoleReading::Hint(cause), time))),
        Some(Marker::Succeeded) => return Ok(Some((ConsoleReading::Nothing, time))),
        Some(Marker::Running { step }) => {
            lines.remove(0);
            step
        }
        None => None,
    };
    let message = format!("{} had not finished when the log ended", step.as_deref().unwrap_or("the run"));
    Ok(Some((
        ConsoleReading::Hint(FailureCause { step, exit_code: None, message, output: log::excerpt(&lines) }),
        time,
    )))
}

/// Reads both copies of the console, since either may be the only one that has the failure.
async fn from_console(aws: &Aws, id: &str) -> Result<Option<ConsoleReading>> {
    let mut best = None;
    for copy in [ConsoleCopy::Latest, ConsoleCopy::Posted] {
        let text = match retrying("the console", RetryLimit::Short, || ec2::console_output(aws, id, copy)).await {
            Ok(text) => text,
            Err(error) if error.code == ec2::NO_SUCH_INSTANCE => break,
            // Instances on Xen refuse the request for the latest copy.
            Err(error)
                if copy == ConsoleCopy::Latest && error.cause == http::Cause::Final && error.status == Some(400) =>
            {
                continue;
            }
            Err(_) if best.is_some() => break,
            Err(error) => return Err(error),
        };
        match console::read(&text) {
            _ if text.trim().is_empty() => {}
            failure @ ConsoleReading::Failure(_) => return Ok(Some(failure)),
            reading if matches!(best, None | Some(ConsoleReading::Nothing)) => best = Some(reading),
            _ => {}
        }
    }
    Ok(best)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evidence_is_old_only_if_both_times_are_known() {
        let since = Timestamp::from_second(100).ok();
        assert!(is_before(Some(99), since));
        assert!(!is_before(Some(100), since) && !is_before(None, since) && !is_before(Some(99), None));
    }
}
