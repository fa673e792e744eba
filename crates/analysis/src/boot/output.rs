//! Text that a command writes to a file.

use crate::read::CommandRun;
use cfn_boot_template::shell::Argument;

pub struct WrittenText<'a> {
    pub path: &'a Argument,
    /// Empty if it is not known.
    pub text: String,
    pub appends: bool,
}

pub fn written_text(run: CommandRun<'_>) -> Option<WrittenText<'_>> {
    let invocation = run.invocation();
    let (path, appends) = match invocation.operands().next().filter(|_| run.program() == "tee") {
        Some(path) => (path, run.has_short('a') || run.has(&["--append"])),
        None => {
            invocation.outputs.iter().find(|output| output.is_stdout).map(|output| (&output.path, output.appends))?
        }
    };
    let text = if run.program() == "echo" {
        run.operands().map(|word| word.text.replace("\\n", "\n").replace("\\t", " ")).collect::<Vec<_>>().join(" ")
    } else {
        run.printed_text().unwrap_or_default().text
    };
    Some(WrittenText { path, text, appends })
}
