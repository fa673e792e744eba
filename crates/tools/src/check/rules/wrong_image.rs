use std::collections::BTreeSet;

use super::{Definition, ForEach, Frame, Good, Lint, UBUNTU};
use cfn_boot_analysis::boot::{Boot, BootEvent, Gap, GapCause};
use cfn_boot_analysis::known::{ResourceKind, foreign, images, packages};
use cfn_boot_analysis::read::{CommandRun, Image, System, is_among, launch_data};
use cfn_boot_template::model::Action;
use cfn_boot_template::{Fact, Node};

pub const RULE: Definition = Definition {
    reason: "The names of packages, services, users, directories and network interfaces differ between distributions \
        and releases. Newer releases also refuse pip outside a virtual environment. cfn-boot infers the system from \
        the image's name. If the name does not show it, cfn-boot looks at what the boot uses.",
    frame: Frame::OnImage(UBUNTU, &Frame::Config),
    bad: "packages: {yum: {httpd: []}}",
    good: Good::Text("packages: {apt: {apache2: []}}"),
    checks: &[
        ForEach::Boot(managers),
        ForEach::Boot(software),
        ForEach::Boot(names),
        ForEach::Boot(pip_of_python_2),
        ForEach::Boot(interface),
    ],
};

/// In a command or a path, these suggest that the boot adds a package repository.
const REPOSITORY_SIGNS: &str =
    ".repo -release add-repo addrepo add-apt-repository sources.list enablerepo epel nodesource rpmfusion";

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
            wrong_package(event, image, has_more_repositories, &topics)
                .or_else(|| refused_pip(event, boot, may_be_in_environment))
                .or_else(|| old_eks_script(event, image))
                .or_else(|| too_new_node(event, image))
        };
        let has_manager = wrong_manager(event, image).is_none();
        if let Some((message, place)) = (has_manager && event.runs_on_any_system())
            .then(problem)
            .flatten()
            .zip(event.place().or_else(|| boot.place().cloned()))
        {
            lint.report(&place, message);
        }
        has_more_repositories |= may_add_repository(event);
        let extras = event.run().filter(|run| run.program() == "amazon-linux-extras" && topics.len() < 100);
        for topic in extras.iter().flat_map(|run| run.operands().skip(1)) {
            has_more_repositories |= topic.known().is_none();
            topics.insert(topic.text.as_str());
            if let Some(run) = extras.filter(|_| packages::is_no_topic(&topic.text)) {
                let message = format!("there is no topic {}; see amazon-linux-extras list", topic.text);
                lint.report(&run.place_of(topic), message);
            }
        }
    }
}

fn may_add_repository(event: &BootEvent) -> bool {
    let has_sign = |text: &str| REPOSITORY_SIGNS.split(' ').any(|sign| text.contains(sign));
    let in_command = |run: CommandRun| run.words_and_outputs().any(|word| has_sign(&word.text));
    let in_node =
        |node: &Node| node.text().is_some_and(has_sign) || node.entries().iter().any(|entry| has_sign(&entry.key));
    match (event.run(), event.step) {
        _ if event.is_unseen() => true,
        (Some(run), _) => !run.is_one_of("grep [ test") && in_command(run),
        (None, Some(step)) if matches!(*step.action, Action::Packages(_)) => step.entry.node.any(&in_node),
        _ => event.file().is_some_and(|file| has_sign(&file.path)),
    }
}

/// The first use of each package manager that the image does not have.
fn managers(boot: &Boot, lint: &mut Lint) {
    if boot.is_windows() {
        return;
    }
    let is_known = boot.is_fully_known() && boot.image.clue.is_none();
    let (mut reported, mut installed) = (BTreeSet::new(), BTreeSet::new());
    for event in &boot.events {
        let problem = wrong_manager(event, &boot.image).filter(|_| event.runs_on_any_system());
        if let Some(((manager, advice), place)) = problem.zip(event.place().or_else(|| boot.place().cloned()))
            && reported.insert(manager)
        {
            // Any package may depend on a smaller tool such as rpm.
            let is_main = is_among(manager, "apt apt-get yum dnf zypper apk pacman amazon-linux-extras");
            let is_program = event.run().is_some_and(|run| !run.is_function);
            let is_sure = is_known && is_main && is_program && !installed.contains(manager.trim_end_matches("-get"));
            lint.report_failure_if(is_sure, &place, format!("{} has no {manager}; use {advice}", boot.image));
        }
        installed.extend(event.installation().into_iter().flat_map(|each| each.packages));
    }
}

/// The manager, and what to use in its place.
fn wrong_manager<'a>(event: &BootEvent<'a>, image: &Image) -> Option<(&'a str, &'static str)> {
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
        "dnf" if matches!(system, System::AmazonLinux1 | System::AmazonLinux2) => event.run().is_some(),
        "yum" | "dnf" | "yum-config-manager" => own != "yum",
        "rpm" | "chkconfig" => own == "apt",
        "zypper" => own != "zypper",
        "apk" | "pacman" => true,
        "amazon-linux-extras" => !matches!(system, System::AmazonLinux2 | System::AmazonLinux | System::WithYum),
        _ => false,
    };
    let advice = if is_among(manager, "chkconfig update-rc.d") { "systemctl" } else { own };
    is_missing.then_some((manager, advice))
}

fn wrong_package(
    event: &BootEvent,
    image: &Image,
    has_more_repositories: bool,
    topics: &BTreeSet<&str>,
) -> Option<String> {
    let installation = event.installation()?;
    let of_system = installation.packages.iter().find(|name| is_among(name, "httpd apache2 nginx python3-pip"));
    if let Some(name) = of_system.filter(|_| is_among(installation.manager, "python rubygems pip pip3 gem")) {
        return Some(format!("{name} is a package of the system; install it with yum or apt"));
    } else if !is_among(installation.manager, "yum dnf apt apt-get zypper cloud-init") {
        return None;
    }
    let may_replace = event.run().is_some_and(|run| run.has(&["--allowerasing", "--skip-broken"]));
    installation.packages.into_iter().find_map(|name| {
        let may_be_added = has_more_repositories || topics.iter().any(|topic| packages::may_be_in_topic(name, topic));
        if let Some(meant) = packages::replacement(name, image, may_be_added) {
            Some(format!("{image} has no package {name}; use {meant}"))
        } else if is_among(name, "curl gnupg2") && image.system == Some(System::AmazonLinux2023) && !may_replace {
            Some(format!("{name} conflicts with {name}-minimal, which {image} comes with; leave it out"))
        } else {
            packages::meant_by(name).map(|meant| format!("there is no package {name}; did you mean {meant}?"))
        }
    })
}

/// Whether pip may be that of a virtual environment from here on.
fn may_enter_environment(event: &BootEvent) -> bool {
    let in_command = |run: CommandRun| run.is_one_of("source . eval") || run.script.trace.assigned.contains("PATH");
    event.run().is_some_and(in_command) || event.step.is_some_and(|step| step.entry.node.at(&["env", "PATH"]).is_some())
}

fn old_eks_script(event: &BootEvent, image: &Image) -> Option<String> {
    let is_called = event.run()?.words[0].text == "/etc/eks/bootstrap.sh";
    (is_called && image.system == Some(System::AmazonLinux2023))
        .then(|| format!("bootstrap.sh starts no node on {image}; give nodeadm a NodeConfig in the user data"))
}

/// From version 18 on, the builds of Node.js need glibc 2.28.
fn too_new_node(event: &BootEvent, image: &Image) -> Option<String> {
    let run = event.run().filter(|_| image.system == Some(System::AmazonLinux2))?;
    let version = match run.program() {
        "nvm" if run.operand(0) == "install" && !run.has_short('s') => &run.arguments().get(1)?.text,
        "curl" => run.operands().find_map(|word| word.text.split_once("nodesource.com/setup_"))?.1,
        _ => return None,
    };
    let major = version.trim_start_matches('v').split('.').next()?;
    (is_among(major, "--lts lts node current") || major.parse::<u32>().is_ok_and(|major| major >= 18))
        .then(|| format!("this Node.js needs a newer glibc than {image} has; use Amazon Linux 2023, or version 16"))
}

/// An install with the system's pip, which newer systems refuse, as PEP 668 asks.
fn refused_pip(event: &BootEvent, boot: &Boot, may_be_in_environment: bool) -> Option<String> {
    let image = &boot.image;
    let run =
        event.run().filter(|run| is_among(run.words[0].text.trim_start_matches("/usr/bin/"), "pip pip3 python3"))?;
    let refuses = images::vendor_has(images::SYSTEM_WIDE_PIP, image) == Fact::No;
    let installs = run.family() == "pip" && event.installation().is_some() || run.operand(0).ends_with("get-pip.py");
    let may_be_in_environment = may_be_in_environment && run.wrappers.is_empty();
    let is_allowed = || {
        run.has(&["--target", "-t", "--prefix", "--root", "--break-system-packages"])
            || boot.mentions(&["BREAK_SYSTEM_PACKAGES", "EXTERNALLY-MANAGED", "global.break-system", "pip.conf"])
    };
    (refuses && installs && !may_be_in_environment && !is_allowed()).then(|| {
        format!("on {image}, pip fails with \"externally-managed-environment\"; install into a virtual environment")
    })
}

/// A call of `pip` on Amazon Linux 2, where python3-pip brings only pip3.
fn pip_of_python_2(boot: &Boot, lint: &mut Lint) {
    let may_bring_it = |event: &BootEvent| {
        let is_pip = |name: &&str| name.contains("pip") && !name.starts_with("python3") || name.contains('<');
        may_enter_environment(event)
            || event.installation().is_some_and(|each| each.packages.iter().any(is_pip))
            || event
                .run()
                .is_some_and(|run| run.program().starts_with("python") || run.is_one_of("ln alias alternatives"))
    };
    let before = boot.seen_events().take_while(|event| !may_bring_it(event)).filter(|event| event.is_unconditional());
    let first = before.filter_map(BootEvent::run).find(|run| run.words[0].text == "pip" && !run.is_function);
    if let Some(run) = first.filter(|_| boot.image.is_stock && boot.image.system == Some(System::AmazonLinux2)) {
        lint.report(&run.place(), format!("{} has no pip until python2-pip is installed; use pip3", boot.image));
    }
}

fn interface(boot: &Boot, lint: &mut Lint) {
    let instance_type =
        boot.owner.and_then(launch_data).and_then(|data| lint.stack.document.value(data.get("InstanceType")?));
    let is_on_nitro = instance_type.as_ref().and_then(Node::text).is_some_and(is_nitro);
    let has_eth0 = images::vendor_has(if is_on_nitro { images::ETH0_ON_NITRO } else { images::ETH0 }, &boot.image);
    if has_eth0 != Fact::No
        || !boot.image.is_stock
        || boot.mentions(&["ifnames", "/udev/", "netns", "set-name", "name eth"])
        || boot.runs().any(makes_or_looks_for_eth0)
    {
        return;
    }
    let runs = boot.events.iter().filter(|event| event.runs_on_any_system()).filter_map(BootEvent::run);
    let mut words =
        runs.flat_map(|run| run.words_and_outputs().chain(&run.invocation().input_file).map(move |word| (run, word)));
    let is_on_network = |run: CommandRun, word: &str| {
        run.is_one_of("iptables ip6tables nft firewall-cmd ip ifconfig ifup route ethtool tc sysctl")
            && !word.starts_with('/')
            || word.starts_with("/sys/class/net/")
            || word.starts_with("/proc/sys/net/")
    };
    if let Some((run, word)) = words.find(|(run, word)| names_eth0(&word.text) && is_on_network(*run, &word.text)) {
        let advice = "take the name from ip route show default";
        let message = format!("{} names its network interfaces like ens5, not like eth0; {advice}", boot.image);
        lint.report(&run.place_of(word), message);
    }
}

fn names_eth0(word: &str) -> bool {
    word.split(['.', '/', '=']).any(|part| is_among(part, "eth0 eth1"))
}

fn makes_or_looks_for_eth0(run: CommandRun) -> bool {
    match run.program() {
        "ip" => run.matches_any(&["link,l,tuntap add eth0,eth1", "link,l,tuntap add dev eth0,eth1"]),
        "[" | "[[" | "test" => run.operands().any(|word| word.text.starts_with('/') && names_eth0(&word.text)),
        _ => false,
    }
}

/// The general families are built on Nitro from their fifth generation on, and T from its third.
fn is_nitro(instance_type: &str) -> bool {
    matches!(instance_type.as_bytes(), [b't', b'3'..=b'9', ..] | [b'c' | b'm' | b'r', b'5'..=b'9', ..])
}

fn names(boot: &Boot, lint: &mut Lint) {
    let image = &boot.image;
    for Gap { need, cause } in &boot.gaps {
        if let GapCause::Foreign(meant) = cause {
            let is_known = need.thing == ResourceKind::Program && boot.is_fully_known();
            lint.report_failure_if(is_known, &need.place, format!("{image} does not have {need}; use {meant}"));
        }
    }
    let is_for_linux =
        boot.user_data.is_some_and(|each| each.found.text.text().is_some_and(|text| text.starts_with("#!/")));
    if let Some((place, name)) = boot.place().zip(image.without_shell).filter(|_| is_for_linux) {
        let message =
            format!("the image is {name}, which does not run this script; choose a Linux image with cloud-init");
        lint.report(place, message);
    }
    let is_for_windows = boot.user_data.is_some_and(|each| each.is_windows());
    if let Some(place) = boot.place().filter(|_| is_for_windows && image.is_stock && image.architecture.is_some()) {
        let message = format!("this user data is for Windows, so {image} does not run it; start it with #!/bin/bash");
        lint.report_sure_if(image.clue.is_none(), place, message);
    }
    // `files` creates the directory, but no program reads it.
    let files = boot.steps().filter_map(|step| step.file.as_ref()).filter(|file| file.path.starts_with("/etc/"));
    for file in files.filter(|_| image.clue.is_none() || image.is_stock) {
        if let Some(meant) = foreign::replacement(ResourceKind::Path, &file.path, image) {
            lint.report(&file.declared, format!("{image} does not read {}; use {meant}", file.directory()));
        }
    }
}
