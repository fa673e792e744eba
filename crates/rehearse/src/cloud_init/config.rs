//! cloud-config: how its parts merge, and what its keys ask for.

use std::collections::BTreeMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::setup::CloudSetup;
use super::{Actions, CloudFile, CloudScript};
use cfn_boot_runtime::origin::user_data::{gunzip, shell_line};
use cfn_boot_template::{self as template, Extent, Finding, Kind, Node, Rule};

/// The keys that change nothing that a test could see.
const HARMLESS: [&str; 4] = ["merge_how", "merge_type", "output", "final_message"];

/// The value of each key, as a list.
#[derive(Default)]
pub struct MergedConfig(BTreeMap<String, Vec<Node>>);

impl MergedConfig {
    /// `header` is the part's Merge-Type. It fails only at a limit, towards which `spent` counts for all parts.
    pub fn merge(
        &mut self,
        text: &str,
        header: Option<&str>,
        warnings: &mut Vec<String>,
        spent: &mut Extent,
    ) -> Result<(), Finding> {
        let root = match template::parse_text(text) {
            Ok(root) => root,
            Err(finding) if finding.rule == Rule::Limit => return Err(finding),
            Err(finding) => {
                warnings.push(format!("cloud-init ignores a cloud-config that is not YAML: {finding}"));
                return Ok(());
            }
        };
        spent.grow(Extent::of(&root), root.position)?;
        let rules = ["merge_how", "merge_type"].iter().filter_map(|key| root.get(key)).flat_map(Node::scalars);
        let appends = rules.filter_map(Node::text).chain(header).any(|rule| rule.contains("append"));
        for entry in root.entries().iter().filter(|entry| !HARMLESS.contains(&&*entry.key)) {
            let items = self.0.entry(entry.key.to_string()).or_default();
            if !appends {
                items.clear();
            }
            if ["bootcmd", "runcmd"].contains(&&*entry.key) && entry.node.items().is_none() && !entry.node.is_empty() {
                warnings.push(format!("cloud-init runs none of {}, as it is not a list", entry.key));
                self.0.remove(&*entry.key);
                continue;
            }
            items.extend(entry.node.one_or_many().iter().filter(|item| !item.is_empty()).cloned());
        }
        Ok(())
    }

    /// Returns the script of `runcmd`.
    pub fn apply_to(mut self, actions: &mut Actions, spent: &mut Extent) -> Result<Option<CloudScript>, Finding> {
        let mut script = |key: &str| {
            let lines: Option<String> =
                self.0.remove(key)?.iter().map(|command| Some(command_line(command)? + "\n")).collect();
            if lines.is_none() {
                actions.warnings.push(format!(
                    "cloud-init runs none of {key}, as an item is not text; quote true, a number, or a command that contains \": \""
                ));
            }
            Some(CloudScript::of_commands(key, &lines?))
        };
        let (early, last) = (script("bootcmd"), script("runcmd"));
        actions.early.extend(early);
        let mut files = self.0.remove("write_files").unwrap_or_default();
        files.sort_by_key(|file| file.get("defer").is_some_and(Node::is_true));
        for entry in &files {
            let path = entry.get_text("path").unwrap_or("an item with no path");
            match file(entry, spent).transpose()? {
                _ if entry.get("source").is_some() => {
                    actions.omitted.push(format!("the download of {path} in write_files"))
                }
                Some(file) => actions.files.push(file),
                None => {
                    actions.warnings.push(format!("cloud-init cannot write {path}; check its content and its encoding"))
                }
            }
        }
        actions.setup = CloudSetup::read(|key| self.0.remove(key).unwrap_or_default(), &mut actions.omitted);
        actions.omitted.extend(self.0.keys().map(|key| format!("{key} in cloud-config")));
        Ok(last)
    }
}

/// An item of `bootcmd` or `runcmd`, as a line of its script. cloud-init refuses a bare number or boolean.
fn command_line(item: &Node) -> Option<String> {
    shell_line(item).filter(|_| item.kind().is_none_or(|kind| kind == Kind::Text))
}

/// `None` if cloud-init could not write it, and an error at a limit.
fn file(entry: &Node, spent: &mut Extent) -> Option<Result<CloudFile, Finding>> {
    let (text, encoding) =
        (entry.get_text("content").unwrap_or_default(), entry.get_text("encoding").unwrap_or_default());
    let is_compressed = encoding.starts_with("gz");
    // In YAML, compressed content is in base64 even if the encoding does not say so.
    let mut content = match is_compressed || encoding.ends_with("64") {
        true => BASE64_STANDARD.decode(text.replace(char::is_whitespace, "")).ok()?,
        false => text.into(),
    };
    if is_compressed {
        content = match gunzip(&content, spent) {
            Ok(plain) => plain,
            Err(finding) => return (finding.rule == Rule::Limit).then_some(Err(finding)),
        };
    }
    // A number with no leading zero is decimal.
    let mode = entry.get("permissions").and_then(|node| {
        let digits = node.text()?;
        let is_decimal = node.kind() == Some(Kind::Number) && !digits.starts_with('0');
        u32::from_str_radix(digits.trim_start_matches("0o"), if is_decimal { 10 } else { 8 }).ok()
    });
    Some(Ok(CloudFile {
        path: Path::new("/").join(entry.get_text("path")?),
        content,
        mode: mode.unwrap_or(0o644),
        owner: entry.get_text("owner").map(str::to_owned),
        appends: entry.get("append").is_some_and(Node::is_true),
        is_deferred: entry.get("defer").is_some_and(Node::is_true),
    }))
}
