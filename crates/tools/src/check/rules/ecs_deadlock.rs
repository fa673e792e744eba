use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, What};
use cfn_boot_analysis::read::{CommandRun, is_among};
use cfn_boot_template::model::Service;
use cfn_boot_template::shell::When;

pub const RULE: Definition = Definition {
    reason: "ecs.service is ordered after cloud-final.service, which runs user data. A blocking start from there \
        never returns.",
    frame: Frame::Script,
    bad: "#!/bin/bash
systemctl restart ecs",
    good: Good::Replace("restart ", "restart --no-block "),
    checks: &[ForEach::Boot(check)],
};

const WHY: &str = "ecs.service starts only after user data has ended, so this waits forever";

fn check(boot: &Boot, lint: &mut Lint) {
    let is_started = |service: &Service| is_ecs(&service.name) && service.running == Some(true);
    for event in boot.events.iter().filter(|event| !event.is_detached && boot.user_data.is_some()) {
        let place = match event.what {
            What::Run(run) if starts_ecs(run) => run.place(),
            What::Step(step) if step.service().is_some_and(is_started) => step.place.clone(),
            _ => continue,
        };
        // The usual fix is to take the ordering out of the unit.
        if !boot.mentions(&["cloud-final"]) {
            let is_sure = boot.image.is_stock && event.is_unconditional() && event.when == When::Always;
            lint.report_sure_if(
                is_sure,
                &place,
                format!("{WHY}; use systemctl with --no-block, or cfn-boot run --detach"),
            );
        }
    }
}

fn is_ecs(unit: &str) -> bool {
    is_among(unit, "ecs ecs.service")
}

fn starts_ecs(run: CommandRun) -> bool {
    let starts = run.has(&["start", "restart"]) || (run.has(&["enable"]) && run.has(&["--now"]));
    run.is_one_of("systemctl service")
        && starts
        && run.operands().any(|unit| is_ecs(&unit.text))
        && !run.has(&["--no-block"])
}
