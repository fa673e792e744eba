//! Everything that user data or metadata holds, as flat lists.

use super::{File, Script};

/// All scripts and files, with those that are written inside others.
#[derive(Default)]
pub struct Contents<'a> {
    pub scripts: Vec<&'a Script>,
    pub files: Vec<&'a File>,
}

impl<'a> Contents<'a> {
    pub fn add_script(&mut self, script: &'a Script) {
        self.scripts.push(script);
        script.files().for_each(|file| self.add_file(file));
    }

    pub fn add_file(&mut self, file: &'a File) {
        self.files.push(file);
        let actions = file.hooks.iter().filter_map(|hook| hook.action.as_ref());
        file.script.iter().chain(actions).for_each(|script| self.add_script(script));
    }
}
