use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::known::aws_cli;
use cfn_boot_analysis::read::{
    Call, CommandRun, IamRequest, Place, Profile, ShellScript, Stack, is_of_type, launch_data,
};
use cfn_boot_runtime::flags::{Flag, Tool};
use cfn_boot_template::model::{S3Signer, Scheme};
use cfn_boot_template::shell::{is_known, readable};
use cfn_boot_template::{AUTHENTICATION_KEY, Entry, Node};

pub const RULE: Definition = Definition {
    reason: "A download from a private bucket needs an instance profile whose role has `s3:GetObject` on the objects. \
        An https URL also needs a block in `AWS::CloudFormation::Authentication`. The AWS CLI, and cfn-init with \
        `--role`, need IAM permissions for their calls. The rule assumes that a policy outside the template may allow \
        anything. So it checks an `s3://` source in a bucket from elsewhere only if a policy of the role names that \
        bucket.",
    frame: Frame::Template,
    bad: r#"Resources:
  Assets: {Type: AWS::S3::Bucket}
  Role:
    Type: AWS::IAM::Role
    Properties:
      Policies:
        - PolicyName: read
          PolicyDocument:
            Statement: [{Effect: Allow, Action: "s3:GetObject", Resource: !Sub "${Assets.Arn}"}]
  Profile: {Type: AWS::IAM::InstanceProfile, Properties: {Roles: [!Ref Role]}}
  Server:
    Type: AWS::EC2::Instance
    Metadata:
      AWS::CloudFormation::Init:
        config: {sources: {/srv/app: !Sub "s3://${Assets}/app.zip"}}
    Properties: {IamInstanceProfile: !Ref Profile}"#,
    good: Good::Replace(r#""${Assets.Arn}"}]"#, r#""${Assets.Arn}/*"}]"#),
    checks: &[ForEach::Boot(check), ForEach::Resource(profile)],
};

const BUCKET: &str = "AWS::S3::Bucket";

fn check(boot: &Boot, lint: &mut Lint) {
    let stack = lint.stack;
    let Some(owner) = boot.owner else { return };
    let profile = Profile::of(owner, stack);
    let blocks: Vec<_> = boot.applied.iter().flat_map(|metadata| &metadata.built.plan.authentication).collect();
    for step in boot.steps() {
        let secrets = step.get("secrets").into_iter().flat_map(Node::children);
        for location in secrets.chain(step.get("source")) {
            let text = location.text().unwrap_or_default();
            let action = match text.split_once(':') {
                Some(("ssm", _)) => "ssm:GetParameter",
                Some(("secretsmanager", _)) => "secretsmanager:GetSecretValue",
                _ => continue,
            };
            let access = IamRequest { action, resource: stack.resource_in(text), ..IamRequest::default() };
            needs(&access, profile, &step.place.with(location), lint);
        }
        let Some(download) = step.action.download() else { continue };
        let (place, text) = (step.place_of("source"), download.location.to_string());
        let named = blocks.iter().find(|block| Some(&block.name) == download.authentication.as_ref());
        let Some(name) = bucket_in(&text) else { continue };
        let access = IamRequest {
            action: "s3:GetObject",
            resource: stack.resource_of_type(name, BUCKET),
            name,
            key: key_in(&text, name),
        };
        // CDK keeps its assets in a private bucket.
        let is_closed = access
            .resource
            .map_or(name.starts_with("cdk-") && name.contains("-assets-"), |bucket| is_private(bucket, stack));
        // A bucket from elsewhere may be public, or have a policy for the role.
        let is_limited_by_role = || {
            access.resource.is_none()
                && matches!(profile, Profile::Role(role) if access.has_bucket_named_by(role, stack))
        };
        let refers_to_it = |bucket: &str| {
            let both = stack.resource_in(bucket).zip(access.resource);
            !is_known(name) && !bucket.ends_with(".Arn>") && both.is_some_and(|(one, other)| one.key == other.key)
        };
        let lists_it = |buckets: &[String]| buckets.iter().any(|bucket| bucket == name || refers_to_it(bucket));
        let block = named.or_else(|| {
            blocks.iter().find(|block| matches!(&block.scheme, Scheme::S3 { buckets, .. } if lists_it(buckets)))
        });
        match (block.map(|block| &block.scheme), &download.authentication) {
            (Some(Scheme::S3 { signer: S3Signer::Role(role), .. }), _) => match wrong_role("roleName", role, profile, stack) {
                Some(message) => lint.report(&place, message),
                None if access.resource.is_none_or(|bucket| is_private(bucket, stack)) => needs(&access, profile, &place, lint),
                None => {}
            },
            (Some(_), _) => {}
            (None, Some(name)) if is_known(name) => lint.report(&step.place_of("authentication"), format!("{AUTHENTICATION_KEY} has no block {name}, so the download is not signed; fix the name")),
            _ if text.starts_with("s3:") && (is_closed || is_limited_by_role()) => needs(&access, profile, &place, lint),
            _ if !is_closed => {}
            _ => lint.report(&place, format!("{} is private, and no block of {AUTHENTICATION_KEY} lists it, so this fails with 403; add one with roleName and buckets", readable(name))),
        }
    }
    boot.contents().shell_scripts().for_each(|script| release(script, profile, lint));
    boot.calls().take(100).for_each(|(run, call)| tool(run, call, profile, lint));
    let reads_parameter = |run: &CommandRun| {
        run.program() == "amazon-cloudwatch-agent-ctl"
            && run.value_of(&["-c"]).is_some_and(|config| config.text.starts_with("ssm:"))
    };
    for run in boot.runs().filter(reads_parameter).take(100) {
        needs(&IamRequest { action: "ssm:GetParameter", ..IamRequest::default() }, profile, &run.place(), lint);
    }
    if !boot.mentions(&["AWS_ACCESS_KEY_ID", "aws_access_key_id", "--profile"]) {
        let signed = boot.runs().filter(|run| run.program() == "aws" && !run.has(&["--no-sign-request"]));
        signed.take(100).for_each(|run| command(run, profile, lint));
    }
}

/// The script of `cfn-boot user-data` signs with the role. One tarball is enough, since an instance takes only its own.
fn release(script: &ShellScript, profile: Profile, lint: &mut Lint) {
    let Some((installer, place)) = script.installer().filter(|(it, _)| it.from.starts_with("s3://")) else { return };
    let name = bucket_in(&installer.from).unwrap_or_default();
    let addresses =
        installer.tarballs.iter().map(|(_, file)| format!("{}/{file}", installer.from.trim_end_matches('/')));
    let addresses: Vec<_> = addresses.collect();
    let resource = lint.stack.resource_of_type(name, BUCKET);
    let requests = addresses.iter().map(|address| IamRequest {
        action: "s3:GetObject",
        resource,
        name,
        key: key_in(address, name),
    });
    let is_allowed =
        |access: &IamRequest| matches!(profile, Profile::Role(role) if access.may_be_allowed(role, lint.stack));
    if let Some(access) = requests.max_by_key(is_allowed) {
        needs(&access, profile, &place, lint);
    }
}

fn command(run: CommandRun, profile: Profile, lint: &mut Lint) {
    let words = aws_cli::operands(&run);
    let is_recursive = run.has(&["--recursive", "sync"]);
    let (action, address) = match words[..] {
        ["s3", "cp" | "sync", source, ..] if source.starts_with("s3://") => ("s3:GetObject".to_owned(), source),
        ["s3", "cp" | "sync", _, target, ..] if target.starts_with("s3://") => ("s3:PutObject".to_owned(), target),
        ["s3", "ls", address, ..] => ("s3:ListBucket".to_owned(), address),
        [service, command, ..] if service != "configure" => (aws_cli::action(service, command).unwrap_or_default(), ""),
        _ => return,
    };
    let name = bucket_in(address).unwrap_or_default();
    let key = if is_recursive || address.ends_with('/') { "" } else { key_in(address, name) };
    let access = IamRequest { action: &action, resource: lint.stack.resource_of_type(name, BUCKET), name, key };
    if !action.is_empty() || matches!(profile, Profile::Missing) {
        needs(&access, profile, &run.place(), lint);
    }
    if is_recursive && action == "s3:GetObject" && matches!(profile, Profile::Role(_)) {
        needs(&IamRequest { action: "s3:ListBucket", ..access }, profile, &run.place(), lint);
    }
}

/// With `--role`, AWS's tools sign their calls with the role, which then needs the permissions.
fn tool(run: CommandRun, call: &Call, profile: Profile, lint: &mut Lint) {
    let Some(role) = call.get(Flag::Role).filter(|_| call.has(Flag::Stack)) else { return };
    let action = match call.tool {
        Tool::Signal => "cloudformation:SignalResource",
        _ => "cloudformation:DescribeStackResource",
    };
    match wrong_role("--role", &role.text, profile, lint.stack) {
        Some(message) => lint.report(&run.place_of(role), message),
        None => needs(&IamRequest { action, ..IamRequest::default() }, profile, &run.place(), lint),
    }
}

fn profile(resource: &Entry, lint: &mut Lint) {
    let stack = lint.stack;
    let Some(entry) = launch_data(resource).and_then(|data| data.entry("IamInstanceProfile")) else { return };
    let Some(value) = stack.document.value(&entry.node) else { return };
    let named = value.scalars().first().and_then(|first| stack.resource_in(first.text()?));
    let is_arn = value.any(&|node| node.text().is_some_and(|text| text.ends_with(".Arn>")));
    // A launch configuration takes either.
    let takes_arn =
        entry.node.find("Arn").is_some() || (is_arn && is_of_type(resource, "AWS::AutoScaling::LaunchConfiguration"));
    let services = |role: &Entry| {
        let policy = role.node.at(&["Properties", "AssumeRolePolicyDocument"])?;
        stack.document.value(&policy.find("Service")?.node)
    };
    let is_other = |service: &Node| service.text().is_some_and(|name| is_known(name) && !name.starts_with("ec2."));
    let trusts_only_others = |role| services(role).is_some_and(|all| all.one_or_many().iter().all(is_other));
    let is_only_statement = |node: &Node| {
        node.get("Statement").is_some_and(|all| all.one_or_many().len() == 1 && all.find("Service").is_some())
    };
    let message = match (named, Profile::of(resource, stack)) {
        (Some(role), _) if is_of_type(role, "AWS::IAM::Role") => {
            format!("{} is a role; put it in an AWS::IAM::InstanceProfile, and name that", role.key)
        }
        (Some(named), _) if is_of_type(named, "AWS::IAM::InstanceProfile") && is_arn != takes_arn => {
            let wanted = if takes_arn { "the ARN, from Fn::GetAtt" } else { "the name, from Ref" };
            format!("no instance can launch with this value; give {wanted} of {}", named.key)
        }
        (_, Profile::Role(role)) if trusts_only_others(role) && role.node.any(&is_only_statement) => {
            format!(
                "{} does not trust EC2, so the instance gets no credentials; add ec2.amazonaws.com to its principals",
                role.key
            )
        }
        _ => return,
    };
    let fails_launch = named.is_some_and(|named| {
        is_of_type(named, "AWS::IAM::Role") && named.node.at(&["Properties", "RoleName"]).is_none()
    });
    lint.report_sure_if(fails_launch, &Place::in_resource(resource, entry), message);
}

fn needs(access: &IamRequest, profile: Profile, place: &Place, lint: &mut Lint) {
    match profile {
        Profile::Missing => {
            lint.report(place, "the instance has no IamInstanceProfile, so it has no credentials for this; add one")
        }
        Profile::Role(role) if !access.may_be_allowed(role, lint.stack) => {
            lint.report(
                place,
                format!("no policy of {} allows {}{}", role.key, access.action, target_and_advice(access)),
            );
        }
        _ => {}
    }
}

/// For an object, the advice names its directory, so that the next version is allowed too.
fn target_and_advice(access: &IamRequest) -> String {
    if access.name.is_empty() {
        return ", which this needs; allow it".to_owned();
    }
    let bucket = access.resource.map_or_else(|| readable(access.name), |bucket| format!("${{{}}}", bucket.key));
    let key = readable(access.key);
    match key.rsplit_once('/') {
        _ if access.action == "s3:ListBucket" => format!(" on {bucket}; allow it"),
        _ if key.is_empty() => format!(" on these objects of {bucket}; allow it"),
        Some((directory, _)) => format!(" on {bucket}/{key}; allow it on {bucket}/{directory}/*"),
        None => format!(" on {bucket}/{key}; allow it"),
    }
}

fn wrong_role(key: &str, name: &str, profile: Profile, stack: &Stack) -> Option<String> {
    let named = stack.resource_in(name);
    let is_wrong = match (named, profile) {
        _ if name.ends_with(".Arn>") || name.starts_with("arn:") => true,
        (Some(named), Profile::Role(role)) => named.key != role.key,
        (Some(named), _) => is_of_type(named, "AWS::IAM::InstanceProfile"),
        (None, Profile::Role(role)) if is_known(name) && !name.contains(['$', '{']) => stack
            .value(role, &["Properties", "RoleName"])
            .is_none_or(|own| own.text().is_some_and(|own| is_known(own) && own != name)),
        (None, _) => {
            stack.document.resource(name).is_some_and(|role| role.node.at(&["Properties", "RoleName"]).is_none())
        }
    };
    is_wrong.then(|| {
        format!(
            "{key} is {}, which is not the name of the instance's role; use Ref of the role in its instance profile",
            readable(name)
        )
    })
}

/// The bucket of an `s3://` or S3 https address, which may have placeholders.
fn bucket_in(address: &str) -> Option<&str> {
    let (scheme, rest) = address.split_once("://")?;
    let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
    let is_of_aws = host.contains("amazonaws.com") || host.contains("AWS::URLSuffix");
    match host.rfind(".s3.").or_else(|| host.rfind(".s3-")) {
        _ if scheme == "s3" || host.ends_with("DomainName>") => Some(host),
        _ if !is_of_aws || host.contains("s3-website") || address.contains('?') => None,
        Some(end) => Some(&host[..end]),
        None => path.split('/').next().filter(|_| host.starts_with("s3")),
    }
}

fn key_in<'a>(address: &'a str, bucket: &str) -> &'a str {
    let after_bucket = address.split_once(bucket).filter(|_| !bucket.is_empty());
    after_bucket.and_then(|(_, rest)| rest.split_once('/')).map_or("", |(_, key)| key)
}

fn is_private(bucket: &Entry, stack: &Stack) -> bool {
    let allows_anyone = |node: &Node| {
        node.get_text("Effect") == Some("Allow")
            && node.get("Principal").is_some_and(|principal| principal.any(&|who| who.text() == Some("*")))
    };
    let acl = bucket.node.at(&["Properties", "AccessControl"]);
    let opens_it = |user: &Entry| is_of_type(user, "AWS::S3::BucketPolicy") && user.node.any(&allows_anyone);
    !acl.is_some_and(|acl| acl.text().is_none_or(|acl| acl.starts_with("Public")))
        && !stack.users_of(bucket).any(opens_it)
}
