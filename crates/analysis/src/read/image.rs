//! What a template tells about the image that an instance starts from.

use super::words::NameWords;
use super::{Stack, System, Systems, launch_data};
use cfn_boot_template::{Entry, Node};

#[derive(Debug, Clone, Copy, Default)]
pub struct Image {
    pub system: Option<System>,
    /// The major release of Ubuntu, Debian or RHEL.
    pub release: Option<u32>,
    /// What the system was inferred from, if the image's name does not show it.
    pub clue: Option<&'static str>,
    pub architecture: Option<Architecture>,
    /// The vendor's own image, so that nothing was added to it.
    pub is_stock: bool,
    /// A mapping has it for many regions, as it would for a public image.
    pub is_mapped: bool,
    pub edition: Edition,
    /// The name of a system that runs no shell script from user data.
    pub without_shell: Option<&'static str>,
    /// It is registered for IMDSv2 only.
    pub requires_tokens: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Edition {
    #[default]
    Standard,
    Minimal,
    Ecs,
    Eks,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Architecture {
    X86,
    Arm,
}

const STOCK_PATHS: [&str; 7] = [
    "/aws/service/ami-amazon-linux-latest/",
    "/aws/service/canonical/ubuntu/server",
    "/aws/service/canonical/ubuntu/pro-server",
    "/aws/service/canonical/ubuntu/eks",
    "/aws/service/debian/release/",
    "/aws/service/suse/sles/",
    "/aws/service/ecs/optimized-ami/",
];
/// Words for an image that has more than the distribution put in it.
const CUSTOM_SIGNS: &str =
    "custom customized golden baked prebaked packer marketplace bitnami learning deeplearning dlami byol payg";
const MANY_REGIONS: usize = 4;

impl Edition {
    fn named_in(text: &str) -> Self {
        let words = NameWords::of(text);
        let editions = [("ecs ecsoptimized", Self::Ecs), ("eks eksoptimized", Self::Eks), ("minimal", Self::Minimal)];
        editions.into_iter().find(|(names, _)| words.has(names)).map_or(Self::Standard, |(_, edition)| edition)
    }
}

impl Architecture {
    /// `None` if the text names neither, or both.
    pub fn named_in(text: &str) -> Option<Self> {
        let has = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
        match (has(&["x86_64", "amd64", "-x64"]), has(&["arm64", "aarch64"])) {
            (true, false) => Some(Self::X86),
            (false, true) => Some(Self::Arm),
            _ => None,
        }
    }

    /// Graviton types have a g after their generation, as in t4g.micro and c7gn.large.
    pub fn of_instance_type(name: &str) -> Option<Self> {
        let (family, _) = name.split_once('.').filter(|_| !name.starts_with(['<', '{']) && !name.starts_with("mac"))?;
        let (_, features) = family.split_once(|c: char| c.is_ascii_digit())?;
        Some(if family == "a1" || features.starts_with('g') || family.contains("-gb") { Self::Arm } else { Self::X86 })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::X86 => "x86_64",
            Self::Arm => "arm64",
        }
    }
}

impl Image {
    /// The path of a public parameter says most. Next come the names of the parameter, the mapping and its keys, and
    /// last the description of a template that has only one image.
    pub fn of(owner: &Entry, stack: &Stack) -> Self {
        let Some(written) = launch_data(owner).and_then(|data| data.get("ImageId")) else { return Self::default() };
        let names: Vec<_> = written.scalars().into_iter().filter_map(Node::text).collect();
        let parameters = || names.iter().filter_map(|name| stack.document.parameter(name));
        let resolved = stack.document.value(written);
        let resolved = resolved.as_ref().and_then(Node::text).unwrap_or_default();
        let chosen = super::named_in(resolved).filter_map(|name| stack.document.parameter(name)?.get_text("Default"));
        if let Some(path) = chosen.chain([resolved]).find(|text| text.contains("/aws/service/")) {
            return Self::of_public_parameter(path);
        }
        if parameters().any(|parameter| parameter.get("AllowedValues").is_some_and(is_mixed)) {
            return Self::default();
        }
        let described =
            parameters().flat_map(|parameter| ["Default", "Description"].map(|key| parameter.get_text(key))).flatten();
        let named = names.iter().copied().chain(described).collect::<Vec<_>>().join("|");
        let root = &stack.document.root;
        let description = root.get_text("Description").filter(|_| stack.has_one_image).unwrap_or_default();
        let text = format!("{named}|{description}");
        let is_of_regions =
            |name: &&str| root.at(&["Mappings", name]).is_some_and(|map| map.entries().len() >= MANY_REGIONS);
        let is_mapped = names.iter().any(is_of_regions) && !NameWords::of(&text).has(CUSTOM_SIGNS);
        // The names in a branch that is not taken would mislead.
        let by_name = System::named_in(&named).filter(|_| written.find("Fn::If").is_none());
        let system = by_name.or_else(|| System::named_in(description).filter(|_| is_mapped));
        Self {
            system,
            release: system.and_then(|system| system.release_in(&text)),
            is_stock: is_mapped && system.is_some(),
            is_mapped,
            edition: Edition::named_in(&names.join(" ")),
            ..Self::default()
        }
    }

    fn of_public_parameter(path: &str) -> Self {
        let has = |signs: &[&str]| signs.iter().any(|sign| path.contains(sign));
        let system = System::named_in(path);
        Self {
            system,
            release: system.and_then(|system| system.release_in(path)),
            architecture: Architecture::named_in(path),
            is_stock: has(&STOCK_PATHS),
            without_shell: has(&["/ami-windows-"])
                .then_some("Windows")
                .or(has(&["/bottlerocket/"]).then_some("Bottlerocket")),
            edition: Edition::named_in(path),
            requires_tokens: has(&["al2023", "amazon-linux-2023", "al2027", "/24.04/", "/noble/"]),
            ..Self::default()
        }
    }

    pub fn is_one_of(&self, systems: Systems) -> bool {
        let Some(own) = self.system else { return matches!(systems, Systems::All) };
        match systems {
            Systems::All => true,
            Systems::Apt => own.uses_apt(),
            Systems::Yum => !own.uses_apt() && own != System::Suse,
            Systems::Rpm => !own.uses_apt(),
            Systems::Amazon => own.is_amazon(),
            Systems::From(system, first) => own == system && self.release.unwrap_or(0) >= first,
            Systems::Release(system, release) => own == system && self.release == Some(release),
            Systems::AmazonWithDnf => matches!(own, System::AmazonLinux2023 | System::AmazonLinux2027),
        }
    }

    /// Whether it comes with AWS's cfn-init and cfn-signal.
    pub fn has_tools(&self) -> bool {
        self.is_one_of(Systems::Amazon) && !matches!(self.edition, Edition::Ecs | Edition::Minimal)
    }

    pub fn is_for_containers(&self) -> bool {
        matches!(self.edition, Edition::Ecs | Edition::Eks)
    }
}

/// For a message.
impl std::fmt::Display for Image {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.system.map(System::name), self.clue) {
            (None, _) => f.write_str("the image"),
            (Some(name), Some(clue)) => write!(f, "the image ({name}, since the boot uses {clue})"),
            (Some(name), None) => match self.release.filter(|_| self.is_one_of(Systems::Apt)) {
                Some(release) => write!(f, "{name} {release}"),
                None => f.write_str(name),
            },
        }
    }
}

fn is_mixed(choices: &Node) -> bool {
    let mut systems = choices.children().filter_map(Node::text).map(System::named_in);
    systems.next().is_some_and(|first| systems.any(|other| other != first))
}
