use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{Metadata, Place, ReadUserData, is_among};
use cfn_boot_template::shell::Quoting;
use cfn_boot_template::shell::file_name;
use cfn_boot_template::{Entry, INIT_KEY, KeyPath, Node, PSEUDO_PARAMETERS, UNKNOWN_MARK};

pub const RULE: Definition = Definition {
    reason: "`${Name}` is filled in only under `Fn::Sub`, and `!Ref` or `!Sub` only as a YAML tag. Anywhere else \
        the text reaches the instance as it is written. So does `{Name}`, `#{Name}` or `$Name`.",
    frame: Frame::Config,
    bad: r#"files: {/etc/region: {content: "${AWS::Region}"}}"#,
    good: Good::Text(r#"files: {/etc/region: {content: !Sub "${AWS::Region}"}}"#),
    checks: &[ForEach::Metadata(metadata), ForEach::UserData(user_data), ForEach::Boot(without_braces)],
};

/// Each reads all the text of a boot.
const MOST_SEARCHES: usize = 20;

fn metadata(metadata: &Metadata, lint: &mut Lint) {
    let Some(init) = metadata.written_init().filter(|_| metadata.resource.is_some()) else { return };
    for config in init.entries().iter().filter(|config| metadata.configs.contains_key(&*config.key)) {
        for section in config.node.entries() {
            let path = KeyPath::of(&[INIT_KEY, &config.key, &section.key]);
            for entry in section.node.entries() {
                ReferenceSearch::run(&entry.node, &path, lint);
                let mut names = entry.key.split("${").skip(1).filter_map(|rest| rest.split('}').next());
                if entry.key.contains("${AWS::") || names.any(|name| lint.stack.document.parameter(name).is_some()) {
                    let message = "a key is never substituted, so this stays as it is written; use a fixed name";
                    lint.report(&Place::of_key(entry, path.clone()), message);
                }
            }
        }
    }
}

fn user_data(user_data: &ReadUserData, lint: &mut Lint) {
    ReferenceSearch::run(user_data.found.written, &user_data.place.path, lint);
}

/// `$Name` where no shell reads it. Where one does, unset-variable reports it.
fn without_braces(boot: &Boot, lint: &mut Lint) {
    let (contents, document) = (boot.contents(), lint.stack.document);
    let files = contents.files.iter().filter(|file| file.script.is_none() && file.hooks.is_empty());
    let files = files.filter_map(|file| Some((file.content.as_ref()?, None)));
    let mut searches_left = MOST_SEARCHES;
    for (place, script) in files.chain(contents.shell_scripts().map(|script| (&script.place, Some(script)))) {
        let text = place.text();
        for (offset, _) in text.match_indices('$') {
            let name = text[offset + 1..].split(|c| !is_in_name(c)).next().unwrap_or_default();
            let is_mixed_case = name.contains(char::is_lowercase) && name.contains(char::is_uppercase);
            if !is_mixed_case || document.parameter(name).is_none() || text[..offset].ends_with(UNKNOWN_MARK) {
                continue;
            }
            let is_text = script.is_none_or(|script| {
                script.trace.notes.quoting.at(offset) == Quoting::Single && !script.trace.unset_reads.contains_key(name)
            });
            if is_text && searches_left > 0 {
                searches_left -= 1;
                let (assigned, spaced) = (format!("{name}="), format!("{name} ="));
                // In `Name=$Name`, the name on the left is no variable that could fill in the one on the right.
                let is_own_value = text[..offset].trim_end_matches(['"', '\'']).ends_with(&assigned);
                let is_replaced = boot.mentions(&["envsubst", &format!("\\${name}"), &format!("/${name}/")]);
                if !is_replaced && (is_own_value || !boot.mentions(&[&assigned, &spaced])) && !text.contains("<?php") {
                    let message = format!("${name} stays as it is; for the parameter, write ${{{name}}} under Fn::Sub");
                    lint.report(&place.at(offset), message);
                }
            }
        }
    }
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// The keys in a node, and the names that its texts assign, or replace as `{Name}`.
fn own_names(whole: &Node) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    names.extend(
        ["env", "context", "secrets"].iter().flat_map(|key| whole.get(key)).flat_map(|map| map.by_key().into_keys()),
    );
    for line in whole.scalars().into_iter().filter_map(Node::text).flat_map(str::lines) {
        for (before, after) in line.split('=').zip(line.split('=').skip(1)) {
            let name = before.trim_end().rsplit(|c| !is_in_name(c)).next().unwrap_or_default();
            let value = after.trim_start_matches([' ', '"', '\'', '$']).strip_prefix('{');
            names.extend(value.is_none_or(|value| !value.starts_with(name)).then_some(name));
        }
        if let Some(("for" | "read", rest)) = line.trim_start().split_once(' ') {
            names.extend(rest.split_whitespace().find(|word| !word.starts_with('-')));
        }
        if line.contains("sed ") || line.contains("replace(") {
            let braced = line.split('{').zip(line.split('{').skip(1)).filter(|(before, _)| !before.ends_with('$'));
            names.extend(braced.filter_map(|(_, after)| after.split(['}', '\\']).next()));
        }
    }
    names
}

struct ReferenceSearch<'s, 'a> {
    /// The entry or the user data, which may give a name a meaning of its own.
    whole: &'s Node,
    own_names: OnceCell<BTreeSet<&'s str>>,
    path: &'s KeyPath,
    lint: &'s mut Lint<'a>,
}

impl<'s, 'a> ReferenceSearch<'s, 'a> {
    fn run(whole: &'s Node, path: &'s KeyPath, lint: &'s mut Lint<'a>) {
        Self { whole, own_names: OnceCell::new(), path, lint }.node(whole, None);
    }

    /// `variables` is `None` outside the text of a `Fn::Sub`.
    fn node(&mut self, node: &Node, variables: Option<&BTreeMap<&str, &Entry>>) {
        if let Some(text) = node.text() {
            let found =
                self.tag_in(text).or_else(|| pseudo_in(text, variables.is_some())).or_else(|| match variables {
                    Some(variables) => self.near_miss_in(text, variables),
                    None => self.name_in(text),
                });
            if let Some((offset, message)) = found {
                let is_sure = self.path.key(1) == Some("UserData") && names_stack_for_tool(text, offset);
                self.lint.report_sure_if(is_sure, &Place::new(node, self.path.clone()).at(offset), message);
            }
        }
        node.items().unwrap_or_default().iter().for_each(|item| self.node(item, variables));
        for entry in node.entries() {
            match (&*entry.key, entry.node.one_or_many().split_first()) {
                ("Ref" | "Fn::GetAtt", _) => {}
                ("Fn::Sub", Some((template, given))) => {
                    self.node(template, Some(&given.first().map(Node::by_key).unwrap_or_default()));
                    given.iter().for_each(|variable| self.node(variable, None));
                }
                _ => self.node(&entry.node, variables),
            }
        }
    }

    fn is_own(&self, name: &str) -> bool {
        self.own_names.get_or_init(|| own_names(self.whole)).contains(name)
    }

    /// `{Name}`, `#{Name}` or `$(Name)` under `Fn::Sub`.
    fn near_miss_in(&self, text: &str, variables: &BTreeMap<&str, &Entry>) -> Option<(usize, String)> {
        text.match_indices(['{', '(']).find_map(|(offset, opener)| {
            let (before, rest) = (&text[..offset], &text[offset + 1..]);
            let (name, after) = rest.split_at(rest.find(|c| !is_in_name(c) && c != '.')?);
            let written = match (before.chars().next_back(), opener, after.chars().next()?) {
                (Some('$'), "(", ')') if name.contains(char::is_uppercase) => format!("$({name})"),
                (Some('#'), "{", '}') => format!("#{{{name}}}"),
                // The CloudWatch agent fills in {hostname}.
                (sigil, "{", '}') if !matches!(sigil, Some('$' | '{' | '%')) && name != "hostname" => {
                    format!("{{{name}}}")
                }
                _ => return None,
            };
            let is_meant = (variables.contains_key(name) || self.is_declared(name))
                && !self.is_own(name)
                && !is_in_comment(text, offset);
            is_meant.then(|| (offset, format!("Fn::Sub does not fill in {written}; write ${{{name}}}")))
        })
    }

    fn is_declared(&self, name: &str) -> bool {
        let (document, owner) = (self.lint.stack.document, name.split('.').next().unwrap_or(name));
        document.parameter(name).is_some() || document.resource(owner).is_some() || PSEUDO_PARAMETERS.contains(&name)
    }

    fn tag_in(&self, text: &str) -> Option<(usize, String)> {
        // The text may be another template, which the instance deploys.
        if text.contains("Resources:") {
            return None;
        }
        text.match_indices('!').find_map(|(offset, _)| {
            let mut words = text[offset..].splitn(3, [' ', '\n']);
            let (tag, name) = (words.next()?, words.next()?.trim_matches(|c: char| !c.is_alphanumeric()));
            let is_meant = is_among(tag, "!Sub !FindInMap !ImportValue !Join")
                || (is_among(tag, "!Ref !GetAtt") && self.is_declared(name));
            let advice = "put !Sub before the whole value, and write ${Name} in it";
            (is_meant && !is_in_comment(text, offset))
                .then(|| (offset, format!("{tag} inside a string is not evaluated; {advice}")))
        })
    }

    fn name_in(&self, text: &str) -> Option<(usize, String)> {
        text.match_indices("${").take(200).filter(|(offset, _)| !is_in_comment(text, *offset)).find_map(
            |(offset, _)| {
                let (name, _) = text[offset + 2..].split_once('}')?;
                let is_shell_name =
                    |name: &str| name.len() > 2 && name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
                let message = match name.strip_prefix('!').filter(|escaped| is_shell_name(escaped)) {
                    Some(escaped) => {
                        format!("without Fn::Sub, ${{{name}}} reaches the shell with its !; write ${{{escaped}}}")
                    }
                    None if self.is_declared(name) && !self.is_own(name) => not_under_sub(name),
                    None => return None,
                };
                Some((offset, message))
            },
        )
    }
}

fn not_under_sub(name: &str) -> String {
    format!("${{{name}}} is not under Fn::Sub, so it is not filled in; put this text under Fn::Sub")
}

/// Whether the line starts with `#` and a space. Only the start of a long line would show that.
fn is_in_comment(text: &str, offset: usize) -> bool {
    let nearby = &text[text.ceil_char_boundary(offset.saturating_sub(300))..offset];
    nearby.rsplit('\n').next().is_some_and(|line| line.trim_start().starts_with("# "))
}

fn pseudo_in(text: &str, is_substituted: bool) -> Option<(usize, String)> {
    text.match_indices("AWS::").find_map(|(offset, _)| {
        let name = PSEUDO_PARAMETERS.into_iter().find(|name| text[offset..].starts_with(name))?;
        let before = &text[..offset];
        let message = if before.ends_with("${") {
            (!is_substituted).then(|| not_under_sub(name))?
        } else if ["$", "$(", "{", "${!", "region ", "stack ", "="].iter().any(|start| before.ends_with(start)) {
            format!("{name} is not filled in when it is written like this; write ${{{name}}} under Fn::Sub")
        } else {
            return None;
        };
        Some((offset, message))
    })
}

/// Whether the reference at `offset` is all that a call of cfn-init or cfn-signal has for its stack.
fn names_stack_for_tool(text: &str, offset: usize) -> bool {
    let before = text[..offset].rsplit('\n').next().unwrap_or_default();
    let program = file_name(before.split_whitespace().next().unwrap_or_default());
    matches!(program, "cfn-init" | "cfn-signal")
        && before.ends_with("--stack ")
        && text[offset..].starts_with("${AWS::")
}
