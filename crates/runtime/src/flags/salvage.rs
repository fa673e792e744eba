//! What can still be read of a command line that clap has refused.

use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, Args, Command, FromArgMatches};

use super::run;
use cfn_boot_template::model::Location;
use cfn_boot_template::nearest;

/// How many words are read. Each costs a parse, and no tool has half as many flags.
const MOST_WORDS: usize = 100;

/// The parser of one tool's arguments, with the settings of the whole command line.
pub(super) fn parser_of<T: Args>() -> Command {
    T::augment_args(Command::new("cfn-boot")).no_binary_name(true).infer_long_args(true).args_override_self(true)
}

pub fn run_flags(arguments: &[OsString]) -> run::RunFlags {
    let words: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
    let mut command = parser_of::<run::RunFlags>();
    let kept = accepted(&mut command, words.iter().map(|word| &**word), |word| Path::new(word).is_file());
    command.try_get_matches_from(kept).and_then(|matches| run::RunFlags::from_arg_matches(&matches)).unwrap_or_default()
}

/// Keeps each flag that clap accepts beside the earlier ones. A misspelt flag counts as the one that it is close to.
pub(super) fn accepted<'a>(
    command: &mut Command,
    words: impl Iterator<Item = &'a str>,
    is_file: fn(&str) -> bool,
) -> Vec<String> {
    command.build();
    let words = words.take_while(|word| *word != "--").take(MOST_WORDS);
    let mut words = Vec::from_iter(words.flat_map(|word| unclustered(command, word))).into_iter().peekable();
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        let is_flag = |word: &String| word.starts_with('-') && word != "-";
        let piece = if is_flag(&word) {
            let (flag, attached) = read_flag(command, &word);
            let takes = |next: &String| match flag {
                Some(flag) => flag.get_action().takes_values() && (flag.is_allow_hyphen_values_set() || !is_flag(next)),
                None => !is_flag(next) && next != "-" && !is_file(next),
            };
            let value = attached.map(str::to_owned).or_else(|| words.next_if(takes));
            let Some(long) = flag.and_then(Arg::get_long) else { continue };
            let value = value.filter(|_| flag.is_some_and(|flag| flag.get_action().takes_values()));
            value.map_or_else(|| format!("--{long}"), |value| format!("--{long}={value}"))
        } else if looks_like_document(&word) || is_file(&word) {
            word
        } else {
            continue;
        };
        kept.push(piece);
        if command.try_get_matches_from_mut(&kept).is_err() {
            kept.pop();
        }
    }
    kept
}

/// `-vc` as `-v` and `-c`, if its first flag takes no value.
fn unclustered(command: &Command, word: &str) -> Vec<String> {
    let switches = command.get_arguments().filter(|flag| !flag.get_action().takes_values());
    let is_long = command.get_arguments().any(|flag| flag.get_long().is_some_and(|long| word.get(1..) == Some(long)));
    let split = switches.filter_map(Arg::get_short).find_map(|short| {
        let rest = word.strip_prefix('-')?.strip_prefix(short).filter(|rest| !rest.is_empty() && !is_long)?;
        Some(vec![format!("-{short}"), format!("-{rest}")])
    });
    split.unwrap_or_else(|| vec![word.to_owned()])
}

/// The flag that a word stands for, and any value that is attached to it.
fn read_flag<'a>(command: &'a Command, word: &'a str) -> (Option<&'a Arg>, Option<&'a str>) {
    let with_long = |name: &str| command.get_arguments().find(|flag| flag.get_long() == Some(name));
    let text = word.trim_start_matches('-');
    let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
    let longs = || command.get_arguments().filter_map(Arg::get_long);
    if !word.starts_with("--") && with_long(name).is_none() {
        let mut letters = text.chars();
        let short = letters.next();
        let flag = command.get_arguments().find(|flag| short.is_some() && flag.get_short() == short);
        return (flag, Some(letters.as_str().trim_start_matches('=')).filter(|rest| !rest.is_empty()));
    }
    let completions: Vec<_> = longs().filter(|long| long.starts_with(name)).collect();
    let meant = if let [only] = completions[..] { Some(only) } else { nearest(name, longs()) };
    (with_long(name).or_else(|| with_long(meant?)), value)
}

/// Whether a stray word names a document. More often it is a value that lost its flag or its quotes.
fn looks_like_document(word: &str) -> bool {
    let extension = Path::new(word).extension().and_then(|extension| extension.to_str());
    let has_extension = matches!(extension, Some("yaml" | "yml" | "json"));
    word == "-" || has_extension || !matches!(Location::parse(word), Ok(Location::Local(_)))
}

#[cfg(test)]
mod tests {
    use crate::flags::run::RunFlags;

    fn read(line: &str) -> RunFlags {
        super::run_flags(&line.split(' ').map(Into::into).collect::<Vec<_>>())
    }

    #[test]
    fn a_value_is_never_taken_for_the_document() {
        for line in [
            "--timout 5m --report s3://private/a",
            "--reprot s3://private/a",
            "--bogus https://a/b.json",
            "-u https://a --timeout 5 m",
        ] {
            assert_eq!(read(line).source.file, None, "{line}");
        }
        assert_eq!(read("--detatch init.yaml").source.file.as_deref(), Some("init.yaml"));
    }

    #[test]
    fn every_spelling_of_a_flag_is_kept_beside_a_bad_one() {
        for line in [
            "-sweb --bad",
            "--timeout soon -s web",
            "--sta=web --bad x",
            "--stak web",
            "-stack web",
            "-vs web --bad",
            "--resource --stack web",
        ] {
            assert_eq!(read(line).source.stack.as_deref(), Some("web"), "{line}");
        }
        assert!(
            read("--no-signl").signal.no_signal && read("--dry --bad").dry_run && !read("--bad -- --dry-run").dry_run
        );
    }
}
