//! Keeps two files in a launched side's folder: the listing of what was built, and notes on its
//! launches. Together they show what the launches changed, also in a copy of the side that lost its
//! files' times, as with `cp -r`.

use super::listing::{self, FileEntry, FileKind, Listing};
use crate::bundle::python::HOOK_PATH;
use crate::bundle::relocation;
use crate::remote::job::wire::WirePath;
use anyhow::{Context, Result};
use bench_core::folders;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub(super) const LISTING_FILE: &str = "as-built.json";
pub(super) const NOTES_FILE: &str = "launches.json";

/// What is known of a side's launches. It is saved after the listing, and so vouches for that.
#[derive(Serialize, Deserialize)]
pub(super) struct LaunchNotes {
    /// The name and hardware of the machine that launched the side.
    pub machine: String,
    /// The time of the listing's own file. If that file has another, so have the listed files.
    listed_at: SystemTime,
    /// The listed entries that launches are known to have changed or deleted.
    changed: Vec<WirePath>,
    /// Nothing has been launched since `changed` was brought up to date.
    pub is_complete: bool,
}

/// A launched side's listing and notes.
pub(super) struct LaunchHistory {
    pub listing: Listing,
    pub notes: LaunchNotes,
}

/// How a side's folder differs from its listing. The paths are relative to that folder.
pub(super) struct LaunchChanges {
    /// The listed entries that were changed or deleted.
    pub changed: BTreeSet<PathBuf>,
    /// The entries that are not listed, without the contents of those that are folders.
    pub added: Vec<PathBuf>,
    /// The present modification time of each listed entry that is unchanged.
    pub times: HashMap<PathBuf, SystemTime>,
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(path)?)?);
    read().with_context(|| {
        format!(
            "{} is damaged; make the bundle again with `bench prepare --force`",
            path.display()
        )
    })
}

fn time_of_listing(side: &Path) -> std::io::Result<SystemTime> {
    side.join(LISTING_FILE).metadata()?.modified()
}

impl LaunchNotes {
    pub fn read(side: &Path) -> Result<Option<LaunchNotes>> {
        let read = || read_json(&side.join(NOTES_FILE));
        LaunchHistory::exists(side).then(read).transpose()
    }

    pub fn save(&self, side: &Path) -> Result<()> {
        folders::replace_file(&side.join(NOTES_FILE), &serde_json::to_vec(self)?)
    }

    /// Returns whether the side's files still have the times with which they were listed.
    pub fn has_kept_times(&self, side: &Path) -> bool {
        time_of_listing(side).is_ok_and(|time| time == self.listed_at)
    }
}

impl LaunchHistory {
    pub fn exists(side: &Path) -> bool {
        side.join(NOTES_FILE).exists()
    }

    pub fn read(side: &Path) -> Result<Option<LaunchHistory>> {
        let Some(notes) = LaunchNotes::read(side)? else {
            return Ok(None);
        };
        let listing = read_json(&side.join(LISTING_FILE))?;
        Ok(Some(LaunchHistory { listing, notes }))
    }

    /// Saves the history of a side that `machine` is about to launch.
    pub fn start(
        side: &Path,
        listing: &Listing,
        changed: BTreeSet<PathBuf>,
        machine: &str,
    ) -> Result<()> {
        folders::replace_file(&side.join(LISTING_FILE), &serde_json::to_vec(listing)?)?;
        let notes = LaunchNotes {
            machine: machine.to_owned(),
            listed_at: time_of_listing(side)?,
            changed: changed.into_iter().map(WirePath::from).collect(),
            is_complete: false,
        };
        notes.save(side)
    }

    /// Notes what the launches have changed, while the files' times still show it.
    pub fn complete(mut self, side: &Path) -> Result<()> {
        let changed = self.compare(side)?.changed;
        self.notes.changed = changed.into_iter().map(WirePath::from).collect();
        self.notes.is_complete = true;
        self.notes.save(side)
    }

    /// Compares the side's folder with the listing. If the times are lost and the notes are
    /// incomplete, every file may have changed, and counts as changed.
    pub fn compare(&self, side: &Path) -> Result<LaunchChanges> {
        let ignores_times = self.notes.is_complete && !self.notes.has_kept_times(side);
        let rewritten_by_bench = [HOOK_PATH.into(), relocation::path_list_file()];
        let is_unchanged = |listed: &FileEntry, now: &FileEntry| {
            let has_time = matches!(listed.kind, FileKind::File { .. }) && !ignores_times;
            (listed.kind == now.kind && (!has_time || listed.modified == now.modified))
                || rewritten_by_bench.iter().any(|it| it == now.path())
        };
        let listed: HashMap<_, _> = self.listing.iter().map(|it| (it.path(), it)).collect();
        let (mut added, mut times) = (Vec::new(), HashMap::new());
        for now in listing::list_side(side, |folder| listed.contains_key(folder))? {
            match listed.get(now.path()) {
                None => added.push(now.path().to_owned()),
                Some(entry) if is_unchanged(entry, &now) => {
                    times.insert(now.path().to_owned(), now.modified);
                }
                Some(_) => {}
            }
        }
        for path in &self.notes.changed {
            times.remove(path.as_path());
        }
        let changed = listed.into_keys().filter(|it| !times.contains_key(*it));
        Ok(LaunchChanges {
            changed: changed.map(Path::to_owned).collect(),
            added,
            times,
        })
    }
}
