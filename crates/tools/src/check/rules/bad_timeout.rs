use std::time::Duration;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, What, final_signal};
use cfn_boot_analysis::read::{CommandRun, Place, WAIT_CONDITION, is_of_type};
use cfn_boot_runtime::flags::{Flag, Tool};
use cfn_boot_runtime::log::format_duration;
use cfn_boot_template::model::parse_duration;
use cfn_boot_template::shell::When;
use cfn_boot_template::{Entry, KeyPath, Severity};

pub const RULE: Definition = Definition {
    reason: "Write a CreationPolicy's `Timeout` and a rolling update's `PauseTime` like PT15M. `Timeout` can be up to \
        12 hours, and `PauseTime` up to 1 hour. A wait condition's `Timeout` is in seconds. You get a warning if the \
        stack waits less time than the steps' own sleeps and timeouts.",
    frame: Frame::Template,
    bad: "Resources:
  Group:
    Type: AWS::AutoScaling::AutoScalingGroup
    CreationPolicy: {ResourceSignal: {Timeout: 15M}}",
    good: Good::Replace("15M}}", "PT15M}}"),
    checks: &[ForEach::Resource(written), ForEach::Boot(too_short)],
};

const LIMITS: [(&[&str], u64); 2] = [
    (&["CreationPolicy", "ResourceSignal", "Timeout"], 12),
    (&["UpdatePolicy", "AutoScalingRollingUpdate", "PauseTime"], 1),
];
/// An instance rarely starts and runs its user data in less.
const SHORTEST: Duration = Duration::from_secs(61);
/// Too little for a boot that also installs or updates many packages.
const SHORT: Duration = Duration::from_mins(2);

fn written(resource: &Entry, lint: &mut Lint) {
    let stack = lint.stack;
    let known = |path| {
        let value = stack.value(resource, path).filter(|value| !value.is_unknown())?;
        Some(Place::new(&value, KeyPath::of(&[&resource.key])))
    };
    for (path, hours) in LIMITS {
        let Some(place) = known(path) else { continue };
        let problem = match iso_seconds(place.text()) {
            None => "is not a duration that CloudFormation reads; write it like PT15M".to_owned(),
            Some(seconds) if seconds > hours * 3600 => format!("is over the limit of PT{hours}H; shorten it"),
            Some(_) => continue,
        };
        lint.report(&place, format!("{} {problem}", place.text()));
    }
    if is_of_type(resource, WAIT_CONDITION)
        && let Some(place) = known(&["Properties", "Timeout"])
        && !place.text().parse().is_ok_and(|seconds: u64| seconds <= 43_200)
    {
        lint.report(&place, "the Timeout of a wait condition is a number of seconds, up to 43200");
    }
}

/// In ISO 8601, M before the T is months.
fn iso_seconds(text: &str) -> Option<u64> {
    let (mut rest, mut seconds) = (text.strip_prefix("PT").filter(|rest| !rest.is_empty())?, 0_u64);
    for (unit, factor) in [('H', 3600), ('M', 60), ('S', 1)] {
        if let Some((number, after)) = rest.split_once(unit) {
            (rest, seconds) = (after, seconds + u64::from(number.parse::<u32>().ok()?) * factor);
        }
    }
    rest.is_empty().then_some(seconds)
}

fn too_short(boot: &Boot, lint: &mut Lint) {
    let signals = boot.signals(lint.stack);
    let Some(signal) = final_signal(&signals) else { return };
    let Some(waiter) = signal.waiter(lint.stack) else { return };
    let Some(wait) = lint.stack.wait_of(waiter) else { return };
    let duration = |text: Option<&str>| parse_duration(text?).ok();
    let own_limit = duration(signal.call.text(Flag::Timeout)).filter(|timeout| *timeout < wait);
    let (limit, who) =
        own_limit.map_or((wait, format!("{} waits", waiter.key)), |timeout| (timeout, "--timeout allows".to_owned()));
    let mut report = |place: &Place, why: String| {
        let message = format!("{why}, and {who} only {}; allow more time", format_duration(limit));
        lint.report_as(Severity::Warning, place, message)
    };
    if wait < SHORTEST {
        return report(&signal.run.place(), "an instance often needs over a minute to start".to_owned());
    }
    let is_slow = |run: CommandRun| {
        run.is_one_of("yum dnf apt apt-get") && run.has(&["upgrade", "groupinstall", "group"])
            || run.is_one_of("yum dnf") && run.operands().map(|word| &word.text).eq(["update"])
    };
    let installations = boot.events.iter().filter(|event| event.installation().is_some()).count();
    if wait <= SHORT && (installations >= 3 || (wait < SHORT && installations > 0) || boot.runs().any(is_slow)) {
        return report(&signal.run.place(), "an instance needs minutes to start and install these packages".to_owned());
    }
    let before_signal = if signal.call.tool == Tool::Run { boot.events.len() } else { signal.index };
    let mut slept = Duration::ZERO;
    for event in boot.events[..before_signal].iter().filter(|event| event.when == When::Always) {
        match event.what {
            What::Run(run) if run.program() == "sleep" && !run.is_background => {
                slept += parse_duration(run.operand(0)).unwrap_or_default();
                if slept >= limit {
                    return report(
                        &run.place(),
                        format!("the boot sleeps for {} up to this point", format_duration(slept)),
                    );
                }
            }
            What::Step(step) => {
                if let Some(timeout) = duration(step.entry.node.get_text("timeout")).filter(|timeout| *timeout > limit)
                {
                    report(&step.place_of("timeout"), format!("this step may take {}", format_duration(timeout)));
                }
            }
            _ => {}
        }
    }
}
