//! Finds what a name that does not exist may have been meant as.

use super::{GapCause, Inventory, is_before, is_of_the_system};
use crate::boot::effects::{Prerequisite, Use};
use crate::boot::paths::parent;
use crate::known::ResourceKind;
use crate::known::software::{Software, well_known};
use crate::read::is_among;
use cfn_boot_template::Fact;
use cfn_boot_template::shell::file_name;

impl Inventory<'_> {
    pub fn made_elsewhere(&self, need: &Prerequisite, index: usize) -> Option<GapCause> {
        let mut made =
            self.made.iter().filter(|((thing, _), maker)| *thing == ResourceKind::Path && **maker < index).take(2000);
        let is_it = |path: &str| path.starts_with('/') && path.ends_with(&need.name) && !parent(path).ends_with("bin");
        let found = made.find(|((_, path), _)| is_it(path)).map(|((_, path), _)| GapCause::Elsewhere(path.clone()));
        let mut downloaded =
            self.may_be_made.iter().filter(|(_, maker)| **maker < index).take(2000).map(|(name, _)| name);
        let similar = || downloaded.find(|name| is_typo(file_name(&need.name), name)).cloned().map(GapCause::Similar);
        let unused = || self.unused_script(need, index).map(GapCause::Similar);
        found.or_else(similar).or_else(unused).filter(|_| !is_before(self.first_cd, index))
    }

    /// A script that the boot has just fetched or written, and never uses, where it runs one that it does not have.
    fn unused_script(&self, need: &Prerequisite, index: usize) -> Option<String> {
        let made = self.made.iter().map(|((_, name), maker)| (name, maker));
        let is_it = |(name, maker): &(&String, &usize)| {
            name.ends_with(".sh")
                && parent(name).is_empty()
                && **maker < index
                && !self.used.contains(&(ResourceKind::Path, file_name(name).to_owned()))
        };
        let found = made.chain(&self.may_be_made).take(2000).find(is_it).map(|(name, _)| file_name(name).to_owned());
        found.filter(|_| need.name.ends_with(".sh") && !self.has_run_unseen(index))
    }

    /// A service that is written and never started.
    fn unused_unit(&self) -> Option<&str> {
        let is_unused = |name: &str| !self.used.contains(&(ResourceKind::Unit, name.to_owned()));
        self.units
            .iter()
            .take(2000)
            .find(|(name, file)| file.path.ends_with(".service") && is_unused(name))
            .map(|(name, _)| *name)
    }

    pub fn similar_to(&self, need: &Prerequisite, index: usize, exists: Fact) -> Option<String> {
        let name = need.name.as_str();
        if need.thing == ResourceKind::Program
            || Software::bringing(need.thing, name).is_some()
            || self.made.contains_key(&(need.thing, need.name.clone()))
        {
            return None;
        }
        let made = self.made.keys().filter(|(thing, _)| *thing == need.thing).map(|(_, name)| name.as_str());
        let parents = self.parents.keys().filter(|_| need.using == Use::Directory).map(String::as_str);
        let usual = well_known(need.thing).filter(|known| known.len() > 4 || *known == "root");
        let mut candidates = made.clone().chain(parents).take(2000).chain(usual);
        let is_script = need.thing == ResourceKind::Path
            && need.using != Use::Mention
            && (matches!(need.using, Use::Execute | Use::Input) || name.ends_with(".sh"))
            && !(parent(name).ends_with("bin") && !name.ends_with(".sh") && is_before(self.first_package, index));
        // Unseen code may have made it, unless the other one was made since, and for nothing.
        let is_meant = |other: &&str| {
            let key = (need.thing, (*other).to_owned());
            let is_fresh = |maker: &usize| *maker < index && !self.has_unseen_between(*maker, index);
            !self.has_run_unseen(index)
                || file_name(other) == file_name(name)
                    && !self.used.contains(&key)
                    && self.made.get(&key).is_some_and(is_fresh)
        };
        let adds_extension = |long: &str, short: &str| {
            long.rsplit_once('.').is_some_and(|(stem, extension)| stem == short && !extension.contains('/'))
        };
        let is_moved = |other: &&str| {
            (file_name(other) == file_name(name)
                && (name.ends_with(".sh") || need.using == Use::Input || !is_of_the_system(name)))
                || adds_extension(other, name)
                || adds_extension(name, other)
        };
        let is_renamed = |other: &&str| {
            need.using == Use::Input
                && !name.ends_with(".sh")
                && file_name(name).contains('.')
                && parent(other) == parent(name)
                && other.rsplit('.').next() == name.rsplit('.').next()
        };
        let has_ending = |other: &str| {
            need.thing == ResourceKind::Unit
                && name.strip_prefix(other).is_some_and(|rest| is_among(rest, "-server -service -daemon -svc"))
        };
        // `is_typo` leaves out names of two letters, which are too easily alike among paths and services.
        let is_cut_account = |other: &str| {
            matches!(need.thing, ResourceKind::User | ResourceKind::Group)
                && (name.len(), other.len()) == (2, 3)
                && is_typo(other, name)
        };
        let found = candidates
            .find(|other| is_typo(name, other) || has_ending(other) || is_cut_account(other))
            .or_else(|| {
                made.take(2000)
                    .filter(|_| is_script)
                    .find(|other| (is_moved(other) || is_renamed(other)) && is_meant(other))
            })
            .or_else(|| self.unused_unit().filter(|_| need.thing == ResourceKind::Unit && exists == Fact::No));
        found.map(str::to_owned)
    }
}

/// Names that differ only in digits are often both real.
fn is_typo(name: &str, other: &str) -> bool {
    let letters = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    let plain = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let differing =
        name.split('/').zip(other.split('/')).find(|(one, other)| one != other).map_or(0, |(part, _)| part.len());
    name.len().abs_diff(other.len()) <= 2
        && letters(name) != letters(other)
        && (plain(name) == plain(other) || (differing >= 3 && strsim::osa_distance(name, other) == 1))
}
