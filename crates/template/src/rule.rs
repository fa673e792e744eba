//! The names of the rules. Each has a file in `check/rules` with its reason and examples.

use std::fmt;

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Note,
    Warning,
    Error,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

macro_rules! rules {
    ($($rule:ident $name:literal $severity:ident $(to $highest:ident)? $summary:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Rule { $($rule,)* }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$rule => $name,)* }
            }

            /// The usual one. A case that is less sure gets a lower one.
            pub fn severity(self) -> Severity {
                match self { $(Self::$rule => Severity::$severity,)* }
            }

            /// That of a case that is sure to fail.
            pub fn highest_severity(self) -> Severity {
                match self { $(Self::$rule => Severity::$severity $(.max(Severity::$highest))?,)* }
            }

            pub fn summary(self) -> &'static str {
                match self { $(Self::$rule => $summary,)* }
            }
        }
    };
}

rules! {
    Syntax "syntax" Error "The file cannot be read as YAML or JSON",
    Limit "limit" Error "The document is larger or deeper than cfn-boot accepts",
    DuplicateKey "duplicate-key" Error "A key is written twice, so one of its values is lost",
    Parameter "parameter" Error "A value was passed that the template does not accept",
    Function "function" Error "An intrinsic function cannot be resolved",
    ConfigSet "config-set" Error "A config set is missing, circular or names a missing config",
    Invalid "invalid" Error "An entry would fail at boot",
    WrongResource "wrong-resource" Error "A named resource or config set does not exist",
    UnknownValue "unknown-value" Note "A value is resolved only at deploy time",
    UndecidedCondition "undecided-condition" Warning "A condition depends on a value that was not passed",
    Windows "windows" Warning "This is for Windows, and cannot run on Linux",
    UnknownKey "unknown-key" Warning "A key is ignored at boot",
    CommandOrder "command-order" Warning "Commands do not run in the order in which they are written",
    UnusedConfig "unused-config" Warning "No config set runs this config",
    DeadTrigger "dead-trigger" Warning "A restart trigger names no entry of its own config",
    UnquotedMode "unquoted-mode" Warning "CloudFormation may read an unquoted mode as another number",
    SymlinkMode "symlink-mode" Warning "A link's mode takes permissions away from its target",
    StringifiedContent "stringified-content" Warning "Numbers and booleans in object content arrive as strings",
    EnvDropsPath "env-drops-path" Warning "A command cannot find its program with this env",
    DynamicReference "dynamic-reference" Warning "Dynamic references are not resolved in metadata",
    NeverSignals "never-signals" Warning to Error "Nothing signals the outcome of the boot to CloudFormation",
    FailureNeverSignalled "failure-never-signalled" Warning "A failed boot does not send FAILURE",
    NobodyWaits "nobody-waits" Warning to Error "A signal is sent to a resource that waits for none",
    NoDeadline "no-deadline" Warning "The stack times out before a hung boot is reported",
    UserDataSize "user-data-size" Warning to Error "User data is over EC2's 16 KB limit",
    SecretInMetadata "secret-in-metadata" Warning "Anyone who can describe the stack can read a secret",
    ShellSyntax "shell-syntax" Error "A script or command is not valid shell",
    BashSyntax "bash-syntax" Warning to Error "Syntax that only bash has is run by dash",
    Shebang "shebang" Warning to Error "A script has no valid #! line at its very start",
    Crlf "crlf" Warning "A script has Windows line ends",
    LostBackslash "lost-backslash" Warning to Error "A long command is split where it should continue",
    JoinedLines "joined-lines" Warning to Error "Two commands end up on one line",
    PastedCharacter "pasted-character" Warning to Error "A command has a typographic quote, dash or space",
    NotACommand "not-a-command" Warning to Error "A command is misspelled, or is not a command at all",
    WrongArguments "wrong-arguments" Warning "A common program refuses its arguments",
    AwsCli "aws-cli" Warning to Error "The AWS CLI refuses a command line",
    Prompt "prompt" Warning "A command asks a question that nobody can answer",
    NeverReturns "never-returns" Warning to Error "A command keeps running, so the boot never ends",
    EndlessWait "endless-wait" Warning "A loop waits for something that does not come",
    InvertedTest "inverted-test" Warning "A command's test skips it when it is needed",
    EcsDeadlock "ecs-deadlock" Warning to Error "The boot waits for the ECS agent, which waits for the boot",
    EndsBeforeSignal "ends-before-signal" Warning to Error "User data can end before it signals",
    LostTrap "lost-trap" Warning "The trap that signals does not run, or sends the wrong result",
    UnsetVariable "unset-variable" Warning "A script reads a variable that nothing sets",
    MissingSub "missing-sub" Warning to Error "A reference is written in text that nothing substitutes",
    ChangedValue "changed-value" Warning "The shell, sed or Mustache changes the value of a parameter",
    EmptyDefault "empty-default" Warning "A parameter is empty by default where a value is needed",
    DoubledSlash "doubled-slash" Warning "A parameter and the text after it put two slashes into an S3 key",
    ShellCheck "shellcheck" Warning "ShellCheck finds a mistake that can break a boot",
    MissingBase64 "missing-base64" Error "User data is not encoded with Fn::Base64",
    NotMime "not-mime" Warning "AWS Batch is given user data that is not MIME",
    CloudConfig "cloud-config" Warning to Error "cloud-init cannot use this cloud-config",
    WindowsScript "windows-script" Warning to Error "User data for Windows does not run, or loses its result",
    ToolFlags "tool-flags" Error "A tool would refuse its command line",
    MissingRegion "missing-region" Warning "One of AWS's tools is called without a region",
    NeverApplied "never-applied" Warning "Nothing applies a resource's Init metadata",
    EarlySignal "early-signal" Warning "A boot signals twice, or before its work is done",
    WrongSignalTarget "wrong-signal-target" Warning to Error "An instance signals for another resource",
    MissingTool "missing-tool" Warning to Error "cfn-boot, cfn-init or cfn-signal is not where the script looks",
    InvalidContent "invalid-content" Warning "A JSON, YAML or configuration file does not parse",
    WrongSetting "wrong-setting" Warning "A well-known program does not accept a setting",
    UnitFile "unit-file" Warning "systemd ignores or refuses a part of a unit file",
    HupConfig "hup-config" Warning "cfn-hup cannot use its settings or a hook",
    MustacheName "mustache-name" Warning "A Mustache name is not in the file's context",
    BadBoolean "bad-boolean" Warning "A value that should be true or false is neither",
    BackupLoaded "backup-loaded" Warning "The backup of a replaced file is loaded too",
    CronFile "cron-file" Warning "cron ignores or misreads a job",
    FileMode "file-mode" Warning "A program refuses a file with this mode",
    WrongDownload "wrong-download" Warning "A URL does not give the kind of file that is needed",
    MadeLater "made-later" Warning to Error "Something is used before the step that creates it",
    NeverMade "never-made" Warning "Something is used that nothing creates",
    WrongPath "wrong-path" Warning "A path looks like a misspelling of a well-known one",
    NotExecutable "not-executable" Warning to Error "The boot runs a script that is not executable",
    NotStarted "not-started" Warning "A client is used before its server is started",
    WrongImage "wrong-image" Warning to Error "The image has no such package manager, package, service or user",
    WrongArchitecture "wrong-architecture" Warning to Error "The image or a download is for another processor",
    AlreadyExists "already-exists" Warning to Error "A command creates something that exists",
    FailingCommand "failing-command" Warning "A command exits with a non-zero code that ends the boot",
    EmptyFile "empty-file" Warning to Error "AWS's cfn-init refuses a file with no content",
    AptUpdate "apt-update" Warning "apt installs before it has read the package lists",
    NvmeNumber "nvme-number" Warning "A disk is chosen by its NVMe number, which can change",
    WrongDevice "wrong-device" Warning "The instance has no such disk, or not under this name",
    RefusedDisk "refused-disk" Warning to Error "`mounts` names the root disk, or a blank one without `format`",
    LateVolume "late-volume" Warning to Error "A volume is attached only after the boot needs it",
    FstabLine "fstab-line" Warning "A line of /etc/fstab stops the next boot",
    HiddenFile "hidden-file" Warning "A later mount hides a file",
    NoAccess "no-access" Warning to Error "The instance is not allowed to make a call to AWS",
    NoNetwork "no-network" Warning "The instance cannot reach CloudFormation",
    HealthCheck "health-check" Warning "The load balancer never finds the instance healthy",
    Imdsv1 "imdsv1" Warning to Error "A request to the metadata service has no token",
    SignalCount "signal-count" Warning to Error "The stack waits for more signals than there are instances",
    BadTimeout "bad-timeout" Error "A timeout is malformed, or shorter than the boot",
    RollingUpdate "rolling-update" Warning "A rolling update cannot work as it is set",
    MisplacedAttribute "misplaced-attribute" Warning to Error "Metadata, user data or a policy is at the wrong level",
    NotExamined "not-examined" Note "A part of the template was not checked",
}

impl Rule {
    /// As the manual gives it.
    pub fn severities(self) -> String {
        let (usual, highest) = (self.severity(), self.highest_severity());
        if usual == highest { usual.to_string() } else { format!("{usual} or {highest}") }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|rule| rule.name() == name)
    }
}
