//! Reads user data as cloud-init does: what it would write and run, in its order.

pub mod run;
pub mod setup;

use std::collections::BTreeMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::rewrite;
use cfn_boot_analysis::read::{CloudCommand, CloudEncoding, CloudFile, CloudSettings};
use cfn_boot_runtime::origin::user_data::{self, Defect, Installer, PartKind, gunzip};
use cfn_boot_runtime::{OrFail, Result, log};
use cfn_boot_template::{Extent, Finding, Kind, Rule, parse_text};

#[derive(Debug, Clone, PartialEq)]
pub struct CloudScript {
    /// Its file name, such as `part-001` or `runcmd`.
    pub name: String,
    pub text: String,
}

impl CloudScript {
    /// A script for /bin/sh.
    pub fn of_commands(name: &str, commands: &str) -> Self {
        Self { name: name.to_owned(), text: format!("#!/bin/sh\n{commands}") }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Actions {
    /// Boot hooks and `bootcmd`, which run first, on every boot.
    pub early: Vec<CloudScript>,
    /// With their content decoded.
    pub files: Vec<CloudFile>,
    pub settings: CloudSettings,
    pub per_boot: Vec<CloudScript>,
    /// These run last, on the first boot.
    pub scripts: Vec<CloudScript>,
    /// What cloud-init would do, and a rehearsal does not.
    pub omitted: Vec<String>,
    /// What cloud-init would ignore or fail on.
    pub warnings: Vec<String>,
}

impl Actions {
    pub fn read(user_data: &[u8]) -> Result<Self> {
        let (mut actions, mut configs, mut scripts) = (Self::default(), Vec::new(), BTreeMap::new());
        let (mut spent, too_large) = (Extent::default(), || "cannot read the cloud-config in the user data");
        for (index, part) in user_data::parts(user_data)?.iter().enumerate() {
            let name = part.file_name.as_deref().map(plain_name).filter(|name| name.contains(char::is_alphanumeric));
            let name = name.unwrap_or_else(|| format!("part-{:03}", index + 1));
            let script =
                CloudScript { name: name.clone(), text: String::from_utf8_lossy(&part.content).replace("\r\n", "\n") };
            match part.kind() {
                PartKind::Script => _ = scripts.insert(name, script),
                PartKind::PerBootScript => actions.per_boot.push(script),
                PartKind::Boothook => {
                    let text = script.text.trim_start_matches("#cloud-boothook").trim_start();
                    let shebang = if text.starts_with("#!") { "" } else { "#!/bin/sh\n" };
                    actions.early.push(CloudScript { name, text: format!("{shebang}{text}") });
                }
                PartKind::CloudConfig => match parse_text(&script.text) {
                    Err(finding) if finding.rule != Rule::Limit => {
                        actions.warnings.push(format!("cloud-init ignores a cloud-config that is not YAML: {finding}"))
                    }
                    parsed => {
                        let root = parsed.or_fail(too_large)?;
                        spent.grow(Extent::of(&root), root.position).or_fail(too_large)?;
                        configs.push((root, part.merge_type.clone()));
                    }
                },
                PartKind::Document => {}
                PartKind::Message => {
                    actions.omitted.push(format!("{name} of user data, which is a message of its own"))
                }
                PartKind::Other(kind) => actions.omitted.push(format!("{name} of user data, which is of type {kind}")),
                PartKind::BrokenMultipart => actions.warnings.push(format!(
                    "cloud-init ignores {name} of user data; no line has the boundary that its header names"
                )),
                PartKind::Unmarked if user_data::document_in(&part.content)?.is_some() => {}
                PartKind::Unmarked => {
                    let defect = Defect::of(&part.content).map(|defect| defect.to_string());
                    let cause = defect.as_deref().unwrap_or("start it with #! or #cloud-config");
                    actions.warnings.push(format!("cloud-init ignores {name} of user data; {cause}"))
                }
            }
        }
        let mut settings = CloudSettings::read(configs.iter().map(|(root, header)| (root, header.as_deref())));
        let (bootcmd, runcmd) =
            (actions.script("bootcmd", &settings.bootcmd), actions.script("runcmd", &settings.runcmd));
        actions.early.extend(bootcmd);
        settings.files.drain(..).try_for_each(|file| actions.add_file(file, &mut spent)).or_fail(too_large)?;
        actions.warnings.append(&mut settings.warnings);
        actions.omitted.append(&mut settings.unread);
        let managers = settings.packages.iter().filter_map(|package| package.manager.as_ref());
        let unsupported = managers.filter(|name| *name != "apt");
        actions.omitted.extend(unsupported.map(|name| format!("the {name} packages in cloud-config")));
        actions.omitted.dedup();
        actions.settings = settings;
        scripts.extend(runcmd.map(|script| (script.name.clone(), script)));
        actions.scripts = scripts.into_values().collect();
        actions.leave_out_installers();
        // This is what cfn-boot.service does on an image that has it.
        let has_run = actions.scripts.iter().any(|script| script.text.contains("cfn-boot"));
        if !has_run && user_data::document_in(user_data)?.is_some() {
            actions.scripts.push(CloudScript::of_commands("cfn-boot.service", "cfn-boot run --once\n"));
        }
        Ok(actions)
    }

    /// The sandbox has this binary where the block of `cfn-boot user-data` would put a release's.
    fn leave_out_installers(&mut self) {
        let mut without_installer = |text: &str| {
            let installer = Installer::find(text)?;
            let from = log::fit_to_show(&installer.from);
            self.omitted.push(format!("the install of cfn-boot from {from}; this binary ran instead"));
            Some(installer.removed(text))
        };
        for script in [&mut self.early, &mut self.per_boot, &mut self.scripts].into_iter().flatten() {
            if let Some(text) = without_installer(&script.text) {
                script.text = text;
            }
        }
        for file in &mut self.files {
            if let Some(text) = str::from_utf8(&file.content).ok().and_then(&mut without_installer) {
                file.content = text.into_bytes();
            }
        }
    }

    /// `bootcmd` or `runcmd`, as one script. cloud-init refuses a bare number or boolean.
    fn script(&mut self, key: &str, commands: &[CloudCommand]) -> Option<CloudScript> {
        let line = |command: &CloudCommand| {
            Some(command.line.clone().filter(|_| command.item.kind().is_none_or(|kind| kind == Kind::Text))? + "\n")
        };
        let lines: Option<String> = commands.iter().map(line).collect();
        if lines.is_none() {
            self.warnings.push(format!(
                "cloud-init runs none of {key}, as an item is not text; quote true, a number, or a command that contains \": \""
            ));
        }
        lines.filter(|lines| !lines.is_empty()).map(|lines| CloudScript::of_commands(key, &lines))
    }

    /// It fails only at a limit.
    fn add_file(&mut self, file: CloudFile, spent: &mut Extent) -> std::result::Result<(), Finding> {
        let from_base64 =
            || BASE64_STANDARD.decode(String::from_utf8_lossy(&file.content).replace(char::is_whitespace, "")).ok();
        let content = match file.encoding {
            CloudEncoding::Plain => Some(file.content.clone()),
            CloudEncoding::Base64 => from_base64(),
            CloudEncoding::Gzip => match from_base64().map(|packed| gunzip(&packed, spent)) {
                Some(Err(finding)) if finding.rule == Rule::Limit => return Err(finding),
                plain => plain.and_then(|plain| plain.ok()),
            },
        };
        let path = file.path.display();
        match content {
            _ if file.item.get("source").is_some() => {
                self.omitted.push(format!("the download of {path} in write_files"))
            }
            Some(content) => {
                let path = Path::new("/").join(&file.path);
                self.files.push(CloudFile { path, content, encoding: CloudEncoding::Plain, ..file })
            }
            None => self.warnings.push(format!("cloud-init cannot write {path}; check its content and its encoding")),
        }
        Ok(())
    }

    pub fn rewrite(&mut self) {
        for script in [&mut self.early, &mut self.per_boot, &mut self.scripts].into_iter().flatten() {
            script.text = rewrite::script(&script.text);
        }
        self.files.iter_mut().for_each(|file| file.content = rewrite::bytes(&file.content));
    }
}

fn plain_name(name: &str) -> String {
    name.replace('/', "_").chars().filter(|c| c.is_ascii_alphanumeric() || "_-.()".contains(*c)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(parts: &[(&str, &str)]) -> Actions {
        let parts: String =
            parts.iter().map(|(kind, text)| format!("--B\nContent-Type: text/{kind}\n\n{text}\n")).collect();
        Actions::read(format!("Content-Type: multipart/mixed; boundary=B\n\n{parts}--B--\n").as_bytes()).unwrap()
    }

    fn texts(scripts: &[CloudScript]) -> Vec<(&str, &str)> {
        scripts.iter().map(|script| (&*script.name, &*script.text)).collect()
    }

    #[test]
    fn scripts_run_by_name_and_runcmd_is_one_of_them() {
        let actions = message(&[
            ("cloud-config", "runcmd: [one, [two, 'a b', 1.10]]\nbootcmd: [early]\ntimezone: UTC"),
            ("plain", "#!/bin/sh\r\nsecond"),
            ("x-shellscript\nContent-Disposition: attachment; filename=\"../z z\"", "#!/bin/sh"),
            ("x-include-url", "https://example.com/"),
        ]);
        assert_eq!(texts(&actions.early), [("bootcmd", "#!/bin/sh\nearly\n")]);
        let runcmd = ("runcmd", "#!/bin/sh\none\ntwo 'a b' 1.10\n");
        assert_eq!(texts(&actions.scripts), [(".._zz", "#!/bin/sh"), ("part-002", "#!/bin/sh\nsecond"), runcmd]);
        let omitted = ["part-004 of user data, which is of type x-include-url", "timezone in cloud-config"];
        assert_eq!(actions.omitted, omitted);
    }

    #[test]
    fn a_later_list_replaces_an_earlier_one_unless_it_asks_to_append() {
        for (later, commands) in [("", "b\n"), ("merge_how: list(append)+dict(no_replace,recurse_list)", "a\nb\n")] {
            let actions =
                message(&[("cloud-config", "runcmd: [a]"), ("cloud-config", &format!("runcmd: [b]\n{later}"))]);
            assert_eq!(actions.scripts[0].text, format!("#!/bin/sh\n{commands}"));
        }
    }

    #[test]
    fn files_are_decoded_and_deferred_ones_come_last() {
        let config = "#cloud-config\nwrite_files:\n- {path: /a, content: aGk=, encoding: b64, permissions: '0600', defer: true}\n\
            - {path: /b, content: H4sIAAAAAAAAA8vIBACsKpPYAgAAAA==, encoding: gz+b64, permissions: 0755}\n- {path: c, permissions: 420}";
        let files = Actions::read(config.as_bytes()).unwrap().files;
        let found: Vec<_> =
            files.iter().map(|file| (file.path.to_str().unwrap(), &file.content[..], file.mode.unwrap())).collect();
        assert_eq!(found, [("/b", &b"hi"[..], 0o755), ("/c", b"", 0o644), ("/a", b"hi", 0o600)]);
    }

    #[test]
    fn what_cloud_init_would_not_run_is_not_run() {
        for user_data in [
            "echo no first line",
            "#cloud-config\nruncmd:\n- echo a: b",
            "#cloud-config\nruncmd: [",
            "#cloud-config\nruncmd: [a, true]",
            "#cloud-config\nruncmd: a",
        ] {
            let actions = Actions::read(user_data.as_bytes()).unwrap();
            assert_eq!((actions.scripts.len(), actions.warnings.len()), (0, 1), "{user_data}");
        }
    }
}
