//! The text of a file, indexed to find where a byte of a value was written, and to show that line.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;

use super::{Finding, Node, Position};

pub struct SourceText<'a> {
    pub text: &'a str,
    lines: OnceCell<Vec<SourceLine>>,
    /// For each scalar that was asked about: its text's offsets, and where they are in the file.
    aligned: RefCell<BTreeMap<Position, Vec<(usize, Position)>>>,
}

struct SourceLine {
    start: usize,
    /// Its characters, which a column counts. They are kept, since a JSON template may be one long line.
    characters: OnceCell<Vec<char>>,
}

impl<'a> SourceText<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, lines: OnceCell::new(), aligned: RefCell::default() }
    }

    pub fn line(&self, number: usize) -> Option<&[char]> {
        let lines = self.lines.get_or_init(|| {
            let starts = [0].into_iter().chain(self.text.match_indices('\n').map(|(end, _)| end + 1));
            let starts = starts.filter(|start| *start < self.text.len());
            starts.map(|start| SourceLine { start, characters: OnceCell::new() }).collect()
        });
        let line = lines.get(number.checked_sub(1)?)?;
        let split = || self.text[line.start..].lines().next().unwrap_or_default().chars().collect();
        Some(line.characters.get_or_init(split))
    }

    /// Moves a finding about a part of a value from the start of the value to that part.
    pub fn place(&self, finding: &mut Finding) {
        if let Some(inside) = finding.inside.take() {
            finding.position = self.locate(&inside.0, inside.1);
        }
    }

    pub fn locate(&self, node: &Node, offset: usize) -> Position {
        let (written, offset) = node.origin(offset);
        let mut aligned = self.aligned.borrow_mut();
        let marks = aligned.entry(written.position).or_insert_with(|| self.align(written));
        let index = marks.partition_point(|(start, _)| *start < offset);
        marks.get(index).or(marks.last()).map_or(written.position, |(_, position)| *position)
    }

    /// Reads the scalar and the file side by side. Quoting and folding change only white space and escapes.
    fn align(&self, scalar: &Node) -> Vec<(usize, Position)> {
        let mut file = self.characters_from(scalar.position).peekable();
        while file.next_if(|(_, c)| matches!(c, '!' | '&')).is_some() {
            while file.next_if(|(_, c)| !c.is_whitespace()).is_some() {}
            while file.next_if(|(_, c)| c.is_whitespace()).is_some() {}
        }
        let style = file.next_if(|(_, c)| matches!(c, '|' | '>' | '"' | '\'')).map(|(_, c)| c);
        if matches!(style, Some('|' | '>')) {
            while file.next_if(|(_, c)| *c != '\n').is_some() {}
        }
        let mut visible = std::iter::from_fn(|| {
            loop {
                match (style, file.next()?) {
                    (_, (_, c)) if c.is_whitespace() || c.is_control() => {}
                    (Some('"'), (position, '\\')) => match file.next()?.1 {
                        'n' | 'r' | 't' | ' ' | '\n' => {}
                        'u' => {
                            let digits: String = file.by_ref().take(4).map(|(_, c)| c).collect();
                            let c = u32::from_str_radix(&digits, 16).ok().and_then(char::from_u32)?;
                            if !c.is_whitespace() && !c.is_control() {
                                return Some((position, c));
                            }
                        }
                        c => return Some((position, c)),
                    },
                    (Some('\''), (_, '\'')) => return file.next(),
                    (_, found) => return Some(found),
                }
            }
        });
        let text = scalar.text().unwrap_or_default().char_indices();
        text.filter(|(_, c)| !c.is_whitespace() && !c.is_control())
            .map_while(|(offset, c)| visible.next().filter(|found| found.1 == c).map(|found| (offset, found.0)))
            .collect()
    }

    fn characters_from(&self, start: Position) -> impl Iterator<Item = (Position, char)> {
        (start.line..).map_while(|line| Some((line, self.line(line)?))).flat_map(move |(line, characters)| {
            let skipped = if line == start.line { start.column - 1 } else { 0 };
            let rest = characters.get(skipped..).unwrap_or_default().iter().copied().chain(['\n']);
            rest.zip(skipped + 1..).map(move |(c, column)| (Position { line, column }, c))
        })
    }
}
