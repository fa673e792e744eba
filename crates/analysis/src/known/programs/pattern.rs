//! Whether a command line fits a pattern. The parent module describes patterns.

use super::{CommandLine, FileSlot, Pattern};
use cfn_boot_template::shell::{Argument, file_name};

impl CommandLine {
    pub fn matches(&self, pattern: &str) -> bool {
        self.operands_after(pattern).is_some()
    }

    /// The operands that the pattern does not name. `None` if it does not hold.
    pub fn operands_after(&self, pattern: &str) -> Option<&[Argument]> {
        let mut rest = self.operands();
        for part in pattern.split_whitespace() {
            let holds = match part.strip_prefix('!') {
                Some(absent) if absent.starts_with('-') => !self.has_part(absent),
                Some(absent) => !self.operands().iter().any(|word| fits(word, absent)),
                None if part == "$" => rest.is_empty(),
                None if part.starts_with('-') => self.has_part(part),
                None => rest.split_off_first().is_some_and(|word| fits(word, part)),
            };
            if !holds {
                return None;
            }
        }
        Some(rest)
    }

    fn has_part(&self, part: &str) -> bool {
        match part.split_once('=') {
            Some((name, values)) => self.each(name).filter_map(|flag| flag.value.as_ref()).any(|own| fits(own, values)),
            None => self.has_flag(part),
        }
    }

    /// The words in the slots whose patterns hold.
    pub fn files(&self, slots: &[(Pattern, FileSlot)]) -> Vec<&Argument> {
        let mut files = Vec::new();
        for (_, slot) in slots.iter().filter(|(pattern, _)| self.matches(pattern)) {
            match slot {
                FileSlot::Flag(name) => files.extend(self.each(name).filter_map(|flag| flag.value.as_ref())),
                FileSlot::Operand(index) => files.extend(self.operands().get(*index)),
                FileSlot::Operands => files.extend(self.operands()),
                FileSlot::LastOperand => files.extend(self.operands().last()),
            }
        }
        files.retain(|word| word.text != "-");
        files
    }
}

fn fits(word: &Argument, choices: &str) -> bool {
    let name = file_name(&word.text);
    choices.split(',').any(|choice| {
        let Some((start, more)) = choice.split_once('*') else { return name == choice };
        let (middle, end) = more.rsplit_once('*').unwrap_or(("", more));
        let between = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
        between.is_some_and(|between| middle.split('*').all(|piece| between.contains(piece)))
    })
}
