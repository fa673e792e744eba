//! `cfn-boot why`: finds the instances of a deployment that failed, and groups them by cause. It only reads.

mod evidence;
mod group;
mod operation;
mod stack;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde::Serialize;

use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::aws::ec2::{instance_id_in, is_instance_id};
use cfn_boot_runtime::aws::history::Page;
use cfn_boot_runtime::evidence::cause::{self, FailureCause};
use cfn_boot_runtime::http::{self, Error, Result, RetryLimit};
use cfn_boot_runtime::{log, threads};
pub use evidence::{EvidenceSource, Sources};

const VERSION: u32 = 1;

/// What `--json` prints. Fields may be added; none is removed or changes its meaning.
#[derive(Debug, Default, Serialize)]
pub struct Answer {
    version: u32,
    pub stack: Option<StackSummary>,
    pub group: Option<String>,
    /// What CloudFormation and Auto Scaling gave as reasons.
    pub failures: Vec<Reason>,
    /// The most common first.
    pub causes: Vec<SharedCause>,
    pub unknown: Vec<Instance>,
    /// Instances that were checked as a precaution, and show no failure.
    pub without_failure: Vec<Instance>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct StackSummary {
    pub name: String,
    pub id: String,
    pub status: String,
    /// When the last create or update began.
    pub started: String,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Reason {
    pub resource: String,
    pub status: String,
    pub reason: String,
}

#[derive(Debug, Serialize)]
pub struct SharedCause {
    /// As the first of the instances gave it.
    #[serde(flatten)]
    pub cause: FailureCause,
    pub instances: Vec<Instance>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Instance {
    /// A signal may carry another id than an instance's.
    pub id: String,
    /// `STACK/RESOURCE`, or the group's name.
    pub resource: String,
    pub state: State,
    pub source: Option<EvidenceSource>,
    /// What is known besides the cause, or why none was found.
    pub notes: Vec<String>,
}

/// Why an instance is checked, from the most certain reason to the least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    SignalledFailure,
    /// Auto Scaling abandoned its launch, or replaced it as unhealthy.
    Replaced,
    NeverSignalled,
    NotSignalledYet,
    /// A wait condition in its stack got no signal, and does not say from whom it expected one.
    MaybeSilent,
    /// Nothing says that it has failed.
    Launched,
}

impl Instance {
    fn new(id: &str, resource: &str, state: State) -> Self {
        Self { id: id.to_owned(), resource: resource.to_owned(), state, source: None, notes: Vec::new() }
    }
}

/// Where a search begins: the instances to check, and the reasons that AWS gave.
#[derive(Default)]
struct Leads {
    instances: BTreeMap<String, Instance>,
    failures: Vec<Reason>,
}

impl Leads {
    fn add_instance(&mut self, new: Instance) {
        if let Some(known) = self.instances.get_mut(&new.id) {
            known.state = known.state.min(new.state);
            known.notes.extend(new.notes.into_iter().filter(|note| !known.notes.contains(note)).collect::<Vec<_>>());
        } else {
            self.instances.insert(new.id.clone(), new);
        }
    }

    fn add_failure(&mut self, resource: &str, status: &str, reason: &str) {
        let pattern = cause::pattern_of(reason);
        if !self.failures.iter().any(|known| known.resource == resource && cause::pattern_of(&known.reason) == pattern)
        {
            let (resource, status, reason) = (resource.to_owned(), status.to_owned(), reason.to_owned());
            self.failures.push(Reason { resource, status, reason });
        }
    }
}

/// What all parts of a search share.
struct Investigation {
    aws: Arc<Aws>,
    /// By what could not be read and AWS's code, so that 50 refusals are one warning.
    warnings: Mutex<BTreeMap<(String, String), String>>,
}

impl Investigation {
    fn warn(&self, what: &str, error: &Error) {
        let text = format!("cannot read {what}: {error}");
        threads::lock(&self.warnings).entry((what.to_owned(), error.code.clone())).or_insert(text);
    }
}

/// Fails only if neither the stack nor the group can be read.
pub async fn explain(aws: Arc<Aws>, stack: Option<&str>, group: Option<&str>, sources: Sources) -> Result<Answer> {
    let search = Arc::new(Investigation { aws, warnings: Mutex::default() });
    let mut answer = Answer { version: VERSION, ..Answer::default() };
    let (mut leads, mut errors) = (Leads::default(), Vec::new());
    if let Some(stack) = stack {
        match stack::follow(&search, stack, &mut leads).await {
            Ok(summary) => answer.stack = Some(summary),
            Err(error) => errors.push((format!("the events of {stack}"), error)),
        }
    }
    if let Some(group) = group {
        match group::follow(&search, group, &mut leads).await {
            Ok(()) => answer.group = Some(group.to_owned()),
            Err(error) => errors.push((format!("the group {group}"), error)),
        }
    }
    if answer.stack.is_none() && answer.group.is_none() {
        let messages: Vec<_> = errors.iter().map(|(what, error)| format!("cannot read {what}: {error}")).collect();
        return Err(Error::permanent(messages.join("\n")));
    }
    errors.iter().for_each(|(what, error)| search.warn(what, error));
    answer.failures = leads.failures;
    let since = answer.stack.as_ref().and_then(|stack| stack.started.parse().ok());
    for (instance, cause) in evidence::gather(&search, sources, since, leads.instances.into_values().collect()).await? {
        answer.add(instance, cause);
    }
    answer.causes.sort_by_key(|shared| std::cmp::Reverse(shared.instances.len()));
    answer.warnings = threads::lock(&search.warnings).values().cloned().collect();
    Ok(answer)
}

impl Answer {
    fn add(&mut self, instance: Instance, finding: evidence::Evidence) {
        match finding {
            evidence::Evidence::Cause(cause) => {
                let identity = cause.identity();
                match self.causes.iter_mut().find(|shared| shared.cause.identity() == identity) {
                    Some(shared) => shared.instances.push(instance),
                    None => self.causes.push(SharedCause { cause, instances: vec![instance] }),
                }
            }
            evidence::Evidence::NoFailure if instance.state == State::Launched => self.without_failure.push(instance),
            _ => self.unknown.push(instance),
        }
    }
}

/// Reads a list up to and including the first item that `is_last` accepts.
async fn read_pages<T, F: Future<Output = Result<Page<T>>>>(
    what: &str,
    read: impl Fn(Option<String>) -> F,
    mut is_last: impl FnMut(&T) -> bool,
) -> Result<Vec<T>> {
    const MOST_PAGES: usize = 200;
    let (mut items, mut token) = (Vec::new(), None);
    for _ in 0..MOST_PAGES {
        let page = http::retrying(what, RetryLimit::Short, || read(token.clone())).await?;
        for item in page.items {
            let ends = is_last(&item);
            items.push(item);
            if ends {
                return Ok(items);
            }
        }
        let Some(next) = page.next else { return Ok(items) };
        token = Some(next);
    }
    log::warn(format!("only the newest {MOST_PAGES} pages of {what} were read"));
    Ok(items)
}
