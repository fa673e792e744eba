//! The stacks in a directory that `cdk synth` wrote.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{Failure, OrFail, Result};
use cfn_boot_template::INIT_KEY;

/// How CDK ends the name of a stack's template.
pub const CDK_SUFFIX: &str = ".template.json";

pub struct CdkStack {
    id: String,
    deployed_name: Option<String>,
    /// It may be missing.
    pub template: PathBuf,
}

impl CdkStack {
    /// Those in the directory's manifest, if it has one.
    pub fn listed_in(directory: &Path) -> Vec<Self> {
        let bytes = fs::read(directory.join("manifest.json")).unwrap_or_default();
        let manifest: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let stack = |(id, artifact): (&String, &Value)| {
            let property = |name| artifact["properties"][name].as_str();
            let template = directory.join(property("templateFile")?);
            Some(Self { id: id.clone(), deployed_name: property("stackName").map(str::to_owned), template })
        };
        manifest["artifacts"].as_object().into_iter().flatten().filter_map(stack).collect()
    }

    /// A template that cannot be read may be the one that boots an instance.
    fn may_boot(&self) -> bool {
        let text = fs::read_to_string(&self.template).unwrap_or_default();
        text.contains("\"UserData\"") || text.contains(INIT_KEY) || serde_json::from_str::<Value>(&text).is_err()
    }
}

/// The template of the stack with this id, name or ARN, or else of the only one that boots an instance.
pub fn template_in(directory: &Path, stack: Option<&str>) -> Result<PathBuf> {
    let place = directory.display();
    let mut stacks = CdkStack::listed_in(directory);
    for entry in fs::read_dir(directory).or_fail(|| format!("cannot read {place}"))?.flatten() {
        if let Some(id) = entry.file_name().to_string_lossy().strip_suffix(CDK_SUFFIX)
            && stacks.iter().all(|listed| listed.template != entry.path())
        {
            stacks.push(CdkStack { id: id.to_owned(), deployed_name: None, template: entry.path() });
        }
    }
    stacks.sort_by(|a, b| a.id.cmp(&b.id));
    let name = stack.map(|stack| stack.split('/').nth(1).filter(|_| stack.starts_with("arn:")).unwrap_or(stack));
    let having = |test: &dyn Fn(&CdkStack) -> bool| stacks.iter().filter(|each| test(each)).collect::<Vec<_>>();
    let chosen = match name {
        Some(name) if stacks.iter().any(|each| each.id == name) => having(&|each| each.id == name),
        Some(_) => having(&|each| each.deployed_name.as_deref() == name),
        None => having(&CdkStack::may_boot),
    };
    let ids = |stacks: &[&CdkStack]| stacks.iter().map(|each| &*each.id).collect::<Vec<_>>().join(", ");
    Err(Failure::new(match (&chosen[..], name.filter(|_| !stacks.is_empty())) {
        ([only], _) => return Ok(only.template.clone()),
        ([], Some(name)) => {
            format!("{place} has no stack {name}; choose one with --stack: {}", ids(&having(&|_| true)))
        }
        ([], None) => format!("{place} has no *{CDK_SUFFIX} with user data; give a template"),
        (several, _) => format!("several stacks may have user data; choose one with --stack: {}", ids(several)),
    }))
}
