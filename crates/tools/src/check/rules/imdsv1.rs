use super::{AMAZON_LINUX, Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{CommandRun, Place, launch_data};
use cfn_boot_template::Severity;
use cfn_boot_template::shell::{Join, When};

pub const RULE: Definition = Definition {
    reason: "With `HttpTokens: required`, a request without a token gets a 401, and the script's variable stays \
        empty. That setting is the default on Amazon Linux 2023 and Ubuntu 24.04.",
    frame: Frame::OnImage(AMAZON_LINUX, &Frame::Script),
    bad: "#!/bin/bash
curl -s http://169.254.169.254/latest/meta-data/instance-id",
    good: Good::Text(
        "#!/bin/bash
ec2-metadata --instance-id",
    ),
    checks: &[ForEach::Boot(check)],
};

const ADDRESS: &str = "169.254.169.254";
const SIGNS: [&str; 3] = ["169.254.169.", "/latest/meta-data/", "/latest/api/token"];
const KEYS: [&str; 6] =
    ["instance-id", "instance-type", "local-ipv4", "public-ipv4", "placement/region", "placement/availability-zone"];

fn check(boot: &Boot, lint: &mut Lint) {
    let Some(owner) = boot.owner else { return };
    let is_request = |run: &CommandRun| run.is_one_of("curl wget") && SIGNS.iter().any(|sign| run.mentions(sign));
    let scripts = boot.contents().scripts;
    let requests: Vec<_> = scripts.iter().flat_map(|script| script.runs()).filter(is_request).collect();
    let written = launch_data(owner).and_then(|data| data.entry("MetadataOptions"));
    let options = written.and_then(|options| lint.stack.document.value(&options.node));
    let is_off = options.as_ref().is_some_and(|options| options.get_text("HttpEndpoint") == Some("disabled"));
    if let Some(entry) = written.filter(|_| is_off && boot.user_data.is_some()) {
        let message = "user data comes from the metadata service, so it never runs; set HttpEndpoint to enabled";
        return lint.report_as(Severity::Error, &Place::in_resource(owner, entry), message);
    }
    let has_template = launch_data(owner).is_some_and(|data| data.get("LaunchTemplate").is_some());
    let why = match options.as_ref().and_then(|options| options.get_text("HttpTokens")) {
        Some("required") => "HttpTokens is required",
        None if boot.image.requires_tokens && !has_template => "this image requires tokens",
        _ => "",
    };
    for run in requests {
        let has = |sign: &str| run.arguments().iter().any(|word| word.text.to_lowercase().contains(sign));
        let path = run.arguments().iter().find_map(|word| word.text.split_once("/latest/meta-data/"));
        let is_near = |key: &&str| {
            path.is_some_and(|(_, path)| path.trim_end_matches('/') != *key && strsim::osa_distance(path, key) == 1)
        };
        let host = run.arguments().iter().find_map(|word| word.text.strip_prefix("http://")?.split(['/', ':']).next());
        let is_whole = !run.may_hide_flags();
        let has_fallback = run.follows == Some(Join::Or) || run.followed_by == Some(Join::Or);
        let is_typo = |host: &str| host != ADDRESS && strsim::osa_distance(host, ADDRESS) <= 2;
        let message = if host.is_some_and(is_typo) && has("/latest/") {
            format!("the metadata service is at {ADDRESS}")
        } else if !has(ADDRESS) {
            continue;
        } else if let Some(key) = KEYS.into_iter().find(is_near) {
            format!("the metadata service has no such path; did you mean {key}?")
        } else if ["/latest/metadata", "/latest/meta_data", "/latest/userdata", "254/meta-data"].into_iter().any(has) {
            "the metadata service has no such path; write /latest/meta-data/ or /latest/user-data".to_owned()
        } else if let Some((name, meant)) = path.and_then(|(_, path)| other_address(run, path)) {
            format!("{name} gets the other kind of address; did you mean {meant}?")
        } else if has("api/token") && !(has("put") && has("ttl-seconds")) && is_whole {
            "a token is given only for PUT with the header X-aws-ec2-metadata-token-ttl-seconds; add what is missing"
                .to_owned()
        } else if !why.is_empty() && !has("x-aws-ec2-metadata-token") && is_whole && !has_fallback {
            let message =
                format!("{why}, so this request gets 401; get a token first, and send it as X-aws-ec2-metadata-token");
            let script = &run.script.place;
            lint.report_once(
                format!("{} {:?}", script.path, script.node.position),
                Severity::Warning,
                &run.place(),
                message,
            );
            continue;
        } else {
            continue;
        };
        lint.report(&run.place(), message);
    }
}

/// The variable that is set to the answer, if its name says private and the path public, or the reverse. With the
/// path that fits the name.
fn other_address<'a>(run: CommandRun<'a>, path: &str) -> Option<(&'a str, String)> {
    let before = run.script.place.text().get(..run.offset())?.trim_end_matches(['$', '(', '`', '"', ' ']);
    let name = before.strip_suffix('=')?.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
    let lower = name.to_lowercase();
    let says = (lower.contains("local") || lower.contains("private"), lower.contains("public"));
    // Without a public address, a script often falls back on the private one, in a branch.
    let meant = match (says, path.split_once('-')?) {
        ((true, false), ("public", rest)) => format!("local-{rest}"),
        ((false, true), ("local", rest)) if run.when == When::Always => format!("public-{rest}"),
        _ => return None,
    };
    Some((name, meant))
}
