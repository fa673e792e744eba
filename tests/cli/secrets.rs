//! The key `secrets`, and that no secret is shown anywhere.

mod learned;
mod quoted;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::machine::{FAILURE, Machine, RUN, eventually};

const DB: &str = r#"{"engine":"postgres","port":5432,"password":"p&ss<\"w0rd>{{TOKEN}}"}"#;
const PASSWORD: &str = r#"p&ss<"w0rd>{{TOKEN}}"#;

fn machine() -> Machine {
    let m = Machine::new();
    m.write("aws/role", "yes").write("aws/secrets/db", DB).write("aws/secrets/token", "tok-8c1f55aa");
    m
}

/// Everything that cfn-boot has stored or sent.
fn traces(m: &Machine) -> String {
    m.sh("cfn-boot status; cfn-boot status --json; find state -type f -exec cat {} +").stdout + &m.read("aws/uploads")
}

#[test]
fn a_file_gets_its_secrets_verbatim_and_each_is_fetched_once() {
    let m = machine();
    let secrets = "secrets: {PASSWORD: 'secretsmanager:db:SecretString:password', TOKEN: 'ssm:token'}";
    m.write("aws/www/template", "{{host}} {{PASSWORD}}").write("aws/secrets/db@AWSPREVIOUS", "older one").config(&format!(
        "files:
  '@/plain': {{content: '{{{{PASSWORD}}}} {{{{ TOKEN }}}} {{{{{{TOKEN}}}}}} {{{{.Other}}}}', {secrets}}}
  '@/mustache': {{content: '{{{{host}}}} {{{{#TOKEN}}}}{{{{PASSWORD}}}}{{{{/TOKEN}}}}', context: {{host: a&b}}, {secrets}, mode: '644'}}
  '@/download': {{source: '@web/template', context: {{host: h}}, {secrets}}}
  '@/json': {{content: {{password: '{{{{PASSWORD}}}}', token: '{{{{TOKEN}}}}'}}, {secrets}}}
  '@/port': {{source: 'secretsmanager:db:SecretString:port:AWSCURRENT'}}
  '@/previous': {{source: 'secretsmanager:db:SecretString::AWSPREVIOUS'}}"
    ));
    m.boot("").exits(0);
    assert_eq!(m.read("plain"), format!("{PASSWORD} tok-8c1f55aa tok-8c1f55aa {{{{.Other}}}}"));
    assert_eq!(m.read("mustache"), format!("a&amp;b {PASSWORD}"));
    assert_eq!(m.read("download"), format!("h {PASSWORD}"));
    assert_eq!(serde_json::from_str::<Value>(&m.read("json")).unwrap()["password"], PASSWORD);
    assert_eq!([m.read("port"), m.read("previous")], ["5432", "older one"]);
    assert_eq!(["plain", "mustache", "download", "port"].map(|name| m.mode(name)), [0o600, 0o644, 0o600, 0o600]);
    assert_eq!(m.requests("POST / ").len(), 3);
    assert!(!traces(&m).contains("w0rd"));
}

#[test]
fn a_command_gets_its_secrets_beside_its_environment() {
    let m = machine();
    m.config(
        r#"commands:
  a: {command: 'echo "$TOKEN $OUTER" | tee -a calls', test: 'test -n "$TOKEN"', secrets: {TOKEN: 'ssm:token'}}
  b: {command: 'echo "$TOKEN $OUTER$K" >>calls', env: {K: own}, secrets: {TOKEN: 'ssm-secure:token'}}
  c: {command: 'echo "[$TOKEN]" >>calls; echo "using $DB_PASSWORD"', env: {DB_PASSWORD: from-the-template}}"#,
    );
    m.sh(&format!("OUTER=kept {RUN}")).exits(0);
    assert_eq!(m.lines("calls"), ["tok-8c1f55aa kept", "tok-8c1f55aa own", "[]"]);
    let traces = traces(&m);
    assert!(traces.contains("**** kept") && traces.contains("using ****") && !traces.contains("tok-8c"), "{traces}");
}

#[test]
fn a_secret_that_cannot_be_had_fails_the_step_and_shows_no_value() {
    let m = machine();
    for (location, words) in [
        ("secretsmanager:db:SecretString:Password", "has no key \"Password\""),
        ("secretsmanager:token:SecretString:password", "is not a JSON object"),
        ("secretsmanager:absent", "ResourceNotFoundException"),
        ("secretsmanager:db:password", "expected secretsmanager:ID"),
        ("tok-8c1f55aa", "expected where the secret is"),
    ] {
        m.config(&format!(
            "commands: {{a: {{command: touch ran, ignoreErrors: true, secrets: {{DB: '{location}'}}}}}}"
        ));
        m.boot("").exits(1).says(words).never_says("w0rd").never_says("tok-8c");
    }
    assert!(!m.has("ran"));
    assert_eq!(m.signals(), [FAILURE; 5]);
}

#[test]
fn a_misspelled_tag_is_reported_and_a_name_cannot_be_ambiguous() {
    let m = machine();
    m.config("files: {'@/a': {content: '{{TOKN}}', secrets: {TOKEN: 'ssm:token'}}}");
    m.sh("cfn-boot check init.yaml").says("{{TOKN}} is not filled in; did you mean {{TOKEN}}?");
    m.config("files: {'@/a': {content: '{{TOKEN}}', context: {TOKEN: x}, secrets: {TOKEN: 'ssm:token'}}}");
    m.boot("").exits(1).says("in both context and secrets");
}

#[test]
fn a_rotated_secret_is_a_change_that_a_plan_sees_and_a_service_restarts_for() {
    let m = machine();
    m.stub("systemctl", "case $1 in is-*|show|daemon-reload) ;; *) echo \"$*\" >>@/calls;; esac");
    m.config(
        "files:
  '@/conf': {content: 'token={{TOKEN}}', mode: '644', secrets: {TOKEN: 'ssm:token'}}
  '@/whole': {source: 'ssm:token'}
services: {systemd: {app: {ensureRunning: true, files: ['@/conf']}}}",
    );
    let plan = || {
        let shown = m.sh("cfn-boot plan init.yaml --json --show-secrets").exits(0).never_says("tok-");
        shown.steps("change")[..2].join(" ")
    };
    assert_eq!(plan(), "conf:create whole:create");
    assert!(m.requests("").is_empty());
    m.boot("").exits(0);
    m.boot("").exits(0);
    assert_eq!((plan().as_str(), m.lines("calls").len()), ("conf:none whole:none", 1));
    m.write("aws/secrets/token", "tok-rotated");
    assert_eq!(plan(), "conf:update whole:update");
    m.boot("").exits(0);
    assert_eq!((m.read("conf").as_str(), m.lines("calls").len()), ("token=tok-rotated", 2));
    m.sh("rm aws/secrets/token; cfn-boot plan init.yaml").exits(0).says("not compared").says("ParameterNotFound");
    assert_eq!(plan(), "conf:unknown whole:unknown");
}

#[test]
fn the_settings_beside_a_password_stay_readable() {
    let m = machine();
    m.config(
        r#"files:
  '@/db.json': {source: 'secretsmanager:db'}
  '@/app.env': {content: "DB_HOST=db.internal\nDB_PASSWORD=dolphin\n", mode: '600'}
commands: {a: {command: 'set -x; . ./app.env; echo postgres on 5432; false -p$DB_PASSWORD'}}"#,
    );
    m.boot("").exits(1).says("DB_HOST=db.internal").says("postgres on 5432").says("false -p****").never_says("dolphin");
}

#[test]
fn output_that_comes_just_after_a_failure_is_its_cause() {
    let m = machine();
    m.config("commands: {a: {command: '(sleep 0.1; echo login failed for $T) & exit 3', secrets: {T: 'ssm:token'}}}");
    m.boot("").exits(3).says("| login failed for ****");
}

#[test]
fn a_daemon_is_masked_for_later_secrets_and_its_log_rolls() {
    let m = machine();
    m.metadata(
        "AWS::CloudFormation::Init:
           configSets: {default: [start, later]}
           start: {commands: {a: {command: '(while test -d bin -a ! -e go; do sleep 0.05; done; seq 900000; echo got $(cat token)) &'}}}
           later: {files: {'@/token': {source: 'ssm:token'}}}",
    );
    m.boot("").exits(0);
    m.write("go", "");
    eventually("the daemon's last line", || m.read("state/cfn-init-cmd.log").contains("got "));
    assert!(m.read("state/cfn-init-cmd.log").ends_with("got ****\n") && m.has("state/cfn-init-cmd.log.1"));
}

#[test]
fn a_private_download_that_is_too_large_to_mask_is_a_warning() {
    let m = machine();
    m.write("aws/www/big", &format!("password=at-the-start\n{}", "some line\n".repeat(110_000)));
    m.config("files: {'@/big': {source: '@web/big', mode: '600'}}\ncommands: {a: {command: head -1 big; exit 1}}");
    m.boot("").exits(1).says("only the first 1 MiB").says("password=****");
}

/// Random secrets arrive in each way. Their files are then deleted, and they are printed in random chunks by commands
/// and daemons, before and after a reboot.
#[test]
fn no_random_secret_is_found_anywhere() {
    const SYMBOLS: &[u8] = b"abcdefghijkmnopqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ0123456789!%&+-/<=>?^_~";
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let secrets: [String; 5] = std::array::from_fn(|_| {
            let length = if random.bool() { random.usize(12..40) } else { random.usize(40..400) };
            (0..length).map(|_| char::from(*random.choice(SYMBOLS).unwrap())).collect()
        });
        let [named, in_json, in_env, downloaded, inline] = &secrets;
        let m = machine();
        m.write("aws/secrets/named", named)
            .write("aws/secrets/json", &json!({"port": 1, "password": in_json}).to_string());
        m.write("aws/www/env", &format!("HOST=db.internal\nAPI_TOKEN='{in_env}'\n")).write("aws/www/key", downloaded);
        let mut forms = secrets.to_vec();
        for secret in [named, in_json] {
            let escaped = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
            forms.extend([BASE64_STANDARD.encode(secret), escaped]);
        }
        let mut printer = |name: &str| {
            let mut text = String::new();
            for form in &forms {
                // Some cross the place where a long line is cut.
                let padding = if random.u8(..4) == 0 { random.usize(60_000..66_000) } else { random.usize(1..9) };
                text += &format!("{}{form}{}", ".".repeat(padding), if random.bool() { "\n" } else { " " });
            }
            let (mut script, mut rest) = (String::new(), text.as_str());
            while !rest.is_empty() {
                let dots = rest.len() - rest.trim_start_matches('.').len();
                let (chunk, later) = rest.split_at((dots + random.usize(1..150)).min(rest.len()));
                script += &format!("printf %s '{chunk}'; sleep 0.002\n");
                rest = later;
            }
            m.write(name, &format!("{script}echo; echo end of {name}\n"));
            json!({"command": format!("sh {name} & sleep 0.0{}", random.u8(..10))})
        };
        let (first, second) = (printer("first"), printer("second"));
        printer("last");
        let config = json!({
            "files": {
                "@/in/json": {"source": "secretsmanager:json"},
                "@/in/env": {"source": "@web/env", "mode": "600"},
                "@/in/key": {"source": "@web/key", "mode": "640"},
                "@/in/inline": {"content": inline, "mode": "600"},
            },
            "commands": {
                "1": {"command": "rm -r in aws/secrets aws/www/*", "secrets": {"NAMED": "ssm:named"}},
                "2": first,
                "3": {"command": "true", "waitAfterCompletion": "forever"},
                "4": second,
                "5": {"command": "sh last; exit 1"},
            },
        });
        m.write("aws/metadata/Server", &json!({"AWS::CloudFormation::Init": {"config": config}}).to_string());
        let find_none = |forms: &[String], text: &str| {
            for part in forms.iter().flat_map(|form| form.as_bytes().chunks_exact(8)) {
                let part = str::from_utf8(part).unwrap();
                assert!(!text.contains(part), "seed {seed}: {part} in {}", text.replace('.', ""));
            }
        };
        let before = m.boot("-v --report s3://bucket/reports/").exits(0).stderr;
        // The metadata, with the inline secret, is in the journal until the run ends. No fetched secret ever is.
        find_none(&secrets[..4], &traces(&m));
        let after = m.sh("CFN_BOOT_BOOT_ID=second cfn-boot resume").exits(1).says("****").stderr;
        eventually("both daemons", || {
            ["first", "second"].iter().all(|name| m.read("state/cfn-init-cmd.log").contains(&format!("end of {name}")))
        });
        assert!(m.read("aws/uploads").contains("****") && !m.read("state/journal.jsonl").contains("masks"));
        find_none(&forms, &(before + &after + &traces(&m)));
    }
}

#[test]
fn an_inherited_password_is_masked_and_the_working_directory_is_not() {
    let m = machine();
    m.config(r#"commands: {a: {command: 'echo "$DB_PASSWORD in $DIRECTORY with $SECRET_BACKEND"; false'}}"#);
    let script = format!("mkdir x7Kq2; cd x7Kq2; DIRECTORY=$PWD DB_PASSWORD=handed-down SECRET_BACKEND=vault {RUN}");
    m.sh(&script).exits(1).says("**** in /").says("x7Kq2 with vault");
    assert!(!traces(&m).contains("handed-down"));
}

#[test]
fn a_nested_init_shares_its_masks_in_both_directions() {
    let m = machine();
    let inner = json!({"AWS::CloudFormation::Init": {"config": {
        "files": {"@/inner": {"source": "ssm:inner"}},
        "commands": {"a": {"command": "echo inside $(cat outer)"}},
    }}});
    m.write("aws/secrets/inner", "inner-77aa01").write("nested.json", &m.expand(&inner.to_string())).config(
        "files: {'@/outer': {source: 'ssm:token'}}
commands:
  a: {command: 'cfn-init --region us-west-2 nested.json && echo same step $(cat inner)'}
  b: {command: 'true', waitAfterCompletion: forever}
  c: {command: 'echo after the reboot $(cat inner); false'}",
    );
    m.boot("").exits(0);
    m.sh("CFN_BOOT_BOOT_ID=second cfn-boot resume").exits(1).says("after the reboot ****");
    let traces = traces(&m);
    assert!(traces.contains("inside ****") && traces.contains("same step ****"), "{traces}");
    assert!(!traces.contains("tok-8c") && !traces.contains("inner-77"), "{traces}");
}
