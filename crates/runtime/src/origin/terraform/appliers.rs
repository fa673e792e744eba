//! The user data that applies an S3 object of a Terraform plan, and whether it differs between two plans.

use std::collections::BTreeMap;

use super::TerraformResource;
use crate::origin::user_data::{ApplyingCall, calls};
use cfn_boot_template::model::Location;

#[derive(Clone, Default)]
pub(super) struct Appliers {
    /// Of the object.
    pub location: Option<Location>,
    /// Each user data, with the addresses of the resources that launch with it.
    pub scripts: BTreeMap<Vec<u8>, Vec<String>>,
    pub is_sensitive: bool,
    /// The plan has user data that cannot be read, and that may apply the object too.
    pub may_be_more: bool,
}

/// How the user data that applies some metadata compares between two versions.
#[derive(Clone, Copy, PartialEq)]
pub enum UserDataChange {
    Same,
    Changed,
    Unknown,
}

impl Appliers {
    pub fn add(&mut self, resource: &TerraformResource) {
        self.scripts.entry(resource.launch.bytes.clone()).or_default().extend_from_slice(&resource.addresses);
        self.is_sensitive |= resource.is_sensitive();
    }

    pub fn calls(&self) -> Vec<ApplyingCall> {
        let mut all = Vec::new();
        for (script, addresses) in &self.scripts {
            let own = calls(script).into_iter().filter(|call| call.document() == self.location);
            let (address, is_sensitive) = (addresses.first(), self.is_sensitive);
            all.extend(own.map(|call| ApplyingCall { call, address: address.cloned(), is_sensitive }));
        }
        all
    }

    /// The user data, if all resources have the same, and it may be shown.
    pub fn only(&self) -> Option<&Vec<u8>> {
        self.scripts.keys().next().filter(|_| self.scripts.len() == 1 && !self.is_sensitive)
    }

    /// A line that says why the object is read without its user data.
    pub fn note(&self) -> String {
        let start = "\nnote: the config sets and the command in user data are not used, since";
        if self.scripts.len() > 1 {
            let addresses = Vec::from_iter(self.scripts.values().map(|all| all[0].as_str())).join(", ");
            format!("{start} they may differ between resources; choose one with -r: {addresses}")
        } else if self.is_sensitive {
            format!("{start} it is sensitive; choose config sets with -c")
        } else {
            String::new()
        }
    }
}

impl UserDataChange {
    /// A version is `None` if its file is not a Terraform plan.
    pub fn between(old: Option<&TerraformResource>, new: Option<&TerraformResource>) -> Self {
        if let Some((old, new)) = old.zip(new).filter(|(old, new)| old.is_user_data() && new.is_user_data()) {
            return if old.launch.bytes == new.launch.bytes { Self::Same } else { Self::Changed };
        }
        let (old, new) = match [old, new].map(|version| version?.appliers.as_ref()) {
            [None, None] => return Self::Same,
            [Some(old), Some(new)] if !old.scripts.is_empty() && !new.scripts.is_empty() => (old, new),
            _ => return Self::Unknown,
        };
        // A resource may have taken the user data of another.
        let has_moved = |(before, after): (&Vec<String>, &Vec<String>)| {
            before.iter().any(|it| !after.contains(it) && new.scripts.values().any(|other| other.contains(it)))
        };
        if !old.scripts.keys().eq(new.scripts.keys()) || old.scripts.values().zip(new.scripts.values()).any(has_moved) {
            Self::Changed
        } else if old.may_be_more || new.may_be_more {
            Self::Unknown
        } else {
            Self::Same
        }
    }
}
