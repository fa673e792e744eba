//! `cfn-boot rehearse`.

use std::fs;
use std::io::Read;
use std::path::Path;

use crate::cli::flags::from::read_document;
use crate::cli::flags::given;
use crate::cli::flags::rehearse::RehearseFlags;
use cfn_boot_agent::host::fork;
use cfn_boot_analysis::versions::Selections;
use cfn_boot_rehearse::{
    ContainerImage, FakeStack, Forecast, NetworkMode, Rehearsal, RehearsalOptions, Scenario, StackUpdate, Stubs,
    impossible_values, invent_values, unused_values,
};
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::origin::{CDK_SUFFIX, Finder, Found, Input, InputFile, Needed, Origin, Selection, Text, locate};
use cfn_boot_runtime::{Failure, Result, log};
use cfn_boot_template::model::Location;
use cfn_boot_template::{INIT_KEY, Inputs};
use cfn_boot_tools::predict::Secrecy;
use cfn_boot_tools::update::{self, Reach, Route, Version};

/// For a stack that neither `--stack` nor CDK names.
const STACK_NAME: &str = "rehearsal";
const NOT_RUN_AGAIN: &str = "an update does not run user data again, so rehearse it without --from";

pub fn main(mut flags: RehearseFlags) -> Result<u8> {
    take_file_after_dashes(&mut flags)?;
    flags.source.require_named()?;
    // Output is then written without threads, and a process with threads cannot enter a namespace.
    log::wait_for_readers();
    let mut stubs = Stubs::read(&flags.stub)?;
    for place in [&mut flags.source.file, &mut flags.from.from].into_iter().flatten().filter(|place| *place != "-") {
        if let Location::Local(template) = locate(place, given(&flags.source.stack).as_deref())? {
            stubs.add_assets(&template);
            *place = template.to_string_lossy().into_owned();
        }
    }
    flags.source = flags.project.apply(&flags.source)?;
    // Fetching a document starts threads too.
    let (scenario, update) = fork::ask(|| read(&flags, &stubs))?;
    let image = flags.image.map(|image| ContainerImage::get(&image, flags.offline, flags.timeout)).transpose()?;
    let options = RehearsalOptions {
        root: image.as_ref().map_or(flags.root, |image| image.root.clone()),
        image,
        network: match (flags.offline, flags.host_network) {
            (true, _) => NetworkMode::Offline,
            (_, true) => NetworkMode::Host,
            _ => NetworkMode::Own,
        },
        access: flags.source.aws.access(),
        reads_aws: flags.read_aws,
        boots_systemd: flags.systemd,
        fakes: flags.fake,
        skip: flags.skip,
        timeout: flags.timeout,
        grace: flags.grace,
        is_strict: flags.strict,
        ignored: flags.source.ignored,
        test: flags.command,
        opens_shell: flags.shell,
        prints_json: flags.json,
    };
    Rehearsal::new(scenario, update, stubs, options)?.run()
}

/// In `rehearse -- FILE`, the dashes only end the flags. With `--stack` or `--resource`, a program is a COMMAND.
fn take_file_after_dashes(flags: &mut RehearseFlags) -> Result<()> {
    let is_document = |word: &str| match Location::parse(word) {
        Ok(Location::Local(path)) => word == "-" || (path.is_file() && !is_program(&path)),
        other => other.is_ok(),
    };
    let is_file = match (&flags.command[..], flags.source.origin()?) {
        ([_], Origin::Automatic) => true,
        ([word], Origin::Stack) => is_document(word),
        _ => false,
    };
    if is_file {
        flags.source.file = flags.command.pop();
    }
    Ok(())
}

fn is_program(path: &Path) -> bool {
    let mut start = [0; 2];
    fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && [b"#!", b"\x7fE"].contains(&&start)
}

/// The boot, and with `--from` the update that follows it.
fn read(flags: &RehearseFlags, stubs: &Stubs) -> Result<(Scenario, Option<StackUpdate>)> {
    let source = &flags.source;
    let (aws, mut selection) = (Aws::for_query(None, source.aws.access()), source.selection()?);
    let Some(file) = &source.file else {
        let stack = FakeStack::new(&mut selection.inputs, STACK_NAME, "");
        let found = Finder::new(&aws, given(&source.stack).as_deref(), &selection).find(&source.origin()?)?;
        return Ok((Scenario::of_steps(&found, &selection, stack)?, None));
    };
    let stack_name = file.rsplit('/').next().and_then(|name| name.strip_suffix(CDK_SUFFIX)).unwrap_or(STACK_NAME);
    let old = flags.from.read(source, &aws)?;
    let (name, bytes) = read_document(file, source, &aws)?;
    let needed = if flags.full { Needed::UserData } else { Needed::Steps };
    let choose = |name, bytes, selection: &mut Selection| {
        let file = InputFile::choose(name, bytes, selection, needed)?;
        Ok::<_, Failure>(if flags.show_sensitive { file.unmarked() } else { file })
    };
    let old = old.map(|(name, bytes)| choose(name, bytes, &mut selection.clone())).transpose()?;
    let file = choose(name, bytes, &mut selection)?;
    let objects = file.terraform.iter().flat_map(|resource| &resource.objects).map(|(_, object)| object);
    if old
        .iter()
        .chain([&file])
        .chain(objects)
        .flat_map(|version| &version.terraform)
        .any(|resource| resource.is_sensitive())
    {
        log::say("note: Terraform marks its text as sensitive, so its words are masked; --show-sensitive shows them");
    }
    let roots = Vec::from_iter(old.iter().chain([&file]).filter_map(|version| version.text().ok()?.root().ok()));
    // A project's defaults are for all of its templates.
    let unused =
        unused_values(&roots, selection.inputs.keys().filter(|name| !source.values.defaults.contains_key(*name)));
    let boot = |file, selection| {
        let mut scenario = boot(file, selection, stack_name, flags.full, stubs)?;
        scenario.warnings.extend(unused.clone());
        Ok::<_, Failure>(scenario)
    };
    let Some(old_file) = old else { return Ok((boot(&file, selection)?, None)) };

    let (old_name, name) = (old_file.name.clone(), file.name.clone());
    let (old, new) = (text_to_update(&old_file)?, text_to_update(&file)?);
    let selections = Selections::new(&old, &new, &selection, &flags.from.inputs()?);
    let Some(mut for_old) = selections.old else {
        let resource = selections.new.resource.unwrap_or_default();
        return Err(Failure::new(format!("{old_name} has no {resource}, so there is no instance to update"))
            .advise("rehearse it without --from"));
    };
    let mut for_new = selections.new;
    let (mut warnings, mut forecast) = (Vec::new(), Forecast::default());
    // Whatever keeps the two from being compared is reported when they are read for the rehearsal.
    if let Ok((predicted, boot_sets)) = predict([(&old, &for_old), (&new, &for_new)]) {
        (forecast, warnings) = forecast_of(&predicted.reach);
        (for_old.config_sets, for_new.config_sets) = (boot_sets, predicted.config_sets);
    }
    let first = boot(&old_file, for_old).map_err(|failure| failure.during("--from"))?;
    let (stack, impossible) = make_up_stack(Some(&new), &mut for_new, stack_name, &first.stack.invented);
    warnings.extend(impossible);
    let may_have_no_steps = flags.full && has_user_data_alone(&new);
    let found = load(new, &for_new, NOT_RUN_AGAIN)?;
    let scenario = if may_have_no_steps && found.require_metadata().is_err() {
        warnings.push(format!(
            "{name} has only user data, so the update ran nothing, and only new instances get a change; rehearse their boot without --from"
        ));
        Scenario { applied: Vec::new(), ..Scenario::of_user_data(&file, &for_new, stack, stubs)? }
    } else {
        Scenario::of_update(&found, &for_new, stack)?
    };
    Ok((first, Some(StackUpdate { old_name, new_name: name, scenario, warnings, forecast })))
}

/// The document that has the steps of one version.
fn text_to_update(file: &InputFile) -> Result<Text> {
    if !is_script(file) {
        return file.text();
    }
    let subject = file.terraform.as_ref().map_or(&*file.name, |resource| resource.address());
    let failure = Failure::new(format!("{subject} is user data with no {INIT_KEY}"));
    Err(match file.terraform.iter().flat_map(|resource| &resource.objects).next() {
        Some((object, _)) => failure.advise(format!("{NOT_RUN_AGAIN}, or without --full for the steps of {object}")),
        None => failure.advise(NOT_RUN_AGAIN),
    })
}

/// Whether it is user data that has no steps.
fn is_script(file: &InputFile) -> bool {
    matches!(file.read(), Ok(Input::UserData(read)) if !read.has_document())
}

/// What `plan --from` says of the update, and the config sets of the old version's boot.
fn predict([(old, for_old), (new, for_new)]: [(&Text, &Selection); 2]) -> Result<(update::Update, Vec<String>)> {
    let (old_loaded, new_loaded) = (old.load(for_old)?, new.load(for_new)?);
    let old = Version::new(old, for_old, Some(&old_loaded))?;
    let new = Version::new(new, for_new, Some(&new_loaded))?;
    let secrecy = Secrecy::hiding(&old.secrets().into_iter().chain(new.secrets()).collect());
    Ok((update::Update::new(&old, &new, &for_new.config_sets, &secrecy), old.boot_sets()))
}

/// With the warnings that go with it.
fn forecast_of(reach: &[Reach]) -> (Forecast, Vec<String>) {
    let doubts: Vec<_> = reach.iter().filter_map(doubt_about).collect();
    let changing = || reach.iter().filter(|it| it.resource.is_some() && it.route != Route::Unchanged);
    let needs_hook = |it: &Reach| it.route == Route::CfnHup || (it.route == Route::Unknown && !it.has_new_properties);
    if !doubts.is_empty() && changing().all(|it| it.route == Route::Never) {
        return (Forecast::Never(doubts.join("\n  ")), Vec::new());
    }
    (if changing().any(needs_hook) { Forecast::OnlyByHook } else { Forecast::NoHookNeeded }, doubts)
}

/// `None` if running instances are updated in the way that is rehearsed.
fn doubt_about(reach: &Reach) -> Option<String> {
    let fate = match reach.route {
        Route::Replacement => "are replaced, and not updated",
        Route::Removed => "are removed, and not updated",
        Route::Never => "never get this change",
        Route::Unknown => "may not get this change",
        Route::CfnHup | Route::Unchanged | Route::New => return None,
    };
    Some(format!("running instances of {} {fate}: {}", reach.resource.as_ref()?, reach.reasons.join("; ")))
}

fn boot(
    file: &InputFile,
    mut selection: Selection,
    stack_name: &str,
    is_full: bool,
    stubs: &Stubs,
) -> Result<Scenario> {
    let text = file.text();
    let (stack, warnings) = make_up_stack(text.as_ref().ok(), &mut selection, stack_name, &Inputs::new());
    // Such user data has no steps, so running it is the only way to rehearse it.
    let scenario = if is_full || (text.is_err() && is_script(file)) {
        Scenario::of_user_data(file, &selection, stack, stubs)?
    } else {
        Scenario::of_steps(&load(text?, &selection, "--full runs user data")?, &selection, stack)?
    };
    Ok(Scenario { warnings, ..scenario })
}

/// Adds the values that a rehearsal makes up to `selection`, and warns of impossible ones. `earlier` are those of the old version.
fn make_up_stack(
    text: Option<&Text>,
    selection: &mut Selection,
    name: &str,
    earlier: &Inputs,
) -> (FakeStack, Vec<String>) {
    let mut stack = FakeStack::new(&mut selection.inputs, name, text.map_or("", |text| &text.source));
    let Some(root) = text.and_then(|text| text.root().ok()) else { return (stack, Vec::new()) };
    stack.invented = invent_values(&mut selection.inputs, &root, earlier);
    let warnings = impossible_values(root, &selection.inputs, &stack.invented);
    (stack, warnings)
}

fn has_user_data_alone(text: &Text) -> bool {
    !text.source.contains(INIT_KEY) && text.source.contains("UserData")
}

/// `advice` is for a template that has user data, and no metadata.
fn load(text: Text, selection: &Selection, advice: &str) -> Result<Found> {
    let advised = |failure: Failure| if has_user_data_alone(&text) { failure.advise(advice) } else { failure };
    Ok(Found { loaded: text.load(selection).map_err(advised)?, text: Some(text), described: None })
}
