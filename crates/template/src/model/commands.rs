//! The `commands` section.

use std::collections::BTreeMap;

use super::reader::ModelReader;
use super::safeguards::{self, FOREVER, WAIT_AFTER_COMPLETION};
use super::{Action, Command, Program, Streams, keys, secrets};
use crate::{Entry, Finding, Node, Refusal, Value};

pub fn read(reader: &mut ModelReader, entry: &Entry) -> Option<Action> {
    let node = &entry.node;
    if node.kind().is_some() && !node.is_empty() {
        return reader.invalid(node, "expected a map; put this text under the key command");
    }
    let command = read_attributes(reader, node)?;
    if command.program.is_none() && node.filled("command").is_none() && node.filled("defaults").is_none() {
        return reader.lacking(node, &["command"], "there is nothing to run; add the key command");
    }
    Some(Action::Command(command))
}

fn read_attributes(reader: &mut ModelReader, node: &Node) -> Option<Command> {
    reader.attributes_with_hint(node, keys::COMMAND, |entry| {
        entry.node.get("command").map(|_| "it looks like a command, which belongs one level up".to_owned())
    })?;
    // YAML reads a bare ~ as null, but its author means the home directory.
    let is_home = node.get("cwd").is_some_and(|cwd| matches!(&cwd.value, Value::Scalar(text, _) if &**text == "~"));
    Some(Command {
        program: reader.optional(node, "command", read_program).or_else(|| empty_script(node)),
        test: reader.optional(node, "test", read_program).or_else(|| empty_test(node)),
        defaults: reader.optional(node, "defaults", read_program),
        env: reader.optional(node, "env", read_env).unwrap_or_default(),
        secrets: secrets::read_for_command(reader, node),
        cwd: if is_home { Some("~".to_owned()) } else { reader.optional(node, "cwd", ModelReader::text) },
        run_as: reader.optional(node, "runas", ModelReader::text),
        ignore_errors: reader.flag(node, "ignoreErrors"),
        reboots: read_reboots(reader, node),
        // AWS's tools do not know these two keys, so a template may use them for something else.
        timeout: reader.safeguard(|reader| reader.optional(node, "timeout", ModelReader::duration)),
        retries: reader.leniently(|reader| reader.optional(node, "retries", ModelReader::number)),
        streams: Streams::Captured,
    })
}

fn read_reboots(reader: &mut ModelReader, attributes: &Node) -> Option<bool> {
    let wait = attributes.get(WAIT_AFTER_COMPLETION)?;
    let is_forever = wait.text().map(|text| text.trim().eq_ignore_ascii_case(FOREVER));
    if is_forever != Some(true) && wait.any(&|node| node.text().is_some_and(safeguards::is_like_forever)) {
        let message = format!("this value of {WAIT_AFTER_COMPLETION} is ignored; did you mean {FOREVER}?");
        reader.ignored(Refusal::Always, wait.position, message);
    }
    is_forever
}

/// An empty command, as `Fn::If` leaves where one is optional. It runs, does nothing, and restarts the services that
/// list it. cfn-init fails on `[]` and `{}`, unless a `test` skips the command.
fn empty_script(attributes: &Node) -> Option<Program> {
    let command = attributes.get("command").filter(|command| command.is_empty())?;
    (command.text().is_some() || attributes.get("test").is_some()).then(|| Program::Shell(String::new()))
}

/// An empty test, which passes. That only matters where it overrides a test from `defaults`.
fn empty_test(attributes: &Node) -> Option<Program> {
    (attributes.get_text("test") == Some("") && attributes.get("defaults").is_some())
        .then(|| Program::Shell(String::new()))
}

pub fn read_program(reader: &mut ModelReader, node: &Node) -> Option<Program> {
    match node.items() {
        Some(words) => words.iter().map(|word| reader.text(word)).collect::<Option<_>>().map(Program::Argv),
        None if node.is_map() => {
            reader.invalid(node, "expected text or a list, but this is a map; quote a command that contains \": \"")
        }
        None => reader.text(node).map(Program::Shell),
    }
}

fn read_env(reader: &mut ModelReader, node: &Node) -> Option<BTreeMap<String, String>> {
    if let Some(pairs) = node.items().and_then(|items| items.iter().map(as_pair).collect::<Option<_>>()) {
        return read_env(reader, &Node::map(pairs, node.position));
    }
    reader.map(node)?;
    let variable = |entry: &Entry| {
        reader.within(entry, |reader, value| {
            if entry.key.is_empty() || entry.key.contains(['=', '\0']) {
                return reader.invalid(value, "a variable's name cannot be empty or contain =");
            }
            Some((entry.key.to_string(), if value.is_empty() { String::new() } else { reader.text(value)? }))
        })
    };
    node.entries().iter().map(variable).collect()
}

/// `[NAME, VALUE]`. cfn-init takes a list of these in place of a map.
fn as_pair(item: &Node) -> Option<Entry> {
    let [name, value] = item.items()? else { return None };
    Some(Entry { key: name.text()?.into(), position: name.position, node: value.clone() })
}

/// Fills in what the template leaves out from what its `defaults` command printed. The findings are about
/// safeguards in there that cannot act.
pub fn with_defaults(own: &Command, printed: &[u8]) -> Result<(Command, Vec<Finding>), String> {
    let node = crate::parse(printed).ok().filter(Node::is_map).ok_or("it did not print a JSON object")?;
    let mut findings = Vec::new();
    let defaults = read_attributes(&mut ModelReader::new(&[], &mut findings), &node).unwrap_or_default();
    if let Some(error) = findings.iter().find(|finding| finding.is_error()) {
        return Err(error.to_string());
    }
    let own = own.clone();
    findings.retain(|finding| finding.refusal == Refusal::Always);
    let command = Command {
        program: own.program.or(defaults.program),
        test: own.test.or(defaults.test),
        defaults: None,
        env: defaults.env.into_iter().chain(own.env).collect(),
        secrets: defaults.secrets.into_iter().chain(own.secrets).collect(),
        cwd: own.cwd.or(defaults.cwd),
        run_as: own.run_as.or(defaults.run_as),
        ignore_errors: own.ignore_errors.or(defaults.ignore_errors),
        reboots: own.reboots.or(defaults.reboots),
        timeout: own.timeout.or(defaults.timeout),
        retries: own.retries.or(defaults.retries),
        streams: own.streams,
    };
    Ok((command, findings))
}
