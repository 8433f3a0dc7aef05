//! A cached copy of a remote, refreshed on each use. It never stores the remote's URL, which may hold a token.

use super::history::{Tags, tags_of};
use super::remote::Remote;
use crate::model::UserText;
use crate::{folders, text};
use anyhow::{Context, Result};
use git2::{ErrorClass, Oid, Repository};
use std::fs::File;

/// Where GitHub and Gitea, GitLab, and Bitbucket Server keep a pull request's head.
const PULL_REFS: [&str; 3] = [
    "refs/pull/*/head",
    "refs/merge-requests/*/head",
    "refs/pull-requests/*/from",
];

/// Whoever reads a mirror shares the lock on this file in it.
pub const IN_USE: &str = "in-use";

pub fn pull_refs(number: &str) -> [String; 3] {
    PULL_REFS.map(|pattern| pattern.replace('*', number))
}

/// The number of `pr/57`, or of the ref that stands for it.
pub fn pull_request(name: &str) -> Option<&str> {
    let full = format!("refs/{}", name.trim_start_matches("refs/"));
    let number = name.trim_start_matches("refs/").split('/').nth(1)?;
    let is_one = name.strip_prefix("pr/") == Some(number) || pull_refs(number).contains(&full);
    (is_one && number.parse::<u64>().is_ok()).then_some(number)
}

pub struct Mirror {
    pub repository: Repository,
    pub remote: Remote,
    /// As they were when the branches were fetched; `None` before that.
    pub tags: Option<Tags>,
    _in_use: File,
}

impl Mirror {
    /// `checkout` may hold the login.
    pub fn open(url: &UserText, checkout: Option<&Repository>) -> Result<Mirror> {
        let folder = folders::cache()
            .join("mirrors")
            .join(&text::digest(url.shown())[..24]);
        std::fs::create_dir_all(&folder)
            .with_context(|| format!("cannot make {}; set XDG_CACHE_HOME", folder.display()))?;
        let lock = File::open(&folder)?;
        let _ = lock.lock();
        let in_use = File::create(folder.join(IN_USE))?;
        let _ = in_use.lock_shared();
        // Only a run that was killed can have left one, since we hold the folder.
        for entry in walkdir::WalkDir::new(&folder)
            .into_iter()
            .filter_entry(|it| it.file_name() != "objects")
        {
            let path = entry?.into_path();
            if path.extension().is_some_and(|ending| ending == "lock") {
                folders::remove_file(&path)?;
            }
        }
        let repository =
            Repository::open_bare(&folder).or_else(|_| Repository::init_bare(&folder))?;
        Ok(Mirror {
            repository,
            remote: Remote::new(url, checkout)?,
            tags: None,
            _in_use: in_use,
        })
    }

    /// Keeps other runs of bench from moving refs between a fetch and the look at them.
    pub fn lock(&self) -> Result<File> {
        let lock = File::open(self.repository.path())?;
        let _ = lock.lock();
        Ok(lock)
    }

    /// Leaves no ref that is not the remote's own of this moment.
    pub fn fetch_branches(&mut self) -> Result<()> {
        if self.tags.is_some() {
            return Ok(());
        }
        for mut reference in self.repository.references()?.flatten() {
            if !reference.is_branch() && !reference.is_tag() {
                reference.delete()?;
            }
        }
        self.fetch(&[
            "+refs/heads/*:refs/heads/*".into(),
            "+refs/tags/*:refs/tags/*".into(),
        ])?;
        self.tags = Some(tags_of(&self.repository));
        Ok(())
    }

    pub fn fetch_pull_request(&self, number: &str) -> Result<Option<Oid>> {
        self.fetch_first_of(&pull_refs(number))
    }

    /// A refspec that matches nothing is no error, so the old copies go first.
    pub fn fetch_first_of(&self, names: &[String]) -> Result<Option<Oid>> {
        for name in names {
            let _ = self
                .repository
                .find_reference(name)
                .and_then(|mut old| old.delete());
        }
        let refspecs: Vec<String> = names.iter().map(|name| format!("+{name}:{name}")).collect();
        self.fetch(&refspecs)?;
        Ok(names
            .iter()
            .find_map(|name| self.repository.refname_to_id(name).ok()))
    }

    /// Looks for a commit that no branch reaches.
    pub fn fetch_hidden(&self, id: &str) -> Result<()> {
        let has_it = || self.repository.find_commit_by_prefix(id).is_ok();
        if id.len() == 40 {
            // Many servers refuse this.
            let _ = self
                .remote
                .fetch(&self.repository, &[format!("+{id}:refs/commits/{id}")]);
        }
        if has_it() {
            Ok(())
        } else {
            self.fetch(&PULL_REFS.map(|pattern| format!("+{pattern}:{pattern}")))
        }
    }

    fn fetch(&self, refspecs: &[String]) -> Result<()> {
        tracing::info!("fetching {}", self.remote.url);
        let mut fetched = self.remote.fetch(&self.repository, refspecs);
        let at_our_end = [
            ErrorClass::Reference,
            ErrorClass::Os,
            ErrorClass::Filesystem,
        ];
        // An old `fix` is in the way of a new `fix/x`. A connection that is refused names no ref.
        if fetched
            .as_ref()
            .is_err_and(|it| at_our_end.contains(&it.class()) && it.message().contains("refs/"))
        {
            let refs = self.repository.path().join("refs");
            folders::remove(&self.repository.path().join("packed-refs"))?;
            for kind in std::fs::read_dir(refs)? {
                folders::remove(&kind?.path())?;
            }
            fetched = self.remote.fetch(&self.repository, refspecs);
        }
        fetched.map_err(|error| self.remote.explain(&error))
    }
}
