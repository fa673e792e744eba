use std::collections::BTreeSet;

use super::{Check, Definition, Example};
use crate::check::lint::Lint;
use cfn_boot_analysis::boot::{Boot, Cause, Event, Gap};
use cfn_boot_analysis::known::{Thing, foreign, packages};
use cfn_boot_analysis::read::{Image, Run, System, Systems, is_among};
use cfn_boot_template::model::Action;

pub const RULE: Definition = Definition {
    reason: "Names of packages, services, users and directories differ between distributions and releases, and newer \
        ones refuse pip outside a virtual environment. The system is inferred from the name of the image, or else from \
        what the boot uses.",
    bad: Example::OnImage(
        "/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id",
        &Example::Config("packages: {yum: {httpd: []}}"),
    ),
    good: Example::OnImage(
        "/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id",
        &Example::Config("packages: {apt: {apache2: []}}"),
    ),
    checks: &[Check::Boot(software), Check::Boot(names), Check::Boot(pip_of_python_2)],
};

/// In a command or a path, these suggest that the boot adds a package repository.
const REPOSITORY_SIGNS: [&str; 10] = [
    ".repo",
    "-release",
    "add-repo",
    "addrepo",
    "add-apt-repository",
    "sources.list",
    "enablerepo",
    "epel",
    "nodesource",
    "rpmfusion",
];

fn software(boot: &Boot, lint: &mut Lint) {
    if boot.is_windows() {
        return;
    }
    let image = &boot.image;
    let mut has_more_repositories = !image.is_stock || boot.mentions(&["yum_repos", "apt:"]);
    let (mut topics, mut may_be_in_environment) = (BTreeSet::new(), false);
    for event in &boot.events {
        may_be_in_environment |= may_enter_environment(event);
        has_more_repositories |= event.run().is_some_and(|run| run.has(&["--enablerepo"]));
        let problem = || {
            let by_manager = wrong_manager(event, image);
            by_manager
                .or_else(|| wrong_package(event, image, has_more_repositories, &topics))
                .or_else(|| refused_pip(event, boot, may_be_in_environment))
                .or_else(|| old_eks_script(event, image))
                .or_else(|| too_new_node(event, image))
        };
        if let Some((message, place)) =
            event.is_unconditional().then(problem).flatten().zip(event.place().or_else(|| boot.place().cloned()))
        {
            lint.report(&place, message);
        }
        has_more_repositories |= may_add_repository(event);
        let extras = event.run().filter(|run| run.program() == "amazon-linux-extras" && topics.len() < 100);
        for topic in extras.iter().flat_map(|run| run.invocation().operands().skip(1)) {
            has_more_repositories |= topic.known().is_none();
            topics.insert(topic.text.as_str());
            if let Some(run) = extras.filter(|_| packages::is_no_topic(&topic.text)) {
                lint.report(
                    &run.place_of(topic),
                    format!("there is no topic {}; see amazon-linux-extras list", topic.text),
                );
            }
        }
    }
}

fn may_add_repository(event: &Event) -> bool {
    let has_sign = |text: &str| REPOSITORY_SIGNS.iter().any(|sign| text.contains(sign));
    let in_command = |run: Run| {
        run.words.iter().chain(run.outputs.iter().map(|output| &output.path)).any(|word| has_sign(&word.text))
    };
    match (event.run(), event.step) {
        _ if event.is_unseen() => true,
        (Some(run), _) => !is_among(run.program(), "grep [ test") && in_command(run),
        (None, Some(step)) if matches!(*step.action, Action::Packages(_)) => step
            .entry
            .node
            .any(&|node| node.text().is_some_and(has_sign) || node.entries().iter().any(|entry| has_sign(&entry.key))),
        _ => event.file().is_some_and(|file| has_sign(&file.path)),
    }
}

fn wrong_manager(event: &Event, image: &Image) -> Option<String> {
    let system = image.system?;
    let manager = event.run().map(|run| run.invocation().program()).or_else(|| Some(event.installation()?.manager))?;
    let own = match system {
        _ if system.uses_apt() => "apt",
        System::Suse => "zypper",
        _ => "yum",
    };
    let is_missing = match manager {
        "apt" | "apt-get" | "apt-key" | "dpkg" | "add-apt-repository" | "update-rc.d" => own != "apt",
        // As a key of `packages`, dnf means yum.
        "dnf" if system == System::AmazonLinux2 => event.run().is_some(),
        "yum" | "dnf" | "yum-config-manager" => own != "yum",
        "rpm" | "chkconfig" => own == "apt",
        "zypper" => own != "zypper",
        "apk" | "pacman" => true,
        "amazon-linux-extras" => !matches!(system, System::AmazonLinux2 | System::AmazonLinux | System::WithYum),
        _ => false,
    };
    let advice = if is_among(manager, "chkconfig update-rc.d") { "systemctl" } else { own };
    is_missing.then(|| format!("{image} has no {manager}; use {advice}"))
}

fn wrong_package(event: &Event, image: &Image, has_more_repositories: bool, topics: &BTreeSet<&str>) -> Option<String> {
    let of_language = event.installation().filter(|each| is_among(each.manager, "python rubygems pip pip3 gem"));
    if let Some(name) = of_language
        .and_then(|each| each.packages.into_iter().find(|name| is_among(name, "httpd apache2 nginx python3-pip")))
    {
        return Some(format!("{name} is a package of the system; install it with yum or apt"));
    }
    let installation =
        event.installation().filter(|each| is_among(each.manager, "yum dnf apt apt-get zypper cloud-init"))?;
    let may_replace = event.run().is_some_and(|run| run.has(&["--allowerasing", "--skip-broken"]));
    installation.packages.into_iter().find_map(|name| {
        if let Some(meant) = packages::replacement(
            name,
            image,
            has_more_repositories || topics.iter().any(|topic| packages::may_be_in_topic(name, topic)),
        ) {
            Some(format!("{image} has no package {name}; use {meant}"))
        } else if is_among(name, "curl gnupg2") && image.system == Some(System::AmazonLinux2023) && !may_replace {
            Some(format!("{name} conflicts with {name}-minimal, which {image} comes with; leave it out"))
        } else {
            packages::meant_by(name).map(|meant| format!("there is no package {name}; did you mean {meant}?"))
        }
    })
}

/// Whether pip may be that of a virtual environment from here on.
fn may_enter_environment(event: &Event) -> bool {
    let in_command = |run: Run| is_among(run.program(), "source . eval") || run.script.trace.assigned.contains("PATH");
    event.run().is_some_and(in_command) || event.step.is_some_and(|step| step.entry.node.at(&["env", "PATH"]).is_some())
}

fn old_eks_script(event: &Event, image: &Image) -> Option<String> {
    let is_called = event.run()?.words[0].text == "/etc/eks/bootstrap.sh";
    (is_called && image.system == Some(System::AmazonLinux2023))
        .then(|| format!("bootstrap.sh starts no node on {image}; give nodeadm a NodeConfig in the user data"))
}

/// From version 18 on, the builds of Node.js need glibc 2.28.
fn too_new_node(event: &Event, image: &Image) -> Option<String> {
    let run = event.run().filter(|_| image.system == Some(System::AmazonLinux2))?;
    let version = match run.program() {
        "nvm" if run.operand(0) == "install" && !run.has_short('s') => &run.arguments().get(1)?.text,
        "curl" => run.invocation().operands().find_map(|word| word.text.split_once("nodesource.com/setup_"))?.1,
        _ => return None,
    };
    let major = version.trim_start_matches('v').split('.').next()?;
    (is_among(major, "--lts lts node current") || major.parse::<u32>().is_ok_and(|major| major >= 18))
        .then(|| format!("this Node.js needs a newer glibc than {image} has; use Amazon Linux 2023, or version 16"))
}

/// As PEP 668 asks.
fn refused_pip(event: &Event, boot: &Boot, may_be_in_environment: bool) -> Option<String> {
    let image = &boot.image;
    let run =
        event.run().filter(|run| is_among(run.words[0].text.trim_start_matches("/usr/bin/"), "pip pip3 python3"))?;
    let refuses =
        image.is_one_of(Systems::From(System::Ubuntu, 23)) || image.is_one_of(Systems::From(System::Debian, 12));
    let installs = event.installation().is_some() || run.operand(0).ends_with("get-pip.py");
    let may_be_in_environment = may_be_in_environment && run.wrappers.is_empty();
    let is_allowed = || {
        run.has(&["--target", "-t", "--prefix", "--root", "--break-system-packages"])
            || boot.mentions(&["BREAK_SYSTEM_PACKAGES", "EXTERNALLY-MANAGED", "global.break-system", "pip.conf"])
    };
    (refuses && installs && !may_be_in_environment && !is_allowed()).then(|| {
        format!("on {image}, pip fails with \"externally-managed-environment\"; install into a virtual environment")
    })
}

/// There, python3-pip brings only pip3.
fn pip_of_python_2(boot: &Boot, lint: &mut Lint) {
    let may_bring_it = |event: &Event| {
        let is_pip = |name: &&str| name.contains("pip") && !name.starts_with("python3") || name.contains('<');
        may_enter_environment(event)
            || event.installation().is_some_and(|each| each.packages.iter().any(is_pip))
            || event.run().is_some_and(|run| {
                run.program().starts_with("python") || is_among(run.program(), "ln alias alternatives")
            })
    };
    let before = boot.seen_events().take_while(|event| !may_bring_it(event)).filter(|event| event.is_unconditional());
    let first = before.filter_map(Event::run).find(|run| run.words[0].text == "pip" && !run.is_function);
    if let Some(run) = first.filter(|_| boot.image.is_stock && boot.image.system == Some(System::AmazonLinux2)) {
        lint.report(&run.place(), format!("{} has no pip until python2-pip is installed; use pip3", boot.image));
    }
}

fn names(boot: &Boot, lint: &mut Lint) {
    let image = &boot.image;
    for Gap { need, cause } in &boot.gaps {
        if let Cause::Foreign(meant) = cause {
            lint.report(&need.place, format!("{image} does not have {need}; use {meant}"));
        }
    }
    let is_for_linux =
        boot.user_data.is_some_and(|each| each.found.text.text().is_some_and(|text| text.starts_with("#!/")));
    if let Some((place, name)) = boot.place().zip(image.without_shell).filter(|_| is_for_linux) {
        lint.report(
            place,
            format!("the image is {name}, which does not run this script; choose a Linux image with cloud-init"),
        );
    }
    if let Some(place) = boot.place().filter(|_| {
        boot.user_data.is_some_and(|each| each.is_windows()) && image.is_stock && image.architecture.is_some()
    }) {
        lint.report(
            place,
            format!("this user data is for Windows, so {image} does not run it; start it with #!/bin/bash"),
        );
    }
    // `files` creates the directory, but no program reads it.
    let files = boot.steps().filter_map(|step| step.file.as_ref()).filter(|file| file.path.starts_with("/etc/"));
    for file in files.filter(|_| image.clue.is_none() || image.is_stock) {
        if let Some(meant) = foreign::replacement(Thing::Path, &file.path, image) {
            lint.report(&file.declared, format!("{image} does not read {}; use {meant}", file.directory()));
        }
    }
}
