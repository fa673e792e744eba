//! What well-known packages bring, and what every image has.

use super::{ResourceKind, images};
use crate::read::{Image, Systems, is_among};
use cfn_boot_template::Fact;

pub struct Software {
    /// By which `images` knows it.
    name: &'static str,
    /// Parts of the names of packages that bring it.
    packages: &'static str,
    units: &'static str,
    programs: &'static str,
    accounts: &'static str,
    directories: &'static str,
    /// Many other packages depend on it.
    pub is_dependency: bool,
}

const NOTHING: Software =
    Software { name: "", packages: "", units: "", programs: "", accounts: "", directories: "", is_dependency: false };

/// Software that only brings programs, and that other packages may depend on.
const fn tool(name: &'static str, packages: &'static str, programs: &'static str) -> Software {
    Software { name, packages, programs, is_dependency: true, ..NOTHING }
}

/// A server whose package, service and account have its name.
const fn server(name: &'static str) -> Software {
    Software { name, packages: name, units: name, accounts: name, ..NOTHING }
}

const KNOWN: &[Software] = &[
    Software {
        packages: "httpd php mod_ lamp",
        programs: "httpd",
        accounts: "apache",
        directories: "/etc/httpd",
        ..server("httpd")
    },
    Software {
        packages: "apache2 php lamp wordpress",
        programs: "a2enmod a2ensite a2dissite",
        accounts: "",
        directories: "/etc/apache2",
        ..server("apache2")
    },
    Software {
        name: "www",
        packages: "httpd apache2 nginx-common php mod_ lamp lighttpd",
        directories: "/var/www",
        ..NOTHING
    },
    Software { programs: "nginx", accounts: "", ..server("nginx") },
    Software { packages: "nginx php", units: "", directories: "/etc/nginx /usr/share/nginx", ..server("nginx") },
    Software { packages: "docker moby ecs podman", programs: "docker", ..server("docker") },
    Software {
        packages: "mariadb mysql lamp percona",
        units: "mariadb mysqld mysql",
        programs: "mysql mysqladmin",
        accounts: "mysql",
        ..server("mariadb")
    },
    Software { packages: "postgres", programs: "psql postgresql-setup", accounts: "postgres", ..server("postgresql") },
    Software { units: "tomcat tomcat8 tomcat9", ..server("tomcat") },
    Software { units: "redis redis6 redis-server", programs: "redis-cli", ..server("redis") },
    server("jenkins"),
    server("haproxy"),
    server("squid"),
    Software { accounts: "memcached memcache", ..server("memcached") },
    // These bring no account or service.
    Software {
        packages: "cfn-bootstrap curl htop vim tree python3 setuptools epel-release daemonize ca-certificates ssm-agent -devel",
        ..NOTHING
    },
    Software { name: "maven", packages: "maven", programs: "mvn", ..NOTHING },
    Software { name: "docker-compose", packages: "compose", programs: "docker-compose", ..NOTHING },
    Software { name: "efs-utils", packages: "efs-utils", programs: "mount.efs", ..NOTHING },
    Software { name: "venv", packages: "venv python3-full", programs: "ensurepip", ..NOTHING },
    Software { name: "php", packages: "php", units: "php-fpm", programs: "php", ..NOTHING },
    Software { name: "nodejs", packages: "node npm nvm", programs: "node npm npx", ..NOTHING },
    Software { name: "awslogs", packages: "awslogs", units: "awslogs awslogsd", ..NOTHING },
    Software {
        name: "amazon-cloudwatch-agent",
        packages: "cloudwatch-agent",
        units: "amazon-cloudwatch-agent",
        programs: "amazon-cloudwatch-agent-ctl",
        ..NOTHING
    },
    Software {
        name: "python",
        packages: "python-is python2 unversioned python-pip python-setuptools python-dev python-minimal",
        programs: "python",
        ..NOTHING
    },
    Software { name: "awscli", packages: "awscli aws-cli", programs: "aws", ..NOTHING },
    Software { units: "crond", ..tool("cronie", "cron", "crontab") },
    Software { units: "rsyslog", ..tool("rsyslog", "rsyslog", "rsyslogd") },
    tool("wget", "wget", "wget"),
    tool("gcc", "gcc Development development build-essential", "gcc g++"),
    tool("make", "make gcc Development development build-essential -devel", "make"),
    tool("ruby", "ruby", "ruby gem"),
    tool("java", "java jdk jre corretto tomcat maven", "java"),
    tool("git", "git Development development", "git"),
    tool("jq", "jq", "jq"),
    tool("unzip", "zip", "unzip"),
    tool("pip", "pip venv", "pip pip3"),
    tool("iptables", "iptables docker ecs", "iptables ip6tables iptables-save iptables-restore"),
    tool("nfs-utils", "nfs- efs-utils", "mount.nfs"),
    tool("initscripts", "initscripts", "service"),
    tool("chkconfig", "chkconfig initscripts", "chkconfig"),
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
/// Programs that install nothing and create nothing but what their arguments name, apart from those in `programs`.
pub const ORDINARY_PROGRAMS: &str = "[[ . source cd pushd popd pwd exec wait shift break continue declare readonly unset shopt \
    umask ulimit alias type hash kill pkill sh bash su runuser env tee touch mkdir rmdir mktemp dd fallocate truncate mkswap \
    swapon mount umount mkfs mkfs.ext4 mkfs.xfs lsblk blkid df du free file find awk cut tr sort uniq wc seq expr basename \
    dirname readlink base64 envsubst gzip gunzip gpg openssl sha256sum md5sum hostname hostnamectl timedatectl uname whoami \
    getent chpasswd addgroup gpasswd sysctl modprobe ip ping nc dig nslookup ps pgrep setenforce setsebool restorecon sync \
    ec2-metadata ec2metadata lsb_release apt-key add-apt-repository yum-config-manager amazon-linux-extras update-rc.d \
    alternatives update-alternatives debconf-set-selections nvm reboot shutdown";
/// Those in /var/log.
pub const LOG_DIRECTORIES: &str = "amazon apt audit aws chrony cloud-init containers ecs journal landscape pods private sa sssd \
    sysstat unattended-upgrades";
/// Those in /etc that some vendor's image has, or a package that it often gets. Names with a dot are left out.
pub const SETTINGS_DIRECTORIES: &str = "NetworkManager X11 acpi alternatives amazon apparmor apport apt audit authselect aws \
    bash_completion binfmt byobu ca-certificates cfn chrony cloud cni containerd containers cron crypto-policies dbus-1 \
    default dhcp dnf dpkg dracut ec2 ecs efs eks exports firewalld fonts fwupd gnupg groff grub gss gssproxy init \
    initramfs-tools iproute2 iscsi kdump kernel keyutils kubernetes landscape ldap libnl logcheck logrotate lvm mail mdadm \
    modules motd multipath needrestart netplan network networkd-dispatcher nftables ntp openldap opt pam perl pkcs11 pki pm \
    polkit-1 pollinate postfix ppp products profile rhsm rpm samba sasl2 scl security selinux skel ssh ssl sssd stunnel \
    sudoers sysconfig sysstat systemd terminfo tuned ubuntu-advantage udev udisks2 ufw update-manager update-notifier \
    vmware-tools xdg yum zypp";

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

    /// The package to install for it.
    pub fn package_on(&self, image: &Image) -> &'static str {
        match (self.name, image.is_one_of(Systems::Apt)) {
            ("cronie", true) => "cron",
            ("nfs-utils", true) => "nfs-common",
            ("www", true) => "apache2",
            ("www", false) => "httpd",
            ("efs-utils", _) => "amazon-efs-utils",
            ("pip", _) => "python3-pip",
            ("venv", _) => "python3-venv",
            (name, _) => name,
        }
    }

    pub fn is_from_vendor(&self, image: &Image) -> Fact {
        images::vendor_has(self.name, image)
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
