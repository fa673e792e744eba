//! The shell that a script is written for.

use cfn_boot_template::shell::file_name;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shell {
    Sh,
    Bash,
    /// PowerShell or a batch file, of which only the calls of the tools are read.
    Windows,
}

impl Shell {
    pub fn named(interpreter: &str) -> Option<Self> {
        match file_name(interpreter) {
            "sh" | "dash" => Some(Self::Sh),
            "bash" => Some(Self::Bash),
            _ => None,
        }
    }
}

/// The program on the `#!` line, even if blank lines come first.
pub fn interpreter_of(text: &str) -> Option<&str> {
    let mut words = text.trim_start().strip_prefix("#!")?.lines().next()?.split_whitespace();
    words.find(|word| file_name(word) != "env" && !word.starts_with('-'))
}

/// The lines of a Windows script that call a tool, rewritten for sh. Every byte keeps its offset.
pub fn tool_lines(text: &str) -> String {
    let mut is_continued = false;
    let rewrite = |line: &str| {
        let content = line.trim_end();
        let is_call = std::mem::take(&mut is_continued)
            || (content.contains("cfn-") && !content.trim_start().starts_with("rem "));
        if !is_call {
            return " ".repeat(line.len() - 1) + "\n";
        }
        is_continued = content.ends_with(['`', '^']) && line.ends_with('\n');
        let line = line.replace('\\', "/").replace('%', "$").replace(['&', '`', '^', '{', '}'], " ");
        if is_continued { format!("{}\\\n", &line[..line.len() - 2]) } else { line }
    };
    text.split_inclusive('\n').map(rewrite).collect()
}
