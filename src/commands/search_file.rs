//! A search's record while it goes on, and the note by which the same command finds it again.

use super::output::Output;
use crate::model::{Search, SearchKind, Trial};
use crate::store::{self, records};
use crate::{exit, folders};
use anyhow::Result;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

pub struct SearchFile {
    path: PathBuf,
    /// Holds the path of the last search like this one, while that has more to do.
    note: PathBuf,
    earlier: Option<Search>,
    is_written: bool,
}

impl SearchFile {
    /// A search that goes on takes over the earlier one's file, unless `--json` names another.
    pub fn open(
        search: &Search,
        likeness: &str,
        output: &Output,
        starts_afresh: bool,
    ) -> Result<SearchFile> {
        let data = folders::data();
        let note = data.join("searches").join(&likeness[..32]);
        let read = || {
            let (id, path) = std::fs::read(&note).ok().and_then(split_note)?;
            let earlier = store::search::from_json(&std::fs::read_to_string(&path).ok()?)?.ok()?;
            // The user may have saved another search there since.
            (earlier.id == id).then_some((path, earlier))
        };
        let (earlier_path, earlier) = read().filter(|_| !starts_afresh).unzip();
        let path = match &output.json {
            Some(path) => std::path::absolute(path)?,
            None => earlier_path
                .filter(|path| path.starts_with(&data))
                .unwrap_or_else(|| {
                    records::path_of(&data, &search.started, &search.program, &search.id)
                }),
        };
        Ok(SearchFile {
            path,
            note,
            earlier,
            is_written: false,
        })
    }

    pub fn earlier_trials(&self) -> Vec<Trial> {
        self.earlier
            .as_ref()
            .map(|it| it.trials.clone())
            .unwrap_or_default()
    }

    fn try_to_write(&mut self, search: &Search) -> Result<()> {
        folders::replace_file(&self.path, store::search::to_json(search).as_bytes())?;
        self.is_written = true;
        let note = [search.id.as_bytes(), b" ", self.path.as_os_str().as_bytes()].concat();
        if let Err(error) = folders::replace_file(&self.note, &note) {
            tracing::debug!("{error:#}; this search cannot be taken up again");
        }
        Ok(())
    }

    /// A full disk does not end the search.
    pub fn write(&mut self, search: &Search) {
        if let Err(error) = self.try_to_write(search) {
            tracing::warn!("{error:#}; the search goes on");
        }
    }

    pub fn close(&mut self, search: &Search) {
        match self.try_to_write(search) {
            Ok(()) => tracing::info!("record saved: {}", self.path.display()),
            Err(error) => exit::note_loss(
                &error.context("the record is lost; make room, or pass --json FILE"),
            ),
        }
        if search.is_finished && (search.kind == SearchKind::History || !search.wants_more_time()) {
            let _ = folders::remove_file(&self.note);
        }
    }

    /// For a search that could not begin. What stopped it may be mended before the next.
    pub fn discard(&self) {
        if self.is_written {
            let _ =
                folders::remove_file(&self.note).and_then(|()| folders::remove_file(&self.path));
        }
    }
}

fn split_note(mut note: Vec<u8>) -> Option<(String, PathBuf)> {
    let path = note.split_off(memchr::memchr(b' ', &note)? + 1);
    Some((
        String::from_utf8(note).ok()?.trim_end().to_owned(),
        std::ffi::OsString::from_vec(path).into(),
    ))
}
