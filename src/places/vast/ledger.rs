//! What one command has rented, on disk before the service hears of it.

use super::api::Transport;
use super::offers::Offer;
use super::renter::Renter;
use crate::folders;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::fs::File;
use std::path::{Path, PathBuf};

const FORMAT: u32 = 1;

/// Times are seconds since 1970.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    pub label: String,
    pub machine: String,
    pub offer: Offer,
    pub first_asked: f64,
    pub last_asked: f64,
    /// When to give up waiting for the run to start, and for its result.
    pub start_by: f64,
    pub finish_by: f64,
    pub instance: Option<u64>,
    /// A create was sent whose outcome we never learnt.
    pub in_doubt: bool,
    pub destroyed: Option<f64>,
    pub record: Option<PathBuf>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct State {
    format: u32,
    pub address: String,
    pub account: String,
    pub image: String,
    pub commits: Vec<String>,
    pub entries: Vec<Entry>,
}

pub struct Ledger {
    pub path: PathBuf,
    pub state: RefCell<State>,
    /// Held for as long as a command looks after these instances.
    lock: File,
}

impl Entry {
    pub fn dollars(&self, now: f64) -> f64 {
        if self.instance.is_some() {
            self.offer
                .cost(self.destroyed.unwrap_or(now) - self.first_asked)
        } else {
            0.0
        }
    }
}

fn lock(path: &Path) -> Result<Option<File>> {
    let lock = File::create(path.with_extension("lock"))?;
    Ok(
        if matches!(lock.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
            None
        } else {
            Some(lock)
        },
    )
}

impl Drop for Ledger {
    /// Closing is not enough: a child that another thread is starting holds the lock too, until it has started.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

impl Ledger {
    pub fn create<T: Transport>(
        renter: &Renter<T>,
        image: &str,
        commits: &[String],
    ) -> Result<Ledger> {
        let folder = renter.data.join("rentals");
        let path = folder.join(format!(
            "bench-{:.12}.json",
            uuid::Uuid::new_v4().simple().to_string()
        ));
        let state = State {
            format: FORMAT,
            address: renter.vast.address.clone(),
            account: renter.vast.account(),
            image: image.to_owned(),
            commits: commits.to_vec(),
            entries: Vec::new(),
        };
        let open = || {
            std::fs::create_dir_all(&folder)?;
            let ledger = Ledger {
                lock: lock(&path)?.context("it is locked")?,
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

    /// Those that no running command looks after. One that cannot be read does not hide the others.
    pub fn abandoned(data: &Path) -> Vec<Result<Ledger>> {
        let files = std::fs::read_dir(data.join("rentals"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let open = |path: &Path| {
            let Some(lock) = lock(path)? else {
                tracing::info!(
                    "{} belongs to a command that is still running, and is left to it",
                    path.display()
                );
                return Ok(None);
            };
            let state: State = serde_json::from_slice(&std::fs::read(path)?)?;
            ensure!(
                state.format <= FORMAT,
                "a newer bench wrote it; upgrade bench"
            );
            Ok(Some(Ledger {
                path: path.to_owned(),
                state: state.into(),
                lock,
            }))
        };
        let unread = |path: &Path| {
            format!(
                "cannot read {}; look for its name among the labels in `vastai show instances`",
                path.display()
            )
        };
        let ledgers = files.filter(|path| path.extension().is_some_and(|it| it == "json"));
        ledgers
            .filter_map(|path| open(&path).with_context(|| unread(&path)).transpose())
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

    pub fn entry(&self, index: usize) -> Entry {
        self.state.borrow().entries[index].clone()
    }

    /// Gives the entry a label that no other instance has.
    pub fn add(&self, entry: Entry) -> usize {
        let label = format!(
            "{}-{}",
            self.path.file_stem().unwrap_or_default().to_string_lossy(),
            self.len() + 1
        );
        self.state
            .borrow_mut()
            .entries
            .push(Entry { label, ..entry });
        self.len() - 1
    }

    /// For what must be on disk before we act on it.
    pub fn commit(&self, index: usize, edit: impl FnOnce(&mut Entry)) -> Result<()> {
        edit(&mut self.state.borrow_mut().entries[index]);
        self.save()
    }

    /// For what has already happened: a full disk must not keep us from destroying.
    pub fn note(&self, index: usize, edit: impl FnOnce(&mut Entry)) {
        if let Err(error) = self.commit(index, edit) {
            tracing::warn!("{error:#}");
        }
    }

    pub fn dollars(&self, now: f64) -> f64 {
        self.state
            .borrow()
            .entries
            .iter()
            .map(|entry| entry.dollars(now))
            .sum::<f64>()
            + 0.0
    }

    pub fn discard(&self) {
        let _ = std::fs::remove_file(&self.path)
            .and_then(|()| std::fs::remove_file(self.path.with_extension("lock")));
    }
}
