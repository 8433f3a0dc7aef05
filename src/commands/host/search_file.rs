//! Saves a bisection or history to disk after each comparison. It also keeps a small pointer file,
//! named after the search's resume key, through which the same command finds an unfinished search
//! and resumes it.

use crate::commands::output::OutputOptions;
use anyhow::Result;
use bench_core::model::{Search, SearchComparison, SearchKind};
use bench_core::store::{self, records};
use bench_core::{exit, folders};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

/// The file in which a bisection or history is saved as it progresses, together with the earlier,
/// unfinished search that it resumes, if any.
pub struct SearchProgressFile {
    path: PathBuf,
    /// The path of a small file that holds the id and path of the latest search with the same
    /// resume key. The file is removed once there is nothing left to resume.
    resume_pointer: PathBuf,
    resumed_search: Option<Search>,
    /// Whether this process has saved anything to `path` yet.
    is_written: bool,
}

impl SearchProgressFile {
    /// Chooses where to save `search`, and loads the unfinished search that has the same
    /// `resume_key`, unless `starts_afresh`. A resumed search overwrites the earlier one's file in
    /// the data folder, unless `--json` names another.
    pub fn open(
        search: &Search,
        resume_key: &str,
        output: &OutputOptions,
        starts_afresh: bool,
    ) -> Result<SearchProgressFile> {
        let data_folder = folders::data();
        let pointer = data_folder.join("searches").join(&resume_key[..32]);
        let read_earlier_search = || {
            let (id, path) = std::fs::read(&pointer)
                .ok()
                .and_then(parse_resume_pointer)?;
            let earlier = store::search::from_json(&std::fs::read_to_string(&path).ok()?)?.ok()?;
            // The user may since have saved a different search to that path.
            (earlier.id == id).then_some((path, earlier))
        };
        let (earlier_path, resumed_search) =
            read_earlier_search().filter(|_| !starts_afresh).unzip();
        let path = match &output.record_file {
            Some(path) => std::path::absolute(path)?,
            None => earlier_path
                .filter(|path| path.starts_with(&data_folder))
                .unwrap_or_else(|| {
                    records::path_of(&data_folder, &search.started, &search.program, &search.id)
                }),
        };
        Ok(SearchProgressFile {
            path,
            resume_pointer: pointer,
            resumed_search,
            is_written: false,
        })
    }

    pub fn earlier_comparisons(&self) -> Vec<SearchComparison> {
        self.resumed_search
            .as_ref()
            .map(|it| it.comparisons.clone())
            .unwrap_or_default()
    }

    fn try_to_write(&mut self, search: &Search) -> Result<()> {
        folders::replace_file(&self.path, store::search::to_json(search).as_bytes())?;
        self.is_written = true;
        let pointer = [search.id.as_bytes(), b" ", self.path.as_os_str().as_bytes()].concat();
        if let Err(error) = folders::replace_file(&self.resume_pointer, &pointer) {
            tracing::debug!("{error:#}; this search cannot be taken up again");
        }
        Ok(())
    }

    /// Saves the progress so far. A failure, such as a full disk, is only a warning, so that the
    /// search can continue.
    pub fn write(&mut self, search: &Search) {
        if let Err(error) = self.try_to_write(search) {
            tracing::warn!("{error:#}; the search goes on");
        }
    }

    /// Saves the final state, and removes the resume pointer if there is nothing left to resume.
    pub fn close(&mut self, search: &Search) {
        match self.try_to_write(search) {
            Ok(()) => tracing::info!("record saved: {}", self.path.display()),
            Err(error) => exit::report_lost_output(
                &error.context("the record is lost; make room, or pass --json FILE"),
            ),
        }
        if search.is_finished && (search.kind == SearchKind::History || !search.wants_more_time()) {
            let _ = folders::remove_file(&self.resume_pointer);
        }
    }

    /// Deletes the files of a search that failed before it had any result. The next attempt then
    /// starts afresh, since the cause of the failure may have been fixed by then.
    pub fn discard(&self) {
        if self.is_written {
            let _ = folders::remove_file(&self.resume_pointer)
                .and_then(|()| folders::remove_file(&self.path));
        }
    }
}

/// Splits the contents of a resume pointer file into the search's id and the path of its file.
fn parse_resume_pointer(mut pointer: Vec<u8>) -> Option<(String, PathBuf)> {
    let path = pointer.split_off(memchr::memchr(b' ', &pointer)? + 1);
    Some((
        String::from_utf8(pointer).ok()?.trim_end().to_owned(),
        std::ffi::OsString::from_vec(path).into(),
    ))
}
