use super::{AMAZON_LINUX, Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, HostAndPort, PortListener};
use cfn_boot_analysis::read::{CommandRun, Role, is_among};
use cfn_boot_template::shell::{When, readable};

pub const RULE: Definition = Definition {
    reason: "A loop that waits for the wrong port, or for a service that starts only after it, runs until the stack's \
        timeout. Within a config, services start after all commands. cloud-init finishes only after user data.",
    frame: Frame::OnImage(AMAZON_LINUX, &Frame::Script),
    bad: "#!/bin/bash
dnf install -y nginx
systemctl start nginx
until curl -fs http://localhost:8080/; do sleep 1; done",
    good: Good::Replace("http://localhost:8080/;", "http://localhost/;"),
    checks: &[ForEach::Boot(check)],
};

/// Each answer about a port reads the whole boot.
const MOST_PROBES: usize = 30;
const NFS_PORT: u16 = 2049;

fn check(boot: &Boot, lint: &mut Lint) {
    let (mut probes, mut has_stopped) = (0, false);
    for (index, event) in boot.events.iter().enumerate().filter(|(_, event)| !event.is_detached) {
        let Some(run) = event.run().filter(|_| event.when != When::InTrap) else { continue };
        has_stopped |= run.has(&["stop"]) || run.is_one_of("kill pkill killall");
        let message = match HostAndPort::of(run) {
            Some(address) if probes < MOST_PROBES => {
                probes += 1;
                of_file_system(&address, lint)
                    .or_else(|| inverted(run).filter(|_| !has_stopped))
                    .or_else(|| unanswered(run, &address, index, boot))
            }
            _ => for_cloud_init(run).filter(|_| boot.user_data.is_some()).or_else(|| unchanging(run)),
        };
        lint.report_command(run, message);
    }
}

fn only_sleeps(run: CommandRun) -> bool {
    let body = run.condition_of.as_ref().and_then(|own| run.script.trace.invocations.get(own.body.clone()));
    body.is_some_and(|body| {
        body.iter().any(|each| each.program() == "sleep")
            && body.iter().all(|each| is_among(each.program(), "sleep echo printf date") && each.outputs.is_empty())
    })
}

fn inverted(run: CommandRun) -> Option<String> {
    let is_own_status = !run.is_piped && (!run.is_in_subshell || run.program() != "curl" || run.has_short('f'));
    let is_compared = || {
        let start = run.condition_of.as_ref().map_or(0, |own| own.body.start);
        let condition = run.script.trace.invocations.get(run.index..start).unwrap_or_default();
        condition.iter().any(|each| is_among(each.program(), "[ test")) || run.has(&["-w", "--write-out"])
    };
    (!run.condition_of.as_ref()?.ends_on_success && only_sleeps(run) && is_own_status && !is_compared())
        .then(|| "this loop goes on for as long as the port answers, and ends while it does not; negate it".to_owned())
}

fn unanswered(run: CommandRun, address: &HostAndPort, index: usize, boot: &Boot) -> Option<String> {
    let is_needed = match &run.condition_of {
        Some(own) => own.ends_on_success,
        None => !run.is_tested && !run.is_piped && (run.exits_on_error || run.script.role == Role::Command),
    };
    if !address.is_local() || !is_needed {
        return None;
    }
    let port = address.port;
    Some(match boot.listener_on(port) {
        PortListener::Started(name, start) if start > index => {
            format!("{name} is started only after this, so port {port} does not answer; start it first")
        }
        PortListener::Nobody => {
            format!("nothing that this boot starts listens on port {port}; fix the port, or start the service")
        }
        _ => return None,
    })
}

fn of_file_system(address: &HostAndPort, lint: &Lint) -> Option<String> {
    lint.stack.resource_of_type(address.host, "AWS::EFS::FileSystem")?;
    let (_, domain) = address.host.split_once('>')?;
    if !domain.starts_with(".efs.") || domain.starts_with(".efs.amazonaws") || domain.contains("AWS::Stack") {
        return Some(format!("{} does not resolve; write ID.efs.REGION.amazonaws.com", readable(address.host)));
    }
    (address.port != NFS_PORT).then(|| format!("EFS answers only on port {NFS_PORT}, not on {}", address.port))
}

fn for_cloud_init(run: CommandRun) -> Option<String> {
    let is_its_mark = |text: &str| text.ends_with("/boot-finished") || text.ends_with("cloud-init/result.json");
    (run.condition_of.is_some() && run.arguments().iter().any(|word| is_its_mark(&word.text)))
        .then(|| "cloud-init writes this file only after user data has ended; remove the loop".to_owned())
}

/// A comparison of variables, in a loop that sets none.
fn unchanging(run: CommandRun) -> Option<String> {
    let body = &run.script.trace.invocations[run.condition_of.as_ref()?.body.clone()];
    let compares = run.is_one_of("[ test") && run.has(&["", "!", "-eq", "-ne", "-lt", "-le", "-z", "-n"]);
    let reads_a_file = run.has(&["-f", "-e", "-d", "-s", "-S", "-b", "-x", "-r", "-L", "-w"]);
    let rest = run.script.place.text().get(run.offset()..).filter(|_| compares && !reads_a_file && !body.is_empty())?;
    let (condition, rest) = rest.split_once("do")?;
    let (written, _) = rest.split_once("done")?;
    let is_fixed = condition.trim_end().ends_with([';', ']'])
        && !condition.contains(['(', '`'])
        && !condition.contains("SECONDS")
        && !written.contains(['=', '(']);
    (is_fixed && only_sleeps(run))
        .then(|| "nothing in this loop changes what it compares; get the value again inside it".to_owned())
}
