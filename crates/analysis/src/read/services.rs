//! What a command does to services, whether it is systemctl, service, chkconfig or an init script.

use super::{CommandRun, is_among};
use cfn_boot_template::shell::Argument;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ServiceVerb {
    /// Also a restart, and `enable --now`.
    Start,
    Reload,
    /// For later boots only.
    Enable,
    Stop,
    Disable,
    Status,
}

pub struct ServiceControl<'a> {
    pub verb: ServiceVerb,
    /// Each name without `.service`, and the word that gives it.
    pub units: Vec<(&'a str, &'a Argument)>,
}

impl<'a> CommandRun<'a> {
    pub fn service_control(self) -> Option<ServiceControl<'a>> {
        let (program, operands) = (&self.invocation().words[0], self.line().operands());
        let is_init_script = program.text.contains("/init.d/");
        let (verb, units) = match (self.family(), operands) {
            ("systemctl", [verb, units @ ..]) => (verb, units),
            ("service" | "chkconfig" | "update-rc.d", [unit, verb, ..]) => (verb, std::slice::from_ref(unit)),
            (_, [verb, ..]) if is_init_script => (verb, std::slice::from_ref(program)),
            _ => return None,
        };
        let verb = match verb.text.as_str() {
            "enable" if self.has(&["--now"]) => ServiceVerb::Start,
            "enable" | "reenable" | "on" | "defaults" => ServiceVerb::Enable,
            verb if is_among(verb, "start restart reload-or-restart") => ServiceVerb::Start,
            "reload" => ServiceVerb::Reload,
            "stop" => ServiceVerb::Stop,
            "disable" | "off" => ServiceVerb::Disable,
            "status" | "is-active" => ServiceVerb::Status,
            _ => return None,
        };
        let name = |word: &'a Argument| if is_init_script { self.invocation().program() } else { word.text.as_str() };
        let units = units.iter().map(|word| (name(word).trim_end_matches(".service"), word));
        Some(ServiceControl { verb, units: units.collect() })
    }
}
