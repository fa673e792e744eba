//! Files of `[section]` and `key=value` lines, with the place of each line.

use std::collections::BTreeMap;

use super::UNKNOWN_MARK;

/// The section whose values the others inherit.
const DEFAULTS: &str = "DEFAULT";

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// configparser's, for cfn-hup: `:` works as `=`, keys have no case, and a deeper line continues a value.
    Python,
    /// A backslash continues a value.
    Systemd,
}

/// Offsets count bytes from the start of the file that has the line.
#[derive(Default)]
pub struct Ini {
    /// In written order. A section that is written twice is one.
    pub sections: Vec<IniSection>,
    /// Lines that are neither a setting nor a comment, or that come before any section.
    pub unreadable_lines: Vec<usize>,
    /// A line is filled in at deploy time, and could be anything.
    pub is_open: bool,
    by_name: BTreeMap<String, usize>,
}

pub struct IniSection {
    pub name: String,
    pub offset: usize,
    pub settings: Vec<Setting>,
}

pub struct Setting {
    pub key: String,
    pub value: String,
    pub offset: usize,
    pub value_offset: usize,
}

impl Ini {
    pub fn new(text: &str, dialect: Dialect) -> Self {
        let mut ini = Self::default();
        ini.read(text, dialect);
        ini
    }

    /// Adds a file, whose values override those read before.
    pub fn read(&mut self, text: &str, dialect: Dialect) {
        let is_python = dialect == Dialect::Python;
        // The indent of the setting that may be continued, and the blank lines since its last line.
        let (mut section, mut open_indent, mut blanks) = (None, None, 0);
        let without_mark = text.trim_start_matches('\u{feff}');
        let mut next = text.len() - without_mark.len();
        for line in without_mark.split_inclusive('\n') {
            let (content, indent) = (line.trim(), line.len() - line.trim_start().len());
            let offset = next + indent;
            next += line.len();
            if content.is_empty() || content.starts_with(['#', ';']) {
                blanks += usize::from(content.is_empty());
                continue;
            }
            let gap = "\n".repeat(std::mem::take(&mut blanks) + 1);
            let settings = section.map(|index: usize| &mut self.sections[index].settings);
            let continues = |last: &Setting| {
                open_indent.is_some_and(|open| if is_python { indent > open } else { last.value.ends_with('\\') })
            };
            let header = content.strip_prefix('[').and_then(|rest| rest.rsplit_once(']'));
            let pair = content.split_once(|c| c == '=' || (is_python && c == ':'));
            match (settings, header.filter(|(_, after)| is_python || after.is_empty()), pair) {
                (Some(settings), ..) if settings.last().is_some_and(continues) => {
                    settings.last_mut().into_iter().for_each(|last| last.value.extend([&gap, content]))
                }
                _ if content.starts_with(UNKNOWN_MARK) => self.is_open = true,
                (_, Some((name, _)), _) => (section, open_indent) = (Some(self.index_of(name, offset)), None),
                (Some(settings), _, Some((key, value))) if is_python || !key.starts_with('[') => {
                    let key = if is_python { key.trim().to_lowercase() } else { key.trim().to_owned() };
                    let value_offset = offset + content.len() - value.trim_start().len();
                    settings.push(Setting { key, value: value.trim().to_owned(), offset, value_offset });
                    open_indent = Some(indent);
                }
                _ => self.unreadable_lines.push(offset),
            }
        }
    }

    fn index_of(&mut self, name: &str, offset: usize) -> usize {
        *self.by_name.entry(name.to_owned()).or_insert_with(|| {
            self.sections.push(IniSection { name: name.to_owned(), offset, settings: Vec::new() });
            self.sections.len() - 1
        })
    }

    pub fn section(&self, name: &str) -> Option<&IniSection> {
        self.sections.get(*self.by_name.get(name)?)
    }

    /// Of all sections but `DEFAULT`.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.sections.iter().map(|section| section.name.as_str()).filter(|name| *name != DEFAULTS)
    }

    pub fn all(&self) -> impl Iterator<Item = &Setting> {
        self.sections.iter().flat_map(|section| &section.settings)
    }

    /// The last one in the section, or else in `DEFAULT`. An empty value counts as none.
    pub fn setting(&self, section: &str, key: &str) -> Option<&Setting> {
        let find = |name| self.section(name)?.settings.iter().rfind(|setting| setting.key == key);
        find(section).or_else(|| find(DEFAULTS)).filter(|setting| !setting.value.is_empty())
    }

    pub fn get(&self, section: &str, key: &str) -> Option<&str> {
        self.setting(section, key).map(|setting| setting.value.trim())
    }
}

impl IniSection {
    /// The last one that is not empty.
    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().rfind(|setting| setting.key == key && !setting.value.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_read_as_python_reads_them() {
        let mut ini = Ini::default();
        ini.read("[DEFAULT]\nrunas=web\n  [a]\n", Dialect::Python);
        ini.read("; note\r\n  [hook]\r\n  Path: A::B=c\r\n  action = one\r\n\r\n    # note\r\n    two %s\r\n  triggers=x\r\n", Dialect::Python);
        ini.read("[hook]\ntriggers=y\n", Dialect::Python);
        assert_eq!(ini.names().collect::<Vec<_>>(), ["hook"]);
        let values = ["path", "action", "triggers", "runas"].map(|key| ini.get("hook", key).unwrap());
        assert_eq!(values, ["A::B=c", "one\n\ntwo %s", "y", "web\n[a]"]);
    }

    #[test]
    fn a_mistake_has_its_line() {
        assert_eq!(Ini::new("\nstack=web", Dialect::Python).unreadable_lines, [1]);
        assert_eq!(Ini::new("[main]\nstack web", Dialect::Python).unreadable_lines, [7]);
        assert!(Ini::new("[main] ; note", Dialect::Python).unreadable_lines.is_empty());
        assert_eq!(Ini::new("[Unit] ; note", Dialect::Systemd).unreadable_lines, [0]);
    }
}
