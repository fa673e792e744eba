//! Which quotes are open at each place of a script.

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Quoting {
    #[default]
    Unquoted,
    Double,
    Single,
    /// One whose delimiter has no quotes, so that the shell expands its text.
    HereDocument,
    LiteralHereDocument,
    Comment,
}

/// The offsets at which the quoting changes, in order.
#[derive(Debug, Default)]
pub struct QuotingMap(Vec<(usize, Quoting)>);

impl QuotingMap {
    pub fn at(&self, offset: usize) -> Quoting {
        let earlier = &self.0[..self.0.partition_point(|(start, _)| *start <= offset)];
        earlier.last().map(|(_, quoting)| *quoting).unwrap_or_default()
    }

    pub(super) fn change(&mut self, offset: usize, quoting: Quoting) {
        // The parser may have gone back, to read a part in another way.
        self.0.truncate(self.0.partition_point(|(start, _)| *start < offset));
        self.0.push((offset, quoting));
    }

    pub(super) fn mark(&mut self, start: usize, end: usize, quoting: Quoting) {
        let outer = self.at(start);
        self.change(start, quoting);
        self.change(end, outer);
    }
}
