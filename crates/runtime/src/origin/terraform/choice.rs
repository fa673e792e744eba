//! The one text that `plan` or `rehearse` works on: a whole file, or that of one resource in a Terraform plan.

use std::sync::Arc;

use super::appliers::Appliers;
use super::{TerraformPlan, TerraformResource};
use crate::origin::{Input, Selection, Text};
use crate::{Failure, Result, log};
use cfn_boot_template::{self as template, Finding, INIT_KEY};

#[derive(Clone)]
pub struct InputFile {
    pub name: String,
    pub bytes: Vec<u8>,
    /// The resource that the bytes belong to, if the file is a Terraform plan.
    pub terraform: Option<Arc<TerraformResource>>,
}

/// What a command prefers, among the resources of a Terraform plan.
#[derive(Clone, Copy, PartialEq)]
pub enum Needed {
    Steps,
    UserData,
}

impl InputFile {
    pub(super) fn of_resource(name: &str, resource: Arc<TerraformResource>) -> Self {
        Self { name: name.to_owned(), bytes: resource.launch.bytes.clone(), terraform: Some(resource) }
    }

    /// Of a Terraform plan, it is the resource that `selection` means. That is then rewritten to select within it.
    pub fn choose(name: String, bytes: Vec<u8>, selection: &mut Selection, needed: Needed) -> Result<Self> {
        let Some(plan) = Input::terraform_plan(&name, &bytes) else { return Ok(Self { name, bytes, terraform: None }) };
        let (file, resource) = plan.choose(selection, needed)?;
        selection.resource.take_if(|name| name.contains('.'));
        resource.add_pseudo_parameters(&mut selection.inputs);
        Ok(file.clone())
    }

    /// As if Terraform had not marked its whole text as sensitive. The sensitive values in it stay masked.
    pub fn unmarked(mut self) -> Self {
        if let Some(resource) = self.terraform.as_mut().map(Arc::make_mut) {
            resource.launch.is_sensitive = false;
            resource.objects.iter_mut().for_each(|(_, object)| *object = object.clone().unmarked());
        }
        self
    }

    pub fn read(&self) -> Result<Input, Finding> {
        match &self.terraform {
            Some(resource) => Input::of_resource(&self.name, &self.bytes, resource),
            None => Input::read(&self.name, &self.bytes),
        }
    }

    pub fn input(&self) -> Result<Input> {
        let unread = || Text { terraform: self.terraform.clone(), ..Text::plain(&self.name, String::new()) };
        self.read().map_err(|finding| unread().failure(&finding))
    }

    /// The document that has its steps.
    pub fn text(&self) -> Result<Text> {
        self.input()?.into_document()
    }
}

impl TerraformPlan {
    /// `--resource` is an address, or a logical id in a stack. `--stack` is a stack's name or its address.
    fn choose(&self, selection: &Selection, needed: Needed) -> Result<(&InputFile, &TerraformResource)> {
        let all = Vec::from_iter(self.files.iter().filter_map(|file| Some((file, file.terraform.as_deref()?))));
        let having = |test: &dyn Fn(&TerraformResource) -> bool| {
            Vec::from_iter(all.iter().copied().filter(|(_, resource)| test(resource)))
        };
        let stack = selection.inputs.get("AWS::StackName").filter(|_| !having(&TerraformResource::is_stack).is_empty());
        let is_named_stack = |each: &TerraformResource| {
            each.is_stack() && stack.is_none_or(|name| each.stack_name() == Some(name) || each.addresses.contains(name))
        };
        let is_for_boot = |each: &TerraformResource| {
            each.is_user_data() || each.is_stack() && (each.plain.contains("UserData") || each.plain.contains(INIT_KEY))
        };
        let choices = match (&selection.resource, stack) {
            // A logical id has no dot.
            (Some(name), _) if name.contains('.') => [having(&|each| each.addresses.contains(name)), Vec::new()],
            (Some(name), None) => [having(&|each| each.is_stack() && declares(each, name)), having(&is_named_stack)],
            (_, Some(_)) => [having(&is_named_stack), Vec::new()],
            (None, None) => {
                [having(&|each| needed == Needed::Steps && each.plain.contains(INIT_KEY)), having(&is_for_boot)]
            }
        };
        let listed = |files: &[(&InputFile, &TerraformResource)]| {
            Vec::from_iter(files.iter().map(|(_, resource)| resource.address())).join(", ")
        };
        let (file, named) = (&self.text.name, selection.resource.as_ref().filter(|name| name.contains('.')).or(stack));
        let is_relevant =
            |finding: &&Finding| named.is_none_or(|name| finding.path.key(0).is_none_or(|key| key == name));
        let unread: String =
            self.findings.iter().filter(is_relevant).map(|finding| format!("\n{}", finding.in_file(file))).collect();
        let problem = match choices.into_iter().find(|choices| !choices.is_empty()).as_deref() {
            Some(&[only]) => {
                let only = match &only.1.objects[..] {
                    [(_, object)] if needed == Needed::Steps => {
                        object.terraform.as_deref().map_or(only, |it| (object, it))
                    }
                    _ => only,
                };
                let unused = only.1.appliers.as_ref().map(Appliers::note).unwrap_or_default();
                log::say(format!("note: reading {} in {file}{unread}{unused}", only.1.address()));
                return Ok(only);
            }
            Some(several) => {
                format!("several resources in {file} boot instances; choose one with -r: {}", listed(several))
            }
            None => match named.or(selection.resource.as_ref()).filter(|_| !all.is_empty()) {
                Some(name) if self.findings.iter().any(|finding| finding.path.key(0) == Some(name)) => {
                    format!("{name} in {file} cannot be read")
                }
                Some(name) => {
                    format!("{file} has no user data or template for {name}; choose one with -r: {}", listed(&all))
                }
                None => format!("{file} has no user data or template that can be read"),
            },
        };
        Err(Failure::new(problem + &unread))
    }
}

fn declares(stack: &TerraformResource, logical_id: &str) -> bool {
    template::parse(&stack.launch.bytes).is_ok_and(|root| root.at(&["Resources", logical_id]).is_some())
}
