use std::collections::BTreeSet;

use super::{Definition, ForEach, Frame, Good, Lint, add_keys, suggestion};
use cfn_boot_analysis::read::WrittenStep;
use cfn_boot_template::Node;
use cfn_boot_template::model::mustache;
use cfn_boot_template::shell::is_known;

pub const RULE: Definition = Definition {
    reason: "Mustache writes nothing for a name that it does not find, and escapes a value in two braces for HTML.",
    frame: Frame::Config,
    bad: r#"files: {/etc/app.conf: {content: "port={{port}}", context: {prot: "80"}}}"#,
    good: Good::Text(r#"files: {/etc/app.conf: {content: "port={{port}}", context: {port: "80"}}}"#),
    checks: &[ForEach::Step(check)],
};

fn check(step: &WrittenStep, lint: &mut Lint) {
    let (node, content) = (&step.entry.node, step.place_of("content"));
    let is_plain = step.file.is_some() && !content.text().contains("{{=");
    let Some(context) = node.get("context").filter(|context| context.is_map() && is_plain) else { return };
    let mut known = BTreeSet::new();
    // Inside a section, the names of its items are visible too.
    add_keys(context, &mut known);
    known.extend(node.get("secrets").into_iter().flat_map(Node::entries).map(|entry| &*entry.key));
    let has_sections = content.text().contains("{{#");
    if context.any(&Node::is_unknown) && has_sections {
        return;
    }
    for (offset, _) in content.text().match_indices("{{").take(1000) {
        let Some((tag, _)) = content.text()[offset + 2..].split_once("}}") else { return };
        let name = tag.trim_start_matches(['{', '&']).trim();
        if name.starts_with(['#', '^', '/', '!', '>']) || name == "." || name.starts_with("resolve:") || !is_known(name)
        {
            continue;
        }
        // Inside a section, it is not known which list a number is for.
        let is_index =
            |key: &str| key.parse::<isize>().is_ok() && (has_sections || mustache::value_of(name, context).is_some());
        let keys = || name.split('.');
        let missing = keys().find(|key| !known.contains(key) && key.parse::<isize>().is_err());
        if let Some(missing) = missing.or_else(|| keys().find(|key| !known.contains(key) && !is_index(key))) {
            let advice = suggestion(lint.nearest(missing, known.iter().copied()), "add it");
            let message = format!("{name} is not in the context, so nothing is written here; {advice}");
            lint.report(&content.at(offset), message);
        } else if tag.trim() == name
            && context.get_text(name).is_some_and(|value| is_known(value) && value.contains(['&', '"']))
            && !step.entry.key.ends_with("html")
            && !step.entry.key.ends_with("xml")
        {
            let message = format!("the value of {name} is escaped for HTML here; put three braces around it");
            lint.report(&content.at(offset), message);
        }
    }
}
