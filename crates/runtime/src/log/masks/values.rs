//! Tells the secret values in JSON, env, INI and YAML text from the ordinary ones, by their key or their look.

use serde_json::Value;

use super::keys::{KeyKind, classify, is_password_name, is_place_name};
use super::matcher::SHORTEST;

/// A line, or a value that only looks secret, is masked from this length on.
pub const SHORTEST_GUESS: usize = 7;

#[derive(Default)]
pub struct SecretsInText {
    /// Masked wherever they appear.
    pub values: Vec<String>,
    /// Masked only as a whole.
    pub lines: Vec<String>,
}

pub fn in_private_text(text: &str) -> SecretsInText {
    let (text, mut found) = (text.trim(), SecretsInText::default());
    if let Ok(json @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
        found.json(KeyKind::Other, &json);
    }
    found.text(text);
    found
}

/// Whether a named value is a secret, in text that is not private, where a wrong guess would hide something useful.
pub fn is_password(name: &str, value: &str) -> bool {
    let key = classify(name);
    let is_place = || (is_place_name(name) && is_ordinary(value)) || (!is_password_name(name) && is_known_host(value));
    holds_secret(key, value) && !(key == KeyKind::Qualified && is_place())
}

/// A host name in one of the usual domains.
pub fn is_known_host(text: &str) -> bool {
    [".com", ".net", ".org", ".io", ".internal", ".local"].iter().any(|end| text.ends_with(end)) && is_host_name(text)
}

fn holds_secret(key: KeyKind, value: &str) -> bool {
    let is_named = match key {
        KeyKind::Secret => true,
        KeyKind::Qualified => value.len() >= SHORTEST_GUESS || !is_ordinary(value),
        KeyKind::Doubtful | KeyKind::Setting | KeyKind::Other => false,
    };
    is_named && !is_switch(value) && !is_reference(value)
}

/// A path, URL or ARN, which only says where a secret is.
fn is_reference(value: &str) -> bool {
    (value.starts_with("arn:") || value.starts_with('/') || value.contains("://")) && is_ordinary(value)
}

pub fn is_plain_setting(key: &str, value: &str) -> bool {
    classify(key) == KeyKind::Setting && is_ordinary(value)
}

impl SecretsInText {
    fn json(&mut self, key: KeyKind, json: &Value) {
        match json {
            Value::Object(fields) => {
                for (name, field) in fields {
                    let own = classify(name);
                    let inherits = own == KeyKind::Other && key.names_secret();
                    self.json(if inherits { key } else { own }, field);
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.json(key, item)),
            Value::String(text) if text.trim().contains('\n') => self.text(text.trim()),
            Value::String(text) => _ = self.value(key, text),
            Value::Number(number) => _ = self.value(key, &number.to_string()),
            Value::Bool(_) | Value::Null => {}
        }
    }

    fn text(&mut self, text: &str) {
        // A single line is the secret itself, even if it looks like a setting.
        let is_single = !text.contains('\n');
        for line in text.lines().map(str::trim) {
            self.collection(line);
            let may_show = match assignment(line) {
                Some((key, value)) => self.assigned(classify(key), value),
                None => {
                    self.words(line);
                    is_section_header(line)
                }
            };
            if is_single || (!may_show && line.len() >= SHORTEST_GUESS) {
                self.lines.push(line.to_owned());
            }
        }
    }

    /// Several values on one line, as in `db: {user: app, password: x}` or in JSON that does not parse.
    fn collection(&mut self, line: &str) {
        let is_collection = assignment(line).map_or(line.contains('{'), |(_, value)| value.starts_with(['{', '[']));
        if !is_collection && !line.starts_with('"') {
            return;
        }
        for item in split_items(line) {
            match assignment(item.trim()) {
                Some((name, value)) if is_password(name, value) => _ = self.assigned(classify(name), value),
                Some((_, value)) => self.words(value),
                None => self.words(item),
            }
        }
    }

    /// Returns whether the line may be shown, with its secret values masked.
    fn assigned(&mut self, key: KeyKind, written: &str) -> bool {
        let before_comment = written.split(" #").next().and_then(|rest| rest.split(" ;").next()).unwrap_or(written);
        let bare = before_comment.trim_end().trim_end_matches([',', ';']);
        let unquoted = ['"', '\''].into_iter().find_map(|quote| bare.strip_prefix(quote)?.strip_suffix(quote));
        let value = unquoted.unwrap_or(bare);
        let may_show = self.value(key, value);
        if holds_secret(key, value) {
            // Formats differ in what a quote, a backslash or a # means.
            let as_in_shell = shlex::split(written).and_then(|words| words.into_iter().next());
            self.values.extend(as_in_shell.filter(|_| written.contains('\\')));
            self.values.extend(unquoted.is_none().then(|| written.to_owned()));
        }
        may_show && before_comment.len() == written.len()
    }

    /// Returns whether the value is either masked or clearly no secret.
    fn value(&mut self, key: KeyKind, value: &str) -> bool {
        let value = value.trim();
        if is_switch(value) {
            return true;
        }
        let is_named = holds_secret(key, value);
        if !is_named && is_ordinary(value) {
            // A command line is made of ordinary words even if it has `--password word`.
            if value.contains("--") {
                self.words(value);
            }
            return matches!(key, KeyKind::Setting | KeyKind::Other);
        }
        self.words(value);
        let is_secret = value.len() >= if is_named { SHORTEST } else { SHORTEST_GUESS };
        self.values.extend(is_secret.then(|| value.to_owned()));
        is_secret
    }

    /// Looks inside other text: a connection string, a URL, a line of .netrc or .pgpass.
    fn words(&mut self, text: &str) {
        let is_separator = |c: char| c.is_whitespace() || ";,&?()<>\"'".contains(c);
        let words: Vec<_> = text.split(is_separator).filter(|word| !word.is_empty()).collect();
        for (index, word) in words.iter().enumerate() {
            let follows_key = words[..index].last().is_some_and(|key| {
                let is_value = if key.starts_with("--") { !word.starts_with('-') } else { index + 1 == words.len() };
                is_value && !text.starts_with('#') && !key.contains('=') && is_password(key, word)
            });
            let secret = match (url_password(word), word.split_once('=')) {
                (Some(password), _) => {
                    self.values.push(percent_encoding::percent_decode_str(password).decode_utf8_lossy().into_owned());
                    password
                }
                (_, Some((name, value))) if is_name(name) && is_password(name, value) => value,
                _ if follows_key => word,
                _ if is_ordinary(word) => continue,
                _ => {
                    let parts = word.split([':', '=']).filter(|part| part.len() > SHORTEST_GUESS && looks_random(part));
                    self.values.extend(parts.map(str::to_owned));
                    continue;
                }
            };
            self.values.push(secret.to_owned());
        }
    }
}

/// Splits at commas and brackets that are not in quotes.
fn split_items(line: &str) -> impl Iterator<Item = &str> {
    let (mut quote, mut is_escaped) = (None, false);
    line.split(move |character| {
        match (quote, character) {
            _ if is_escaped => is_escaped = false,
            (Some('"'), '\\') => is_escaped = true,
            (Some(open), _) if open == character => quote = None,
            (None, '"' | '\'') => quote = Some(character),
            (None, ',' | '{' | '}' | '[' | ']') => return true,
            _ => {}
        }
        false
    })
}

/// `KEY=value`, `export KEY=value`, `key = value`, `key: value` or `"key": value`.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let line = ["export ", "- "].into_iter().find_map(|prefix| line.strip_prefix(prefix)).unwrap_or(line);
    let (key, rest) = line.split_at(line.find(['=', ':'])?);
    let (name, value) = (key.trim().trim_matches(['"', '\'']), rest[1..].trim());
    let is_separator = rest.starts_with('=') || rest.starts_with(": ") || value.is_empty() || key.ends_with('"');
    // The last line of a base64 text ends in `=`.
    let is_padding = rest.trim_start_matches('=').is_empty() && !name.contains('_');
    (is_separator && !is_padding && is_name(name)).then_some((name, value))
}

pub fn is_name(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-. ".contains(&byte);
    !text.is_empty()
        && text.bytes().all(is_allowed)
        && text.split(['_', '-', '.', ' ']).all(|word| word.len() <= 32)
        && (classify(text) != KeyKind::Other || is_ordinary(text))
}

fn is_section_header(line: &str) -> bool {
    line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).is_some_and(is_ordinary)
}

/// A value that holds no secret under any key.
pub fn is_switch(value: &str) -> bool {
    let switches = ["", "{", "[", "{}", "[]", "|", "true", "false", "yes", "no", "on", "off", "null", "none"];
    let choices = ["auto", "default", "disabled", "enabled", "file", "optional", "prompt", "required"];
    switches.iter().chain(&choices).any(|switch| value.eq_ignore_ascii_case(switch))
}

/// Words, numbers, host names, paths, ARNs, and URLs made of those.
pub fn is_ordinary(value: &str) -> bool {
    let is_plain =
        |part: &str| is_host_name(part) || part.split(['.', '-', '_']).all(|word| is_word(word) || is_size(word));
    let is_plain_word = |word: &str| word.starts_with("-XX:") || word.split(['/', ':', ',', '@']).all(is_plain);
    value.starts_with("arn:") || (url_password(value).is_none() && value.split(' ').all(is_plain_word))
}

fn is_host_name(text: &str) -> bool {
    let is_label = |label: &str| label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    let is_domain = |last: &str| (2..=11).contains(&last.len()) && last.bytes().all(|byte| byte.is_ascii_lowercase());
    text.rsplit_once('.').is_some_and(|(rest, last)| is_domain(last) && rest.split('.').all(is_label))
}

/// A number, a word that can be pronounced, with up to two digits after it, or a short name such as `ec2` or `1a`.
fn is_word(text: &str) -> bool {
    let letters = text.trim_end_matches(|c: char| c.is_ascii_digit());
    if letters.is_empty() {
        return text.len() <= 12;
    }
    if text.len() <= 3 {
        return text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    }
    let humps =
        letters.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    let is_vowel = |c: char| "aeiouyAEIOUY".contains(c);
    letters.bytes().all(|byte| byte.is_ascii_alphabetic())
        && letters.len() <= 20
        && text.len() - letters.len() <= 2
        && humps.count() * 6 <= letters.len()
        && (letters.len() <= 6 || letters.split(is_vowel).all(|consonants| consonants.len() <= 4))
}

/// A number with a unit, also as Java's options have it: `512MiB`, `Xmx512m`.
fn is_size(text: &str) -> bool {
    let size = ["Xmx", "Xms", "Xmn", "Xss"].into_iter().find_map(|option| text.strip_prefix(option)).unwrap_or(text);
    let unit = size.trim_start_matches(|c: char| c.is_ascii_digit());
    let units = ["k", "m", "g", "kb", "mb", "gb", "ki", "mi", "gi", "kib", "mib", "gib", "ms", "s"];
    (1..=6).contains(&(size.len() - unit.len())) && units.iter().any(|known| unit.eq_ignore_ascii_case(known))
}

/// Stricter than "not ordinary", for a part of a line: code and markup are full of punctuation.
fn looks_random(text: &str) -> bool {
    let has = |class: fn(&u8) -> bool| text.as_bytes().iter().any(class);
    has(u8::is_ascii_alphabetic) && (has(u8::is_ascii_digit) || text.len() >= 20) && !is_ordinary(text)
}

fn url_password(text: &str) -> Option<&str> {
    let authority = text.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, secrets: &[&str], readable: &[&str]) {
        let found = in_private_text(text);
        for secret in secrets {
            assert!(found.values.iter().any(|value| value == secret), "{secret} is not in {:?}", found.values);
        }
        for text in readable {
            let masks = |part: &&String| part.len() >= SHORTEST && text.contains(*part);
            assert_eq!(found.values.iter().chain(&found.lines).find(masks), None, "{text}");
        }
    }

    #[test]
    fn json_keeps_its_settings_readable() {
        let host = "db.c9akciq32x7z.us-east-1.rds.amazonaws.com";
        let json = serde_json::json!({
            "engine": "postgres", "host": host, "port": 5432, "username": "admin", "dbClusterIdentifier": "web-db-1",
            "password": "sun\"shine", "pin": 90210, "other": "Zx81-qT7vL0p", "ssl": true,
            "tokens": {"github": "plainword", "user": "deploy"}, "list": ["ghp_16C7e42F292c6912E77"],
        });
        for text in [json.to_string(), format!("{json:#}")] {
            let secrets = ["sun\"shine", "90210", "Zx81-qT7vL0p", "plainword", "ghp_16C7e42F292c6912E77"];
            check(&text, &secrets, &["postgres on 5432", host, "admin", "deploy", "web-db-1", "true"]);
        }
    }

    #[test]
    fn env_ini_and_yaml_keep_their_settings_readable() {
        let text = r#"
            [database]
            DB_HOST=db.internal
            DB_PORT=5432
            TOKEN_FILE=/etc/app/token
            USE_PASSWORD=true
            REGION=us-east-1
            private_key = /etc/ssl/app.key
            export PGPASSWORD='correct horse'
            DB_PASS="dolphin" # rotated in May
            ESCAPED_SECRET=a\$b\ cdef
            apiKey: marmalade
            aws_secret_access_key = wJalrXUtnFEMI/K7MDENG
            SESSION=9f8e7d6c5b4a39281706
            DATABASE_URL=postgres://app:p%40ssword@db.internal/app
            dsn = Server=db;Password=swordfish;
        "#;
        let secrets = [
            "correct horse",
            "dolphin",
            "a$b cdef",
            "marmalade",
            "wJalrXUtnFEMI/K7MDENG",
            "9f8e7d6c5b4a39281706",
            "p@ssword",
            "swordfish",
        ];
        let readable = [
            "[database]",
            "+ DB_HOST=db.internal",
            "DB_PORT=5432",
            "TOKEN_FILE=/etc/app/token",
            "USE_PASSWORD=true",
            "REGION=us-east-1",
            "/etc/ssl/app.key",
        ];
        check(text, &secrets, &readable);
    }

    #[test]
    fn a_line_in_doubt_is_masked_whole() {
        let text =
            "machine h login me password opensesame\ndb:5432:app:me:tr0ub4dor\nkey=some-words\nq8Zt3kLm0w==\npw = abc";
        check(text, &["opensesame", "tr0ub4dor"], &["some-words"]);
        assert_eq!(in_private_text(text).lines, text.lines().collect::<Vec<_>>());
        assert_eq!(in_private_text("a=word\n").lines, ["a=word"]);
    }

    #[test]
    fn a_setting_that_is_about_a_secret_stays_readable() {
        let text = "SECRET_BACKEND=file\nPASSWORD_ENCODER=bcrypt\nSECRET_PROVIDER=configuration\nTOKEN_COLOR=blue\n\
                    CREDENTIALS=default\nJAVA_OPTS=-Xmx512m -XX:+UseG1GC\nCACHE=262144KiB\n\
                    PASSWORD_PROD=dolphin\nTOKEN_OLD=x7$k\nSECRET_KEY=tiger";
        let readable = ["/etc/profile.d", "bcrypt configuration blue default", "-Xmx512m -XX:+UseG1GC", "262144KiB"];
        check(text, &["dolphin", "x7$k", "tiger"], &readable);
    }

    #[test]
    fn several_values_on_a_line_are_told_apart() {
        let text = r#"
            db: {user: deploy, password: dolphin}
            - {token: 'one, {two}', host: db.internal, seed: Zx81qT7vL0p}
            "user":"deploy", "secret":"marmalade",
            ExecStart=/bin/app --password swordfish --verbose
        "#;
        check(text, &["dolphin", "one, {two}", "Zx81qT7vL0p", "marmalade", "swordfish"], &["deploy", "db.internal"]);
    }
}
