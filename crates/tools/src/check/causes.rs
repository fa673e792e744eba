//! One finding for one mistake. A command whose text is broken is misread by the other rules, so only its cause is kept.

use std::collections::BTreeMap;
use std::sync::Arc;

use cfn_boot_template::shell::file_name;
use cfn_boot_template::{Finding, Position, Rule, Severity, nearest};

/// Each explains those after it, and the effects.
const CAUSES: [Rule; 7] = [
    Rule::Shebang,
    Rule::PastedCharacter,
    Rule::JoinedLines,
    Rule::LostBackslash,
    Rule::MissingSub,
    Rule::ShellSyntax,
    Rule::ToolFlags,
];
/// What is said about a command's words.
const EFFECTS: [Rule; 12] = [
    Rule::AwsCli,
    Rule::FailureNeverSignalled,
    Rule::MissingRegion,
    Rule::NeverMade,
    Rule::NobodyWaits,
    Rule::NotACommand,
    Rule::Prompt,
    Rule::UnsetVariable,
    Rule::WrongArguments,
    Rule::WrongPath,
    Rule::WrongResource,
    Rule::WrongSignalTarget,
];
/// What is said about a whole boot in which a tool's name is misspelled.
const WITHOUT_TOOL: [(&str, Rule); 2] = [("cfn-init", Rule::NeverApplied), ("cfn-signal", Rule::NeverSignals)];
/// The start of a command is not searched for further back.
const LONGEST_COMMAND: usize = 1000;

/// A script, and the offset at which a line starts in it, with the lines that continue it.
type LogicalLine = (Position, usize);

/// A cause becomes as severe as the worst finding that it explains.
pub fn keep_only_causes(findings: &mut Vec<Finding>) {
    let rank = |finding: &Finding| {
        let as_effect = EFFECTS.contains(&finding.rule).then_some(CAUSES.len());
        CAUSES.iter().position(|cause| *cause == finding.rule).or(as_effect)
    };
    let mut causes = BTreeMap::<LogicalLine, (usize, usize)>::new();
    for (index, finding) in findings.iter().enumerate() {
        let Some(rank) = rank(finding).filter(|rank| *rank < CAUSES.len()) else { continue };
        for line in lines_of(finding) {
            causes.entry(line).and_modify(|best| *best = (rank, index).min(*best)).or_insert((rank, index));
        }
    }
    let typos =
        findings.iter().enumerate().filter_map(|(index, each)| Some(((effect_of_typo(each)?, &each.path.0), index)));
    let typos: BTreeMap<_, _> = typos.collect();
    let cause_of = |finding: &Finding| {
        if let Some(typo) = typos.get(&(finding.rule, &finding.path.0)) {
            return Some(*typo);
        }
        let (own, (best, index)) = (rank(finding)?, causes.get(lines_of(finding).first()?)?);
        (*best < own).then_some(*index)
    };
    let explained: Vec<_> = findings.iter().map(cause_of).collect();
    for (effect, cause) in explained.iter().enumerate() {
        if let Some(first) = std::iter::successors(*cause, |cause| explained[*cause]).last() {
            findings[first].severity = findings[first].severity.max(findings[effect].severity);
        }
    }
    let mut explained = explained.iter();
    findings.retain(|_| explained.next().is_some_and(Option::is_none));
}

pub fn worst_by_topic(findings: &[Finding]) -> BTreeMap<(Rule, Arc<str>), Severity> {
    let mut worst = BTreeMap::new();
    for finding in findings {
        let Some(topic) = finding.topic.clone() else { continue };
        let severity = worst.entry((finding.rule, topic)).or_insert(finding.severity);
        *severity = finding.severity.max(*severity);
    }
    worst
}

/// Keeps the first of the worst.
pub fn keep_one_of_each_topic(findings: &mut Vec<Finding>) {
    let mut worst = worst_by_topic(findings);
    findings.retain(|finding| {
        let Some(key) = finding.topic.clone().map(|topic| (finding.rule, topic)) else { return true };
        worst.get(&key) == Some(&finding.severity) && worst.remove(&key).is_some()
    });
}

fn effect_of_typo(finding: &Finding) -> Option<Rule> {
    let (node, offset) = finding.inside.as_deref().filter(|_| finding.rule == Rule::NotACommand)?;
    let program = file_name(node.text()?.get(*offset..)?.split_whitespace().next()?);
    WITHOUT_TOOL.into_iter().find(|(tool, _)| nearest(program, [*tool]).is_some()).map(|(_, effect)| effect)
}

/// Its own line, and for a lost backslash also the other half of the command.
fn lines_of(finding: &Finding) -> Vec<LogicalLine> {
    let Some((node, offset)) = finding.inside.as_deref() else { return Vec::new() };
    let text = node.text().unwrap_or_default().as_bytes();
    // Where there is no #! line at all, the first command has mistakes of its own.
    if finding.rule == Rule::Shebang && !text.iter().take(4).any(|byte| *byte == b'!') {
        return Vec::new();
    }
    let is_start = |at: &usize| *at == 0 || text[..*at].ends_with(b"\n") && !text[..*at].ends_with(b"\\\n");
    let offset = text.len().min(*offset);
    let mut starts = (0..=offset).rev().take(LONGEST_COMMAND).filter(is_start);
    let mut lines = Vec::from_iter(starts.next());
    if finding.rule == Rule::LostBackslash && !lines.is_empty() {
        let is_at_start = text[lines[0]..offset].trim_ascii().is_empty();
        lines.extend(if is_at_start {
            starts.next()
        } else {
            (offset + 1..text.len()).take(LONGEST_COMMAND).find(is_start)
        });
    }
    lines.into_iter().map(|start| (node.position, start)).collect()
}
