use std::collections::BTreeMap;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::values::{self, Landed, Landing};
use cfn_boot_template::shell::Quoting;
use cfn_boot_template::{Basis, Document, Finding, Rule, Severity, is_looked_up};

pub const RULE: Definition = Definition {
    reason: "CloudFormation pastes a value into the text. The shell, sed or Mustache then reads the value as its own \
        syntax, so a password with `$` or `&` silently changes. The rule treats a parameter as a password if its name \
        says so. It does the same for a `NoEcho` parameter, unless its name says key or token. Characters that \
        `AllowedPattern` or `AllowedValues` forbid are not reported. The finding is a note if only a quote, a \
        backslash or a space would do harm, or if the value comes from Parameter Store.",
    frame: Frame::WithParameter("Password: {Type: String, NoEcho: true}"),
    bad: r#"#!/bin/bash
echo "admin:${Password}" | chpasswd"#,
    good: Good::SameIn(Frame::WithParameter(
        r#"Password: {Type: String, NoEcho: true, AllowedPattern: "[A-Za-z0-9_.-]+"}"#,
    )),
    checks: &[
        ForEach::Script(|script, lint| report(values::landings_in_script(script), lint)),
        ForEach::File(|file, lint| report(values::landings_in_file(file), lint)),
        ForEach::Step(|step, lint| report(values::landings_in_mustache(step), lint)),
    ],
};

/// Few people choose a password with one of these.
const RARE: &str = "`\\\"' ";

/// Reports the first of the worst places of each value.
fn report(landings: Vec<Landed>, lint: &mut Lint) {
    let mut worst = BTreeMap::<_, Finding>::new();
    for landed in &landings {
        let Some((severity, message)) = harm(landed, lint.stack.document) else { continue };
        if worst.get(&landed.name).is_none_or(|earlier| earlier.severity < severity) {
            let finding = landed.place.finding(Rule::ChangedValue, message).based_on(Basis::Name);
            // An AllowedPattern helps in all places at once, but not against a mistake in the script itself.
            let is_password = landed.landing != Landing::VariableName && !values::has_slash(&landed.name);
            let topic = is_password.then(|| landed.name.clone());
            worst.insert(&landed.name, Finding { severity, topic, ..finding });
        }
    }
    lint.findings.extend(worst.into_values());
}

fn harm(Landed { name, landing, .. }: &Landed, document: &Document) -> Option<(Severity, String)> {
    let (place, advice) = match landing {
        Landing::VariableName => {
            let message = format!(
                "the value of {name} comes after a $, so the shell reads it as the name of a variable; remove that $ \
                 and its braces, if it has any"
            );
            return document.parameter(name).map(|_| (Severity::Warning, message));
        }
        Landing::Sed('/') if values::has_slash(name) => {
            let message = format!("the value of {name} has a /, which ends this sed expression; write s|old|new|");
            return Some((Severity::Warning, message));
        }
        Landing::Shell(Quoting::Unquoted) => ("the shell reads it without quotes", "put it in single quotes, or "),
        Landing::Shell(Quoting::Double) => ("the shell expands it in double quotes", "put it in single quotes, or "),
        Landing::Shell(Quoting::HereDocument) => {
            ("the shell expands it in a here-document", "quote the delimiter, as in <<'EOF', or ")
        }
        Landing::InnerShell(_) => ("the inner shell expands it", "pass it to that shell as an argument, or "),
        Landing::Shell(_) => ("that ends the single quotes around it", ""),
        Landing::Sed(_) => ("sed reads it as part of its expression", "write the whole line without sed, or "),
        Landing::Mustache => ("Mustache escapes it for HTML", "put three braces around the name, or "),
        Landing::JsonString => ("it is not escaped for this JSON string", ""),
    };
    let alphabet = values::password(name, document)?;
    let harmful: Vec<_> = landing.special().into_iter().filter(|special| alphabet.allows(*special)).collect();
    let (severity, example) = match harmful.iter().find(|special| !RARE.contains(**special)) {
        Some(common) => (Severity::Warning, common),
        None => (Severity::Note, harmful.first()?),
    };
    let example = if *example == ' ' { "a space".to_owned() } else { example.to_string() };
    let (severity, pattern) = if document.parameter(name).is_some_and(is_looked_up) {
        (Severity::Note, "keep such characters out of the stored value")
    } else {
        (severity, "forbid such characters with an AllowedPattern")
    };
    Some((severity, format!("{name} may contain {example}, and {place}; {advice}{pattern}")))
}
