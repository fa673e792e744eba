//! INI as Python's configparser reads it.

use std::collections::BTreeMap;

/// Sections in written order; keys in lower case.
#[derive(Debug, Default, PartialEq)]
pub struct Ini {
    sections: Vec<(String, BTreeMap<String, String>)>,
}

const DEFAULTS: &str = "DEFAULT";

impl Ini {
    /// Adds a file, whose values override those read before. An error has its line number.
    pub fn read(&mut self, text: &str) -> Result<(), (usize, &'static str)> {
        let mut section = None;
        // The key that a deeper line would continue, its indent, and the blank lines seen since.
        let mut open: Option<(String, usize, usize)> = None;
        for (index, line) in text.lines().enumerate() {
            let (content, indent) = (line.trim(), line.len() - line.trim_start().len());
            let values = section.map(|section: usize| &mut self.sections[section].1);
            match (values, &mut open) {
                _ if content.starts_with(['#', ';']) => {}
                (_, open) if content.is_empty() => open.iter_mut().for_each(|(_, _, blanks)| *blanks += 1),
                (Some(values), Some((key, key_indent, blanks))) if indent > *key_indent => {
                    values
                        .entry(key.clone())
                        .or_default()
                        .extend(["\n".repeat(std::mem::take(blanks) + 1), content.to_owned()]);
                }
                (values, _) => match content.strip_prefix('[').and_then(|rest| rest.rsplit_once(']')) {
                    Some((name, _)) => (section, open) = (Some(self.place_of(name)), None),
                    None => {
                        let values = values.ok_or((index + 1, "expected a [section] before this line"))?;
                        let (key, value) = content.split_once(['=', ':']).ok_or((index + 1, "expected key=value"))?;
                        values.insert(key.trim().to_lowercase(), value.trim().to_owned());
                        open = Some((key.trim().to_lowercase(), indent, 0));
                    }
                },
            }
        }
        Ok(())
    }

    fn place_of(&mut self, name: &str) -> usize {
        self.sections.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
            self.sections.push((name.to_owned(), BTreeMap::new()));
            self.sections.len() - 1
        })
    }

    pub fn sections(&self) -> impl Iterator<Item = &str> {
        self.sections.iter().map(|(name, _)| name.as_str()).filter(|name| *name != DEFAULTS)
    }

    /// An empty value counts as none.
    pub fn get(&self, section: &str, key: &str) -> Option<&str> {
        let find = |section| self.sections.iter().find(|(name, _)| name == section)?.1.get(key);
        find(section).or_else(|| find(DEFAULTS)).map(|value| value.trim()).filter(|value| !value.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_read_as_python_reads_them() {
        let mut ini = Ini::default();
        ini.read("[DEFAULT]\nrunas=web\n  [a]\n").unwrap();
        ini.read("; note\r\n  [hook]\r\n  Path: A::B=c\r\n  action = one\r\n\r\n    # note\r\n    two %s\r\n  triggers=x\r\n").unwrap();
        ini.read("[hook]\ntriggers=y\n").unwrap();
        assert_eq!(ini.sections().collect::<Vec<_>>(), ["hook"]);
        let values = ["path", "action", "triggers", "runas"].map(|key| ini.get("hook", key).unwrap());
        assert_eq!(values, ["A::B=c", "one\n\ntwo %s", "y", "web\n[a]"]);
    }

    #[test]
    fn a_mistake_has_its_line() {
        assert_eq!(Ini::default().read("\nstack=web").unwrap_err().0, 2);
        assert_eq!(Ini::default().read("[main]\nstack web").unwrap_err().0, 2);
    }
}
