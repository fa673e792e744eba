//! Where each part of a computed text was written.

use std::ops::Range;
use std::sync::Arc;

use super::node::{Composition, Insertion, Piece};
use super::{Kind, Node, Position};

impl Node {
    pub(super) fn made_of(self, pieces: Vec<Piece>, insertions: Vec<Insertion>) -> Self {
        Self { pieces: Some(Arc::new(Composition { pieces, insertions })), ..self }
    }

    /// Marks all of this text as the value of a parameter.
    pub(super) fn inserted_for(self, name: &str) -> Self {
        let whole = Insertion { span: 0..self.text().map_or(0, str::len), name: name.into() };
        self.made_of(Vec::new(), vec![whole])
    }

    /// Where the parameters whose values are known were filled in.
    pub fn known_insertions(&self) -> &[Insertion] {
        self.pieces.as_deref().map_or(&[], |composition| &composition.insertions)
    }

    /// Those that lie in `part`, for a copy of it that starts at `start` in another text.
    pub(super) fn insertions_moved(&self, part: Range<usize>, start: usize) -> impl Iterator<Item = Insertion> {
        let all = self.known_insertions();
        let later = all[all.partition_point(|each| each.span.start < part.start)..].iter();
        later.take_while(move |each| each.span.end <= part.end).map(move |Insertion { span, name }| Insertion {
            span: span.start - part.start + start..span.end - part.start + start,
            name: name.clone(),
        })
    }

    fn pieces(&self) -> &[Piece] {
        self.pieces.as_deref().map_or(&[], |composition| &composition.pieces)
    }

    /// The written scalar that a byte of this text comes from, and the offset in it.
    pub fn origin(&self, offset: usize) -> (&Self, usize) {
        let pieces = self.pieces();
        match pieces[..pieces.partition_point(|piece| piece.start <= offset)].last() {
            Some(piece) => piece.from.origin(piece.offset + (offset - piece.start).min(piece.copied)),
            None => (self, offset),
        }
    }

    /// The offsets at which `Fn::Join` put one item after another.
    pub fn join_offsets(&self) -> Vec<usize> {
        let joins = self.pieces().windows(2).filter(|pair| pair[0].from.position != pair[1].from.position);
        joins.map(|pair| pair[1].start).collect()
    }

    /// The texts, each on a line of its own.
    pub fn of_lines(lines: &[Self], position: Position) -> Self {
        let (mut text, mut pieces, mut insertions) = (String::new(), Vec::new(), Vec::new());
        for line in lines {
            let own = line.text().unwrap_or_default();
            pieces.push(Piece { start: text.len(), from: line.clone(), offset: 0, copied: own.len() });
            insertions.extend(line.insertions_moved(0..own.len(), text.len()));
            text.extend([own, "\n"]);
        }
        Self::scalar(text, Kind::Text, position).made_of(pieces, insertions)
    }

    /// A text that is written inside this one from `start` on, line for line: a here-document, or a MIME part.
    pub fn inner_text(&self, start: usize, text: &str) -> Self {
        let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
        let outer = self.text().and_then(|outer| outer.get(start..)).unwrap_or_default();
        let (mut pieces, mut inner_start, mut outer_start) = (Vec::new(), 0, start);
        let mut insertions = Vec::new();
        for (line, outer_line) in text.split_inclusive('\n').zip(outer.split_inclusive('\n')) {
            let skipped = indent(outer_line).saturating_sub(indent(line));
            let copied = outer_line.trim_end().len().saturating_sub(skipped + 1);
            pieces.push(Piece { start: inner_start, from: self.clone(), offset: outer_start + skipped, copied });
            let (from, own) = (outer_start + skipped, line.trim_end_matches('\n'));
            if outer_line[skipped..].starts_with(own) {
                insertions.extend(self.insertions_moved(from..from + own.len(), inner_start));
            }
            inner_start += line.len();
            outer_start += outer_line.len();
        }
        Self::scalar(text, Kind::Text, self.position).made_of(pieces, insertions)
    }
}
