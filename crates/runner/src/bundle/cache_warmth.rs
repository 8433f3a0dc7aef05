//! Logs which settings each side of a bundle has been launched with. Launches fill caches, such as
//! those of compiled kernels, so the log tells whether a side's caches are cold and whether all
//! sides' are equally warm.

use super::layout::side_folder;
use anyhow::{Context, Result};
use bench_core::model::{SideId, Vars};
use bench_core::text;
use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
use std::io::Write;
use std::path::{Path, PathBuf};

pub(super) const FILE_NAME: &str = "launched";

/// Tracks how warm each side's caches are, through a file in the side's folder that lists the
/// settings it has been launched with.
pub struct CacheWarmth<'a> {
    bundle_root: &'a Path,
    logged_launch_events: HashSet<(SideId, String)>,
}

fn log_entry(event: &str, settings: &Vars) -> String {
    format!("{event} {:.16}", text::digest(settings.to_string()))
}

impl<'a> CacheWarmth<'a> {
    pub fn of(bundle_root: &'a Path) -> CacheWarmth<'a> {
        CacheWarmth {
            bundle_root,
            logged_launch_events: HashSet::new(),
        }
    }

    fn path(&self, side: SideId) -> PathBuf {
        self.bundle_root.join(side_folder(side)).join(FILE_NAME)
    }

    /// Records that a launch is starting. Even a launch that is interrupted may already have filled
    /// a cache.
    pub fn record_start(&mut self, side: SideId, settings: &Vars) -> Result<()> {
        self.record(side, "started", settings)
    }

    pub fn record_end(&mut self, side: SideId, settings: &Vars) -> Result<()> {
        self.record(side, "ended", settings)
    }

    /// Records that a launch ran code that was not its side's. No other side has this entry, so the
    /// sides no longer count as equally warm.
    pub fn record_spoilt(&mut self, side: SideId) {
        super::settling::mark_unsettled(&self.bundle_root.join(side_folder(side)));
        let _ = self.record(side, &format!("{side} spoilt"), &Vars::default());
    }

    fn record(&mut self, side: SideId, event: &str, settings: &Vars) -> Result<()> {
        let line = log_entry(event, settings) + "\n";
        if !self.logged_launch_events.insert((side, line.clone()))
            || self.read_entries(side).contains(line.trim_end())
        {
            return Ok(());
        }
        let path = self.path(side);
        let file = File::options().create(true).append(true).open(&path);
        match file.and_then(|mut file| file.write_all(line.as_bytes())) {
            // The bundle may be read-only, as in an image run by another user. No cache can be
            // written there either.
            Err(error) if [PermissionDenied, ReadOnlyFilesystem].contains(&error.kind()) => Ok(()),
            written => written.with_context(|| format!("cannot write {}", path.display())),
        }
    }

    fn read_entries(&self, side: SideId) -> BTreeSet<String> {
        let log = std::fs::read_to_string(self.path(side)).unwrap_or_default();
        log.lines().map(String::from).collect()
    }

    /// Returns whether `side` has yet to finish a launch with these settings.
    pub fn is_cold(&self, side: SideId, settings: &Vars) -> bool {
        !self
            .read_entries(side)
            .contains(&log_entry("ended", settings))
    }

    /// Returns whether all `sides` have started and finished launches with the same settings as the
    /// baseline.
    pub fn is_equally_warm(&self, mut sides: impl Iterator<Item = SideId>) -> bool {
        let baseline = self.read_entries(SideId::A);
        sides.all(|side| self.read_entries(side) == baseline)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sides_are_equally_warm_once_each_has_finished_what_any_has_started() {
        let root = tempfile::tempdir().unwrap();
        let sides = [SideId::A, SideId::B];
        sides
            .iter()
            .for_each(|side| std::fs::create_dir(root.path().join(side_folder(*side))).unwrap());
        let mut warmth = CacheWarmth::of(root.path());
        let settings = Vars::from_user_input([("n", "1")]);
        let mut equally_warm = Vec::new();
        for side in sides {
            warmth.record_start(side, &settings).unwrap();
            equally_warm.push(warmth.is_equally_warm(sides.into_iter()));
            warmth.record_end(side, &settings).unwrap();
            equally_warm.push(warmth.is_equally_warm(sides.into_iter()));
        }
        assert_eq!(equally_warm, [false, false, false, true]);
    }
}
