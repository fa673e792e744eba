//! What an update does to the instances that an earlier version of the template configured. It reads the two versions
//! and nothing else.

mod fleet;
mod properties;
mod reach;
mod replacement;
mod steps;
mod values;

use std::collections::BTreeSet;
use std::sync::Arc;

use self::fleet::Fleet;
pub use self::reach::{Reach, Route};
use self::steps::OldSteps;
use self::values::{Comparison, Difference};
use crate::predict::{Prediction, Secrecy};
use cfn_boot_runtime::origin::{Loaded, Selection, TerraformResource, Text, UserDataChange};
use cfn_boot_runtime::{Result, log};
use cfn_boot_template::plan::{self, Built, Label, Plan};
use cfn_boot_template::{Document, Finding, INIT_KEY, Node, UNKNOWN_MARK};

pub struct Version<'a> {
    /// The whole file, even if the steps are in a document in its user data.
    template: Document,
    resource: Option<String>,
    /// `None` if this version does not have the resource.
    loaded: Option<&'a Loaded>,
    fleets: Vec<Fleet>,
    terraform: Option<Arc<TerraformResource>>,
}

impl<'a> Version<'a> {
    pub fn new(text: &Text, selection: &Selection, loaded: Option<&'a Loaded>) -> Result<Self> {
        let template = text.root().and_then(|root| Document::new(root, selection.inputs.clone()));
        let template = template.map_err(|finding| text.failure(&finding))?;
        let resource = loaded.and_then(|loaded| loaded.resource.clone().or(selection.resource.clone()));
        let fleets = resource.as_ref().map(|name| fleet::fleets(&template, name)).unwrap_or_default();
        Ok(Self { template, resource, loaded, fleets, terraform: text.terraform.clone() })
    }

    /// The values of `NoEcho` parameters, and the placeholders of those that have none.
    pub fn secrets(&self) -> BTreeSet<String> {
        let placeholders =
            self.template.no_echo_parameters().map(|parameter| format!("{UNKNOWN_MARK}{}>", parameter.key));
        let used = self.loaded.into_iter().flat_map(|loaded| loaded.resolved.secrets.iter().cloned());
        used.chain(self.template.no_echo_values()).chain(placeholders).collect()
    }

    fn metadata(&self) -> Option<&Node> {
        let (loaded, document) = (self.loaded?, self.loaded?.document.as_ref()?);
        document.written_metadata(loaded.resource.as_ref().and_then(|name| document.resource(name)))
    }

    /// What a first boot applies: the sets that user data names, or else the selected ones.
    pub fn boot_sets(&self) -> Vec<String> {
        let mut named = self.fleets.iter().map(|fleet| &fleet.setup.config_sets).filter(|sets| !sets.is_empty());
        named.next().or(self.loaded.map(|loaded| &loaded.config_sets)).cloned().unwrap_or_default()
    }

    fn build(&self, sets: &[String]) -> Built {
        let Some(loaded) = self.loaded else {
            return Built { plan: Plan::default(), findings: Vec::new(), configs: Default::default() };
        };
        let mut built = plan::build(&loaded.resolved, sets);
        steps::identify_assets(&mut built.plan);
        cfn_boot_runtime::secrets::hide_in_plan(&built.plan);
        built
    }

    /// The steps of several runs, one after the other.
    fn runs(&self, runs: &[&[String]]) -> Plan {
        let steps = runs.iter().flat_map(|sets| self.build(sets).plan.steps).collect();
        Plan { steps, authentication: Vec::new() }
    }
}

pub struct Update {
    pub reach: Vec<Reach>,
    /// Those that the steps are for: the chosen ones, or cfn-hup's, or those of a first boot.
    pub config_sets: Vec<String>,
    pub plan: Plan,
    pub predictions: Vec<Prediction>,
    /// Entries of the old version that the new one lacks. Nothing removes what they made.
    pub dropped: Vec<Label>,
    /// Changed steps of a first boot that are not in `config_sets`.
    pub not_applied: Vec<Label>,
    /// Values that are not known, and are taken to stay as they are.
    pub assumed: BTreeSet<String>,
    /// What would have stopped a boot of the old version.
    pub old_errors: Vec<Finding>,
    /// Whether anything differs, as opposed to running again.
    pub has_changes: bool,
}

impl Update {
    /// `chosen` are the config sets from the command line.
    pub fn new(old: &Version, new: &Version, chosen: &[String], secrecy: &Secrecy) -> Self {
        let comparison = Comparison::new(&old.template, &new.template);
        let difference = comparison.between((old.metadata(), &[INIT_KEY]), (new.metadata(), &[INIT_KEY]));
        let mut reach = reach_of(&comparison, &difference, old, new);
        let user_data = UserDataChange::between(old.terraform.as_deref(), new.terraform.as_deref());
        let doubt = match user_data {
            UserDataChange::Same => None,
            UserDataChange::Changed => Some("the user data differs; terraform plan shows whether they are replaced"),
            UserDataChange::Unknown => Some("the user data that applies this metadata is not known, and may differ"),
        };
        if let Some(doubt) = doubt {
            for each in reach.iter_mut().filter(|each| matches!(each.route, Route::Unchanged | Route::Unknown)) {
                each.route = Route::Unknown;
                each.reasons.push(doubt.to_owned());
            }
        }
        let (old_sets, new_sets) = (old.boot_sets(), new.boot_sets());
        let by_hook = reach.iter().map(|each| &each.config_sets).find(|sets| !sets.is_empty()).cloned();
        let by_hook = by_hook.unwrap_or(new_sets.clone());
        let config_sets = if chosen.is_empty() { by_hook.clone() } else { chosen.to_vec() };

        let Built { plan: old_boot, findings: mut old_errors, .. } = old.build(&old_sets);
        old_errors.retain(Finding::is_error);
        let (applied, known) = (applied_by(old, &old_sets), old.runs(&[&old_sets, &config_sets]));
        let metadata = [old.metadata(), new.metadata()];
        let baseline = OldSteps::new(&comparison, metadata, &applied, &known);
        let shown = baseline.compare(new.build(&config_sets).plan, secrecy);
        let other_boot = (config_sets != new_sets).then(|| baseline.compare(new.build(&new_sets).plan, secrecy));
        let boot = other_boot.as_ref().unwrap_or(&shown);
        let not_applied = steps::outside(&boot.changed, &shown.plan);
        let dropped = steps::dropped(&known, &new.runs(&[&new_sets, &config_sets]));

        // The verdict is about the hook's own sets, whichever are shown.
        let of_hook = (by_hook != config_sets).then(|| {
            let known = old.runs(&[&old_sets, &by_hook]);
            OldSteps::new(&comparison, metadata, &applied, &known).compare(new.build(&by_hook).plan, secrecy)
        });
        let of_hook = of_hook.as_ref().unwrap_or(&shown);
        let missed = steps::outside(&boot.changed, &of_hook.plan).len();
        for each in reach.iter_mut().filter(|each| !by_hook.is_empty() && each.config_sets == by_hook) {
            match (of_hook.changed.is_empty(), missed) {
                (true, 0) if !dropped.is_empty() => {
                    each.misses_change("entries were only removed, and removing an entry undoes nothing")
                }
                (_, 0) => {}
                (true, _) => each.misses_change("none of the changed steps is in that config set"),
                (false, _) => {
                    each.reasons.push(format!("that set leaves out {}", log::counted(missed, "changed step")))
                }
            }
        }
        let is_relaunched = |each: &Reach| matches!(each.route, Route::Replacement | Route::New | Route::Removed);
        let has_changes = [&shown.changed, &not_applied, &dropped].iter().any(|labels| !labels.is_empty())
            || matches!(difference, Difference::Possible(_))
            || user_data == UserDataChange::Changed
            || steps::is_reordered(&old_boot, &boot.plan)
            || reach.iter().any(|each| is_relaunched(each) || each.has_new_properties);
        let (plan, predictions, assumed) = (shown.plan, shown.predictions, comparison.assumed.take());
        Self { reach, config_sets, plan, predictions, dropped, not_applied, assumed, old_errors, has_changes }
    }
}

/// The first boot, and the hooks that cfn-hup runs on its first poll.
fn applied_by(old: &Version, boot_sets: &[String]) -> Plan {
    let hooks = old.fleets.iter().take(1).flat_map(|fleet| &fleet.setup.hooks);
    let at_first_poll = hooks.filter(|hook| hook.triggers.iter().any(|trigger| trigger == "post.add"));
    let mut runs = fleet::sets_run_by(at_first_poll);
    // Each plan reads all config sets again, so the hooks share one. A hook whose set is missing applies nothing.
    if let Some(sets) = old.loaded.and_then(|loaded| loaded.resolved.metadata.at(&[INIT_KEY, plan::SETS_KEY])) {
        let sets = sets.by_key();
        runs.retain(|run| run.iter().all(|set| sets.contains_key(set.as_str())));
    } else {
        runs.retain(|run| run.iter().all(|set| set == plan::DEFAULT_SET));
    }
    if runs.is_empty() { old.runs(&[boot_sets]) } else { old.runs(&[boot_sets, &runs.concat()]) }
}

fn reach_of(comparison: &Comparison, difference: &Difference, old: &Version, new: &Version) -> Vec<Reach> {
    let without_fleet = |reason: &str| match difference.is_none() {
        true => vec![Reach::new(None, Route::Unchanged, [])],
        false => vec![Reach::new(None, Route::Unknown, [reason.to_owned()])],
    };
    if !old.template.is_template() || !new.template.is_template() {
        return without_fleet("a metadata document does not say how instances are launched; compare whole templates");
    }
    let is_in_user_data = new.resource.is_some() && new.loaded.is_some_and(|loaded| loaded.resource.is_none());
    let steps = if is_in_user_data { reach::Steps::InUserData } else { reach::Steps::InMetadata(difference.clone()) };
    let mut all = reach::of_fleets(comparison, &old.fleets, &new.fleets, &steps);
    for each in all.iter_mut().filter(|each| !each.config_sets.is_empty()) {
        if new.build(&each.config_sets).plan.steps.is_empty() {
            each.misses_change("the new version lacks that config set, or has no steps in it");
            each.config_sets.clear();
        }
    }
    if all.is_empty() { without_fleet("the template deploys no instance with this metadata") } else { all }
}
