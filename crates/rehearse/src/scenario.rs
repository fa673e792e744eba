//! What there is to rehearse, read from a template before anything runs.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::shared::MetadataWarning;
use super::stack::{self, FakeResource, FakeStack};
use super::stubs::{self, Stubs};
use super::waiting::handle_url;
use super::wiring::matches_step;
use cfn_boot_agent::apply::{self, Caller};
use cfn_boot_analysis::calls::{Callers, TrailingCommand, choose_user_data, other_config_sets, trailing_command};
use cfn_boot_analysis::read::Waiter;
use cfn_boot_runtime::flags::{Call, Flag};
use cfn_boot_runtime::origin::user_data::{LARGEST_USER_DATA, calls, document_in};
use cfn_boot_runtime::origin::{Found, Input, InputFile, Selection, Text};
use cfn_boot_runtime::{Failure, Result, log};
use cfn_boot_template::model::Location;
use cfn_boot_template::{self as template, Document, Entry, INIT_KEY, JsonStyle, Node, plan};

#[derive(Serialize, Deserialize)]
pub struct Scenario {
    pub stack: FakeStack,
    pub work: Work,
    /// The metadata that the work applies, as JSON text.
    pub applied: Vec<String>,
    /// The same for the documents that user data has or names, as far as they are at hand.
    pub documents: Vec<String>,
    /// The objects of a Terraform plan that user data names, and that have no stub.
    pub objects: Vec<(Location, Vec<u8>)>,
    /// Those of `Work::Steps`. With user data, the agent in the sandbox finds them.
    pub metadata_warnings: Vec<MetadataWarning>,
    pub secrets: BTreeSet<String>,
    /// What is known to be left out.
    pub omitted: Vec<String>,
    pub warnings: Vec<String>,
    /// The stubs that dynamic references took.
    pub stubbed: Vec<Location>,
}

#[derive(Serialize, Deserialize)]
pub enum Work {
    /// The steps of the first of `applied`.
    Steps {
        config_sets: Vec<String>,
        command: Vec<String>,
        /// What applies them on an instance.
        caller: Caller,
    },
    UserData(Vec<u8>),
}

impl Scenario {
    fn new(stack: FakeStack, work: Work) -> Self {
        let (applied, secrets, omitted, warnings, stubbed) = Default::default();
        let (documents, objects, metadata_warnings) = Default::default();
        Self { stack, work, applied, documents, objects, metadata_warnings, secrets, omitted, warnings, stubbed }
    }

    pub fn of_steps(found: &Found, selection: &Selection, mut stack: FakeStack) -> Result<Self> {
        found.require_metadata()?;
        let loaded = &found.loaded;
        loaded.resolved.secrets.iter().for_each(|secret| log::hide(secret));
        let findings = plan::build(&loaded.resolved, &loaded.config_sets).findings;
        let is_missing = |rule| matches!(rule, template::Rule::UnknownValue | template::Rule::UndecidedCondition);
        let missing = findings.into_iter().filter(|finding| is_missing(finding.rule));
        require_none(missing.map(|finding| finding.message).collect())?;
        let may_be_run = |document| Callers::of(document).may_be_run(loaded.resource.as_deref());
        let caller = if loaded.document.as_ref().is_none_or(may_be_run) { Caller::Run } else { Caller::CfnInit };
        let mut metadata_warnings = Vec::new();
        apply::checked_plan(found, caller, &mut |it, line| metadata_warnings.push(MetadataWarning::new(it, &line)))
            .inspect_err(|_| metadata_warnings.iter().for_each(|warning| log::warn(&warning.line)))?;

        let metadata = loaded.resolved.metadata.to_json(JsonStyle::Verbatim);
        let (mut secrets, mut command, mut omitted) = (loaded.resolved.secrets.clone(), Vec::new(), Vec::new());
        secrets.extend(found.text.iter().flat_map(|text| &text.terraform).flat_map(|resource| resource.secrets()));
        let resource = loaded.resource.as_deref();
        let whole = found.text.as_ref().and_then(|text| Some((text, whole_of(text, selection).ok()?)));
        match whole.as_ref().and_then(|(text, whole)| trailing_command(text, whole, resource)) {
            Some(TrailingCommand::Words(words)) => command = words,
            Some(TrailingCommand::NeedsShell) => {
                omitted.push("the command after --, which needs a shell; --full runs it".to_owned())
            }
            None => {}
        }
        omitted.extend(
            other_config_sets(found).map(|sets| format!("the config sets that user data runs; -c {sets} runs them")),
        );
        if whole
            .as_ref()
            .is_some_and(|(text, whole)| whole.is_template() || text.user_data.is_some() || text.terraform.is_some())
        {
            // Even a lone `cfn-boot run` line can have a wrong flag, or signal another resource.
            omitted.push("user data and its signal; --full runs them".to_owned());
        }
        if let Some((_, template)) = whole.filter(|(_, whole)| whole.is_template()) {
            secrets.extend(stack.read_resources(&template, resource.unwrap_or_default()));
        } else {
            let own = FakeResource { metadata: Some(metadata.clone()), ..FakeResource::default() };
            stack.resources.insert(stack.own.clone(), own);
        }
        let work = Work::Steps { config_sets: loaded.config_sets.clone(), command, caller };
        Ok(Self { applied: vec![metadata], metadata_warnings, secrets, omitted, ..Self::new(stack, work) })
    }

    /// `file` is a template, or user data itself.
    pub fn of_user_data(file: &InputFile, selection: &Selection, mut stack: FakeStack, stubs: &Stubs) -> Result<Self> {
        let text = match file.input()? {
            Input::UserData(user_data) => user_data.failure().map_or(Ok(None), Err)?,
            other => Some(other.into_document()?),
        };
        let mut secrets = file.terraform.as_ref().map(|resource| resource.secrets()).unwrap_or_default();
        let template = text.as_ref().map(|text| whole_of(text, selection)).transpose()?.filter(Document::is_template);
        let (Some(text), Some(template)) = (text, template) else {
            stack.resources.insert(stack.own.clone(), FakeResource::default());
            stack.requires_token = file.terraform.as_ref().is_some_and(|resource| resource.requires_token());
            let mut scenario = Self { secrets, ..Self::new(stack, user_data_work(file.bytes.clone())?) };
            for (location, object) in file.terraform.iter().flat_map(|resource| &resource.objects) {
                scenario.objects.extend((!stubs.has(location)).then(|| (location.clone(), object.bytes.clone())));
            }
            return Ok(scenario.with_documents(selection, stubs));
        };
        let all = template.user_data();
        let chosen = choose_user_data(&template, &text, &all, selection.resource.as_deref())?;
        secrets.extend(stack.read_resources(&template, &chosen.owner.key));
        secrets.iter().for_each(|secret| log::hide(secret));

        let calls = calls(chosen.script().as_bytes());
        let named = calls.iter().map(|call| call.text(Flag::Resource).unwrap_or(&stack.own));
        let names: BTreeSet<_> = named.chain([&*chosen.owner.key]).collect();
        let used: Vec<_> = names.iter().filter_map(|name| stack.resources.get(*name)).collect();
        let mut problems = stack::problems_in(&chosen.findings);
        problems.extend(used.iter().flat_map(|resource| resource.problems.clone()));
        let applied = used.iter().filter_map(|resource| resource.metadata.clone()).collect();
        let mut stubbed = Vec::new();
        let encoded = template.value(chosen.written);
        let encoded = encoded.as_ref().and_then(Node::text).unwrap_or_default().replace(char::is_whitespace, "");
        let decoded = BASE64_STANDARD.decode(encoded).map(|bytes| match String::from_utf8(bytes) {
            Ok(script) => with_references(&script, stubs, &mut stubbed, &mut problems).into_bytes(),
            Err(binary) => binary.into_bytes(),
        });
        if !problems.is_empty() {
            // The script is not complete, but its references can be reported with the rest.
            with_references(chosen.script(), stubs, &mut Vec::new(), &mut problems);
        }
        require_none(problems)?;
        if let Some(finding) = chosen.findings.iter().find(|finding| finding.rule == template::Rule::Limit) {
            return Err(text.failure(finding));
        }
        let not_encoded = format!("the UserData of {} is not in base64", chosen.owner.key);
        let decoded = decoded.map_err(|_| Failure::new(not_encoded).advise("put it under Fn::Base64"))?;
        Ok(Self { applied, secrets, stubbed, ..Self::new(stack, user_data_work(decoded)?) }
            .with_documents(selection, stubs))
    }

    /// Fills in `documents`. One that cannot be read is left out, and the boot reports it.
    fn with_documents(mut self, selection: &Selection, stubs: &Stubs) -> Self {
        let user_data = self.user_data().unwrap_or_default();
        let mut texts = Vec::from_iter(document_in(user_data).ok().flatten());
        texts.extend(calls(user_data).iter().filter_map(Call::document).filter_map(|place| stubs.document(&place)));
        texts.extend(self.objects.iter().map(|(_, content)| content.clone()));
        // An instance knows these, and none of the template's parameters.
        let mut known = Selection { inputs: selection.inputs.clone(), ..Selection::default() };
        known.inputs.retain(|name, _| name.starts_with("AWS::"));
        for bytes in texts {
            if let Ok(loaded) = Text::new("metadata", &bytes).and_then(|text| text.load(&known)) {
                self.documents.push(loaded.resolved.metadata.to_json(JsonStyle::Verbatim));
            }
        }
        self
    }

    /// The steps alone, as an update applies them: user data does not run again.
    pub fn of_update(found: &Found, selection: &Selection, stack: FakeStack) -> Result<Self> {
        let mut scenario = Self { omitted: Vec::new(), ..Self::of_steps(found, selection, stack)? };
        if let Work::Steps { command, .. } = &mut scenario.work {
            command.clear();
        }
        Ok(scenario)
    }

    pub fn user_data(&self) -> Option<&[u8]> {
        if let Work::UserData(bytes) = &self.work { Some(bytes) } else { None }
    }

    /// Empty for the default set, and for user data.
    pub fn config_sets(&self) -> &[String] {
        if let Work::Steps { config_sets, .. } = &self.work { config_sets } else { &[] }
    }

    /// What applies the steps. User data makes its own calls.
    pub fn caller(&self) -> Caller {
        if let Work::Steps { caller, .. } = self.work { caller } else { Caller::CfnInit }
    }

    /// The wait conditions whose handles it uses.
    pub fn own_conditions(&self) -> impl Iterator<Item = &Waiter> {
        let is_used = |handle: &str| self.texts().iter().any(|text| text.contains(&handle_url(handle)));
        let conditions = self.stack.waiters.conditions.iter();
        conditions.filter(move |condition| condition.handle.as_deref().is_some_and(is_used))
    }

    /// How long the stack waits for the boot.
    pub fn timeout(&self) -> Option<Duration> {
        let own = self.stack.own_waiter().and_then(|own| own.timeout);
        own.or_else(|| self.own_conditions().filter_map(|condition| condition.timeout).max())
    }

    pub fn has_configs(&self) -> bool {
        !configs_in(&self.applied).is_empty()
    }

    /// All of its text.
    pub fn texts(&self) -> Vec<&str> {
        let user_data = self.user_data().and_then(|bytes| str::from_utf8(bytes).ok());
        self.applied.iter().map(String::as_str).chain(user_data).collect()
    }

    /// The files and directories that the metadata names.
    pub fn paths(&self) -> Vec<PathBuf> {
        let configs = configs_in(&self.applied);
        let entries = configs.iter().flat_map(|config| entries_in(&config.node, &["mounts", "files", "sources"]));
        entries.map(|entry| PathBuf::from(&*entry.key)).collect()
    }

    /// What the metadata downloads, in any of its configs, but for the steps that a glob of `skip` matches.
    pub fn sources(&self, skip: &[String]) -> Vec<Location> {
        let mut configs = configs_in(&self.applied);
        configs.append(&mut configs_in(&self.documents));
        let steps = |sections: &'static [&str]| {
            configs.iter().flat_map(move |config| {
                let is_kept = |step: &&Entry| !skip.iter().any(|glob| matches_step(glob, &config.key, &step.key));
                entries_in(&config.node, sections).filter(is_kept).map(|step| &step.node)
            })
        };
        let (archives, items) = (steps(&["sources"]), || steps(&["files", "commands"]));
        let secrets = items().flat_map(|item| entries_in(item, &["secrets"])).map(|entry| &entry.node);
        let all = archives.chain(items()).map(|item| item.get("source").unwrap_or(item)).chain(secrets);
        all.filter_map(|node| Location::parse(node.text()?).ok()).collect()
    }
}

fn configs_in(metadata: &[String]) -> Vec<Entry> {
    let inits = metadata.iter().filter_map(|json| template::parse_text(json).ok()?.get(INIT_KEY).cloned());
    inits.flat_map(|init| init.entries().to_vec()).collect()
}

fn user_data_work(user_data: Vec<u8>) -> Result<Work> {
    let size = user_data.len();
    if size > LARGEST_USER_DATA {
        let message = format!("the user data has {size} bytes, and EC2 refuses more than {LARGEST_USER_DATA}");
        return Err(Failure::new(message).advise("move a part of it to the metadata"));
    }
    Ok(Work::UserData(user_data))
}

fn entries_in<'a>(map: &'a Node, keys: &'a [&str]) -> impl Iterator<Item = &'a Entry> {
    keys.iter().filter_map(|key| map.get(key)).flat_map(Node::entries)
}

fn require_none(problems: BTreeSet<String>) -> Result<()> {
    let listed: String = problems.iter().map(|problem| format!("\n  {}", log::one_line(problem))).collect();
    let message = format!("some values cannot be resolved, and nothing has run:{listed}");
    if problems.is_empty() { Ok(()) } else { Err(Failure::new(message)) }
}

/// The whole file, even if the steps are in a document in its user data.
fn whole_of(text: &Text, selection: &Selection) -> Result<Document> {
    text.root().and_then(|root| Document::new(root, selection.inputs.clone())).map_err(|finding| text.failure(&finding))
}

/// Resolves each `{{resolve:SERVICE:...}}` from the stubs.
fn with_references(script: &str, stubs: &Stubs, used: &mut Vec<Location>, problems: &mut BTreeSet<String>) -> String {
    const START: &str = "{{resolve:";
    let mut pieces = script.split(START);
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |done, piece| {
        let reference = piece.split_once("}}").and_then(|(inner, rest)| Some((Location::parse(inner).ok()?, rest)));
        let Some((location, rest)) = reference.filter(|(location, _)| location.is_secret()) else {
            return done + START + piece;
        };
        let value = stubs.value(&location).unwrap_or_else(|| {
            problems.insert(format!("{location} is resolved at deploy time; pass {}", stubs::flag_for(&location)));
            Vec::new()
        });
        used.push(location);
        done + &String::from_utf8_lossy(&value) + rest
    })
}
