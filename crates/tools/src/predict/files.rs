//! Describes the change of a `files` entry, and remembers it for later steps.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use similar::TextDiff;

use super::{Change, Line, Machine, Prediction, Secrecy, describe};
use cfn_boot_runtime::Result;
use cfn_boot_runtime::log::{self, MASK};
use cfn_boot_template::model::{Content, File, is_world_readable};
use cfn_boot_template::plan::backup;
use cfn_boot_template::plan::file_change::{
    self, Account, AccountKind, Disk, Existing, FileAccess, FileChange, FileKind, FilePlace, NamedOwner, NewContent,
    Operation,
};
use cfn_boot_template::plan::link_mode::{self, LinkTarget};

const LONGEST_DIFF: usize = 400;
/// A diff takes many times their size in memory.
const MOST_LINES_COMPARED: usize = 200_000;

/// Gets the final content of a file that comes from secrets. `None` for any other file.
pub type FetchSecretContent<'a> = &'a dyn Fn(&File) -> Option<Result<Vec<u8>>>;

/// The files that the steps so far would have written.
#[derive(Default)]
pub struct PredictedFiles {
    files: HashMap<PathBuf, (Content, FileAccess)>,
    /// Whether root applies the template, and someone else makes the plan.
    is_for_root: bool,
    // Each look-up reads a file or runs getent, and a template may have thousands of files.
    accounts: HashMap<(AccountKind, String), Account>,
    names: HashMap<(AccountKind, u32), String>,
}

impl PredictedFiles {
    pub fn on(machine: &dyn Machine) -> Self {
        Self { is_for_root: machine.needs_root(), ..Self::default() }
    }

    pub fn predict(
        &mut self,
        disk: &dyn Disk,
        fetch: FetchSecretContent,
        file: &File,
        has_unknowns: bool,
        secrecy: &Secrecy,
    ) -> Prediction {
        let mut owner = NamedOwner {
            user: file.owner.as_ref().map(|name| self.account(disk, AccountKind::User, name)),
            group: file.group.as_ref().map(|name| self.account(disk, AccountKind::Group, name)),
        };
        let mut place = disk.place(&file.path);
        if self.is_for_root {
            // The file may have inherited its group from the directory.
            let group = place.default_access().group;
            let is_inherited = place.existing().access().is_some_and(|access| access.group == group);
            owner.user.get_or_insert(Account::Id(0));
            owner.group.get_or_insert(if is_inherited { group } else { Account::Id(0) });
        }
        let is_on_disk =
            !self.files.contains_key(&file.path) && matches!(place.existing(), Existing::Found(FileKind::File, _));
        if let Some((content, access)) = self.files.remove(&file.path) {
            place = Box::new(Earlier { content, access, default_access: place.default_access() });
        }
        // A secret is fetched only if there is something to compare it with.
        let can_compare = !has_unknowns && is_on_disk;
        let fetched = can_compare.then(|| fetch(file)).flatten();
        let content = match &fetched {
            Some(Ok(bytes)) => NewContent::Bytes(bytes),
            _ => known_content(&file.content),
        };
        let change = file_change::inspect(file, &owner, &content, &*place);
        let summary = match change.operation {
            _ if has_unknowns => Change::Unknown,
            Operation::Keep => Change::None,
            Operation::Create => Change::Create,
            Operation::SetAccess | Operation::Replace => Change::Update,
            Operation::ReplaceUncompared => Change::Unknown,
        };
        let mut prediction = Prediction::new(summary, self.describe_access(disk, file, &change));
        if matches!(change.operation, Operation::Keep | Operation::SetAccess) {
            prediction.trigger = None;
        } else {
            if let Some(program) = &file.validate {
                prediction
                    .lines
                    .push(Line::Fact(format!("fails unless this succeeds: {}", program.script().trim_end())));
            }
            prediction.lines.extend(describe_content(file, &change, &*place, secrecy));
            if let Content::Link(target) = &file.content {
                let found = self.link_target(&file.path, target, &*place);
                prediction.lines.push(Line::Fact(link_mode::describe(target, change.wanted.mode, found)));
            }
        }
        prediction.lines.extend(backup::describe(file, &change, &*place).into_iter().map(Line::Fact));
        if let Some(Err(failure)) = fetched {
            prediction.lines.push(Line::Fact(format!("(not compared: {failure})")));
        }
        self.files.insert(file.path.clone(), (file.content.clone(), change.wanted));
        prediction
    }

    fn link_target(&self, link: &Path, target: &Path, place: &dyn FilePlace) -> Option<LinkTarget> {
        match self.files.get(&link.with_file_name(target)) {
            Some((Content::Link(_), _)) => None,
            Some((_, access)) => Some(LinkTarget { mode: access.mode, is_directory: false }),
            None => place.link_target(target),
        }
    }

    fn describe_access(&mut self, disk: &dyn Disk, file: &File, change: &FileChange) -> Vec<String> {
        let (wanted, is_link) = (&change.wanted, matches!(file.content, Content::Link(_)));
        let mut owner = |access: &FileAccess| {
            let user = self.name(disk, AccountKind::User, &access.user);
            format!("{user}:{}", self.name(disk, AccountKind::Group, &access.group))
        };
        let facts = match change.existing.access() {
            None => [(!is_link).then(|| format!("mode {:03o}, owner {}", wanted.mode, owner(wanted))), None],
            Some(old) => [
                (old.mode != wanted.mode && !is_link).then(|| format!("mode {:03o} -> {:03o}", old.mode, wanted.mode)),
                (!old.has_owner_of(wanted)).then(|| format!("owner {} -> {}", owner(old), owner(wanted))),
            ],
        };
        facts.into_iter().flatten().collect()
    }

    fn account(&mut self, disk: &dyn Disk, kind: AccountKind, name: &str) -> Account {
        self.accounts.entry((kind, name.to_owned())).or_insert_with(|| disk.account(kind, name)).clone()
    }

    fn name(&mut self, disk: &dyn Disk, kind: AccountKind, account: &Account) -> String {
        match *account {
            Account::Missing(ref name) => name.clone(),
            Account::Id(id) => {
                let look_up = || disk.name(kind, id).unwrap_or_else(|| id.to_string());
                self.names.entry((kind, id)).or_insert_with(look_up).clone()
            }
        }
    }
}

/// What is known of the content without a download.
fn known_content(content: &Content) -> NewContent<'_> {
    match content {
        Content::Inline(bytes) => NewContent::Bytes(bytes),
        Content::Link(target) => NewContent::Link(target),
        Content::Download { from, context: None } => from.sha256.map_or(NewContent::Unknown, NewContent::Sha256),
        _ => NewContent::Unknown,
    }
}

/// A path as an earlier step leaves it.
#[derive(Clone)]
pub struct Earlier {
    pub content: Content,
    pub access: FileAccess,
    pub default_access: FileAccess,
}

impl FilePlace for Earlier {
    fn existing(&self) -> Existing {
        let kind =
            if let Content::Link(target) = &self.content { FileKind::Link(target.clone()) } else { FileKind::File };
        Existing::Found(kind, self.access.clone())
    }

    fn default_access(&self) -> FileAccess {
        self.default_access.clone()
    }

    fn has_content(&self, content: &NewContent) -> Option<bool> {
        match (known_content(&self.content), content) {
            (NewContent::Sha256(old), NewContent::Sha256(new)) => Some(old == *new),
            (NewContent::Bytes(old), new) => new.equals(old.len() as u64, || Ok(old)),
            (old, &NewContent::Bytes(new)) => old.equals(new.len() as u64, || Ok(new)),
            _ => None,
        }
    }

    fn read(&self) -> io::Result<Vec<u8>> {
        match &self.content {
            Content::Inline(bytes) => Ok(bytes.clone()),
            _ => Err(io::Error::other("it is not inline in the template")),
        }
    }

    fn linked_access(&self) -> Option<FileAccess> {
        Some(self.access.clone())
    }
}

fn describe_content(file: &File, change: &FileChange, place: &dyn FilePlace, secrecy: &Secrecy) -> Vec<Line> {
    let unknown = |why: &dyn std::fmt::Display| Some(format!("(the current content is unknown: {why})"));
    let (mut old, is_link) = (Vec::new(), matches!(file.content, Content::Link(_)));
    let replaced = match &change.existing {
        Existing::Nothing => None,
        Existing::Unknown(why) => unknown(why),
        Existing::Found(FileKind::Link(target), _) => Some(format!("replaces a link to {}", target.display())),
        Existing::Found(FileKind::Directory, _) => Some("replaces a directory".to_owned()),
        Existing::Found(FileKind::Special, _) => Some("replaces a special file".to_owned()),
        Existing::Found(FileKind::File, _) if is_link => Some("replaces a file".to_owned()),
        Existing::Found(FileKind::File, _) => place.read().map(|bytes| old = bytes).err().and_then(|why| unknown(&why)),
    };
    let is_private =
        change.existing.access().into_iter().chain([&change.wanted]).any(|access| !is_world_readable(access.mode));
    let fact = |text: String| vec![Line::Fact(text)];
    let new = match &file.content {
        Content::Link(_) => Vec::new(),
        Content::Download { from, .. } => fact(format!("download {}", describe::download(from))),
        Content::WithSecrets(template) => {
            let download = template.download().map(|from| format!("download {}", describe::download(from)));
            let secrets = (!template.secrets.is_empty()).then(|| describe::secrets(&template.secrets));
            download.into_iter().chain(secrets).map(Line::Fact).collect()
        }
        _ if is_private && !secrecy.is_open() => {
            fact("(the content is hidden, as the file is not world-readable; see --show-secrets)".to_owned())
        }
        Content::Inline(bytes) => difference(&old, bytes, false, secrecy),
        Content::Unresolved(text) => difference(&old, text.as_bytes(), true, secrecy),
    };
    replaced.map(Line::Fact).into_iter().chain(new).collect()
}

/// `has_unknowns` if the new text has a value that is not known, and so could be a secret.
pub fn difference(old: &[u8], new: &[u8], has_unknowns: bool, secrecy: &Secrecy) -> Vec<Line> {
    let [Some(old_text), Some(new_text)] =
        [old, new].map(|bytes| str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')))
    else {
        return vec![Line::Fact(format!("binary content, {}", log::counted(new.len(), "byte")))];
    };
    if [old_text, new_text].iter().any(|text| text.lines().nth(MOST_LINES_COMPARED).is_some()) {
        return vec![Line::Fact(format!("too many lines to show, {}", log::counted(new.len(), "byte")))];
    }
    let mut lines: Vec<String> = if old.is_empty() {
        new_text.lines().map(|line| format!("+{line}")).collect()
    } else {
        let diff = TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(old_text, new_text);
        diff.unified_diff().to_string().lines().map(str::to_owned).collect()
    };
    // The line that a secret replaces is likely to hold the old one.
    if secrecy.finds_secret_in(new_text) || (!secrecy.is_open() && has_unknowns) {
        lines.iter_mut().filter(|line| line.starts_with('-')).for_each(|line| *line = format!("-{MASK}"));
    }
    let more = lines.len().saturating_sub(LONGEST_DIFF);
    let cut = (more > 0).then(|| Line::Fact(format!("... and {}", log::counted(more, "more line"))));
    lines.into_iter().take(LONGEST_DIFF).map(Line::Diff).chain(cut).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use cfn_boot_template::plan::file_change::EmptyDisk;

    #[test]
    fn on_an_empty_machine_only_earlier_steps_count() {
        let mut written = PredictedFiles::default();
        let mut predict = |text: &str, mode| {
            let content = Content::Inline(text.into());
            let file = File {
                path: "/etc/passwd".into(),
                content,
                mode,
                owner: Some("app".into()),
                group: None,
                validate: None,
                backup: Default::default(),
            };
            let prediction = written.predict(&EmptyDisk, &|_| None, &file, false, &Secrecy::Open);
            let lines: Vec<_> =
                prediction.lines.into_iter().map(|(Line::Fact(text) | Line::Diff(text))| text).collect();
            (prediction.change, lines.join("|"))
        };
        assert_eq!(predict("a\n", None), (Change::Create, "mode 644, owner app:root|+a".into()));
        assert_eq!(predict("a\n", None), (Change::None, String::new()));
        assert_eq!(predict("a\n", Some(0o600)), (Change::Update, "mode 644 -> 600".into()));
        assert_eq!(predict("b\n", None), (Change::Update, "@@ -1 +1 @@|-a|+b".into()));
    }
}
