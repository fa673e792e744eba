//! Finds the values that output assigns to secret names, as `set -x`, `env` and a printed config file do.

use std::borrow::Cow;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::guess::is_random;
use super::line::{Assignment, Continues, OutputLine, may_have_value};
use super::values::{self, is_ordinary};

/// The most lines of one value, which is more than a private key has.
const MOST_LINES: usize = 200;

/// These come before a secret that has no name.
const LEAD_INS: [&str; 7] =
    ["earer ", "Basic ", ": token ", "IDENTIFIED", "identified", "SecureString", "PRIVATE KEY-"];
/// These take one after a short flag.
const PROGRAMS: [&str; 6] = ["mysql", "mariadb", "sshpass", "docker", "redis-cli", "curl"];

/// Only a line with one of these is looked at. They are spelled out because a search that ignores case uses no SIMD.
static KEYWORDS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    const IN_NAMES: [&str; 10] = ["pass", "secret", "token", "cred", "key", "auth", "pwd", "psk", "pin", "salt"];
    const SHORT: [&str; 8] = ["pw=", "Pw=", "PW=", "pw:", "PW:", "pw\"", "Pw\"", "PW_"];
    let spellings = |word: &str| [word.to_owned(), word[..1].to_uppercase() + &word[1..], word.to_uppercase()];
    let as_written = LEAD_INS.into_iter().chain(PROGRAMS).chain(SHORT).map(str::to_owned);
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .build(as_written.chain(IN_NAMES.into_iter().flat_map(spellings)))
        .expect("a few short patterns are within its limits")
});

#[derive(Clone, Copy, PartialEq, Eq)]
enum Keyword {
    LeadIn,
    Program,
    InName,
}

/// The keywords in a text, with where they are.
fn keywords(text: &[u8]) -> impl Iterator<Item = (usize, Keyword)> {
    KEYWORDS.find_iter(text).filter_map(|found| {
        let keyword = match found.pattern().as_usize().checked_sub(LEAD_INS.len()) {
            None => Keyword::LeadIn,
            Some(index) if index < PROGRAMS.len() => Keyword::Program,
            Some(_) => Keyword::InName,
        };
        (keyword != Keyword::InName || may_have_value(text, found.start())).then_some((found.start(), keyword))
    })
}

/// Reads output in order, since a value can have several lines.
#[derive(Default, Clone)]
pub struct Scanner {
    open: Option<OpenValue>,
    /// Whether any line may be a command, and not only one that is traced.
    is_script: bool,
}

#[derive(Clone)]
struct OpenValue {
    name: String,
    continues: Continues,
    lines: usize,
}

impl Scanner {
    pub fn for_source() -> Self {
        Self { open: None, is_script: true }
    }

    /// `text` has no colour codes.
    pub fn scan(&mut self, text: &[u8]) -> Vec<Assignment> {
        let ends_line = |byte: &u8| matches!(byte, b'\n' | b'\r');
        let (mut found, mut start, mut keywords) = (Vec::new(), 0, keywords(text).peekable());
        while start < text.len() {
            if self.open.is_none() {
                let Some((at, _)) = keywords.peek() else { break };
                start += text[start..*at].iter().rposition(ends_line).map_or(0, |at| at + 1);
            }
            let end = text[start..].iter().position(ends_line).map_or(text.len(), |length| start + length);
            let in_line = std::iter::from_fn(|| keywords.next_if(|(at, _)| *at < end));
            let in_line = in_line.map(|(at, keyword)| (at - start, keyword));
            for mut assignment in self.line(&as_text(&text[start..end]), in_line, end < text.len()) {
                assignment.range = start + assignment.range.start..start + assignment.range.end;
                found.push(assignment);
            }
            start = end + 1;
        }
        found
    }

    fn line(
        &mut self,
        text: &str,
        keywords: impl Iterator<Item = (usize, Keyword)>,
        is_whole: bool,
    ) -> Vec<Assignment> {
        let mut found = Vec::new();
        self.open.take_if(|open| !open.take(text, &mut found));
        let (mut line, mut done) = (OutputLine::new(text, self.is_script), 0);
        let (mut has_lead_in, mut has_program) = (false, false);
        for (at, keyword) in keywords {
            has_lead_in |= keyword == Keyword::LeadIn;
            has_program |= keyword == Keyword::Program;
            if keyword == Keyword::InName && at >= done {
                done = line.read_name(at);
            }
        }
        if has_lead_in {
            line.read_after_lead_ins();
        }
        if has_program {
            line.read_after_short_flags();
        }
        let starts_key = text.ends_with("PRIVATE KEY-----") && text.contains("-----BEGIN");
        let continues = line.continues.or(starts_key.then_some(("PRIVATE KEY", Continues::Perhaps)));
        if let Some((name, continues)) = continues.filter(|_| is_whole && self.open.is_none()) {
            self.open = Some(OpenValue { name: name.to_owned(), continues, lines: 0 });
        }
        found.append(&mut line.found);
        found
    }
}

impl OpenValue {
    /// Takes the line if it is part of the value. Returns whether the next one can be.
    fn take(&mut self, line: &str, found: &mut Vec<Assignment>) -> bool {
        self.lines += 1;
        let is_trace = line.starts_with('+') && line.trim_start_matches('+').starts_with(' ');
        if is_trace || self.lines > MOST_LINES {
            return false;
        }
        let text = line.trim_start();
        let is_json = text.starts_with('"') || text.chars().all(|c| "{}[], '".contains(c));
        let (part, goes_on) = match self.continues {
            Continues::InQuote(quote) => {
                let quoted = quote.read(text);
                (&text[..quoted.length], !quoted.is_closed)
            }
            Continues::Parameter => {
                let mut next = OutputLine::new(line, false);
                next.read_parameter(line.len() - text.trim_start_matches('"').len());
                found.append(&mut next.found);
                return false;
            }
            Continues::Indented(depth) if text.is_empty() || line.len() - text.len() > depth => (text, true),
            Continues::Perhaps if text.starts_with("-----END") => return false,
            Continues::Perhaps if is_json || looks_like_a_secret(text) => (text, true),
            Continues::Indented(_) | Continues::Perhaps => return false,
        };
        let mut add = |value: &str| {
            let Some(start) = line.find(value).filter(|_| !value.is_empty()) else { return };
            let values = Vec::from_iter((value.len() >= values::SHORTEST_GUESS).then(|| value.to_owned()));
            let range = start..start + value.len();
            found.push(Assignment { name: self.name.clone(), range, values, is_traced: true });
        };
        if is_json {
            values::in_private_text(part).values.iter().for_each(|value| add(value));
        } else if self.continues == Continues::Perhaps && part.contains(' ') {
            // It may as well be a message that follows the trace.
            part.split(' ').filter(|word| is_random(word)).for_each(add);
        } else {
            add(part.trim_end());
        }
        goes_on
    }
}

/// Whether a line after a traced assignment is part of its value, and no message such as that of `set -u`.
fn looks_like_a_secret(line: &str) -> bool {
    if line.contains(' ') { !line.contains(": ") && line.split(' ').any(is_random) } else { !is_ordinary(line) }
}

/// The bytes as text, in which each byte keeps its place.
fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map(Cow::from).unwrap_or_else(|_| {
        bytes.utf8_chunks().map(|chunk| chunk.valid().to_owned() + &"?".repeat(chunk.invalid().len())).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::super::replace;
    use super::*;

    fn scanned(text: &str) -> (String, Vec<String>) {
        let found = Scanner::default().scan(text.as_bytes());
        let masked = replace(text.as_bytes(), 0..text.len(), found.iter().map(|each| each.range.clone()).collect());
        (String::from_utf8(masked).unwrap(), found.into_iter().flat_map(|each| each.values).collect())
    }

    #[test]
    fn a_value_is_masked_where_it_stands_and_learned() {
        let mut wrong = Vec::new();
        for (text, shown, value) in [
            ("+ DB_PASSWORD=dolphin", "+ DB_PASSWORD=****", "dolphin"),
            ("+ DBPass=dolphin", "+ DBPass=****", "dolphin"),
            ("+ ROOTPW=dolphin", "+ ROOTPW=****", "dolphin"),
            ("++ local pw=two words", "++ local pw=****", "two words"),
            ("+ PGPASSWORD=dolphin psql app", "+ PGPASSWORD=**** psql app", "dolphin"),
            ("+ TOKEN=Zq81xk3 REGION=eu tool -v", "+ TOKEN=**** REGION=eu tool -v", "Zq81xk3"),
            ("+ export 'API_KEY=a b'\\''c'", "+ export 'API_KEY=****'", "a b'c"),
            ("+ PASS=$'a\\tb\\303\\244'", "+ PASS=$'****'", "a\tbä"),
            ("+(a.sh:3): SECRET='a b'", "+(a.sh:3): SECRET='****'", "a b"),
            (r#"declare -x GH_TOKEN="a\$b c""#, r#"declare -x GH_TOKEN="****""#, "a$b c"),
            ("AWS_SECRET_ACCESS_KEY=/K7MD/bPx+fi", "AWS_SECRET_ACCESS_KEY=****", "/K7MD/bPx+fi"),
            (r#"  "SecretString": "{\"a\":\"b\"}","#, r#"  "SecretString": "****","#, r#"{"a":"b"}"#),
            (r#"{"user":"app","password":"dolphin"}"#, r#"{"user":"app","password":"****"}"#, "dolphin"),
            (r#"a: "{\"token\": \"dolphin\"}""#, r#"a: "{\"token\": \"****\"}""#, "dolphin"),
            ("{'pin': 90210, 'a': 1}", "{'pin': ****, 'a': 1}", "90210"),
            ("  password: dolphin # old", "  password: **** # old", "dolphin"),
            ("aws_secret_access_key = wJalrXU/K7", "aws_secret_access_key = ****", "wJalrXU/K7"),
            ("Generated password: Zq81xk3, done", "Generated password: ****, done", "Zq81xk3"),
            ("run --password=dolphin -v", "run --password=**** -v", "dolphin"),
            ("run --token Zq81xk3 -v", "run --token **** -v", "Zq81xk3"),
            ("+ run --password 'a b c' -v", "+ run --password '****' -v", "a b c"),
            ("+ run '--password=a b' -v", "+ run '--password=****' -v", "a b"),
            ("Server=db;Password=Zq81xk3;Port=1", "Server=db;Password=****;Port=1", "Zq81xk3"),
            ("+ curl -H 'Authorization: Bearer a.b-Zq81x' u", "+ curl -H 'Authorization: Bearer ****' u", "a.b-Zq81x"),
            ("> Authorization: Basic YWJjOmRlZg==", "> Authorization: Basic ****", "YWJjOmRlZg=="),
            ("+ mysql -u app -pdolphin db", "+ mysql -u app -p**** db", "dolphin"),
            ("+ curl -u 'me:a b c' u", "+ curl -u 'me:****' u", "a b c"),
            ("+ SECRET='one two\nthree four'\nnext", "+ SECRET='****\n****'\nnext", "three four"),
            ("+ SECRET=first\nZq81xk3\nsh: 2: A1b2c3: unset", "+ SECRET=****\n****\nsh: 2: A1b2c3: unset", "Zq81xk3"),
            (
                "+ SECRET={\n \"a\": \"b\",\n \"c\": \"Zq81xk3\"\n}",
                "+ SECRET={\n \"a\": \"b\",\n \"c\": \"****\"\n}",
                "Zq81xk3",
            ),
            ("+ DB_PASSWORD==Zq81xk3", "+ DB_PASSWORD=****", "=Zq81xk3"),
            ("+ password=>Zq81xk3", "+ password=****", ">Zq81xk3"),
            ("+ DB_PASSWORD='$abc;Zq81xk3'", "+ DB_PASSWORD='****'", "$abc;Zq81xk3"),
            ("+ DB_PASSWORD='${a}Zq81xk3'", "+ DB_PASSWORD='****'", "${a}Zq81xk3"),
            ("+ DB_PASSWORD='`a Zq81xk3'", "+ DB_PASSWORD='****'", "`a Zq81xk3"),
            ("+ DB_PASSWORD='ab'#Zq81xk3", "+ DB_PASSWORD=****", "'ab'#Zq81xk3"),
            ("+ DB_PASSWORD=horse/staple", "+ DB_PASSWORD=****", "horse/staple"),
            ("+ SECRET_KEY=/wjx/Zq81xk3bPx", "+ SECRET_KEY=****", "/wjx/Zq81xk3bPx"),
            ("+ TOKEN_SERVICE=Zq81xk3", "+ TOKEN_SERVICE=****", "Zq81xk3"),
            ("+ APP_KEY=base64:Zq81/xk3=", "+ APP_KEY=****", "base64:Zq81/xk3="),
            ("+ c[password]=dolphin", "+ c[password]=****", "dolphin"),
            ("$c['password'] = 'dolphin';", "$c['password'] = '****';", "dolphin"),
            ("+ run --password -Zq81xk3", "+ run --password ****", "-Zq81xk3"),
            ("+ sudo -u app mysql -pdolphin", "+ sudo -u app mysql -p****", "dolphin"),
            ("+ docker exec db mysql -pdolphin", "+ docker exec db mysql -p****", "dolphin"),
            ("+ curl -su me:dolphin u", "+ curl -su me:**** u", "dolphin"),
            ("+ curl -H X-Vault-Token:Zq81xk3 u", "+ curl -H X-Vault-Token:**** u", "Zq81xk3"),
            ("+ keytool -storepass dolphin -v", "+ keytool -storepass **** -v", "dolphin"),
            ("+ openssl rsa -passin pass:Zq81xk3", "+ openssl rsa -passin pass:****", "Zq81xk3"),
            ("create user a identified by 'dolphin'", "create user a identified by '****'", "dolphin"),
            ("IDENTIFIED WITH plugin BY 'dolphin';", "IDENTIFIED WITH plugin BY '****';", "dolphin"),
            ("CREATE ROLE a LOGIN PASSWORD 'dolphin'", "CREATE ROLE a LOGIN PASSWORD '****'", "dolphin"),
            ("SET PASSWORD FOR a = PASSWORD('dolphin')", "SET PASSWORD FOR a = PASSWORD('****')", "dolphin"),
            (r"+ x 'alter user a password '\''dolphin'\'''", r"+ x 'alter user a password '\''****'\'''", "dolphin"),
            ("define( 'DB_PASSWORD', 'dolphin' );", "define( 'DB_PASSWORD', '****' );", "dolphin"),
            (r"+ x 'f('\''PASS'\'', '\''dolphin'\'')'", r"+ x 'f('\''PASS'\'', '\''****'\'')'", "dolphin"),
            (r#""Type": "SecureString", "Value": "dolphin""#, r#""Type": "SecureString", "Value": "****""#, "dolphin"),
            ("\"SecureString\",\n  \"Value\": \"dolphin\",", "\"SecureString\",\n  \"Value\": \"****\",", "dolphin"),
            ("token: |\n  some words\nport: 1", "token: |\n  ****\nport: 1", "some words"),
            (
                "-----BEGIN PRIVATE KEY-----\n+MIIEv9Q\n-----END",
                "-----BEGIN PRIVATE KEY-----\n****\n-----END",
                "+MIIEv9Q",
            ),
        ] {
            let (masked, values) = scanned(text);
            if masked != shown || !values.iter().any(|found| found == value) {
                wrong.push((text, masked, values));
            }
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
    }

    #[test]
    fn ordinary_output_stays_readable() {
        let text = r#"PWD=/tmp/.tmpX7kQ2
+ OLDPWD=/x
+ PASSWORD_FILE=/run/x7Kq2
+ USE_PASSWORD=true
+ TOKEN=
+ CACHE_BYPASS=always
+ SECRET=arn:aws:secretsmanager:eu-west-1:1:secret:db-a1B2c3
+ aws secretsmanager get-secret-value --secret-id db --query SecretString
+ adduser --disabled-password deploy
+ docker login --password-stdin registry
+ find /var/lib/mysql -print
+ mysql -p app
+ mysql --password -h127.0.0.1
+ sudo -u mysql mkdir -pv /a
+ sudo find / -name mysql -print
+ pip install jsonwebtoken==9.0.2
+ SECRETS_BUCKET=acme-config-prod
+ SALT_MASTER=salt01.example.com
+ TOKEN_SERVICE=keycloak
Pin: release
  jsonwebtoken: 9.0.2
  minipass: 7.0.4
Unable to get secret: i-0123456789abcdef0 is not authorized
the host is identified by sha256sum
+ S3_KEY=releases/app-3f9a8b77c3f9a8b77c.zip
password: required
token: expired
token expired
Password: Sorry, try again.
passwd: password updated successfully
passwd:         files
PASS: test_login
Error fetching secret: ResourceNotFoundException
cat: /run/secret: Permission denied
Access denied for user 'app' (using password: YES)
syntax error near unexpected token: 'done'
the --password option needs a Bearer token
usage: x --password=PASSWORD --token <token>
num_tokens: 4096
{"PasswordLastUsed": "2026-01-01T10:00:00Z", "Key": "Name", "token": null, "secrets": ["a"]}
    token = response.json()["token"]
    connect(password=password)
TOKEN=$(cat /t) DB_PASSWORD=${Password}
DB_PASSWORD=****
"#;
        assert_eq!(scanned(text), (text.to_owned(), Vec::new()));
    }

    #[test]
    fn a_value_that_may_be_a_name_is_masked_only_where_it_stands() {
        assert_eq!(scanned("+ SECRET=prod/app/db"), ("+ SECRET=****".to_owned(), Vec::new()));
        assert_eq!(scanned("+ PASSWORD='$ecret'"), ("+ PASSWORD='****'".to_owned(), Vec::new()));
    }

    #[test]
    fn a_script_that_pipes_a_password_gives_it_away() {
        for script in [
            "echo 'root:dolphin' | chpasswd; ls",
            "echo root:dolphin | sudo chpasswd",
            "chpasswd <<< \"root:dolphin\"",
            "echo dolphin | passwd --stdin root",
        ] {
            assert_eq!(super::super::assigned_in(script), ["dolphin"], "{script}");
        }
    }

    #[test]
    fn any_traced_password_is_masked() {
        let mut random = fastrand::Rng::with_seed(24);
        for _ in 0..5000 {
            // The first characters decide how a value is read, so they are punctuation more often.
            let mut password: String =
                (0..2).filter_map(|_| random.choice(b"=>$`'\"\\/{(<*-a")).map(|byte| char::from(*byte)).collect();
            password.extend((0..random.usize(14..30)).map(|_| random.char('!'..='~')));
            let quoted = password.replace('\'', r"'\''");
            for line in [
                format!("+ DB_PASSWORD={password}"),
                format!("+ export DB_PASSWORD={password}"),
                format!("+ DB_PASSWORD='{quoted}'"),
                format!("+ export 'DB_PASSWORD={quoted}'"),
            ] {
                let (masked, values) = scanned(&line);
                let shown = masked.split_once('=').unwrap().1;
                assert!(shown.chars().all(|c| "*'\"$\\".contains(c)) && !values.is_empty(), "{line} gives {masked}");
            }
        }
    }

    #[test]
    fn no_text_causes_a_panic() {
        const PIECES: [&str; 34] = [
            "[",
            "]",
            "(",
            ",",
            r"'\''",
            "echo ",
            "chpasswd",
            "identified by ",
            "SecureString",
            "Value",
            "+ ",
            "password",
            "--token",
            "=",
            ": ",
            "'",
            "\"",
            "$'",
            "\\",
            "é",
            " ",
            "\n",
            "curl -u ",
            "mysql -p",
            "u12",
            "Bearer ",
            "{",
            "|",
            "Zq81xk3",
            ";",
            "=>",
            "\\\"",
            "pw=",
            "303",
        ];
        let mut random = fastrand::Rng::with_seed(24);
        for _ in 0..20_000 {
            scanned(&(0..random.usize(..12)).map(|_| PIECES[random.usize(..PIECES.len())]).collect::<String>());
        }
    }
}
