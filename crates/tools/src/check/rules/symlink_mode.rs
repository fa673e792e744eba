use std::collections::BTreeMap;
use std::path::Path;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::Metadata;
use cfn_boot_template::model::{Action, Content};
use cfn_boot_template::plan::link_mode::LinkTarget;

pub const RULE: Definition = Definition {
    reason: "The last three digits of a link's mode are set on its target, so the target can lose permissions. A \
        private target never gets wider permissions from its link.",
    frame: Frame::Config,
    bad: r#"files: {/usr/bin/app: {content: /opt/app/bin/app, mode: "120000"}}"#,
    good: Good::Text(r#"files: {/usr/bin/app: {content: /opt/app/bin/app, mode: "120755"}}"#),
    checks: &[ForEach::Metadata(check)],
};

fn check(metadata: &Metadata, lint: &mut Lint) {
    for steps in metadata.configs.values() {
        let declared = steps.iter().filter_map(|step| match &*step.action {
            Action::File(file) => Some((&file.path, file.mode.unwrap_or(0o644))),
            Action::Source(source) => Some((&source.directory, 0o755)),
            _ => None,
        });
        let mut modes = None;
        for step in steps {
            let Action::File(link) = &*step.action else { continue };
            let (Content::Link(target), Some(mode)) = (&link.content, link.mode) else { continue };
            let declared =
                modes.get_or_insert_with(|| declared.clone().collect::<BTreeMap<_, _>>()).get(target).copied();
            let is_in_bin = |directory: &Path| directory.ends_with("bin") || directory.ends_with("sbin");
            let is_program = [target, &link.path].iter().any(|path| path.parent().is_some_and(is_in_bin));
            let needed = declared.unwrap_or(if is_program { 0o555 } else { 0o444 });
            let fitting = declared.unwrap_or(if is_program { 0o755 } else { 0o644 });
            let found = LinkTarget { mode: fitting, is_directory: false };
            let mode = found.mode_after(mode);
            if needed & !mode != 0 {
                let message = format!(
                    "a link's mode is set on its target, so {} would become {mode:03o}; give the mode that the target should keep, such as \"120{fitting:03o}\"",
                    target.display()
                );
                lint.report(&step.place_of("mode"), message);
            }
        }
    }
}
