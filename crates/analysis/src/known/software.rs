//! What well-known packages bring, and what every image has.

use super::ResourceKind;
use crate::read::{Image, System, is_among};

pub struct Software {
    /// Parts of the names of packages that bring it.
    packages: &'static str,
    units: &'static str,
    programs: &'static str,
    accounts: &'static str,
    directories: &'static str,
    /// The only systems whose images lack it. Empty if all do.
    lacking_on: &'static [System],
    /// The images for ECS and EKS may have it.
    is_with_containers: bool,
}

const NOTHING: Software = Software {
    packages: "",
    units: "",
    programs: "",
    accounts: "",
    directories: "",
    lacking_on: &[],
    is_with_containers: false,
};
const AMAZON: &[System] = &[System::AmazonLinux, System::AmazonLinux2, System::AmazonLinux2023];
/// The first Amazon Linux had Java and Ruby.
const NEWER: &[System] =
    &[System::AmazonLinux2, System::AmazonLinux2023, System::Ubuntu, System::Debian, System::RedHat];
const DEBIAN: &[System] = &[System::Ubuntu, System::Debian];

const KNOWN: &[Software] = &[
    Software {
        packages: "httpd php mod_ lamp",
        units: "httpd",
        programs: "httpd",
        accounts: "apache",
        directories: "/etc/httpd",
        ..NOTHING
    },
    Software {
        packages: "apache2 php lamp wordpress",
        units: "apache2",
        programs: "a2enmod a2ensite a2dissite",
        directories: "/etc/apache2",
        ..NOTHING
    },
    Software { packages: "httpd apache2 nginx-common php mod_ lamp lighttpd", directories: "/var/www", ..NOTHING },
    Software { packages: "nginx", units: "nginx", programs: "nginx", ..NOTHING },
    Software { packages: "nginx php", accounts: "nginx", directories: "/etc/nginx /usr/share/nginx", ..NOTHING },
    Software {
        packages: "docker moby ecs podman",
        units: "docker",
        programs: "docker",
        accounts: "docker",
        is_with_containers: true,
        ..NOTHING
    },
    Software {
        packages: "mariadb mysql lamp percona",
        units: "mariadb mysqld mysql",
        programs: "mysql mysqladmin",
        accounts: "mysql",
        ..NOTHING
    },
    Software {
        packages: "postgres",
        units: "postgresql",
        programs: "psql postgresql-setup",
        accounts: "postgres",
        ..NOTHING
    },
    Software { packages: "tomcat", units: "tomcat tomcat8 tomcat9", accounts: "tomcat", ..NOTHING },
    Software {
        packages: "redis",
        units: "redis redis6 redis-server",
        programs: "redis-cli",
        accounts: "redis",
        ..NOTHING
    },
    Software { packages: "jenkins", units: "jenkins", accounts: "jenkins", ..NOTHING },
    Software { packages: "haproxy", units: "haproxy", accounts: "haproxy", ..NOTHING },
    Software { packages: "squid", units: "squid", accounts: "squid", ..NOTHING },
    Software { packages: "memcached", units: "memcached", accounts: "memcached memcache", ..NOTHING },
    // These bring no account or service.
    Software {
        packages: "cfn-bootstrap curl htop vim tree make python3 setuptools epel-release daemonize ca-certificates ssm-agent \
            -devel",
        ..NOTHING
    },
    Software { packages: "wget", programs: "wget", lacking_on: &[System::RedHat], ..NOTHING },
    Software { packages: "gcc Development development build-essential", programs: "gcc g++", ..NOTHING },
    Software { packages: "ruby", programs: "ruby gem", lacking_on: NEWER, ..NOTHING },
    Software { packages: "maven", programs: "mvn", ..NOTHING },
    Software { packages: "compose", programs: "docker-compose", ..NOTHING },
    Software { packages: "efs-utils", programs: "mount.efs", is_with_containers: true, ..NOTHING },
    Software { packages: "venv python3-full", programs: "ensurepip", lacking_on: DEBIAN, ..NOTHING },
    Software { packages: "php", units: "php-fpm", programs: "php", ..NOTHING },
    Software { packages: "node npm nvm", programs: "node npm npx", ..NOTHING },
    Software { packages: "java jdk jre corretto tomcat maven", programs: "java", lacking_on: NEWER, ..NOTHING },
    Software { packages: "awslogs", units: "awslogs awslogsd", ..NOTHING },
    Software {
        packages: "cloudwatch-agent",
        units: "amazon-cloudwatch-agent",
        programs: "amazon-cloudwatch-agent-ctl",
        ..NOTHING
    },
    Software { packages: "git Development development", programs: "git", lacking_on: AMAZON, ..NOTHING },
    Software {
        packages: "cronie",
        units: "crond",
        programs: "crontab",
        lacking_on: &[System::AmazonLinux2023],
        ..NOTHING
    },
    Software {
        packages: "jq",
        programs: "jq",
        is_with_containers: true,
        lacking_on: &[System::AmazonLinux2],
        ..NOTHING
    },
    Software {
        packages: "python-is python2 unversioned python-pip python-setuptools python-dev python-minimal",
        programs: "python",
        lacking_on: &[System::Ubuntu, System::Debian, System::AmazonLinux2023],
        ..NOTHING
    },
    Software {
        packages: "zip",
        programs: "unzip",
        is_with_containers: true,
        lacking_on: &[System::Ubuntu, System::Debian, System::RedHat],
        ..NOTHING
    },
    Software {
        packages: "awscli aws-cli",
        programs: "aws",
        is_with_containers: true,
        lacking_on: &[System::Ubuntu, System::RedHat],
        ..NOTHING
    },
    Software {
        packages: "pip venv",
        programs: "pip pip3",
        lacking_on: &[System::Ubuntu, System::Debian, System::AmazonLinux2023, System::RedHat],
        ..NOTHING
    },
];

const ACCOUNTS: &str = "root bin daemon adm sys lp sync mail man news uucp proxy games ftp operator nobody nogroup wheel sudo users \
    staff admin audio video tty disk kmem dialout cdrom floppy tape lock input kvm render plugdev netdev lxd dip shadow utmp list \
    irc backup www-data syslog sshd ssh chrony dbus postfix rpc crontab systemd-journal systemd-network ec2-user ubuntu centos \
    rocky fedora cloud-user ssm-user";
const UNITS: &str = "cfn-hup sshd ssh crond cron chronyd chrony rsyslog auditd amazon-ssm-agent postfix atd network networking \
    firewalld ufw iptables ecs nscd sssd ntpd ntp nfs nfsd rsyslogd rpcbind snapd \
    NetworkManager acpid apparmor autofs containerd dbus docker.socket ec2-instance-connect gssproxy ip6tables irqbalance \
    kdump kubelet multipathd netfs nfs-server nftables polkit rc-local rngd sendmail sysstat tuned udev unattended-upgrades";
const DIRECTORIES: &str = "/ /bin /boot /dev /etc /home /lib /media /mnt /opt /proc /root /run /sbin /srv /sys /tmp /usr /var \
    /var/log /var/lib /var/tmp /var/run /usr/local /usr/local/bin /usr/local/sbin /usr/local/src /usr/bin /usr/share /usr/src \
    /home/ec2-user /home/ubuntu /home/admin /home/centos /opt/aws";
/// Those in /var/log.
pub const LOG_DIRECTORIES: &str = "amazon apt audit aws chrony cloud-init containers ecs journal landscape pods private sa sssd \
    sysstat unattended-upgrades";

impl Software {
    pub fn bringing(thing: ResourceKind, name: &str) -> Option<&'static Self> {
        KNOWN.iter().find(|software| match thing {
            ResourceKind::User | ResourceKind::Group => is_among(name, software.accounts),
            ResourceKind::Unit => is_among(name, software.units),
            ResourceKind::Program => is_among(name, software.programs),
            ResourceKind::Path => software.directories.split_whitespace().any(|directory| {
                name.strip_prefix(directory).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            }),
        })
    }

    /// The parts of a package's name by which known software is recognised.
    pub fn signs_in(package: &str) -> impl Iterator<Item = &'static str> {
        KNOWN.iter().flat_map(Self::signs).filter(move |sign| package.contains(sign))
    }

    pub fn signs(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.packages.split(' ')
    }

    pub fn is_lacking_on(&self, image: &Image) -> bool {
        let is_listed = image.system.is_some_and(|system| self.lacking_on.contains(&system));
        (self.lacking_on.is_empty() || is_listed) && !(self.is_with_containers && image.is_for_containers())
    }
}

/// Whether images may have it, whatever the template does.
pub fn is_usual(thing: ResourceKind, name: &str) -> bool {
    let is_of_the_system =
        ["systemd-", "cloud-", "snap.", "apt-", "dnf-", "nfs-", "rpc-"].iter().any(|start| name.starts_with(start));
    is_among(name, usual(thing)) || (thing == ResourceKind::Unit && (is_of_the_system || name.contains('.')))
}

fn usual(thing: ResourceKind) -> &'static str {
    match thing {
        ResourceKind::User | ResourceKind::Group => ACCOUNTS,
        ResourceKind::Unit => UNITS,
        ResourceKind::Path => DIRECTORIES,
        ResourceKind::Program => "",
    }
}

/// The names that a typo may have been meant as.
pub fn well_known<'a>(thing: ResourceKind) -> impl Iterator<Item = &'a str> {
    let of_packages = KNOWN.iter().map(move |software| match thing {
        ResourceKind::User | ResourceKind::Group => software.accounts,
        ResourceKind::Unit => software.units,
        ResourceKind::Path | ResourceKind::Program => "",
    });
    of_packages.chain([usual(thing)]).flat_map(str::split_whitespace)
}
