use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, What};
use cfn_boot_analysis::read::{CommandRun, ServiceVerb, is_among};
use cfn_boot_template::model::Service;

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
            let is_sure = boot.image.is_stock && event.is_certain();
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
    let started = run.service_control().filter(|control| control.verb == ServiceVerb::Start);
    started.is_some_and(|control| control.units.iter().any(|(name, _)| is_ecs(name))) && !run.has(&["--no-block"])
}
