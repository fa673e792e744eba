//! `cfn-boot schema`: a JSON Schema for editors. It checks keys and shapes, and leaves values to `check`.
//!
//! An editor drops the tag of a short function, so it sees `!Ref Mode` as text, and `!If [...]` as a list. For that
//! reason no text has a pattern, and a list can stand for text or for a map.

use serde_json::{Map, Value, json};

use cfn_boot_runtime::failure::Result;
use cfn_boot_runtime::log;
use cfn_boot_template::model::{PackageManager, Section};
use cfn_boot_template::plan::SETS_KEY;
use cfn_boot_template::{AUTHENTICATION_KEY, INIT_KEY};

const FUNCTION: &str = "^(Ref$|Fn::)";
const LOCATION: &str = "An https:// or http:// URL, or an absolute path. cfn-boot also takes s3://BUCKET/KEY, \
                        ssm:NAME and secretsmanager:ID.";

/// A key, the name of its value's definition, and its description.
type Key<'a> = (&'a str, &'a str, &'a str);

#[rustfmt::skip]
const FILE: &[Key] = &[
    ("content", "anything", "Text, or a map or list that is written as JSON. For a link, its target. If it is not empty, source is ignored."),
    ("source", "text", LOCATION),
    ("encoding", "text", "base64, if the content is encoded."),
    ("context", "anything", "Values for Mustache tags. Even if empty, it makes the text or the download a Mustache template."),
    ("mode", "text", "Octal, in quotes, such as \"000644\". 120xxx makes a link to content, and sets the mode of its target to xxx."),
    ("owner", "text", "A user's name or number. The default is the running user."),
    ("group", "text", "A group's name or number. The default is that of the running user."),
    ("authentication", "text", "The name of a block in AWS::CloudFormation::Authentication."),
    ("sha256", "text", "cfn-boot only. The file is not written unless it has this digest."),
    ("validate", "text", "cfn-boot only. A command that must accept the new content before it is put in place. %s is its path."),
    ("backup", "boolean", "cfn-boot only. If false, a replaced file is not kept as NAME.bak."),
    ("secrets", "secrets", "cfn-boot only. NAME: LOCATION. {{NAME}} in the content becomes the secret, and the mode defaults to 600."),
];

#[rustfmt::skip]
const SOURCE: &[Key] = &[
    ("source", "text", LOCATION),
    ("sha256", "text", "Nothing is unpacked unless the archive has this digest."),
    ("authentication", "text", "The name of a block in AWS::CloudFormation::Authentication."),
];

#[rustfmt::skip]
const COMMAND: &[Key] = &[
    ("command", "text", "Text for /bin/sh -c, or a list of arguments."),
    ("test", "text", "The command is skipped unless this one exits with 0."),
    ("env", "environment", "NAME: VALUE. It replaces the whole environment, including PATH, for test too."),
    ("cwd", "text", "The working directory, for test too. ~ is expanded."),
    ("runas", "text", "The user who runs the command."),
    ("ignoreErrors", "boolean", "If true, a failure does not end the run, unless the command could not start."),
    ("defaults", "text", "A command that prints a JSON object of these keys, for those that are left out."),
    ("waitAfterCompletion", "text", "forever makes cfn-boot run continue after a reboot. Any other value does nothing on Linux."),
    ("timeout", "text", "cfn-boot only. The limit for each try, such as 90, 90s, 15m or PT15M."),
    ("retries", "text", "cfn-boot only. The number of further tries, after pauses that grow to 30 s."),
    ("secrets", "secrets", "cfn-boot only. NAME: LOCATION. Secrets that are added to the environment, for test too."),
];

#[rustfmt::skip]
const SERVICE: &[Key] = &[
    ("enabled", "boolean", "Whether the service starts at boot."),
    ("ensureRunning", "boolean", "Whether the service runs now."),
    ("files", "names", "Restart if one of these files of the same config gets new content."),
    ("sources", "names", "Restart if the same config unpacks an archive into one of these directories."),
    ("packages", "packageNames", "MANAGER: [NAME]. Restart if the same config installs one of these packages."),
    ("commands", "names", "Restart if one of these commands of the same config runs."),
    ("users", "names", "Restart if the same config creates or changes one of these users."),
    ("groups", "names", "Restart if the same config creates one of these groups."),
];

#[rustfmt::skip]
const SERVICE_MANAGERS: &[Key] = &[
    ("systemd", "servicesByName", "Services by name, managed with systemctl."),
    ("sysvinit", "servicesByName", "Services by name. On a machine with systemd, this manages native units too."),
    ("windows", "servicesByName", "Windows services. cfn-boot shows them in a plan, and cannot run them."),
];

#[rustfmt::skip]
const CHECK: &[Key] = &[
    ("url", "text", "Passes when a GET of this URL gives 2xx."),
    ("contains", "text", "With url: text that the response must contain."),
    ("tcp", "text", "Passes when HOST:PORT, or this port on the machine itself, accepts a connection."),
    ("file", "text", "Passes when this absolute path exists."),
    ("command", "text", "Passes when this command exits with 0. Text for /bin/sh -c, or a list of arguments."),
    ("unit", "text", "Passes when this systemd unit is active."),
    ("image", "text", "Passes when REPOSITORY:TAG or REPOSITORY@DIGEST is in ECR."),
    ("timeout", "text", "How long to wait, such as 90s or 15m. The default is 5 minutes."),
];

const GROUP: &[Key] = &[("gid", "text", "The group's number. It is an error if the group exists with another one.")];

#[rustfmt::skip]
const USER: &[Key] = &[
    ("uid", "text", "The user's number. It is an error if the user exists with another one."),
    ("groups", "names", "The groups that the user is added to."),
    ("homeDir", "text", "The home directory. It is not created."),
];

#[rustfmt::skip]
const CREDENTIALS: &[Key] = &[
    ("type", "text", "S3 or basic."),
    ("buckets", "names", "For S3: the buckets that these credentials are used for."),
    ("roleName", "text", "For S3: the instance's role."),
    ("accessKeyId", "text", "For S3: an access key, instead of roleName."),
    ("secretKey", "text", "For S3: the secret access key for accessKeyId."),
    ("uris", "names", "For basic: the hosts that these credentials are used for."),
    ("username", "text", "For basic: the user's name."),
    ("password", "text", "For basic: the password."),
];

#[rustfmt::skip]
const METADATA: &[Key] = &[
    (INIT_KEY, "init", "Configs by name. Without configSets, only the one named config runs."),
    (AUTHENTICATION_KEY, "authentication", "Credentials for downloads, by name."),
];

fn section(section: Section) -> Key<'static> {
    let description = match section {
        Section::Packages => "Packages to install, by package manager. This section runs first.",
        Section::Groups => "System groups to create, by name.",
        Section::Users => "System users to create, by name. They cannot log in.",
        Section::Sources => {
            "DIRECTORY: LOCATION. Tar or zip archives to unpack. cfn-boot also takes a map with source."
        }
        Section::Files => "Files and links to write, by absolute path.",
        Section::Commands => {
            "Commands by name. They run in alphabetical order, not in the order in which they are written."
        }
        Section::Services => "Services to enable, start and restart, by service manager.",
        Section::WaitFor => "cfn-boot only. Checks by name, each of one kind. The signal is sent after they pass.",
    };
    (section.key(), section.key(), description)
}

fn package_manager((key, manager): (&'static str, PackageManager)) -> Key<'static> {
    let description = match manager {
        PackageManager::Rpm => "LABEL: LOCATION. RPM files to install.",
        PackageManager::Apt => "NAME: VERSIONS, for apt. [] means any version.",
        PackageManager::Yum => "NAME: VERSIONS, for yum or dnf. [] means any version. A name can be a @group.",
        PackageManager::Zypper => "NAME: VERSIONS, for zypper. [] means any version.",
        PackageManager::Python => "NAME: VERSIONS or a URL, for pip3. [] means any version.",
        PackageManager::Rubygems => "NAME: VERSIONS, for gem. Every listed version is installed.",
    };
    (key, "versionsByName", description)
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

/// Draft 7 ignores whatever is beside a `$ref`, so the reference goes one level down.
fn properties(keys: &[Key]) -> Map<String, Value> {
    let property = |(key, value, description): &Key| {
        ((*key).to_owned(), json!({"description": description, "allOf": [reference(value)]}))
    };
    keys.iter().map(property).collect()
}

/// What a definition takes in place of a map, besides functions.
#[derive(Clone, Copy, PartialEq)]
enum Otherwise {
    Empty,
    Anything,
}

/// A map with these keys, and with `others` as the schema for any other key. The branches of `Fn::If` are checked too.
fn map(name: &str, keys: &[Key], others: Value, otherwise: Otherwise) -> (String, Value) {
    let branches = json!({"items": [true, reference(name), reference(name)]});
    let mut schema =
        json!({"patternProperties": {FUNCTION: true, "^Fn::If$": branches}, "additionalProperties": others});
    if !keys.is_empty() {
        schema["properties"] = properties(keys).into();
    }
    if otherwise == Otherwise::Empty {
        schema["allOf"] = json!([reference("map"), branches]);
    }
    (name.to_owned(), schema)
}

fn definitions() -> Map<String, Value> {
    let fixed = |name, keys: &[Key]| map(name, keys, false.into(), Otherwise::Empty);
    let lenient = |name, keys| map(name, keys, false.into(), Otherwise::Anything);
    let named = |name, value| map(name, &[], reference(value), Otherwise::Empty);
    let managers = PackageManager::BY_KEY.map(package_manager);
    let msi = ("msi", "versionsByName", "Windows installers. cfn-boot shows them in a plan, and cannot run them.");
    let restarts = managers.map(|(key, ..)| (key, "names", "The names of packages in the same config."));
    let sets =
        (SETS_KEY, "configSets", "Lists of configs by name. The set named default runs, unless others are chosen.");
    let set = ("ConfigSet", "text", "The name of another config set, which runs at this place.");
    let mut member = map("member", &[set], false.into(), Otherwise::Anything);
    member.1["items"] = reference("member");
    let plain = [
        ("anything", json!({})),
        ("names", json!({})),
        ("text", json!({"patternProperties": {FUNCTION: true}, "additionalProperties": false})),
        ("boolean", json!({"allOf": [reference("text")], "examples": [true, false]})),
        ("environment", json!({"patternProperties": {FUNCTION: true}, "additionalProperties": reference("text")})),
        (
            "map",
            json!({"anyOf": [
                {"type": ["object", "null"]},
                {"enum": ["", [], "AWS::NoValue"]},
                {"type": "array", "minItems": 3, "maxItems": 3, "items": [{"type": "string"}]},
            ]}),
        ),
    ];
    let maps = [
        map("init", &[sets], reference("config"), Otherwise::Empty),
        named("configSets", "member"),
        member,
        fixed("config", &Section::ALL.map(section)),
        fixed("packages", &[&managers[..], &[msi]].concat()),
        named("versionsByName", "text"),
        named("groups", "group"),
        lenient("group", GROUP),
        named("users", "user"),
        fixed("user", USER),
        named("sources", "source"),
        lenient("source", SOURCE),
        named("files", "file"),
        fixed("file", FILE),
        named("commands", "command"),
        fixed("command", COMMAND),
        named("secrets", "text"),
        fixed("services", SERVICE_MANAGERS),
        named("servicesByName", "service"),
        lenient("service", SERVICE),
        fixed("packageNames", &restarts),
        named("waitFor", "check"),
        fixed("check", CHECK),
        named("authentication", "credentials"),
        fixed("credentials", CREDENTIALS),
    ];
    // Metadata can have any other key, but one that ends like these two is a misspelling.
    let spelling = json!({"if": {"pattern": "^[Aa][Ww][Ss]:.*:([Ii]nit|[Aa]uthentication)$"}, "then": {"enum": [INIT_KEY, AUTHENTICATION_KEY]}});
    let metadata = ("metadata".to_owned(), json!({"properties": properties(METADATA), "propertyNames": spelling}));
    [metadata].into_iter().chain(maps).chain(plain.map(|(name, schema)| (name.to_owned(), schema))).collect()
}

pub fn main() -> Result<u8> {
    let metadata = properties(&[("Metadata", "metadata", "The metadata of one resource.")]);
    let mut top = metadata.clone();
    let resources = json!({"description": "In a template, only each resource's Metadata is checked.", "additionalProperties": {"properties": metadata}});
    top.insert("Resources".to_owned(), resources);
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Printed by cfn-boot schema.",
        "title": "cfn-boot metadata",
        "description": "A document with AWS::CloudFormation::Init, or a template whose resources have it.",
        "type": "object",
        "anyOf": [{"required": [INIT_KEY]}, {"required": ["Metadata"]}, {"required": ["Resources"]}],
        "allOf": [reference("metadata")],
        "properties": top,
        "definitions": definitions(),
    });
    log::print(format!("{schema:#}\n"));
    Ok(0)
}
