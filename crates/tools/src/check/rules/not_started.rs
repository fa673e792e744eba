use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, BootEvent};
use cfn_boot_analysis::read::{CommandRun, ServiceVerb, is_among};
use cfn_boot_template::model::Action;

pub const RULE: Definition = Definition {
    reason: "yum and dnf install a server without starting it, and `services` runs after `commands` in a config. The \
        rule covers Docker and MySQL.",
    frame: Frame::Script,
    bad: "#!/bin/bash
dnf install -y docker
docker pull nginx",
    good: Good::Text(
        "#!/bin/bash
dnf install -y docker
systemctl enable --now docker
docker pull nginx",
    ),
    checks: &[ForEach::Boot(check)],
};

struct LocalServer {
    packages: &'static str,
    /// Parts of the names of its units and programs. The table of programs uses the first.
    signs: &'static [&'static str],
}

const SERVERS: [LocalServer; 2] = [
    LocalServer { packages: "docker docker-ce", signs: &["docker", "ecs"] },
    LocalServer {
        packages: "mariadb-server mariadb105-server mysql-server mysql-community-server",
        signs: &["mysql", "mariadb"],
    },
];

fn check(boot: &Boot, lint: &mut Lint) {
    for server in SERVERS.iter().filter(|_| !boot.image.is_for_containers() && boot.user_data.is_some()) {
        let installs = |event: &BootEvent| {
            let by_yum = event.installation().filter(|each| is_among(each.manager, "yum dnf amazon-linux-extras"));
            by_yum.is_some_and(|each| each.packages.iter().any(|name| is_among(name, server.packages)))
        };
        let since = boot.events.iter().skip_while(|event| !installs(event));
        let mut stopped = since.take_while(|event| !may_start(event, server)).filter(|event| event.is_unconditional());
        let client = stopped.find_map(|event| event.run().filter(|run| needs(*run, server)));
        if let Some(run) = client.filter(|_| !boot.mentions(&["DOCKER_HOST", "MYSQL_HOST", "host=", "reboot"])) {
            let message =
                format!("{} needs its server, which is installed but not running; start it first", run.program());
            lint.report(&run.place(), message);
        }
    }
}

fn needs(run: CommandRun, server: &LocalServer) -> bool {
    let may_name_a_host = run.family() == "mysql" && run.operands().any(|word| word.is_computed());
    let is_it = |(pattern, name): &(&str, &str)| *name == server.signs[0] && run.matches(pattern);
    run.facts().needs_service.iter().any(is_it) && !may_name_a_host && !run.has(&["--version", "--help"])
}

fn may_start(event: &BootEvent, server: &LocalServer) -> bool {
    let is_it = |name: &str| server.signs.iter().any(|sign| name.contains(sign)) || name.contains('<');
    match (event.run(), event.step.map(|step| &*step.action)) {
        _ if event.is_unseen() => true,
        (Some(run), _) => {
            let started = run.service_control().filter(|control| control.verb == ServiceVerb::Start);
            run.is_one_of("dockerd mysqld mysqld_safe mariadbd mariadbd-safe")
                || started.is_some_and(|control| control.units.iter().any(|(name, _)| is_it(name)))
                || run.is_one_of("start initctl") && run.operands().any(|word| is_it(&word.text))
        }
        (None, Some(Action::Service(service))) => is_it(&service.name),
        _ => false,
    }
}
