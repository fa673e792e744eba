//! Whether a value that follows a name in output is a secret. Output is full of messages about passwords and tokens,
//! so the less it looks like an assignment, the more the value must look like a secret.

use super::MASK;
use super::keys::{KeyKind, classify, is_password_name};
use super::values::{is_known_host, is_ordinary, is_password, is_switch};

/// What a message says about a secret, besides words such as `expired`.
const STATES: [&str; 24] = [
    "absent",
    "active",
    "bad",
    "bearer",
    "empty",
    "error",
    "found",
    "hidden",
    "incorrect",
    "invalid",
    "missing",
    "nil",
    "not",
    "ok",
    "pending",
    "present",
    "sensitive",
    "set",
    "string",
    "token",
    "unknown",
    "unset",
    "valid",
    "wrong",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Notation {
    /// A variable or a flag: `NAME=value`, `--name=value`.
    Shell,
    /// JSON, or a whole line of YAML or INI.
    Field,
    /// `name=value` among other words.
    Inline,
    /// `name: value` or `--name value` among other words.
    Prose,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guess {
    Harmless,
    /// Masked where it stands, but too likely to be an ordinary word to be masked everywhere.
    Possible,
    Secret,
}

pub fn key_of(name: &str) -> KeyKind {
    match name {
        "PWD" | "OLDPWD" => KeyKind::Setting,
        "Authorization" | "authorization" | "AUTHORIZATION" => KeyKind::Qualified,
        _ => classify(name),
    }
}

/// Judges one value. The shell has expanded one that `is_traced`, so a `$` or a bracket in it is only a character.
pub fn guess(name: &str, key: KeyKind, form: Notation, value: &str, is_traced: bool) -> Guess {
    let value = value.trim();
    let is_expanded = is_traced && form != Notation::Prose;
    let is_variable = is_expanded && form == Notation::Shell && key == KeyKind::Secret;
    let word = value.trim_matches(|c: char| !is_variable && "()[]<>.,;!".contains(c));
    let is_count = word.bytes().all(|byte| byte.is_ascii_digit()) && (word.len() < 4 || name.ends_with(['s', 'S']));
    if is_switch(word)
        || is_count
        || word.eq_ignore_ascii_case(name.trim_start_matches('-'))
        || value.bytes().all(|byte| byte == b'*')
        || is_place(value)
        || is_identifier(name, word)
        || (form != Notation::Shell && (is_state(word) || (is_code(value) && !(is_expanded && is_random(value)))))
    {
        return Guess::Harmless;
    }
    if is_placeholder(value) && (!is_expanded || is_words(&value.replace(|c| "$(){}<>`*\"".contains(c), " "))) {
        return if is_variable { Guess::Possible } else { Guess::Harmless };
    }
    if !is_password_name(name) && (is_version(value) || is_known_host(value) || is_relative_path(value)) {
        let is_assigned = form == Notation::Shell || (form == Notation::Field && !is_version(value));
        return if key == KeyKind::Secret && is_assigned { Guess::Possible } else { Guess::Harmless };
    }
    let is_secret = match (key, form) {
        (KeyKind::Secret, Notation::Shell | Notation::Field) => true,
        (KeyKind::Secret, Notation::Inline) if is_words(value) => return Guess::Possible,
        (KeyKind::Secret, Notation::Inline) => true,
        (KeyKind::Qualified, Notation::Shell) => is_password(name, value),
        (KeyKind::Secret | KeyKind::Qualified, _) => is_random(value),
        (KeyKind::Doubtful, Notation::Shell) if value.starts_with("base64:") => true,
        (KeyKind::Doubtful, Notation::Shell) => value.len() >= 20 && is_random(value) && !value.contains(['/', '.']),
        (KeyKind::Doubtful | KeyKind::Setting | KeyKind::Other, _) => false,
    };
    if is_secret { Guess::Secret } else { Guess::Harmless }
}

/// One word of letters and digits that is no name, number or date.
pub fn is_random(text: &str) -> bool {
    let is_date = matches!(text.as_bytes(), [b'1' | b'2', b'0'..=b'9', _, _, b'-', b'0' | b'1', _, b'-', ..]);
    text.len() >= 6 && has_letters_and_digits(text) && !text.contains(' ') && !is_date && !is_ordinary(text)
}

/// Text that a message could have by chance. `hunter2` is not.
pub fn is_words(text: &str) -> bool {
    is_ordinary(text) && !has_letters_and_digits(text)
}

fn has_letters_and_digits(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit()) && text.bytes().any(|byte| byte.is_ascii_alphabetic())
}

fn is_state(word: &str) -> bool {
    STATES.iter().any(|state| word.eq_ignore_ascii_case(state))
        || (word.bytes().all(|byte| byte.is_ascii_alphabetic())
            && ["ed", "ED", "Error", "Exception"].iter().any(|end| word.ends_with(end)))
}

/// `$NAME`, `$(command)`, `{{NAME}}`, `<name>`, or what is masked already.
fn is_placeholder(value: &str) -> bool {
    let is_name = |text: &str| !text.is_empty() && is_words(text);
    let after = |start: &str, ends: &[char]| value.strip_prefix(start).and_then(|rest| rest.split(ends).next());
    let expansions = [after("$(", &[' ', ')']), after("${", &['}', ':', '!']), after("`", &[' ', '`'])];
    expansions.into_iter().flatten().any(is_ordinary)
        || after("$", &[' ', '"', ';']).is_some_and(is_name)
        || after("<", &['>']).is_some_and(|name| is_name(name) && value.ends_with('>'))
        || (value.starts_with("{{") && value.contains("}}"))
        || value.starts_with(MASK)
}

/// The ID of an EC2 resource, the fingerprint of a GPG key, or what apt pins a package to.
fn is_identifier(name: &str, value: &str) -> bool {
    const RESOURCES: [&str; 8] = ["i", "ami", "vol", "snap", "sg", "subnet", "vpc", "eni"];
    let is_hex = |text: &str, lengths: [usize; 2]| {
        lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    value.split_once('-').is_some_and(|(kind, id)| RESOURCES.contains(&kind) && is_hex(id, [8, 17]))
        || (name.ends_with("GPG_KEY") && is_hex(value, [16, 40]))
        || (name == "Pin" && ["release", "origin", "version"].contains(&value))
}

/// `9.0.2` or `^4.2`.
fn is_version(value: &str) -> bool {
    let is_number = |part: &str| (1..=4).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    value.contains('.') && value.trim_start_matches(['^', '~', 'v']).split('.').all(is_number)
}

/// `prod/app/db`, as secrets are named in Secrets Manager.
fn is_relative_path(value: &str) -> bool {
    value.contains('/') && !value.contains(|c: char| c.is_ascii_uppercase() || " :@".contains(c)) && is_ordinary(value)
}

/// Where a secret is kept. A key in base64 can start like a path too, as in `/wjx/K7MD`.
pub fn is_place(value: &str) -> bool {
    const SCHEMES: [&str; 7] = ["arn:", "ssm:", "ssm-secure:", "secretsmanager:", "{{resolve:", "s3://", "file://"];
    const ROOTS: [&str; 11] = ["dev", "etc", "home", "mnt", "opt", "proc", "root", "run", "tmp", "usr", "var"];
    let is_directory = |name: &str| {
        let is_path = value.contains(['.', '-', '_'])
            && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/.-_~${}:".contains(&byte));
        ROOTS.contains(&name) || (is_path && name.len() >= 3 && name.bytes().all(|byte| byte.is_ascii_lowercase()))
    };
    let directory = ["/", "./", "~/"].iter().find_map(|start| value.strip_prefix(start)?.split_once('/'));
    SCHEMES.iter().any(|scheme| value.starts_with(scheme))
        || directory.is_some_and(|(name, _)| is_directory(name))
        || (directory.is_some() && value.contains("${") && is_words(&value.replace(['$', '{', '}'], "")))
        || (directory.is_some() && is_ordinary(value.trim_start_matches('~')))
        || ((value.starts_with('/') || value.contains("://")) && is_ordinary(value))
}

/// A call or an index, as in a line of a traceback.
fn is_code(value: &str) -> bool {
    value.split_once(['(', '[']).is_some_and(|(name, _)| name.len() >= 5 && is_words(name))
}
