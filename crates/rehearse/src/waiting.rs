//! Wait condition handles and lifecycle hooks, as the stand-in serves them.

use cfn_boot_analysis::read::Waiters;
use cfn_boot_template::Inputs;

/// How the name of every bucket of wait condition handles starts.
pub const HANDLE_BUCKETS: &str = "cloudformation-waitcondition";

/// Why a signal to this handle reaches nobody, if that is certain.
pub fn check_handle(waiters: &Waiters, name: &str) -> Result<(), String> {
    let used: Option<Vec<_>> = waiters.conditions.iter().map(|condition| condition.handle.as_deref()).collect();
    match used.filter(|used| waiters.handles.iter().any(|it| it == name) && !used.is_empty() && !used.contains(&name)) {
        Some(used) => Err(format!("no wait condition uses the handle {name}; they use {}", used.join(", "))),
        None => Ok(()),
    }
}

/// The same for a lifecycle hook. A template without any may get its hooks elsewhere.
pub fn check_hook(waiters: &Waiters, name: &str) -> Result<(), String> {
    let names: Option<Vec<_>> = waiters.hooks.iter().map(Option::as_deref).collect();
    match names.filter(|names| !names.is_empty() && !names.contains(&name)) {
        Some(names) => Err(format!("there is no lifecycle hook {name}; the template has {}", names.join(", "))),
        None => Ok(()),
    }
}

/// Puts the stand-in's URL in place of each real handle's, which needs no keys and so must not get into the sandbox.
pub fn replace_real_handles(inputs: &mut Inputs) {
    for (name, value) in inputs.iter_mut().filter(|(_, value)| value.contains(HANDLE_BUCKETS) && value.contains('?')) {
        *value = handle_url(name);
    }
}

/// The same for the handles that are written out, as in the metadata of a live stack: they lose their signatures.
pub fn without_signatures(text: &str) -> String {
    const SIGNATURE: &str = "Signature=";
    let unsigned = |word: &str| {
        let (before, rest) = word.split_once(SIGNATURE).filter(|(before, _)| before.contains(HANDLE_BUCKETS))?;
        let after = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "%+/=".contains(c));
        Some(format!("{before}{SIGNATURE}rehearsal{after}"))
    };
    text.split_inclusive(char::is_whitespace).map(|word| unsigned(word).unwrap_or_else(|| word.to_owned())).collect()
}

/// The URL of a handle at the stand-in. Like a real one, it does not survive a shell without quotes.
pub fn handle_url(name: &str) -> String {
    format!("http://{HANDLE_BUCKETS}.s3.amazonaws.com/{name}?Expires=4102444800&Signature=rehearsal")
}

#[test]
fn only_a_handle_loses_its_signature() {
    let text = |signature| {
        format!("curl 'https://{HANDLE_BUCKETS}-x.s3.amazonaws.com/h?X-Amz-Signature={signature}&a=b' /o?Signature=s\n")
    };
    assert_eq!(without_signatures(&text("a%2Bb/c=")), text("rehearsal"));
}
