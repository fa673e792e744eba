//! The ids of the owners and groups that `files` entries name.

use std::collections::HashMap;

use super::LocalDisk;
use cfn_boot_runtime::{Failure, Result};
use cfn_boot_template::model::File;
use cfn_boot_template::plan::file_change::{Account, AccountKind, Disk};

/// The names that have been looked up since the last step that could change an account.
#[derive(Default)]
pub struct Owners(HashMap<(AccountKind, String), u32>);

impl Owners {
    pub fn forget(&mut self) {
        self.0.clear();
    }

    /// The uid and the gid, each if the entry names it.
    pub fn ids_for(&mut self, file: &File, disk: &LocalDisk) -> Result<(Option<u32>, Option<u32>)> {
        let ids = (self.id(AccountKind::User, &file.owner, disk)?, self.id(AccountKind::Group, &file.group, disk)?);
        if file.validate.is_some() || file.path.ends_with("passwd") || file.path.ends_with("group") {
            self.forget();
        }
        Ok(ids)
    }

    fn id(&mut self, kind: AccountKind, name: &Option<String>, disk: &LocalDisk) -> Result<Option<u32>> {
        let Some(name) = name else { return Ok(None) };
        let key = (kind, name.clone());
        match self.0.get(&key).map_or_else(|| disk.account(kind, name), |id| Account::Id(*id)) {
            Account::Id(id) => Ok(Some(*self.0.entry(key).or_insert(id))),
            Account::Missing(name) => {
                let noun = if kind == AccountKind::User { "user" } else { "group" };
                let advice = format!("declare it under {noun}s, or install the package that makes it");
                Err(Failure::new(format!("there is no {noun} {name:?}; {advice}")))
            }
        }
    }
}
