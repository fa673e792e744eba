//! The block that `cfn-boot user-data` writes into a script to install cfn-boot. `check` and a rehearsal know what it
//! does, so they do not follow its commands.
//!
//! Templates keep the block that an older version wrote, so its frame is a format, which `docs/reference/formats.md` describes.

use std::ops::Range;

use sha2::{Digest, Sha256};

const BEGIN: &str = "# BEGIN cfn-boot install";
const END: &str = "# END cfn-boot install";
const OPEN: &str = "(";
const CLOSE: &str = ") || exit 1";
const FROM: &str = "from=";
/// What the block amounts to. It is a part of the first line.
const COMMAND: &str = "cfn-boot install";

#[derive(Debug, Clone, PartialEq)]
pub struct Installer {
    /// Its whole lines.
    span: Range<usize>,
    /// The line that says where the release is.
    pub from_line: Range<usize>,
    /// `s3://BUCKET/PREFIX` or a URL.
    pub from: String,
    /// The file names of the tarballs, each after its architecture as `uname -m` prints it.
    pub tarballs: Vec<(String, String)>,
}

impl Installer {
    /// Frames the definitions of `functions` and the `commands` that call them.
    pub fn block(functions: &str, commands: &str) -> String {
        format!("{BEGIN} {}\n{OPEN}\n{functions}{commands}{CLOSE}\n{END}\n", checksum(functions.lines()))
    }

    /// `None` also if its functions were edited or damaged, since nothing is known of it then.
    pub fn find(script: &str) -> Option<Self> {
        let start = script.find(BEGIN)?;
        let start = script[..start].rfind('\n').map_or(0, |end| end + 1);
        let mut lines = script[start..]
            .split_inclusive('\n')
            .scan(start, |next, line| Some((std::mem::replace(next, *next + line.len())..*next, line.trim())));
        let expected = lines.next()?.1.strip_prefix(BEGIN)?.trim_start();
        let inside: Vec<_> = lines.by_ref().take_while(|(_, line)| *line != CLOSE).collect();
        let (last, _) = lines.next().filter(|(_, line)| *line == END)?;
        let texts = || inside.iter().map(|(_, line)| *line);
        if texts().next() != Some(OPEN) || checksum(texts().filter(|line| line.contains("(){"))) != expected {
            return None;
        }
        let (from_line, from) =
            inside.iter().find_map(|(span, line)| Some((span.clone(), line.strip_prefix(FROM)?)))?;
        let tarball = |line: &str| {
            let (machine, rest) = line.split_once(") install_release ")?;
            Some((machine.to_owned(), rest.split(' ').next()?.to_owned()))
        };
        let from = from.trim_matches('\'').to_owned();
        Some(Self { span: start..last.end, from_line, from, tarballs: texts().filter_map(tarball).collect() })
    }

    /// The script with `cfn-boot install` and the assignment of `from` in place of the block. All keep their offsets.
    pub fn summarised(&self, script: &str) -> String {
        let command = self.span.start + script[self.span.start..].find(COMMAND).unwrap_or_default();
        self.blanked_but(script, &[command..command + COMMAND.len(), self.from_line.clone()])
    }

    /// The script with spaces in place of the block.
    pub fn removed(&self, script: &str) -> String {
        self.blanked_but(script, &[])
    }

    fn blanked_but(&self, script: &str, kept: &[Range<usize>]) -> String {
        let is_kept = |at| !self.span.contains(&at) || kept.iter().any(|span| span.contains(&at));
        let byte = |(at, byte)| if byte == b'\n' || is_kept(at) { byte } else { b' ' };
        String::from_utf8_lossy(&script.bytes().enumerate().map(byte).collect::<Vec<_>>()).into_owned()
    }
}

fn checksum<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let digest = lines.fold(Sha256::new(), Sha256::chain_update).finalize();
    digest.iter().take(4).map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As the first version wrote it.
    const SCRIPT: &str = "#!/bin/sh\n# BEGIN cfn-boot install 203b719d\n(\nf(){ :;}\nfrom='s3://b/é'\ncase $(uname -m) in\n\
        x86_64) install_release a.tar.gz 1 2;;\nesac\n) || exit 1\n# END cfn-boot install\nlast\n";

    #[test]
    fn the_block_is_read_however_it_is_indented_and_keeps_its_lines() {
        for script in [SCRIPT.to_owned(), SCRIPT.replace('\n', "\n    "), SCRIPT.replace('\n', "\r\n")] {
            let installer = Installer::find(&script).unwrap();
            assert_eq!(installer.from, "s3://b/é");
            assert_eq!(installer.tarballs, [("x86_64".to_owned(), "a.tar.gz".to_owned())]);
            let (summary, rest) = (installer.summarised(&script), installer.removed(&script));
            let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
            assert_eq!(words(&summary), "#!/bin/sh cfn-boot install from='s3://b/é' last");
            assert_eq!(words(&rest), "#!/bin/sh last");
            assert_eq!((summary.len(), rest.lines().count()), (script.len(), script.lines().count()));
        }
    }

    #[test]
    fn a_damaged_block_is_ordinary_shell() {
        for (old, new) in
            [(":;", "rm x;"), ("f(){ :;}\n", ""), ("\n(\n", "\n"), (CLOSE, ")"), (END, ""), ("# B", "x # B")]
        {
            assert_eq!(Installer::find(&SCRIPT.replace(old, new)), None, "{old}");
        }
    }
}
