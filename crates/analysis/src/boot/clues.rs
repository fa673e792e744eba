//! Infers the system from what a boot uses, when the name of its image does not show it.

use super::Boot;
use crate::read::{Image, System, WrittenStep, is_among};

pub fn image_of(boot: &Boot) -> Image {
    let named = boot.image;
    if named.system.is_some_and(|system| system != System::AmazonLinux) {
        return named;
    }
    let sure = || boot.events.iter().filter(|event| event.is_unconditional());
    let installations: Vec<_> = sure().filter_map(|event| event.installation()).collect();
    let by_yum = |package| {
        installations.iter().any(|each| is_among(each.manager, "yum dnf") && each.packages.contains(&package))
    };
    let has_manager = |names| installations.iter().any(|each| is_among(each.manager, names));
    let runs = |program| sure().any(|event| event.run().is_some_and(|run| run.program() == program));
    // The first Amazon Linux had Upstart, which ran the SSM agent and which cfn-init could not manage.
    let mut services = boot.steps().filter_map(WrittenStep::service);
    let has_systemd = runs("systemctl") || services.any(|unit| is_among(&unit.name, "amazon-ssm-agent awslogsd"));
    let has_tools = || {
        named.is_mapped
            && boot.calls().any(|(run, _)| run.words[0].text.starts_with("/opt/aws/bin/"))
            && !boot.mentions(&["cfn-boot"])
    };
    let first_manager =
        installations.iter().map(|each| each.manager).find(|name| is_among(name, "yum dnf apt apt-get"));
    let uses_yum = runs("yum") || runs("dnf") || has_manager("yum dnf");
    let uses_apt = runs("apt") || runs("apt-get") || has_manager("apt");
    let (system, clue) = match first_manager {
        _ if runs("amazon-linux-extras") => (System::AmazonLinux2, "amazon-linux-extras"),
        _ if by_yum("awslogs") && has_systemd => (System::AmazonLinux2, "awslogs and systemd"),
        _ if named.system.is_some() => return named,
        _ if by_yum("aws-cfn-bootstrap") => (System::AmazonLinux, "the package aws-cfn-bootstrap"),
        _ if has_tools() => (System::AmazonLinux, "the tools in /opt/aws/bin"),
        // A script for several systems may just try both.
        _ if uses_yum && uses_apt => return named,
        Some("yum" | "dnf") => (System::WithYum, "yum"),
        Some(_) => (System::WithApt, "apt"),
        None => return named,
    };
    // A boot that installs its own software does not expect the image to have it.
    let is_stock = named.is_stock || (named.is_mapped && system.is_amazon() && first_manager.is_some());
    Image { system: Some(system), clue: Some(clue), is_stock, ..named }
}
