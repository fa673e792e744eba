//! Whether the machine has a thing: yes, no or unknown.

use super::{Inventory, ancestors, is_before, is_of_the_system};
use crate::boot::effects::{Prerequisite, Use};
use crate::boot::event::BootEvent;
use crate::boot::paths::parent;
use crate::boot::tool_paths::AMAZON_DIRECTORY;
use crate::known::software::{LOG_DIRECTORIES, SETTINGS_DIRECTORIES, Software, is_usual};
use crate::known::{ResourceKind, foreign};
use crate::read::{System, is_among};
use cfn_boot_template::Fact;
use cfn_boot_template::shell::{When, file_name};

impl Inventory<'_> {
    /// Whether it exists at the event with this index, which is the next one to be recorded.
    pub fn has(&self, need: &Prerequisite, index: usize, events: &[BootEvent]) -> Fact {
        let from_template = self.template_made(need, events);
        if from_template == Fact::Yes && !self.has_removed {
            return Fact::Yes;
        }
        let has = from_template.max(self.image_has(need)).max(self.hidden_code_made(need, index));
        if self.has_removed { has.min(Fact::Unknown) } else { has }
    }

    /// Whether a step or a command so far has made it, itself or by a well-known package.
    pub fn template_made(&self, need: &Prerequisite, events: &[BootEvent]) -> Fact {
        let (name, is_path) = (need.name.as_str(), need.thing == ResourceKind::Path);
        let maker = self.made.get(&(need.thing, need.name.clone())).or_else(|| self.parents.get(name));
        if let Some(maker) = maker {
            return if events[*maker].when == When::Always { Fact::Yes } else { Fact::Unknown };
        }
        let is_installed = Software::bringing(need.thing, name)
            .is_some_and(|software| software.signs().any(|sign| self.installed.contains_key(sign)));
        // User data starts in /, so a name with no directory may be at the top.
        let top = name.split('/').nth(1).unwrap_or_default();
        let is_in_tree = || {
            ancestors(name)
                .chain(["/", file_name(name), top])
                .any(|above| !above.is_empty() && self.may_be_made.contains_key(above))
        };
        let may_be_made = is_installed && !(is_path && need.using == Use::Execute)
            || if is_path { is_in_tree() } else { self.may_be_made.contains_key(name) };
        if may_be_made { Fact::Unknown } else { Fact::No }
    }

    /// Whether the image had it before the boot. Only a vendor's own image is known to lack anything outside /tmp.
    fn image_has(&self, need: &Prerequisite) -> Fact {
        let (name, image) = (need.name.as_str(), &self.image);
        let is_amazon = image.system.is_some_and(System::is_amazon);
        match need.thing {
            ResourceKind::Path if is_among(name, "/tmp /opt /mnt /srv /home /root /var/log /usr/local/bin") => {
                return Fact::Yes;
            }
            ResourceKind::Path if name.starts_with("/tmp/") => return Fact::No,
            ResourceKind::User | ResourceKind::Group if name == "root" || name == "ec2-user" && is_amazon => {
                return Fact::Yes;
            }
            _ if !image.is_stock => return Fact::Unknown,
            ResourceKind::Path if is_among(name, "/opt/aws /opt/aws/bin") && image.has_tools() => return Fact::Yes,
            _ => {}
        }
        if let Some(software) = Software::bringing(need.thing, name) {
            return software.is_from_vendor(image);
        }
        let is_own_name = |name| Software::signs_in(name).next().is_none();
        let is_own_below = |top, usual| {
            let first = name.strip_prefix(top).and_then(|rest: &str| rest.split('/').next());
            need.using == Use::Directory
                && first.is_some_and(|first| !first.contains('.') && !is_among(first, usual) && is_own_name(first))
        };
        let lacks = match need.thing {
            ResourceKind::User | ResourceKind::Group => is_own_name(name),
            ResourceKind::Unit => is_own_name(name) && !image.is_for_containers(),
            ResourceKind::Path => {
                name == AMAZON_DIRECTORY && !is_amazon
                    || is_own_below("/var/log/", LOG_DIRECTORIES)
                    || is_own_below("/etc/", SETTINGS_DIRECTORIES) && image.system != Some(System::Suse)
                    || !is_of_the_system(name) && (!name.starts_with("/usr/") || name.ends_with(".sh"))
            }
            ResourceKind::Program => false,
        };
        if lacks && !is_usual(need.thing, name) { Fact::No } else { Fact::Unknown }
    }

    /// Whether a downloaded script, an unknown program or an unknown package has made it. That is never known for sure.
    fn hidden_code_made(&self, need: &Prerequisite, index: usize) -> Fact {
        let may_come_with_package = match Software::bringing(need.thing, &need.name) {
            Some(software) => software.is_dependency,
            None => need.name != AMAZON_DIRECTORY,
        };
        let unit_directories = ["/etc/systemd/system", "/lib/systemd/system", "/usr/lib/systemd/system", "/etc/init.d"];
        let may_be_copied = need.thing == ResourceKind::Unit
            && Software::bringing(need.thing, &need.name).is_none()
            && unit_directories
                .into_iter()
                .flat_map(ancestors)
                .chain(["/"])
                .any(|above| self.may_be_made.contains_key(above));
        let may_be_made = self.has_unseen_between(0, index)
            || is_before(self.first_unknown_program, index)
            || is_before(self.first_own_install, index)
                && !matches!(need.thing, ResourceKind::User | ResourceKind::Group)
            || may_come_with_package && is_before(self.first_unknown_package, index)
            || may_be_copied;
        if may_be_made { Fact::Unknown } else { Fact::No }
    }

    /// Whether code that the template does not show runs in this range of events.
    pub fn has_unseen_between(&self, first: usize, end: usize) -> bool {
        self.unseen.range(first..).next().is_some_and(|index| *index < end)
    }

    /// The same from the start on. What ran before metadata that no user data applies does not count, since metadata
    /// that makes a thing does not expect it there.
    pub fn has_run_unseen(&self, index: usize) -> bool {
        self.has_unseen_between(1, index)
    }

    /// The boot may create a name of another system, and so may code that it downloads.
    pub fn replacement_for(&self, need: &Prerequisite) -> Option<&'static str> {
        let meant = foreign::replacement(need.thing, &need.name, &self.image)?;
        let is_made =
            |name: &str| self.made.contains_key(&(need.thing, name.to_owned())) || self.parents.contains_key(name);
        let may_be_made = |name: &str| is_made(name) || self.may_be_made.contains_key(name);
        let is_own = match need.thing {
            ResourceKind::Path => ancestors(&need.name).filter(|above| above.matches('/').count() > 1).any(may_be_made),
            _ if foreign::is_only_a_package(&need.name) => is_made(&need.name),
            _ => may_be_made(&need.name),
        };
        let has_other_software = self.has_run_unseen(usize::MAX) || self.has_package_file;
        (!(is_own || has_other_software && foreign::has_other_installer(&need.name))).then_some(meant)
    }

    /// The event after this one that makes it. A template that makes a thing does not expect the image to have it.
    pub fn later_maker(&self, need: &Prerequisite, index: usize) -> Option<usize> {
        let (name, is_path) = (need.name.as_str(), need.thing == ResourceKind::Path);
        let software = Software::bringing(need.thing, name);
        if software.is_some_and(|software| software.is_from_vendor(&self.image) != Fact::No) {
            return None;
        }
        let maker = match self.made.get(&(need.thing, need.name.clone())) {
            // A later step may only replace what a package made before.
            Some(_) if is_path && is_of_the_system(name) && self.may_be_of_package(need, index) => None,
            Some(maker) => Some(maker),
            None if self.has_run_unseen(index) => None,
            None => match software {
                Some(software) => software.signs().filter_map(|sign| self.installed.get(sign)).min(),
                // To put something below a directory says nothing about whether a product's image has that directory.
                None if is_path => self.parents.get(name).filter(|_| !is_of_the_system(name) && self.image.is_stock),
                // A server's package is named after its account and its service.
                None => self.package_stems.get(name),
            },
        };
        maker.copied().filter(|maker| *maker > index)
    }

    fn may_be_of_package(&self, need: &Prerequisite, index: usize) -> bool {
        is_before(self.first_package, index) && need.using != Use::Execute
            || matches!(need.using, Use::Plain | Use::Input) && !need.name.ends_with(".sh")
    }

    /// Whether it is a script in a directory that the boot has made and filled with its scripts, one by one.
    pub fn is_left_out(&self, need: &Prerequisite, index: usize, events: &[BootEvent]) -> bool {
        let directory = parent(&need.name);
        let is_own = |maker: &usize| !self.has_unseen_between(*maker, index) && !is_of_the_system(&need.name);
        let inside = self.made.range((ResourceKind::Path, format!("{directory}/"))..).take(50);
        let mut scripts = inside.filter(|((_, path), maker)| {
            parent(path) == directory && path.ends_with(".sh") && events[**maker].when == When::Always
        });
        need.name.ends_with(".sh")
            && need.using != Use::Mention
            && !is_usual(ResourceKind::Path, directory)
            && self
                .made
                .get(&(ResourceKind::Path, directory.to_owned()))
                .or(self.parents.get(directory))
                .is_some_and(is_own)
            && scripts.nth(1).is_some()
    }
}
