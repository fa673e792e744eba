//! Where a command that downloads one file puts it.

use crate::read::CommandRun;
use cfn_boot_template::shell::{Argument, file_name, is_known};

pub struct SavedFile<'a> {
    /// It may be relative.
    pub path: String,
    pub word: &'a Argument,
    /// The command fails unless the directory exists.
    pub needs_directory: bool,
}

/// The file that a command downloads. `None` unless it is sure to write one. Without a `directory`, it must be named.
pub fn saved_by<'a>(run: CommandRun<'a>, directory: Option<&str>) -> Option<SavedFile<'a>> {
    let named = |word: &'a Argument, needs_directory| SavedFile { path: word.text.clone(), word, needs_directory };
    const SAME_NAME: [&str; 9] = ["-q", "-nv", "-N", "-c", "-P", "-t", "-T", "--header", "--no-check-certificate"];
    let keeps_name = || run.line().flags().iter().all(|flag| SAME_NAME.iter().any(|name| flag.is(name)));
    let target = run.line().files(run.facts().writes).first().copied();
    match (run.family(), target) {
        ("curl", _) if run.has(&["--output-dir"]) => None,
        ("curl", Some(word)) => Some(named(word, !run.has(&["--create-dirs"]))),
        ("curl", None) if run.matches("-O !-J") => by_address(run, directory?),
        ("wget", Some(word)) => Some(named(word, true)),
        ("wget", None) if keeps_name() => {
            by_address(run, run.value_of(&["-P"]).map(|word| word.text.as_str()).or(directory)?)
        }
        ("aws", Some(word)) => {
            let is_download = run.operand(2).starts_with("s3://") && !word.text.starts_with("s3://");
            (is_download && !run.has(&["--recursive"]) && has_extension(&word.text)).then(|| named(word, false))
        }
        _ => None,
    }
}

fn by_address<'a>(run: CommandRun<'a>, directory: &str) -> Option<SavedFile<'a>> {
    let [word] = run.operands().filter(|word| word.text.contains("://")).collect::<Vec<_>>()[..] else {
        return None;
    };
    let name = file_name(&word.text);
    let is_plain = is_known(name) && !name.contains(['?', '%', '#', '*', '{']) && word.text.matches('/').count() > 2;
    (is_plain && !name.is_empty() && !run.may_hide_flags()).then(|| SavedFile {
        path: format!("{directory}/{name}"),
        word,
        needs_directory: false,
    })
}

/// Whether the name has an extension. Otherwise it may be a directory.
fn has_extension(path: &str) -> bool {
    let extension = file_name(path).rsplit_once('.').filter(|(stem, _)| !stem.is_empty());
    extension.is_some_and(|(_, extension)| extension.len() > 1 && extension.chars().all(char::is_alphabetic))
}
