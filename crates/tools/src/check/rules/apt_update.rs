use super::{Definition, ForEach, Frame, Good, Lint, UBUNTU};
use cfn_boot_analysis::boot::{Boot, BootEvent, What, installed_by};
use cfn_boot_analysis::read::{CommandRun, System};
use cfn_boot_template::model::Action;

pub const RULE: Definition = Definition {
    reason: "A fresh Debian or Ubuntu image has old or empty package lists, so `apt-get install` cannot find the \
        package. A new repository needs an update too. The `packages` section updates them by itself.",
    frame: Frame::OnImage(UBUNTU, &Frame::Script),
    bad: "#!/bin/bash
apt-get install -y nginx",
    good: Good::Replace("apt-get ", "apt-get update\napt-get "),
    checks: &[ForEach::Boot(check), ForEach::Boot(new_repository)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    if !boot.image.is_stock || !boot.image.system.is_some_and(System::uses_apt) {
        return;
    }
    for event in &boot.events {
        match event.what {
            What::Run(run) if matches!(run.family(), "apt-get" | "add-apt-repository") => {
                // A removal or a cleaning neither needs the lists nor renews them.
                if run.matches("remove,purge,autoremove,clean") {
                    continue;
                }
                if installed_by(run).iter().any(|package| !package.text.ends_with(".deb")) && !run.has(&["--update"]) {
                    lint.report(&run.place(), "the package lists of a fresh image are old or empty, so this may find no package; run apt-get update first");
                }
                return;
            }
            What::Step(step) if matches!(*step.action, Action::Packages(_)) => return,
            What::Unseen | What::CloudConfig(_) => return,
            _ => {}
        }
    }
}

/// An update at any later time counts, since the installs before it may be for other repositories.
fn new_repository(boot: &Boot, lint: &mut Lint) {
    let is_list = |path: &str| path.starts_with("/etc/apt/sources.list.d/");
    let adds_it = |event: &BootEvent| {
        let writes = |run: CommandRun| run.written_files().iter().any(|file| is_list(&file.text));
        event.run().is_some_and(writes) || event.step.is_some() && event.file().is_some_and(|file| is_list(&file.path))
    };
    let may_update = |event: &BootEvent| match event.what {
        What::Run(run) => run.family() == "add-apt-repository" || run.matches_any(&["update", "--update"]),
        What::Step(step) => matches!(*step.action, Action::Packages(_)),
        What::Unseen => true,
        What::CloudConfig(_) | What::File(_) => false,
    };
    let Some(added) = boot.events.iter().rposition(adds_it) else { return };
    let later = &boot.events[added..];
    let installs = |run: &CommandRun| {
        run.family() == "apt-get" && installed_by(*run).iter().any(|name| !name.text.ends_with(".deb"))
    };
    if let Some(run) = later.iter().filter_map(BootEvent::run).find(installs).filter(|_| !later.iter().any(may_update))
    {
        let message = "apt has not read the repository that was added before this; run apt-get update first";
        lint.report(&run.place(), message);
    }
}
