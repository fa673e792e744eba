use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, BootEvent};
use cfn_boot_analysis::read::{CommandRun, Role, ShellScript, is_among};
use cfn_boot_analysis::values::last_word;
use cfn_boot_template::shell::{Join, Question, Quoting, When};
use cfn_boot_template::{Basis, Fact, Insertion, Rule};

pub const RULE: Definition = Definition {
    reason: "A parameter whose default is empty becomes empty text in the script. A flag then takes the next word as \
        its value, a URL has no host, or a test loses its operand. A command is not reported if the script tests the \
        value first.",
    frame: Frame::WithParameter(r#"Bucket: {Type: String, Default: ""}"#),
    bad: "#!/bin/bash
aws s3 cp s3://${Bucket}/app.zip /srv/",
    good: Good::Replace("aws s3", r#"[ -z "${Bucket}" ] || aws s3"#),
    checks: &[ForEach::Script(tests), ForEach::Boot(commands)],
};

/// Commands that fail with nothing after these words.
const NEED_AN_OPERAND: [&str; 14] = [
    "wget",
    "curl",
    "mkdir",
    "useradd",
    "adduser",
    "groupadd",
    "source",
    "git clone",
    "docker pull",
    "hostnamectl set-hostname",
    "timedatectl set-timezone",
    "yum install",
    "dnf install",
    "pip install",
];
/// The last words of parameters that hold any number of arguments.
const OPTIONAL: &str = "args arguments flags flag options option opts params parameters";
const ADVICE: &str = "test it first, or remove the default";

fn report(script: &ShellScript, empty: &Insertion, harm: &str, lint: &mut Lint) {
    // What was passed is the user's choice for this run, and may be a stand-in.
    if lint.stack.document.input(&empty.name).is_none() {
        let message = format!("{} is empty by default, so {harm}", empty.name);
        let finding = script.place.at(empty.span.start).finding(Rule::EmptyDefault, message);
        lint.findings.push(finding.based_on(Basis::Values));
    }
}

fn is_whole_word(script: &ShellScript, offset: usize) -> bool {
    let Some((before, after)) = script.place.text().split_at_checked(offset) else { return false };
    script.trace.notes.quoting.at(offset) == Quoting::Unquoted
        && before.ends_with([' ', '\t'])
        && after.chars().next().is_none_or(|next| next.is_whitespace() || ";|&)".contains(next))
}

fn tests(script: &ShellScript, lint: &mut Lint) {
    let all = script.place.node.known_insertions().iter().filter(|each| each.span.is_empty());
    for empty in all.take(200).filter(|each| is_whole_word(script, each.span.start)) {
        let (before, after) = script.place.text().split_at(empty.span.start);
        let earlier: Vec<_> = before.split_whitespace().rev().take(3).collect();
        let harm = match (&earlier[..], after.split_whitespace().next().map(|next| next.trim_end_matches(';'))) {
            (["-n", "[", ..], Some("]")) => "this is [ -n ], which is true; put it in quotes",
            (["[[", ..], _) | (["-n" | "-z", "[[", ..] | ["=" | "==" | "!=", _, "[["], Some("]]")) => {
                "this test lacks an operand, which is a syntax error; put it in quotes"
            }
            _ => continue,
        };
        report(script, empty, harm, lint);
    }
}

/// A command that runs with the defaults, or that depends only on something other than a value.
fn unguarded<'a>(event: &BootEvent<'a>) -> Option<CommandRun<'a>> {
    let run = event.run().filter(|_| event.step.is_none_or(|step| step.get("test").is_none()))?;
    let is_about_files = || run.conditions().all(|(question, _)| matches!(question, Question::File(_)));
    let runs = match event.runs {
        Fact::Unknown => run.runs == Fact::Unknown && run.when == When::Sometimes && is_about_files(),
        sure => sure == Fact::Yes,
    };
    let may_fail = run.script.role == Role::Test || run.is_piped || run.followed_by == Some(Join::Or);
    (runs && !may_fail).then_some(run)
}

fn commands(boot: &Boot, lint: &mut Lint) {
    for run in boot.events.iter().filter_map(unguarded) {
        let all = run.script.place.node.known_insertions();
        let later = &all[all.partition_point(|each| each.span.start <= run.offset())..];
        let mut empty = later.iter().take(run.words.len()).filter(|each| each.span.is_empty());
        if let Some((empty, harm)) = empty.find_map(|empty| Some((empty, harm_to(run, empty)?))) {
            report(run.script, empty, &format!("{harm}; {ADVICE}"), lint);
        } else if let Some((empty, harm)) = run.lost_words.iter().find_map(|lost| harm_through_variable(run, *lost)) {
            report(run.script, &empty, &format!("{harm}; {ADVICE}"), lint);
        }
    }
}

/// With the parameter, placed where the variable is used.
fn harm_through_variable(run: CommandRun, (used, assigned): (usize, usize)) -> Option<(Insertion, String)> {
    let (text, all) = (run.script.place.text(), run.script.place.node.known_insertions());
    let empty = all.get(all.partition_point(|each| each.span.start < assigned)).filter(|each| each.span.is_empty())?;
    let is_its_value = !text.get(assigned..empty.span.start)?.contains([' ', '\n', '$']);
    // `${NAME:=default}` would fill it.
    let may_be_filled =
        text.get(assigned..used)?.get(..2000.min(used - assigned)).is_none_or(|between| between.contains(":="));
    let index = run.words.partition_point(|word| word.offset < used).checked_sub(1)?;
    let harm = harm_after(run, index, empty).filter(|_| is_its_value && !may_be_filled && !is_lenient(run))?;
    Some((Insertion { span: used..used, name: empty.name.clone() }, harm))
}

fn is_lenient(run: CommandRun) -> bool {
    run.is_function || run.is_one_of("echo printf sed export [ test")
}

fn harm_to(run: CommandRun, empty: &Insertion) -> Option<String> {
    let offset = empty.span.start;
    let index = run.words.partition_point(|word| word.offset < offset).checked_sub(1)?;
    let word = &run.words[index];
    let written = run.script.place.text().get(word.offset..offset)?;
    if is_lenient(run) || written.len() > 200 {
        return None;
    }
    if is_among(written.trim_start_matches(['"', '\'']), "s3:// http:// https://") {
        let rest = word.text.split_once("://")?.1;
        return (rest.is_empty() || rest.starts_with(['/', '.', ':'])).then(|| "this URL has no host".to_owned());
    }
    let follows_word = written.trim_end_matches([' ', '\t']) == word.text && is_whole_word(run.script, offset);
    harm_after(run, index, empty).filter(|_| follows_word)
}

/// What happens if the word after the one at this index is missing.
fn harm_after(run: CommandRun, index: usize, empty: &Insertion) -> Option<String> {
    let word = &run.words[index];
    if is_among(&last_word(&empty.name), OPTIONAL) {
        return None;
    }
    let is_listed =
        run.line().flags().iter().any(|flag| flag.word == index && flag.name == word.text && flag.needs_value());
    // Any other flag takes a value if the parameter is named after it.
    let flag_word = word.text.strip_prefix("--").and_then(|flag| flag.rsplit(['-', '_']).next());
    if is_listed || flag_word.is_some_and(|flag| flag.len() > 2 && empty.name.to_lowercase().contains(flag)) {
        return Some(format!("{} gets no value", word.text));
    }
    let command: Vec<_> = [run.program()].into_iter().chain(run.operands().map(|word| &*word.text)).collect();
    let command = command.join(" ");
    NEED_AN_OPERAND.contains(&&*command).then(|| format!("{command} gets nothing to work on"))
}
