//! The commands and steps that a boot always gets to, and does not survive.

use super::{Boot, BootEvent, What};
use crate::read::{CommandRun, Place, Role, Stack};
use cfn_boot_runtime::flags::Flag;
use cfn_boot_template::Node;
use cfn_boot_template::shell::{Join, Status, When};

impl<'a> Boot<'a> {
    /// Whether it starts from a vendor's plain image, and the template shows all that it runs.
    pub fn is_fully_known(&self) -> bool {
        self.image.is_stock && !self.has_unseen()
    }

    /// Their keys, values and words, which is where a finding about them stands.
    pub fn fatal_places(&self, stack: &Stack<'a>) -> Vec<Place> {
        let signals = self.signals(stack);
        let is_only_signal = |run: CommandRun| matches!(&signals[..], [only] if run.call().is_some_and(|call| std::ptr::eq(call, only.call)));
        let is_awaited = signals.iter().any(|signal| signal.waiter(stack).is_some());
        let mut places = Vec::new();
        for event in self.events.iter().filter(|event| event.is_certain()) {
            match event.what {
                What::Step(step)
                    if step.get("test").is_none() && !step.get("ignoreErrors").is_some_and(Node::is_true) =>
                {
                    let values = step.entry.node.entries().iter().map(|entry| step.place.with(&entry.node));
                    places.extend(values.chain([step.place.clone()]));
                }
                What::Run(run) if ends_script(run) || is_awaited && (decides_signal(run) || is_only_signal(run)) => {
                    places.extend(run.words_and_outputs().map(|word| run.place_of(word)).chain([run.place()]));
                }
                _ => {}
            }
        }
        places
    }
}

impl BootEvent<'_> {
    /// Whether every boot gets to it, and waits for it.
    pub fn is_certain(&self) -> bool {
        self.is_unconditional() && self.when == When::Always && !self.is_detached
    }
}

/// Whether the script fails with it. The caller of a script file may go on all the same.
fn ends_script(run: CommandRun) -> bool {
    let is_last = run.later().next().is_none();
    let is_seen = !run.is_piped && !run.is_in_subshell && !run.is_in_function && !run.is_tested;
    match run.script.role {
        Role::Command => is_seen && (run.exits_on_error || is_last) || leads_last_chain(run),
        Role::UserData | Role::CloudConfig => is_seen && run.exits_on_error,
        _ => false,
    }
}

/// Whether only `&&` comes between it and the end.
fn leads_last_chain(run: CommandRun) -> bool {
    const LONGEST_CHAIN: usize = 16;
    run.followed_by == Some(Join::And)
        && run.later().nth(LONGEST_CHAIN).is_none()
        && run.later().all(|later| later.follows == Some(Join::And))
}

/// Whether it is the command whose status the signal carries.
fn decides_signal(run: CommandRun) -> bool {
    let code = run.later().next().and_then(|next| next.call()?.get(Flag::ExitCode));
    run.script.role == Role::UserData && code.is_some_and(|code| code.status == Some(Status::Of(run.index)))
}
