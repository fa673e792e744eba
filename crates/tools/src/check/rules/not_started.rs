use super::{Check, Definition, Example};
use crate::check::lint::Lint;
use cfn_boot_analysis::boot::{Boot, Event};
use cfn_boot_analysis::read::{Run, is_among};
use cfn_boot_template::model::Action;

pub const RULE: Definition = Definition {
    reason: "yum and dnf install a server without starting it, and `services` comes after `commands` in a config. \
        Docker and MySQL are known.",
    bad: Example::Script(
        "#!/bin/bash
dnf install -y docker
docker pull nginx",
    ),
    good: Example::Script(
        "#!/bin/bash
dnf install -y docker
systemctl enable --now docker
docker pull nginx",
    ),
    checks: &[Check::Boot(check)],
};

struct Server {
    packages: &'static str,
    /// Parts of the names of its units and programs.
    signs: &'static [&'static str],
    is_needed_by: fn(Run) -> bool,
}

const SERVERS: [Server; 2] = [
    Server {
        packages: "docker docker-ce",
        signs: &["docker", "ecs"],
        is_needed_by: |run| run.program() == "docker" && is_among(run.operand(0), "run pull build load swarm network"),
    },
    Server {
        packages: "mariadb-server mariadb105-server mysql-server mysql-community-server",
        signs: &["mysql", "mariadb"],
        is_needed_by: |run| {
            let is_local = !run.has_short('h') && !run.may_hide_flags() && !run.has(&["--host", "--version", "-V"]);
            is_among(run.program(), "mysql mysqladmin mysql_secure_installation") && is_local
        },
    },
];

fn check(boot: &Boot, lint: &mut Lint) {
    for server in SERVERS.iter().filter(|_| !boot.image.is_for_containers() && boot.user_data.is_some()) {
        let installs = |event: &Event| {
            let by_yum = event.installation().filter(|each| is_among(each.manager, "yum dnf amazon-linux-extras"));
            by_yum.is_some_and(|each| each.packages.iter().any(|name| is_among(name, server.packages)))
        };
        let since = boot.events.iter().skip_while(|event| !installs(event));
        let mut stopped = since.take_while(|event| !may_start(event, server)).filter(|event| event.is_unconditional());
        let client = stopped.find_map(|event| event.run().filter(|run| (server.is_needed_by)(*run)));
        if let Some(run) = client.filter(|_| !boot.mentions(&["DOCKER_HOST", "MYSQL_HOST", "host=", "reboot"])) {
            let message =
                format!("{} needs its server, which is installed but not running; start it first", run.program());
            lint.report(&run.place(), message);
        }
    }
}

fn may_start(event: &Event, server: &Server) -> bool {
    let is_it = |name: &str| server.signs.iter().any(|sign| name.contains(sign)) || name.contains('<');
    match (event.run(), event.step.map(|step| &*step.action)) {
        _ if event.is_unseen() => true,
        (Some(run), _) => {
            is_among(run.program(), "dockerd mysqld mysqld_safe mariadbd mariadbd-safe")
                || run.has(&["start", "restart", "--now"]) && run.words.iter().any(|word| is_it(&word.text))
        }
        (None, Some(Action::Service(service))) => is_it(&service.name),
        _ => false,
    }
}
