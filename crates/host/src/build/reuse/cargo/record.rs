//! Defines the file in a store entry that says what each of Cargo's units read, so that a later build
//! can tell which of them it may reuse.

use super::target_folder::CargoUnit;
use crate::build::recorded_file::{FileRecorder, RecordedFile};
use crate::build::reuse::unit::{UnitFootprint, lists_temporary_folder};
use anyhow::Result;
use bench_runner::bundle::TREE;
use bench_runner::bundle::build_site::SIDE_FOLDER;
use bench_runner::watch::{Access, AccessKind, Footprint};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

const FILE_NAME: &str = "cargo.json";

/// What Cargo did in one build. Units share many files, so each is listed once and then named by
/// its position.
#[derive(Serialize, Deserialize)]
pub struct CargoRecord {
    /// A digest of each call of Cargo.
    pub calls: Vec<String>,
    pub files: Vec<RecordedFile>,
    /// Cargo's configuration, which may set variables for every unit.
    settings: Vec<usize>,
    lock_files: Vec<usize>,
    /// The units that can be reused, by their names.
    pub units: BTreeMap<String, RecordedUnit>,
}

/// One of Cargo's units, with what it read.
#[derive(Serialize, Deserialize)]
pub struct RecordedUnit {
    pub unit: CargoUnit,
    inputs: Vec<usize>,
}

/// The units that a build needed, and the inputs of those among them that it reused.
type NeededUnits = (
    BTreeMap<String, CargoUnit>,
    BTreeMap<String, Vec<RecordedFile>>,
);

impl CargoRecord {
    pub fn of(
        footprint: &Footprint,
        entry: &Path,
        (needed, mut inherited): NeededUnits,
        calls: Vec<String>,
        recorder: &mut FileRecorder,
    ) -> CargoRecord {
        let mut files = IndexSet::new();
        let mut number = |inputs: Vec<RecordedFile>| {
            Vec::from_iter(inputs.into_iter().map(|it| files.insert_full(it).0))
        };
        let mut read_by_cargo = |names: &[&str]| {
            let accesses = footprint
                .accesses
                .iter()
                .filter(|it| it.program.ends_with("cargo"));
            let wanted = accesses.filter(|it| names.iter().any(|name| it.path.ends_with(name)));
            Vec::from_iter(wanted.filter_map(|it| recorder.record(it)))
        };
        let settings = number(read_by_cargo(&[
            ".cargo/config",
            ".cargo/config.toml",
            "config.toml",
        ]));
        let lock_files = number(read_by_cargo(&["Cargo.lock"]));

        let side = entry.join(SIDE_FOLDER);
        let is_scratch =
            |path: &Path| path.starts_with(side.join("tmp")) || path.starts_with(side.join("home"));
        // Cargo itself compiles a unit again if one that it depends on is compiled again.
        let profiles =
            IndexSet::<_>::from_iter(needed.values().map(|it| side.join(TREE).join(&it.profile)));
        let is_cargos = |path: &Path| {
            profiles
                .iter()
                .any(|it| CargoUnit::is_among_outputs(path, it))
        };
        // The folders on the way to those exist only once Cargo has started.
        let is_left_out = |access: &Access| {
            let is_on_the_way = profiles.iter().any(|it| it.starts_with(&access.path));
            is_cargos(&access.path)
                || lists_temporary_folder(access, entry)
                || (access.kind == AccessKind::Look && is_on_the_way)
        };
        let mut units = BTreeMap::new();
        for (name, unit) in needed {
            let mut observe = || {
                let watched = UnitFootprint::of(footprint, &name)?;
                // A build script that writes into the tree must run in every tree.
                let keeps_to_its_folder = watched
                    .outputs(entry)
                    .iter()
                    .all(|it| is_cargos(it) || is_scratch(it));
                let inputs = watched
                    .inputs(recorder, is_left_out)
                    .filter(|_| keeps_to_its_folder)?;
                Some(Vec::from_iter(inputs))
            };
            if let Some(inputs) = inherited.remove(&name).or_else(&mut observe) {
                units.insert(
                    name,
                    RecordedUnit {
                        unit,
                        inputs: number(inputs),
                    },
                );
            }
        }
        CargoRecord {
            calls,
            files: files.into_iter().collect(),
            settings,
            lock_files,
            units,
        }
    }

    pub fn read(entry: &Path) -> Option<CargoRecord> {
        serde_json::from_slice(&std::fs::read(entry.join(FILE_NAME)).ok()?).ok()
    }

    pub fn write(&self, entry: &Path) -> Result<()> {
        Ok(std::fs::write(
            entry.join(FILE_NAME),
            serde_json::to_vec(self)?,
        )?)
    }

    pub fn inputs_of(&self, unit: &RecordedUnit) -> Vec<RecordedFile> {
        unit.inputs
            .iter()
            .map(|it| self.files[*it].clone())
            .collect()
    }

    /// Drops the units that would now read something else. Returns whether the lock files are
    /// unchanged, or `None` if Cargo's configuration has changed, so that no unit can be trusted.
    pub fn retain_unchanged(&mut self, recorder: &mut FileRecorder) -> Option<bool> {
        let is_unchanged = Vec::from_iter(self.files.iter().map(|it| recorder.is_unchanged(it)));
        let are_unchanged = |files: &[usize]| files.iter().all(|it| is_unchanged[*it]);
        self.units.retain(|_, unit| are_unchanged(&unit.inputs));
        are_unchanged(&self.settings).then(|| are_unchanged(&self.lock_files))
    }
}
