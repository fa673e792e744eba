use serde::de::IgnoredAny;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::known::aws_cli::{GLOBAL_FLAGS, operands};
use cfn_boot_analysis::known::aws_commands::COMMANDS;
use cfn_boot_analysis::read::{CommandRun, Stack, Systems, is_among};
use cfn_boot_template::nearest;
use cfn_boot_template::shell::{Argument, is_known, readable};

pub const RULE: Definition = Definition {
    reason: "cfn-boot knows the AWS CLI commands that boots often use, and their flags. It also reports a `Ref` that \
        gives the wrong kind of value. For example, `Ref` of an Elastic IP gives its address, not its allocation ID. \
        `Ref` of a database gives its name, not its host.",
    frame: Frame::Script,
    bad: "#!/bin/bash
aws ssm get-parameter --nmae /app/key --region ${AWS::Region}",
    good: Good::Replace("--nmae", "--name"),
    checks: &[ForEach::Command(check), ForEach::Command(references), ForEach::Boot(only_in_version_1)],
};

/// Flags of any program, the types whose `Ref` they cannot use, and the attribute that they need.
const ATTRIBUTES: [(&str, &str, &str); 4] = [
    ("--allocation-id", "AWS::EC2::EIP", "AllocationId"),
    ("--dbhost --host -h", "AWS::RDS::DBInstance AWS::RDS::DBCluster", "Endpoint.Address"),
    ("--role-arn", "AWS::IAM::Role", "Arn"),
    ("--queue-name", "AWS::SQS::Queue", "QueueName"),
];
/// Flags that take what `Ref` gives.
const WITHOUT_ATTRIBUTE: &str = "--auto-scaling-group-name --auto-scaling-group-names --load-balancer-name --bucket --queue-url \
    --instance-id --table-name --log-group-name";

fn check(run: CommandRun, lint: &mut Lint) {
    if run.family() == "aws" {
        match command(run).or_else(|| values(run)) {
            // For the other services, a newer CLI may know more than the table.
            Some(message) if operands(&run).first() == Some(&"s3") => lint.report_failure(&run.place(), message),
            problem => lint.report_command(run, problem),
        }
    }
}

/// Amazon Linux comes with version 2 since 2023.
fn only_in_version_1(boot: &Boot, lint: &mut Lint) {
    let has_version_2 = boot.image.is_stock && boot.image.is_one_of(Systems::AmazonWithDnf);
    let is_removed = |run: &CommandRun| run.family() == "aws" && run.matches("ecr get-login");
    for run in boot.runs().filter(|run| has_version_2 && is_removed(run) && !boot.mentions(&["awscli"])) {
        lint.report(
            &run.place(),
            "version 2 of the AWS CLI has no get-login; pipe get-login-password into docker login",
        );
    }
}

fn command(run: CommandRun) -> Option<String> {
    let [service, name, ..] = operands(&run)[..] else { return None };
    let Some((.., required, optional)) = COMMANDS.iter().find(|(own, command, ..)| (*own, *command) == (service, name))
    else {
        return misspelled(service, name);
    };
    let known = || required.split_whitespace().chain(optional.split_whitespace()).chain(GLOBAL_FLAGS.split(' '));
    let given: Vec<_> = run.line().flags().iter().filter_map(|flag| flag.name.strip_prefix("--")).collect();
    // The CLI takes the start of a flag for the whole.
    let is_valid = |flag: &str| known().any(|own| own.starts_with(flag) || flag.strip_prefix("no-") == Some(own));
    let mut unknown = given.iter().filter(|flag| is_known(flag) && !is_valid(flag));
    if let Some((flag, meant)) = unknown.find_map(|flag| Some((flag, nearest(flag, known())?))) {
        return Some(format!("aws {service} {name} has no --{flag}; did you mean --{meant}?"));
    }
    let may_hide_it = run.operands().any(Argument::is_computed)
        || given.iter().any(|flag| flag.starts_with("cli-input") || flag.starts_with("generate-cli"))
        || run.has(&["help"]);
    let missing = required.split_whitespace().find(|own| !given.iter().any(|flag| own.starts_with(flag)))?;
    (!may_hide_it).then(|| format!("aws {service} {name} needs --{missing}; add it"))
}

fn misspelled(service: &str, name: &str) -> Option<String> {
    // Many real commands differ only in a plural or a version, but none of EC2's that are known here.
    let plain = |text: &str| text.replace('_', "-").to_lowercase();
    let is_typo = |word: &str, known: &str| {
        word != known
            && (service == "ec2" || word.trim_end_matches('s') != known.trim_end_matches('s'))
            && (plain(word) == known || known.len() > 6 && strsim::osa_distance(word, known) == 1)
    };
    let is_other_service = |own: &str| {
        is_typo(service, own)
            || (own, service) == ("elb", "elasticloadbalancing")
            || (own, service) == ("elb", "elbv2") && name == "describe-instance-health"
    };
    let is_meant =
        |own: &str, command: &str| own == service && is_typo(name, command) || command == name && is_other_service(own);
    let (own, command, ..) = COMMANDS.iter().find(|(own, command, ..)| is_meant(own, command))?;
    Some(format!("there is no command aws {service} {name}; did you mean aws {own} {command}?"))
}

fn values(run: CommandRun) -> Option<String> {
    if let ["s3", verb, rest @ ..] = &operands(&run)[..] {
        let is_local = |path: &&str| is_known(path) && !path.starts_with("s3://") || path.starts_with("https://");
        let (copies, is_whole) = (is_among(verb, "cp sync"), !run.may_hide_flags());
        let is_directory = rest.first().is_some_and(|source| source.ends_with('/'));
        if is_among(verb, "copy get download put upload list") {
            return Some(format!("aws s3 has no command {verb}; use cp, sync or ls"));
        } else if copies && rest.len() == 2 && rest.iter().all(is_local) {
            return Some(format!("aws s3 {verb} needs an address that starts with s3://"));
        } else if copies && rest.first().is_some_and(|source| source.starts_with("s3://") && source.contains('*')) {
            return Some(format!(
                "aws s3 {verb} takes * as part of the key; choose files with --exclude and --include"
            ));
        } else if copies && rest.len() == 1 && is_whole && !run.has(&["-"]) && *rest != ["help"] {
            return Some(format!("aws s3 {verb} needs a source and a target"));
        } else if *verb == "cp" && is_directory && !run.has(&["--recursive"]) && is_whole {
            return Some("aws s3 cp copies a directory only with --recursive; add it".to_owned());
        }
    }
    run.flag_values().find_map(|(flag, value)| {
        let value = value.text.as_str();
        let is_no_region = ["AWS::Stack", "AWS::AccountId", "AvailabilityZone"].iter().any(|sign| value.contains(sign));
        let is_object = value.starts_with('{') && value.contains(':') && is_known(value);
        let why = match flag {
            "--output" if is_known(value) && !is_among(value, "json text table yaml yaml-stream off") => {
                "takes json, text, table or yaml"
            }
            "--region" if is_no_region || value.starts_with("--") => "needs a region",
            "--query" if value.matches('[').count() != value.matches(']').count() && !value.contains('`') => {
                "has a bracket that is not matched"
            }
            "--query" | "--value" | "--message" | "--message-body" | "--secret-string" | "--filter-pattern" => {
                return None;
            }
            _ if flag.starts_with("--") && is_object && serde_json::from_str::<IgnoredAny>(value).is_err() => {
                "does not get valid JSON; check the quotes that the shell removes"
            }
            _ => return None,
        };
        Some(format!("{flag} {why}"))
    })
}

fn references(run: CommandRun, lint: &mut Lint) {
    let mut given = run.flag_values().filter(|(_, value)| value.text.starts_with('<'));
    lint.report_command(run, given.find_map(|(flag, value)| wrong_reference(flag, &value.text, lint.stack)));
}

fn wrong_reference(flag: &str, value: &str, stack: &Stack) -> Option<String> {
    let resource = stack.resource_in(value).filter(|_| value.matches('<').count() == 1 && value.ends_with('>'))?;
    let (name, kind) = (&resource.key, resource.node.get_text("Type")?);
    let is_attribute = kind.starts_with("AWS::") && (value.ends_with(".Arn>") || value.ends_with(".DNSName>"));
    let wanted = match ATTRIBUTES.iter().find(|(flags, kinds, _)| is_among(flag, flags) && is_among(kind, kinds)) {
        Some((.., attribute)) if !value.contains(attribute) => format!("{name}.{attribute}"),
        None if is_attribute && is_among(flag, WITHOUT_ATTRIBUTE) => name.to_string(),
        _ => return None,
    };
    Some(format!("{flag} cannot use {}; write ${{{wanted}}}", readable(value)))
}
