//! The events in a log stream that give the state of a run. A run writes them, and `why` reads the last one.

use serde::{Deserialize, Serialize};

use super::cause::FailureCause;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "cfn_boot", rename_all = "kebab-case")]
pub enum Marker {
    Running {
        step: Option<String>,
    },
    Succeeded,
    Failed(FailureCause),
    /// A shutdown interrupted the run, or a step asked for a reboot.
    Suspended(FailureCause),
}

impl Marker {
    /// The marker of a step that asked for a reboot. `why` shows its message only while it is the stream's last.
    pub fn planned_reboot(step: Option<String>) -> Self {
        let message = "the run was suspended for a reboot, and had not been resumed when the log ended".to_owned();
        Self::Suspended(FailureCause { step, message, ..FailureCause::default() })
    }

    pub fn to_line(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn from_line(line: &str) -> Option<Self> {
        line.starts_with("{\"cfn_boot\":").then(|| serde_json::from_str(line).ok())?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_read() {
        let line = r#"{"cfn_boot":"failed","step":"a","exit_code":7,"message":"m","output":["x"]}"#;
        assert_eq!(Marker::from_line(line).unwrap().to_line(), line);
        assert_eq!(Marker::from_line(r#"{"cfn_boot":"succeeded"}"#), Some(Marker::Succeeded));
    }

    #[test]
    fn a_planned_reboot_is_a_suspended_event() {
        let line = Marker::planned_reboot(Some("a".to_owned())).to_line();
        assert!(line.starts_with(r#"{"cfn_boot":"suspended","step":"a""#) && line.contains("not been resumed"));
    }
}
