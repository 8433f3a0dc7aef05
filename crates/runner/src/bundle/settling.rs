//! Finds out whether a side's caches have settled: whether its measured launches leave them as its
//! first launch did. One launch then brings a new side to the same state, so a settled side can keep
//! its caches beside a new partner. Any other would have a head start, and begins cold again.

use super::as_built;
use super::environment::DRIVER_CACHES;
use super::layout::TREE;
use crate::watch::FileStamp;
use bench_read::recipe::{MetricRule, Recipe};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The file in a side's folder that says `SETTLED`, or is empty if the side may not be.
const FILE_NAME: &str = "settled";
const SETTLED: &[u8] = b"yes";
/// A file up to this size may be written again with the same content.
const MAX_COMPARED_BYTES: u64 = 64 << 10;

/// What a file holds, by its digest or else by its stamp.
type FileState = Result<u128, Option<FileStamp>>;

pub fn is_settled(side: &Path) -> bool {
    std::fs::read(side.join(FILE_NAME)).is_ok_and(|it| it == SETTLED)
}

/// Marks a side as one that must begin cold beside its next partner.
pub fn mark_unsettled(side: &Path) {
    let _ = std::fs::write(side.join(FILE_NAME), "");
}

/// Digests a file without marking it as read, since that mark tells which caches launches use.
fn digest_unnoticed(path: &Path) -> Option<u128> {
    let mut options = std::fs::File::options();
    #[cfg(target_os = "linux")]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, nix::libc::O_NOATIME);
    let mut bytes = Vec::new();
    std::io::Read::read_to_end(&mut options.read(true).open(path).ok()?, &mut bytes).ok()?;
    Some(twox_hash::XxHash3_128::oneshot(&bytes))
}

/// Returns the state of all that launches have written in `side`, but for results and compiled code
/// that is looked up by its source.
fn written_files(side: &Path, recipe: &Recipe) -> Option<BTreeMap<PathBuf, FileState>> {
    let roots = as_built::made_or_changed_by_launches(side)?.into_iter();
    let roots = roots.filter(|it| {
        ["home", "tmp", TREE]
            .iter()
            .any(|part| it.starts_with(part))
    });
    let counts = |path: &Path| {
        let mut results = recipe.metrics.iter().filter_map(MetricRule::result_file);
        !path.ends_with("__pycache__")
            && !DRIVER_CACHES
                .iter()
                .any(|(_, it)| path.starts_with(side.join(it)))
            && !results.any(|it| path.ends_with(it.trim_start_matches("./")))
    };
    let entries = roots.flat_map(|root| {
        let walk = walkdir::WalkDir::new(side.join(root)).follow_root_links(false);
        walk.into_iter()
            .filter_entry(|it| counts(it.path()))
            .flatten()
    });
    let state = |entry: walkdir::DirEntry| {
        let stamp = FileStamp::of_link(entry.path());
        let is_small = stamp.is_some_and(|it| it.is_file() && it.size <= MAX_COMPARED_BYTES);
        let digest = is_small.then(|| digest_unnoticed(entry.path())).flatten();
        (entry.into_path(), digest.ok_or(stamp))
    };
    Some(
        entries
            .filter(|it| !it.file_type().is_dir())
            .map(state)
            .collect(),
    )
}

/// What a side held when its measured launches began.
pub struct SettlingCheck {
    side: PathBuf,
    before: BTreeMap<PathBuf, FileState>,
}

impl SettlingCheck {
    /// Returns `None` for a side that has ever failed to settle.
    pub fn begin(side: PathBuf, recipe: &Recipe) -> Option<SettlingCheck> {
        let may_be_settled = is_settled(&side) || !side.join(FILE_NAME).exists();
        mark_unsettled(&side);
        let before = may_be_settled.then(|| written_files(&side, recipe))??;
        Some(SettlingCheck { side, before })
    }

    pub fn finish(self, recipe: &Recipe) {
        if written_files(&self.side, recipe) == Some(self.before) {
            let _ = std::fs::write(self.side.join(FILE_NAME), SETTLED);
        }
    }
}
