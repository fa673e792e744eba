//! The values of variables, as far as the script itself gives them.

use super::invocation::{Argument, COMPUTED_MARK, Status, When, file_name};
use super::parser::is_name;
use super::syntax::{Word, WordPart};
use super::trace::{BYTES_IN_A_UNIT, TraceContext, Tracer};
use crate::UNKNOWN_MARK;

/// The longest value that is followed. A longer one counts as unknown, so that `a=$a$a` cannot fill the memory.
const LONGEST_VALUE: usize = 1024;

impl Tracer {
    pub fn expand(&mut self, word: &Word, context: TraceContext) -> Argument {
        let mut argument =
            Argument { offset: context.place(word.span.start), has_quotes: word.has_quotes, ..Argument::default() };
        for part in &word.parts {
            if self.is_exhausted() {
                argument.text.push_str(&computed("..."));
                break;
            }
            let length = argument.text.len();
            argument.status = None;
            match part {
                WordPart::Text(text) => argument.text.push_str(text),
                WordPart::Variable { name, offset } => {
                    let value = self.value_of(name, *offset, context);
                    argument.text.push_str(&value.text);
                    argument.status = value.status;
                }
                WordPart::Substitution(list) => {
                    let (first, status) = (self.trace.invocations.len(), self.status);
                    self.subshell(|tracer| tracer.list(list, context));
                    self.substituted = Some(std::mem::replace(&mut self.status, status));
                    argument.text.push_str(&computed("..."));
                    if let [only] = &self.trace.invocations[first..]
                        && matches!(only.program(), "which" | "command")
                    {
                        argument.text.extend(["/", only.operand(0)]);
                    }
                }
                WordPart::Computed => argument.text.push_str(&computed("...")),
            }
            self.spend(1 + (argument.text.len() - length) / BYTES_IN_A_UNIT);
        }
        self.spend(usize::from(word.parts.is_empty()));
        argument
    }

    /// The arguments that a word becomes. An unquoted variable may hold several, or none.
    pub fn fields(&mut self, word: &Word, context: TraceContext) -> Vec<Argument> {
        if self.is_exhausted() {
            return Vec::new();
        }
        if matches!(&word.parts[..], [WordPart::Variable { name, .. }] if name == "@" || name == "*")
            && let Some(arguments) = self.arguments.clone()
        {
            self.spend(1 + arguments.iter().map(|argument| 1 + argument.text.len() / BYTES_IN_A_UNIT).sum::<usize>());
            return arguments;
        }
        let argument = self.expand(word, context);
        let splits = !word.has_quotes && matches!(&word.parts[..], [WordPart::Variable { .. }]);
        if !splits {
            return vec![argument];
        }
        let mut fields = Vec::<Argument>::new();
        for text in argument.text.split_whitespace() {
            // The name in a placeholder may hold a space.
            let is_open =
                |last: &&mut Argument| last.text.rsplit_once(UNKNOWN_MARK).is_some_and(|(_, name)| !name.contains('>'));
            match fields.last_mut().filter(is_open) {
                Some(last) => last.text.extend([" ", text]),
                None => fields.push(Argument { text: text.to_owned(), ..argument }),
            }
        }
        self.spend(fields.len());
        fields
    }

    fn value_of(&mut self, name: &str, offset: usize, context: TraceContext) -> Argument {
        let unknown = Argument { text: computed(name), ..Argument::default() };
        if name == "?" {
            if let Status::Of(index) = self.status {
                self.trace.invocations[index].is_status_read = true;
            }
            return Argument { status: Some(self.status), ..unknown };
        }
        let positional = || self.arguments.as_ref()?.get(name.parse::<usize>().ok()?.checked_sub(1)?);
        let value = self.variables.get(name).or_else(positional).filter(|value| value.text.len() <= LONGEST_VALUE);
        let value = value.cloned();
        if is_name(name) && !self.variables.contains_key(name) {
            self.trace.unset_reads.entry(name.to_owned()).or_insert((context.place(offset), context.when));
        }
        value.unwrap_or(unknown)
    }

    /// Sets a variable. After an assignment that may not happen, only what both values share is known.
    pub fn assign(&mut self, name: &str, mut value: Argument, context: TraceContext) {
        // Only the trap itself reads the exit code that it sets.
        let is_trap_status = context.when == When::InTrap && value.text == "0" && !self.variables.contains_key(name);
        if context.when != When::Always && !is_trap_status {
            let earlier = self.variables.get(name).map(|earlier| earlier.text.as_str());
            let program = file_name(&value.text);
            if value.text.contains('/') && earlier.is_none_or(|earlier| file_name(earlier) == program) {
                value.text = format!("{}/{program}", computed(name));
            } else if earlier != Some(&value.text) {
                value.text = computed(name);
            }
        }
        self.variables.insert(name.to_owned(), value);
    }

    pub fn forget(&mut self, name: &str) {
        self.variables.insert(name.to_owned(), Argument { text: computed(name), ..Argument::default() });
    }
}

fn computed(name: &str) -> String {
    format!("{COMPUTED_MARK}{name}>")
}
