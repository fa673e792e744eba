//! Colour on a terminal, and how findings are written.

use std::io::IsTerminal;

use serde_json::{Value, json};

use cfn_boot_runtime::log;
use cfn_boot_runtime::origin::Text;
use cfn_boot_template::{Finding, Severity};

#[derive(Debug, Clone, Copy)]
pub enum Colour {
    Bold = 1,
    Faint = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Magenta = 35,
    Cyan = 36,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Plain,
    Coloured,
}

impl Style {
    pub fn of_stdout() -> Self {
        let is_disabled = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        if std::io::stdout().is_terminal() && !is_disabled { Self::Coloured } else { Self::Plain }
    }

    /// Control characters in the text are escaped.
    pub fn paint(self, colour: impl Into<Option<Colour>>, text: &str) -> String {
        match (self, colour.into()) {
            (Self::Coloured, Some(colour)) => format!("\x1b[{}m{}\x1b[0m", colour as u8, log::one_line(text)),
            _ => log::one_line(text),
        }
    }

    /// One line, and for a syntax error the line of the file below it.
    pub fn finding(self, finding: &Finding, text: Option<&Text>) -> String {
        let colour = match finding.severity {
            Severity::Error => Colour::Red,
            Severity::Warning => Colour::Yellow,
            Severity::Note => Colour::Cyan,
        };
        let place = text
            .map(|text| format!("{}:{}:{}: ", text.name, finding.position.line, finding.position.column))
            .unwrap_or_default();
        let label = self.paint(colour, &format!("{}[{}]", finding.severity, finding.rule.name()));
        let excerpt = text.and_then(|text| text.excerpt(finding)).map(|excerpt| excerpt + "\n").unwrap_or_default();
        format!("{}{label}: {}\n{excerpt}", self.paint(Colour::Bold, &place), log::one_line(&finding.to_string()))
    }
}

pub fn finding_as_json(finding: &Finding, file: Option<&str>) -> Value {
    json!({
        "rule": finding.rule.name(),
        "severity": finding.severity,
        "file": file,
        "line": file.map(|_| finding.position.line),
        "column": file.map(|_| finding.position.column),
        "path": finding.path.0,
        "message": finding.message,
    })
}
