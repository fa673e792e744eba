//! A script gives the same findings however it is spelled. The scripts are in `fixtures/respellings.txt`.

use fastrand::Rng;

use super::mistakes::template;
use crate::machine::{Machine, fixture};

const SEED: u64 = 7;
const SPELLINGS: usize = 10;
const WRAPPERS: [&str; 8] =
    ["sudo", "sudo -E", "/usr/bin/sudo --", "env LC_ALL=C", "command", "nohup", "nice -n 5", "timeout -k 5 600"];

/// Writes a script. Without a generator, it takes the first of all choices.
struct Speller {
    rng: Option<Rng>,
    /// Assignments and functions, which go before the commands.
    definitions: Vec<String>,
    /// `timeout` ends what would otherwise never return.
    may_time_out: bool,
}

impl Speller {
    fn below(&mut self, count: usize) -> usize {
        self.rng.as_mut().map_or(0, |rng| rng.usize(..count))
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }

    fn script(mut self, commands: &str) -> String {
        let mut text = String::new();
        for command in commands.split(" ; ") {
            text += &self.command(command);
            text += self.pick(&["\n", "; ", "\n\n", " # done\n"]);
        }
        self.definitions.push(text + "date");
        self.definitions.join("\n")
    }

    fn command(&mut self, written: &str) -> String {
        let written = match written.split(' ').collect::<Vec<_>>()[..] {
            ["SERVICE", verb, unit] => match (self.below(3), verb) {
                (0, _) => format!("systemctl {verb} {unit}"),
                (1, _) => format!("systemctl -q,--quiet {verb} {unit}.service"),
                (_, "enable") => format!("chkconfig {unit} on"),
                _ => format!("service {unit} {verb}"),
            },
            _ => written.to_owned(),
        };
        let (programs, arguments) = written.split_once(' ').unwrap_or((&written, ""));
        let program = self.pick(&programs.split(',').collect::<Vec<_>>());
        let mut words = vec![format!("{}{}", self.pick(&["", "", "/usr/bin/"]), program.replace('~', " "))];
        words.extend(self.arguments(arguments));
        if self.one_in(3) {
            let wrappers = &WRAPPERS[..WRAPPERS.len() - usize::from(!self.may_time_out)];
            words.insert(0, self.pick(wrappers).to_owned());
        }
        let line =
            words.into_iter().reduce(|line, word| line + self.pick(&[" ", " ", "  ", " \\\n  "]) + &word).unwrap();
        match self.below(6) {
            4 => format!("{{ {line}; }}"),
            5 => {
                let name = format!("step{}", self.definitions.len());
                self.definitions.push(format!("{name}() {{\n  {line}\n}}"));
                name
            }
            _ => line,
        }
    }

    fn arguments(&mut self, written: &str) -> Vec<String> {
        let (movable, fixed) = written.split_once(" ^ ").unwrap_or((written, ""));
        let (mut groups, mut flags) = (Vec::new(), Vec::new());
        for word in movable.split_whitespace() {
            match word.starts_with('-') {
                true => flags.push(self.flag(word)),
                false => groups.push(vec![self.value(word)]),
            }
        }
        for flag in flags.into_iter().rev() {
            // A short flag with no value can join the short flag after it.
            let at = if fixed.is_empty() { self.below(groups.len() + 1) } else { 0 };
            let is_short = |word: &str| word.starts_with('-') && !word.starts_with("--");
            match groups.get_mut(at) {
                Some(next) if flag.len() == 1 && flag[0].len() == 2 && is_short(&next[0]) && self.one_in(2) => {
                    next[0] = format!("{}{}", flag[0], &next[0][1..]);
                }
                _ => groups.insert(at, flag),
            }
        }
        groups.into_iter().flatten().chain(fixed.split_whitespace().map(|word| self.value(word))).collect()
    }

    fn flag(&mut self, written: &str) -> Vec<String> {
        let (names, value) = written.split_once('=').unwrap_or((written, ""));
        let name = self.pick(&names.split(',').collect::<Vec<_>>()).to_owned();
        if value.is_empty() {
            return vec![name];
        }
        let value = self.value(value);
        match (self.one_in(2), name.starts_with("--")) {
            (true, true) => vec![format!("{name}={value}")],
            (true, false) => vec![format!("{name}{value}")],
            (false, _) => vec![name, value],
        }
    }

    fn value(&mut self, written: &str) -> String {
        let text = written.replace('~', " ");
        let is_bare = text.chars().all(|c| c.is_ascii_alphanumeric() || "/.:-_+=@".contains(c));
        match self.below(6) {
            3 if !text.contains('"') => format!("\"{text}\""),
            5 => {
                let name = format!("word{}", self.definitions.len());
                self.definitions.push(format!("{name}='{text}'"));
                if is_bare && self.one_in(2) { format!("${name}") } else { format!("\"${name}\"") }
            }
            0..=2 if is_bare => text,
            _ => format!("'{text}'"),
        }
    }
}

#[test]
fn spellings_that_mean_the_same_give_the_same_findings() {
    let (m, text, mut rng) = (Machine::new(), fixture("respellings.txt"), Rng::with_seed(SEED));
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut cases = Vec::new();
    for (index, line) in lines.enumerate() {
        let [rule, image, commands] = line.split(" :: ").collect::<Vec<_>>()[..] else { panic!("{line}") };
        let spell = |turn| {
            let rng = (turn > 0).then(|| rng.fork());
            let script =
                Speller { rng, definitions: Vec::new(), may_time_out: rule != "never-returns" }.script(commands);
            m.write(&format!("cases/{index}-{turn}.yaml"), &template(&format!("{rule} :: {image} :: run :: {script}")));
            script
        };
        cases.push((rule, (0..=SPELLINGS).map(spell).collect::<Vec<_>>()));
    }
    // Only cfn-boot is on PATH, so that ShellCheck is not run.
    let report = m.sh(r#"PATH=$(dirname "$(command -v cfn-boot)") cfn-boot check cases --format json"#).json();
    let found = |index: usize, turn: usize| {
        let (all, name) = (report["findings"].as_array().unwrap().iter(), format!("/{index}-{turn}.yaml"));
        let own = all.filter(|each| each["file"].as_str().unwrap().ends_with(&name) && each["severity"] != "note");
        let mut rules: Vec<_> = own.map(|each| ["rule", "severity"].map(|key| each[key].as_str().unwrap())).collect();
        rules.sort_unstable();
        rules
    };
    let mut failures = Vec::new();
    for (index, (rule, scripts)) in cases.iter().enumerate() {
        let plain = found(index, 0);
        if !(plain.iter().any(|[own, _]| own == rule) || *rule == "none" && plain.is_empty()) {
            failures.push(format!("{}\nshould give {rule}, but gives {plain:?}", scripts[0]));
        }
        if let Some(turn) = (1..=SPELLINGS).find(|turn| found(index, *turn) != plain) {
            failures.push(format!(
                "{}\ngives {plain:?}, but\n{}\ngives {:?}",
                scripts[0],
                scripts[turn],
                found(index, turn)
            ));
        }
    }
    assert!(cases.len() > 50 && failures.is_empty(), "{}", failures.join("\n\n"));
}
