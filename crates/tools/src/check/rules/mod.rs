//! A file for each rule: its reason, a bad and a good example, and the functions that look for it.
//! The rules that need no function share `while_reading`.
//!
//! To add a rule, add a line to `crates/template/src/rule.rs`, and a file here with a function for one of the levels in
//! `ForEach`. The tests run both examples, and compare the messages with a snapshot, which
//! `INSTA_UPDATE=always cargo test --lib each_rule` records. Each further kind of mistake gets a line in
//! `tests/fixtures/mistakes.txt`.

mod already_exists;
mod apt_update;
mod aws_cli;
mod backup_loaded;
mod bad_boolean;
mod bad_timeout;
mod bash_syntax;
mod changed_value;
mod cloud_config;
mod command_order;
mod crlf;
mod cron_file;
mod dead_trigger;
mod doubled_slash;
mod dynamic_reference;
mod early_signal;
mod ecs_deadlock;
mod empty_default;
mod empty_file;
mod endless_wait;
mod ends_before_signal;
mod env_drops_path;
mod examples;
mod failing_command;
mod failure_never_signalled;
mod file_mode;
mod fstab_line;
mod health_check;
mod hidden_file;
mod hup_config;
mod imdsv1;
mod invalid_content;
mod inverted_test;
mod joined_lines;
mod late_volume;
mod limit;
mod lost_backslash;
mod lost_trap;
mod made_later;
mod misplaced_attribute;
mod missing_base64;
mod missing_region;
mod missing_sub;
mod missing_tool;
mod mustache_name;
mod never_applied;
mod never_made;
mod never_returns;
mod never_signals;
mod no_access;
mod no_deadline;
mod no_network;
mod nobody_waits;
mod not_a_command;
mod not_examined;
mod not_executable;
mod not_mime;
mod not_started;
mod nvme_number;
mod pasted_character;
mod prompt;
mod refused_disk;
mod rolling_update;
mod secret_in_metadata;
mod shebang;
mod shell_syntax;
mod shellcheck;
mod signal_count;
mod stringified_content;
mod symlink_mode;
mod tool_flags;
mod unit_file;
mod unquoted_mode;
mod unset_variable;
mod unused_config;
mod user_data_size;
mod while_reading;
mod windows_script;
mod wrong_architecture;
mod wrong_arguments;
mod wrong_device;
mod wrong_download;
mod wrong_image;
mod wrong_path;
mod wrong_resource;
mod wrong_setting;
mod wrong_signal_target;

use std::collections::BTreeSet;

use examples::{AMAZON_LINUX, Good, UBUNTU};
pub use examples::{Example, Frame, explain};
pub use not_examined::is_about_unread_metadata;

use super::lint::Lint;
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{CommandRun, Metadata, ReadUserData, ShellScript, WrittenFile, WrittenStep};
use cfn_boot_template::{Entry, Node, Rule};

pub struct Definition {
    pub reason: &'static str,
    /// Where the examples stand in a template.
    pub frame: Frame,
    pub bad: &'static str,
    pub good: Good,
    pub checks: &'static [ForEach],
}

/// What a function is called for.
#[derive(Clone, Copy)]
pub enum ForEach {
    Template(fn(&mut Lint)),
    Resource(fn(&Entry, &mut Lint)),
    Metadata(fn(&Metadata, &mut Lint)),
    Step(fn(&WrittenStep, &mut Lint)),
    UserData(fn(&ReadUserData, &mut Lint)),
    /// Each file that a step, a script or cloud-config writes.
    File(fn(&WrittenFile, &mut Lint)),
    /// Each shell script: user data, commands, tests, hook actions and files.
    Script(fn(&ShellScript, &mut Lint)),
    /// Each command of those, and of cron's jobs.
    Command(fn(CommandRun, &mut Lint)),
    /// Each command that calls one of the tools, on Windows too.
    Call(fn(CommandRun, &mut Lint)),
    /// Each instance's user data and steps, in the order in which they run.
    Boot(fn(&Boot, &mut Lint)),
    /// Each resource, after all boots are in the tally of signals.
    Waiter(fn(&Entry, &mut Lint)),
}

/// The advice for a name that does not exist.
fn suggestion(meant: Option<&str>, otherwise: &str) -> String {
    meant.map_or(otherwise.to_owned(), |meant| format!("did you mean {meant}?"))
}

/// Adds the keys of every map in a node.
fn add_keys<'a>(node: &'a Node, keys: &mut BTreeSet<&'a str>) {
    keys.extend(node.entries().iter().map(|entry| &*entry.key));
    node.children().for_each(|child| add_keys(child, keys));
}

pub fn definition(rule: Rule) -> &'static Definition {
    match rule {
        Rule::Syntax => &while_reading::SYNTAX,
        Rule::Limit => &limit::RULE,
        Rule::DuplicateKey => &while_reading::DUPLICATE_KEY,
        Rule::Parameter => &while_reading::PARAMETER,
        Rule::Function => &while_reading::FUNCTION,
        Rule::ConfigSet => &while_reading::CONFIG_SET,
        Rule::Invalid => &while_reading::INVALID,
        Rule::UnknownValue => &while_reading::UNKNOWN_VALUE,
        Rule::UndecidedCondition => &while_reading::UNDECIDED_CONDITION,
        Rule::Windows => &while_reading::WINDOWS,
        Rule::UnknownKey => &while_reading::UNKNOWN_KEY,
        Rule::CommandOrder => &command_order::RULE,
        Rule::UnusedConfig => &unused_config::RULE,
        Rule::DeadTrigger => &dead_trigger::RULE,
        Rule::UnquotedMode => &unquoted_mode::RULE,
        Rule::SymlinkMode => &symlink_mode::RULE,
        Rule::StringifiedContent => &stringified_content::RULE,
        Rule::EnvDropsPath => &env_drops_path::RULE,
        Rule::DynamicReference => &dynamic_reference::RULE,
        Rule::SecretInMetadata => &secret_in_metadata::RULE,
        Rule::UserDataSize => &user_data_size::RULE,
        Rule::WrongResource => &wrong_resource::RULE,
        Rule::NeverSignals => &never_signals::RULE,
        Rule::FailureNeverSignalled => &failure_never_signalled::RULE,
        Rule::NobodyWaits => &nobody_waits::RULE,
        Rule::NoDeadline => &no_deadline::RULE,
        Rule::ShellSyntax => &shell_syntax::RULE,
        Rule::BashSyntax => &bash_syntax::RULE,
        Rule::Shebang => &shebang::RULE,
        Rule::Crlf => &crlf::RULE,
        Rule::LostBackslash => &lost_backslash::RULE,
        Rule::JoinedLines => &joined_lines::RULE,
        Rule::PastedCharacter => &pasted_character::RULE,
        Rule::NotACommand => &not_a_command::RULE,
        Rule::WrongArguments => &wrong_arguments::RULE,
        Rule::AwsCli => &aws_cli::RULE,
        Rule::Prompt => &prompt::RULE,
        Rule::NeverReturns => &never_returns::RULE,
        Rule::EndlessWait => &endless_wait::RULE,
        Rule::InvertedTest => &inverted_test::RULE,
        Rule::EcsDeadlock => &ecs_deadlock::RULE,
        Rule::EndsBeforeSignal => &ends_before_signal::RULE,
        Rule::LostTrap => &lost_trap::RULE,
        Rule::UnsetVariable => &unset_variable::RULE,
        Rule::MissingSub => &missing_sub::RULE,
        Rule::ChangedValue => &changed_value::RULE,
        Rule::EmptyDefault => &empty_default::RULE,
        Rule::DoubledSlash => &doubled_slash::RULE,
        Rule::ShellCheck => &shellcheck::RULE,
        Rule::MissingBase64 => &missing_base64::RULE,
        Rule::NotMime => &not_mime::RULE,
        Rule::CloudConfig => &cloud_config::RULE,
        Rule::WindowsScript => &windows_script::RULE,
        Rule::ToolFlags => &tool_flags::RULE,
        Rule::MissingRegion => &missing_region::RULE,
        Rule::NeverApplied => &never_applied::RULE,
        Rule::EarlySignal => &early_signal::RULE,
        Rule::WrongSignalTarget => &wrong_signal_target::RULE,
        Rule::MissingTool => &missing_tool::RULE,
        Rule::InvalidContent => &invalid_content::RULE,
        Rule::WrongSetting => &wrong_setting::RULE,
        Rule::UnitFile => &unit_file::RULE,
        Rule::HupConfig => &hup_config::RULE,
        Rule::MustacheName => &mustache_name::RULE,
        Rule::BadBoolean => &bad_boolean::RULE,
        Rule::BackupLoaded => &backup_loaded::RULE,
        Rule::CronFile => &cron_file::RULE,
        Rule::FileMode => &file_mode::RULE,
        Rule::WrongDownload => &wrong_download::RULE,
        Rule::MadeLater => &made_later::RULE,
        Rule::NeverMade => &never_made::RULE,
        Rule::WrongPath => &wrong_path::RULE,
        Rule::NotExecutable => &not_executable::RULE,
        Rule::NotStarted => &not_started::RULE,
        Rule::WrongImage => &wrong_image::RULE,
        Rule::WrongArchitecture => &wrong_architecture::RULE,
        Rule::AlreadyExists => &already_exists::RULE,
        Rule::FailingCommand => &failing_command::RULE,
        Rule::EmptyFile => &empty_file::RULE,
        Rule::AptUpdate => &apt_update::RULE,
        Rule::NvmeNumber => &nvme_number::RULE,
        Rule::WrongDevice => &wrong_device::RULE,
        Rule::RefusedDisk => &refused_disk::RULE,
        Rule::LateVolume => &late_volume::RULE,
        Rule::FstabLine => &fstab_line::RULE,
        Rule::HiddenFile => &hidden_file::RULE,
        Rule::NoAccess => &no_access::RULE,
        Rule::NoNetwork => &no_network::RULE,
        Rule::HealthCheck => &health_check::RULE,
        Rule::Imdsv1 => &imdsv1::RULE,
        Rule::SignalCount => &signal_count::RULE,
        Rule::BadTimeout => &bad_timeout::RULE,
        Rule::RollingUpdate => &rolling_update::RULE,
        Rule::MisplacedAttribute => &misplaced_attribute::RULE,
        Rule::NotExamined => &not_examined::RULE,
    }
}
