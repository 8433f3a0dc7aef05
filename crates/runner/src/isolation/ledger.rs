//! Remembers which revision wrote each file that a build or launch left outside its side. Without
//! it, a refused comparison would pass when it is run again, since by then no side writes the file.

use super::file_uses::{FileUse, FileUses};
use super::zones::{Zone, ZoneMap};
use crate::bundle::python::SidePhase;
use crate::watch::{FileStamp, PathKind, any_path, digest_of_small_file};
use bench_core::model::Side;
use bench_core::{folders, text};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The name of the ledger's file in the cache folder.
const FILE_NAME: &str = "written-outside.json";

/// The ledger's JSON, if its file cannot be written, as in a container that is run by another user.
/// Launches that are repeated in this run still need it.
static UNSAVED: Mutex<Option<Vec<u8>>> = Mutex::new(None);

/// One file that a side wrote outside its folder.
#[derive(Serialize, Deserialize)]
struct LedgerEntry {
    #[serde(with = "any_path")]
    path: PathBuf,
    stamp: FileStamp,
    digest: Option<u128>,
    maker: String,
    is_from_a_build: bool,
    /// It has spared a side from reading a changed file, so that writing it again does not clear it.
    #[serde(default)]
    is_a_cache: bool,
}

impl LedgerEntry {
    /// Describes the file at `path` as it is now, unless it holds nothing.
    fn now(path: &Path, maker: &str, phase: SidePhase, is_a_cache: bool) -> Option<LedgerEntry> {
        let stamp = FileStamp::of_link(path);
        Some(LedgerEntry {
            path: path.to_owned(),
            stamp: stamp.filter(|it| it.kind != PathKind::Folder && it.size > 0)?,
            digest: digest_of_small_file(path),
            maker: maker.to_owned(),
            is_from_a_build: matches!(phase, SidePhase::Build),
            is_a_cache,
        })
    }

    fn phase(&self) -> SidePhase {
        match self.is_from_a_build {
            true => SidePhase::Build,
            false => SidePhase::Run,
        }
    }

    /// Whether the file still holds what the side left in it. A cache may touch what it serves.
    fn is_current(&self) -> bool {
        let has_the_bytes =
            || self.digest.is_some() && digest_of_small_file(&self.path) == self.digest;
        FileStamp::of_link(&self.path).is_some_and(|now| {
            now.has_content_of(&self.stamp) || (now.size == self.stamp.size && has_the_bytes())
        })
    }
}

/// The files on this machine that sides have written outside their folders.
pub struct OutsideWritesLedger(HashMap<PathBuf, LedgerEntry>);

/// Returns what two sides have in common if they may use each other's files: the same code, built
/// and run in the same way.
pub fn maker_id(side: &Side) -> String {
    text::digest(format!(
        "{} {:?} {:?}{}",
        side.commit,
        side.variant.exposed(),
        side.build,
        side.label.as_deref().unwrap_or_default()
    ))
}

impl OutsideWritesLedger {
    pub fn load() -> OutsideWritesLedger {
        let unsaved = UNSAVED.lock().expect("no holder panics").clone();
        let saved = || std::fs::read(folders::cache().join(FILE_NAME)).unwrap_or_default();
        let json = unsaved.unwrap_or_else(saved);
        let entries: Vec<LedgerEntry> = serde_json::from_slice(&json).unwrap_or_default();
        OutsideWritesLedger(
            entries
                .into_iter()
                .map(|it| (it.path.clone(), it))
                .collect(),
        )
    }

    /// Adds what `side` wrote outside its folder. If the cache folder cannot be written, later runs
    /// go without this knowledge.
    pub fn record(side: &Side, phase: SidePhase, uses: &FileUses, zones: &mut ZoneMap) {
        let (ledger, maker) = (OutsideWritesLedger::load(), maker_id(side));
        let entry = |file: &FileUse| {
            let earlier = ledger.0.get(&file.path).filter(|_| file.was_read_first);
            let is_a_cache = earlier.is_some_and(|it| it.is_a_cache);
            let is_exempt = matches!(zones.of(&file.path), Zone::Downloads | Zone::Declared)
                || (file.is_download && !is_a_cache);
            (!is_exempt).then(|| LedgerEntry::now(&file.path, &maker, phase, is_a_cache))?
        };
        let new = (uses.outside().filter(|it| it.was_written)).filter_map(entry);
        let new = new.collect();
        ledger.save_with(new);
    }

    /// Notes that the file at `path`, which was written in `phase`, holds one side's work for all.
    pub(super) fn record_as_a_cache(path: &Path, phase: SidePhase) {
        let entry = LedgerEntry::now(path, "", phase, true);
        OutsideWritesLedger::load().save_with(Vec::from_iter(entry));
    }

    fn save_with(self, new: Vec<LedgerEntry>) {
        if new.is_empty() {
            return;
        }
        let mut entries = self.0;
        entries.retain(|_, entry| entry.is_current());
        entries.extend(new.into_iter().map(|it| (it.path.clone(), it)));
        let json = serde_json::to_vec(&Vec::from_iter(entries.values())).expect("plain data");
        let saved = folders::replace_file(&folders::cache().join(FILE_NAME), &json);
        let has_failed = saved.inspect_err(|it| tracing::debug!("{it:#}")).is_err();
        *UNSAVED.lock().expect("no holder panics") = has_failed.then_some(json);
    }

    /// Returns in which phase `path` was written, if that was by another revision than `side`.
    pub(super) fn written_by_another(&self, path: &Path, side: &Side) -> Option<SidePhase> {
        let entry = self.0.get(path)?;
        let applies = entry.maker != maker_id(side) && entry.is_current();
        applies.then(|| entry.phase())
    }

    /// Returns in which phase `path` was written, if it has been recorded as a cache.
    pub(super) fn cached_in(&self, path: &Path) -> Option<SidePhase> {
        let entry = self.0.get(path)?;
        (entry.is_a_cache && entry.is_current()).then(|| entry.phase())
    }
}
