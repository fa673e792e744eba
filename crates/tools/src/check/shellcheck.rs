//! What ShellCheck is given, and which of its comments become findings. The caller runs it.

use std::collections::{BTreeMap, BTreeSet};

use super::silence;
use cfn_boot_analysis::read::{Contents, Metadata, Place, ReadUserData, Tools};
use cfn_boot_analysis::values::insertions;
use cfn_boot_runtime::origin::embedded_document;
use cfn_boot_template::{Document, Extent, Finding, Reading, Rule, Severity, SourceText, UNKNOWN_MARK, Variants, plan};

/// The codes that mean that a command fails, or does something other than what is written.
#[rustfmt::skip]
const BREAKING: &[u32] = &[
    // Tests with a space, a bracket or an operator that is missing or wrong.
    1019, 1020, 1026, 1033, 1034, 1035, 1069, 1080, 2057, 2058, 2070, 2071, 2072, 2073, 2074, 2077, 2081, 2107, 2108,
    2109, 2110, 2122, 2144, 2171,
    // Assignments that are not.
    1066, 1068, 1086, 1097, 2100, 2121, 2270, 2277, 2279, 2281, 2283, 2284, 2285,
    // Expansions that do not happen, or fail.
    1037, 2051, 2082, 2088, 2296, 2297, 2298, 2299, 2300, 2301,
    // Functions and loops.
    2104, 2105, 2168, 2218, 2264,
    // Input or output that is lost, and commands that cannot work.
    2067, 2232, 2259, 2260,
];
/// These are about words that are constant or missing, so they count only on a line with nothing filled in.
const BREAKING_AS_WRITTEN: &[u32] = &[2041, 2050, 2078, 2157, 2158, 2170, 2193, 2194, 2224, 2225, 2226, 2242, UNPARSED];
/// ShellCheck cannot parse this. It counts only for a test, the one thing whose inside our parser does not read.
const UNPARSED: u32 = 1073;

/// One comment of ShellCheck's format `json1`.
pub struct ShellCheckComment {
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
    pub code: u32,
    pub message: String,
}

/// The shell scripts on all sides of a document's conditions, by the text that ShellCheck gets.
#[derive(Default)]
pub struct HandedScripts(BTreeMap<String, Vec<Place>>);

impl HandedScripts {
    pub fn of(document: &Document, source: &str) -> Self {
        let (mut scripts, variants) = (Self::default(), Variants::of(&document.read_as(Reading::Traced)));
        let others = variants.others.iter().map(|variant| &variant.document).filter(|other| other.extent().is_ok());
        for each in [&variants.given].into_iter().chain(others) {
            scripts.read(each, source, &Tools::new(each), &mut Extent::default());
        }
        scripts
    }

    fn read(&mut self, document: &Document, source: &str, tools: &Tools, spent: &mut Extent) {
        let user_data = ReadUserData::all(document, tools);
        let on_windows: BTreeSet<_> =
            user_data.iter().filter(|each| each.is_windows()).flat_map(ReadUserData::resources).collect();
        for resource in document.init_resources().map(Some).chain((!document.is_template()).then_some(None)) {
            let Ok(resolved) = document.metadata(resource) else { continue };
            let built = plan::build_all_within(&resolved, spent);
            let is_windows = resource.is_some_and(|resource| on_windows.contains(&*resource.key));
            self.add(&Metadata::new(document, resource, resolved, built, is_windows, tools).contents());
        }
        for each in &user_data {
            self.add(&each.contents());
            if let Some(Ok(embedded)) = embedded_document(&each.found, source)
                && !embedded.is_template()
            {
                self.read(&embedded, source, tools, spent);
            }
        }
    }

    /// A script that does not parse has its finding already.
    fn add(&mut self, contents: &Contents) {
        for script in contents.shell_scripts().filter(|script| script.trace.notes.problem.is_none()) {
            self.0.entry(with_stand_ins(&script.place)).or_default().push(script.place.clone());
        }
    }

    pub fn texts(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }

    /// `comments` has a list for each of the texts. A line gets one finding at most, counting those in `own`.
    pub fn findings(
        &self,
        comments: &[Vec<ShellCheckComment>],
        own: &[Finding],
        document: &Document,
        source: &str,
    ) -> Vec<Finding> {
        let serious = own.iter().filter(|finding| finding.severity != Severity::Note);
        let mut lines: BTreeSet<_> = serious.map(|finding| finding.position.line).collect();
        let (indexed, mut findings) = (SourceText::new(source), Vec::new());
        for ((text, places), comments) in self.0.iter().zip(comments) {
            let mut comments: Vec<_> = comments.iter().filter(|comment| is_kept(comment.code)).collect();
            comments.sort_by_key(|comment| comment.code == UNPARSED);
            for (place, comment) in places.iter().flat_map(|place| comments.iter().map(move |each| (place, each))) {
                let Some(mut finding) = finding_of(comment, text, place) else { continue };
                indexed.place(&mut finding);
                findings.extend(lines.insert(finding.position.line).then_some(finding));
            }
        }
        silence::apply(&mut findings, document, source);
        findings
    }
}

fn is_kept(code: u32) -> bool {
    BREAKING.contains(&code) || BREAKING_AS_WRITTEN.contains(&code)
}

/// The script with a variable in place of each placeholder, since ShellCheck assumes nothing about a variable's value.
/// Every byte keeps its offset.
fn with_stand_ins(script: &Place) -> String {
    let text = script.text().replace("\\\r\n", " \\\n").replace('\r', " ");
    let mut parts = text.split(UNKNOWN_MARK);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |done, part| match part.split_once('>') {
        Some((name, rest)) => done + "${" + &"V".repeat(UNKNOWN_MARK.len() + name.len() - 2) + "}" + rest,
        None => done + UNKNOWN_MARK + part,
    })
}

fn finding_of(comment: &ShellCheckComment, text: &str, script: &Place) -> Option<Finding> {
    let mut lines = text.split_inclusive('\n');
    let start: usize = lines.by_ref().take(comment.line.checked_sub(1)?).map(str::len).sum();
    let line = lines.next()?.trim_end();
    let column = line.char_indices().nth(comment.column.checked_sub(1)?).map_or(line.len(), |(offset, _)| offset);
    let (written, offset) = script.node.origin(start + column);
    let is_as_written = || {
        let in_source = offset.checked_sub(column).and_then(|start| written.text()?.get(start..));
        in_source.is_some_and(|rest| rest.strip_prefix(line).is_some_and(|after| !after.starts_with(" ${")))
    };
    let is_caused_by_value = || {
        // What is wrong with an assignment or an expansion may be the `$` of a stand-in.
        let is_about_dollar = matches!(comment.code, 1066 | 1086 | 2051 | 2082 | 2270..=2301);
        let mut inserted = insertions(&script.node).into_iter().map(|each| each.span);
        inserted.any(|span| (start..=start + line.len()).contains(&span.start) && (is_about_dollar || span.is_empty()))
    };
    let is_true = match comment.code {
        UNPARSED => is_as_written() && line[column..].starts_with('['),
        code if BREAKING_AS_WRITTEN.contains(&code) => is_as_written(),
        _ => true,
    };
    let message = format!("{} (SC{})", comment.message.trim_end_matches('.'), comment.code);
    (is_true && !is_caused_by_value()).then(|| script.at(start + column).finding(Rule::ShellCheck, message))
}
