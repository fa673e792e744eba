//! Characters that pasting leaves in a file. The parser fails only later, so its own message points elsewhere.

use super::{Finding, Rule};

/// Adds to a syntax error the nearest likely cause at or above its line.
pub fn explain(mut finding: Finding, text: &str) -> Finding {
    let above = text.lines().zip(1..=finding.position.line);
    let nearest = above.filter_map(|(line, number)| Some((number, residue(line)?))).last();
    if let (Rule::Syntax, Some((number, what))) = (finding.rule, nearest) {
        finding.message = format!("{} (line {number} has {what})", finding.message);
    }
    finding
}

/// What pasting left in this line. Indented comments and fences do not count: they may be the content of a file.
fn residue(line: &str) -> Option<&'static str> {
    if line.starts_with("```") {
        Some("a Markdown fence; remove it")
    } else if line.starts_with("//") || line.starts_with("/*") {
        Some("a comment of a kind that neither JSON nor YAML has; remove it")
    } else if line.contains(":\u{a0}") || line.trim_start_matches([' ', '-']).starts_with('\u{a0}') {
        Some("a no-break space; replace it with a plain one")
    } else {
        None
    }
}

#[test]
fn a_syntax_error_names_what_was_pasted() {
    let message = |text| super::parse_text(text).unwrap_err().message;
    assert!(message("```yaml\na: 1\n```").contains("line 1 has a Markdown fence"));
    assert!(message("// saved today\n{\n  \"a\": {}\n}").contains("line 1 has a comment"));
    assert!(message("a:\u{a0}x\n\nb:\n  c: 1").contains("line 1 has a no-break space"));
    assert!(!message("a: |\n  // code\nb: c: d\ne:\u{a0}f").contains(" has a"));
}
