//! Checks the texts inside a file of Terraform's.

use std::collections::BTreeSet;

use super::Checked;
use super::files::ReadFile;
use cfn_boot_runtime::origin::{TerraformPlan, TerraformTemplate};
use cfn_boot_template::shell::{is_known, readable};
use cfn_boot_template::{Entry, Finding, Inputs, KeyPath, Node, Position, Rule};
use cfn_boot_tools::check::{self, Examined};

/// Checks one template, or one piece of user data.
type Examine<'a, 'f> = &'f mut dyn FnMut(&'a ReadFile, &Inputs, &mut Examined) -> Checked<'a>;

/// One for each of `resources`, and one for what cannot be read.
pub fn plan<'a>(
    plan: &'a TerraformPlan,
    resources: &'a [ReadFile],
    given: &Inputs,
    examined: &mut Examined,
    examine: Examine<'a, '_>,
) -> Vec<Checked<'a>> {
    let mut all = Vec::new();
    for file in resources {
        let Some(resource) = &file.text().terraform else { continue };
        let mut values = given.clone();
        resource.add_pseudo_parameters(&mut values);
        let mut checked = examine(file, &values, examined);
        if resource.is_user_data() {
            // The plan has that metadata, or else its own note that says why not.
            checked.findings.retain(|finding| !check::is_about_unread_metadata(finding));
        }
        if let Some(declared) =
            file.root.iter().find_map(|root| root.entry("Parameters")).filter(|_| resource.lacks_parameters())
        {
            let message = "some of its parameters are known only after apply, so it was checked without their values";
            checked.findings.insert(0, Finding::new(Rule::NotExamined, declared.position, message));
        }
        if let Some(root) = file.root.as_ref().ok().filter(|_| resource.is_stack()) {
            checked.findings.extend(missing_parameters(root, given));
        }
        all.push(checked);
    }
    all.push(Checked::other_file(&plan.text, plan.findings.clone()));
    all
}

/// In `root`, each value that Terraform gives is the default of its parameter.
fn missing_parameters(root: &Node, given: &Inputs) -> Vec<Finding> {
    let has_value = |parameter: &&Entry| {
        given.contains_key(&*parameter.key) || parameter.node.entries().iter().any(|entry| &*entry.key == "Default")
    };
    let refused = |Entry { key, position, .. }: &Entry| {
        let message = format!("{key} has no value, so CloudFormation refuses the stack; add it to parameters");
        Finding::new(Rule::Parameter, *position, message)
    };
    root.get("Parameters")
        .map(Node::entries)
        .unwrap_or_default()
        .iter()
        .filter(|it| !has_value(it))
        .map(refused)
        .collect()
}

/// The findings of all `renderings`, each once, at its place in the file. As with the conditions of a CloudFormation
/// template, what only a later rendering shows may never be used, and is no error.
pub fn template<'a>(
    file: &'a TerraformTemplate,
    renderings: &'a [ReadFile],
    values: &Inputs,
    examined: &mut Examined,
    examine: Examine<'a, '_>,
) -> Checked<'a> {
    let mut findings = file.findings.clone();
    let mut known = BTreeSet::<(Rule, Position)>::new();
    for (index, (rendering, read)) in file.renderings.iter().zip(renderings).enumerate() {
        let (mut uncounted, first) = (Examined::default(), findings.len());
        for found in examine(read, values, if index == 0 { &mut *examined } else { &mut uncounted }).findings {
            // The model takes a key for what it reads, but this one is not known yet.
            let is_about_value = found.rule == Rule::Invalid && found.path.0.last().is_some_and(|key| !is_known(key));
            let path = KeyPath(found.path.0.iter().map(|key| readable(key).into()).collect());
            let finding = Finding { position: rendering.in_file(found.position), path, ..found };
            if !is_about_value && !known.contains(&(finding.rule, finding.position)) {
                findings.push(if index == 0 { finding } else { finding.as_warning() });
            }
        }
        known.extend(findings[first..].iter().map(|finding| (finding.rule, finding.position)));
    }
    findings.sort_by_key(|finding| finding.position);
    Checked::other_file(&file.text, findings)
}
