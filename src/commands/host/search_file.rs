//! Saves a bisection or history to disk after each comparison. It also keeps a small pointer file,
//! named after the search's resume key, through which the same command finds an unfinished search
//! and resumes it. That is done only while all that its builds read is unchanged.

use crate::commands::output::OutputOptions;
use anyhow::Result;
use bench_core::model::{Search, SearchComparison, SearchKind};
use bench_core::store::{self, records};
use bench_core::{exit, folders};
use bench_host::build::BuildDependencies;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// The file in which a bisection or history is saved as it progresses, together with the earlier,
/// unfinished search that it resumes, if any.
pub struct SearchProgressFile {
    /// The file in the data folder.
    path: PathBuf,
    /// The file that `--json` names, and whether it holds a result, which only another may replace.
    named_file: Option<(PathBuf, bool)>,
    /// The path of a small file that holds the id and path of the latest search with the same
    /// resume key. The file is removed once there is nothing left to resume.
    resume_pointer: PathBuf,
    resumed_search: Option<Search>,
    /// What the builds of all the search's comparisons took from this machine.
    dependencies: BuildDependencies,
    /// Whether this process has saved anything to `path` yet.
    is_written: bool,
}

impl SearchProgressFile {
    /// Chooses where to save `search`, and loads the unfinished search that has the same
    /// `resume_key`, unless `starts_afresh`. A resumed search overwrites the earlier one's file in
    /// the data folder, unless that ran out of time. It may then hold findings that are measured anew.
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
            (earlier.id == id).then_some((path, earlier))
        };
        let saved = std::fs::read(dependencies_file(&pointer)).unwrap_or_default();
        let mut dependencies: BuildDependencies =
            serde_json::from_slice(&saved).unwrap_or_default();
        let mut earlier = read_earlier_search().filter(|_| !starts_afresh);
        if let Some(what) = earlier.as_ref().and_then(|_| dependencies.first_change()) {
            tracing::info!("an unfinished search is not taken up, because {what} has changed");
            earlier = None;
        }
        if earlier.is_none() {
            dependencies = BuildDependencies::default();
        }
        let (earlier_path, resumed_search) = earlier.unzip();
        let has_run_out_of_time = resumed_search
            .as_ref()
            .is_some_and(|earlier| earlier.is_finished || earlier.ran_out_of_time());
        let path = earlier_path
            .filter(|path| path.starts_with(&data_folder) && !has_run_out_of_time)
            .unwrap_or_else(|| {
                records::path_of(&data_folder, &search.started, &search.program, &search.id)
            });
        let named_file = output.record_file.clone();
        Ok(SearchProgressFile {
            path,
            named_file: named_file.map(|it| (it.clone(), records::holds_a_result(&it))),
            resume_pointer: pointer,
            resumed_search,
            dependencies,
            is_written: false,
        })
    }

    pub fn earlier_comparisons(&self) -> Vec<SearchComparison> {
        self.resumed_search
            .as_ref()
            .map(|it| it.comparisons.clone())
            .unwrap_or_default()
    }

    pub fn add_dependencies(&mut self, builds: &[BuildDependencies]) {
        builds
            .iter()
            .for_each(|build| self.dependencies.extend(build));
    }

    fn remove_resume_pointer(&self) -> Result<()> {
        folders::remove_file(&self.resume_pointer)?;
        folders::remove_file(&dependencies_file(&self.resume_pointer))
    }

    fn try_to_write(&mut self, search: &Search) -> Result<()> {
        let json = store::search::to_json(search);
        let kept = folders::replace_file(&self.path, json.as_bytes());
        self.is_written = true;
        let copied = self
            .named_file_for(search)
            .map(|it| folders::replace_file(it, json.as_bytes()));
        let pointer = [search.id.as_bytes(), b" ", self.path.as_os_str().as_bytes()].concat();
        let dependencies = serde_json::to_vec(&self.dependencies)?;
        let written =
            folders::replace_file(&dependencies_file(&self.resume_pointer), &dependencies)
                .and_then(|()| folders::replace_file(&self.resume_pointer, &pointer));
        if let Err(error) = written {
            tracing::debug!("{error:#}; this search cannot be taken up again");
        }
        copied.unwrap_or(kept)
    }

    /// Returns the `--json` file, if `search` may replace what that holds.
    fn named_file_for(&self, search: &Search) -> Option<&Path> {
        let (path, holds_a_result) = self.named_file.as_ref()?;
        (search.is_finished || !holds_a_result).then_some(path)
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
            Ok(()) => {
                let path = self.named_file_for(search).unwrap_or(&self.path);
                tracing::info!("record saved: {}", path.display());
                if let Some((named, _)) = self.named_file.as_ref().filter(|it| it.0 != path) {
                    records::warn_of_kept_result(named);
                }
            }
            Err(error) => exit::report_lost_output(
                &error.context("the record is lost; make room, or pass --json FILE"),
            ),
        }
        if search.is_finished && (search.kind == SearchKind::History || !search.wants_more_time()) {
            let _ = self.remove_resume_pointer();
        }
    }

    /// Deletes the files of a search that failed before it had any result. The next attempt then
    /// starts afresh, since the cause of the failure may have been fixed by then.
    pub fn discard(&self) {
        if self.is_written {
            let _ = self
                .remove_resume_pointer()
                .and_then(|()| folders::remove_file(&self.path));
            if let Some((path, false)) = &self.named_file {
                let _ = folders::remove_file(path);
            }
        }
    }
}

fn dependencies_file(resume_pointer: &Path) -> PathBuf {
    resume_pointer.with_extension("read")
}

/// Splits the contents of a resume pointer file into the search's id and the path of its file.
fn parse_resume_pointer(mut pointer: Vec<u8>) -> Option<(String, PathBuf)> {
    let path = pointer.split_off(memchr::memchr(b' ', &pointer)? + 1);
    Some((
        String::from_utf8(pointer).ok()?.trim_end().to_owned(),
        std::ffi::OsString::from_vec(path).into(),
    ))
}
