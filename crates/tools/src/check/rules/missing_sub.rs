use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{Metadata, Place, ReadUserData, is_among};
use cfn_boot_template::{INIT_KEY, KeyPath, Node, PSEUDO_PARAMETERS};

pub const RULE: Definition = Definition {
    reason: "`${Name}` is filled in only under `Fn::Sub`, and `!Ref` or `!Sub` only as a YAML tag. Anywhere else \
        the text reaches the instance as it is written.",
    frame: Frame::Config,
    bad: r#"files: {/etc/region: {content: "${AWS::Region}"}}"#,
    good: Good::Text(r#"files: {/etc/region: {content: !Sub "${AWS::Region}"}}"#),
    checks: &[ForEach::Metadata(metadata), ForEach::UserData(user_data)],
};

fn metadata(metadata: &Metadata, lint: &mut Lint) {
    let Some(init) = metadata.written_init().filter(|_| metadata.resource.is_some()) else { return };
    for config in init.entries().iter().filter(|config| metadata.configs.contains_key(&*config.key)) {
        for section in config.node.entries() {
            let path = KeyPath::of(&[INIT_KEY, &config.key, &section.key]);
            for entry in section.node.entries() {
                ReferenceSearch { whole: &entry.node, path: &path, lint }.node(&entry.node, false);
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
    let written = user_data.found.written;
    ReferenceSearch { whole: written, path: &user_data.place.path, lint }.node(written, false);
}

struct ReferenceSearch<'s, 'a> {
    /// The entry or the user data, which may give a shell variable of the same name a value.
    whole: &'s Node,
    path: &'s KeyPath,
    lint: &'s mut Lint<'a>,
}

impl ReferenceSearch<'_, '_> {
    fn node(&mut self, node: &Node, is_substituted: bool) {
        if let Some(text) = node.text() {
            let found = self
                .tag_in(text)
                .or_else(|| pseudo_in(text, is_substituted))
                .or_else(|| self.name_in(text).filter(|_| !is_substituted));
            if let Some((offset, message)) = found {
                self.lint.report(&Place::new(node, self.path.clone()).at(offset), message);
            }
        }
        node.items().unwrap_or_default().iter().for_each(|item| self.node(item, is_substituted));
        for entry in node.entries() {
            match (&*entry.key, entry.node.one_or_many().split_first()) {
                ("Ref" | "Fn::GetAtt", _) => {}
                ("Fn::Sub", Some((template, variables))) => {
                    self.node(template, true);
                    variables.iter().for_each(|variable| self.node(variable, false));
                }
                _ => self.node(&entry.node, is_substituted),
            }
        }
    }

    fn is_declared(&self, name: &str) -> bool {
        let (document, owner) = (self.lint.stack.document, name.split('.').next().unwrap_or(name));
        document.parameter(name).is_some() || document.resource(owner).is_some() || PSEUDO_PARAMETERS.contains(&name)
    }

    fn tag_in(&self, text: &str) -> Option<(usize, String)> {
        // The text may be another template, which the instance deploys.
        let mut tags = text.match_indices('!').filter(|_| !text.contains("Resources:"));
        tags.find_map(|(offset, _)| {
            let mut words = text[offset..].splitn(3, [' ', '\n']);
            let (tag, name) = (words.next()?, words.next()?.trim_matches(|c: char| !c.is_alphanumeric()));
            let is_meant = is_among(tag, "!Sub !FindInMap !ImportValue !Join")
                || (is_among(tag, "!Ref !GetAtt") && self.is_declared(name));
            let advice = "put !Sub before the whole value, and write ${Name} in it";
            is_meant.then(|| (offset, format!("{tag} inside a text is only text; {advice}")))
        })
    }

    fn name_in(&self, text: &str) -> Option<(usize, String)> {
        text.match_indices("${").take(200).find_map(|(offset, _)| {
            let (name, _) = text[offset + 2..].split_once('}')?;
            let assigns =
                |text: &str| text.contains(&format!("{name}=")) && !text.contains(&format!("{name}=${{{name}}}"));
            let is_variable = || self.whole.any(&|node| node.get(name).is_some() || node.text().is_some_and(assigns));
            let is_shell_name = |name: &str| name.len() > 2 && name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
            let message = match name.strip_prefix('!').filter(|escaped| is_shell_name(escaped)) {
                Some(escaped) => {
                    format!("without Fn::Sub, ${{{name}}} reaches the shell with its !; write ${{{escaped}}}")
                }
                None if self.is_declared(name) && !is_variable() => not_under_sub(name),
                None => return None,
            };
            Some((offset, message))
        })
    }
}

fn not_under_sub(name: &str) -> String {
    format!("${{{name}}} is not under Fn::Sub, so it is not filled in; add !Sub")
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
