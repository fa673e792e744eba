//! Follows one run, and adds what it applies to the record.
//!
//! A path is recorded as the run leaves it, not as its step wrote it: later steps often edit, move or remove it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::file_state::{FileState, Stat, key_of, path_of};
use super::record::{AppliedRecord, AppliedStep, Fetched};
use super::snapshot::Snapshot;
use super::store;
use crate::host::machine::MachineId;
use crate::host::nfs;
use crate::host::written::Written;
use crate::journal::versioned::Stored;
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::aws::cloudformation::{Detail, Resource};
use cfn_boot_runtime::origin::Found;
use cfn_boot_runtime::{Layout, log};
use cfn_boot_template::model::{Action, Section};
use cfn_boot_template::plan::{Plan, Step};

/// The record of one run. None of its methods fails, since a boot matters more than its record.
pub struct Recorder {
    pub layout: Layout,
    machine: MachineId,
    /// As it was last written.
    record: AppliedRecord,
    checksum: Option<u32>,
    has_warned: bool,
    /// `None` for a resumed run, until it has started.
    origin: Option<String>,
    described: Option<(Resource, Detail)>,
    /// The versions that this run's config sets had before. They count again if it fails.
    displaced: Vec<Fetched>,
    /// How the run found the paths that were not as recorded.
    at_start: HashMap<String, Stat>,
    /// The NFS mounts that have not answered during this run. What the record says of their files is left as it is.
    unresponsive: Vec<PathBuf>,
    /// The finished steps that are not in the record yet, by their place in the plan.
    unsaved: Vec<(usize, BTreeMap<String, FileState>)>,
    /// How many of those had finished when the last process started.
    examined: usize,
    /// The files of the current step.
    files: BTreeMap<String, FileState>,
    next_step: usize,
    can_resume: bool,
}

impl Recorder {
    /// Call it before the copy of the metadata is written. Every run leaves one, also under AWS's tools.
    pub fn new(layout: &Layout) -> Self {
        Self {
            layout: layout.clone(),
            machine: MachineId::default(),
            record: AppliedRecord::new(!layout.metadata_copy().exists()),
            checksum: None,
            has_warned: false,
            origin: None,
            described: None,
            displaced: Vec::new(),
            at_start: HashMap::new(),
            unresponsive: Vec::new(),
            unsaved: Vec::new(),
            examined: 0,
            files: BTreeMap::new(),
            next_step: 0,
            can_resume: false,
        }
    }

    /// For a new run.
    pub fn set_origin(&mut self, found: &Found) {
        self.origin = Some(found.origin_name());
        self.described.clone_from(&found.described);
    }

    /// Records that the run begins. A resumed run has finished the steps before `first`.
    pub fn start(&mut self, plan: &Plan, first: usize, can_resume: bool, aws: &Aws) {
        (self.machine, self.can_resume) = (MachineId::own(aws), can_resume);
        self.update(|this, record| {
            let origin = this.origin.get_or_insert_with(|| record.run_origin.clone()).clone();
            if can_resume {
                record.run_origin.clone_from(&origin);
            }
            let sets: BTreeSet<&str> = plan.steps.iter().map(|step| &*step.set).collect();
            let sets: BTreeSet<String> = sets.into_iter().map(str::to_owned).collect();
            let configs =
                plan.steps.iter().filter(|step| !step.is_command_line()).map(|step| step.label.config.clone());
            record.unfinished.entry(origin.clone()).or_default().extend(configs);
            record.sets.entry(origin).or_default().extend(sets.iter().cloned());
            this.add_fetched(record, sets);
            this.note_differences(record);
            this.add_resumed_steps(record, plan, first);
        });
    }

    /// Whether the step was last applied in another version, or the mode or owner that it left has been changed since.
    pub fn has_outdated_access(&self, step: &Step) -> bool {
        let has_drifted = |(key, state): (&String, &FileState)| {
            self.at_start.get(key).is_some_and(|found| !state.has_access_of(*found))
        };
        self.record.steps.iter().rfind(|old| old.label == step.label).is_some_and(|old| {
            self.record.salt.definition(&step.action).as_ref() != Some(&old.definition)
                || old.files.iter().any(has_drifted)
        })
    }

    pub fn add_files(&mut self, written: impl IntoIterator<Item = Written>) {
        self.files.extend(written.into_iter().map(|file| (key_of(&file.path), FileState::written(file.content))));
    }

    pub fn finish_step(&mut self, index: usize) {
        self.unsaved.push((index, std::mem::take(&mut self.files)));
        self.next_step = index + 1;
    }

    /// Prepares for a process, which may change files or reboot. A resumed run cannot find out what an archive held.
    pub fn before_process(&mut self, plan: &Plan) {
        let mut has_archive = false;
        for (index, files) in &mut self.unsaved[self.examined..] {
            files.values_mut().for_each(FileState::drop_unreliable_stamp);
            has_archive |= plan.steps[*index].label.section == Section::Sources;
        }
        self.examined = self.unsaved.len();
        if has_archive && self.can_resume {
            self.update(|this, record| this.add_steps(record, plan));
        }
    }

    /// `failed` is the step that failed. A run that stops for a reboot has none, and still has steps to do.
    pub fn end(&mut self, plan: &Plan, failed: Option<usize>) {
        self.update(|this, record| {
            this.add_steps(record, plan);
            this.forget_dropped_steps(record, plan);
            let configs = |steps: &[Step]| steps.iter().map(|step| step.label.config.clone()).collect::<BTreeSet<_>>();
            let (done, left) = plan.steps.split_at(failed.unwrap_or(this.next_step));
            let unfinished = record.unfinished.entry(this.origin.clone().unwrap_or_default()).or_default();
            *unfinished = &*unfinished - &(&configs(done) - &configs(left));
            let Some(step) = failed.map(|index| &plan.steps[index]) else { return };
            let definition = record.salt.definition(&step.action);
            record.steps.retain(|old| old.label != step.label || Some(&old.definition) != definition.as_ref());
            record.fetched.splice(..0, std::mem::take(&mut this.displaced));
        });
    }

    fn update(&mut self, change: impl FnOnce(&mut Self, &mut AppliedRecord)) {
        let (layout, machine) = (self.layout.clone(), self.machine.clone());
        let this = &mut *self;
        let updated = store::update(&layout, &machine, this.checksum.take(), move |stored| {
            let last = std::mem::replace(&mut this.record, AppliedRecord::new(false));
            let mut record = match stored {
                None => last,
                Some(Stored::Found(record)) => record,
                Some(Stored::Absent) if last.sets.is_empty() => last,
                // A step has mounted another /var, or a run that could not write the record has removed it.
                Some(Stored::Absent | Stored::Damaged(_)) => AppliedRecord { complete: false, ..last },
            };
            record.machine.add(&this.machine);
            change(this, &mut record);
            this.record = record;
            &this.record
        });
        self.checksum = updated.as_ref().ok().copied();
        if let Err(failure) = updated
            && !std::mem::replace(&mut self.has_warned, true)
        {
            log::warn(format!("cannot record what this run applies, so plan may miss drift: {failure}"));
        }
    }

    fn add_fetched(&mut self, record: &mut AppliedRecord, sets: BTreeSet<String>) {
        let Some((resource, detail)) = self.described.take() else { return };
        let mut new =
            Fetched { resource: resource.to_string(), sets, snapshot: Snapshot::salted(&detail, record.salt) };
        record.fetched.retain_mut(|old| {
            if old.resource != new.resource {
                return true;
            } else if old.snapshot == new.snapshot {
                new.sets.append(&mut old.sets);
            } else if !old.sets.is_disjoint(&new.sets) {
                self.displaced.push(Fetched { sets: &old.sets & &new.sets, ..old.clone() });
                old.sets = &old.sets - &new.sets;
            }
            !old.sets.is_empty()
        });
        record.fetched.push(new);
    }

    /// Call it before the recorded paths are examined. A server that has gone away must not hang a run.
    fn find_unresponsive_mounts(&mut self, record: &AppliedRecord) {
        let keys = || record.steps.iter().flat_map(|step| step.files.keys());
        if keys().next().is_some() {
            let holds_files = |directory: &Path| keys().any(|key| path_of(key).starts_with(directory));
            let found = nfs::unresponsive_mounts(|directory| self.can_examine(directory) && holds_files(directory));
            self.unresponsive.extend(found);
        }
    }

    fn can_examine(&self, path: &Path) -> bool {
        !self.unresponsive.iter().any(|directory| path.starts_with(directory))
    }

    fn stat(&self, path: &Path) -> Option<Stat> {
        self.can_examine(path).then(|| Stat::of(path).ok())?
    }

    fn note_differences(&mut self, record: &AppliedRecord) {
        self.find_unresponsive_mounts(record);
        for (key, state) in record.steps.iter().flat_map(|step| &step.files) {
            if let Some(now) = self.stat(&path_of(key)).filter(|now| !state.matches(*now)) {
                self.at_start.insert(key.clone(), now);
            }
        }
    }

    /// Adds the steps that were finished before a resume, since the interruption may have kept them out of the record.
    fn add_resumed_steps(&mut self, record: &AppliedRecord, plan: &Plan, first: usize) {
        for (index, step) in plan.steps.iter().enumerate().take(first) {
            match &*step.action {
                Action::File(file) => self.add_files([Written { path: file.path.clone(), content: None }]),
                Action::Source(_) => {
                    let definition = record.salt.definition(&step.action);
                    let is_same =
                        |old: &&AppliedStep| old.label == step.label && Some(&old.definition) == definition.as_ref();
                    self.files = record.steps.iter().rfind(is_same).map(|old| old.files.clone()).unwrap_or_default();
                }
                Action::Packages(_) | Action::Group(_) | Action::User(_) | Action::Command(_) => {}
                Action::Mount(_) | Action::Service(_) | Action::WaitFor(_) | Action::Unrunnable(..) => {}
            }
            self.finish_step(index);
        }
    }

    /// Each step replaces its earlier version. Then every path takes over what this run has changed, whoever wrote it.
    fn add_steps(&mut self, record: &mut AppliedRecord, plan: &Plan) {
        let origin = self.origin.clone().unwrap_or_default();
        self.examined = 0;
        for (index, files) in self.unsaved.drain(..) {
            let step = &plan.steps[index];
            let Some(definition) = record.salt.definition(&step.action) else { continue };
            files.keys().for_each(|key| _ = self.at_start.remove(key));
            record.steps.push(AppliedStep { origin: origin.clone(), label: step.label.clone(), definition, files });
        }
        keep_latest(&mut record.steps);
        self.find_unresponsive_mounts(record);
        for (key, state) in record.steps.iter_mut().flat_map(|step| &mut step.files) {
            let path = path_of(key);
            if let Some(now) = self.stat(&path) {
                state.update(&path, now, self.at_start.get(key));
            }
        }
    }

    /// Forgets the steps that a config no longer has, or the members of every past release would stay in the record.
    fn forget_dropped_steps(&self, record: &mut AppliedRecord, plan: &Plan) {
        let labels: HashSet<_> = plan.steps.iter().map(|step| &step.label).collect();
        let configs: HashSet<_> = labels.iter().map(|label| &label.config).collect();
        record.steps.retain(|step| {
            Some(&step.origin) != self.origin.as_ref()
                || !configs.contains(&step.label.config)
                || labels.contains(&step.label)
        });
    }
}

/// Of the steps with one label, it keeps the last from each origin, and the last with each definition.
fn keep_latest(steps: &mut Vec<AppliedStep>) {
    let (mut origins, mut definitions) = (HashSet::new(), HashSet::new());
    let mut kept = Vec::new();
    for AppliedStep { origin, label, definition, .. } in steps.iter().rev() {
        kept.push(origins.insert((label, origin)) && definitions.insert((label, definition)));
    }
    steps.retain(|_| kept.pop().unwrap_or(true));
}
