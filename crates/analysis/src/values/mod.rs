//! The values of parameters: what each may hold, and where it lands.

mod alphabet;
mod landing;

pub use alphabet::Alphabet;
pub use landing::{Landed, Landing, landings_in_file, landings_in_mustache, landings_in_script};

use cfn_boot_template::{Document, Insertion, Node, UNKNOWN_MARK};

use crate::read::is_among;

/// The last words of the names of passwords that lack `NoEcho`.
const PASSWORDS: &str = "password passwd passphrase pwd pass";
/// The last words of `NoEcho` parameters whose values a program makes, or that are not secrets.
const NOT_CHOSEN: &str = "token key id arn name username user url uri webhook license licence code email hash cert \
    certificate base64 b64 account";

/// Each parameter or placeholder in a text, in order, whether or not its value is known.
pub fn insertions(node: &Node) -> Vec<Insertion> {
    let mut all = placeholders(node.text().unwrap_or_default());
    all.extend_from_slice(node.known_insertions());
    all.sort_by_key(|insertion| insertion.span.start);
    all
}

/// Those of CloudFormation, not those for what the shell computes.
fn placeholders(text: &str) -> Vec<Insertion> {
    let placeholder = |(start, _): (usize, &str)| {
        let rest = &text[start + UNKNOWN_MARK.len()..];
        let name = &rest[..rest.find(['>', '<'])?];
        let span = start..start + UNKNOWN_MARK.len() + name.len() + 1;
        (!name.starts_with('$')).then(|| Insertion { span, name: name.into() })
    };
    text.match_indices(UNKNOWN_MARK).filter_map(placeholder).collect()
}

/// The characters of a password that a person chooses. `None` for any other value.
pub fn password(name: &str, document: &Document) -> Option<Alphabet> {
    let declaration = document.parameter(name)?;
    let (lower, last) = (name.to_lowercase(), last_word(name));
    let is_password = if declaration.get("NoEcho").is_some_and(Node::is_true) {
        !(is_among(&last, NOT_CHOSEN) || lower.ends_with("clientsecret") || lower.ends_with("keysecret"))
            || lower.ends_with("sharedkey")
    } else {
        let is_switch = |default: &str| is_among(&default.to_lowercase(), "true false yes no");
        is_among(&last, PASSWORDS) && !declaration.get_text("Default").is_some_and(is_switch)
    };
    is_password.then(|| Alphabet::of(declaration))
}

/// Whether every value that fits this name has a slash.
pub fn has_slash(name: &str) -> bool {
    name == "AWS::StackId" || name.ends_with("CidrBlock") || is_among(&last_word(name), "cidr url uri")
}

/// In lower case: `url` of `SiteURL`, and `key` of `APIKey2`.
pub fn last_word(name: &str) -> String {
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let stem = match name.trim_end_matches(char::is_lowercase) {
        stem if stem.len() == name.len() => name.trim_end_matches(char::is_uppercase),
        stem => stem.strip_suffix(char::is_uppercase).unwrap_or(stem),
    };
    name[stem.len()..].to_lowercase()
}
