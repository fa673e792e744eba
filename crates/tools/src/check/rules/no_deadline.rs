use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::Boot;
use cfn_boot_runtime::flags::{Flag, Tool};
use cfn_boot_runtime::log::format_duration;
use cfn_boot_template::model::parse_duration;

pub const RULE: Definition = Definition {
    reason: "When a step hangs, `--timeout` makes `cfn-boot run` report which one it was. That works only while \
        the stack is still waiting.",
    frame: Frame::Script,
    bad: "#!/bin/bash
cfn-boot run --stack ${AWS::StackName} --resource Server",
    good: Good::Replace("Server", "Server --timeout 8m"),
    checks: &[ForEach::Boot(check)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    for signal in boot.signals(lint.stack).iter().filter(|signal| signal.call.tool == Tool::Run && !signal.call.is_open)
    {
        let Some(waiter) = signal.waiter(lint.stack) else { continue };
        let wait = lint.stack.wait_of(waiter);
        let problem = match (signal.call.text(Flag::Timeout), wait) {
            (None, _) => "there is no --timeout",
            (Some(timeout), Some(wait)) if parse_duration(timeout).is_ok_and(|timeout| timeout >= wait) => {
                "--timeout is too long"
            }
            _ => continue,
        };
        let wait = wait.map_or("time".to_owned(), format_duration);
        let message = format!(
            "{problem}, so a hung step sends no FAILURE and no report; pass a --timeout below the {wait} that {} waits",
            waiter.key
        );
        lint.report(&signal.run.place(), message);
    }
}
