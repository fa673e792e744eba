//! Which manager runs a service on this machine.

use super::{systemd, sysvinit};
use crate::host::process::Runner;
use crate::host::{self, programs};
use cfn_boot_runtime::Result;
use cfn_boot_template::model::ServiceManager;
use cfn_boot_template::plan::change::ServiceOperation;
use cfn_boot_template::plan::restarts::Method;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ServiceKind {
    Unit,
    Script,
}

impl ServiceKind {
    /// How the service is run here. `sysvinit` is CDK's default even on systemd hosts, so it must drive units too.
    pub fn of(name: &str, manager: ServiceManager) -> Self {
        let (has_script, has_unit) = (sysvinit::exists(name), host::systemd::unit_file(name).is_some());
        let is_native = if host::systemd::is_running() {
            has_unit || !has_script
        } else {
            has_unit && !has_script && programs::find("systemctl").is_some()
        };
        if manager == ServiceManager::Sysvinit && !is_native { Self::Script } else { Self::Unit }
    }

    pub fn is_enabled(self, name: &str) -> Option<bool> {
        match self {
            Self::Unit => systemd::is_enabled(name),
            Self::Script => sysvinit::is_enabled(name),
        }
    }

    pub fn is_running(self, name: &str) -> Option<bool> {
        match self {
            Self::Unit => systemd::is_running(name),
            Self::Script => sysvinit::is_running(name),
        }
    }

    pub fn exists(self, name: &str) -> bool {
        match self {
            Self::Unit => systemd::exists(name),
            Self::Script => sysvinit::exists(name),
        }
    }

    pub fn perform(self, operation: ServiceOperation, name: &str, how: Method, runner: &mut Runner) -> Result<()> {
        match self {
            Self::Unit => systemd::perform(operation, name, how, runner),
            Self::Script => sysvinit::perform(operation, name, runner),
        }
    }
}
