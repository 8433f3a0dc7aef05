//! Records on disk which vast.ai instances a command has rented. Each entry is written before its
//! create request is sent, so `--resume` and `--cleanup` can find every instance even after bench
//! is killed.

use super::context::RentalContext;
use super::offers::RentalOffer;
use anyhow::{Context, Result, ensure};
use bench_core::folders;
use bench_vast::api::VastTransport;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::fs::File;
use std::path::{Path, PathBuf};

const FORMAT: u32 = 1;

/// The stored state of one attempt to rent a vast.ai instance. All times are Unix timestamps in
/// seconds.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LedgerEntry {
    /// The unique label given to the instance, by which it can be found if its id is not known.
    pub label: String,
    /// The machine's name in the report. A replacement has the same name as the machine it
    /// replaces.
    pub machine: String,
    pub offer: RentalOffer,
    /// When the first create request that may have taken effect was sent. Costs are counted from
    /// then.
    pub first_asked: f64,
    /// When the latest create request was sent, or when it failed.
    pub last_asked: f64,
    /// When to give up waiting for the run to start.
    pub start_by: f64,
    /// When to give up waiting for the run's result.
    pub finish_by: f64,
    /// The instance's id, once it is known.
    pub instance: Option<u64>,
    /// Whether a create request was sent whose outcome is unknown. If so, an instance may exist
    /// whose id is not recorded.
    #[serde(rename = "in_doubt")]
    pub has_unanswered_request: bool,
    /// When the instance was confirmed to be destroyed.
    pub destroyed: Option<f64>,
    /// The path of the run's saved record.
    pub record: Option<PathBuf>,
}

/// The contents of a rental ledger's JSON file: the account and image of one `bench rent` command,
/// and the instances that it asked for.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LedgerFile {
    format: u32,
    /// The base URL of the vast.ai API that was used.
    pub address: String,
    /// A fingerprint of the API key that was used.
    pub account: String,
    pub image: String,
    /// The commits that the image should contain, by which a stale image is detected.
    pub commits: Vec<String>,
    pub entries: Vec<LedgerEntry>,
}

/// The open, locked file in which one `bench rent` command tracks its vast.ai instances.
pub struct RentalLedger {
    pub path: PathBuf,
    pub state: RefCell<LedgerFile>,
    /// This lock is held while a command manages the instances, so that other commands leave them
    /// alone.
    lock: File,
}

impl LedgerEntry {
    /// Returns the estimated cost of the instance up to its destruction, or up to `now` if it still
    /// exists.
    pub fn dollars(&self, now: f64) -> f64 {
        if self.instance.is_some() {
            self.offer
                .cost(self.destroyed.unwrap_or(now) - self.first_asked)
        } else {
            0.0
        }
    }
}

/// Locks the ledger at `path`. Returns `None` if another command holds the lock.
fn try_lock(path: &Path) -> Result<Option<File>> {
    let lock = File::create(path.with_extension("lock"))?;
    match lock.try_lock() {
        Err(std::fs::TryLockError::WouldBlock) => Ok(None),
        _ => Ok(Some(lock)),
    }
}

impl Drop for RentalLedger {
    /// Unlocks explicitly. Closing the file is not enough, because a child process that another
    /// thread is spawning shares the lock until it calls `exec`.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

impl RentalLedger {
    pub fn create<T: VastTransport>(
        context: &RentalContext<T>,
        image: &str,
        commits: &[String],
    ) -> Result<RentalLedger> {
        let folder = context.data_folder.join("rentals");
        let path = folder.join(format!(
            "bench-{:.12}.json",
            uuid::Uuid::new_v4().simple().to_string()
        ));
        let state = LedgerFile {
            format: FORMAT,
            address: context.vast.address.clone(),
            account: context.vast.account_fingerprint(),
            image: image.to_owned(),
            commits: commits.to_vec(),
            entries: Vec::new(),
        };
        let open = || {
            std::fs::create_dir_all(&folder)?;
            let ledger = RentalLedger {
                lock: try_lock(&path)?.context("it is locked")?,
                path: path.clone(),
                state: state.into(),
            };
            ledger.save().map(|()| ledger)
        };
        open().with_context(|| {
            format!(
                "cannot keep track of rentals in {}, so nothing was rented",
                folder.display()
            )
        })
    }

    /// Opens the ledgers that no running command has locked. An unreadable ledger gives an error in
    /// the list, and does not hide the others.
    pub fn abandoned(data_folder: &Path) -> Vec<Result<RentalLedger>> {
        let files = std::fs::read_dir(data_folder.join("rentals"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let open = |path: &Path| {
            let Some(lock) = try_lock(path)? else {
                tracing::info!(
                    "{} belongs to a command that is still running, and is left to it",
                    path.display()
                );
                return Ok(None);
            };
            let state: LedgerFile = serde_json::from_slice(&std::fs::read(path)?)?;
            ensure!(
                state.format <= FORMAT,
                "a newer bench wrote it; upgrade bench"
            );
            Ok(Some(RentalLedger {
                path: path.to_owned(),
                state: state.into(),
                lock,
            }))
        };
        let unreadable = |path: &Path| {
            format!(
                "cannot read {}; look for its name among the labels in `vastai show instances`",
                path.display()
            )
        };
        let ledgers = files.filter(|path| path.extension().is_some_and(|it| it == "json"));
        ledgers
            .filter_map(|path| open(&path).with_context(|| unreadable(&path)).transpose())
            .collect()
    }

    fn save(&self) -> Result<()> {
        folders::replace_file(
            &self.path,
            &serde_json::to_vec_pretty(&*self.state.borrow())?,
        )
    }

    pub fn len(&self) -> usize {
        self.state.borrow().entries.len()
    }

    pub fn entry(&self, index: usize) -> LedgerEntry {
        self.state.borrow().entries[index].clone()
    }

    /// Adds `entry` with a unique instance label, and returns its index. The ledger is not saved
    /// yet.
    pub fn add(&self, entry: LedgerEntry) -> usize {
        let label = format!(
            "{}-{}",
            self.path.file_stem().unwrap_or_default().to_string_lossy(),
            self.len() + 1
        );
        self.state
            .borrow_mut()
            .entries
            .push(LedgerEntry { label, ..entry });
        self.len() - 1
    }

    /// Edits an entry and saves the ledger. Use this for a change that must be on disk before bench
    /// acts on it.
    pub fn update(&self, index: usize, edit: impl FnOnce(&mut LedgerEntry)) -> Result<()> {
        edit(&mut self.state.borrow_mut().entries[index]);
        self.save()
    }

    /// Edits an entry, and only warns if the ledger cannot be saved. Use this for what has already
    /// happened, since a full disk must not prevent an instance from being destroyed.
    pub fn update_or_warn(&self, index: usize, edit: impl FnOnce(&mut LedgerEntry)) {
        if let Err(error) = self.update(index, edit) {
            tracing::warn!("{error:#}");
        }
    }

    /// Returns the estimated cost of all instances up to `now`.
    pub fn dollars(&self, now: f64) -> f64 {
        self.state
            .borrow()
            .entries
            .iter()
            .map(|entry| entry.dollars(now))
            .sum::<f64>()
            // An empty sum is -0.0, which would be printed with its sign.
            + 0.0
    }

    /// Deletes the ledger's files.
    pub fn discard(&self) {
        let _ = std::fs::remove_file(&self.path)
            .and_then(|()| std::fs::remove_file(self.path.with_extension("lock")));
    }
}
