//! `cfn-boot plan NEW --from OLD`.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::json;

use super::PlanFlags;
use super::view::{View, findings_of, split_errors};
use crate::cli::flags::from::read_document;
use crate::cli::style::{self, paint};
use cfn_boot_analysis::calls::other_config_sets;
use cfn_boot_analysis::versions::Selections;
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::origin::{Found, InputFile, Needed, Selection};
use cfn_boot_runtime::{Failure, Result, exit, log};
use cfn_boot_template::INIT_KEY;
use cfn_boot_template::plan::{self, Label};
use cfn_boot_tools::predict::Secrecy;
use cfn_boot_tools::update::{Route, Update, Version};

/// `old` is its name and its bytes.
pub fn main(old: (String, Vec<u8>), flags: &PlanFlags, aws: &Arc<Aws>) -> Result<u8> {
    let (from, output, source) = (&flags.from, &flags.output, &flags.project.apply(&flags.source)?);
    let on_changes = flags.exit_code.then_some(exit::HAS_CHANGES);
    let (name, bytes) = read_document(source.file.as_deref().unwrap_or_default(), source, aws)?;
    let mut given = source.selection()?;
    let old_text = InputFile::choose(old.0, old.1, &mut given.clone(), Needed::Steps)?.text()?;
    let new_text = InputFile::choose(name, bytes, &mut given, Needed::Steps)?.text()?;
    let selections = Selections::new(&old_text, &new_text, &given, &from.inputs()?);
    let loaded = new_text.load(&selections.new)?;
    let old_loaded = selections.old.as_ref().map(|selection| old_text.load(selection)).transpose()?;
    if old_loaded.as_ref().is_some_and(|old| old.resource.is_none() && old.resolved.metadata.get(INIT_KEY).is_none()) {
        return Err(Failure::new(format!("{} is not a template, and it has no {INIT_KEY}", old_text.name)));
    }
    let found = Found { text: Some(new_text), loaded, described: None };
    found.require_metadata()?;
    let Found { text: Some(new_text), loaded, .. } = &found else { return Ok(exit::FAILURE) };

    let without_resource = Selection { inputs: selections.old_inputs, ..Selection::default() };
    let old = Version::new(&old_text, selections.old.as_ref().unwrap_or(&without_resource), old_loaded.as_ref())?;
    let new = Version::new(new_text, &selections.new, Some(loaded))?;
    let secrets = old.secrets().into_iter().chain(new.secrets()).collect();
    let secrecy = if output.show_secrets { Secrecy::Open } else { Secrecy::hiding(&secrets) };
    secrets.iter().for_each(|secret| log::hide(secret));
    let mut update = Update::new(&old, &new, &given.config_sets, &secrecy);
    update.reach.iter_mut().flat_map(|reach| &mut reach.reasons).for_each(|reason| *reason = secrecy.apply(reason));
    update.assumed = update.assumed.iter().map(|name| secrecy.apply(name)).collect();

    let findings = findings_of(&found, plan::build(&loaded.resolved, &update.config_sets), &source.ignored, &secrecy);
    let (errors, others) = split_errors(&findings);
    let predictions = if errors.is_empty() { &update.predictions[..] } else { &[] };
    let view = View { found: &found, plan: &update.plan, predictions, secrecy: &secrecy };
    for label in update.dropped.iter_mut().chain(&mut update.not_applied) {
        label.name = view.shown(&label.name).into();
    }
    for error in &update.old_errors {
        let error = secrecy.apply(&old_text.describe(error));
        log::say(format!("note: the old version would not have booted, so its instances may differ: {error}"));
    }
    if output.json {
        let mut json = view.json("old", &findings);
        json["from"] =
            json!({"file": old_text.name, "resource": old_loaded.as_ref().and_then(|old| old.resource.as_ref())});
        json["config_sets"] = json!(update.config_sets);
        json["reach"] = json!(update.reach);
        json["dropped"] = json!(update.dropped);
        json["not_applied"] = json!(update.not_applied);
        json["assumed"] = json!(update.assumed);
        log::print(format!("{json:#}\n"));
    } else if errors.is_empty() {
        let heading = view.heading(&update.config_sets, &format!(", from {}", old_text.name));
        let (steps, findings) = (view.steps(), view.findings(&others));
        style::print(&[heading, steps, lists(&update), findings, view.summary(), reach(&update)].concat());
    }
    errors.iter().for_each(|error| log::say(found.describe(error)));
    // For a template, the steps above are already those that its user data or cfn-hup runs.
    if let Some(sets) = loaded.resource.is_none().then(|| other_config_sets(&found)).flatten() {
        log::say(format!("note: user data runs other config sets than these; -c {sets} shows them"));
    }
    Ok(if errors.is_empty() { on_changes.filter(|_| update.has_changes).unwrap_or(0) } else { exit::FAILURE })
}

fn lists(update: &Update) -> String {
    let list = |title: &str, mark: char, labels: &[Label]| {
        let mut out = format!("\n{}\n", paint(style::BOLD, title));
        for Label { config, section, name } in labels {
            _ = writeln!(out, "  {}", paint(style::RED, &format!("{mark} {config}: {} {name}", section.noun())));
        }
        if labels.is_empty() { String::new() } else { out }
    };
    list("Dropped; nothing removes or undoes these on an instance that keeps running:", '-', &update.dropped)
        + &list("Changed, but not in this config set; only new instances get these:", '!', &update.not_applied)
}

fn reach(update: &Update) -> String {
    let mut out = String::new();
    for reach in &update.reach {
        let (colour, verdict, steps) = match reach.route {
            Route::Replacement => (style::YELLOW, "are replaced", Some("new instances run every step from the start")),
            Route::CfnHup => (style::GREEN, "get the change from cfn-hup", None),
            Route::Never => {
                (style::RED, "never get the change", Some("the steps above are what a manual run would do"))
            }
            Route::Unknown => (style::MAGENTA, "may or may not get the change; it is not known", None),
            Route::Unchanged => (style::FAINT, "are configured the same in both versions", None),
            Route::New => (style::FAINT, "do not exist yet, as the resource is new", None),
            Route::Removed => (style::RED, "are removed from the stack", None),
        };
        let of = reach.resource.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
        _ = writeln!(out, "\n{}", paint(colour, &format!("Running instances{of} {verdict}.")));
        for reason in reach.reasons.iter().map(String::as_str).chain(steps) {
            _ = writeln!(out, "  {}", paint(style::PLAIN, reason));
        }
    }
    if !update.assumed.is_empty() {
        let names = Vec::from_iter(update.assumed.iter().map(String::as_str)).join(", ");
        let note = format!("This assumes that these keep their values: {names}. If not, pass -p and --from-parameter.");
        _ = writeln!(out, "\n{}", paint(style::PLAIN, &note));
    }
    out
}
