//! Restarts that a change has made necessary, and that no run has made yet.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Plan, Step};
use crate::model::{Action, Section, Service, ServiceManager, Trigger};

/// The pending restart of each service, by its [`key`].
pub type PendingRestarts = BTreeMap<String, PendingRestart>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PendingRestart {
    /// The listed entries that have changed. Without one, no restart is due.
    pub causes: BTreeSet<RestartCause>,
    /// Whether its unit file has changed. A reload would leave the old `ExecStart` running, so it needs a full restart.
    pub unit_changed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RestartCause {
    section: Section,
    name: String,
}

impl From<&Trigger> for RestartCause {
    fn from(trigger: &Trigger) -> Self {
        match trigger {
            Trigger::Package(_, name) => Self { section: Section::Packages, name: name.clone() },
            Trigger::Entry(section, name) => Self { section: *section, name: name.clone() },
        }
    }
}

impl std::fmt::Display for RestartCause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let noun = if self.section == Section::Packages { "package" } else { self.section.noun() };
        write!(f, "{noun} {}", self.name)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Restart,
    /// A reload if the unit has one and is running.
    ReloadOrRestart,
}

impl PendingRestart {
    pub fn method(&self, service: &Service) -> Method {
        match service.manager {
            ServiceManager::Systemd if !self.unit_changed => Method::ReloadOrRestart,
            _ => Method::Restart,
        }
    }

    /// Whether the entry `service`, at step `index`, makes a restart that an earlier run left undone. That is the entry
    /// that lists a cause. The template may have changed since, so the service's last entry does it otherwise.
    pub fn is_due(&self, plan: &Plan, index: usize, service: &Service) -> bool {
        let is_last = || plan.services_from(index + 1).all(|later| key(later) != key(service));
        !self.causes.is_empty() && (self.is_listed_by(service) || (service.running != Some(false) && is_last()))
    }

    pub fn is_listed_by(&self, service: &Service) -> bool {
        service.restart_on.iter().any(|trigger| self.causes.contains(&trigger.into()))
    }

    pub fn describe_causes(&self) -> String {
        self.causes.iter().map(RestartCause::to_string).collect::<Vec<_>>().join(", ")
    }
}

/// The name that identifies a service: `app` and `app.service` are the same one.
pub fn key(service: &Service) -> &str {
    service.name.strip_suffix(".service").unwrap_or(&service.name)
}

impl Plan {
    pub fn services_from(&self, index: usize) -> impl Iterator<Item = &Service> {
        self.steps.iter().skip(index).filter_map(Step::service)
    }

    /// The restarts that are pending, and that no step here can make.
    pub fn restarts_outside<'a>(
        &self,
        pending: &'a PendingRestarts,
    ) -> impl Iterator<Item = (&'a String, &'a PendingRestart)> {
        let is_outside = |name: &str| self.services_from(0).all(|own| key(own) != name);
        pending.iter().filter(move |(name, pending)| !pending.causes.is_empty() && is_outside(name))
    }

    /// The later services whose unit file, or one of its drop-ins, this step writes.
    pub fn services_defined_by(&self, index: usize) -> Vec<&Service> {
        let Action::File(file) = &*self.steps[index].action else { return Vec::new() };
        let Some(unit) = unit_defined_by(&file.path) else { return Vec::new() };
        self.services_from(index).filter(|service| is_unit_of(unit, service)).collect()
    }
}

/// The unit that a file defines, by its name alone, since a unit may be kept anywhere and linked into place.
fn unit_defined_by(path: &Path) -> Option<&str> {
    let own = path.file_name()?.to_str()?;
    let extended = path.parent()?.file_name().and_then(|directory| directory.to_str()?.strip_suffix(".d"));
    [Some(own), extended].into_iter().flatten().find_map(|name| name.strip_suffix(".service"))
}

fn is_unit_of(unit: &str, service: &Service) -> bool {
    key(service) == unit || (unit.ends_with('@') && service.name.starts_with(unit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_defined_by_its_file_its_template_and_their_drop_ins() {
        let defines = |path: &str, name: &str| {
            let (manager, restart_on) = (ServiceManager::Systemd, BTreeSet::new());
            let service = Service { manager, name: name.into(), enabled: None, running: None, restart_on };
            unit_defined_by(Path::new(path)).is_some_and(|unit| is_unit_of(unit, &service))
        };
        assert!(defines("/etc/systemd/system/app.service", "app"));
        assert!(defines("/opt/app/app.service", "app.service"));
        assert!(defines("/etc/systemd/system/app.service.d/limits.conf", "app"));
        assert!(defines("/etc/systemd/system/app@.service", "app@one"));
        assert!(!defines("/etc/systemd/system/app.service", "app2"));
        assert!(!defines("/etc/app.d/app", "app"));
    }
}
