use super::{Check, Definition, Example};
use crate::check::lint::Lint;
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{Place, Run, is_among, launch_data};
use cfn_boot_template::shell::Join;

pub const RULE: Definition = Definition {
    reason: "With `HttpTokens: required`, which is the default of Amazon Linux 2023 and Ubuntu 24.04, such a \
        request gets 401 and the variable stays empty.",
    bad: Example::OnImage(
        "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64",
        &Example::Script(
            "#!/bin/bash
curl -s http://169.254.169.254/latest/meta-data/instance-id",
        ),
    ),
    good: Example::OnImage(
        "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64",
        &Example::Script(
            "#!/bin/bash
ec2-metadata --instance-id",
        ),
    ),
    checks: &[Check::Boot(check)],
};

const ADDRESS: &str = "169.254.169.254";
const KEYS: [&str; 6] =
    ["instance-id", "instance-type", "local-ipv4", "public-ipv4", "placement/region", "placement/availability-zone"];

fn check(boot: &Boot, lint: &mut Lint) {
    let Some(owner) = boot.owner else { return };
    let is_request = |run: &Run| {
        is_among(run.program(), "curl wget")
            && run.arguments().iter().any(|word| {
                word.text.contains("169.254.169.")
                    || word.text.contains("/latest/meta-data/")
                    || word.text.contains("/latest/api/token")
            })
    };
    let scripts = boot.contents().scripts;
    let requests: Vec<_> = scripts.iter().flat_map(|script| script.runs()).filter(is_request).collect();
    let written = launch_data(owner).and_then(|data| data.entry("MetadataOptions"));
    let options = written.and_then(|options| lint.stack.document.value(&options.node));
    let is_off = options.as_ref().is_some_and(|options| options.get_text("HttpEndpoint") == Some("disabled"));
    if let Some(entry) = written.filter(|_| is_off && boot.user_data.is_some()) {
        let message = "user data comes from the metadata service, so it never runs; set HttpEndpoint to enabled";
        return lint.report(&Place::in_resource(owner, entry), message);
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
            path.is_some_and(|(_, path)| {
                path != *key && path.trim_end_matches('/') != *key && strsim::osa_distance(path, key) == 1
            })
        };
        let host = run.arguments().iter().find_map(|word| word.text.strip_prefix("http://")?.split(['/', ':']).next());
        if host.is_some_and(|host| host != ADDRESS && strsim::osa_distance(host, ADDRESS) <= 2 && has("/latest/")) {
            lint.report(&run.place(), format!("the metadata service is at {ADDRESS}"));
        } else if !has(ADDRESS) {
            continue;
        } else if let Some(key) = KEYS.into_iter().find(is_near) {
            lint.report(&run.place(), format!("the metadata service has no such path; did you mean {key}?"));
        } else if ["/latest/metadata", "/latest/meta_data", "/latest/userdata", "254/meta-data"].into_iter().any(has) {
            lint.report(
                &run.place(),
                "the metadata service has no such path; write /latest/meta-data/ or /latest/user-data",
            );
        } else if has("api/token") && !(has("put") && has("ttl-seconds")) && !run.may_hide_flags() {
            lint.report(&run.place(), "a token is given only for PUT with the header X-aws-ec2-metadata-token-ttl-seconds; add what is missing");
        } else if !why.is_empty()
            && !has("x-aws-ec2-metadata-token")
            && !run.may_hide_flags()
            && run.follows != Some(Join::Or)
            && run.followed_by != Some(Join::Or)
        {
            lint.report(
                &run.place(),
                format!("{why}, so this request gets 401; get a token first, and send it as X-aws-ec2-metadata-token"),
            );
        }
    }
}
