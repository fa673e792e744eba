//! The ports that a boot connects to, and those on which its servers listen.

use super::{Boot, BootEvent, What};
use crate::known::ResourceKind;
use crate::known::programs::ProgramJob;
use crate::known::software::is_usual;
use crate::read::{CommandRun, ServiceVerb, Systems, is_among};
use cfn_boot_template::model::Action;
use cfn_boot_template::shell::is_known;

/// Services, and their ports unless a setting names others.
const SERVERS: [(&str, &[u16]); 9] = [
    ("httpd apache2 nginx", &[80, 443]),
    ("jenkins", &[8080]),
    ("tomcat tomcat8 tomcat9", &[8080, 8005, 8009]),
    ("mariadb mysqld mysql", &[3306]),
    ("postgresql", &[5432]),
    ("redis redis6 redis-server", &[6379]),
    ("memcached", &[11211]),
    ("squid", &[3128]),
    ("php-fpm", &[9000]),
];
/// Of sshd, the mail server, rpcbind and the ECS agent.
const OF_THE_IMAGE: [u16; 5] = [22, 25, 111, 51678, 51679];
const WITHOUT_PORT: &str = "awslogs awslogsd amazon-cloudwatch-agent codedeploy-agent docker";

pub struct HostAndPort<'a> {
    pub host: &'a str,
    pub port: u16,
}

pub enum PortListener<'a> {
    /// This service, from this event on.
    Started(&'a str, usize),
    Nobody,
    Unknown,
}

impl<'a> HostAndPort<'a> {
    /// What curl, wget, nc or bash's /dev/tcp connects to.
    pub fn of(run: CommandRun<'a>) -> Option<Self> {
        let invocation = run.invocation();
        let by_device = invocation.outputs.iter().find_map(|output| output.path.text.strip_prefix("/dev/tcp/"));
        let (host, port) = match run.family() {
            _ if by_device.is_some() => by_device?.rsplit_once('/')?,
            "nc" if run.has_short('z') => {
                let operands: Vec<_> = run.operands().collect();
                let [.., host, port] = operands[..] else { return None };
                (host.text.as_str(), port.text.as_str())
            }
            "curl" | "wget" => {
                let is_url = |text: &&str| text.starts_with("http") || text.starts_with("localhost");
                let url = run.operands().map(|word| word.text.as_str()).find(is_url)?;
                let host = url.split_once("://").map_or(url, |(_, rest)| rest).split('/').next()?;
                host.rsplit_once(':').unwrap_or((host, if url.starts_with("https") { "443" } else { "80" }))
            }
            _ => return None,
        };
        Some(Self { host, port: port.parse().ok()? })
    }

    pub fn is_local(&self) -> bool {
        is_among(self.host, "localhost 127.0.0.1 0.0.0.0")
    }
}

impl<'a> BootEvent<'a> {
    /// The services that it starts. apt starts those that it installs.
    pub fn started(&self) -> Vec<&'a str> {
        let names = match self.what {
            What::Step(step) => {
                Vec::from_iter(step.service().filter(|unit| unit.running == Some(true)).map(|unit| &*unit.name))
            }
            What::Run(run) => {
                let control = run.service_control().filter(|control| control.verb == ServiceVerb::Start);
                control.into_iter().flat_map(|control| control.units).map(|(name, _)| name).collect()
            }
            _ => Vec::new(),
        };
        let by_apt = self.installation().filter(|each| each.manager.starts_with("apt"));
        let names = names.into_iter().chain(by_apt.into_iter().flat_map(|each| each.packages));
        names.map(|name| name.trim_end_matches(".service")).collect()
    }
}

impl<'a> Boot<'a> {
    pub fn listener_on(&self, port: u16) -> PortListener<'a> {
        let events = self.events.iter().enumerate();
        let started: Vec<_> =
            events.flat_map(|(index, event)| event.started().into_iter().map(move |name| (name, index))).collect();
        let ports_of = |name| SERVERS.iter().find(|(names, _)| is_among(name, names)).map(|(_, ports)| *ports);
        let is_understood =
            |name| ports_of(name).is_some() || is_usual(ResourceKind::Unit, name) || is_among(name, WITHOUT_PORT);
        let may_start_one = |run: CommandRun| run.is_background || run.facts().job == ProgramJob::StartsServers;
        if !self.image.is_stock || self.has_unseen() || OF_THE_IMAGE.contains(&port) || self.runs().any(may_start_one) {
            return PortListener::Unknown;
        }
        match started.iter().find(|(name, _)| ports_of(name).is_some_and(|ports| ports.contains(&port))) {
            // A package may start another one, as a dependency.
            Some(_) if self.image.is_one_of(Systems::Apt) => PortListener::Unknown,
            Some((name, index)) => PortListener::Started(name, *index),
            None if started.iter().all(|(name, _)| is_understood(name)) && !self.may_set_port(port) => {
                PortListener::Nobody
            }
            None => PortListener::Unknown,
        }
    }

    fn may_set_port(&self, port: u16) -> bool {
        let number = port.to_string();
        let may_name_it = |text: &str| {
            let is_filled_in = |line: &str| {
                let line = line.to_lowercase();
                !is_known(&line) && (line.contains("listen") || line.contains("port") && !line.contains("import"))
            };
            text.split(|c: char| !c.is_ascii_digit()).any(|digits| digits == number) || text.lines().any(is_filled_in)
        };
        let in_command = |run: CommandRun| {
            let mut words = run.words.iter().chain(&run.input_text);
            HostAndPort::of(run).is_none() && words.any(|word| !word.text.contains("://") && may_name_it(&word.text))
        };
        let in_event = |event: &BootEvent| match event.file().filter(|file| file.script.is_none()) {
            Some(file) => file.content.as_ref().map_or(file.path.starts_with("/etc/"), |text| may_name_it(text.text())),
            None => event.run().is_some_and(in_command),
        };
        self.events.iter().any(in_event) || self.steps().any(|step| matches!(*step.action, Action::Source(_)))
    }
}
