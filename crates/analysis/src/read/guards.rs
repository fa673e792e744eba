//! The conditions under which a command runs, and whether they ask which system this is.

use super::{CommandRun, is_among};
use cfn_boot_template::Fact;
use cfn_boot_template::shell::{Invocation, Question, Trace, is_known};

/// Parts of words that name a system, a release or a processor, or a place that tells them apart.
const SYSTEM_SIGNS: &str = "release version debian ubuntu amzn amazon rhel redhat centos fedora suse sles rocky alma \
    linux distr x86 amd64 aarch arm /bin/ /sbin/ /etc/issue /etc/apt /etc/yum /etc/dnf /etc/sysconfig /etc/init systemd";
/// Programs whose result shows which system this is.
const SYSTEM_PROBES: &str =
    "uname arch which command type hash hostnamectl rpm dpkg dpkg-query yum dnf apt apt-get apt-cache zypper";
/// The most conditions that are looked at for one command.
const MOST_GUARDS: usize = 32;
/// The most commands of one condition that are read. A longer one could ask anything.
const MOST_COMMANDS: usize = 16;

impl<'a> CommandRun<'a> {
    /// What the script has asked on its way here, the latest first, each with the answer that leads here.
    /// Whether it gets here at all is [`Invocation::runs`].
    pub fn conditions(self) -> impl Iterator<Item = &'a (Question, Fact)> {
        let guards = &self.script.trace.guards;
        let chain = std::iter::successors(self.guard, |index| guards[*index].outer);
        chain.take(MOST_GUARDS).flat_map(|index| &guards[index].answers)
    }

    /// Whether one of its conditions may ask which system this is.
    pub fn depends_on_system(self) -> bool {
        self.guard.is_some_and(|index| self.script.system_guards[index])
    }
}

/// For each guard of a script, whether it or one before it may ask which system this is.
pub fn system_guards(trace: &Trace) -> Vec<bool> {
    let mut found = Vec::new();
    for guard in &trace.guards {
        let is_inherited = guard.outer.is_some_and(|outer| found[outer]);
        found.push(is_inherited || guard.answers.iter().any(|(question, _)| may_ask_system(question, trace)));
    }
    found
}

fn may_ask_system(question: &Question, trace: &Trace) -> bool {
    // A value that is not known could be anything, unless it is compared with a word that names no system.
    let is_vague = |word: &str| !is_known(word) || word.contains(|c: char| c.is_ascii_digit());
    let is_probe = |command: &Invocation| {
        is_among(command.program(), SYSTEM_PROBES)
            || !is_known(command.program())
            || command.words.iter().take(MOST_COMMANDS).any(|word| has_system_sign(&word.text))
    };
    match question {
        Question::IsEmpty(word) => word.contains('$') || has_system_sign(word),
        Question::File(path) => path.starts_with('<') || has_system_sign(path),
        Question::Equals(left, right) => {
            has_system_sign(left) || has_system_sign(right) || is_vague(left) && is_vague(right)
        }
        Question::Succeeds(commands) => {
            !(1..=MOST_COMMANDS).contains(&commands.len()) || trace.invocations[commands.clone()].iter().any(is_probe)
        }
        Question::Other(words) => words.iter().any(|word| word.contains('$') || has_system_sign(word)),
    }
}

fn has_system_sign(word: &str) -> bool {
    let word = word[..word.floor_char_boundary(256)].to_lowercase();
    SYSTEM_SIGNS.split(' ').any(|sign| word.contains(sign))
}
