use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, PortListener};
use cfn_boot_analysis::known::aws_cli;
use cfn_boot_analysis::read::{CommandRun, GROUP, InstanceNetwork, Place, Stack, is_among, is_of_type, launch_data};
use cfn_boot_template::model::Action;
use cfn_boot_template::shell::is_known;
use cfn_boot_template::{Entry, Node, nearest};

pub const RULE: Definition = Definition {
    reason: "An instance that fails its load balancer's health check gets no traffic, its group may replace it, and a \
        boot that waits for InService never ends. The check needs an open port, a server on it, and a page at its path.",
    frame: Frame::Template,
    bad: "Resources:
  Firewall:
    Type: AWS::EC2::SecurityGroup
    Properties:
      SecurityGroupIngress: [{IpProtocol: tcp, FromPort: 80, ToPort: 80, CidrIp: 10.0.0.0/8}]
  Balancer:
    Type: AWS::ElasticLoadBalancing::LoadBalancer
    Properties: {Instances: [!Ref Server], HealthCheck: {Target: 'HTTP:8080/'}}
  Server:
    Type: AWS::EC2::Instance
    Properties: {SecurityGroupIds: [!Ref Firewall], UserData: !Base64 '#!/bin/sh'}",
    good: Good::Replace("'HTTP:8080/'}}", "'HTTP:80/'}}"),
    checks: &[ForEach::Boot(check), ForEach::Boot(awaited_state), ForEach::Boot(grace_period)],
};

const CLASSIC: &str = "AWS::ElasticLoadBalancing::LoadBalancer";
const TARGET_GROUP: &str = "AWS::ElasticLoadBalancingV2::TargetGroup";
const WEB_ROOT: &str = "/var/www/html";

struct HealthProbe {
    place: Place,
    port: u16,
    /// `None` unless it asks for a page and needs 200.
    path: Option<String>,
}

fn check(boot: &Boot, lint: &mut Lint) {
    let stack = lint.stack;
    let Some(owner) = boot.user_data.map(|each| each.owner) else { return };
    let Some(data) = launch_data(owner) else { return };
    let balancers = balancers_of(owner, stack);
    let wait =
        boot.events.iter().enumerate().find_map(|(index, event)| Some((index, event.run().filter(asks_health)?)));
    if let Some((_, run)) = wait {
        let named = run.value_of(&["--load-balancer-name", "--target-group-arn"]);
        let other = named.and_then(|word| stack.resource_in(&word.text));
        if let Some(other) = other.filter(|other| balancers.iter().all(|own| own.key != other.key))
            && !boot.mentions(&["register-"])
        {
            let message = format!("the instance is not attached to {}, so it is never healthy there", other.key);
            lint.report(&run.place(), message);
        }
    }
    for balancer in balancers {
        let Some(HealthProbe { place, port, path }) = HealthProbe::of(balancer, stack) else { continue };
        let message = match boot.listener_on(port) {
            _ if InstanceNetwork::of(owner, data, stack).is_closed_to(balancer, port) => {
                format!("the security groups of {} do not let this check in on port {port}; allow it", owner.key)
            }
            // The software may be deployed later, by other means.
            PortListener::Nobody if wait.is_some() || matches!(boot.listener_on(80), PortListener::Started(..)) => {
                format!("nothing that {} starts listens on port {port}; fix the port, or start the service", owner.key)
            }
            PortListener::Started(name, start) if wait.is_some_and(|(index, _)| index < start) => {
                format!("the boot waits for this check to pass before it starts {name}; start it first")
            }
            PortListener::Started("httpd", _) if port == 443 && !boot.mentions(&["ssl"]) => {
                "httpd does not listen on port 443 without mod_ssl; check port 80".to_owned()
            }
            PortListener::Started("httpd", _) if path.as_ref().is_some_and(|path| lacks_page(boot, path)) => {
                format!("nothing writes a page for {} in {WEB_ROOT}, so this check fails", path.unwrap_or_default())
            }
            _ => continue,
        };
        lint.report(&place, message);
    }
}

fn asks_health(run: &CommandRun) -> bool {
    run.program() == "aws"
        && run.has(&["describe-instance-health", "describe-target-health", "instance-in-service", "target-in-service"])
}

fn balancers_of<'a>(owner: &'a Entry, stack: &Stack<'a>) -> Vec<&'a Entry> {
    let mut found = Vec::new();
    for launched in stack.launched_from(owner).into_iter().take(10) {
        let lists = ["LoadBalancerNames", "TargetGroupARNs"].map(|key| stack.value(launched, &["Properties", key]));
        let names = lists.iter().flatten().flat_map(Node::scalars).filter_map(Node::text);
        found.extend(names.filter_map(|name| stack.resource_in(name)).chain(stack.users_of(launched)).take(20));
    }
    found.retain(|resource| is_of_type(resource, CLASSIC) || is_of_type(resource, TARGET_GROUP));
    found
}

impl HealthProbe {
    fn of(balancer: &Entry, stack: &Stack) -> Option<Self> {
        let properties = balancer.node.get("Properties")?;
        let text = |path: &[&str]| stack.value(balancer, &[&["Properties"], path].concat())?.text().map(str::to_owned);
        if is_of_type(balancer, CLASSIC) {
            let target = text(&["HealthCheck", "Target"])?;
            let (_, rest) = target.split_once(':')?;
            let (port, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let place = Place::in_resource(balancer, properties.entry("HealthCheck")?);
            return Some(Self { place, port: port.parse().ok()?, path: (!path.is_empty()).then(|| path.to_owned()) });
        }
        let has_own_port = text(&["HealthCheckPort"]).is_some_and(|port| port != "traffic-port");
        let key = if has_own_port { "HealthCheckPort" } else { "Port" };
        // A target can have a port of its own.
        let is_overridden = key == "Port" && properties.get("Targets").is_some_and(|all| all.find("Port").is_some());
        Some(Self {
            place: Place::in_resource(balancer, properties.entry(key).filter(|_| !is_overridden)?),
            port: text(&[key])?.parse().ok()?,
            path: text(&["HealthCheckPath"]).filter(|_| properties.get("Matcher").is_none()),
        })
    }
}

/// Only for a site that is made of `files` alone.
fn lacks_page(boot: &Boot, path: &str) -> bool {
    let files = boot.contents().files;
    let page = format!("{WEB_ROOT}{}", path.split('?').next().unwrap_or_default());
    let is_it = |written: &str| {
        written.strip_prefix(&page).is_some_and(|rest| is_among(&format!("/{rest}"), "/ /index.html /index.php"))
    };
    let may_add_pages = |run: CommandRun| {
        run.words_and_outputs().any(|word| word.text.contains("/var/www") || word.text.contains("/etc/httpd"))
    };
    is_known(path)
        && files.iter().any(|file| file.name().contains(".htm"))
        && !files.iter().any(|file| is_it(&file.path) || file.path.starts_with("/etc/httpd"))
        && !boot.runs().any(may_add_pages)
        && !boot.steps().any(|step| matches!(*step.action, Action::Source(_)) || step.get("cwd").is_some())
}

/// A loop that compares the answer of the AWS CLI with a text that it never prints.
fn awaited_state(boot: &Boot, lint: &mut Lint) {
    for run in boot.runs().filter(|run| run.is_one_of("[ test")).take(200) {
        let Some(own) = &run.condition_of else { continue };
        let mut body = own.body.clone().map(|index| CommandRun { index, ..run });
        let Some(call) = body.find(asks_health).filter(|call| !call.is_piped) else { continue };
        let states = if aws_cli::operands(&call).contains(&"elb") {
            "InService OutOfService Unknown"
        } else {
            "healthy unhealthy initial unused draining unavailable"
        };
        let Some(word) = run.operands().filter(|word| word.text.len() > 3).find(|word| is_known(&word.text)) else {
            continue;
        };
        let (state, is_text) =
            (word.text.trim_matches('"'), call.value_of(&["--output"]).is_some_and(|format| format.text == "text"));
        let query = call.value_of(&["--query"]).map_or("", |word| &word.text);
        let message = if !is_among(state, states) {
            let meant = nearest(state, states.split(' ')).or(states.split(' ').next()).unwrap_or_default();
            format!("the state is never {state}; write {meant}")
        } else if is_text && word.text.starts_with('"') {
            "with --output text the state has no quotes, so this never matches; remove them".to_owned()
        } else if !is_text
            && !word.text.starts_with('"')
            && !boot.mentions(&["AWS_DEFAULT_OUTPUT", "aws configure", ".aws/config", "--output=text"])
        {
            "the AWS CLI prints the state in quotes, so this never matches; add --output text".to_owned()
        } else if is_known(query)
            && !(query.ends_with(".State")
                && (query.starts_with("InstanceStates[") || query.starts_with("TargetHealthDescriptions[")))
        {
            "the call's --query does not pick the state, so this never matches".to_owned()
        } else {
            continue;
        };
        lint.report(&run.place_of(word), message);
    }
}

fn grace_period(boot: &Boot, lint: &mut Lint) {
    const SHORTEST: u64 = 60;
    let stack = lint.stack;
    let Some(owner) = boot.owner.filter(|_| boot.events.iter().any(|event| event.installation().is_some())) else {
        return;
    };
    for group in stack.launched_from(owner).into_iter().filter(|launched| is_of_type(launched, GROUP)).take(10) {
        let Some(properties) = group.node.get("Properties") else { continue };
        if properties.get_text("HealthCheckType") == Some("ELB")
            && let Some(entry) = properties.entry("HealthCheckGracePeriod")
            && let Some(seconds) =
                stack.number(group, &["Properties", &entry.key]).filter(|seconds| *seconds <= SHORTEST)
            && !stack.users_of(group).any(|user| is_of_type(user, "AWS::AutoScaling::LifecycleHook"))
            && properties.get("LifecycleHookSpecificationList").is_none()
        {
            let message = format!(
                "after {seconds} seconds the group replaces an instance that is still installing its packages; allow the time that a boot takes"
            );
            lint.report(&Place::in_resource(group, entry), message);
        }
    }
}
