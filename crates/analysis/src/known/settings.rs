//! The common keys in the settings of well-known programs. Only sshd's list is complete.

use crate::read::is_among;

pub struct SettingsReader {
    pub name: &'static str,
    /// How the paths of its files start.
    pub path: &'static str,
    pub keys: &'static str,
    pub ignores_case: bool,
}

const APACHE: &str = "Listen ServerName ServerAlias ServerAdmin ServerRoot DocumentRoot DirectoryIndex Directory VirtualHost \
    Location Options AllowOverride Require ErrorLog CustomLog LogLevel LoadModule IfModule Include IncludeOptional ProxyPass \
    ProxyPassReverse ProxyPreserveHost RewriteEngine RewriteRule RewriteCond SSLEngine SSLCertificateFile SSLCertificateKeyFile";
pub const READERS: [SettingsReader; 6] = [
    SettingsReader {
        name: "sshd",
        path: "/etc/ssh/sshd_config",
        keys: "AuthorizedKeysCommand AuthorizedKeysCommandUser AuthorizedKeysFile PasswordAuthentication PermitRootLogin \
            PubkeyAuthentication ClientAliveInterval ClientAliveCountMax AllowUsers AllowGroups AllowTcpForwarding \
            X11Forwarding MaxAuthTries TrustedUserCAKeys ListenAddress",
        ignores_case: true,
    },
    SettingsReader { name: "Apache", path: "/etc/httpd/conf", keys: APACHE, ignores_case: true },
    SettingsReader { name: "Apache", path: "/etc/apache2/sites-", keys: APACHE, ignores_case: true },
    SettingsReader {
        name: "nginx",
        path: "/etc/nginx/",
        keys: "listen server_name location proxy_pass proxy_set_header try_files upstream worker_processes access_log \
            worker_connections error_log ssl_certificate ssl_certificate_key client_max_body_size fastcgi_pass",
        ignores_case: false,
    },
    SettingsReader {
        name: "the ECS agent",
        path: "/etc/ecs/ecs.config",
        keys: "ECS_CLUSTER ECS_CONTAINER_STOP_TIMEOUT ECS_ENABLE_TASK_IAM_ROLE ECS_ENABLE_SPOT_INSTANCE_DRAINING ECS_LOGLEVEL \
            ECS_ENABLE_CONTAINER_METADATA ECS_AVAILABLE_LOGGING_DRIVERS ECS_INSTANCE_ATTRIBUTES",
        ignores_case: false,
    },
    SettingsReader {
        name: "the awslogs agent",
        path: "/etc/awslogs/",
        keys: "state_file log_group_name log_stream_name datetime_format initial_position buffer_duration region cwlogs",
        ignores_case: true,
    },
];
pub const CLOUDWATCH_AGENT: &str = "metrics metrics_collected append_dimensions aggregation_dimensions measurement namespace \
    metrics_collection_interval resources run_as_user logs_collected collect_list file_path log_group_name log_stream_name \
    timestamp_format retention_in_days force_flush_interval";
/// Keys, and the words that their value can start with, in lower case.
pub const CHOICES: [(&str, &str); 4] = [
    ("PasswordAuthentication PubkeyAuthentication X11Forwarding", "yes no true false"),
    ("PermitRootLogin", "yes no prohibit-password without-password forced-commands-only"),
    ("AllowOverride", "all none authconfig fileinfo indexes limit options nonfatal"),
    ("RewriteEngine ProxyPreserveHost", "on off"),
];

/// Files that already have lines, each with a word of those and with what their loss means.
pub const SHARED_FILES: [(&str, &str, &str); 4] = [
    ("/etc/fstab", "/", "the line for the root file system is lost"),
    ("/etc/sudoers", "root", "the other rules and /etc/sudoers.d are lost"),
    ("/etc/ssh/sshd_config", "Include", "the image's other settings are lost"),
    ("/etc/hosts", "localhost", "the line for localhost is lost"),
];
/// Every keyword of sshd_config(5), with those that sshd only warns about and those that distributions add.
const SSHD_KEYWORDS: &str = "AcceptEnv AddressFamily AFSTokenPassing AllowAgentForwarding AllowGroups AllowStreamLocalForwarding \
    AllowTcpForwarding AllowUsers AuthenticationMethods AuthorizedKeysCommand AuthorizedKeysCommandRunAs \
    AuthorizedKeysCommandUser AuthorizedKeysFile AuthorizedKeysFile2 AuthorizedPrincipalsCommand \
    AuthorizedPrincipalsCommandUser AuthorizedPrincipalsFile Banner CanonicalMatchUser CASignatureAlgorithms \
    ChallengeResponseAuthentication ChannelTimeout CheckMail ChrootDirectory Ciphers ClientAliveCountMax ClientAliveInterval \
    Compression DebianBanner DenyGroups DenyUsers DisableForwarding DSAAuthentication ExposeAuthenticationMethods \
    ExposeAuthInfo FingerprintHash ForceCommand GatewayPorts HostbasedAcceptedAlgorithms HostbasedAcceptedKeyTypes \
    HostbasedAuthentication HostbasedUsesNameFromPacketOnly HostCertificate HostDSAKey HostKey HostKeyAgent \
    HostKeyAlgorithms IgnoreRhosts IgnoreUserKnownHosts Include IPQoS KbdInteractiveAuthentication KeepAlive KexAlgorithms \
    KeyRegenerationInterval ListenAddress LoginGraceTime LogLevel LogVerbose MACs Match MaxAuthTries MaxSessions MaxStartups \
    ModuliFile PAMAuthenticationViaKbdInt PAMServiceName PasswordAuthentication PermitBlacklistedKeys PermitEmptyPasswords \
    PermitListen PermitOpen PermitRootLogin PermitTTY PermitTunnel PermitUserEnvironment PermitUserRC PerSourceMaxStartups \
    PerSourceNetBlockSize PerSourcePenalties PerSourcePenaltyExemptList PidFile Port PrintLastLog PrintMotd Protocol \
    PubkeyAcceptedAlgorithms PubkeyAcceptedKeyTypes PubkeyAuthentication PubkeyAuthOptions RDomain RefuseConnection \
    RekeyLimit RequiredRSASize ReverseMappingCheck RevokedKeys RhostsAuthentication RhostsRSAAuthentication \
    RSAAuthentication RSAMinSize SecurityKeyProvider ServerKeyBits SetEnv ShowPatchLevel SkeyAuthentication SshdAuthPath \
    SshdSessionPath StreamLocalBindMask StreamLocalBindUnlink StrictModes Subsystem SyslogFacility TCPKeepAlive \
    TrustedUserCAKeys UnusedConnectionTimeout UseDNS UseLogin UsePAM UsePrivilegeSeparation VerifyReverseMapping \
    VersionAddendum X11DisplayOffset X11Forwarding X11MaxDisplays X11UseLocalhost XAuthLocation";

pub fn is_unknown_to_sshd(key: &str) -> bool {
    // Distributions patch in keywords of their own for these.
    let is_of_kerberos = ["gss", "kerberos"].iter().any(|start| key.to_lowercase().starts_with(start));
    let is_listed = SSHD_KEYWORDS.split(' ').any(|known| known.eq_ignore_ascii_case(key));
    !key.is_empty() && key.chars().all(char::is_alphanumeric) && !is_of_kerberos && !is_listed
}

/// The key of the list that this one is, but for one letter or its separators.
pub fn meant_by(key: &str, keys: &'static str, ignores_case: bool) -> Option<&'static str> {
    let plain = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let is_same = |known: &str| ignores_case && known.eq_ignore_ascii_case(key);
    if key.len() < 5 || key.len() > 40 || is_among(key, keys) || keys.split(' ').any(is_same) {
        return None;
    }
    // In another case alone, it may be a name that the author chose.
    let is_near = |known: &&str| {
        known.len().abs_diff(key.len()) <= 2
            && strsim::osa_distance(&plain(key), &plain(known)) <= 1
            && (known.contains('_') || !known.eq_ignore_ascii_case(key))
    };
    keys.split(' ').find(is_near)
}
