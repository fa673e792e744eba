use std::process::{Command, Stdio};

use proptest::prelude::*;

use super::*;
use crate::tests::seeded;
use crate::{Fact, Insertion};

const VALID: &[&str] = &[
    "if [ -f /a ]; then echo 'a' \"$b\"; elif true; then :; else exit 1; fi",
    "for i in a b $(seq 3); do echo ${i:-x} >>/a 2>&1; done",
    "while read -r a; do case $a in (a|b) echo ;; *) ;; esac; done </a",
    "x=$(case a in a) echo Y;; esac); echo \"`date`\" $((1 + (2 * 3)))",
    "echo \"$(cat <<'EOF'\nshe said \"hello\nEOF\n)\"",
    "cat <<-A <<B | tee /a\n\t$x\n\tA\nit's\nB\necho done",
    "function a { b; }\nc() (\n d &&\n e ||\n f\n)\n! a | b &",
    "declare -a a=(1 2\n 3); a[1]=x; a+=y; echo ${a[@]} $'a\\'b' <(ls)",
    "[[ $a =~ ^(b|c)+$ && -n $d ]] && (( e > 1 )) # it's",
    "for i do { a; b; } >/c; done; ( (a); (b) )",
    "until a; do sleep 1; done\necho a \\\n  b; find . -exec c {} \\;",
];

fn is_valid(script: &str) -> bool {
    parser::parse(script, &mut { MAX_WORK }).1.problem.is_none()
}

fn bash_accepts(script: &str) -> bool {
    Command::new("bash").args(["-n", "-c", script]).stderr(Stdio::null()).status().unwrap().success()
}

fn commands(script: &str) -> Vec<String> {
    let words = |each: &Invocation| each.words.iter().map(|word| readable(&word.text)).collect::<Vec<_>>().join(" ");
    trace(script).invocations.iter().map(words).collect()
}

/// The bash of macOS is from 2007, and has another grammar.
#[cfg(target_os = "linux")]
#[test]
fn bash_agrees_on_each_script_and_on_each_with_one_sign_lost() {
    for script in VALID {
        assert!(is_valid(script) && bash_accepts(script), "{script}");
        for (index, _) in script.match_indices(['"', '\'', ';', '(', ')', '}', '`', '\n']) {
            let damaged = format!("{}{}", &script[..index], &script[index + 1..]);
            // The operators inside [[ ]] and (( )) are not parsed, so a mistake there may pass.
            let may_pass = script.contains("[[");
            let (ours, theirs) = (is_valid(&damaged), bash_accepts(&damaged));
            assert!(ours == theirs || (ours && may_pass), "bash: {theirs}: {damaged}");
        }
    }
}

#[test]
fn variables_functions_traps_and_wrappers_are_followed() {
    assert_eq!(commands("A=/b/init; F='-v -s'; sudo -u x env C=d $A $F \"$F\" $G"), ["/b/init -v -s -v -s ${G}"]);
    assert_eq!(commands("f() { g \"$@\" $2; }; trap 'h $?' EXIT; f a b")[1..], ["f a b", "g a b b", "h ${?}"]);
    assert_eq!(commands("A=$(which init); bash -c \"$A <unknown:B c>\"")[2], "${...}/init ${B c}");
    assert_eq!(commands("A=1; if b; then A=2; fi; c $A")[1], "c ${A}");
}

#[test]
fn the_exit_status_is_followed() {
    let status = |script| trace(script).invocations.last().unwrap().words[1].status;
    assert_eq!(status("a; code=$?; b; c $code"), Some(Status::Of(0)));
    assert_eq!(status("a; b; c $?"), Some(Status::Of(1)));
    assert_eq!(status("a | b; c $?"), Some(Status::Of(1)));
    assert_eq!(status("a; b=1; c $?"), Some(Status::Zero));
    assert_eq!(status("a; d=$(b); c $?"), Some(Status::Of(1)));
}

/// Follows a script in which each `«value»` is a parameter's.
fn with_values(script: &str, tracing: Tracing) -> Trace {
    let (mut text, mut given) = (String::new(), Vec::new());
    for (index, piece) in script.split(['«', '»']).enumerate() {
        given.extend(
            (index % 2 == 1).then(|| Insertion { span: text.len()..text.len() + piece.len(), name: "P".into() }),
        );
        text.push_str(piece);
    }
    trace_paths(&text, &given, tracing, &mut { MAX_WORK })
}

#[test]
fn parameters_choose_branches() {
    use Fact::{No, Unknown, Yes};
    for (script, runs, words) in [
        ("if [ '«a»' = a ]; then x «a»; fi", Yes, "a"),
        ("if [ '«a»' = b ]; then x «a»; fi", No, "${P}"),
        ("if [ a = b ]; then x; fi", Unknown, ""),
        ("if [ '«a»' = b ]; then :; elif y; then :; else x; fi", Unknown, ""),
        ("B=«»; if [ -n \"$B\" ]; then x s3://$B/a s3://«»/b -c «» d; fi", No, "s3://${B}/a s3://${P}/b -c ${P} d"),
        ("B=«»; if [ ! -z $B ]; then x; fi", No, ""),
        ("B=«»; if [ -n $B ]; then x; fi", Yes, ""),
        ("B=«»; [ -z \"$B\" ] && B=c; x $B", Yes, "c"),
        ("B=«»; [[ -z $B || -f /a ]] && exit; x", No, ""),
        ("[[ «a» != a && -f /a ]] || x", Yes, ""),
        ("if «false»; then x; fi", No, ""),
        ("[ «2» -gt 1 ] && x", Yes, ""),
        ("M=«plain»; case $M in gpu*) x $M;; esac", No, "${M}"),
        ("case «gpu2» in a|gpu*) V=1;; *) V=2;; esac; x $V", Yes, "1"),
        ("case «a» in a) y;& b) x;; esac", Unknown, ""),
        ("V=1; if y; then V=2; x $V; fi", Unknown, "2"),
        ("V=1; if y; then V=2; else x $V; fi", Unknown, "1"),
        ("V=1; (V=2); y | V=3; x $V", Yes, "1"),
        ("y || exit 1; x", Yes, ""),
        ("y && exit 0; x", Unknown, ""),
        ("f() { exit; }; (f); y | f; z=$(f); x", Yes, ""),
        ("f() { exit; }; f; x", No, ""),
        ("f() { y && return; z; }; f; x", Yes, ""),
        ("f() { return; x; }; f", No, ""),
        ("for i in a; do y && break; done; x", Yes, ""),
        ("if y; then exit 0; else exit 1; fi; x", No, ""),
        ("F=false; if $F; then x; fi", No, ""),
        ("F=no; [ $F = yes ] || x", Yes, ""),
        ("F=false; . /a; if $F; then x; fi", Unknown, ""),
        ("F=false; for i in a; do y && F=true && break; done; if $F; then x; fi", Unknown, ""),
        ("(( 0 )) && x", No, ""),
        ("exec >/a; x", Yes, ""),
        ("exec y; x", No, ""),
    ] {
        let found = with_values(script, Tracing::WithValues);
        let x = found.invocations.iter().find(|each| each.program() == "x").unwrap();
        let arguments = Vec::from_iter(x.arguments().iter().map(|word| readable(&word.text)));
        assert_eq!((x.runs, arguments.join(" ").as_str()), (runs, words), "{script}");
    }
}

#[test]
fn a_command_knows_the_conditions_on_its_way() {
    let found = with_values("[ -z \"$A\" ] && exit 1; if [ -f /b ] || c; then :; else x; fi", Tracing::WithValues);
    let guards = std::iter::successors(found.invocations.last().unwrap().guard, |index| found.guards[*index].outer);
    let answers = Vec::from_iter(guards.flat_map(|index| found.guards[index].answers.clone()));
    let questions = [Question::File("/b".into()), Question::Succeeds(3..4), Question::IsEmpty("<unknown:$A>".into())];
    assert_eq!(answers, questions.map(|question| (question, Fact::No)));
}

/// Each script is run with a `work` that fails, and a `send` that prints its argument.
#[cfg(target_os = "linux")]
#[test]
fn bash_agrees_on_what_is_sent_after_a_failure() {
    for script in [
        "work; send $?",
        "work; :; send $?",
        "work; a=$?; :; send $a",
        "set -e; work; send $?",
        "set -e; work && :; send $?",
        "set -e; work || a=$?; send $a",
        "set -e; a=$(work); send $?",
        "f() { local a=$(work); }; f; send $?",
        "work && send 0",
        "work || true; send $?",
        "work || exit 1; send 0",
        "! work; send $?",
        "work | tee; send $?",
        "set -o pipefail; work | tee; send $?",
        "work & send $?",
        "if work; then send 0; else send $?; fi",
        "if ! work; then send $?; fi",
        "if ! work; then :; fi; send $?",
        "work; if [ $? -ne 0 ]; then a=1; else a=0; fi; send $a",
        "work; case $? in 0) send 0;; *) send 1;; esac",
        "f() { work; :; }; f; send $?",
        "f() { work || return 1; :; }; f; send $?",
        "f() { \"$@\"; }; g() { send $1; exit; }; f work || g 1; g 0",
        "set -e; f() { work; :; }; f || send 1; send 0",
        "(set -e; work; :); send $?",
        "(work || exit 1; :); send $?",
        "for i in a; do work && break; :; done; send $?",
        "trap 'send $?' EXIT; work; :",
        "set -e; trap 'send $?' EXIT; work; :",
        "set -e; trap ':; send $?' EXIT; work",
        "set -e; trap 'send $?' EXIT; trap - EXIT; work",
        "set -e; a=1; trap 'send $a' EXIT; work; a=0",
        "trap 'send 1' ERR; work; send 0",
        "set -e; trap 'send 1' ERR; f() { work; :; }; f; send 0",
        "set -eE; trap 'send 1' ERR; f() { work; :; }; f; send 0",
    ] {
        let whole = format!("work() {{ return 1; }}; send() {{ echo $1; }}; {script}");
        let printed = Command::new("bash").args(["-c", &whole]).stdin(Stdio::null()).output().unwrap().stdout;
        let found = with_values(script, Tracing::WithFailure(script.find("work").unwrap()));
        let sent = found.invocations[found.failed.unwrap()..].iter().find(|each| each.program() == "send");
        assert!(sent.is_none_or(|sent| sent.runs == Fact::Yes), "{script}");
        assert_eq!(sent.map(|sent| sent.operand(0)), str::from_utf8(&printed).unwrap().lines().next(), "{script}");
    }
}

#[test]
fn deep_or_multiplying_scripts_stop_at_a_limit() {
    let calls: String = (1..40).map(|level| format!("f{level}() {{ f{0}; f{0}; }}\n", level - 1)).collect();
    let nested = ["( ", "$(", "{ ", "\"${a:-", "if ", "f() ", "<(", "a=($("].map(|opener| opener.repeat(10_000));
    for script in
        nested.into_iter().chain([calls + "f39", "a='sh -c \"$a\"'; f() { f; }; ".to_owned() + &"{ ".repeat(99)])
    {
        assert_eq!(trace(&script).notes.problem, Some(Problem::Limit), "{script:.40}");
    }
    let many = |text: &str| text.repeat(2000);
    for script in [
        format!("f() {{ echo {}; }}\n{}", many("a "), many("f\n")),
        format!("f() {{ g {}; }}\nf {}", many("$@ "), many("a ")),
        format!("a={}\nf() {{ echo {}; }}\n{}", "b".repeat(1000), many("$a"), many("f\n")),
        format!("echo {} {}", many("bbbb"), many("|cat")),
        format!("echo `{}`", "( ".repeat(50)),
        format!("sh -c '{}'", "( ".repeat(50)),
    ] {
        let found = trace(&script);
        assert_eq!(found.notes.problem, Some(Problem::Limit), "{script:.40}");
        assert!(found.invocations.iter().map(|each| each.words.len()).sum::<usize>() < 50_000, "{script:.40}");
    }
    assert_eq!(commands(&format!("a=b\n{}c $a", "a=$a$a\n".repeat(100))).len(), 1);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_text_causes_a_panic(text in "(if |then |fi|case |in |sh -c |trap |<<|<unknown:|\\$\\(|\\$\\{|\\[\\[ |a=|[aé«“1 \n\t;&|()<>{}\\[\\]'\"`$\\\\#!-]){0,30}") {
        trace(&text);
        with_values(&text, Tracing::WithValues);
        with_values(&text, Tracing::WithFailure(0));
    }
}
