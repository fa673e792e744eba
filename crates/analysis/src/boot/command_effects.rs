//! What a shell command needs, and what it leaves behind.

use super::commands::{installed_by, installed_by_pipe, installs_pip, is_interpreter, script_run_by};
use super::downloads::saved_by;
use super::effects::{Effects, Prerequisite, Use};
use super::event::BootEvent;
use super::paths::{absolute, fixed_directory, normal, parent};
use crate::known::ResourceKind;
use crate::known::programs::ProgramJob;
use crate::read::{CommandRun, Role, ServiceVerb, WrittenStep, is_among};
use cfn_boot_template::shell::{Argument, Join, When, file_name, is_known};

impl Effects {
    pub fn command(&mut self, run: CommandRun, event: &BootEvent) {
        let directory = run.directory.as_deref().or_else(|| directory_of(event.step?));
        let path = |text: &str| absolute(text, directory);
        let (program, operands) = (run.program(), run.operands().collect::<Vec<_>>());
        let need = |effects: &mut Self, thing, name: &str, using, word: &Argument| {
            effects.need(thing, name, using, || run.place_of(word))
        };
        run.user.iter().for_each(|user| need(self, ResourceKind::User, &user.text, Use::Plain, user));
        if run.words[0].text.contains('/') && run.call().is_none() {
            need(self, ResourceKind::Path, &path(&run.words[0].text), Use::Execute, &run.words[0]);
        }
        if !run.is_function {
            need(self, ResourceKind::Program, program, Use::Plain, &run.words[0]);
        }
        for output in run.outputs.iter().filter(|output| !output.path.text.starts_with("/dev/")) {
            let target = path(&output.path.text);
            need(self, ResourceKind::Path, parent(&target), Use::Directory, &output.path);
            self.make(ResourceKind::Path, &target);
        }
        self.packages.extend(installed_by(run).into_iter().map(|package| package.text.clone()));
        self.packages.extend(installs_pip(run).then(|| "pip".to_owned()));
        if let Some(tool) = installed_by_pipe(run) {
            self.packages.push(tool.to_owned());
            // A variable can send it to any directory.
            self.may_make.push("/".to_owned());
        }
        run.input_file.iter().for_each(|word| need(self, ResourceKind::Path, &path(&word.text), Use::Input, word));
        if let Some(helper) = helper_of(run) {
            need(self, ResourceKind::Program, helper, Use::Plain, &run.words[0]);
        }
        for (input, word) in inputs_of(run) {
            need(self, ResourceKind::Path, &path(input), Use::Input, word);
        }
        let searches_path = !run.words[0].text.contains('/') && !run.script.trace.assigned.contains("PATH");
        if searches_path && program.ends_with(".sh") && !run.is_function {
            need(self, ResourceKind::Path, &format!("/{program}"), Use::Relative, &run.words[0]);
        }
        if directory.is_none() && is_in_first_directory(run, event) {
            let script = run.operands().next().filter(|_| is_interpreter(run));
            let own = Some(&run.words[0]).filter(|word| word.text.starts_with("./"));
            for word in inputs_of(run).into_iter().map(|(_, word)| word).chain(script).chain(own) {
                let name = word.text.trim_start_matches("./");
                if !name.contains('/') {
                    need(self, ResourceKind::Path, &format!("/{name}"), Use::Relative, word);
                }
            }
        }
        let removed = match (program, &operands[..]) {
            ("mv", [source, _]) if !run.has_short('t') => std::slice::from_ref(source),
            ("rm", all) => all,
            _ => &[],
        };
        self.removes.extend(removed.iter().filter(|_| event.is_unconditional()).map(|word| normal(&path(&word.text))));
        // A second `mkdir` or `useradd` does no harm unless its failure ends the boot.
        let is_fatal = event.when == When::Always && (run.exits_on_error || is_whole_command(run));
        if let Some(control) = run.service_control()
            && matches!(control.verb, ServiceVerb::Start | ServiceVerb::Reload | ServiceVerb::Enable)
        {
            let using = if control.verb == ServiceVerb::Enable { Use::Plain } else { Use::Execute };
            // An init script has been asked for as a file.
            let units = control.units.iter().filter(|(_, word)| !word.text.contains(['/', '@']));
            units.for_each(|(name, word)| need(self, ResourceKind::Unit, name, using, word));
        }
        match (program, &operands[..]) {
            ("cd" | "pushd", [target]) => need(self, ResourceKind::Path, &path(&target.text), Use::Directory, target),
            ("mkdir", _) => {
                for target in &operands {
                    if !run.has(&["-p"]) && operands.len() == 1 {
                        need(self, ResourceKind::Path, parent(&normal(&path(&target.text))), Use::Directory, target);
                        if is_fatal {
                            need(self, ResourceKind::Path, &path(&target.text), Use::Create, target);
                        }
                    }
                    self.make(ResourceKind::Path, &path(&target.text));
                }
            }
            ("chmod", [mode, targets @ ..]) => {
                let is_executable = u32::from_str_radix(&mode.text, 8).ok().map(|bits| bits & 0o111 != 0);
                let is_executable = is_executable.filter(|_| !run.has_short('R') && event.when == When::Always);
                for target in targets {
                    need(self, ResourceKind::Path, &path(&target.text), Use::Plain, target);
                    self.modes.push((path(&target.text), is_executable));
                }
            }
            ("chown" | "chgrp", [owner, targets @ ..]) => {
                let (user, group) = owner.text.split_once([':', '.']).unwrap_or((&owner.text, ""));
                if is_known(&owner.text) {
                    let kind = if program == "chown" { ResourceKind::User } else { ResourceKind::Group };
                    need(self, kind, user, Use::Plain, owner);
                    need(self, ResourceKind::Group, group, Use::Plain, owner);
                }
                targets
                    .iter()
                    .for_each(|target| need(self, ResourceKind::Path, &path(&target.text), Use::Plain, target));
            }
            ("useradd" | "adduser" | "usermod", [user, ..]) => {
                for groups in ["-g", "-G"].into_iter().filter_map(|flag| run.value_of(&[flag])) {
                    groups.text.split(',').for_each(|group| need(self, ResourceKind::Group, group, Use::Plain, groups));
                }
                if program == "usermod" {
                    need(self, ResourceKind::User, &user.text, Use::Plain, user);
                } else {
                    if is_fatal && operands.len() == 1 {
                        need(self, ResourceKind::User, &user.text, Use::Create, user);
                    }
                    self.make(ResourceKind::User, &user.text);
                    self.may_make
                        .extend(run.values().map(|word| word.text.clone()).chain([format!("/home/{}", user.text)]));
                }
            }
            ("groupadd" | "addgroup", _) => operands.iter().for_each(|name| self.make(ResourceKind::Group, &name.text)),
            ("su", [user, ..]) => need(self, ResourceKind::User, &user.text, Use::Plain, user),
            ("sed", _) if run.has(&["-i"]) => {
                for file in run.line().files(run.facts().writes) {
                    need(self, ResourceKind::Path, &path(&file.text), Use::Plain, file);
                }
            }
            (_, [script, ..]) if run.family() == "source" || is_interpreter(run) && script_run_by(run).is_some() => {
                need(self, ResourceKind::Path, &path(&script.text), Use::Input, script);
            }
            ("cat" | "grep", _) => self.mentions(run),
            _ if run.facts().job == ProgramJob::Looks || run.call().is_some() => {}
            _ if run.is_one_of("rm systemctl service chkconfig") => {}
            _ => self.other_command(run, &operands, directory),
        }
        let is_allowed_to_fail = (run.is_tested && run.followed_by != Some(Join::And)) || run.script.role == Role::Test;
        // A condition around the command may be there to check for the very thing that it needs.
        let is_guarded = run.when != When::Always && run.follows != Some(Join::And) && !event.is_unconditional();
        // One that does not ask about the system cannot know whether a program is there.
        let is_checked =
            |need: &Prerequisite| is_guarded && !(need.thing == ResourceKind::Program && event.runs_on_any_system());
        let test = event.step.and_then(|step| step.entry.node.get_text("test")).unwrap_or_default();
        self.needs.retain(|need| {
            let is_name =
                !matches!(need.thing, ResourceKind::Path | ResourceKind::Program) && need.using != Use::Create;
            !is_allowed_to_fail && (!is_checked(need) || is_name) && !test.contains(&need.name)
        });
        self.needs.iter_mut().filter(|need| is_checked(need)).for_each(|need| need.using = Use::Mention);
    }

    fn mentions(&mut self, run: CommandRun) {
        for word in run.values() {
            let path = word.text.rsplit(['=', ':', '@']).next().unwrap_or_default().trim_start_matches("//");
            if file_name(path).contains('.') && !word.text.starts_with("http") {
                self.need(ResourceKind::Path, path, Use::Mention, || run.place_of(word));
            }
        }
    }

    fn other_command(&mut self, run: CommandRun, operands: &[&Argument], directory: Option<&str>) {
        let path = |text: &str| absolute(text, directory);
        let program = run.program();
        if let Some(download) = saved_by(run, directory) {
            let name = path(&download.path);
            if download.needs_directory {
                self.need(ResourceKind::Path, parent(&name), Use::Directory, || run.place_of(download.word));
            }
            self.make(ResourceKind::Path, &name);
            self.writes.extend((!name.starts_with("/usr/bin/")).then_some(name));
            return;
        }
        if let ("cp" | "mv", [source, target]) = (program, operands)
            && !run.has_short('t')
        {
            self.need(ResourceKind::Path, &path(&source.text), Use::Plain, || run.place_of(source));
            self.need(ResourceKind::Path, parent(&normal(&path(&target.text))), Use::Directory, || {
                run.place_of(target)
            });
        }
        if let ("cp" | "mv" | "ln", [_, .., target]) = (program, operands)
            && target.text.ends_with('/')
            && !run.has_short('r')
            && (program == "ln" || file_name(&operands[0].text).contains(['.', '*']))
        {
            self.need(ResourceKind::Path, &path(&target.text), Use::Directory, || run.place_of(target));
        }
        if let (Some(target), "tar") = (run.value_of(&["-C"]), program) {
            self.need(ResourceKind::Path, &path(&target.text), Use::Directory, || run.place_of(target));
        }
        if !is_among(program, "cp mv ln touch tee install openssl aws") {
            self.mentions(run);
        }
        // A program may install a service of its own name.
        self.may_make.extend(run.has(&["install"]).then(|| program.to_owned()));
        let inputs = inputs_of(run);
        for word in run.values().filter(|word| inputs.iter().all(|(_, input)| !std::ptr::eq(*input, *word))) {
            let text = word.text.rsplit('=').next().unwrap_or_default();
            let name = file_name(text.split('?').next().unwrap_or_default());
            self.may_make.extend([name.to_owned(), name.trim_end_matches(".service").to_owned()]);
            if text.starts_with(['/', '.']) {
                self.may_make.push(fixed_directory(&path(text)));
                self.modes.extend((!is_among(program, "touch tee")).then(|| (path(text), None)));
            }
        }
        if is_among(program, "cp mv ln install") {
            let targets = run.line().files(run.facts().writes).into_iter().map(|word| path(&word.text));
            self.modes.extend(targets.filter(|target| target.starts_with('/')).map(|target| (target, None)));
        }
        if is_among(program, "tar unzip git wget curl aws make npm gunzip") {
            self.may_make.extend(directory.map(str::to_owned));
        }
    }
}

/// A program that this command runs in turn, and that comes in a package of its own.
fn helper_of(run: CommandRun) -> Option<&'static str> {
    match run.program() {
        "mount" if run.matches("-t=efs") => Some("mount.efs"),
        "mount" if run.matches("-t=nfs,nfs4") => Some("mount.nfs"),
        "python3" if run.matches("-m=pip") => Some("pip"),
        "python3" if run.matches("-m=venv") && !run.mentions("--without-pip") => Some("ensurepip"),
        _ => None,
    }
}

/// The local files that a command reads, each with the word that names it.
fn inputs_of(run: CommandRun<'_>) -> Vec<(&str, &Argument)> {
    const PACKED: [&str; 7] = [".rpm", ".deb", ".whl", ".tar.gz", ".tgz", ".tar", ".zip"];
    let is_file = |word: &&Argument| PACKED.iter().any(|end| word.text.ends_with(end));
    let words = run.read_files().into_iter().chain(installed_by(run).into_iter().filter(is_file));
    let local = words.filter(|word| !word.text.contains("://")).take(20);
    // The CloudWatch agent can also read its configuration from elsewhere.
    let scheme = if run.family() == "amazon-cloudwatch-agent-ctl" { "file:" } else { "" };
    local.filter_map(|word| Some((word.text.strip_prefix(scheme)?, word))).collect()
}

/// Whether nothing has chosen a working directory for it.
fn is_in_first_directory(run: CommandRun, event: &BootEvent) -> bool {
    matches!(run.script.role, Role::UserData | Role::Command)
        && run.script.trace.first_cd.is_none_or(|first| first > run.index)
        && event.step.is_none_or(|step| step.get("cwd").is_none())
        && run.user.is_none()
        && !run.is_in_subshell
}

fn is_whole_command(run: CommandRun) -> bool {
    run.script.role == Role::Command
        && (run.followed_by == Some(Join::And) || run.script.runs().filter(|each| !each.is_function).nth(1).is_none())
}

fn directory_of(step: &WrittenStep) -> Option<&str> {
    step.entry.node.get_text("cwd").filter(|cwd| cwd.starts_with('/') && is_known(cwd))
}
