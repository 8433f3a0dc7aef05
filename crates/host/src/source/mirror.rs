//! Keeps a bare copy of a remote repository in the cache folder, and fetches into it when a name
//! must be resolved or a commit is missing. Fetches go there so that the user's own repository is
//! never modified. The mirror never stores the remote's URL, which may hold a token.

use super::minimal_git::{TagTargets, tags_of};
use super::remote::GitRemote;
use anyhow::{Context, Result};
use bench_core::exit::Interrupted;
use bench_core::{folders, text};
use bench_runner::cache::IN_USE_FILE;
use git2::{Oid, Repository};
use std::fs::File;

/// Where GitHub and Gitea, GitLab, and Bitbucket Server keep a pull request's head.
const PULL_REFS: [&str; 3] = [
    "refs/pull/*/head",
    "refs/merge-requests/*/head",
    "refs/pull-requests/*/from",
];

/// The ref in a mirror that holds the commit of the remote's `HEAD`. The mirror's own `HEAD` points
/// at it.
const REMOTE_HEAD: &str = "refs/bench/HEAD";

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
    /// Opens the mirror of `remote`, and creates it if necessary.
    pub fn open(remote: GitRemote) -> Result<RemoteMirror> {
        let folder = folders::cache()
            .join("mirrors")
            .join(&text::digest(remote.url.shown())[..24]);
        std::fs::create_dir_all(&folder)
            .with_context(|| format!("cannot make {}; set XDG_CACHE_HOME", folder.display()))?;
        let lock = File::open(&folder)?;
        let _ = lock.lock();
        let in_use = File::create(folder.join(IN_USE_FILE))?;
        let _ = in_use.lock_shared();
        // Remove git's lock files and half-written packs. The folder is locked, so only an
        // interrupted run can have left any.
        for entry in walkdir::WalkDir::new(&folder) {
            let path = entry?.into_path();
            let is_partial_pack = path.parent() == Some(&folder.join("objects/pack"))
                && path
                    .file_name()
                    .is_some_and(|it| it.as_encoded_bytes().starts_with(b"tmp_"));
            if is_partial_pack || path.extension().is_some_and(|it| it == "lock") {
                folders::remove_file(&path)?;
            }
        }
        // git2 creates the repository, since git would follow the user's settings for new ones,
        // such as reftable, which git2 cannot read.
        let repository =
            Repository::open_bare(&folder).or_else(|_| Repository::init_bare(&folder))?;
        Ok(RemoteMirror {
            repository,
            remote,
            tags: None,
            _in_use: in_use,
        })
    }

    /// Locks the mirror until the returned file is dropped, if the file system allows. This keeps
    /// other bench processes from moving refs between a fetch and the reading of its result.
    pub fn lock(&self) -> Result<File> {
        let lock = File::open(self.repository.path())?;
        let _ = lock.lock();
        Ok(lock)
    }

    /// Fetches all branches and tags and the remote's `HEAD`, unless that has been done since the
    /// mirror was opened. Every other ref is deleted, so that no stale one remains.
    pub fn fetch_branches(&mut self) -> Result<()> {
        if self.tags.is_some() {
            return Ok(());
        }
        self.delete_refs(|name| {
            !name.starts_with("refs/heads/")
                && !name.starts_with("refs/tags/")
                && name != REMOTE_HEAD
        })?;
        self.fetch(&[
            "+refs/heads/*:refs/heads/*".into(),
            "+refs/tags/*:refs/tags/*".into(),
            optional_refspec("HEAD", REMOTE_HEAD),
        ])?;
        self.repository
            .reference_symbolic("HEAD", REMOTE_HEAD, true, "fetch")?;
        self.tags = Some(tags_of(&self.repository));
        Ok(())
    }

    pub fn fetch_pull_request(&self, number: &str) -> Result<Option<Oid>> {
        self.fetch_first_of(&pull_refs(number))
    }

    /// Fetches the refs `names`, and returns the target of the first that the remote has.
    pub fn fetch_first_of(&self, names: &[String]) -> Result<Option<Oid>> {
        // git prunes only the stale refs that the refspecs match. That leaves an old ref `fix` in
        // place, and git cannot create `fix/x` while it exists.
        self.delete_refs(|old| {
            names
                .iter()
                .any(|name| name.starts_with(&format!("{old}/")))
        })?;
        let refspecs = Vec::from_iter(names.iter().map(|name| optional_refspec(name, name)));
        self.fetch(&refspecs)?;
        Ok(names
            .iter()
            .find_map(|name| self.repository.refname_to_id(name).ok()))
    }

    /// Tries to fetch a commit that is on no branch: first by its id, and then by fetching all pull
    /// requests.
    pub fn fetch_unreachable_commit(&self, id: &str) -> Result<()> {
        if id.len() == 40 {
            // Many servers refuse a fetch by commit id, so a failure is ignored.
            let refspec = format!("+{id}:refs/commits/{id}");
            if let Err(error) = self.remote.fetch(&self.repository, &[refspec])
                && error.is::<Interrupted>()
            {
                return Err(error);
            }
        }
        if self.repository.find_commit_by_prefix(id).is_ok() {
            Ok(())
        } else {
            self.fetch(&PULL_REFS.map(|pattern| format!("+{pattern}:{pattern}")))
        }
    }

    fn fetch(&self, refspecs: &[String]) -> Result<()> {
        tracing::info!("fetching {}", self.remote.url);
        self.remote.fetch(&self.repository, refspecs)
    }

    fn delete_refs(&self, is_unwanted: impl Fn(&str) -> bool) -> Result<()> {
        for mut reference in self.repository.references()?.flatten() {
            if reference.name().is_ok_and(&is_unwanted) {
                reference.delete()?;
            }
        }
        Ok(())
    }
}

/// Returns a refspec for a ref that the remote may lack. It is a pattern, because git fails on a
/// missing name but not on a pattern without a match. Refs with longer names are fetched too.
fn optional_refspec(from: &str, to: &str) -> String {
    format!("+{from}*:{to}*")
}
