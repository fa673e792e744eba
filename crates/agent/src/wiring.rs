//! What the agent works with. The command line chooses each part.

use std::sync::Arc;

use crate::apply::{Listener, StepContext, mounts};
use crate::journal::StepResult;
use cfn_boot_runtime::http::Transport;
use cfn_boot_runtime::{Layout, Result, log};
use cfn_boot_template::Finding;
use cfn_boot_template::model::{Action, Mount};
use cfn_boot_template::plan::Step;

pub type PerformMount = fn(&Mount, &mut StepContext) -> Result<StepResult>;

pub struct Wiring {
    pub layout: Layout,
    pub steps: Box<dyn StepFilter>,
    /// Performs an entry of `mounts`. Nothing else in the engine touches a disk.
    pub mount: PerformMount,
    /// Carries the requests for metadata and downloads. `None` sends each to its own URL.
    pub transport: Option<Arc<dyn Transport>>,
    /// The same for signals, and for the report that goes with them.
    pub signal_sink: Option<Arc<dyn Transport>>,
    /// Makes a listener that is told what the command's own is told.
    pub listener: fn() -> Box<dyn Listener>,
    /// Whether the output of a hook's action goes to cfn-hup's stdout as well as to the log.
    pub echoes_hooks: bool,
}

impl Wiring {
    /// For an instance: every step is performed, and every request goes where it is addressed.
    pub fn direct(layout: Layout) -> Self {
        Self {
            layout,
            steps: Box::new(AllSteps),
            mount: mounts::perform,
            transport: None,
            signal_sink: None,
            listener: || Box::new(()),
            echoes_hooks: false,
        }
    }

    /// Logs a warning about the metadata, and tells the listener.
    pub fn warn(&self, finding: &Finding, line: String) {
        (self.listener)().warned(finding, &line);
        log::warn(line);
    }
}

/// Decides which steps the engine performs, and in what form.
pub trait StepFilter {
    /// Whether the step will be left out. It can be asked at any time, and has no effect.
    fn omits(&self, step: &Step) -> bool;

    /// The action to perform, if any. It is asked once, in the step's turn.
    fn action_of(&self, step: &Step) -> Option<Arc<Action>>;
}

struct AllSteps;

impl StepFilter for AllSteps {
    fn omits(&self, _: &Step) -> bool {
        false
    }

    fn action_of(&self, step: &Step) -> Option<Arc<Action>> {
        Some(step.action.clone())
    }
}
