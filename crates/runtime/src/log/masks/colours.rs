//! Text without its colour codes. One inside a secret, as from `grep --color`, must not keep it from being masked.

use std::borrow::Cow;
use std::ops::Range;

const ESCAPE: u8 = 0x1b;

pub struct Plain<'a> {
    pub text: Cow<'a, [u8]>,
    /// For each code: where it was in `text`, and how many bytes had been removed by its end.
    removed: Vec<(usize, usize)>,
}

impl<'a> Plain<'a> {
    pub fn of(coloured: &'a [u8]) -> Self {
        if !coloured.contains(&ESCAPE) {
            return Self { text: coloured.into(), removed: Vec::new() };
        }
        let mut pieces = coloured.split(|byte| *byte == ESCAPE);
        let mut text = pieces.next().unwrap_or_default().to_vec();
        let (mut removed, mut total) = (Vec::new(), 0);
        for piece in pieces {
            let length = code_length(piece);
            if length == 0 {
                text.push(ESCAPE);
            } else {
                total += 1 + length;
                removed.push((text.len(), total));
            }
            text.extend_from_slice(&piece[length..]);
        }
        Self { text: text.into(), removed }
    }

    pub fn had_colours(&self) -> bool {
        !self.removed.is_empty()
    }

    /// Where a part of `text` that is not empty was, with the codes inside it.
    pub fn in_original(&self, part: Range<usize>) -> Range<usize> {
        let moved =
            |at| at + self.removed[..self.removed.partition_point(|code| code.0 <= at)].last().map_or(0, |code| code.1);
        moved(part.start)..moved(part.end.saturating_sub(1)) + 1
    }
}

/// The length of the code that follows an escape character, or 0. `tput sgr0` sends `(B` as well.
fn code_length(text: &[u8]) -> usize {
    match text {
        [b'[', rest @ ..] => {
            let parameters = rest.iter().take_while(|byte| matches!(byte, b'0'..=b'?')).count();
            1 + parameters + usize::from(matches!(rest.get(parameters), Some(b'@'..=b'~')))
        }
        [b'(', b'B', ..] => 2,
        _ => 0,
    }
}

pub fn without_colours(text: &str) -> String {
    String::from_utf8_lossy(&Plain::of(text.as_bytes()).text).into_owned()
}

#[test]
fn a_part_is_found_again_with_only_the_codes_inside_it() {
    let coloured = "\x1b[1ma \x1b[31mse\x1b(B\x1b[m\x1b[Kcret\x1b[0m \x1bb";
    let plain = Plain::of(coloured.as_bytes());
    assert_eq!(*plain.text, *b"a secret \x1bb");
    assert_eq!(&coloured[plain.in_original(2..8)], "se\x1b(B\x1b[m\x1b[Kcret");
}
