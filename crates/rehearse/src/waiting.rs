//! What else in a template waits for a signal: wait conditions and lifecycle hooks.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use cfn_boot_analysis::read::{self, HANDLE, WAIT_CONDITION};
use cfn_boot_template::{Entry, Inputs, Node};

/// How the name of every bucket of wait condition handles starts.
pub const HANDLE_BUCKETS: &str = "cloudformation-waitcondition";
const LAUNCHING: &str = "autoscaling:EC2_INSTANCE_LAUNCHING";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Waiting {
    pub conditions: Vec<Condition>,
    /// The logical ids of the wait condition handles.
    handles: BTreeSet<String>,
    /// `None` for a hook whose name is resolved at deploy time.
    hooks: Vec<Option<String>>,
    /// Whether one of them holds an instance at its launch.
    pub has_launch_hook: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Condition {
    pub name: String,
    /// `None` if it is not a plain `Ref`.
    pub handle: Option<String>,
    pub timeout_seconds: Option<u64>,
}

impl Waiting {
    pub fn read(model: &read::Stack) -> Self {
        let (mut waiting, template) = (Self::default(), model.document);
        let text =
            |node: Option<&Node>| Some(template.value(node?).filter(|value| !value.is_unknown())?.text()?.to_owned());
        for entry @ Entry { key, node, .. } in template.resources().iter().filter(|entry| !template.is_left_out(entry))
        {
            let property = |name| node.at(&["Properties", name]);
            waiting.has_launch_hook |= node.any(&|it| it.get_text("LifecycleTransition") == Some(LAUNCHING));
            match node.get_text("Type") {
                Some(HANDLE) => _ = waiting.handles.insert(key.to_string()),
                Some(WAIT_CONDITION) if property("Handle").is_some() => {
                    waiting.conditions.push(Condition {
                        name: key.to_string(),
                        handle: property("Handle").and_then(|handle| handle.get_text("Ref")).map(str::to_owned),
                        timeout_seconds: model.number(entry, &["Properties", "Timeout"]),
                    });
                }
                Some("AWS::AutoScaling::LifecycleHook") => waiting.hooks.push(text(property("LifecycleHookName"))),
                _ => {
                    let hooks = property("LifecycleHookSpecificationList").map(Node::one_or_many).unwrap_or_default();
                    waiting.hooks.extend(hooks.iter().map(|hook| text(hook.get("LifecycleHookName"))));
                }
            }
        }
        waiting
    }

    /// Why a signal to this handle reaches nobody, if that is certain.
    pub fn check_handle(&self, name: &str) -> Result<(), String> {
        let used: Option<Vec<_>> = self.conditions.iter().map(|condition| condition.handle.as_deref()).collect();
        match used.filter(|used| self.handles.contains(name) && !used.is_empty() && !used.contains(&name)) {
            Some(used) => Err(format!("no wait condition uses the handle {name}; they use {}", used.join(", "))),
            None => Ok(()),
        }
    }

    /// The same for a lifecycle hook. A template without any may get its hooks elsewhere.
    pub fn check_hook(&self, name: &str) -> Result<(), String> {
        let names: Option<Vec<_>> = self.hooks.iter().map(Option::as_deref).collect();
        match names.filter(|names| !names.is_empty() && !names.contains(&name)) {
            Some(names) => Err(format!("there is no lifecycle hook {name}; the template has {}", names.join(", "))),
            None => Ok(()),
        }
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
