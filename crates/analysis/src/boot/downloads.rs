//! Where a command that downloads one file puts it.

use crate::read::{CommandRun, is_among};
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
    let download = match run.program() {
        "curl" => match after_flag(run, 'o', "--output") {
            Some(word) => named(word, !run.has(&["--create-dirs"])),
            None if run.has_short('O') && !run.has_short('J') && !run.has(&["--output-dir"]) => {
                by_address(run, directory?)?
            }
            None => return None,
        },
        "wget" => match after_flag(run, 'O', "--output-document") {
            Some(word) => named(word, true),
            None if has_only_flags(run, "-q -nv -N -c -P --quiet --no-verbose --no-check-certificate") => {
                let prefix = run.invocation().value_of(&["-P"]).map(|word| word.text.as_str());
                by_address(run, prefix.or(directory)?)?
            }
            None => return None,
        },
        "aws" => match run.invocation().operands().collect::<Vec<_>>()[..] {
            [service, verb, source, target, ..]
                if (&*service.text, &*verb.text) == ("s3", "cp")
                    && source.text.starts_with("s3://")
                    && !run.has(&["--recursive"])
                    && !target.text.starts_with("s3://")
                    && has_extension(&target.text) =>
            {
                named(target, false)
            }
            _ => return None,
        },
        _ => return None,
    };
    (download.path != "-").then_some(download)
}

/// The value of a long flag, or of a short one that ends a cluster such as `-fsSLo`.
fn after_flag<'a>(run: CommandRun<'a>, short: char, long: &str) -> Option<&'a Argument> {
    let is_cluster = |flag: &str| {
        flag.strip_prefix('-')
            .is_some_and(|letters| letters.ends_with(short) && letters.chars().all(char::is_alphabetic))
    };
    let pairs = run.invocation().words.windows(2);
    pairs.into_iter().find(|pair| pair[0].text == long || is_cluster(&pair[0].text)).map(|pair| &pair[1])
}

fn has_only_flags(run: CommandRun, known: &str) -> bool {
    run.arguments().iter().all(|word| !word.text.starts_with('-') || is_among(&word.text, known))
}

fn by_address<'a>(run: CommandRun<'a>, directory: &str) -> Option<SavedFile<'a>> {
    let [word] = run.invocation().operands().filter(|word| word.text.contains("://")).collect::<Vec<_>>()[..] else {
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
