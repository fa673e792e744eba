use super::{Definition, ForEach, Frame, Good, Lint, ends_before_signal};
use cfn_boot_analysis::boot::{Boot, BootEvent, handle_for_curl};
use cfn_boot_analysis::read::{CommandRun, is_among};
use cfn_boot_runtime::flags::Flag;
use cfn_boot_template::Fact;

pub const RULE: Definition = Definition {
    reason: "User data and cfn-init wait for each command. A server in the foreground keeps every later step, and \
        the signal, from running.",
    frame: Frame::Config,
    bad: "commands: {serve: {command: python3 -m http.server 80}}",
    good: Good::Text("commands: {serve: {command: systemd-run python3 -m http.server 80}}"),
    checks: &[ForEach::Boot(check)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    let by_curl = |event: &BootEvent| event.run().is_some_and(|run| handle_for_curl(run, lint.stack).is_some());
    let last_signal =
        boot.signals(lint.stack).last().map(|signal| signal.index).max(boot.events.iter().rposition(by_curl));
    // The boot gets no further than the first.
    let mut is_first = true;
    for (index, event) in
        boot.events.iter().enumerate().filter(|(_, event)| !event.is_detached && event.runs != Fact::No)
    {
        let is_let_go =
            |run: &CommandRun| run.is_piped || run.wrappers.iter().any(|each| is_among(each, "timeout setsid"));
        let Some(run) = event.run().filter(|run| !is_let_go(run)) else { continue };
        // As the last act of user data it holds up nothing.
        let is_in_the_way = event.step.is_some() || last_signal.is_some_and(|signal| signal > index);
        let is_sure = event.is_certain();
        if is_in_the_way && run.is_endless {
            lint.report_sure_if(is_sure, &run.place(), "nothing leaves this loop, so the steps after it and the signal never come; add a break, or run it as a service");
        } else if is_in_the_way && keeps_running(run) {
            let message = format!(
                "{} runs until it is stopped, so the steps after it and the signal never come; run it as a service",
                run.program()
            );
            let is_sure = is_sure && always_stays(run) && std::mem::take(&mut is_first);
            lint.report_sure_if(
                is_sure && ends_before_signal::stops_only_signal(boot, index, lint),
                &run.place(),
                message,
            );
        } else if run.family() == "cloud-init" && run.matches("status --wait") && boot.user_data.is_some() {
            lint.report_sure_if(
                is_sure && is_in_the_way,
                &run.place(),
                "this waits for cloud-init, which waits for this script; remove it",
            );
        }
    }
}

fn keeps_running(run: CommandRun) -> bool {
    let stays = run.matches_any(run.facts().stays)
        || run.program() == "yes" && !run.is_in_subshell
        || run.call().is_some_and(|call| call.has(Flag::Foreground));
    stays && !run.is_function && !run.has(&["--version", "--help"])
}

/// Whether that is known from the program itself. A project's own script, or its settings, may put it in the background.
fn always_stays(run: CommandRun) -> bool {
    run.is_one_of("tail journalctl sleep sshd nginx httpd") || run.family() == "python" && run.matches("-m=http.server")
}
