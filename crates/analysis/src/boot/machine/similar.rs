//! Finds what a name that does not exist may have been meant as.

use super::{GapCause, Inventory, is_before, is_of_the_system};
use crate::boot::effects::{Prerequisite, Use};
use crate::boot::paths::parent;
use crate::known::ResourceKind;
use crate::known::software::{Software, well_known};
use crate::read::is_among;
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
        found.or_else(similar).filter(|_| !is_before(self.first_cd, index))
    }

    pub fn similar_to(&self, need: &Prerequisite, index: usize) -> Option<String> {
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
            && !is_before(self.first_unseen.filter(|first| *first > 0), index);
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
        let found = candidates
            .find(|other| is_typo(name, other) || has_ending(other))
            .or_else(|| made.take(2000).filter(|_| is_script).find(|other| is_moved(other) || is_renamed(other)));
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
