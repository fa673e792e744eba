//! Files of `[section]` and `key=value` lines, with the place of each line.

use super::Place;
use cfn_boot_template::UNKNOWN_MARK;

#[derive(Default)]
pub struct Settings {
    pub sections: Vec<Section>,
    /// Lines that are neither a setting nor a comment, or that come before any section.
    pub unreadable_lines: Vec<usize>,
    /// A line is filled in at deploy time, and could be anything.
    pub is_open: bool,
}

pub struct Section {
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

impl Settings {
    /// As cfn-hup reads them: `:` works as `=`, keys have no case, and a deeper line continues a value.
    pub fn of_hup(place: &Place) -> Self {
        let mut settings =
            Self::read(place, &['=', ':'], |last, indent, last_indent| last.is_some() && indent > last_indent);
        settings
            .sections
            .iter_mut()
            .flat_map(|section| &mut section.settings)
            .for_each(|setting| setting.key.make_ascii_lowercase());
        settings
    }

    /// As systemd reads them: a backslash continues a value.
    pub fn of_unit(place: &Place) -> Self {
        Self::read(place, &['='], |last, _, _| last.is_some_and(|last| last.value.ends_with('\\')))
    }

    fn read(place: &Place, separators: &[char], continues: fn(Option<&Setting>, usize, usize) -> bool) -> Self {
        let (mut read, mut last_indent) = (Self::default(), 0);
        for (start, line) in place.lines() {
            let (content, indent) = (line.trim(), line.len() - line.trim_start().len());
            let (offset, section) = (start + indent, read.sections.last_mut());
            if content.is_empty() || content.starts_with(['#', ';']) {
                continue;
            }
            match (section, content.split_once(separators)) {
                (Some(section), _) if continues(section.settings.last(), indent, last_indent) => {
                    section.settings.last_mut().into_iter().for_each(|last| last.value.extend(["\n", content]));
                }
                _ if content.starts_with(UNKNOWN_MARK) => read.is_open = true,
                _ if content.starts_with('[') && content.ends_with(']') => {
                    let name = &content[1..content.len() - 1];
                    read.sections.push(Section { name: name.to_owned(), offset, settings: Vec::new() });
                }
                (Some(section), Some((key, value))) if !key.starts_with('[') => {
                    let value_offset = offset + content.len() - value.trim_start().len();
                    section.settings.push(Setting {
                        key: key.trim().to_owned(),
                        value: value.trim().to_owned(),
                        offset,
                        value_offset,
                    });
                    last_indent = indent;
                }
                _ => read.unreadable_lines.push(offset),
            }
        }
        read
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name)
    }

    pub fn all(&self) -> impl Iterator<Item = &Setting> {
        self.sections.iter().flat_map(|section| &section.settings)
    }
}

impl Section {
    /// The last one that is not empty.
    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().rfind(|setting| setting.key == key && !setting.value.is_empty())
    }
}
