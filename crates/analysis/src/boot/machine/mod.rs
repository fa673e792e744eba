//! Walks a boot, knowing what exists at each point, and lists what is needed before it is there.

mod similar;

use std::collections::{BTreeMap, BTreeSet};

use super::effects::{Effects, Prerequisite, Use, needs_of_unit};
use super::event::{BootEvent, What};
use super::paths::{fixed_directory, normal, parent};
use super::tool_paths::AMAZON_DIRECTORY;
use crate::known::software::{LOG_DIRECTORIES, Software, is_usual};
use crate::known::{ResourceKind, foreign};
use crate::read::{Image, System, Systems, WrittenFile, is_among};
use cfn_boot_template::shell::{When, file_name, is_known, readable};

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
    NotExecutable,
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
    first_unseen: Option<usize>,
    /// In user data, from which the steps inherit their directory.
    first_cd: Option<usize>,
    not_executable: BTreeSet<String>,
    /// The paths that are gone, each with the event that removed it.
    removed: BTreeMap<String, usize>,
    /// Whether anything was ever removed, after which it is not sure what exists.
    has_removed: bool,
    /// A package was installed from a file or an address.
    has_package_file: bool,
    image: Image,
    units: BTreeMap<&'a str, &'a WrittenFile>,
}

pub fn gaps(events: &[BootEvent], image: Image) -> Vec<Gap> {
    let (mut history, mut gaps, mut unmet) = (Inventory { image, ..Inventory::default() }, Vec::new(), Vec::new());
    let (mut seen, mut used_units) = (BTreeSet::new(), BTreeSet::new());
    for (index, event) in events.iter().enumerate() {
        let mut effects =
            Effects::of(event, &|unit| history.units.get(unit).map(|file| needs_of_unit(file)).unwrap_or_default());
        for need in std::mem::take(&mut effects.needs) {
            used_units.extend((need.thing == ResourceKind::Unit).then(|| need.name.clone()));
            let path =
                if need.thing == ResourceKind::Unit { format!("/etc/init.d/{}", need.name) } else { need.name.clone() };
            if need.using == Use::Create {
                gaps.extend(history.surely_has(&need, events).then_some(Gap { need, cause: GapCause::Exists }));
            } else if let Some(meant) = history.replacement_for(&need).filter(|_| event.is_unconditional()) {
                let is_new = seen.insert((need.thing, need.name.clone(), false));
                gaps.extend(is_new.then_some(Gap { need, cause: GapCause::Foreign(meant) }));
            } else if let Some(remover) = history.remover_of(&need) {
                gaps.push(Gap { need, cause: GapCause::Removed(describe(&events[remover])) });
            } else if need.using == Use::Execute && history.not_executable.contains(&path) {
                gaps.push(Gap { need: Prerequisite { name: path, ..need }, cause: GapCause::NotExecutable });
            } else if !history.may_have(&need)
                && seen.insert((need.thing, need.name.clone(), need.using == Use::Mention))
            {
                unmet.push((index, need));
            }
        }
        history.record(index, event, effects);
    }
    // A service that is written and never started may be the one that an unknown name was meant for.
    let unused_unit =
        history.units.iter().find(|(name, file)| file.path.ends_with(".service") && !used_units.contains(**name));
    for (count, (index, need)) in unmet.into_iter().enumerate() {
        if need.using == Use::Relative {
            let cause = (count < MAX_SEARCHES).then(|| history.made_elsewhere(&need, index)).flatten();
            gaps.extend(cause.map(|cause| Gap { need, cause }));
            continue;
        }
        let is_needed = need.using != Use::Mention;
        let later =
            history.maker_of(&need).filter(|maker| is_needed && *maker > index && !history.is_in_doubt(&need, index));
        let is_unexplained_unit = need.thing == ResourceKind::Unit
            && history.first_unknown_package.or(history.first_unseen).is_none_or(|first| first > index)
            && image.is_stock
            && Software::bringing(need.thing, &need.name).is_none();
        let similar = || (count < MAX_SEARCHES).then(|| history.similar_to(&need, index)).flatten();
        let unused = || unused_unit.filter(|_| is_unexplained_unit).map(|(name, _)| (*name).to_owned());
        let cause = later
            .map(|maker| GapCause::MadeLater(describe(&events[maker])))
            .or_else(|| similar().or_else(unused).map(GapCause::Similar))
            .or_else(|| history.missing(&need, index).filter(|_| is_needed));
        gaps.extend(cause.map(|cause| Gap { need, cause }));
    }
    gaps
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
    fn record(&mut self, index: usize, event: &BootEvent<'a>, effects: Effects) {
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
            self.made.entry((thing, name)).or_insert(index);
        }
        for name in effects.may_make {
            self.may_be_made.entry(name).or_insert(index);
        }
        for package in effects.packages {
            self.first_package.get_or_insert(index);
            self.has_package_file |= package.ends_with(".deb") || package.ends_with(".rpm");
            if Software::signs_in(&package).next().is_none() {
                self.first_unknown_package.get_or_insert(index);
            }
            if !is_known(file_name(&package)) {
                self.first_unseen.get_or_insert(index);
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
        for (path, is_executable) in effects.modes {
            // A pattern or a directory may cover any file below it. A relative path may be any file.
            let start = if path.starts_with('/') { fixed_directory(&path) } else { String::new() };
            if is_executable != Some(false) || start != normal(&path) {
                let covered = self.not_executable.range(start.clone()..).take_while(|known| known.starts_with(&start));
                let covered: Vec<_> = covered.cloned().collect();
                covered.iter().for_each(|known| _ = self.not_executable.remove(known));
            } else {
                self.not_executable.insert(start);
            }
        }
        if event.step.is_none() && event.run().is_some_and(|run| run.is_one_of("cd pushd")) {
            self.first_cd.get_or_insert(index);
        }
        if event.is_unseen() {
            self.first_unseen.get_or_insert(index);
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

    fn surely_has(&self, need: &Prerequisite, events: &[BootEvent]) -> bool {
        let is_in_image = match need.thing {
            ResourceKind::Path => {
                is_among(&need.name, "/tmp /opt /mnt /srv /home /root /var/log /usr/local/bin")
                    || is_among(&need.name, "/opt/aws /opt/aws/bin") && self.image.is_stock && self.image.has_tools()
            }
            _ => need.name == "root" || need.name == "ec2-user" && self.image.system.is_some_and(System::is_amazon),
        };
        let maker = self.made.get(&(need.thing, need.name.clone())).or_else(|| self.parents.get(&need.name));
        !self.has_removed && (is_in_image || maker.is_some_and(|maker| events[*maker].when == When::Always))
    }

    /// The boot may create a name of another system, and so may code that it downloads.
    fn replacement_for(&self, need: &Prerequisite) -> Option<&'static str> {
        let meant = foreign::replacement(need.thing, &need.name, &self.image)?;
        let is_made =
            |name: &str| self.made.contains_key(&(need.thing, name.to_owned())) || self.parents.contains_key(name);
        let may_be_made = |name: &str| is_made(name) || self.may_be_made.contains_key(name);
        let is_own = match need.thing {
            ResourceKind::Path => ancestors(&need.name).filter(|above| above.matches('/').count() > 1).any(may_be_made),
            _ if foreign::is_only_a_package(&need.name) => is_made(&need.name),
            _ => may_be_made(&need.name),
        };
        let has_other_software = self.first_unseen.is_some_and(|first| first > 0) || self.has_package_file;
        (!(is_own || has_other_software && foreign::has_other_installer(&need.name))).then_some(meant)
    }

    /// Whether it exists by now, or well might.
    fn may_have(&self, need: &Prerequisite) -> bool {
        let name = need.name.as_str();
        let software = Software::bringing(need.thing, name);
        let is_in_tree =
            || ancestors(name).chain(["/", file_name(name)]).any(|above| self.may_be_made.contains_key(above));
        (need.thing == ResourceKind::Program && software.is_none())
            || (is_usual(need.thing, name) && software.is_none())
            || self.made.contains_key(&(need.thing, need.name.clone()))
            || software.is_some_and(|software| {
                software.signs().any(|sign| self.installed.contains_key(sign))
                    && (need.thing != ResourceKind::Path || need.using != Use::Execute)
            })
            || if need.thing == ResourceKind::Path {
                self.parents.contains_key(name) || is_in_tree()
            } else {
                self.may_be_made.contains_key(name)
            }
    }

    fn maker_of(&self, need: &Prerequisite) -> Option<usize> {
        let name = need.name.as_str();
        let software = Software::bringing(need.thing, name);
        if software.is_some_and(|software| !software.is_lacking_on(&self.image)) {
            return None;
        }
        let by_package =
            software.and_then(|software| software.signs().filter_map(|sign| self.installed.get(sign)).min());
        let made = self.made.get(&(need.thing, need.name.clone()));
        made.or(by_package)
            .or_else(|| self.parents.get(name).filter(|_| need.thing == ResourceKind::Path && !is_of_the_system(name)))
            .copied()
    }

    /// A later step may only replace what a package or an unseen script made before.
    fn is_in_doubt(&self, need: &Prerequisite, index: usize) -> bool {
        let is_made_by_name = self.made.contains_key(&(need.thing, need.name.clone()));
        // The start of a boot without user data is not known, but metadata that makes a thing does not expect it there.
        let is_after_unseen = is_before(self.first_unseen.filter(|first| *first > 0), index);
        match need.thing {
            ResourceKind::Path if is_of_the_system(&need.name) && is_made_by_name => {
                is_before(self.first_package, index) && need.using != Use::Execute
                    || matches!(need.using, Use::Plain | Use::Input) && !need.name.ends_with(".sh")
            }
            _ => is_after_unseen && !is_made_by_name,
        }
    }

    fn missing(&self, need: &Prerequisite, index: usize) -> Option<GapCause> {
        let (name, image) = (need.name.as_str(), self.image);
        if is_before(self.first_unseen, index) {
            return None;
        }
        if let Some(software) = Software::bringing(need.thing, name) {
            let is_installed = software.signs().any(|sign| is_before(self.installed.get(sign).copied(), index));
            let may_be_dependency = need.thing == ResourceKind::Program
                && is_among(name, "git unzip jq java pip pip3 crontab wget gcc gem ruby")
                && is_before(self.first_unknown_package, index);
            let is_missing = image.is_stock && software.is_lacking_on(&image) && !is_installed && !may_be_dependency;
            return is_missing.then(|| GapCause::Missing(software.signs().next()));
        }
        let is_plain_image = image.is_stock && !is_before(self.first_unknown_package, index);
        let is_missing = match need.thing {
            ResourceKind::User | ResourceKind::Group => is_plain_image && Software::signs_in(name).next().is_none(),
            ResourceKind::Path => {
                let below_logs = name.strip_prefix("/var/log/").filter(|_| need.using == Use::Directory);
                let log = below_logs.and_then(|rest| rest.split('/').next());
                let is_own_log =
                    log.is_some_and(|log| !is_among(log, LOG_DIRECTORIES) && Software::signs_in(log).next().is_none());
                let is_of_amazon =
                    name == AMAZON_DIRECTORY && image.is_stock && !image.system.is_some_and(System::is_amazon);
                is_of_amazon
                    || is_plain_image && is_own_log
                    || name.starts_with("/tmp/") && !is_before(self.first_unknown_package, index)
                    || is_plain_image
                        && !is_of_the_system(name)
                        && (!name.starts_with("/usr/") || name.ends_with(".sh"))
            }
            ResourceKind::Unit => {
                let directories =
                    ["/etc/systemd/system", "/lib/systemd/system", "/usr/lib/systemd/system", "/etc/init.d"];
                let mut above = directories.into_iter().flat_map(ancestors).chain(["/"]);
                let may_be_copied = above.any(|directory| is_before(self.may_be_made.get(directory).copied(), index));
                is_plain_image
                    && !may_be_copied
                    && !image.is_for_containers()
                    && Software::signs_in(name).next().is_none()
            }
            ResourceKind::Program => false,
        };
        is_missing.then_some(GapCause::Missing(None))
    }
}

fn describe(event: &BootEvent) -> String {
    match (event.step, event.run()) {
        (Some(step), _) => step.place.path.to_string(),
        (None, Some(run)) => format!("{} in user data", readable(run.program())),
        (None, None) => "cloud-config".to_owned(),
    }
}
