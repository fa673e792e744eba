//! Everything that user data or metadata holds, as flat lists.

use super::{CommandRun, ShellScript, WrittenFile, WrittenStep};

/// All scripts and files, with those that are written inside others.
#[derive(Default)]
pub struct Contents<'a> {
    pub scripts: Vec<&'a ShellScript>,
    pub files: Vec<&'a WrittenFile>,
}

impl<'a> Contents<'a> {
    pub fn shell_scripts(&self) -> impl Iterator<Item = &'a ShellScript> {
        self.scripts.iter().copied().filter(|script| script.is_shell())
    }

    /// The commands of all shell scripts, and of cron's jobs.
    pub fn commands(&self) -> impl Iterator<Item = CommandRun<'a>> {
        let jobs = self.files.iter().copied().flat_map(|file| &file.jobs);
        self.shell_scripts().chain(jobs).flat_map(ShellScript::runs)
    }

    /// The commands that call one of the tools.
    pub fn calls(&self) -> impl Iterator<Item = CommandRun<'a>> + Clone {
        self.scripts.iter().copied().flat_map(ShellScript::calls)
    }

    pub fn add_step(&mut self, step: &'a WrittenStep) {
        step.scripts.iter().for_each(|script| self.add_script(script));
        step.file.iter().for_each(|file| self.add_file(file));
    }

    pub fn add_script(&mut self, script: &'a ShellScript) {
        self.scripts.push(script);
        script.files().for_each(|file| self.add_file(file));
    }

    pub fn add_file(&mut self, file: &'a WrittenFile) {
        self.files.push(file);
        let actions = file.hooks.iter().filter_map(|hook| hook.action.as_ref());
        file.script.iter().chain(actions).for_each(|script| self.add_script(script));
    }
}
