//! Which official container image is closest to the AMI that a template names.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use cfn_boot_agent::host::root;
use cfn_boot_analysis::read::{Image, Stack, System, launch_data};
use cfn_boot_template::{Document, Entry};

#[derive(Debug, Clone, Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Suggestion {
    system: String,
    release: Option<u32>,
    reference: String,
}

impl Suggestion {
    /// A resource that names no AMI, such as a group, takes the one that the rest of the template agrees on.
    pub fn of(template: &Document, resource: &str) -> Option<Self> {
        let has_image = |each: &&Entry| launch_data(each).is_some_and(|data| data.get("ImageId").is_some());
        let (own, stack) = (template.resource(resource).filter(has_image), Stack::new(template, Vec::new()));
        let owners = template.resources().iter().filter(has_image);
        let images =
            owners.filter(|each| own.is_none_or(|own| own.key == each.key)).map(|each| Image::of(each, &stack));
        let mut all: BTreeSet<_> = images.map(|image| Self::new(image.system?, image.release)).collect();
        all.pop_first().flatten().filter(|_| all.is_empty())
    }

    fn new(system: System, release: Option<u32>) -> Option<Self> {
        let tag = |suffix| release.map_or("latest".to_owned(), |release| format!("{release}{suffix}"));
        let reference = match system {
            System::AmazonLinux1 => "public.ecr.aws/amazonlinux/amazonlinux:1".to_owned(),
            System::AmazonLinux2027 => "public.ecr.aws/amazonlinux/amazonlinux:2027".to_owned(),
            System::AmazonLinux2 => "public.ecr.aws/amazonlinux/amazonlinux:2".to_owned(),
            System::AmazonLinux2023 | System::AmazonLinux => "public.ecr.aws/amazonlinux/amazonlinux:2023".to_owned(),
            System::Ubuntu => format!("public.ecr.aws/docker/library/ubuntu:{}", tag(".04")),
            System::Debian => format!("public.ecr.aws/docker/library/debian:{}", tag("")),
            System::RedHat => format!("registry.access.redhat.com/ubi{}/ubi-init", release.unwrap_or(9).max(7)),
            System::Suse => "registry.suse.com/bci/bci-base".to_owned(),
            System::WithApt | System::WithYum => return None,
        };
        Some(Self { system: system.name().to_owned(), release, reference })
    }

    /// `None` if `root` holds that system already.
    pub fn note(&self, root: &Path) -> Option<String> {
        let text = std::fs::read_to_string(root::resolve(root, "/etc/os-release".as_ref())).unwrap_or_default();
        let field = |key| text.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default().trim_matches('"');
        let name = format!("{}|{} {}", field("PRETTY_NAME="), field("ID="), field("VERSION_ID="));
        let is_same = System::named_in(&name).is_some_and(|system| {
            (system.name() == self.system || (system.is_amazon() && self.system == System::AmazonLinux.name()))
                && self.release.is_none_or(|release| system.release_in(&name) == Some(release))
        });
        let release = self.release.map(|release| format!(" {release}")).unwrap_or_default();
        let advice = format!("For a closer match, pass --image {}", self.reference);
        (!is_same).then(|| {
            format!("The template boots {}{release}, and the sandbox has another system. {advice}", self.system)
        })
    }
}
