//! The lines that show how far a build has come.

use crate::journal::StepResult;
use cfn_boot_runtime::log;
use cfn_boot_template::plan::Label;

pub fn show_step(label: &Label, result: StepResult, seconds: f64) {
    let fields = [&label.config, label.section.key(), &label.name, result.word()];
    log::step(&label.line(result.word(), Some(seconds)), fields, seconds);
}

/// The line that marks a build's start or end in the log, as AWS's tools write it.
pub fn banner(words: &str) {
    log::info(format!("{words:-^60}"));
}
