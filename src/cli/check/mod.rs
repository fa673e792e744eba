//! `cfn-boot check`.

mod files;
mod github;
mod sarif;
mod shellcheck;
mod terraform;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use clap::{Args, ValueEnum};
use serde_json::json;

use self::files::{OtherFiles, ReadFile, inputs_of};
use self::shellcheck::ShellCheck;
use super::flags::{ProjectFlag, ValueFlags, given};
use super::project::{self, Project, rule_named};
use super::style::{self, finding_as_json};
use cfn_boot_runtime::log::{self, counted};
use cfn_boot_runtime::origin::{Input, Text, WrittenSecrets, cautious_excerpt};
use cfn_boot_runtime::{Failure, Result, exit};
use cfn_boot_template::{Document, Finding, INIT_KEY, Inputs, Rule, Severity, SourceText, takes_input};
use cfn_boot_tools::check::{self, Examined};
use cfn_boot_tools::predict::Secrecy;

const JSON_VERSION: u32 = 1;

/// Find mistakes in templates and user data before you deploy them
///
/// It exits with 1 if it finds an error. With --strict, a warning does the same.
#[derive(Args)]
#[command(after_long_help = "Examples:
  cfn-boot check template.yaml
  cfn-boot check --strict cdk.out
  cfn-boot check --explain command-order")]
pub struct CheckFlags {
    /// Templates, metadata documents, user data, the output of `terraform show -json`, .tftpl files, or directories
    /// such as cdk.out; - is standard input
    /// [default: the paths in .cfn-boot.yaml]
    #[arg(value_name = "FILE")]
    files: Vec<String>,
    /// For commit hooks: ignore each FILE that a directory search would skip, and parameters that no FILE has
    #[arg(long)]
    templates_only: bool,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t = FindingFormat::Text)]
    format: FindingFormat,
    /// Silence these rules, besides those that .cfn-boot.yaml ignores
    #[arg(long, value_name = "RULE,RULE", value_delimiter = ',', value_parser = rule_named)]
    ignore: Vec<Rule>,
    /// Print the reason for a rule, with a bad and a good example
    #[arg(long, value_name = "RULE", value_parser = rule_named, conflicts_with = "files")]
    explain: Option<Rule>,
    /// The region, for AWS::Region and the values that depend on it
    #[arg(long)]
    region: Option<String>,
    /// The stack's name or ARN, for AWS::StackName
    #[arg(short, long)]
    stack: Option<String>,
    #[command(flatten)]
    project: ProjectFlag,
    #[command(flatten)]
    values: ValueFlags,
}

/// A file with its findings.
struct Checked<'a> {
    text: &'a Text,
    findings: Vec<Finding>,
    /// `None` unless the file was read as a template or a metadata document.
    secrets: Option<WrittenSecrets>,
}

impl<'a> Checked<'a> {
    fn other_file(text: &'a Text, findings: Vec<Finding>) -> Self {
        Self { text, findings, secrets: None }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum FindingFormat {
    Text,
    Json,
    Sarif,
    Github,
}

pub fn main(flags: &CheckFlags) -> Result<u8> {
    if let Some(rule) = flags.explain {
        log::print(check::explain(rule));
        return Ok(0);
    }
    let project = match flags.project.find() {
        Ok(project) => project,
        Err(mistake) => {
            let file = Checked::other_file(&mistake.text, vec![mistake.finding]);
            return Ok(report(flags, &[file], Examined::default(), None));
        }
    };
    let whole_project = project.as_ref().filter(|_| flags.files.is_empty());
    let names = whole_project.map_or_else(|| flags.files.clone(), Project::paths);
    if names.is_empty() && whole_project.is_none() {
        let message = format!("give a FILE or a directory, or list them under paths in {}", project::FILE_NAMES[0]);
        return Err(Failure::with_code(exit::BAD_FLAG, message));
    }
    let from_flags = flags.values.inputs(given(&flags.region), given(&flags.stack))?;
    let inputs = inputs_of(&names, if flags.templates_only { OtherFiles::Ignore } else { OtherFiles::Report });
    let templates: Vec<_> = inputs.iter().flat_map(ReadFile::templates).collect();
    let roots: Vec<_> = templates.iter().flatten().collect();
    let mut in_project = whole_project.map(Project::missing_paths).unwrap_or_default();
    if inputs.is_empty() && in_project.is_empty() && !flags.templates_only {
        return Err(Failure::new(format!("there is no template in {}", names.join(", "))));
    }
    // A template that could not be read may be the one that takes a parameter.
    if in_project.is_empty() && roots.len() == templates.len() {
        in_project.extend(whole_project.into_iter().flat_map(|project| project.unused_parameters(&roots)));
    }

    let settings = project.as_ref().map(|project| &project.settings);
    let mut values = settings.map(|settings| settings.parameters.clone()).unwrap_or_default();
    values.extend(from_flags.clone());
    let is_optional = |name: &&String| {
        flags.templates_only || !from_flags.contains_key(*name) || roots.iter().any(|root| takes_input(root, name))
    };
    let optional: BTreeSet<_> = values.keys().filter(is_optional).collect();
    let mut examined = Examined::default();
    let ignored: Vec<_> = settings.iter().flat_map(|settings| &settings.ignore).chain(&flags.ignore).collect();
    let mut shellcheck = if ignored.contains(&&Rule::ShellCheck) { ShellCheck::Off } else { ShellCheck::find() };
    let mut files = Vec::new();
    for input in &inputs {
        let mut examine = |file, values: &Inputs, examined: &mut Examined| {
            examine(file, values, &optional, examined, &mut shellcheck)
        };
        match &input.input {
            Input::Document(_) | Input::UserData(_) => files.push(examine(input, &values, &mut examined)),
            // A plan has the real values, so the project's defaults do not count.
            Input::TerraformPlan(plan) => {
                files.extend(terraform::plan(plan, &input.inner, &from_flags, &mut examined, &mut examine))
            }
            Input::TerraformTemplate(file) => {
                files.push(terraform::template(file, &input.inner, &values, &mut examined, &mut examine))
            }
        }
    }
    files.extend(
        whole_project.filter(|_| !in_project.is_empty()).map(|project| Checked::other_file(&project.text, in_project)),
    );
    for Checked { findings, .. } in &mut files {
        findings.retain(|finding| !(finding.can_be_silenced() && ignored.contains(&&finding.rule)));
    }
    Ok(report(flags, &files, examined, project.as_ref()))
}

/// Prints the findings, and returns the exit code.
fn report(flags: &CheckFlags, files: &[Checked], examined: Examined, project: Option<&Project>) -> u8 {
    let all = || files.iter().flat_map(|file| file.findings.iter().map(|finding| (file.text, finding)));
    let count = |severity| all().filter(|(_, finding)| finding.severity == severity).count();
    let (errors, warnings) = (count(Severity::Error), count(Severity::Warning));
    match flags.format {
        FindingFormat::Text => files.iter().for_each(|file| style::print(&as_text(file))),
        FindingFormat::Github => all().for_each(|(text, finding)| log::print(github::annotation(text, finding))),
        FindingFormat::Json => {
            let findings: Vec<_> = all().map(|(text, finding)| finding_as_json(finding, Some(text))).collect();
            log::print(format!("{:#}\n", json!({"version": JSON_VERSION, "findings": findings, "examined": examined})));
        }
        FindingFormat::Sarif => log::print(format!("{:#}\n", sarif::report(all()))),
    }
    if matches!(flags.format, FindingFormat::Text | FindingFormat::Github) {
        let skipped = all().filter(|(_, finding)| finding.rule == Rule::NotExamined).count();
        let settings = project.map(|project| format!("; settings from {}", project.text.name)).unwrap_or_default();
        let names = BTreeSet::from_iter(files.iter().map(|file| &file.text.name));
        log::say(summary(errors, warnings, names.len(), examined, skipped) + &settings);
    }
    u8::from(errors > 0 || (flags.strict && warnings > 0))
}

/// A value goes to the files that have a use for it. One that is not `optional` goes to each file, which reports it.
fn examine<'a>(
    input: &'a ReadFile,
    values: &Inputs,
    optional: &BTreeSet<&String>,
    examined: &mut Examined,
    shellcheck: &mut ShellCheck,
) -> Checked<'a> {
    let with_values = |root| {
        let mut values = values.clone();
        values.retain(|name, _| !optional.contains(name) || takes_input(&root, name));
        Document::new(root, values)
    };
    let documents = input.root.clone().and_then(|root| match input.embedded_template() {
        Some(embedded) => Ok((Document::new(root, Inputs::new())?, Some(with_values(embedded)?))),
        None => Ok((with_values(root)?, None)),
    });
    let (document, embedded) = match documents {
        Ok(documents) => documents,
        Err(finding) => return Checked::other_file(input.text(), vec![finding]),
    };
    let earlier_scripts = examined.scripts;
    let mut findings = match &input.input {
        Input::UserData(file) => check::user_data(file, &document, examined),
        other => check::document(&document, &other.text().source, examined),
    };
    findings.extend(embedded.iter().flat_map(|embedded| check::document(embedded, &input.text().source, examined)));
    findings.extend(input.text().terraform.iter().flat_map(|it| check::chosen_sets(&document, &it.applying_calls())));
    let scripts = examined.scripts - earlier_scripts;
    if scripts > 0 && findings.iter().all(|finding| finding.rule != Rule::Limit) {
        for each in [&document].into_iter().chain(&embedded) {
            let mut found = shellcheck.findings(each, &input.text().source, scripts, &findings);
            if matches!(input.input, Input::UserData(_)) {
                found.iter_mut().for_each(|finding| finding.path.0.clear());
            }
            findings.append(&mut found);
        }
        findings.sort_by_key(|finding| finding.position);
    }
    // A document that is over a limit is not expanded again to search it for secrets.
    let has_others = findings.iter().any(|finding| finding.rule != Rule::Limit);
    if !has_others || !(document.is_template() || document.root.find(INIT_KEY).is_some()) {
        return Checked::other_file(input.text(), findings);
    }
    let (no_echo, secrets) = (
        Secrecy::hiding(&embedded.as_ref().unwrap_or(&document).no_echo_values()),
        WrittenSecrets::of(&document, &input.text().source),
    );
    findings.iter_mut().for_each(|finding| finding.message = secrets.masked(&no_echo.apply(&finding.message)));
    Checked { text: input.text(), findings, secrets: Some(secrets) }
}

/// Each finding with its source line, unless that line is a note's, or holds the secret that the finding is about.
fn as_text(Checked { text, findings, secrets }: &Checked) -> String {
    /// For one file. To draw an excerpt takes longer than to find the mistake.
    const MOST_EXCERPTS: usize = 1000;
    let source = SourceText::new(&text.source);
    let (mut shown, mut excerpts) = (String::new(), 0);
    for on_line in findings.chunk_by(|one, next| one.position.line == next.position.line) {
        let line = secrets.as_ref().map(|secrets| secrets.line(&source, on_line[0].position.line));
        for finding in on_line {
            // `style::finding` adds the line of a syntax error.
            let is_wanted =
                finding.severity != Severity::Note && !matches!(finding.rule, Rule::SecretInMetadata | Rule::Syntax);
            let excerpt = match &line {
                _ if !is_wanted || !text.is_quotable() || excerpts == MOST_EXCERPTS => None,
                Some(line) => line.excerpt(finding.position),
                None => cautious_excerpt(&text.source, finding.position),
            };
            excerpts += usize::from(excerpt.is_some());
            shown += &style::finding(finding, Some(text));
            shown.extend(excerpt.map(|excerpt| excerpt + "\n"));
        }
    }
    shown
}

fn summary(errors: usize, warnings: usize, files: usize, examined: Examined, skipped: usize) -> String {
    let skipped =
        if skipped == 0 { String::new() } else { format!("; {} not fully checked", counted(skipped, "part")) };
    format!(
        "{} and {} in {}; checked {}, {} and {}{skipped}",
        counted(errors, "error"),
        counted(warnings, "warning"),
        counted(files, "file"),
        counted(examined.resources, "resource"),
        counted(examined.scripts, "script"),
        counted(examined.steps, "step"),
    )
}
