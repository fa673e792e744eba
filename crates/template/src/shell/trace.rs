//! Follows a script from top to bottom, into functions, traps and `sh -c`, and lists the commands.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::invocation::{Argument, Invocation, Loop, OutputFile, Status, When};
use super::parser::parse;
use super::syntax::{Join, List, Notes, Problem, Redirect, Remark, ShellCommand, ShellForm, Word};
use super::wrappers;

const MAX_DEPTH: usize = 60;
/// The most work for all scripts of a document. A unit is a command, a word, or `BYTES_IN_A_UNIT` of text.
pub const MAX_WORK: usize = 1_000_000;
pub const BYTES_IN_A_UNIT: usize = 64;

#[derive(Debug, Default)]
pub struct Trace {
    pub invocations: Vec<Invocation>,
    pub notes: Notes,
    /// Each variable that is read before the script sets it, with the offset of the first such read.
    pub unset_reads: BTreeMap<String, (usize, When)>,
    pub assigned: BTreeSet<String>,
    pub exported: BTreeSet<String>,
    pub functions: Vec<String>,
    /// The offset of each `NAME= WORD`.
    pub empty_prefixes: Vec<usize>,
    /// The index of the first command that changes the directory.
    pub first_cd: Option<usize>,
}

/// How the script reaches a command.
#[derive(Clone, Copy, Default)]
pub(super) struct TraceContext {
    pub when: When,
    /// Where the text being followed starts in the script.
    base: usize,
    follows: Option<Join>,
    followed_by: Option<Join>,
    is_tested: bool,
    is_negated: bool,
    is_piped: bool,
    has_input: bool,
    is_background: bool,
}

impl TraceContext {
    pub fn place(self, offset: usize) -> usize {
        self.base + offset
    }

    fn at_most(self, when: When) -> Self {
        Self { when: self.when.max(when), ..self }
    }
}

/// What a subshell cannot change for its parent.
#[derive(Clone, Default)]
pub(super) struct ShellSettings {
    pub exits_on_error: bool,
    pub has_pipefail: bool,
    pub is_trapped: bool,
    is_subshell: bool,
    pub directory: Option<String>,
}

#[derive(Default)]
pub(super) struct Tracer {
    pub trace: Trace,
    pub variables: BTreeMap<String, Argument>,
    /// Those of the function being followed.
    pub arguments: Option<Vec<Argument>>,
    pub status: Status,
    /// The status of the last `$(...)` of the current command.
    pub substituted: Option<Status>,
    pub settings: ShellSettings,
    functions: BTreeMap<String, (Rc<ShellCommand>, usize)>,
    called: BTreeSet<String>,
    pub running: Vec<String>,
    /// The function being followed may have returned by now.
    pub may_have_returned: bool,
    /// Each action, with the index of its `trap`.
    pub traps: Vec<(usize, Argument)>,
    /// What the previous command of the pipeline prints.
    pub piped_text: Option<Argument>,
    depth: usize,
    work_left: usize,
}

/// Lists the commands that a script runs. The options of its `#!` line count.
pub fn trace(text: &str) -> Trace {
    trace_within(text, &mut { MAX_WORK })
}

/// The same for one of several scripts, which share `work_left`.
pub fn trace_within(text: &str, work_left: &mut usize) -> Trace {
    let (list, notes) = parse(text, work_left);
    // Functions and variables can multiply the work, so it is also limited to a multiple of the script's length.
    let own_work = (4000 + 2 * text.len()).min(*work_left);
    let mut tracer = Tracer { trace: Trace { notes, ..Trace::default() }, work_left: own_work, ..Tracer::default() };
    let shebang = text.trim_start().lines().next().filter(|line| line.starts_with("#!"));
    tracer.set_options(&shebang.unwrap_or_default().split_whitespace().collect::<Vec<_>>());
    tracer.list(&list, TraceContext::default());
    for (index, action) in std::mem::take(&mut tracer.traps) {
        let first = tracer.trace.invocations.len();
        tracer.status = Status::Unknown;
        tracer.inline(&action, TraceContext::default().at_most(When::InTrap));
        tracer.trace.invocations[index].action = first..tracer.trace.invocations.len();
    }
    for name in tracer.functions.keys().cloned().collect::<Vec<_>>() {
        if !tracer.called.contains(&name) {
            tracer.status = Status::Unknown;
            tracer.call(&name, None, TraceContext::default().at_most(When::Never));
        }
    }
    *work_left -= own_work - tracer.work_left;
    Trace {
        assigned: tracer.variables.into_keys().collect(),
        functions: tracer.functions.into_keys().collect(),
        ..tracer.trace
    }
}

impl Tracer {
    pub fn spend(&mut self, work: usize) {
        self.work_left = self.work_left.saturating_sub(work);
        if self.is_exhausted() {
            self.trace.notes.problem.get_or_insert(Problem::Limit);
        }
    }

    pub fn is_exhausted(&self) -> bool {
        self.work_left == 0
    }

    pub fn subshell(&mut self, follow: impl FnOnce(&mut Self)) {
        let settings = self.settings.clone();
        self.settings.is_subshell = true;
        follow(self);
        self.settings = settings;
    }

    pub fn list(&mut self, list: &List, outer: TraceContext) {
        for chain in list {
            let mut follows = None;
            for pipeline in &chain.pipelines {
                for (index, command) in pipeline.commands.iter().enumerate() {
                    let is_last = index + 1 == pipeline.commands.len();
                    let is_sure = follows.is_none() && !self.may_have_returned;
                    let context = TraceContext {
                        follows,
                        is_negated: outer.is_negated != pipeline.is_negated,
                        followed_by: pipeline.followed_by,
                        is_tested: outer.is_tested || pipeline.is_negated || pipeline.followed_by.is_some(),
                        is_piped: outer.is_piped || (!is_last && !self.settings.has_pipefail),
                        has_input: outer.has_input || index > 0,
                        is_background: outer.is_background || chain.is_background,
                        ..outer.at_most(if is_sure { When::Always } else { When::Sometimes })
                    };
                    self.piped_text.take_if(|_| index == 0);
                    self.command(command, context);
                }
                if follows.is_some() || (pipeline.commands.len() > 1 && self.settings.has_pipefail) {
                    self.status = Status::Unknown;
                }
                follows = pipeline.followed_by;
            }
        }
    }

    fn command(&mut self, command: &ShellCommand, mut context: TraceContext) {
        if self.is_exhausted() || self.depth >= MAX_DEPTH {
            self.trace.notes.problem.get_or_insert(Problem::Limit);
            return;
        }
        self.spend(1);
        self.depth += 1;
        context.has_input |=
            command.redirects.iter().any(|redirect| matches!(redirect, Redirect::Read(_) | Redirect::Text(_)));
        let (maybe, tested) = (context.at_most(When::Sometimes), TraceContext { is_tested: true, ..context });
        match &command.form {
            ShellForm::Simple { assignments, words } => self.simple(assignments, words, &command.redirects, context),
            ShellForm::Group(list) => self.list(list, context),
            ShellForm::Subshell(list) => self.subshell(|tracer| tracer.list(list, context)),
            ShellForm::Function { name, body } => _ = self.functions.insert(name.clone(), (body.clone(), context.base)),
            ShellForm::If(branches) => {
                for (index, (condition, body)) in branches.iter().enumerate() {
                    self.list(condition, if index == 0 { tested } else { tested.at_most(When::Sometimes) });
                    self.list(body, maybe);
                }
            }
            ShellForm::Loop { is_until, condition, body } => self.conditional_loop(*is_until, condition, body, context),
            ShellForm::For { variable, words, body } => {
                words.iter().for_each(|word| _ = self.expand(word, context));
                self.forget(variable);
                self.list(body, maybe);
            }
            ShellForm::Case { word, arms } => {
                self.expand(word, context);
                arms.iter().for_each(|arm| self.list(arm, maybe));
            }
            ShellForm::Test(words) => words.iter().for_each(|word| _ = self.expand(word, context)),
        }
        if !matches!(command.form, ShellForm::Simple { .. }) {
            let outputs = self.redirected(&command.redirects, context).outputs;
            if let Some(first) = outputs.first() {
                // `:` stands for the whole command, so that the files that it writes are recorded.
                let words = vec![Argument { text: ":".to_owned(), ..first.path.clone() }];
                self.trace.invocations.push(Invocation { words, outputs, when: context.when, ..Invocation::default() });
            }
            if !matches!(command.form, ShellForm::Group(_) | ShellForm::Subshell(_)) {
                self.status = Status::Unknown;
            }
        }
        self.depth -= 1;
    }

    fn conditional_loop(&mut self, is_until: bool, condition: &List, body: &List, context: TraceContext) {
        let first = self.trace.invocations.len();
        self.list(condition, TraceContext { is_tested: true, ..context });
        let start = self.trace.invocations.len();
        self.list(body, context.at_most(When::Sometimes));
        let invocations = &mut self.trace.invocations;
        if let [chain] = &condition[..]
            && let [only] = &chain.pipelines[..]
        {
            let own = Loop { ends_on_success: is_until != only.is_negated, body: start..invocations.len() };
            invocations[first..start].iter_mut().for_each(|each| each.condition_of = Some(own.clone()));
        }
        let is_alone = start == first + 1 && !is_until;
        let may_leave = |each: &Invocation| ["break", "exit", "return", "exec", "kill"].contains(&each.program());
        if let Some((head, rest)) = invocations[first..].split_first_mut() {
            head.is_endless = is_alone && matches!(head.program(), "true" | ":") && !rest.iter().any(may_leave);
        }
    }

    fn redirected(&mut self, redirects: &[Redirect], context: TraceContext) -> Invocation {
        let mut invocation = Invocation::default();
        for redirect in redirects {
            match redirect {
                Redirect::Write { target, appends, is_stdout } => {
                    let path = self.expand(target, context);
                    invocation.outputs.push(OutputFile { path, appends: *appends, is_stdout: *is_stdout });
                }
                Redirect::Text(body) => invocation.input_text = body.get().map(|body| self.expand(body, context)),
                Redirect::Read(source) => invocation.input_file = Some(self.expand(source, context)),
                Redirect::Duplicate => {}
            }
        }
        invocation
    }

    fn simple(
        &mut self,
        assignments: &[(String, Word)],
        words: &[Word],
        redirects: &[Redirect],
        context: TraceContext,
    ) {
        let piped_text = self.piped_text.take();
        self.substituted = None;
        let mut fields: Vec<_> = words.iter().flat_map(|word| self.fields(word, context)).collect();
        for (name, written) in assignments {
            let value = self.expand(written, context);
            self.assign(name, value, context);
            if !words.is_empty() {
                self.trace.exported.insert(name.clone());
                self.trace.empty_prefixes.extend(written.span.is_empty().then_some(context.place(written.span.start)));
            }
        }
        let redirected = self.redirected(redirects, context);
        self.spend(piped_text.as_ref().map_or(0, |piped| piped.text.len() / BYTES_IN_A_UNIT));
        if self.is_exhausted() {
            return;
        }
        if fields.is_empty() {
            self.status = self.substituted.unwrap_or(Status::Zero);
            let Some(first) = redirected.outputs.first() else { return };
            fields.push(Argument { text: ":".to_owned(), ..first.path.clone() });
        }
        let mut invocation = Invocation {
            words: fields,
            input_text: redirected.input_text.or(piped_text),
            has_input: context.has_input,
            when: context.when,
            follows: context.follows,
            followed_by: context.followed_by,
            is_tested: context.is_tested,
            is_negated: context.is_negated,
            is_in_function: !self.running.is_empty(),
            is_piped: context.is_piped,
            is_background: context.is_background,
            exits_on_error: self.settings.exits_on_error,
            is_trapped: self.settings.is_trapped,
            is_in_subshell: self.settings.is_subshell,
            directory: self.settings.directory.clone(),
            ..redirected
        };
        wrappers::unwrap(&mut invocation);
        invocation.is_function = self.functions.contains_key(&invocation.words[0].text);
        let index = self.trace.invocations.len();
        self.trace.invocations.push(invocation.clone());
        if invocation.is_function {
            self.call(&invocation.words[0].text, Some(invocation.arguments().to_vec()), context);
            self.status = Status::Unknown;
        } else if let Some(script) = wrappers::inline_script(&invocation) {
            self.other_shell(&invocation, script, context);
        } else {
            self.builtin(&invocation, context);
            self.status = Status::Of(index);
        }
    }

    fn call(&mut self, name: &str, arguments: Option<Vec<Argument>>, context: TraceContext) {
        let Some((body, base)) = self.functions.get(name).cloned() else { return };
        if self.running.iter().any(|running| running == name) {
            return;
        }
        self.called.insert(name.to_owned());
        self.running.push(name.to_owned());
        let outer = std::mem::replace(&mut self.arguments, arguments);
        let had_returned = std::mem::take(&mut self.may_have_returned);
        self.command(&body, TraceContext { base, ..context });
        self.may_have_returned = had_returned;
        self.arguments = outer;
        self.running.pop();
    }

    fn other_shell(&mut self, shell: &Invocation, script: &Argument, context: TraceContext) {
        let first_remark = self.trace.notes.remarks.len();
        self.subshell(|tracer| {
            tracer.settings.exits_on_error = shell.has_short('e');
            tracer.settings.directory.take_if(|_| shell.user.is_some() || matches!(shell.program(), "su" | "runuser"));
            tracer.inline(script, context);
        });
        self.status = Status::Unknown;
        // That shell may be bash, whatever this one is.
        let inner = self.trace.notes.remarks.split_off(first_remark);
        self.trace.notes.remarks.extend(inner.into_iter().filter(|(_, remark)| !matches!(remark, Remark::BashOnly(_))));
    }

    /// Follows a script that is an argument.
    fn inline(&mut self, script: &Argument, context: TraceContext) {
        let base = script.offset + usize::from(script.has_quotes);
        let (list, notes) = parse(&script.text, &mut self.work_left);
        self.spend(script.text.len() / 8);
        if let Some(problem) = notes.problem {
            self.trace.notes.problem.get_or_insert(match problem {
                Problem::Syntax { offset, message } => Problem::Syntax { offset: base + offset, message },
                Problem::Limit => Problem::Limit,
            });
        }
        self.trace.notes.remarks.extend(notes.remarks.into_iter().map(|(offset, remark)| (base + offset, remark)));
        self.list(&list, TraceContext { base, ..context });
    }
}
