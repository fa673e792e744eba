//! What the vendors' images come with, by distribution and release. What no row says is unknown.

use crate::read::{Edition, Image, System, Systems, is_among};
use cfn_boot_template::Fact::{self, No, Unknown, Yes};

/// An edition or all of them, the systems, and whether their images have these. A name is that of a
/// [`Software`](super::software::Software), or of a trait below.
type Row = (Option<Edition>, Systems, Fact, &'static str);

/// The first network interface is named eth0, on every instance type.
pub const ETH0: &str = "eth0";
/// The same, on the instance types of the Nitro system.
pub const ETH0_ON_NITRO: &str = "eth0-on-nitro";
/// pip installs outside a virtual environment.
pub const SYSTEM_WIDE_PIP: &str = "system-wide-pip";

const AL2: Systems = Systems::From(System::AmazonLinux2, 0);
const AL2023: Systems = Systems::From(System::AmazonLinux2023, 0);
const AL2027: Systems = Systems::From(System::AmazonLinux2027, 0);
const UBUNTU: Systems = Systems::From(System::Ubuntu, 0);
const DEBIAN: Systems = Systems::From(System::Debian, 0);
const RED_HAT: Systems = Systems::From(System::RedHat, 0);
const ECS: Option<Edition> = Some(Edition::Ecs);
const MINIMAL: Option<Edition> = Some(Edition::Minimal);
const FOR_CONTAINERS: &str = "docker efs-utils jq unzip awscli iptables nfs-utils rsyslog make";

/// The first row that fits holds. A comment gives the source of the rows below it.
const ROWS: &[Row] = &[
    // https://github.com/aws/amazon-ecs-logs-collector/issues/10
    (ECS, Systems::From(System::AmazonLinux1, 0), No, "wget"),
    // What these images add changes from one build to the next.
    (ECS, Systems::All, Unknown, FOR_CONTAINERS),
    (Some(Edition::Eks), Systems::All, Unknown, FOR_CONTAINERS),
    // https://docs.aws.amazon.com/linux/al2023/ug/amzn2-al2023-minimal-ami.html
    (MINIMAL, Systems::Amazon, No, "wget unzip nfs-utils"),
    (MINIMAL, AL2, No, "awscli"),
    (MINIMAL, AL2023, No, "chkconfig"),
    (None, AL2, Yes, "cronie iptables rsyslog make python initscripts chkconfig"),
    // https://docs.aws.amazon.com/linux/al2027/ug/al2023-al2027-ami-container.html
    (None, Systems::AmazonWithDnf, Yes, "awscli jq unzip"),
    (None, Systems::AmazonWithDnf, No, "cronie git pip python java ruby iptables rsyslog make"),
    (None, AL2023, Yes, "wget nfs-utils initscripts chkconfig"),
    (None, AL2027, No, "wget nfs-utils initscripts chkconfig"),
    // https://github.com/amazonlinux/amazon-linux-2023/issues/111
    (None, AL2, Yes, "eth0 eth0-on-nitro"),
    (None, AL2023, No, "eth0 eth0-on-nitro"),
    // https://github.com/aws/amazon-vpc-cni-k8s/issues/171
    (None, Systems::From(System::Ubuntu, 18), No, ETH0_ON_NITRO),
    // https://github.com/FreePBX/sng_freepbx_debian_install/issues/3
    (None, Systems::Release(System::Debian, 12), No, "cronie"),
    // https://github.com/debops/debops/issues/2410
    (None, Systems::From(System::Debian, 12), No, SYSTEM_WIDE_PIP),
    // https://github.com/RT-Thread/env/issues/277
    (None, Systems::From(System::Ubuntu, 23), No, SYSTEM_WIDE_PIP),
    // https://github.com/Qubinode/qubinode-installer/issues/140, about a minimal installation of RHEL 7
    (None, RED_HAT, No, "wget unzip"),
    // https://docs.aws.amazon.com/efs/latest/ug/efs-mount-helper.html
    (None, Systems::All, No, "efs-utils"),
    // The rest is common knowledge, and was not checked against a list of the image's packages.
    (None, Systems::Amazon, No, "git"),
    (None, AL2, No, "java ruby jq"),
    (None, UBUNTU, No, "java ruby venv unzip awscli pip nfs-utils"),
    (None, Systems::From(System::Ubuntu, 16), No, "python"),
    (None, DEBIAN, No, "java ruby venv unzip pip"),
    (None, Systems::From(System::Debian, 11), No, "python"),
    (None, RED_HAT, No, "java ruby awscli pip"),
    (
        None,
        Systems::All,
        No,
        "httpd apache2 www nginx docker mariadb postgresql tomcat redis jenkins haproxy squid memcached gcc maven \
         docker-compose php nodejs awslogs amazon-cloudwatch-agent",
    ),
];

/// Whether the vendor's own image of this system has it. An image that was made from that one may have more.
pub fn vendor_has(name: &str, image: &Image) -> Fact {
    let fits = |(edition, systems, _, names): &&Row| {
        edition.is_none_or(|edition| edition == image.edition) && image.is_one_of(*systems) && is_among(name, names)
    };
    ROWS.iter().find(fits).map_or(Unknown, |(_, _, fact, _)| *fact)
}
