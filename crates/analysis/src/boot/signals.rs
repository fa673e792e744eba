//! The signals that a boot sends, and who receives them.

use super::{Boot, BootEvent};
use crate::read::{Call, CommandRun, HANDLE, Stack, WAIT_CONDITION, is_of_type};
use cfn_boot_runtime::flags::{Flag, Tool};
use cfn_boot_template::shell::{Argument, When, is_known};
use cfn_boot_template::{Entry, Fact};

pub struct SentSignal<'a> {
    /// Its index among the boot's events.
    pub index: usize,
    pub event: BootEvent<'a>,
    pub run: CommandRun<'a>,
    pub call: &'a Call,
    pub target: Recipient<'a>,
}

#[derive(Clone, Copy)]
pub enum Recipient<'a> {
    Resource(&'a Entry),
    Handle(&'a Entry),
    /// In another stack, missing, or not known before the boot.
    Unknown,
}

impl<'a> Boot<'a> {
    pub fn signals(&self, stack: &Stack<'a>) -> Vec<SentSignal<'a>> {
        let signal = |(index, event): (usize, &BootEvent<'a>)| {
            let (run, call) = event.call()?;
            Some(SentSignal { index, event: *event, run, call, target: self.target_of(call, stack)? })
        };
        self.events.iter().enumerate().filter_map(signal).collect()
    }

    /// `None` if the call signals nobody.
    fn target_of(&self, call: &Call, stack: &Stack<'a>) -> Option<Recipient<'a>> {
        let named = |name: &str| stack.document.resource(name).filter(|_| call.names_own_stack(&stack.own_names));
        let resource = |name| named(name).map_or(Recipient::Unknown, Recipient::Resource);
        let handle = |url: &str| stack.resource_of_type(url, HANDLE).map_or(Recipient::Unknown, Recipient::Handle);
        let own = || match self.owner.map(|owner| stack.launched_from(owner)).as_deref() {
            Some([only]) => Recipient::Resource(only),
            _ => Recipient::Unknown,
        };
        Some(match call.tool {
            Tool::Signal => match (call.text(Flag::Resource), call.operands.first()) {
                (Some(name), _) => resource(name),
                (None, url) => url.map_or(Recipient::Unknown, |url| handle(&url.text)),
            },
            Tool::Run if call.has(Flag::NoSignal) || call.has(Flag::DryRun) => return None,
            Tool::Run if call.text(Flag::SignalResource).is_some() => resource(call.text(Flag::SignalResource)?),
            Tool::Run if call.text(Flag::WaitHandle).is_some() => handle(call.text(Flag::WaitHandle)?),
            Tool::Run if call.has(Flag::LifecycleHook) || call.is_open => Recipient::Unknown,
            Tool::Run if call.has(Flag::Stack) => call.text(Flag::Resource).map_or_else(own, resource),
            Tool::Run if !call.has_document() => own(),
            _ => return None,
        })
    }
}

/// The one that ends a boot which works: the last that it may send outside a trap, or else the last.
pub fn final_signal<'s, 'a>(signals: &'s [SentSignal<'a>]) -> Option<&'s SentSignal<'a>> {
    let mut own = signals.iter().filter(|signal| signal.event.when != When::InTrap);
    let sent = own.clone().rfind(|signal| signal.event.runs != Fact::No && !signal.is_always_failure());
    sent.or_else(|| own.next_back()).or(signals.last())
}

/// The URL, if the command signals a wait condition with curl.
pub fn handle_for_curl<'a>(run: CommandRun<'a>, stack: &Stack) -> Option<&'a Argument> {
    let is_handle = |word: &&Argument| stack.resource_of_type(&word.text, HANDLE).is_some();
    (run.program() == "curl").then(|| run.operands().last().filter(is_handle)).flatten()
}

impl<'a> SentSignal<'a> {
    /// The resource that waits for it, if there is one.
    pub fn waiter(&self, stack: &Stack<'a>) -> Option<&'a Entry> {
        match self.target {
            Recipient::Resource(resource) => stack.waits(resource).then_some(resource),
            Recipient::Handle(handle) => stack.users_of(handle).find(|user| is_of_type(user, WAIT_CONDITION)),
            Recipient::Unknown => None,
        }
    }

    pub fn may_be_awaited(&self, stack: &Stack<'a>) -> bool {
        let is_missing = |name: &str| {
            let is_own = self.call.tool == Tool::Signal && self.call.names_own_stack(&stack.own_names);
            is_own && is_known(name) && stack.document.resource(name).is_none() && !stack.document.may_add(name)
        };
        matches!(self.target, Recipient::Unknown) && !self.call.text(Flag::Resource).is_some_and(is_missing)
            || self.waiter(stack).is_some()
    }

    pub fn is_always_failure(&self) -> bool {
        self.call.text(Flag::Success) == Some("false")
            || self.call.text(Flag::ExitCode).and_then(|code| code.parse::<i64>().ok()).is_some_and(|code| code != 0)
    }
}
