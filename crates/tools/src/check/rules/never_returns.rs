use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, BootEvent, handle_for_curl};
use cfn_boot_analysis::read::{CommandRun, is_among};
use cfn_boot_runtime::flags::Flag;
use cfn_boot_template::shell::file_name;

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
    for (index, event) in boot.events.iter().enumerate().filter(|(_, event)| !event.is_detached) {
        let is_let_go =
            |run: &CommandRun| run.is_piped || run.wrappers.iter().any(|each| is_among(each, "timeout setsid"));
        let Some(run) = event.run().filter(|run| !is_let_go(run)) else { continue };
        // As the last act of user data it holds up nothing.
        let is_in_the_way = event.step.is_some() || last_signal.is_some_and(|signal| signal > index);
        if is_in_the_way && run.is_endless {
            lint.report(&run.place(), "nothing leaves this loop, so the steps after it and the signal never come; add a break, or run it as a service");
        } else if is_in_the_way && keeps_running(run) {
            let message = format!(
                "{} runs until it is stopped, so the steps after it and the signal never come; run it as a service",
                run.program()
            );
            lint.report(&run.place(), message);
        } else if run.program() == "cloud-init" && run.has(&["--wait", "-w"]) && boot.user_data.is_some() {
            lint.report(&run.place(), "this waits for cloud-init, which waits for this script; remove it");
        }
    }
}

fn keeps_running(run: CommandRun) -> bool {
    let (first, is_daemon) =
        (run.operand(0), run.has_short('d') || run.has(&["--detach", "--daemon", "-D", "--daemonize", "--wait"]));
    let is_server = |file: &str| is_among(file_name(file), "server.js app.js server.py app.py index.js");
    let is_server_jar = |jar: &str| {
        jar.ends_with(".war") || jar.contains("server") || jar.contains("SNAPSHOT") || file_name(jar) == "app.jar"
    };
    match run.program() {
        _ if run.is_function || run.has(&["--version", "--help"]) => false,
        "tail" | "journalctl" => (run.has_short('f') || run.has(&["-F", "--follow"])) && !run.has(&["--pid"]),
        "sleep" => is_among(first, "infinity inf"),
        "watch" | "prometheus" | "node_exporter" | "grafana-server" | "oauth2-proxy" | "http-server" => true,
        "yes" => !run.is_in_subshell,
        "nc" | "ncat" => run.has_short('l'),
        "mysqld" | "mariadbd" => !is_daemon && !run.has(&["--initialize", "--initialize-insecure", "--bootstrap"]),
        "sshd" => run.has(&["-D"]),
        "catalina.sh" => first == "run",
        "amazon-ssm-agent" | "start-amazon-cloudwatch-agent" | "jenkins" => run.arguments().is_empty(),
        "ping" => !run.has_short('c') && !run.has_short('w'),
        "npm" | "yarn" => first == "start" || (first == "run" && is_among(run.operand(1), "start dev serve")),
        "node" | "nodejs" => is_server(first),
        "flask" | "streamlit" => run.has(&["run"]),
        "gunicorn" | "uvicorn" | "dockerd" | "redis-server" | "mysqld_safe" | "jupyter-lab" | "jupyter-notebook" => {
            !is_daemon && !first.ends_with(".conf")
        }
        "jupyter" => {
            is_among(first, "lab notebook")
                && !run.has(&["--generate-config"])
                && run.operands().all(|word| !is_among(&word.text, "build password"))
        }
        "nginx" | "httpd" | "apachectl" | "apache2ctl" => {
            run.mentions("daemon off") || run.arguments().iter().any(|word| word.text.ends_with("FOREGROUND"))
        }
        "java" => run.value_of(&["-jar"]).is_some_and(|jar| is_server_jar(&jar.text)),
        "docker" | "podman" if first == "run" => !is_daemon && (run.has(&["-p", "--publish", "--restart"])),
        "docker" if first == "logs" => run.has(&["-f", "--follow"]),
        "docker" | "docker-compose" => {
            run.has(&["up"]) && !is_daemon && !run.has(&["--abort-on-container-exit", "--no-start", "--exit-code-from"])
        }
        "rails" => is_among(first, "s server") && !is_daemon,
        "php" => run.has(&["-S"]) || run.operand(1) == "serve",
        program if program.starts_with("python") => {
            run.has(&["http.server", "SimpleHTTPServer", "runserver", "uvicorn"]) && !run.has(&["pip"])
                || is_server(first)
        }
        _ => run.call().is_some_and(|call| call.has(Flag::Foreground)),
    }
}
