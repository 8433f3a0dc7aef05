//! Gives Cargo the crates that a related stored build compiled, so that it need not compile them
//! again. Cargo trusts timestamps, and what build scripts choose to tell it. So a unit is copied only
//! if everything that it was seen to read is unchanged, and Cargo is called in the same way.

mod record;
mod target_folder;

use super::build_path::BuildPath;
use super::related::RelatedBuilds;
use super::unit::{self, ReusedOutput};
use crate::build::recorded_file::FileRecorder;
use crate::build::store::BuildReceipt;
use anyhow::{Result, ensure};
use bench_runner::watch::{FileStamp, Footprint, WatchedProgram};
use record::CargoRecord;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use target_folder::{CargoUnit, UnitCopier};

/// How many of the newest related builds are considered as the one to copy from.
const MAX_CANDIDATES: usize = 4;

/// Copies Cargo's units into one build when it first calls Cargo, and records them when it has ended.
pub struct CargoReuse {
    entry: PathBuf,
    related: Vec<PathBuf>,
    /// A digest of each call of Cargo that the build has made.
    calls: Vec<String>,
    /// The record of the build that was copied from, without the units that were not copied.
    copied: Option<CargoRecord>,
}

impl CargoReuse {
    pub fn new(entry: &Path, related: &RelatedBuilds) -> CargoReuse {
        CargoReuse {
            entry: entry.to_owned(),
            related: related.entries.clone(),
            calls: Vec::new(),
            copied: None,
        }
    }

    /// Looks at a program of the build, and names its unit if Cargo started it for one. If it is
    /// Cargo itself, the units are copied now, when its environment and the tree are as it will find
    /// them.
    pub fn on_program(&mut self, program: &WatchedProgram) -> Option<String> {
        if program.is_starting && program.path.ends_with("cargo") {
            let build_path = BuildPath::of(&self.entry);
            let words = program
                .arguments
                .iter()
                .map(|it| it.as_os_str())
                .chain([program.folder.as_os_str()]);
            let words = words.map(|it| build_path.masked(it.as_encoded_bytes()));
            self.calls
                .push(unit::call_digest(words, &program.environment, &build_path));
            if self.calls.len() == 1 {
                self.copied = self.copy_from_nearest();
            }
        }
        target_folder::unit_of(program)
    }

    fn copy_from_nearest(&self) -> Option<CargoRecord> {
        let mut recorder = FileRecorder::new(&self.entry);
        let records = self.related.iter().filter_map(|from| {
            let receipt = FileStamp::of(&BuildReceipt::path_in(from))?;
            let record =
                CargoRecord::read(from).filter(|it| it.calls.first() == self.calls.first())?;
            Some((from, receipt, record))
        });
        let candidates = records
            .take(MAX_CANDIDATES)
            .filter_map(|(from, receipt, mut record)| {
                let has_same_lock = record.retain_unchanged(&mut recorder)?;
                Some(((has_same_lock, record.units.len()), from, receipt, record))
            });
        let (_, from, receipt, mut record) = Vec::from_iter(candidates)
            .into_iter()
            .rev()
            .max_by_key(|it| it.0)?;
        let copy = || -> Result<BTreeSet<String>> {
            let copier = UnitCopier::between(from, &self.entry)?;
            let mut copied = BTreeSet::new();
            for (name, it) in &record.units {
                copied.extend(copier.copy(&it.unit)?.then(|| name.clone()));
            }
            // The other entry is not locked, because a launch may hold its lock for a long time.
            ensure!(
                FileStamp::of(&BuildReceipt::path_in(from)) == Some(receipt),
                "it was built again"
            );
            Ok(copied)
        };
        match copy() {
            Ok(copied) => record.units.retain(|name, _| copied.contains(name)),
            Err(error) => {
                tracing::debug!("{} could not serve: {error:#}", from.display());
                std::mem::take(&mut record.units)
                    .values()
                    .for_each(|it| it.unit.remove(&self.entry));
            }
        }
        (!record.units.is_empty()).then_some(record)
    }

    /// Records the finished build's units for later builds, and returns those that it reused.
    /// Returns `None` if the build went on to change what one of them was made from.
    pub fn finish(
        &mut self,
        footprint: &Footprint,
        recorder: &mut FileRecorder,
    ) -> Result<Option<ReusedOutput>> {
        let needed = CargoUnit::all_needed(footprint, &self.entry);
        let mut reused = ReusedOutput::default();
        let mut inherited = BTreeMap::new();
        if let Some(mut copied) = self.copied.take() {
            for (_, it) in copied
                .units
                .iter()
                .filter(|(name, _)| !needed.contains_key(*name))
            {
                it.unit.remove(&self.entry);
            }
            copied
                .units
                .retain(|name, _| needed.contains_key(name) && !footprint.units.contains_key(name));
            recorder.learn_digests(&copied.files);
            let count = copied.units.len();
            let has_known_calls = self.calls.iter().all(|it| copied.calls.contains(it));
            if count > 0
                && (!has_known_calls
                    || copied.retain_unchanged(recorder).is_none()
                    || copied.units.len() < count)
            {
                return Ok(None);
            }
            for (name, it) in &copied.units {
                reused.count += usize::from(it.unit.is_a_library);
                inherited.insert(name.clone(), copied.inputs_of(it));
            }
            reused.inputs.extend(inherited.values().flatten().cloned());
        }
        if !needed.is_empty() {
            let calls = std::mem::take(&mut self.calls);
            CargoRecord::of(footprint, &self.entry, (needed, inherited), calls, recorder)
                .write(&self.entry)?;
        }
        Ok(Some(reused))
    }
}
