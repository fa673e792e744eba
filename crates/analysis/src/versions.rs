//! Two versions of a template, and what one set of flags selects in each.

use cfn_boot_runtime::origin::{Selection, Text, embedded_document};
use cfn_boot_template::{Document, Entry, Inputs, construct_path, takes_input};

pub struct Selections {
    /// `None` if the resource is new, so that the old version has configured no instance for it.
    pub old: Option<Selection>,
    pub new: Selection,
    /// The values for the old version, even if it lacks the resource.
    pub old_inputs: Inputs,
}

impl Selections {
    /// `old_inputs` are the values that differed in the old deployment. Mistakes are left for [`Text::load`] to report.
    pub fn new(old: &Text, new: &Text, given: &Selection, old_inputs: &Inputs) -> Self {
        let (Ok(old_root), Ok(new_root)) = (old.root(), new.root()) else {
            let old_inputs: Inputs = given.inputs.clone().into_iter().chain(old_inputs.clone()).collect();
            return Self {
                old: Some(Selection { inputs: old_inputs.clone(), ..given.clone() }),
                new: given.clone(),
                old_inputs,
            };
        };
        let mut for_old = given.clone();
        for_old.inputs.retain(|name, _| takes_input(&old_root, name));
        // A name that neither version has stays with the new one, which reports it.
        let mut for_new = given.clone();
        for_new.inputs.retain(|name, _| takes_input(&new_root, name) || !for_old.inputs.contains_key(name));
        for_old.inputs.extend(old_inputs.clone());
        let documents =
            (Document::new(old_root, for_old.inputs.clone()), Document::new(new_root, for_new.inputs.clone()));
        if let (Ok(old_document), Ok(new_document)) = documents
            && old_document.is_template()
            && let Some(resource) = selected(&new_document, new, given.resource.as_deref())
        {
            for_new.resource = Some(resource.key.to_string());
            match predecessor(resource, &old_document, old, &new_document) {
                Some(found) => for_old.resource = Some(found.key.to_string()),
                None => return Self { old: None, new: for_new, old_inputs: for_old.inputs },
            }
        }
        Self { old_inputs: for_old.inputs.clone(), old: Some(for_old), new: for_new }
    }
}

fn selected<'a>(document: &'a Document, text: &Text, name: Option<&str>) -> Option<&'a Entry> {
    document.choose(name).ok().flatten().or_else(|| only(configured(document, text)).filter(|_| name.is_none()))
}

/// The resources with Init metadata; failing that, those with a document in user data; failing that, with any user data.
fn configured<'a>(document: &'a Document, text: &Text) -> Vec<&'a Entry> {
    let with_metadata: Vec<_> = document.init_resources().collect();
    if !with_metadata.is_empty() {
        return with_metadata;
    }
    let (with_document, others): (Vec<_>, Vec<_>) =
        document.user_data().into_iter().partition(|each| embedded_document(each, &text.source).is_some());
    if with_document.is_empty() { others } else { with_document }.iter().map(|each| each.owner).collect()
}

/// The same resource in the old version, or the one that it takes the place of.
fn predecessor<'a>(resource: &Entry, old: &'a Document, old_text: &Text, new: &Document) -> Option<&'a Entry> {
    if let Some(same) = old.resource(&resource.key) {
        return Some(same);
    }
    let mut candidates = configured(old, old_text);
    // The metadata may also have moved from a resource that stays.
    candidates.retain(|each| new.resource(&each.key).is_none() || new.init_resources().all(|own| own.key != each.key));
    // CDK changes a logical id to force a replacement, and keeps the construct's path.
    let path = construct_path(resource);
    let by_path = candidates.iter().copied().find(|each| path.is_some() && construct_path(each) == path);
    let is_only_addition = new.init_resources().all(|own| own.key == resource.key || old.resource(&own.key).is_some());
    by_path.or_else(|| only(candidates).filter(|_| is_only_addition))
}

fn only(resources: Vec<&Entry>) -> Option<&Entry> {
    if let [only] = resources[..] { Some(only) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(parameter: &str, resources: &[(&str, &str)]) -> Text {
        let resource = |(name, path): &(&str, &str)| {
            format!("  {name}: {{Metadata: {{aws:cdk:path: {path}, AWS::CloudFormation::Init: {{}}}}}}\n")
        };
        let resources: String = resources.iter().map(resource).collect();
        let source = format!("Parameters: {{Both: {{}}, {parameter}: {{}}}}\nResources:\n{resources}");
        Text::new("t", source.as_bytes()).unwrap()
    }

    #[test]
    fn a_value_goes_to_the_versions_that_take_it() {
        let inputs = |names: &[&str], value: &str| names.iter().map(|name| ((*name).into(), value.into())).collect();
        let given = Selection { inputs: inputs(&["Both", "Old", "New", "Typo"], "1"), ..Selection::default() };
        let (old, new) = (template("Old", &[("A", "a")]), template("New", &[("A", "a")]));
        let selections = Selections::new(&old, &new, &given, &inputs(&["Both"], "0"));
        assert_eq!(selections.new.inputs, inputs(&["Both", "New", "Typo"], "1"));
        assert_eq!(selections.old.unwrap().inputs, [("Both".into(), "0".into()), ("Old".into(), "1".into())].into());
    }

    #[test]
    fn a_resource_is_found_under_its_old_name() {
        let old_name = |old: &[_], new: &[_]| {
            let given = Selection { resource: Some("A".into()), ..Selection::default() };
            Selections::new(&template("P", old), &template("P", new), &given, &Inputs::new()).old?.resource
        };
        assert_eq!(old_name(&[("A", "a"), ("B", "b")], &[("A", "c")]).as_deref(), Some("A"));
        assert_eq!(old_name(&[("B", "b")], &[("A", "a")]).as_deref(), Some("B"));
        assert_eq!(old_name(&[("B", "b"), ("C", "a")], &[("A", "a"), ("D", "b")]).as_deref(), Some("C"));
        assert_eq!(old_name(&[("B", "b")], &[("A", "a"), ("B", "b")]), None);
        assert_eq!(old_name(&[("B", "b")], &[("A", "a"), ("C", "c")]), None);
    }
}
