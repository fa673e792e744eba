//! Which configs a config set runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::Item;
use crate::{Entry, Finding, INIT_KEY, KeyPath, MAX_BYTES, MAX_DEPTH, MAX_STEPS, Node, Position, Rule, nearest};

pub const SETS_KEY: &str = "configSets";
pub const DEFAULT_SET: &str = "default";
pub const DEFAULT_CONFIG: &str = "config";
/// The most that are reported. Each is compared with the names of all configs, and one is enough to refuse a boot.
const MOST_MISTAKES: usize = 100;

#[derive(Clone, Copy)]
enum Member<'a> {
    Config(&'a Entry),
    Set(&'a str, Position),
}

/// Config sets that have been checked: each member exists, and there is no cycle.
pub struct ConfigSets<'a> {
    members: BTreeMap<&'a str, Vec<Member<'a>>>,
    position: Position,
}

/// The chosen sets, expanded.
#[derive(Default)]
pub struct Flattened<'a> {
    /// Each config, with the chosen set that includes it.
    pub configs: Vec<(&'a str, &'a Entry)>,
    pub sets: BTreeSet<&'a str>,
    /// How many members of sets were looked at.
    pub visits: usize,
}

impl<'a> ConfigSets<'a> {
    /// Reads and checks every set, chosen or not, as cfn-init does. `None` if one is broken.
    pub fn read(init: &'a Entry, findings: &mut Vec<Finding>) -> Option<Self> {
        let mut configs = init.node.by_key();
        let Some(sets) = configs.remove(SETS_KEY).filter(|sets| !sets.node.is_empty()) else {
            let only = configs.get(DEFAULT_CONFIG).map(|config| Member::Config(config));
            let members = BTreeMap::from([(DEFAULT_SET, only.into_iter().collect())]);
            return Some(Self { members, position: init.position });
        };
        let already_found = findings.len();
        if !sets.node.is_map() && !sets.node.is_unknown() {
            findings.push(broken(sets.node.position, None, "expected a map of names to lists of configs".to_owned()));
        }
        let (mut members, most) = (BTreeMap::<_, Vec<_>>::new(), findings.len() + MOST_MISTAKES);
        for (name, set) in sets.node.by_key() {
            let mut report = |position, message: &dyn Fn() -> String| {
                if findings.len() < most {
                    findings.push(broken(position, Some(name), message()));
                }
            };
            read_members(&set.node, &configs, members.entry(name).or_default(), &mut report);
        }
        let read = Self { members, position: sets.position };
        let mut heights = HashMap::new();
        findings.extend(read.members.keys().find_map(|name| read.height(name, &mut Vec::new(), &mut heights).err()));
        (findings.len() == already_found).then_some(read)
    }

    /// How deep a set nests. Each is walked once, so that checking stays linear.
    fn height(
        &self,
        name: &'a str,
        trail: &mut Vec<&'a str>,
        heights: &mut HashMap<&'a str, usize>,
    ) -> Result<usize, Finding> {
        if let Some(height) = heights.get(name) {
            return Ok(*height);
        }
        let too_deep = || {
            let message = format!("config sets exceed the limit of {MAX_DEPTH} levels of nesting");
            Finding::new(Rule::Limit, self.position, message)
        };
        trail.push(name);
        let mut height = 1;
        for member in self.members.get(name).into_iter().flatten() {
            let &Member::Set(inner, position) = member else { continue };
            if !self.members.contains_key(inner) {
                return Err(broken(position, Some(name), self.no_such_set(inner)));
            } else if trail.contains(&inner) {
                let message =
                    format!("the config sets are circular: {} -> {inner}; break the cycle", trail.join(" -> "));
                return Err(broken(position, Some(name), message));
            } else if trail.len() >= MAX_DEPTH {
                return Err(too_deep());
            }
            height = height.max(1 + self.height(inner, trail, heights)?);
        }
        trail.pop();
        heights.insert(name, height);
        if height > MAX_DEPTH { Err(too_deep()) } else { Ok(height) }
    }

    /// Expands the chosen sets, or the default one.
    pub fn flatten(&self, chosen: &[String]) -> Result<Flattened<'a>, Finding> {
        self.flatten_each(chosen.iter().map(String::as_str).chain(chosen.is_empty().then_some(DEFAULT_SET)))
    }

    /// Checks that each set is within the limits. `read` has the items of the configs.
    pub fn check_sizes(&self, read: &BTreeMap<String, Vec<Item>>) -> Result<(), Finding> {
        let all = self.flatten_each(self.members.keys().copied())?;
        all.configs.chunk_by(|(one, _), (next, _)| one == next).try_for_each(|run| self.check_size(run, read))
    }

    fn flatten_each<'n>(&self, names: impl Iterator<Item = &'n str>) -> Result<Flattened<'a>, Finding> {
        let mut flattened = Flattened::default();
        for name in names {
            let Some((name, _)) = self.members.get_key_value(name) else {
                return Err(Finding::new(Rule::ConfigSet, self.position, self.no_such_set(name)));
            };
            self.visit(name, name, &mut flattened)?;
        }
        Ok(flattened)
    }

    /// Whether one run of these configs is within the limits. `read` has their items.
    pub fn check_size(&self, run: &[(&str, &Entry)], read: &BTreeMap<String, Vec<Item>>) -> Result<(), Finding> {
        let (mut steps, mut name_bytes) = (0, 0);
        for (_, config) in run {
            let items = read.get(&*config.key).map_or(&[][..], Vec::as_slice);
            steps += items.len();
            // The journal and the log have the name of each step, however often it is repeated.
            name_bytes += items.iter().map(|item| config.key.len() + item.name.len()).sum::<usize>();
            if steps > MAX_STEPS {
                return Err(too_many_steps(self.position));
            } else if name_bytes > MAX_BYTES {
                let message = "the names of the steps together exceed the limit of 16 MiB; shorten them";
                return Err(Finding::new(Rule::Limit, self.position, message));
            }
        }
        Ok(())
    }

    fn visit(&self, name: &'a str, chosen: &'a str, flattened: &mut Flattened<'a>) -> Result<(), Finding> {
        flattened.sets.insert(name);
        for member in self.members.get(name).into_iter().flatten() {
            flattened.visits += 1;
            if flattened.visits > 10 * MAX_STEPS {
                return Err(too_many_steps(self.position));
            }
            match *member {
                Member::Config(config) => flattened.configs.push((chosen, config)),
                Member::Set(inner, _) => self.visit(inner, chosen, flattened)?,
            }
        }
        Ok(())
    }

    fn no_such_set(&self, name: &str) -> String {
        let names: Vec<_> = self.members.keys().copied().collect();
        let meant =
            nearest(name, names.iter().copied()).map(|meant| format!(" (did you mean {meant}?)")).unwrap_or_default();
        format!("there is no config set {name}{meant}; choose with -c from: {}", names.join(", "))
    }
}

fn read_members<'a>(
    node: &'a Node,
    configs: &BTreeMap<&str, &'a Entry>,
    members: &mut Vec<Member<'a>>,
    report: &mut impl FnMut(Position, &dyn Fn() -> String),
) {
    if node.is_empty() || node.get("ConfigSet").unwrap_or(node).is_unknown() {
        return;
    }
    if let Some(items) = node.items() {
        items.iter().for_each(|item| read_members(item, configs, members, report));
    } else if let Some(set) = node.get_text("ConfigSet") {
        members.push(Member::Set(set, node.position));
    } else if let Some(name) = node.text() {
        match configs.get(name) {
            Some(config) => members.push(Member::Config(config)),
            None => report(node.position, &|| no_such_config(name, configs)),
        }
    } else {
        report(node.position, &|| "expected the name of a config, or {ConfigSet: NAME}".to_owned());
    }
}

fn no_such_config(name: &str, configs: &BTreeMap<&str, &Entry>) -> String {
    match nearest(name, configs.keys().copied()) {
        Some(meant) => format!("there is no config {name}; did you mean {meant}?"),
        None => format!("there is no config {name}; add it, or for a set write {{ConfigSet: {name}}}"),
    }
}

fn broken(position: Position, set: Option<&str>, message: String) -> Finding {
    Finding::new(Rule::ConfigSet, position, message)
        .under(KeyPath::of(&[INIT_KEY, SETS_KEY].into_iter().chain(set).collect::<Vec<_>>()))
}

fn too_many_steps(position: Position) -> Finding {
    Finding::new(Rule::Limit, position, "the config sets exceed the limit of 100,000 steps; list fewer configs")
}
