//! The names that packages have, and do not have, in each distribution's own repositories.

use super::Absence;
use crate::read::{Image, System, Systems, is_among};

const AL2: Systems = Systems::From(System::AmazonLinux2, 0);
const AL2023: Systems = Systems::From(System::AmazonLinux2023, 0);
const PYTHON_2: &str = "python-pip python-setuptools python-dev python-devel python2-pip";
const AWS_AGENTS: &str = "amazon-cloudwatch-agent amazon-ssm-agent amazon-efs-utils awslogs";
const FROM_AWS: &str = "the package that AWS offers for download";
const ARCHIVE: &str = "its archive, with pip, or cfn-boot";

/// No usual repository of the system has these. `*` at one end of a name matches any text.
const NOWHERE: &[Absence] = &[
    ("httpd httpd24 apache", Systems::Apt, "apache2"),
    ("openssl-devel", Systems::Apt, "libssl-dev"),
    ("*-devel", Systems::Apt, "the name that ends in -dev"),
    ("mod_*", Systems::Apt, "apache2, or a package libapache2-mod-NAME"),
    ("nfs-utils", Systems::Apt, "nfs-common"),
    ("gcc-c++", Systems::Apt, "g++"),
    ("cronie", Systems::Apt, "cron"),
    ("bind-utils", Systems::Apt, "dnsutils"),
    ("epel-release", Systems::Apt, "the packages of the system"),
    ("aws-cfn-bootstrap", Systems::Apt, ARCHIVE),
    ("aws-cfn-bootstrap", Systems::From(System::RedHat, 0), ARCHIVE),
    ("apache2 apache", Systems::Yum, "httpd"),
    ("apache2-utils", Systems::Yum, "httpd-tools"),
    ("libapache2-*", Systems::Yum, "a package mod_NAME"),
    ("libssl-dev", Systems::Yum, "openssl-devel"),
    ("python3-dev python-dev libffi-dev libpq-dev zlib1g-dev ruby-dev", Systems::Yum, "the name that ends in -devel"),
    ("build-essential", Systems::Yum, "gcc, gcc-c++ and make"),
    ("docker.io", Systems::Yum, "docker"),
    ("nfs-common", Systems::Yum, "nfs-utils"),
    ("cron", Systems::Yum, "cronie"),
    ("python3-venv", Systems::Yum, "python3, which has venv"),
    ("redis-server", Systems::Yum, "redis"),
    ("mysql-client mariadb-client postgresql-client", Systems::Yum, "the name without -client"),
    ("openjdk-* default-jdk default-jre", Systems::Yum, "a package java-VERSION-NAME"),
    ("software-properties-common apt-transport-https", Systems::Yum, "yum's own tools"),
    ("cfn-bootstrap cfn-init aws-cfn-init", Systems::All, "aws-cfn-bootstrap"),
    ("cloudwatch-agent aws-cloudwatch-agent", Systems::All, "amazon-cloudwatch-agent"),
    ("efs-utils aws-efs-utils", Systems::Amazon, "amazon-efs-utils"),
    ("awslogsd", Systems::All, "awslogs"),
    ("pip3", Systems::Apt, "python3-pip"),
    ("pip3", AL2, "python3-pip"),
    ("epel-release amazon-linux-extras", Systems::AmazonWithDnf, "the packages of the system"),
];

/// A repository that the boot adds may have these.
const NOT_IN_OWN_REPOSITORIES: &[Absence] = &[
    ("mysql mariadb mysql5* mysql-community-client", AL2023, "mariadb105"),
    ("mysql-server mariadb-server mysql-community-server", AL2023, "mariadb105-server"),
    ("mysql-devel mariadb-devel", AL2023, "mariadb105-devel"),
    ("postgresql postgresql-server postgresql9*", AL2023, "postgresql15 or postgresql15-server"),
    ("httpd24 httpd24-*", AL2023, "httpd"),
    ("php5* php7*", AL2023, "php"),
    ("php-mysql", AL2023, "php-mysqlnd"),
    ("awslogs", AL2023, "amazon-cloudwatch-agent"),
    ("java-1.7.0-openjdk* java-1.8.0-openjdk* java-11-openjdk* java-17-openjdk*", AL2023, "java-17-amazon-corretto"),
    ("python2 python27* python2-* python34* python36* python37* python38*", AL2023, "python3"),
    // https://docs.aws.amazon.com/linux/al2027/ug/python.html
    (
        "python2* python3.9* python3.10* python3.11* python3.12* python3.13*",
        Systems::From(System::AmazonLinux2027, 0),
        "python3",
    ),
    ("nginx1", AL2023, "nginx"),
    ("redis", AL2023, "redis6"),
    ("tomcat tomcat7 tomcat8", AL2023, "tomcat9"),
    ("ntp", AL2023, "chrony"),
    ("yum-cron", AL2023, "dnf-automatic"),
    ("docker-ce", Systems::Amazon, "docker"),
    ("docker-compose docker-compose-plugin jenkins mongodb mongodb-org", Systems::Amazon, "its maker's repository"),
    ("httpd24 httpd24-*", AL2, "httpd"),
    ("mysql-server mysql5*", AL2, "mariadb-server"),
    ("php5* php7* php8*", AL2, "php, after amazon-linux-extras enable"),
    ("python27* python34* python36*", AL2, "python3"),
    (
        "nginx nginx1 collectd ansible epel-release redis tomcat8 tomcat9 java-11-openjdk* php-opcache python38 python3.8",
        AL2,
        "amazon-linux-extras to enable its topic first",
    ),
    ("nodejs npm certbot daemonize fail2ban supervisor openvpn s3fs-fuse", AL2, "EPEL, which has to be enabled first"),
    ("htop certbot fail2ban supervisor", Systems::From(System::RedHat, 0), "EPEL, which has to be enabled first"),
    (AWS_AGENTS, Systems::Apt, FROM_AWS),
    (AWS_AGENTS, Systems::From(System::RedHat, 0), FROM_AWS),
    ("docker-ce", Systems::Apt, "docker.io"),
    ("jenkins mongodb-org", Systems::Apt, "its maker's repository"),
    ("php5*", Systems::From(System::Ubuntu, 16), "php"),
    ("python-pip", Systems::From(System::Ubuntu, 20), "python3-pip"),
    ("python python-dev", Systems::From(System::Ubuntu, 22), "python3"),
    ("python2 python2.7", Systems::From(System::Ubuntu, 24), "python3"),
    (PYTHON_2, Systems::From(System::Ubuntu, 24), "the name that starts with python3"),
    // https://github.com/aws-deepracer-community/deepracer-for-cloud/issues/194
    ("awscli", Systems::Release(System::Ubuntu, 24), "snap install aws-cli --classic"),
    ("python-pip", Systems::From(System::Debian, 11), "python3-pip"),
    (PYTHON_2, Systems::From(System::Debian, 12), "the name that starts with python3"),
    ("mysql-server", Systems::From(System::Debian, 10), "mariadb-server"),
    ("python2 python2-* python27*", Systems::From(System::RedHat, 9), "python3"),
];

/// Debian's own packages that end as those of the RPM systems do.
const DEBIAN_DEVEL: &str = "mono-devel mono-tools-devel gambas3-devel gis-devel gnome-devel gnome-platform-devel gnustep-devel \
    gnustep-core-devel multimedia-devel squeekboard-devel";
/// Popular packages, whose misspellings are recognised.
const POPULAR: &str = "httpd nginx apache2 docker mariadb mariadb-server mysql-server postgresql python3 python3-pip \
    python3-venv nodejs awslogs aws-cfn-bootstrap amazon-cloudwatch-agent amazon-ssm-agent amazon-efs-utils epel-release \
    build-essential php-mysqlnd php-mbstring php-opcache haproxy memcached jenkins tomcat unzip";
/// Real packages that are one letter away from those.
const LOOK_ALIKES: &str = "thttpd python3-pipx lunzip gunzip wmdocker kdocker ipython3 bpython3 jython3 libmemcached \
    python3-pyip python3-pic python3-ipip python3-env python-pip python-venv";

/// What to use in place of a package that the image's repositories do not have.
pub fn replacement(package: &str, image: &Image, has_more_repositories: bool) -> Option<&'static str> {
    if package.contains('/')
        || package.ends_with(".rpm")
        || package.ends_with(".deb")
        || is_among(package, DEBIAN_DEVEL)
    {
        return None;
    }
    let is_listed = |names: &str| {
        names.split(' ').any(|name| match (name.strip_prefix('*'), name.strip_suffix('*')) {
            (Some(end), _) => package.ends_with(end),
            (_, Some(start)) => package.starts_with(start),
            _ => package == name,
        })
    };
    let mut rows = NOWHERE.iter().chain(if has_more_repositories { &[] } else { NOT_IN_OWN_REPOSITORIES });
    rows.find(|(names, systems, _)| image.is_one_of(*systems) && is_listed(names)).map(|(.., meant)| *meant)
}

/// The popular package that this one is, but for a letter that is lost, added or swapped. A changed letter or digit
/// often gives another real package.
pub fn meant_by(package: &str) -> Option<&'static str> {
    let letters = |text: &str| text.replace(|c: char| c.is_ascii_digit() || c == '.', "");
    let is_typo = |known: &&str| {
        known.len().abs_diff(package.len()) <= 1
            && strsim::osa_distance(package, known) == 1
            && strsim::hamming(package, known) != Ok(1)
            && letters(package) != letters(known)
    };
    POPULAR.split(' ').find(is_typo).filter(|_| !is_among(package, LOOK_ALIKES))
}

/// Whether a topic of Amazon Linux 2's extras, such as nginx1, may bring this package.
pub fn may_be_in_topic(package: &str, topic: &str) -> bool {
    let is_versioned_php =
        package.strip_prefix("php").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    !is_versioned_php && package.get(..3).is_some_and(|start| topic.contains(start))
}

/// Whether a word is surely no topic. Most topics end in a version.
pub fn is_no_topic(word: &str) -> bool {
    let name = word.split('=').next().unwrap_or(word);
    is_among(name, "epel-release httpd nodejs mysql mariadb php java postgresql tomcat docker-ce")
        || (name.starts_with("php")
            && !name.contains('<')
            && !is_among(name, "php7.1 php7.2 php7.3 php7.4 php8.0 php8.1 php8.2"))
}
