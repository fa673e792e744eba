//! The shell text behind a command: its own, and that of the script files that it runs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::host::programs;
use cfn_boot_template::model::Command;
use cfn_boot_template::shell::{self, Invocation};

const MOST_FILES: usize = 16;
const LARGEST_FILE: u64 = 256 << 10;

pub struct ScriptFile {
    pub text: String,
    pub invocations: Vec<Invocation>,
}

impl ScriptFile {
    fn new(text: String) -> Self {
        Self { invocations: shell::trace(&text).invocations, text }
    }

    /// Whether one of these is a word of the text, which may be in any language.
    pub fn mentions(&self, words: &[&str]) -> bool {
        self.text.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| words.contains(&word))
    }
}

/// The command's own text, and then the script files that it runs.
pub fn of(command: &Command) -> Vec<ScriptFile> {
    let mut scripts = Vec::from_iter(command.program.as_ref().map(|program| ScriptFile::new(program.script())));
    let (cwd, mut seen, mut next) = (Path::new(command.cwd.as_deref().unwrap_or_default()), BTreeSet::new(), 0);
    while let Some(script) = scripts.get(next) {
        let files = script.invocations.iter().filter_map(|invocation| file_run_by(invocation, cwd));
        let texts = files.filter(|file| seen.insert(file.clone())).filter_map(|file| read(&file));
        let found: Vec<_> = texts.take(MOST_FILES - scripts.len()).map(ScriptFile::new).collect();
        scripts.extend(found);
        next += 1;
    }
    scripts
}

/// The file that a call runs. The system's own programs are left out: some are scripts that mention everything.
fn file_run_by(invocation: &Invocation, cwd: &Path) -> Option<PathBuf> {
    const INTERPRETERS: [&str; 9] = ["sh", "bash", "dash", ".", "source", "python", "python3", "perl", "ruby"];
    let directory = cwd.join(invocation.directory.as_deref().unwrap_or_default());
    let file = match &invocation.words.first()?.text {
        _ if INTERPRETERS.contains(&invocation.program()) => directory.join(invocation.operand(0)),
        path if path.contains('/') => directory.join(path),
        name => programs::find(name)?,
    };
    let is_systems = ["/bin", "/sbin", "/usr/bin", "/usr/sbin"].iter().any(|system| file.starts_with(system));
    (!is_systems).then_some(file)
}

fn read(file: &Path) -> Option<String> {
    file.metadata().ok().filter(|found| found.is_file() && found.len() <= LARGEST_FILE)?;
    fs::read_to_string(file).ok()
}
