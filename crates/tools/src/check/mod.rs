//! Finds the mistakes that would fail a boot, or pass there unnoticed. It runs nothing and uses no network.
//!
//! Each file in `rules` looks at one level of what `cfn_boot_analysis` reads.

mod causes;
mod chosen_sets;
mod lint;
mod refusals;
mod rules;
mod shellcheck;
mod silence;

use std::cell::LazyCell;
use std::collections::BTreeSet;

pub use self::chosen_sets::in_document as chosen_sets;
use self::lint::lint;
pub use self::rules::{Example, Frame, definition, explain, is_about_unread_metadata};
pub use self::shellcheck::{HandedScripts, ShellCheckComment};
use cfn_boot_analysis::calls::Callers;
use cfn_boot_analysis::read::{Metadata, ReadUserData, Stack, Tools};
use cfn_boot_runtime::origin::user_data::{ApplyingCall, LARGEST_USER_DATA};
use cfn_boot_runtime::origin::{UserDataFile, embedded_document};
use cfn_boot_template::plan::{self, Built};
use cfn_boot_template::{
    Basis, Document, Entry, Extent, Finding, INIT_KEY, Inputs, Node, Reading, Resolved, Rule, Severity, SourceText,
    Variants,
};

/// How much was read.
#[derive(Debug, Default, Clone, Copy, serde::Serialize)]
pub struct Examined {
    /// Those with Init metadata or user data.
    pub resources: usize,
    pub scripts: usize,
    pub steps: usize,
}

/// Checks every resource with Init metadata, and all user data. `source` is the document's text.
pub fn document(document: &Document, source: &str, examined: &mut Examined) -> Vec<Finding> {
    let indexed = SourceText::new(source);
    let variants = Variants::of(&document.read_as(Reading::Traced));
    let mut findings = within_limits(&variants.given, source, examined);
    findings.iter_mut().for_each(|finding| indexed.place(finding));
    if !findings.iter().any(|finding| finding.rule == Rule::Limit) {
        add_other_variants(&variants, &indexed, &mut findings);
    }
    // Nearly every template has values that are resolved at deploy time. They are not mistakes.
    findings.retain(|finding| finding.rule != Rule::UnknownValue);
    let mut has_windows = false;
    findings.retain(|finding| finding.rule != Rule::Windows || !std::mem::replace(&mut has_windows, true));
    let is_note = |finding: &&mut Finding| matches!(finding.rule, Rule::UndecidedCondition | Rule::Windows);
    findings.iter_mut().filter(is_note).for_each(|finding| finding.severity = Severity::Note);
    sorted_and_filtered(findings, document, source)
}

/// What these rules look for is in a template, or in the way that a template includes user data.
const NEED_A_STACK: [Rule; 15] = [
    Rule::BadTimeout,
    Rule::DynamicReference,
    Rule::FailureNeverSignalled,
    Rule::HealthCheck,
    Rule::MissingSub,
    Rule::NeverApplied,
    Rule::NeverSignals,
    Rule::NoAccess,
    Rule::NoDeadline,
    Rule::NoNetwork,
    Rule::NobodyWaits,
    Rule::RollingUpdate,
    Rule::SignalCount,
    Rule::WrongResource,
    Rule::WrongSignalTarget,
];

/// Checks a file of user data. `template` is made of [`UserDataFile::as_template`].
pub fn user_data(file: &UserDataFile, template: &Document, examined: &mut Examined) -> Vec<Finding> {
    if let Some(defect) = file.defect() {
        return vec![defect];
    }
    let mut findings = document(template, &file.text.source, examined);
    let is_about_script = |finding: &Finding| finding.path.key(0) == Some(UserDataFile::RESOURCE);
    // EC2's limit is for the compressed bytes.
    let fits = file.size <= LARGEST_USER_DATA;
    findings.retain(|finding| {
        !(is_about_script(finding) && NEED_A_STACK.contains(&finding.rule)
            || fits && finding.rule == Rule::UserDataSize)
    });
    findings.iter_mut().filter(|finding| is_about_script(finding)).for_each(|finding| finding.path.0.clear());
    findings
}

/// The whole template that a part of the file is, if there is one. [`user_data`] leaves it to [`document`].
pub fn embedded_template(file: &UserDataFile) -> Option<Node> {
    let outer = Document::new(file.as_template(), Inputs::new()).ok().filter(|_| file.defect().is_none())?;
    let embedded = embedded_document(outer.user_data().first()?, &file.text.source)?.ok()?;
    embedded.is_template().then_some(embedded.root)
}

/// The findings that affect one plan. Only those that would stop its steps are errors.
pub fn plan(
    document: &Document,
    source: &str,
    resource: Option<&str>,
    resolved: &Resolved,
    mut built: Built,
) -> Vec<Finding> {
    if built.findings.iter().any(|finding| finding.rule == Rule::Limit) {
        return sorted_and_filtered(built.findings, document, source);
    }
    let tools = &Tools::new(document);
    let traced = document.read_as(Reading::Traced);
    let mut user_data = if resource.is_some() { ReadUserData::all(&traced, tools) } else { Vec::new() };
    user_data.retain(|each| each.resources().any(|name| Some(name) == resource));
    if built.may_be_refused() && Callers::of(document).may_be_run(resource) {
        built = built.for_run();
    }
    let mut findings = std::mem::take(&mut built.findings);
    let resource = resource.and_then(|name| traced.resource(name));
    let is_windows = user_data.iter().any(ReadUserData::is_windows);
    let metadata = Metadata::new(&traced, resource, resolved.clone(), built, is_windows, tools);
    let linted = lint(&Stack::new(&traced, vec![metadata]), &user_data, resource.as_slice());
    let linted = linted.into_iter().filter(|finding| finding.rule != Rule::NotExamined);
    findings
        .extend(linted.map(|finding| if finding.rule == Rule::WrongResource { finding } else { finding.as_warning() }));
    let indexed = SourceText::new(source);
    findings.iter_mut().for_each(|finding| indexed.place(finding));
    sorted_and_filtered(findings, document, source)
}

/// What a template and the documents in its user data have expanded to so far.
#[derive(Default)]
struct Spent {
    metadata: Extent,
    files: Extent,
}

fn within_limits(document: &Document, source: &str, examined: &mut Examined) -> Vec<Finding> {
    let tools = &Tools::new(document);
    let mut findings =
        whole(document, source, tools, examined, &mut Spent::default()).unwrap_or_else(|limit| vec![limit]);
    if tools.budget.is_exceeded() {
        let message = "the files and scripts are too large together, so some of them were not checked";
        findings.push(Finding::new(Rule::NotExamined, document.root.position, message));
    }
    findings
}

/// It fails, with nothing else checked, at a limit that holds for the whole document.
fn whole(
    document: &Document,
    source: &str,
    tools: &Tools,
    examined: &mut Examined,
    spent: &mut Spent,
) -> Result<Vec<Finding>, Finding> {
    let user_data = ReadUserData::all(document, tools);
    let on_windows: BTreeSet<_> =
        user_data.iter().filter(|each| each.is_windows()).flat_map(ReadUserData::resources).collect();
    // A misspelled key is checked too.
    let may_be_init = |metadata: &Node| metadata.find(INIT_KEY).is_some() || !plan::misplaced_keys(metadata).is_empty();
    let with_init =
        document.resources().iter().filter(|resource| resource.node.get("Metadata").is_some_and(may_be_init));
    let mut all_read = Vec::new();
    let callers = LazyCell::new(|| Callers::of(document));
    for resource in with_init.map(Some).chain((!document.is_template()).then_some(None)) {
        let resolved = document.metadata(resource)?;
        spent.metadata.grow(Extent::of(&resolved.metadata), resolved.metadata.position)?;
        let mut built = plan::build_all_within(&resolved, &mut spent.files);
        if let Some(limit) = built.findings.iter().find(|each| spent.files.is_over_limit() && each.rule == Rule::Limit)
        {
            return Err(limit.clone());
        }
        refusals::apply(&mut built, &resolved, resource.map(|resource| &*resource.key), &callers);
        all_read.push((resource, resolved, built));
    }
    let with_steps = |(resource, resolved, built): (Option<_>, _, _)| {
        let is_windows = resource.is_some_and(|resource: &Entry| on_windows.contains(&*resource.key));
        Metadata::new(document, resource, resolved, built, is_windows, tools)
    };
    let (mut findings, metadata) = (Vec::new(), all_read.into_iter().map(with_steps).collect());
    if !document.is_template()
        && document.written_metadata(None).is_none_or(|metadata| metadata.get(INIT_KEY).is_none())
    {
        let message = format!("this is not a template, and it has no {INIT_KEY}");
        findings.push(Finding::new(Rule::Invalid, document.root.position, message));
    }
    let stack = Stack::new(document, metadata);
    examined.resources +=
        stack.metadata.len() + user_data.iter().filter(|each| stack.metadata_of(&each.owner.key).is_none()).count();
    examined.steps += stack.metadata.iter().map(|each| each.steps().count()).sum::<usize>();
    examined.scripts += stack.metadata.iter().map(|each| each.contents().scripts.len()).sum::<usize>();
    examined.scripts += user_data.iter().map(|each| each.contents().scripts.len()).sum::<usize>();
    findings.extend(lint(&stack, &user_data, &document.resources().iter().collect::<Vec<_>>()));
    for each in &user_data {
        let Some(embedded) = embedded_document(&each.found, source) else { continue };
        match embedded {
            Ok(embedded) if embedded.is_template() => {
                spent.metadata.grow(Extent::of(&embedded.root).plus(embedded.extent()?), embedded.root.position)?
            }
            Ok(embedded) => {
                let mut found = whole(&embedded, source, tools, examined, spent)?;
                found.extend(chosen_sets(&embedded, &ApplyingCall::of_own_document(each.found.script().as_bytes())));
                silence::apply(&mut found, &embedded, "");
                findings.extend(found);
                examined.resources -= 1;
            }
            Err(finding) if finding.rule == Rule::Limit => return Err(finding),
            Err(finding) => findings.push(finding),
        }
    }
    Ok(findings)
}

/// Adds what only other values of the parameters show. Those may never be used, so nothing there is an error.
fn add_other_variants(variants: &Variants, source: &SourceText, findings: &mut Vec<Finding>) {
    let mut known: BTreeSet<_> = findings.iter().map(|finding| (finding.rule, finding.position)).collect();
    let topics = causes::worst_by_topic(findings);
    let mut left_over = variants.left_over;
    for variant in &variants.others {
        if let Err(limit) = variant.document.extent() {
            left_over = Some(limit.position);
            break;
        }
        let mut found = within_limits(&variant.document, source.text, &mut Examined::default());
        // Whoever chooses another image chooses an instance type for it.
        let is_moot = |finding: &Finding| matches!(finding.rule, Rule::UnknownValue | Rule::WrongArchitecture);
        found.retain(|finding| finding.basis != Basis::Values && !is_moot(finding));
        found.retain(|finding| {
            let said = finding.topic.clone().and_then(|topic| topics.get(&(finding.rule, topic)));
            said.is_none_or(|said| *said < finding.severity.min(Severity::Warning))
        });
        let first = findings.len();
        for written in &found {
            let mut finding = written.as_warning();
            source.place(&mut finding);
            if finding.rule == Rule::Limit {
                left_over = Some(finding.position);
            } else if !known.contains(&(finding.rule, finding.position)) {
                if finding.basis == Basis::Text {
                    finding.message += &format!(" (when {})", variant.conditions_of(written));
                }
                findings.push(finding);
            }
        }
        known.extend(findings[first..].iter().map(|finding| (finding.rule, finding.position)));
    }
    let message = "there are too many or too large branches, so this one was not checked; pass -p to choose it";
    findings.extend(left_over.map(|position| Finding::new(Rule::NotExamined, position, message)));
}

/// In the order of the file, each once, and without those that the file itself silences.
fn sorted_and_filtered(mut findings: Vec<Finding>, document: &Document, source: &str) -> Vec<Finding> {
    findings.sort_by_key(|finding| finding.position);
    causes::keep_one_of_each_topic(&mut findings);
    let mut seen = BTreeSet::new();
    findings.retain(|finding| {
        seen.insert(((finding.basis != Basis::Name).then_some(finding.position), finding.message.clone()))
    });
    silence::apply(&mut findings, document, source);
    findings
}
