//! One thing that happens in a boot.

use super::commands::installed_by;
use crate::read::{Call, CloudSettings, CommandRun, Place, Role, WrittenFile, WrittenStep, is_among};
use cfn_boot_template::model::Action;
use cfn_boot_template::shell::{Join, Question, When, is_known, readable};
use cfn_boot_template::{Extent, Fact, Node};

/// Words in a step's `test` that suggest that it checks which system this is, separated by `|`.
const SYSTEM_TESTS: &str = "release|uname|which |command -v|type |hash |debian|ubuntu|/usr/bin/|<unknown:|rpm ";

#[derive(Clone, Copy)]
pub struct BootEvent<'a> {
    pub what: What<'a>,
    pub when: When,
    /// Whether it happens, with the parameters' values, in a boot that does not fail first.
    pub runs: Fact,
    /// A condition on the way to it may ask which system this is.
    pub depends_on_system: bool,
    /// Whatever leads to its script or step is unconditional.
    pub is_reached: bool,
    /// User data does not wait for it.
    pub is_detached: bool,
    /// The step that it is, or is part of.
    pub step: Option<&'a WrittenStep>,
}

#[derive(Clone, Copy)]
pub enum What<'a> {
    Step(&'a WrittenStep),
    Run(CommandRun<'a>),
    /// From cloud-config.
    File(&'a WrittenFile),
    /// The users, groups and packages of cloud-config.
    CloudConfig(&'a CloudSettings),
    /// Something runs that the template does not show.
    Unseen,
}

/// The `packages` of a config or of cloud-config, or a command that installs packages.
pub struct Installation<'a> {
    /// The key or the program.
    pub manager: &'a str,
    pub packages: Vec<&'a str>,
}

impl<'a> BootEvent<'a> {
    pub fn run(&self) -> Option<CommandRun<'a>> {
        if let What::Run(run) = self.what { Some(run) } else { None }
    }

    pub fn call(&self) -> Option<(CommandRun<'a>, &'a Call)> {
        self.run().and_then(|run| Some((run, run.call()?)))
    }

    pub fn file(&self) -> Option<&'a WrittenFile> {
        match self.what {
            What::Step(step) => step.file.as_ref(),
            What::Run(run) => run.file(),
            What::File(file) => Some(file),
            What::CloudConfig(_) | What::Unseen => None,
        }
    }

    /// How many short events it is as much work as, since the rules read all of it each time that it happens.
    pub fn weight(&self) -> usize {
        let size = match self.what {
            What::Run(run) => {
                let words = run.words_and_outputs().chain(&run.invocation().input_text);
                words.map(|word| Extent::of_scalar(&word.text)).fold(Extent::default(), Extent::plus)
            }
            What::Step(step) => Extent::of(&step.entry.node),
            What::File(_) | What::CloudConfig(_) | What::Unseen => Extent::default(),
        };
        let content = self.file().and_then(|file| file.content.as_ref()).map_or(0, |content| content.text().len());
        1 + size.nodes / 4 + size.bytes.max(content) / 256
    }

    pub fn is_unseen(&self) -> bool {
        matches!(self.what, What::Unseen)
    }

    /// Whether it may start a program of the template's author: a container, a package file, or a service of its own.
    pub fn may_start_own_software(&self) -> bool {
        let is_file = |name: &&str| name.ends_with(".rpm") || name.ends_with(".deb") || !is_known(name);
        let is_own = |each: Installation| each.manager == "rpm" || each.packages.iter().any(is_file);
        self.installation().is_some_and(is_own)
            || self.run().is_some_and(|run| is_among(run.family(), "docker docker-compose java npm yarn pm2"))
            || self.file().is_some_and(|file| file.is_unit() && !file.name().starts_with("cfn-"))
    }

    pub fn place(&self) -> Option<Place> {
        match self.what {
            What::Step(step) => Some(step.place.clone()),
            What::Run(run) => Some(run.place()),
            What::File(file) => Some(file.declared.clone()),
            What::CloudConfig(_) | What::Unseen => None,
        }
    }

    pub fn installation(&self) -> Option<Installation<'a>> {
        match self.what {
            What::Run(run) => {
                let packages: Vec<_> = installed_by(run).into_iter().map(|word| word.text.as_str()).collect();
                (!packages.is_empty()).then(|| Installation { manager: run.invocation().program(), packages })
            }
            What::Step(step) => {
                let Action::Packages(packages) = &*step.action else { return None };
                let packages = packages.wanted.keys().map(String::as_str).collect();
                Some(Installation { manager: &step.entry.key, packages })
            }
            What::CloudConfig(config) => {
                let packages = Vec::from_iter(config.packages.iter().map(|package| &*package.name));
                (!packages.is_empty()).then_some(Installation { manager: "cloud-init", packages })
            }
            What::File(_) | What::Unseen => None,
        }
    }

    /// Whether a first boot runs it on any system, and expects it to succeed.
    pub fn is_unconditional(&self) -> bool {
        self.is_reached && self.run().is_none_or(is_reached) && self.must_succeed()
    }

    /// The same, or it is in a branch that tests something other than the system. It has to fit the image then, too.
    pub fn runs_on_any_system(&self) -> bool {
        self.is_unconditional() || (self.runs != Fact::No && !self.depends_on_system && self.must_succeed())
    }

    /// Whether its step is skipped, or it is in a branch that the step's `env` chooses.
    pub fn may_be_turned_off(&self) -> bool {
        let Some(step) = self.step else { return false };
        let is_from_env = |word: &str| {
            let name = readable(word);
            name.strip_prefix("${").and_then(|name| step.get("env")?.get(name.strip_suffix('}')?)).is_some()
        };
        let asks_env = |(question, _): &(Question, Fact)| matches!(question, Question::IsEmpty(word) | Question::Equals(word, _) if is_from_env(word));
        step.is_skipped() || self.run().is_some_and(|run| run.conditions().any(asks_env))
    }

    fn must_succeed(&self) -> bool {
        self.run()
            .is_none_or(|run| (!run.is_tested || run.followed_by == Some(Join::And)) && run.script.role != Role::Test)
    }
}

/// Whether the script always gets to a command, as long as the commands before it succeed.
pub fn is_reached(run: CommandRun) -> bool {
    if run.runs != Fact::Unknown {
        // A parameter that chooses a system may also choose the image.
        return run.runs == Fact::Yes && (run.when == When::Always || !run.depends_on_system());
    }
    let chain = run.script.trace.invocations[..=run.index].iter().rev().take(16);
    for (steps_back, each) in chain.enumerate() {
        if steps_back > 0 && is_among(each.program(), "[ test which command type hash grep") {
            return false;
        } else if each.follows != Some(Join::And) {
            return each.when == When::Always;
        }
    }
    false
}

/// Whether its `test` may ask which system this is. Most tests only keep a command from running twice.
pub fn may_test_the_system(step: &WrittenStep) -> bool {
    let is_about_it = |node: &Node| {
        let text = node.text().unwrap_or_default().to_lowercase();
        SYSTEM_TESTS.split('|').any(|sign| text.contains(sign))
    };
    step.get("test").is_some_and(|test| test.any(&is_about_it))
}
