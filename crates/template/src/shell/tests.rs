use std::process::{Command, Stdio};

use proptest::prelude::*;

use super::*;
use crate::tests::seeded;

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
    fn no_text_causes_a_panic(text in "(if |then |fi|case |in |sh -c |trap |<<|<unknown:|\\$\\(|\\$\\{|\\[\\[ |a=|[aé“1 \n\t;&|()<>{}\\[\\]'\"`$\\\\#!-]){0,30}") {
        trace(&text);
    }
}
