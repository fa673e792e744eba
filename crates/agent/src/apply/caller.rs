//! Which command runs the engine, and how the engine stopped.

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Caller {
    /// Boots whatever AWS's tools boot, and does nothing about a reboot.
    CfnInit,
    /// Promises the true outcome, so it is stricter, and stops for a reboot.
    Run,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum End {
    Completed,
    /// A command with `waitAfterCompletion: forever` has succeeded.
    AwaitingReboot,
    ShuttingDown,
}
