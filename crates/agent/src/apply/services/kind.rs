//! Which manager runs a service on this machine.

use serde::{Deserialize, Serialize};

use super::manager::ServiceControl;
use super::{systemd, sysvinit};
use crate::host::{self, programs};
use cfn_boot_template::model::{Service, ServiceManager};
use cfn_boot_template::plan::restarts::Method;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServiceKind {
    Unit,
    Script,
}

impl ServiceKind {
    pub(super) fn manager(self, method: Method) -> &'static dyn ServiceControl {
        match (self, method) {
            (Self::Script, _) => &sysvinit::Sysvinit,
            (Self::Unit, Method::Restart) => &systemd::Systemd(Method::Restart),
            (Self::Unit, Method::ReloadOrRestart) => &systemd::Systemd(Method::ReloadOrRestart),
        }
    }
}

/// `sysvinit` is CDK's default even on systemd hosts, where it must drive native units too.
pub fn kind_of(service: &Service) -> ServiceKind {
    let (has_script, has_unit) =
        (sysvinit::script(&service.name).exists(), host::systemd::unit_file(&service.name).is_some());
    let is_native = if host::systemd::is_running() {
        has_unit || !has_script
    } else {
        has_unit && !has_script && programs::find("systemctl").is_some()
    };
    if service.manager == ServiceManager::Sysvinit && !is_native { ServiceKind::Script } else { ServiceKind::Unit }
}
