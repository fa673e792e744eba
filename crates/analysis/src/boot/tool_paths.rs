//! Where AWS's cfn-init and its companions are, as a boot installs and links them.

use std::collections::BTreeSet;

use super::event::{BootEvent, What};
use super::paths::{absolute, normal, parent};
use crate::read::{CommandRun, Image, System, Systems, is_among};
use cfn_boot_template::shell::{file_name, is_known};

pub const AMAZON_DIRECTORY: &str = "/opt/aws/bin";
const PACKAGE: &str = "cfn-bootstrap";
const MOST_PATHS: usize = 100;

#[derive(Default)]
pub struct ToolPaths {
    image: Image,
    /// The directories that have all the tools, with the one that is best to name first.
    pub directories: Vec<String>,
    /// Single tools.
    files: BTreeSet<String>,
    /// Each link with what it points to, where the tools may be installed later.
    links: Vec<(String, String)>,
    /// The `bin` of the virtual environment that is active.
    pub environment: Option<String>,
    is_downloaded: bool,
    /// Something happened that may have put them anywhere.
    is_unknown: bool,
    /// Code ran that the template does not show.
    has_unseen: bool,
}

impl ToolPaths {
    pub fn new(image: Image) -> Self {
        let mut paths = Self { image, ..Self::default() };
        if image.has_tools() {
            paths.add_package();
        }
        paths
    }

    /// Whether the tools are nowhere but at the known paths.
    pub fn is_complete(&self) -> bool {
        let is_installed = !self.directories.is_empty();
        let may_be_in_image = self.image.system.is_none_or(|system| system == System::WithYum);
        !self.is_unknown && !may_be_in_image && (is_installed || self.image.is_stock && !self.has_unseen)
    }

    pub fn has(&self, directory: &str, name: &str) -> bool {
        self.directories.iter().any(|known| known == directory) || self.files.contains(&format!("{directory}/{name}"))
    }

    pub fn record(&mut self, event: &BootEvent) {
        match event.what {
            What::Run(run) if run.call().is_none() => self.command(run, event),
            What::Unseen => {
                self.has_unseen = true;
                self.is_unknown |= self.is_downloaded && self.directories.is_empty();
            }
            What::CloudConfig(_) | What::Step(_) => {
                self.is_unknown |=
                    event.installation().is_some_and(|each| each.packages.iter().any(|name| name.contains(PACKAGE)))
            }
            What::Run(_) | What::File(_) => {}
        }
        let written = event.file().filter(|file| file.name().starts_with("cfn-") && self.files.len() < MOST_PATHS);
        self.files.extend(written.map(|file| file.path.clone()));
    }

    fn add(&mut self, directory: &str) {
        self.is_unknown |= !is_known(directory) || !directory.starts_with('/') || self.directories.len() >= MOST_PATHS;
        if !self.is_unknown {
            let directory = normal(directory);
            let linked = self.links.iter().filter_map(|(link, source)| moved(&directory, source, link));
            let linked: Vec<_> = linked.collect();
            self.directories.push(directory);
            self.directories.extend(linked);
        }
    }

    fn add_package(&mut self) {
        [AMAZON_DIRECTORY, "/usr/bin", "/bin"].into_iter().for_each(|directory| self.add(directory));
    }

    fn command(&mut self, run: CommandRun, event: &BootEvent) {
        let mentions = |sign: &str| run.words.iter().any(|word| word.text.contains(sign));
        let installation = event.installation();
        let is_local = |name: &&str| name.contains(['/', '.']) && !name.contains("://");
        let installs_them = installation.as_ref().is_some_and(|each| {
            mentions(PACKAGE)
                || (self.is_downloaded && each.packages.iter().any(is_local) && !mentions(".deb") && !mentions(".rpm"))
        });
        let has_unknown_package = installation.is_some_and(|each| each.packages.iter().any(|name| !is_known(name)));
        let may_install_them = run.family() == "pip" && (run.matches("install -r") || has_unknown_package);
        self.is_unknown |= may_install_them && !installs_them && self.directories.is_empty();
        match run.program() {
            "source" | "." if run.operand(0).ends_with("/activate") => {
                self.environment = Some(parent(&absolute(run.operand(0), run.directory.as_deref())).to_owned())
            }
            // The script looks for them by itself.
            "[" | "test" | "which" | "command" | "type" => {
                self.is_unknown |= mentions("cfn-init") || mentions("cfn-signal")
            }
            "deactivate" => self.environment = None,
            "yum" | "dnf" | "rpm" if installs_them => self.add_package(),
            "apt" | "apt-get" | "echo" | "rm" | "mkdir" | "chmod" => {}
            _ if installs_them => self.python_installer(run),
            // cfn-boot can install itself under the old names.
            _ if mentions("cfn-boot") && !mentions(PACKAGE) => self.is_unknown = true,
            "curl" | "wget" | "aws" | "tar" | "unzip" | "cd" | "git" => self.is_downloaded |= mentions(PACKAGE),
            "ln" | "cp" | "mv" | "install" => self.copy(run),
            "yum" | "dnf" => {}
            program => {
                self.is_unknown |= mentions(PACKAGE) || mentions("/cfn-") && is_among(program, "find xargs rsync")
            }
        }
    }

    fn python_installer(&mut self, run: CommandRun) {
        let program = &run.words[0].text;
        let is_of_the_system = !program.contains('/') || is_among(parent(program), "/bin /usr/bin /usr/local/bin");
        let environment = self.environment.clone().filter(|_| !program.contains('/') && run.wrappers.is_empty());
        if let Some(directory) = run.value_of(&["--script-dir"]) {
            self.add(&directory.text);
        } else if run.has(&["--user"]) && run.user.is_none() {
            self.add("/root/.local/bin");
        } else if run.has(&["--prefix", "--target", "-t", "--user", "--root", "--install-option", "--script-dir"])
            || run.program() == "pipx"
        {
            self.is_unknown = true;
        } else if !is_of_the_system {
            self.add(parent(program));
        } else if let Some(directory) = environment {
            self.add(&directory);
        } else {
            let is_python_3 = run.program().contains('3') && self.image.system != Some(System::Suse);
            self.add("/usr/local/bin");
            if !is_python_3 && !self.image.is_one_of(Systems::Apt) {
                self.add("/usr/bin");
                self.add("/bin");
            }
        }
    }

    fn copy(&mut self, run: CommandRun) {
        let paths: Vec<_> = run.operands().map(|word| absolute(&word.text, run.directory.as_deref())).collect();
        let Some((target, sources)) = paths.split_last() else { return };
        for source in sources {
            let name = file_name(source);
            let is_pattern = name.contains(['*', '{']) || !is_known(name);
            // It lands in the target if that is a directory.
            let (whole, places) = (normal(source), [normal(target), normal(&format!("{target}/{name}"))]);
            let above = if name == "*" { parent(&whole) } else { &whole };
            let pairs = self.directories.iter().flat_map(|known| places.iter().map(move |place| (known, place)));
            let copies: Vec<_> = pairs.filter_map(|(known, place)| moved(known, above, place)).collect();
            if run.program() == "ln" && !is_pattern && !name.starts_with("cfn-") && self.links.len() < MOST_PATHS {
                self.links.extend(places.iter().map(|place| (place.clone(), whole.clone())));
            }
            let may_be_a_tool = !is_known(name) && !self.directories.is_empty() && target.contains("bin");
            if !copies.is_empty() {
                copies.iter().for_each(|copy| self.add(copy));
            } else if may_be_a_tool && file_name(target).starts_with("cfn-") && is_known(target) {
                self.files.insert(normal(target));
            } else if may_be_a_tool
                || is_pattern && (source.contains("cfn") || self.has(parent(source), "") || !is_known(parent(source)))
            {
                self.add(if is_known(file_name(target)) { target } else { parent(target) });
            } else if name.starts_with("cfn-") && self.files.len() < MOST_PATHS {
                self.files.extend(places);
            }
        }
        self.is_unknown |= run.has_short('t') || (sources.is_empty() && target.contains("cfn-"));
    }
}

/// The other path of a directory, if `source` is that directory or one above it, and is also at `target`.
fn moved(directory: &str, source: &str, target: &str) -> Option<String> {
    let rest = directory.strip_prefix(source).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
    (!source.is_empty()).then(|| format!("{target}{rest}"))
}
