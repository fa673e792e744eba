//! Whether a journal is this instance's, or was baked into its image by another.

use crate::host::fork;
use crate::host::machine::MachineId;
use crate::journal::Run;
use cfn_boot_runtime::aws::imds::Need;
use cfn_boot_runtime::aws::{Access, Aws};
use cfn_boot_runtime::{Result, http, log};

pub fn is_from_another_instance(run: &Run) -> Result<bool> {
    let here = MachineId::here(None);
    let is_other_hardware = here.differs_from(&run.machine());
    let Some(theirs) = &run.instance_id else { return Ok(is_other_hardware) };
    if here.hardware_id.as_ref() == Some(theirs) {
        return Ok(false);
    }
    match instance_id() {
        Ok(ours) => Ok(ours != *theirs),
        Err(failure) if is_other_hardware => Err(failure.during("cannot tell whether the journal is this instance's")),
        // Nothing speaks against it, and its signal may not need IMDS.
        Err(failure) => {
            log::warn(format!(
                "cannot confirm that the journal belongs to this instance, so this is assumed: {failure}"
            ));
            Ok(false)
        }
    }
}

pub fn instance_id() -> Result<String> {
    fork::ask(|| Ok(http::block_on(Aws::new(Access::default()).imds.instance(Need::Essential))?.id.clone()))
}
