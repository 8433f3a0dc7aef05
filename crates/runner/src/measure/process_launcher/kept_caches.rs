//! Finds what launches have left in their sides that may hold an autotuner's picks, and removes it on
//! request. Compiled kernels come out the same each time, so caches of those alone are left as they
//! are.

use crate::bundle::{Bundle, TREE, as_built, side_folder};
use crate::isolation::likeness;
use crate::measure::KeptFile;
use anyhow::Result;
use bench_core::model::SideId;
use bench_core::{folders, regex};
use bench_read::output::LaunchResult;
use bench_read::readers::GpuTrace;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, FileTimes, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use walkdir::WalkDir;

/// The name of the file in a side's folder that holds its `ColdLaunchNotes`.
const NOTES_FILE: &str = "cold-launch.json";
/// The folders of a side that hold the caches of many programs, each in an entry of its own.
const SHARED_FOLDERS: [&str; 7] = [
    "home",
    "home/.cache",
    "home/.config",
    "home/.local",
    "home/.local/share",
    "home/.local/state",
    "tmp",
];
/// A cache without any sign of tuning is taken for data or code if it is larger than this.
const MAX_UNNAMED_PICKS_BYTES: u64 = 16 << 10;
/// A kernel that runs in this many sizes of block, or with that many sets of resources, is being
/// tuned or swept.
const MIN_VARIANTS_TRIED: usize = 3;

/// What a side's launch on empty caches showed. It is saved, since later runs find them full.
#[derive(Default, Serialize, Deserialize)]
struct ColdLaunchNotes {
    duration: Duration,
    has_tried_variants: bool,
}

/// One program's cache in a side, which may hold picks.
struct PickCache {
    root: PathBuf,
    example: KeptFile,
}

/// The caches that launches have made in a bundle's sides.
pub struct KeptCaches<'a> {
    bundle: &'a Bundle,
    /// When the first measured launch began. A file that changes after that is a log or a result.
    measuring_began: Option<SystemTime>,
}

impl<'a> KeptCaches<'a> {
    pub fn in_bundle(bundle: &'a Bundle) -> KeptCaches<'a> {
        KeptCaches {
            bundle,
            measuring_began: None,
        }
    }

    fn folder(&self, side: SideId) -> PathBuf {
        self.bundle.root.join(side_folder(side))
    }

    pub fn note_measured_launch(&mut self) {
        self.measuring_began.get_or_insert_with(SystemTime::now);
    }

    /// Notes the `result` of a launch that found the side's caches empty.
    pub fn note_cold_launch(&self, side: SideId, result: &LaunchResult) {
        let mut variants: BTreeMap<&str, BTreeSet<_>> = BTreeMap::new();
        if let GpuTrace::Whole(work) = &result.gpu_trace {
            for (kernel, _) in &work.calls {
                let resources = kernel.resources.map(|it| (it.registers, it.shared_bytes));
                variants
                    .entry(&kernel.name)
                    .or_default()
                    .insert((kernel.shape.block_size(), resources));
            }
        }
        let notes = ColdLaunchNotes {
            duration: result.duration,
            has_tried_variants: variants.values().any(|it| it.len() >= MIN_VARIANTS_TRIED),
        };
        // A bundle that cannot be written keeps no caches either.
        let json = serde_json::to_vec(&notes).expect("plain data");
        let _ = std::fs::write(self.folder(side).join(NOTES_FILE), json);
    }

    fn notes(&self, side: SideId) -> ColdLaunchNotes {
        let json = std::fs::read(self.folder(side).join(NOTES_FILE)).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    fn pick_caches(&self) -> Vec<PickCache> {
        let mut caches = Vec::new();
        for side in self.bundle.manifest.sides.keys() {
            let folder = self.folder(side);
            let mut added = as_built::made_by_launches(&folder);
            while let Some(path) = added.pop() {
                if SHARED_FOLDERS.iter().any(|it| path == Path::new(it)) {
                    let entries = folder
                        .join(&path)
                        .read_dir()
                        .into_iter()
                        .flatten()
                        .flatten();
                    added.extend(entries.map(|entry| path.join(entry.file_name())));
                } else if ["home", "tmp", TREE].iter().any(|it| path.starts_with(it)) {
                    caches.extend(self.as_pick_cache(side, folder.join(path)));
                }
            }
        }
        caches
    }

    /// Judges the file or folder `root`, which a launch of `side` has made.
    fn as_pick_cache(&self, side: SideId, root: PathBuf) -> Option<PickCache> {
        let folder = self.folder(side);
        let entries = WalkDir::new(&root)
            .follow_root_links(false)
            .sort_by_file_name()
            .into_iter();
        let entries = entries
            .filter_entry(|it| it.file_name() != "__pycache__")
            .flatten();
        let mut files =
            Vec::from_iter(entries.filter_map(|it| Some((it.metadata().ok()?, it.into_path()))));
        files.retain(|(metadata, _)| metadata.is_file() && metadata.len() > 0);
        let bytes: u64 = files.iter().map(|(metadata, _)| metadata.len()).sum();
        let in_side = |path: &Path| {
            path.strip_prefix(&folder)
                .unwrap_or(path)
                .to_string_lossy()
                .into_owned()
        };
        let is_named = |path: &Path| names_picks(&in_side(path));
        let has_named_file = files.iter().any(|(_, path)| is_named(path));
        if !has_named_file
            && (bytes > MAX_UNNAMED_PICKS_BYTES || is_in_a_drivers_cache(&in_side(&root)))
        {
            return None;
        }
        let is_unchanged = |it: &Metadata| {
            self.measuring_began
                .is_none_or(|began| it.modified().is_ok_and(|it| it < began))
        };
        let kept = files.iter().filter(|(metadata, path)| {
            if has_named_file {
                is_named(path)
            } else {
                is_unchanged(metadata)
            }
        });
        let (metadata, path) = kept.max_by_key(|(metadata, _)| was_read(metadata))?;
        // Inductor rewrites its picks from another file of the same cache, which is the one it reads.
        let is_any_read =
            was_read(metadata) || path.extension().is_some_and(|it| it == "best_config");
        let was_read = is_any_read || !keeps_access_times(&folder);
        // Looking into a file marks it as read, so that comes last.
        if was_read
            && !has_named_file
            && files
                .iter()
                .any(|(_, path)| likeness::is_compiled(path) || likeness::is_code(path))
        {
            return None;
        }
        let shown = in_side(path);
        let example = KeptFile {
            path: match shown.split_once('/') {
                Some(("home", rest)) => format!("~/{rest}"),
                Some(("tmp", rest)) => format!("$TMPDIR/{rest}"),
                Some((_, rest)) => rest.to_owned(),
                None => shown,
            },
            holds_picks: has_named_file || self.notes(side).has_tried_variants,
            was_read,
            time_to_make: Duration::ZERO,
        };
        Some(PickCache { root, example })
    }

    pub fn most_likely_picks(&self) -> Option<KeptFile> {
        let examples = self.pick_caches().into_iter().map(|cache| cache.example);
        let example = examples.max_by_key(|it| (it.was_read, it.holds_picks))?;
        let sides = self.bundle.manifest.sides.keys();
        Some(KeptFile {
            time_to_make: sides.map(|side| self.notes(side).duration).sum(),
            ..example
        })
    }

    pub fn remove_picks(&mut self) -> Result<()> {
        let caches = self.pick_caches();
        // From now on the caches are newer than the measured launches.
        self.measuring_began = None;
        let mut read = caches.iter().filter(|cache| cache.example.was_read);
        read.try_for_each(|cache| folders::remove(&cache.root))
    }
}

/// Whether the path says that the file holds the outcome of tuning.
fn names_picks(path: &str) -> bool {
    regex!(r"(?i)(?:^|[^a-z]|auto)tun(?:e|ing)|best_config|wisdom").is_match(path)
        && !regex!(r"(?i)fine[-_]?tun|\.(?:py|log|lock|so|o|d|rlib|rmeta|c|cpp|cu|h)$")
            .is_match(path)
}

/// Whether the path is in a folder in which bench has a GPU's driver keep its compiled kernels.
fn is_in_a_drivers_cache(path: &str) -> bool {
    crate::bundle::environment::DRIVER_CACHES
        .iter()
        .any(|(_, folder)| Path::new(path).starts_with(folder))
}

fn was_read(metadata: &Metadata) -> bool {
    metadata.accessed().ok() > metadata.modified().ok()
}

/// Whether reading a file in `folder` updates its access time.
fn keeps_access_times(folder: &Path) -> bool {
    let try_it = || {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        std::io::Write::write_all(&mut file, b" ")?;
        let long_ago = FileTimes::new().set_accessed(SystemTime::UNIX_EPOCH);
        File::set_times(
            file.as_file(),
            long_ago.set_modified(SystemTime::UNIX_EPOCH),
        )?;
        std::fs::read(file.path())?;
        file.path().metadata()
    };
    try_it().is_ok_and(|metadata| was_read(&metadata))
}
