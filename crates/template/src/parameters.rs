//! The values that a deployment would supply, and the checks that it would make on them.

use super::scope::{Inputs, Scope};
use super::{Finding, Node, Position, Rule, nearest};

pub const PSEUDO_PARAMETERS: [&str; 7] = [
    "AWS::AccountId",
    "AWS::NotificationARNs",
    "AWS::Partition",
    "AWS::Region",
    "AWS::StackId",
    "AWS::StackName",
    "AWS::URLSuffix",
];

/// The start of the names of a partition's regions, the partition, and its URL suffix. The last one has all other regions.
pub const PARTITIONS: [(&str, &str, &str); 8] = [
    ("cn-", "aws-cn", "amazonaws.com.cn"),
    ("us-gov-", "aws-us-gov", "amazonaws.com"),
    ("us-iso-", "aws-iso", "c2s.ic.gov"),
    ("us-isob-", "aws-iso-b", "sc2s.sgov.gov"),
    ("eu-isoe-", "aws-iso-e", "cloud.adc-e.uk"),
    ("us-isof-", "aws-iso-f", "csp.hci.ic.gov"),
    ("eusc-", "aws-eusc", "amazonaws.eu"),
    ("", "aws", "amazonaws.com"),
];

/// The partition and URL suffix of a region.
pub fn partition_of(region: &str) -> (&'static str, &'static str) {
    let [others @ .., standard] = PARTITIONS;
    let (_, partition, suffix) = others.into_iter().find(|(prefix, ..)| region.starts_with(prefix)).unwrap_or(standard);
    (partition, suffix)
}

pub fn is_list(declaration: &Node) -> bool {
    declaration.get_text("Type").is_some_and(|name| name.contains("List"))
}

pub fn is_no_echo(declaration: &Node) -> bool {
    declaration.get("NoEcho").is_some_and(Node::is_true)
}

/// Whether it is a Systems Manager parameter, whose default and allowed values are names to look up.
pub fn is_looked_up(declaration: &Node) -> bool {
    declaration.get_text("Type").is_some_and(|name| name.starts_with("AWS::SSM::Parameter::Value"))
}

/// Whether its value has to name something in the account, so that CloudFormation refuses an empty one.
pub fn names_existing(declaration: &Node) -> bool {
    let is_specific = |name: &str| name.trim_start_matches("List<").starts_with("AWS::");
    declaration.get_text("Type").is_some_and(is_specific) && !is_looked_up(declaration)
}

pub fn default_of(declaration: &Node) -> Option<String> {
    declaration.get("Default").filter(|_| !is_looked_up(declaration)).and_then(comma_joined)
}

/// The `AllowedValues` of a parameter that has one plain value.
pub fn choices_of(declaration: &Node) -> Option<Vec<String>> {
    let allowed = declaration.get("AllowedValues").filter(|_| !is_looked_up(declaration) && !is_list(declaration))?;
    allowed.items()?.iter().map(|choice| choice.delivered_text().map(str::to_owned)).collect()
}

fn comma_joined(value: &Node) -> Option<String> {
    value.one_or_many().iter().map(Node::delivered_text).collect::<Option<Vec<_>>>().map(|parts| parts.join(","))
}

/// Checks that the template takes each input. `is_used` is asked about a name that the text does not account for.
pub fn check_inputs(root: &Node, inputs: &Inputs, is_used: impl Fn(&str) -> bool) -> Result<(), Finding> {
    inputs.iter().try_for_each(|(name, value)| match root.at(&["Parameters", name]) {
        Some(declaration) => check_allowed(name, value, declaration),
        None => check_undeclared(name, root).or_else(|finding| if is_used(name) { Ok(()) } else { Err(finding) }),
    })
}

/// The inputs as CloudFormation passes them on: `-p Tls=False` means the unquoted `False` of `AllowedValues`, or `false`.
pub fn as_delivered(root: &Node, mut inputs: Inputs) -> Inputs {
    for (name, value) in &mut inputs {
        let mut choices = root.at(&["Parameters", name, "AllowedValues"]).into_iter().flat_map(Node::children);
        if let Some(text) = choices.find(|choice| choice.text() == Some(value)).and_then(Node::delivered_text) {
            *value = text.to_owned();
        }
    }
    inputs
}

/// Whether the document uses a value of this name.
pub fn takes_input(root: &Node, name: &str) -> bool {
    root.at(&["Parameters", name]).is_some() || check_undeclared(name, root).is_ok()
}

fn check_allowed(name: &str, value: &str, declaration: &Node) -> Result<(), Finding> {
    let Some(allowed) = declaration.get("AllowedValues").filter(|_| !is_looked_up(declaration)) else { return Ok(()) };
    let choices: Vec<_> = allowed.one_or_many().iter().filter_map(Node::delivered_text).collect();
    let is_allowed =
        |value: &str| choices.contains(&value) || allowed.children().any(|choice| choice.text() == Some(value));
    if is_allowed(value) || (is_list(declaration) && value.split(',').map(str::trim).all(is_allowed)) {
        return Ok(());
    }
    let message = if is_no_echo(declaration) {
        format!("the value passed for {name} is not among its AllowedValues")
    } else {
        format!("{name} cannot be {value:?}; pass one of: {}", choices.join(", "))
    };
    Err(Finding::new(Rule::Parameter, allowed.position, message))
}

fn check_undeclared(name: &str, root: &Node) -> Result<(), Finding> {
    let owner = name.split('.').next().unwrap_or(name);
    let is_known = match root.get("Resources") {
        // An export's name may be built by functions, so any name could be one.
        Some(resources) => {
            resources.get(owner).is_some()
                || root.any(&|node| may_import(node, name))
                || Scope::new(root, Inputs::new()).may_be_added(owner)
        }
        // A bare document declares nothing; it takes the names that it uses.
        None => root.any(&|node| {
            node.text().is_some_and(|text| text == owner || text == name || text.contains(&format!("${{{name}}}")))
        }),
    };
    if is_known || PSEUDO_PARAMETERS.contains(&name) {
        return Ok(());
    }
    let section = root.entry("Parameters");
    let declared: Vec<_> = section.iter().flat_map(|section| section.node.entries()).map(|entry| &*entry.key).collect();
    let advice = match nearest(name, declared.iter().copied().chain(PSEUDO_PARAMETERS)) {
        Some(meant) => format!("did you mean {meant}?"),
        None if declared.is_empty() => "it declares no parameters".to_owned(),
        None => format!("it declares {}", declared.join(", ")),
    };
    let position = section.map_or(Position::START, |section| section.position);
    Err(Finding::new(Rule::Parameter, position, format!("the template has no parameter or resource {name}; {advice}")))
}

/// Whether `node` imports an export whose name is `name`, or could resolve to it.
fn may_import(node: &Node, name: &str) -> bool {
    node.get("Fn::ImportValue").is_some_and(|export| match export.text() {
        Some(literal) => literal == name,
        None => export
            .any(&|part| part.text().and_then(|text| text.rsplit('}').next()).is_some_and(|end| name.ends_with(end))),
    })
}

/// Reads a plain map, or any of the forms that the AWS CLI and CodePipeline take.
pub fn parameters_from_file(file: &Node) -> Result<Inputs, Finding> {
    let values = file.get("Parameters").filter(|inner| inner.kind().is_none()).unwrap_or(file);
    let invalid = |node: &Node| {
        let message = "expected a map of names to values, or a list of {ParameterKey, ParameterValue} or of NAME=VALUE";
        Finding::new(Rule::Parameter, node.position, message)
    };
    let mut inputs = Inputs::new();
    for entry in values.entries() {
        inputs.insert(entry.key.to_string(), comma_joined(&entry.node).ok_or_else(|| invalid(&entry.node))?);
    }
    if values.text().is_some() {
        return Err(invalid(values));
    }
    for item in values.items().unwrap_or_default() {
        let pair = match (item.text(), item.get_text("ParameterKey")) {
            (Some(assignment), _) => assignment.split_once('=').map(|(name, value)| (name, value.to_owned())),
            (_, Some(_)) if item.get("UsePreviousValue").is_some_and(Node::is_true) => continue,
            (_, name) => name.zip(item.get("ParameterValue").and_then(comma_joined)),
        };
        let (name, value) = pair.ok_or_else(|| invalid(item))?;
        inputs.insert(name.to_owned(), value);
    }
    Ok(inputs)
}
