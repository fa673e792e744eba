//! What the name of a key says about its value.

/// A key with one of these words names a secret. The longer ones also count at the end of a word, as in `PGPASSWORD`.
const SECRET_WORDS: [&str; 17] = [
    "password",
    "passwd",
    "passphrase",
    "passcode",
    "secret",
    "token",
    "credential",
    "cred",
    "apikey",
    "requirepass",
    "masterauth",
    "pass",
    "pwd",
    "pw",
    "psk",
    "pin",
    "salt",
];
/// Any other word that ends like these names a password, as `DBPASS` does.
const NOT_PASSWORDS: [&str; 7] = ["bypass", "minipass", "compass", "askpass", "multipass", "proxypass", "oldpwd"];
/// These name a secret only sometimes, as do `S3_KEY` and `auth: basic`.
const DOUBTFUL_WORDS: [&str; 4] = ["key", "auth", "cookie", "signature"];
const KINDS_OF_KEY: [&str; 8] = ["api", "access", "private", "license", "master", "encryption", "signing", "auth"];
/// A key that ends in one of these is a setting, even `TOKEN_FILE`.
const SETTING_WORDS: [&str; 62] = [
    "host",
    "hostname",
    "port",
    "engine",
    "name",
    "dbname",
    "database",
    "user",
    "username",
    "region",
    "identifier",
    "endpoint",
    "url",
    "uri",
    "arn",
    "id",
    "file",
    "path",
    "dir",
    "type",
    "method",
    "mode",
    "version",
    "ttl",
    "timeout",
    "length",
    "days",
    "expiry",
    "enabled",
    "authentication",
    "backend",
    "provider",
    "encoder",
    "encoding",
    "algorithm",
    "store",
    "storage",
    "source",
    "driver",
    "manager",
    "strategy",
    "policy",
    "scheme",
    "format",
    "header",
    "prefix",
    "field",
    "directory",
    "location",
    "issuer",
    "audience",
    "scope",
    "lifetime",
    "expiration",
    "interval",
    "age",
    "min",
    "max",
    "size",
    "count",
    "limit",
    "required",
];

/// A key that ends in one of these says where a secret is, if its value is ordinary: `SECRETS_BUCKET=acme-config`.
const PLACE_WORDS: [&str; 12] = [
    "bucket",
    "service",
    "server",
    "address",
    "addr",
    "domain",
    "param",
    "parameter",
    "profile",
    "table",
    "namespace",
    "folder",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyKind {
    Secret,
    /// Another word follows the secret one: `PASSWORD_PROD` is a secret, and `TOKEN_COLOR` is not.
    Qualified,
    Doubtful,
    Setting,
    Other,
}

impl KeyKind {
    pub fn names_secret(self) -> bool {
        matches!(self, Self::Secret | Self::Qualified)
    }
}

pub fn is_secret_name(key: &str) -> bool {
    classify(key).names_secret()
}

/// Whether it names a password. People choose those, so one can look like anything, while a token is generated.
pub fn is_password_name(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    key.contains("pass") || key.contains("pw")
}

pub fn is_place_name(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let is_whose_password = is_password_name(&key) && (key.ends_with("service") || key.ends_with("server"));
    !is_whose_password && PLACE_WORDS.iter().any(|word| key.ends_with(word))
}

pub fn classify(key: &str) -> KeyKind {
    let mut spaced = String::new();
    let mut previous = ' ';
    for character in key.chars() {
        if character.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if character.is_ascii_alphabetic() { character.to_ascii_lowercase() } else { ' ' });
        previous = character;
    }
    let words: Vec<_> = spaced.split_whitespace().collect();
    let is_secret_word = |word: &&str| {
        let spellings = [*word, word.strip_suffix('s').unwrap_or(word)];
        let matches =
            |secret: &&str| spellings.iter().any(|word| word == secret || (secret.len() > 4 && word.ends_with(secret)));
        let is_joined = ["pass", "pwd", "pw"].iter().any(|end| word.ends_with(end)) && !NOT_PASSWORDS.contains(word);
        is_joined || SECRET_WORDS.iter().any(matches)
    };
    match words[..] {
        [.., last] if SETTING_WORDS.contains(&last) => KeyKind::Setting,
        [.., "proxy" | "fastcgi" | "uwsgi" | "grpc", "pass"] if !key.starts_with(char::is_uppercase) => {
            KeyKind::Setting
        }
        [.., kind, "key"] if KINDS_OF_KEY.contains(&kind) => KeyKind::Secret,
        [.., last] if is_secret_word(&last) => KeyKind::Secret,
        [.., "key" | "value" | "string"] if words.iter().any(is_secret_word) => KeyKind::Secret,
        _ if words.iter().any(is_secret_word) => KeyKind::Qualified,
        _ if words.iter().any(|word| DOUBTFUL_WORDS.contains(word)) => KeyKind::Doubtful,
        _ => KeyKind::Other,
    }
}
