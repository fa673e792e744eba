//! The passwords that are written out in a shell script.

use super::values::{is_name, is_password};

/// Takes the place of a `$` or a backtick that the shell expands.
const EXPANSION: char = '\u{1}';

/// The literal values that a script assigns to secret names.
pub fn passwords_in(script: &str) -> Vec<String> {
    let lines = script.lines().filter(|line| line.contains('='));
    let words = lines.filter_map(|line| shlex::split(&mark_expansions(line))).flatten();
    let password = |word: String| {
        let (name, value) = word.split_once('=').filter(|(name, _)| is_name(name))?;
        let value = value.trim_end_matches(';');
        let is_literal = !value.contains(EXPANSION) && !value.contains("{{");
        (is_literal && is_password(name, value)).then(|| value.to_owned())
    };
    words.filter_map(password).collect()
}

fn mark_expansions(line: &str) -> String {
    let (mut quote, mut is_escaped) = (None, false);
    let mark = |character| {
        match (quote, character) {
            _ if is_escaped => is_escaped = false,
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => is_escaped = true,
            (_, '$' | '`') => return EXPANSION,
            (None, '"' | '\'') => quote = Some(character),
            _ => {}
        }
        character
    };
    line.chars().map(mark).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_gives_only_its_literal_passwords() {
        let script = r#"
            DB_PASSWORD='two words'
            TOKEN=$(cat /t) OLD_TOKEN="it's $HOME" NEW_TOKEN=`cat`
            mysql --password=dolphin
            SECRET=/app/db KEY=name
            export A_PASSWORD='ab$c`d' B_PASSWORD="ef\$gh" C_PASSWORD=ij\$kl
            echo failed
        "#;
        assert_eq!(passwords_in(script), ["two words", "dolphin", "ab$c`d", "ef$gh", "ij$kl"]);
    }
}
