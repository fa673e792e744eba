//! `cfn-boot status FILE`, which needs no agent.

use std::time::Duration;

use super::flags::read_bytes;
use super::why::safe_json;
use cfn_boot_runtime::evidence::report::Report;
use cfn_boot_runtime::{OrFail, Result, exit, log};

pub fn show(file: &str, as_json: bool) -> Result<u8> {
    let bytes = read_bytes(file)?;
    let report = Report::parse(&bytes).or_fail(|| format!("cannot show {file}"))?;
    let text = if as_json {
        safe_json(String::from_utf8_lossy(&bytes).replace('\r', "").trim_end())
    } else {
        in_words(&report).iter().map(|line| log::one_line(line)).collect::<Vec<_>>().join("\n")
    };
    log::print(text + "\n");
    Ok(report.exit_code.unwrap_or(exit::STILL_RUNNING))
}

fn in_words(report: &Report) -> Vec<String> {
    let time = log::format_duration(Duration::try_from_secs_f64(report.seconds).unwrap_or_default());
    let code = report.exit_code.map(|code| format!(" exit code {code},")).unwrap_or_default();
    let mut lines = vec![format!("{},{code} after {time} (started {})", report.outcome, report.started)];
    let context = &report.context;
    let facts = [
        ("instance", &report.instance_id),
        ("stack", &context.stack),
        ("resource", &context.resource),
        ("zone", &context.availability_zone),
        ("image", &context.image_id),
        ("type", &context.instance_type),
        ("cfn-boot", &context.cfn_boot_version),
        ("log", &context.log),
    ];
    lines.extend(facts.iter().filter_map(|(name, value)| Some(format!("  {name:<9} {}", value.as_ref()?))));
    lines.push(String::new());
    for step in &report.steps {
        lines.push(step.label.line(&step.result, Some(step.seconds).filter(|_| step.result != "not-run")));
    }
    if let Some(cause) = report.cause() {
        let kind = if report.failure.is_some() { "error" } else { "suspended" };
        lines.extend(format!("\n{kind}: {}", cause.message).lines().map(str::to_owned));
        lines.extend(cause.output.iter().map(|line| format!("  | {line}")));
    }
    lines
}
