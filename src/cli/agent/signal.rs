//! `cfn-boot signal`, which is cfn-signal.

use crate::cli::flags::given;
use crate::cli::flags::signal::SignalFlags;
use cfn_boot_agent::signal::{HookFacts, SignalMessage, SignalStatus, SignalTarget};
use cfn_boot_agent::wiring::Wiring;
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::aws::cloudformation::Resource;
use cfn_boot_runtime::http::{self, RetryLimit};
use cfn_boot_runtime::log::{self, Heartbeat};
use cfn_boot_runtime::{Failure, Result};

const LONGEST_DATA: usize = 4096;

pub fn main(flags: SignalFlags, wiring: &Wiring) -> Result<u8> {
    log::start(&wiring.layout, log::INIT_LOG, flags.verbose);
    let target = match (given(&flags.handle.first().cloned()), given(&flags.stack), given(&flags.resource)) {
        (Some(_), _, None) if matches!(flags.reason.as_deref(), Some("esource" | "egion")) => {
            let rest = flags.reason.unwrap_or_default();
            return Err(Failure::new(format!("-r{rest} is read as -r with a value; write --r{rest}")));
        }
        (Some(handle), _, None) => SignalTarget::WaitHandle(handle.parse().map_err(Failure::new)?),
        (None, Some(stack), Some(name)) => SignalTarget::Stack(Resource { stack, name }),
        _ => return Err(Failure::new("give either --stack and --resource, or the URL of a wait handle")),
    };
    let status =
        if flags.success && flags.exit_code.unwrap_or(0) == 0 { SignalStatus::Success } else { SignalStatus::Failure };
    let default_reason = if status == SignalStatus::Failure { "Configuration failed." } else { "" };
    let reason = given(&flags.reason).unwrap_or_else(|| default_reason.to_owned());
    let message = SignalMessage { status, id: given(&flags.id), reason, data: flags.data.unwrap_or_default() };
    let length = message.data.len();
    if length > LONGEST_DATA {
        log::warn(format!("the data has {length} bytes, and CloudFormation takes {LONGEST_DATA} at most"));
    }
    let aws = Aws::through(wiring.signal_sink.clone(), flags.aws.access());
    let _heartbeat = Heartbeat::start("the delivery of the signal");
    let facts = HookFacts::default();
    http::block_on(http::retrying("the signal", RetryLimit::Bounded, || target.send(&aws, &message, &facts)))?;
    log::info(format!("Signalled {} to {target}", status.word()));
    if matches!(target, SignalTarget::WaitHandle(_)) {
        log::print(format!("CloudFormation signaled successfully with {}.\n", status.word()));
    }
    Ok(0)
}
