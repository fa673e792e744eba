//! Walks a boot, knowing what exists at each point, and lists what is needed before it is there.

mod modes;
mod presence;
mod similar;

use std::collections::{BTreeMap, BTreeSet};

use super::effects::{Effects, Prerequisite, Use, needs_of_unit};
use super::event::{BootEvent, What};
use super::paths::parent;
use crate::known::ResourceKind;
use crate::known::programs::ProgramFacts;
use crate::known::software::{ORDINARY_PROGRAMS, Software, is_usual};
use crate::read::{CommandRun, Image, System, Systems, WrittenFile, is_among};
use cfn_boot_template::Fact;
use cfn_boot_template::shell::{When, file_name, is_known, readable};
use modes::PlainMode;

/// Each search for a similar name reads all that the boot makes.
const MAX_SEARCHES: usize = 100;

pub struct Gap {
    pub need: Prerequisite,
    pub cause: GapCause,
}

pub enum GapCause {
    /// By this step or command.
    MadeLater(String),
    /// This name is made, and may be the one that was meant.
    Similar(String),
    /// It is named without its directory, and is made at this path.
    Elsewhere(String),
    /// The image does not have it. With a package that would bring it.
    Missing(Option<&'static str>),
    /// It is not sure if the command is in a branch, or if unseen code may have changed the mode.
    NotExecutable {
        is_sure: bool,
    },
    /// It belongs to another system. With what to use on this one.
    Foreign(&'static str),
    /// By this step or command.
    Removed(String),
    Exists,
}

/// For each thing, the first event that makes it.
#[derive(Default)]
struct Inventory<'a> {
    made: BTreeMap<(ResourceKind, String), usize>,
    /// The directories above what is made.
    parents: BTreeMap<String, usize>,
    may_be_made: BTreeMap<String, usize>,
    /// By the signs of known software.
    installed: BTreeMap<&'static str, usize>,
    first_package: Option<usize>,
    /// A package that could bring anything.
    first_unknown_package: Option<usize>,
    first_unknown_program: Option<usize>,
    /// `cfn-boot install`, which adds files and units, but no accounts.
    first_own_install: Option<usize>,
    /// The names of the packages up to their first dash.
    package_stems: BTreeMap<String, usize>,
    /// The events that run code which the template does not show.
    unseen: BTreeSet<usize>,
    /// What any event has needed. A path is also there by its last part.
    used: BTreeSet<(ResourceKind, String)>,
    /// In user data, from which the steps inherit their directory.
    first_cd: Option<usize>,
    not_executable: BTreeMap<String, PlainMode>,
    /// Files, and directories whose files may be. The empty path stands for any file.
    may_be_executable: BTreeSet<String>,
    /// The paths that are gone, each with the event that removed it.
    removed: BTreeMap<String, usize>,
    /// Whether anything was ever removed, after which it is not sure what exists.
    has_removed: bool,
    /// A package was installed from a file or an address.
    has_package_file: bool,
    image: Image,
    units: BTreeMap<&'a str, &'a WrittenFile>,
}

/// What an event needs and the template has not made by then, with whether the machine has it all the same.
struct Unmet {
    index: usize,
    need: Prerequisite,
    exists: Fact,
}

pub fn gaps(events: &[BootEvent], image: Image) -> Vec<Gap> {
    let (mut inventory, mut gaps, mut unmet) = (Inventory { image, ..Inventory::default() }, Vec::new(), Vec::new());
    let (mut seen, mut at_the_end) = (BTreeSet::new(), Vec::new());
    for (index, event) in events.iter().enumerate() {
        let mut effects =
            Effects::of(event, &|unit| inventory.units.get(unit).map(|file| needs_of_unit(file)).unwrap_or_default());
        for need in std::mem::take(&mut effects.needs) {
            inventory.used.insert((need.thing, file_name(&need.name).to_owned()));
            inventory.used.insert((need.thing, need.name.clone()));
            let path =
                if need.thing == ResourceKind::Unit { format!("/etc/init.d/{}", need.name) } else { need.name.clone() };
            if need.using == Use::Eventually {
                at_the_end.extend(seen.insert((need.thing, need.name.clone(), false)).then_some(need));
            } else if need.using == Use::Create {
                let exists = inventory.has(&need, index, events) == Fact::Yes;
                gaps.extend(exists.then_some(Gap { need, cause: GapCause::Exists }));
            } else if let Some(meant) = inventory.replacement_for(&need).filter(|_| event.runs_on_any_system()) {
                let is_new = seen.insert((need.thing, need.name.clone(), false));
                gaps.extend(is_new.then_some(Gap { need, cause: GapCause::Foreign(meant) }));
            } else if let Some(remover) = inventory.remover_of(&need) {
                gaps.push(Gap { need, cause: GapCause::Removed(describe(&events[remover])) });
            } else if let Some(mode) = inventory.not_executable.get(&path).filter(|_| need.using == Use::Execute) {
                // The value that turns the command on may choose the mode as well.
                if event.may_be_turned_off() {
                    continue;
                }
                let is_sure = event.is_unconditional()
                    && event.when == When::Always
                    && need.thing == ResourceKind::Path
                    && mode.is_sure
                    && !inventory.has_unseen_between(mode.writer, index);
                gaps.push(Gap {
                    need: Prerequisite { name: path, ..need },
                    cause: GapCause::NotExecutable { is_sure },
                });
            } else if is_tracked(&need)
                && inventory.template_made(&need, events) == Fact::No
                && seen.insert((account_as_user(need.thing), need.name.clone(), need.using == Use::Mention))
            {
                let is_left_out = inventory.is_left_out(&need, index, events);
                let exists = if is_left_out { Fact::No } else { inventory.has(&need, index, events) };
                unmet.push(Unmet { index, need, exists });
            }
        }
        if event.run().is_some_and(|run| run.program() == "mount" && run.operands().count() < 2) {
            // It reads /etc/fstab.
            let helpers = at_the_end.extract_if(.., |need| need.name.starts_with("mount."));
            gaps.extend(helpers.filter_map(|need| inventory.gap_at(need, index, events)));
        }
        inventory.record(index, event, effects);
    }
    gaps.extend(at_the_end.into_iter().filter_map(|need| inventory.gap_at(need, events.len(), events)));
    for (count, Unmet { index, need, exists }) in unmet.into_iter().enumerate() {
        let (is_needed, may_search) = (need.using != Use::Mention, count < MAX_SEARCHES);
        let cause = if need.using == Use::Relative {
            may_search.then(|| inventory.made_elsewhere(&need, index)).flatten()
        } else if let Some(maker) = inventory.later_maker(&need, index).filter(|_| is_needed) {
            Some(GapCause::MadeLater(describe(&events[maker])))
        } else if let Some(meant) = may_search.then(|| inventory.similar_to(&need, index, exists)).flatten() {
            Some(GapCause::Similar(meant))
        } else {
            (is_needed && exists == Fact::No).then(|| inventory.missing(&need))
        };
        gaps.extend(cause.map(|cause| Gap { need, cause }));
    }
    gaps
}

/// A user and the group of its name are made together, so they are one mistake.
fn account_as_user(thing: ResourceKind) -> ResourceKind {
    if thing == ResourceKind::Group { ResourceKind::User } else { thing }
}

/// Nothing is said about the programs and names that any image may have.
fn is_tracked(need: &Prerequisite) -> bool {
    Software::bringing(need.thing, &need.name).is_some()
        || need.thing != ResourceKind::Program && !is_usual(need.thing, &need.name)
}

/// A program that may do anything, since nothing is known about it.
fn is_unknown_program(run: CommandRun) -> bool {
    let program = run.program();
    ProgramFacts::of(program).is_none()
        && !run.is_function
        && run.call().is_none()
        && !run.words[0].text.contains('/')
        && !is_among(program, ORDINARY_PROGRAMS)
        && Software::bringing(ResourceKind::Program, program).is_none()
}

fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| Some(parent(path)).filter(|above| !above.is_empty())).take(64)
}

fn is_before(first: Option<usize>, index: usize) -> bool {
    first.is_some_and(|first| first < index)
}

/// Where packages and images put things, so that a path there may exist without a word in the template.
fn is_of_the_system(path: &str) -> bool {
    let is_under = |top: &str| path.strip_prefix(top).is_some_and(|rest| rest.starts_with('/'));
    let tops = "/etc /usr /var /lib /bin /sbin /proc /sys /run /dev /boot /snap /opt/aws";
    tops.split(' ').any(is_under) && !is_under("/usr/local") || path.contains("/.")
}

impl<'a> Inventory<'a> {
    fn gap_at(&self, need: Prerequisite, index: usize, events: &[BootEvent]) -> Option<Gap> {
        (self.has(&need, index, events) == Fact::No).then(|| Gap { cause: self.missing(&need), need })
    }

    fn missing(&self, need: &Prerequisite) -> GapCause {
        GapCause::Missing(Software::bringing(need.thing, &need.name).map(|software| software.package_on(&self.image)))
    }

    fn record(&mut self, index: usize, event: &BootEvent<'a>, effects: Effects) {
        self.record_modes(index, &effects);
        self.record_removals(index, event, &effects);
        for (thing, name) in effects.makes {
            if !is_known(&name) {
                self.first_unknown_package.get_or_insert(index);
            }
            for above in ancestors(&name).skip(1).filter(|_| thing == ResourceKind::Path) {
                if !self.parents.contains_key(above) {
                    self.parents.insert(above.to_owned(), index);
                }
            }
            if thing == ResourceKind::Path && !name.starts_with('/') && name.contains('/') {
                // User data starts in /.
                self.may_be_made.entry(format!("/{name}")).or_insert(index);
            }
            self.made.entry((thing, name)).or_insert(index);
        }
        for name in effects.may_make {
            // A clone of NAME.git is the directory NAME.
            self.may_be_made.entry(name.trim_end_matches(".git").to_owned()).or_insert(index);
        }
        for package in effects.packages {
            self.first_package.get_or_insert(index);
            self.package_stems.entry(package.split('-').next().unwrap_or_default().to_owned()).or_insert(index);
            self.has_package_file |= package.ends_with(".deb") || package.ends_with(".rpm");
            if Software::signs_in(&package).next().is_none() {
                self.first_unknown_package.get_or_insert(index);
            }
            if !is_known(file_name(&package)) {
                self.unseen.insert(index);
            }
            Software::signs_in(&package).for_each(|sign| _ = self.installed.entry(sign).or_insert(index));
            // On RHEL, Python's package depends on pip's.
            if self.image.system == Some(System::RedHat) && package.starts_with("python3") {
                self.installed.entry("pip").or_insert(index);
            }
            // Only Debian's nginx has /var/www.
            if package.contains("nginx") && !self.image.is_one_of(Systems::Rpm) {
                self.installed.entry("nginx-common").or_insert(index);
            }
            self.may_be_made.entry(package).or_insert(index);
        }
        if event.step.is_none() && event.run().is_some_and(|run| run.is_one_of("cd pushd")) {
            self.first_cd.get_or_insert(index);
        }
        if let Some(run) = event.run().filter(|run| is_unknown_program(*run)) {
            let is_own = run.program() == "cfn-boot" && run.operand(0) == "install";
            if is_own { &mut self.first_own_install } else { &mut self.first_unknown_program }.get_or_insert(index);
        }
        if event.is_unseen() {
            self.unseen.insert(index);
        }
        let unit = event.file().filter(|file| file.is_unit());
        self.units.extend(unit.map(|file| (file.name().trim_end_matches(".service"), file)));
    }

    fn record_removals(&mut self, index: usize, event: &BootEvent, effects: &Effects) {
        if matches!(event.what, What::Unseen) || !effects.packages.is_empty() {
            self.removed.clear();
        }
        for path in effects.makes.iter().map(|(_, name)| name).chain(&effects.may_make) {
            ancestors(path).for_each(|above| _ = self.removed.remove(above));
            let inside = format!("{}/", path.trim_end_matches('/'));
            let below = self.removed.range(inside.clone()..).take_while(|(known, _)| known.starts_with(&inside));
            let below: Vec<_> = below.map(|(known, _)| known.clone()).collect();
            below.iter().for_each(|known| _ = self.removed.remove(known));
        }
        self.has_removed |= event.run().is_some_and(|run| run.is_one_of("rm rmdir mv mount userdel deluser"));
        self.removed
            .extend(effects.removes.iter().filter(|path| path.starts_with('/')).map(|path| (path.clone(), index)));
    }

    fn remover_of(&self, need: &Prerequisite) -> Option<usize> {
        let is_needed = need.thing == ResourceKind::Path && need.using != Use::Mention;
        ancestors(&need.name).find_map(|above| self.removed.get(above)).copied().filter(|_| is_needed)
    }
}

fn describe(event: &BootEvent) -> String {
    match (event.step, event.run()) {
        (Some(step), _) => step.place.path.to_string(),
        (None, Some(run)) => format!("{} in user data", readable(run.program())),
        (None, None) => "cloud-config".to_owned(),
    }
}
