//! Accounts, services, programs and directories that belong to another distribution or release.

use super::{Absence, ResourceKind};
use crate::read::{Image, System, Systems, is_among};

const ACCOUNTS: &[Absence] = &[
    ("ec2-user centos", Systems::From(System::Ubuntu, 0), "ubuntu"),
    ("ec2-user centos ubuntu", Systems::From(System::Debian, 0), "admin"),
    ("ec2-user centos", Systems::Apt, "the image's own user"),
    ("ubuntu", Systems::Rpm, "ec2-user"),
    ("centos", Systems::Amazon, "ec2-user"),
    ("apache apache2 httpd", Systems::Apt, "www-data"),
    ("www-data apache2 httpd", Systems::Yum, "apache or nginx"),
    ("wheel", Systems::Apt, "sudo"),
    ("sudo", Systems::Yum, "wheel"),
    ("nogroup", Systems::Yum, "nobody"),
];
const UNITS: &[Absence] = &[
    ("httpd apache", Systems::Apt, "apache2"),
    ("apache2 apache httpd24", Systems::Amazon, "httpd"),
    ("apache2 apache", Systems::Yum, "httpd"),
    ("crond", Systems::Apt, "cron"),
    ("cron", Systems::Yum, "crond"),
    ("ssh openssh openssh-server", Systems::Yum, "sshd"),
    ("sshd", Systems::Release(System::Ubuntu, 24), "ssh"),
    ("chrony", Systems::Yum, "chronyd"),
    ("networking", Systems::Yum, "the system's own network service"),
    ("redis-server", Systems::Yum, "redis"),
    ("awslogs", Systems::From(System::AmazonLinux2, 0), "awslogsd"),
    ("awslogs awslogsd", Systems::AmazonWithDnf, "amazon-cloudwatch-agent"),
    ("amazon-ssm-agent", Systems::From(System::Ubuntu, 18), "snap.amazon-ssm-agent.amazon-ssm-agent"),
    ("ssm ssm-agent amazon-ssm aws-ssm-agent", Systems::All, "amazon-ssm-agent"),
    ("cloudwatch cloudwatch-agent amazon-cloudwatch cwagent", Systems::All, "amazon-cloudwatch-agent"),
    ("dockerd docker-ce", Systems::All, "docker"),
    ("mariadb-server", Systems::All, "mariadb"),
    ("mysql-server", Systems::All, "mysqld or mysql"),
];
const PROGRAMS: &[Absence] = &[
    ("a2enmod a2dismod a2ensite a2dissite a2enconf apache2ctl", Systems::Yum, "the files in /etc/httpd"),
    ("ufw", Systems::Amazon, "security groups"),
    ("easy_install easy_install3", Systems::From(System::Ubuntu, 18), "pip3"),
    ("easy_install easy_install3", Systems::From(System::Debian, 10), "pip3"),
    ("easy_install easy_install3", Systems::From(System::RedHat, 9), "pip3"),
    ("easy_install python2 python2.7 pip2", Systems::AmazonWithDnf, "python3 and pip3"),
    ("python2 python2.7 pip2", Systems::From(System::RedHat, 9), "python3 and pip3"),
    ("initctl", Systems::From(System::AmazonLinux2, 0), "systemctl"),
    ("initctl", Systems::AmazonWithDnf, "systemctl"),
    ("systemctl", Systems::From(System::AmazonLinux1, 0), "service and chkconfig"),
];
const DIRECTORIES: &[Absence] = &[
    ("/etc/apache2 /var/log/apache2", Systems::Yum, "httpd in place of apache2"),
    ("/etc/httpd /var/log/httpd", Systems::Apt, "apache2 in place of httpd"),
    ("/etc/php", Systems::Yum, "/etc/php.ini and /etc/php.d"),
    ("/etc/php.ini /etc/php.d", Systems::Apt, "the files in /etc/php"),
    ("/etc/sshd_config /etc/sshd", Systems::All, "/etc/ssh/sshd_config"),
    ("/etc/apt", Systems::Rpm, "/etc/yum.repos.d"),
    ("/etc/yum.repos.d", Systems::Apt, "/etc/apt/sources.list.d"),
    ("/home/ubuntu", Systems::Rpm, "/home/ec2-user"),
    ("/home/ec2-user", Systems::Apt, "the home directory of the image's own user"),
];

/// What to use in place of a name that the image does not have.
pub fn replacement(thing: ResourceKind, name: &str, image: &Image) -> Option<&'static str> {
    let rows = match thing {
        ResourceKind::User | ResourceKind::Group => ACCOUNTS,
        ResourceKind::Unit => UNITS,
        ResourceKind::Program => PROGRAMS,
        ResourceKind::Path => DIRECTORIES,
    };
    let is_listed = |names: &str| match thing {
        ResourceKind::Path => names.split(' ').any(|directory| std::path::Path::new(name).starts_with(directory)),
        _ => is_among(name, names),
    };
    rows.iter().find(|(names, systems, _)| image.is_one_of(*systems) && is_listed(names)).map(|(.., meant)| *meant)
}

/// The package of this name has no service or account of the same name, on the systems that are listed for it.
pub fn is_only_a_package(name: &str) -> bool {
    is_among(name, "awslogs mariadb-server mysql-server docker-ce httpd httpd24 apache2 cloudwatch")
}

/// AWS also offers these as a download, which names the service differently.
pub fn has_other_installer(name: &str) -> bool {
    is_among(name, "awslogs amazon-ssm-agent")
}
