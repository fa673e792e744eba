//! The examples of every rule, run with the real flags of the tools.

use cfn_boot_template::{Document, Finding, Inputs, Rule, parse_text, plan};
use cfn_boot_tools::check::{self, Examined, Example, Frame, definition, explain};

const START_OF_REFERENCE: &str =
    "<!-- The rest of this page is made from the rules: UPDATE_DOCS=1 cargo test --lib manual -->\n";

fn indented(text: &str, spaces: usize) -> String {
    text.lines().map(|line| format!("{}{line}\n", " ".repeat(spaces))).collect()
}

fn server(init: &str, script: &str) -> String {
    let metadata = if init.is_empty() {
        String::new()
    } else {
        format!("    Metadata:\n      AWS::CloudFormation::Init:\n{}", indented(init, 8))
    };
    format!(
        "Resources:\n  Server:\n    Type: AWS::EC2::Instance\n    CreationPolicy: {{ResourceSignal: {{Timeout: PT10M}}}}\n{metadata}    \
         Properties:\n      ImageId: IMAGE\n      UserData:\n        Fn::Base64: !Sub |\n{}",
        indented(&script.replace("[17 KB of script]", &"date\n".repeat(3400)), 10)
    )
}

fn template(frame: Frame, text: &str, inputs: &mut Inputs) -> String {
    const RUN: &str = "#!/bin/sh\ncfn-boot run --stack ${AWS::StackName} --resource Server --timeout 8m";
    match frame {
        Frame::Config => server(&format!("config:\n{}", indented(text, 2)), RUN),
        Frame::Init => server(text, RUN),
        Frame::Script if text.contains("cfn-init") || text.contains("cfn-boot run") => {
            server("config: {commands: {a: {command: date}}}", text)
        }
        Frame::Script if text.contains("cfn-") => server("", text),
        Frame::Script => server("", text).replace("CreationPolicy", "# CreationPolicy"),
        Frame::Server => format!("Resources:\n  Server:\n    Type: AWS::EC2::Instance\n{}", indented(text, 4)),
        Frame::Template => text.to_owned(),
        Frame::OnImage(path, inner) => {
            let install = "curl -fsSo /usr/bin/cfn-boot https://example.com/cfn-boot; chmod +x /usr/bin/cfn-boot";
            template(*inner, text, inputs)
                .replace("  cfn-boot run ", &format!("  {install}; cfn-boot run "))
                .replace("IMAGE", &format!("'{{{{resolve:ssm:{path}}}}}'"))
        }
        Frame::WithParameter(declared) => {
            format!("Parameters:\n  {declared}\n{}", template(Frame::Script, text, inputs))
        }
        Frame::WithValue(name, value, inner) => {
            inputs.insert(name.to_owned(), value.to_owned());
            template(*inner, text, inputs)
        }
    }
}

fn findings(rule: Rule, example: &Example) -> Vec<Finding> {
    let mut inputs = Inputs::new();
    let source = template(example.frame, &example.text, &mut inputs);
    match parse_text(&source).and_then(|root| Document::new(root, inputs)) {
        // Only a plan shows this one.
        Ok(document) if rule == Rule::UnknownValue => {
            plan::build(&document.metadata(document.resource("Server")).unwrap(), &[]).findings
        }
        Ok(document) if rule == Rule::ShellCheck => super::ShellCheck::find().findings(&document, &source, 1, &[]),
        Ok(document) => check::document(&document, &source, &mut Examined::default()),
        Err(finding) => vec![finding],
    }
}

#[test]
fn each_rule_reports_its_bad_example_and_not_its_good_one() {
    let mut failures = Vec::new();
    for rule in Rule::ALL.iter().copied() {
        let [bad, good] = definition(rule).examples().map(|example| findings(rule, &example));
        if !bad.iter().any(|finding| finding.rule == rule)
            || good.iter().any(|finding| finding.rule == rule || finding.is_error())
        {
            let messages =
                |findings: &[Finding]| findings.iter().map(|finding| finding.in_file("")).collect::<Vec<_>>();
            failures.push(format!("{}: bad gives {:?}, good gives {:?}", rule.name(), messages(&bad), messages(&good)));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// A new rule, or a changed message, fails this until `INSTA_UPDATE=always` has recorded it and someone has read it.
#[test]
fn each_rule_says_this_about_its_bad_example() {
    let mut rules = Rule::ALL.to_vec();
    rules.sort_by_key(|rule| rule.name());
    let said = |rule: Rule| {
        let [bad, _] = definition(rule).examples();
        let lines: String = findings(rule, &bad).iter().map(|finding| finding.in_file(" ") + "\n").collect();
        format!("{}\n{}", rule.name(), lines.replace(" :", "  "))
    };
    insta::assert_snapshot!(rules.into_iter().map(said).collect::<String>());
}

#[test]
fn the_manual_is_made_from_the_rules() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/rules.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let (introduction, _) = manual.split_once(START_OF_REFERENCE).unwrap();
    let mut rules = Rule::ALL.to_vec();
    rules.sort_by_key(|rule| rule.name());
    let rows: String = rules
        .iter()
        .map(|rule| format!("| [`{0}`](#{0}) | {1} | {2} |\n", rule.name(), rule.severities(), rule.summary()))
        .collect();
    let sections: Vec<_> = rules.into_iter().map(explain).collect();
    assert!(sections.iter().all(|text| !text.contains("](")), "`check --explain` prints this, so write no link in it");
    let expected = format!(
        "{introduction}{START_OF_REFERENCE}\n| Rule | Severity | Meaning |\n|---|---|---|\n{rows}\n{}",
        sections.join("\n")
    );
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == expected,
        "docs/reference/rules.md is out of date; run this test with UPDATE_DOCS=1"
    );
}

#[test]
fn no_damaged_example_causes_a_panic() {
    const PIECES: [&str; 16] =
        ["é", "\"", "'", "$", "${", "<unknown:", ">", "\\", "/", "#", " ", "=", "{{", "--", "\\r", "."];
    let mut random = fastrand::Rng::with_seed(2026);
    for rule in Rule::ALL.iter().copied().filter(|rule| ![Rule::Limit, Rule::UserDataSize].contains(rule)) {
        let whole = template(definition(rule).frame, definition(rule).bad, &mut Inputs::new());
        for _ in 0..15 {
            let mut source = whole.clone();
            let start = source.floor_char_boundary(random.usize(source.len() / 3..source.len()));
            let end = source.floor_char_boundary(start + random.usize(..3));
            source.replace_range(start..end, PIECES[random.usize(..PIECES.len())]);
            if let Ok(document) = parse_text(&source).and_then(|root| Document::new(root, Inputs::new())) {
                let findings = check::document(&document, &source, &mut Examined::default());
                let lines = 1..=source.lines().count();
                assert!(findings.iter().all(|finding| lines.contains(&finding.position.line)), "{source}");
            }
        }
    }
}
