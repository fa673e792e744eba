//! How many signals can reach each resource that waits, from all the boots of a template together.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use super::{Boot, handle_for_curl};
use crate::read::{GROUP, HANDLE, Place, Stack, WAIT_CONDITION, is_of_type};
use cfn_boot_runtime::flags::Flag;
use cfn_boot_template::{Entry, Node};

/// The names of the API call, in lower case, and of the tools that make it.
const SIGNAL_WORDS: [&str; 5] = ["cfn-signal", "cfn-boot", "signal-resource", "signal_resource", "signalresource"];
/// With one of these, a nested stack can signal its parent.
const STACK_NAMES: [&str; 2] = ["AWS::StackName", "AWS::StackId"];

#[derive(Default)]
pub struct SignalTally {
    by_waiter: BTreeMap<String, Senders>,
    /// The resources whose user data and metadata were followed to the end.
    followed: BTreeSet<String>,
    /// A signal goes to a resource that is not known before the boot.
    has_stray: bool,
    /// For each name of a resource, the other resources that have it in a text, and "" for the outputs.
    /// For each of `STACK_NAMES`, the nested stacks that are given it.
    mentions: OnceCell<BTreeMap<String, BTreeSet<String>>>,
}

/// CloudFormation counts each unique id once. By default that is the id of the instance.
#[derive(Default)]
pub struct Senders {
    instances: u64,
    fixed_ids: BTreeSet<String>,
    /// An id is computed, the size of a group is not known, or a signal is sent in another way.
    is_uncounted: bool,
    /// A sender also runs code that the template does not show.
    pub has_unseen: bool,
    /// A fixed id that all the instances of a group send.
    pub shared_id: Option<Place>,
}

impl SignalTally {
    pub fn add<'a>(&mut self, boot: &Boot<'a>, stack: &Stack<'a>) {
        let Some(owner) = boot.complete_user_data().map(|user_data| user_data.owner) else { return };
        let signals = boot.signals(stack);
        let is_followed = !signals.is_empty()
            && !boot.mentions(&["signal-resource", "signal_resource", "SignalResource"])
            && !boot.runs().any(|run| handle_for_curl(run, stack).is_some());
        if is_followed {
            let read = boot.applied.iter().filter_map(|metadata| metadata.resource).chain([owner]);
            self.followed.extend(read.map(|resource| resource.key.to_string()));
        }
        let launched = stack.launched_from(owner);
        let sizes = launched.iter().map(|resource| instances_of(resource, stack));
        let instances = sizes.reduce(|sum, size| Some(sum?.saturating_add(size?))).flatten();
        let (mut counted, has_unseen) = (BTreeSet::new(), boot.may_signal_unseen());
        for signal in signals.iter().filter(|signal| !signal.is_always_failure()) {
            let Some(waiter) = signal.waiter(stack) else {
                self.has_stray |= signal.may_be_awaited(stack);
                continue;
            };
            let senders = self.by_waiter.entry(waiter.key.to_string()).or_default();
            senders.has_unseen |= has_unseen;
            senders.is_uncounted |= signal.call.is_open;
            match (signal.call.get(Flag::Id), instances) {
                (None, Some(instances)) if counted.insert(&waiter.key) => {
                    senders.instances = senders.instances.saturating_add(instances)
                }
                (None, Some(_)) => {}
                (Some(id), _) if id.known().is_some() => {
                    senders.fixed_ids.insert(id.text.clone());
                    if instances.is_some_and(|instances| instances > 1) {
                        senders.shared_id = Some(signal.run.place_of(id));
                    }
                }
                _ => senders.is_uncounted = true,
            }
        }
    }

    pub fn senders_to(&self, waiter: &Entry) -> Option<&Senders> {
        self.by_waiter.get(&*waiter.key)
    }

    /// Whether something that was not followed may signal it: a function, a nested stack, or a reader of the outputs.
    /// `except` is a resource that is known not to.
    pub fn has_other_senders(&self, waiter: &Entry, except: Option<&Entry>, stack: &Stack) -> bool {
        let mentions = self.mentions.get_or_init(|| mentions_in(stack));
        let handle = waiter.node.at(&["Properties", "Handle"]).filter(|_| is_of_type(waiter, WAIT_CONDITION));
        let name = handle.map_or(Some(&*waiter.key), |handle| handle.get_text("Ref"));
        let is_other = |name: &String| {
            let is_excepted = except.is_some_and(|resource| *resource.key == **name);
            !(self.followed.contains(name) || is_excepted || handle.is_some() && **name == *waiter.key)
        };
        // An instance or a group is signalled by its own instances.
        let is_open_to_all = is_of_type(waiter, WAIT_CONDITION) && handle.is_none();
        self.has_stray
            || is_open_to_all && STACK_NAMES.iter().any(|name| mentions.contains_key(*name))
            || name.is_none_or(|name| mentions.get(name).is_some_and(|all| all.iter().any(is_other)))
    }
}

impl Senders {
    /// `None` if it is not known.
    pub fn most_signals(&self) -> Option<u64> {
        (!self.is_uncounted).then(|| self.instances.saturating_add(self.fixed_ids.len() as u64))
    }
}

/// How many an instance or a group starts with.
pub fn instances_of(launched: &Entry, stack: &Stack) -> Option<u64> {
    if stack.document.is_left_out(launched) {
        Some(0)
    } else if is_of_type(launched, GROUP) {
        let size = |key| stack.value(launched, &["Properties", key]);
        size("DesiredCapacity").or_else(|| size("MinSize"))?.text()?.trim().parse().ok()
    } else {
        Some(1)
    }
}

/// Whoever has a handle can signal it. Any other name counts only beside a word for the call.
fn mentions_in(stack: &Stack) -> BTreeMap<String, BTreeSet<String>> {
    let document = stack.document;
    let mut mentions = BTreeMap::<_, BTreeSet<_>>::new();
    let resources = document.resources().iter().filter(|resource| !document.is_left_out(resource));
    let parts = resources.map(|each| (&*each.key, ["Properties", "Metadata"].map(|key| each.node.get(key))));
    for (holder, nodes) in parts.chain([("", [document.root.get("Outputs"), None])]) {
        let texts: Vec<_> = nodes.into_iter().flatten().flat_map(Node::scalars).filter_map(Node::text).collect();
        let may_call = texts
            .iter()
            .map(|text| text.to_lowercase())
            .any(|text| SIGNAL_WORDS.iter().any(|word| text.contains(word)));
        if document.resource(holder).is_some_and(|resource| is_of_type(resource, "AWS::CloudFormation::Stack")) {
            for name in STACK_NAMES.into_iter().filter(|name| texts.iter().any(|text| text.contains(name))) {
                mentions.entry(name.to_owned()).or_default().insert(holder.to_owned());
            }
        }
        let words = texts.iter().flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric()));
        for named in words.filter_map(|word| document.resource(word)) {
            if may_call || is_of_type(named, HANDLE) {
                mentions.entry(named.key.to_string()).or_default().insert(holder.to_owned());
            }
        }
    }
    mentions
}
