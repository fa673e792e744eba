//! What the `services` section needs from a service manager.

use crate::host::process::Runner;
use cfn_boot_runtime::failure::Result;
use cfn_boot_template::plan::change::ServiceOperation;

pub trait ServiceControl {
    fn is_enabled(&self, name: &str) -> Option<bool>;
    fn is_running(&self, name: &str) -> Option<bool>;
    fn exists(&self, name: &str) -> bool;
    fn perform(&self, operation: ServiceOperation, name: &str, runner: &mut Runner) -> Result<()>;

    /// Whether the machine has a tool to enable and disable services.
    fn can_set_at_boot(&self) -> Result<()> {
        Ok(())
    }
}
