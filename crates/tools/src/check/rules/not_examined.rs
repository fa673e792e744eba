use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{Metadata, PartFormat, Place, ReadUserData, ShellScript};
use cfn_boot_template::shell::{Problem, When, readable};
use cfn_boot_template::{Entry, Finding, KeyPath, Node, Rule, Severity, TRANSFORM_KEY};

pub const RULE: Definition = Definition {
    reason: "cfn-boot cannot see what a macro, a module, a remote include or a loop over an unknown list adds at \
        deploy time. It reads user data only if that is a shell script or cloud-config. Check the processed template, \
        or pass the missing value with `-p`. Metadata that user data fetches, as from S3, has to be checked as a file \
        of its own.",
    frame: Frame::Script,
    bad: r#"#!/usr/bin/python3
print("hello")"#,
    good: Good::Text(
        "#!/bin/bash
echo hello",
    ),
    checks: &[
        ForEach::Template(template),
        ForEach::Resource(resource),
        ForEach::Metadata(metadata),
        ForEach::UserData(user_data),
        ForEach::UserData(unread_metadata),
        ForEach::Script(script),
        ForEach::Boot(boot),
    ],
};

fn template(lint: &mut Lint) {
    let document = lint.stack.document;
    if let Some(transform) = document.root.entry("Transform").filter(|_| document.may_add("") && document.is_template())
    {
        let message = "what this macro adds or changes was not checked; check the processed template";
        lint.report(&Place::of_key(transform, KeyPath::default()), message);
    }
}

fn resource(resource: &Entry, lint: &mut Lint) {
    let is_module = resource.node.get_text("Type").is_some_and(|kind| kind.ends_with("::MODULE"));
    if is_module {
        let message = "the resources of this module were not checked; check the processed template";
        lint.report(&Place::of_key(resource, KeyPath::default()), message);
    }
    unexpanded(resource, lint);
}

fn metadata(metadata: &Metadata, lint: &mut Lint) {
    metadata.written.into_iter().for_each(|written| within(written, lint));
}

fn within(node: &Node, lint: &mut Lint) {
    node.entries().iter().for_each(|entry| unexpanded(entry, lint));
    node.children().for_each(|child| within(child, lint));
}

fn unexpanded(entry: &Entry, lint: &mut Lint) {
    let message = match &*entry.key {
        TRANSFORM_KEY => "what this transform adds was not checked; only AWS::Include of a local file can be read",
        key if key.starts_with("Fn::ForEach::") => {
            "this loop was not checked, since its list is not known; pass the list with -p"
        }
        _ => return,
    };
    lint.report(&Place::of_key(entry, KeyPath::default()), message);
}

fn user_data(user_data: &ReadUserData, lint: &mut Lint) {
    for part in &user_data.parts {
        let message = match &part.format {
            PartFormat::Unread(what) => format!("this is {}, and was not checked", readable(what)),
            PartFormat::Windows => {
                "this is a script for Windows, of which only the calls of the tools were checked".into()
            }
            _ => continue,
        };
        lint.report(&user_data.place, message);
    }
}

/// One note for each file or URL.
fn unread_metadata(user_data: &ReadUserData, lint: &mut Lint) {
    for run in user_data.contents().calls().filter(|run| run.when != When::Never) {
        let Some(call) = run.call().filter(|call| call.applies() && call.problem.is_none()) else { continue };
        if let Some(file) = call.operands.first().filter(|file| file.text != "-") {
            let message = "the metadata that this applies is in another file, and was not read; check that file too";
            lint.report_once(file.text.clone(), Severity::Note, &run.place(), message);
        }
    }
}

/// Whether it is such a note. No other note of this rule has a topic.
pub fn is_about_unread_metadata(finding: &Finding) -> bool {
    finding.rule == Rule::NotExamined && finding.topic.is_some()
}

fn script(script: &ShellScript, lint: &mut Lint) {
    if script.trace.notes.problem == Some(Problem::Limit) {
        lint.report(&script.place, "this script is too long, or nested too deeply, to be checked to its end");
    }
}

fn boot(boot: &Boot, lint: &mut Lint) {
    if let Some(place) = boot.place().filter(|_| boot.is_cut_short) {
        let message = "the template has too many steps, so the order and the signals of this boot were not checked";
        lint.report(place, message);
    }
}
