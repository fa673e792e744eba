use super::{Check, Definition, Example};
use crate::check::lint::Lint;
use cfn_boot_analysis::boot::{Boot, What};
use cfn_boot_analysis::read::{Run, is_among};
use cfn_boot_template::model::Action;

pub const RULE: Definition = Definition {
    reason: "ecs.service is ordered after cloud-final.service, which runs user data. A blocking start from there \
        never returns.",
    bad: Example::Script(
        "#!/bin/bash
systemctl restart ecs",
    ),
    good: Example::Script(
        "#!/bin/bash
systemctl restart --no-block ecs",
    ),
    checks: &[Check::Boot(check)],
};

const WHY: &str = "ecs.service starts only after user data has ended, so this waits forever";

fn check(boot: &Boot, lint: &mut Lint) {
    for event in boot.events.iter().filter(|event| !event.is_detached && boot.user_data.is_some()) {
        let place = match event.what {
            What::Run(run) if starts_ecs(run) => run.place(),
            What::Step(step) if matches!(&*step.action, Action::Service(service) if is_ecs(&service.name) && service.running == Some(true)) => {
                step.place.clone()
            }
            _ => continue,
        };
        // The usual fix is to take the ordering out of the unit.
        if !boot.mentions(&["cloud-final"]) {
            lint.report(&place, format!("{WHY}; use systemctl with --no-block, or cfn-boot run --detach"));
        }
    }
}

fn is_ecs(unit: &str) -> bool {
    is_among(unit, "ecs ecs.service")
}

fn starts_ecs(run: Run) -> bool {
    let starts = run.has(&["start", "restart"]) || (run.has(&["enable"]) && run.has(&["--now"]));
    is_among(run.program(), "systemctl service")
        && starts
        && run.operands().any(|unit| is_ecs(&unit.text))
        && !run.has(&["--no-block"])
}
