//! Keeps a bare copy of a remote repository in the cache folder, and refreshes it on each use.
//! Fetches go there so that the user's own repository is never modified. The mirror never stores
//! the remote's URL, which may hold a token.

use super::minimal_git::{TagTargets, tags_of};
use super::remote::GitRemote;
use anyhow::{Context, Result};
use bench_core::model::UserText;
use bench_core::{folders, text};
use git2::{ErrorClass, Oid, Repository};
use std::fs::File;

/// Where GitHub and Gitea, GitLab, and Bitbucket Server keep a pull request's head.
const PULL_REFS: [&str; 3] = [
    "refs/pull/*/head",
    "refs/merge-requests/*/head",
    "refs/pull-requests/*/from",
];

/// The name of the file in a mirror on which every reader holds a shared lock, so that cleaning the
/// cache does not remove the mirror.
pub const IN_USE_FILE: &str = "in-use";

/// Returns the refs under which the known hosting services keep the pull request `number`.
pub fn pull_refs(number: &str) -> [String; 3] {
    PULL_REFS.map(|pattern| pattern.replace('*', number))
}

/// Returns the pull request's number if `name` is like `pr/57` or `refs/pull/57/head`.
pub fn pull_request_number(name: &str) -> Option<&str> {
    let full = format!("refs/{}", name.trim_start_matches("refs/"));
    let number = name.trim_start_matches("refs/").split('/').nth(1)?;
    let is_pull_request =
        name.strip_prefix("pr/") == Some(number) || pull_refs(number).contains(&full);
    (is_pull_request && number.parse::<u64>().is_ok()).then_some(number)
}

/// A bare repository in the cache folder that mirrors a remote. It is marked as in use until this
/// is dropped.
pub struct RemoteMirror {
    pub repository: Repository,
    pub remote: GitRemote,
    /// The remote's tags as of this run's fetch of the branches, or `None` before that fetch.
    pub tags: Option<TagTargets>,
    _in_use: File,
}

impl RemoteMirror {
    /// Opens the mirror of `url`, and creates it if necessary. The git configuration of `checkout`
    /// may supply the credentials.
    pub fn open(url: &UserText, checkout: Option<&Repository>) -> Result<RemoteMirror> {
        let folder = folders::cache()
            .join("mirrors")
            .join(&text::digest(url.shown())[..24]);
        std::fs::create_dir_all(&folder)
            .with_context(|| format!("cannot make {}; set XDG_CACHE_HOME", folder.display()))?;
        let lock = File::open(&folder)?;
        let _ = lock.lock();
        let in_use = File::create(folder.join(IN_USE_FILE))?;
        let _ = in_use.lock_shared();
        // Remove stale git lock files. We hold the folder's lock, so only a killed run can have
        // left any.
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
        Ok(RemoteMirror {
            repository,
            remote: GitRemote::new(url, checkout)?,
            tags: None,
            _in_use: in_use,
        })
    }

    /// Locks the mirror until the returned file is dropped. This keeps other bench processes from
    /// moving refs between a fetch and the reading of its result.
    pub fn lock(&self) -> Result<File> {
        let lock = File::open(self.repository.path())?;
        let _ = lock.lock();
        Ok(lock)
    }

    /// Fetches all branches and tags, unless that has been done since the mirror was opened. Every
    /// other ref is deleted, so that no stale one remains.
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

    /// Fetches the refs `names`, and returns the target of the first that the remote has. Old
    /// copies are deleted first, because fetching a ref that no longer exists is not an error.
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

    /// Tries to fetch a commit that is on no branch: first by its id, and then by fetching all pull
    /// requests.
    pub fn fetch_unreachable_commit(&self, id: &str) -> Result<()> {
        let has_it = || self.repository.find_commit_by_prefix(id).is_ok();
        if id.len() == 40 {
            // Many servers refuse a fetch by commit id, so a failure is ignored.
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
        let local_error_classes = [
            ErrorClass::Reference,
            ErrorClass::Os,
            ErrorClass::Filesystem,
        ];
        // An old ref `fix` blocks a new `fix/x`, so delete all refs and try again. A refused
        // connection can have the same error class, but its message names no ref.
        if fetched.as_ref().is_err_and(|it| {
            local_error_classes.contains(&it.class()) && it.message().contains("refs/")
        }) {
            let refs = self.repository.path().join("refs");
            folders::remove(&self.repository.path().join("packed-refs"))?;
            for kind in std::fs::read_dir(refs)? {
                folders::remove(&kind?.path())?;
            }
            fetched = self.remote.fetch(&self.repository, refspecs);
        }
        fetched.map_err(|error| self.remote.explain_error(&error))
    }
}
