//! Chooses the downloads that start before their step.
//!
//! The horizon is the next command, service, mount or `waitFor` check, any of which can change what a download returns.
//! Every download before it may start. Beyond it, only one whose content is pinned may.

use std::collections::{BTreeMap, HashMap, VecDeque};

use nix::sys::resource::{Resource, getrlimit};
use url::{Position, Url};

use crate::wiring::StepFilter;
use cfn_boot_runtime::aws::s3::Object;
use cfn_boot_runtime::fetch::{Fetcher, Prefetch};
use cfn_boot_template::model::{Action, Content, Download, File, Location};
use cfn_boot_template::plan::Step;

/// How many downloads may wait for their steps, before the horizon and in all. Each holds a file or up to 64 KiB.
const MOST_NEAR: usize = 32;
const MOST: u64 = 128;
/// Early tries may use one in so many of the files that the process can have open.
const SHARE_OF_OPEN_FILES: u64 = 8;

pub struct Prefetches<'a> {
    steps: &'a [Step],
    filter: &'a dyn StepFilter,
    fetcher: Fetcher,
    started: BTreeMap<usize, Prefetch>,
    most: usize,
    /// The first step that has not been considered for a usual prefetch.
    horizon: usize,
    /// The pinned downloads that have not been considered for an early try.
    pinned: VecDeque<(usize, &'a Download)>,
    /// The commands that no early try may start before, by step.
    stops: Vec<usize>,
    /// For each server, the commands that name it.
    clients: HashMap<String, Vec<usize>>,
}

impl<'a> Prefetches<'a> {
    pub fn new(steps: &'a [Step], filter: &'a dyn StepFilter, fetcher: Fetcher) -> Self {
        let (started, pinned, stops, clients) = Default::default();
        let most =
            getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| MOST.min(soft / SHARE_OF_OPEN_FILES)) as usize;
        let mut new = Self { steps, filter, fetcher, started, most, horizon: 0, pinned, stops, clients };
        let downloads = (0..steps.len()).filter_map(|index| Some((index, new.download_of(index)?)));
        new.pinned = downloads.filter(|(_, download)| new.fetcher.may_start_early(download)).collect();
        if !new.pinned.is_empty() {
            new.stops = commands_that(steps, needs_the_disk);
            new.stops.extend((0..steps.len()).filter(|index| reboots(&steps[*index])));
            new.stops.sort_unstable();
        }
        new
    }

    /// Starts what may start while this step runs, and returns the step's own download if that has started.
    pub fn begin_step(&mut self, index: usize) -> Option<Prefetch> {
        let own = self.started.remove(&index);
        self.start_near(index);
        self.fetcher.move_horizon(self.horizon);
        self.start_early(index);
        own
    }

    fn start_near(&mut self, current: usize) {
        let is_passable = |index| self.steps.get(index).is_some_and(|step: &Step| !can_affect_downloads(step));
        self.horizon = self.horizon.max(current + 1);
        while is_passable(current)
            && is_passable(self.horizon)
            && self.started.range(..self.horizon).count() < MOST_NEAR
        {
            let step = self.horizon;
            self.horizon += 1;
            if let Some(download) = self.download_of(step) {
                self.fetcher.move_horizon(self.horizon);
                self.started.entry(step).or_insert_with(|| Prefetch::start(&self.fetcher, download, step));
            }
        }
    }

    fn start_early(&mut self, current: usize) {
        let end = first_from(&self.stops, current);
        while self.started.len() < self.most
            && let Some((step, download)) = self.pinned.pop_front_if(|(step, _)| *step < end)
        {
            if step >= self.horizon && self.next_client_of(download, current) > step {
                self.started.insert(step, Prefetch::start_early(&self.fetcher, download, step));
            }
        }
    }

    /// The next command that names the download's server, unless that is S3. The server may take one client at a time.
    fn next_client_of(&mut self, download: &Download, current: usize) -> usize {
        let Location::Web(url) = &download.location else { return usize::MAX };
        let Some(url) = Url::parse(url).ok().filter(|url| Object::at(url).is_none()) else { return usize::MAX };
        let steps = self.steps;
        let clients = self.clients.entry(url[Position::BeforeHost..Position::AfterPort].to_owned());
        let clients =
            clients.or_insert_with_key(|server| commands_that(steps, |text| text.contains(&format!("//{server}"))));
        first_from(clients, current)
    }

    fn download_of(&self, index: usize) -> Option<&'a Download> {
        let step = &self.steps[index];
        let remote = step.action.download().filter(|download| !matches!(download.location, Location::Local(_)));
        remote.filter(|_| !self.filter.omits(step))
    }
}

fn can_affect_downloads(step: &Step) -> bool {
    step.label.section.can_affect_downloads()
}

/// A reboot would throw the download away.
fn reboots(step: &Step) -> bool {
    matches!(&*step.action, Action::Command(command) if command.reboots == Some(true))
}

/// A waiting download would keep /var/tmp from being unmounted, and cannot give up its room as fast as fallocate takes it.
fn needs_the_disk(script: &str) -> bool {
    (script.contains("umount") && script.contains("/var")) || script.contains("fallocate")
}

/// The commands whose text matches, or that name a file of the plan whose content matches.
fn commands_that(steps: &[Step], matches: impl Fn(&str) -> bool) -> Vec<usize> {
    let matching_files = steps.iter().filter_map(|step| match &*step.action {
        Action::File(File { path, content: Content::Inline(bytes), .. }) if matches(str::from_utf8(bytes).ok()?) => {
            path.file_name()?.to_str()
        }
        _ => None,
    });
    let names: Vec<_> = matching_files.collect();
    let is_one = |script: String| matches(&script) || names.iter().any(|name| script.contains(name));
    (0..steps.len()).filter(|index| is_one(script_of(&steps[*index]))).collect()
}

fn script_of(step: &Step) -> String {
    let Action::Command(command) = &*step.action else { return String::new() };
    command.program.as_ref().map(|program| program.script().to_string()).unwrap_or_default()
}

/// The first of some steps, which are in order, that is not before `current`.
fn first_from(steps: &[usize], current: usize) -> usize {
    steps.get(steps.partition_point(|step| *step < current)).copied().unwrap_or(usize::MAX)
}
