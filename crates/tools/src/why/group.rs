//! Finds instances in the activities of an Auto Scaling group, which remain after the instances are gone.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::operation::GroupLead;
use super::{Instance, Investigation, Leads, State, instance_id_in, read_pages};
use cfn_boot_runtime::aws::history::{self, Activity};
use cfn_boot_runtime::http::{self, Error, Result, RetryLimit};
use cfn_boot_runtime::log;

/// For `--group`: how far back from the newest activity to look.
const PERIOD_SECONDS: i64 = 6 * 3600;

/// Adds the instance of a launch. A launch that got no instance is a failure of the group itself.
fn add_activity(activity: &Activity, leads: &mut Leads, resource: &str, state: State) {
    match instance_id_in(&activity.description) {
        Some(id) => {
            let has_reason = activity.has_failed() && !activity.message.is_empty();
            let notes = Vec::from_iter(has_reason.then(|| activity.message.clone()));
            leads.add_instance(Instance { notes, ..Instance::new(id, resource, state) });
        }
        None if activity.has_failed() => leads.add_failure(resource, &activity.status, &activity.message),
        None => {}
    }
}

/// The launches of a stack's operation, except the instances that signalled SUCCESS.
pub(super) async fn add_launches(
    search: &Investigation,
    lead: &GroupLead,
    since: Timestamp,
    succeeded: &BTreeSet<&str>,
    leads: &mut Leads,
) -> Result<()> {
    for activity in read_activities(search, &lead.name, |activity| activity.time < since).await? {
        let is_in_operation = activity.time >= since && lead.until.is_none_or(|until| activity.time <= until);
        let has_succeeded = instance_id_in(&activity.description).is_some_and(|id| succeeded.contains(id));
        if activity.is_launch() && is_in_operation && !has_succeeded {
            add_activity(&activity, leads, &lead.resource, lead.state);
        }
    }
    Ok(())
}

/// A group with no stack. Without a lifecycle hook it is not told of a failed boot, so every instance is checked.
pub(super) async fn follow(search: &Investigation, group: &str, leads: &mut Leads) -> Result<()> {
    let mut newest = None;
    let mut is_old = |activity: &Activity| {
        let time = activity.time.as_second();
        *newest.get_or_insert(time) - time > PERIOD_SECONDS
    };
    let activities = read_activities(search, group, &mut is_old).await;
    let members = http::retrying("the group", RetryLimit::Short, || history::members(&search.aws, group)).await;
    let (activities, members) = match (activities, members) {
        (Err(error), Err(other)) => return Err(error.advise(other)),
        (Err(error), Ok(None)) => return Err(error),
        (Ok(activities), Ok(None)) if activities.is_empty() => {
            let region = search.aws.region().await?;
            return Err(Error::permanent(format!(
                "there is no such group; check the account, and the region ({region})"
            )));
        }
        (activities, members) => (
            activities.inspect_err(|error| search.warn("the group's activities", error)).unwrap_or_default(),
            members.inspect_err(|error| search.warn("the group's instances", error)).unwrap_or_default(),
        ),
    };
    for activity in activities.iter().filter(|activity| !is_old(activity)) {
        if activity.is_launch() {
            let state = match &*activity.status {
                _ if activity.has_failed() => State::Replaced,
                "MidLifecycleAction" => State::NotSignalledYet,
                _ => State::Launched,
            };
            add_activity(activity, leads, group, state);
        } else if let Some(id) = instance_id_in(&activity.description).filter(|_| activity.is_for_health()) {
            let notes = vec!["it failed a health check".to_owned()];
            leads.add_instance(Instance { notes, ..Instance::new(id, group, State::Replaced) });
        }
    }
    members.iter().flatten().for_each(|id| leads.add_instance(Instance::new(id, group, State::Launched)));
    Ok(())
}

async fn read_activities(
    search: &Investigation,
    group: &str,
    is_last: impl FnMut(&Activity) -> bool,
) -> Result<Vec<Activity>> {
    log::say(format!("reading the activities of {group}"));
    read_pages("the group's activities", |token| history::activities(&search.aws, group, token), is_last).await
}
