//! What dpkg has installed.

use std::collections::BTreeSet;

use super::Package;
use super::verify::{Database, PackageState};
use crate::host::programs;
use cfn_boot_runtime::{Failure, Result};

const FORMAT: &str = "${Status}\t${Package}\t${Architecture}\t${Version}\t${Provides}\n";
const INSTALLED: [&str; 3] = [" ok installed", " ok triggers-pending", " ok triggers-awaited"];

pub struct DpkgDatabase(Vec<Installed>);

struct Installed {
    id: String,
    name: String,
    architecture: String,
    version: String,
    provides: Vec<String>,
}

impl DpkgDatabase {
    pub fn query() -> Result<Self> {
        let answer = programs::ask(&programs::require(&["dpkg-query"])?, ["-W", "-f", FORMAT])?;
        if !answer.succeeded() {
            return Err(Failure::new(format!("dpkg-query cannot list the installed packages: {}", answer.stderr)));
        }
        Ok(Self::parse(&answer.text))
    }

    pub fn parse(listing: &str) -> Self {
        Self(listing.lines().filter_map(Installed::parse).collect())
    }

    pub fn has(&self, package: &Package) -> bool {
        self.0.iter().any(|installed| installed.is(package))
    }

    pub fn has_provider(&self, name: &str) -> bool {
        self.0.iter().any(|installed| installed.provides(name))
    }

    fn ids_where(&self, matches: impl Fn(&Installed) -> bool) -> Option<Vec<String>> {
        let ids: Vec<_> = self.0.iter().filter(|each| matches(each)).map(|each| each.id.clone()).collect();
        (!ids.is_empty()).then_some(ids)
    }
}

impl Database for DpkgDatabase {
    fn read() -> Result<Option<Self>> {
        Self::query().map(Some)
    }

    fn ids(&self) -> BTreeSet<&str> {
        self.0.iter().map(|installed| installed.id.as_str()).collect()
    }

    fn find(&self, package: &Package) -> Result<PackageState> {
        if is_pattern(package.name) || package.name.starts_with(['/', '.']) {
            return Ok(PackageState::Unknown);
        }
        // apt-get also reads NAME=VERSION, NAME/RELEASE and NAME:any.
        let name = package.name.split(['=', '/', ':']).next().unwrap_or_default();
        let version = package.version.filter(|pin| !pin.trim_end_matches('*').contains(['*', '?', '[']));
        let exact = self.ids_where(|installed| installed.is(&Package { name, version }));
        let provided = || self.ids_where(|installed| installed.name != name && installed.provides(name));
        // NAME+ means NAME, unless a package is called that.
        let marked = || self.ids_where(|installed| name.strip_suffix('+') == Some(&installed.name));
        Ok(exact.or_else(provided).or_else(marked).map_or(PackageState::Nothing, PackageState::Packages))
    }
}

/// A glob, a regular expression, an apt pattern or a task, as opposed to a name that only happens to contain `.` or `+`.
pub fn is_pattern(name: &str) -> bool {
    name.starts_with('~') || name.contains(['*', '?', '[', '(', '|', '^', '$'])
}

impl Installed {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.split('\t');
        fields.next().filter(|status| INSTALLED.iter().any(|end| status.ends_with(end)))?;
        let (name, architecture, version) = (fields.next()?, fields.next()?, fields.next()?);
        // `awk, libfoo (= 1.0)`
        let provides = fields.next().unwrap_or_default().split(',').filter_map(|item| item.split_whitespace().next());
        Some(Self {
            id: format!("{name}:{architecture}={version}"),
            name: name.to_owned(),
            architecture: architecture.to_owned(),
            version: version.to_owned(),
            provides: provides.map(str::to_owned).collect(),
        })
    }

    fn is(&self, package: &Package) -> bool {
        let (name, architecture) = package.name.split_once(':').unwrap_or((package.name, &self.architecture));
        name.eq_ignore_ascii_case(&self.name)
            && architecture == self.architecture
            && package.version.is_none_or(|pin| meets(&self.version, pin))
    }

    fn provides(&self, name: &str) -> bool {
        self.provides.iter().any(|provided| provided == name)
    }
}

/// As with cfn-init, a pin may leave out the Debian revision or a rebuild's suffix. But 1.0 is not 1.0.5.
fn meets(version: &str, pin: &str) -> bool {
    let (version, pin) = (version.to_ascii_lowercase(), &pin.to_ascii_lowercase());
    match pin.strip_suffix('*') {
        Some(start) => version.starts_with(start),
        None => version.strip_prefix(pin).is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '+'])),
    }
}

#[cfg(test)]
mod tests {
    use super::meets;

    #[test]
    fn a_pin_is_met_by_its_revisions_and_not_by_other_versions() {
        for pin in ["5.2.15-2+b7", "5.2.15-2", "5.2.15", "5.2*"] {
            assert!(meets("5.2.15-2+b7", pin), "{pin}");
        }
        for pin in ["5.2", "5.2.1", "5.2.15-3", "5.3*"] {
            assert!(!meets("5.2.15-2+b7", pin), "{pin}");
        }
        assert!(!meets("1.0~rc1", "1.0") && meets("1.0RC1", "1.0rc1"));
    }
}
