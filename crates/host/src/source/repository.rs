//! Defines `GitSource`, the repository that revisions come from, and reads the files of its
//! commits. It gives one view of local, fetched and snapshot objects, so that callers need not know
//! where a commit is stored.

use super::discovery::{discover, folder_of, origin_of, working_copy};
use super::minimal_git::{GitDescribeHistory, TagTargets, tags_of};
use super::mirror::RemoteMirror;
use super::remote::{GitRemote, RemoteRole};
use super::snapshot::SnapshotStore;
use super::tree_leaves::{GitTreeLeaf, leaves_under};
use anyhow::{Context, Result};
use bench_core::model::UserText;
use bench_core::{refusal, refuse};
use git2::{Oid, Repository};
use globset::{GlobBuilder, GlobSet};
use std::collections::{BTreeSet, HashSet};
use std::path::{Component, Path, PathBuf};

/// Which repository revisions are looked up in when `--repo` is not given.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum RepoPreference {
    /// The checkout that contains the working folder.
    #[default]
    Checkout,
    /// That checkout's `origin` remote, so that only pushed commits are used.
    Origin,
}

/// The git repository that revisions are read from: a local one, or a remote one through a cached
/// mirror.
pub struct GitSource {
    /// The repository's path or URL, with any token removed so that it is safe to show.
    pub address: String,
    /// The repository's short name: the last component of its URL or path.
    pub name: String,
    /// The local repository that commits are read from, or `None` if the source is remote.
    pub(super) local: Option<Repository>,
    /// The URL of a remote source, or of a local repository's `origin`.
    pub(super) url: Option<UserText>,
    /// The cached copy of the remote repository, which is opened on first use.
    pub(super) mirror: Option<RemoteMirror>,
    /// The user's checkout, when revisions are looked up at its `origin` instead of in it.
    pub(super) bypassed_checkout: Option<Repository>,
    /// A temporary bare repository that holds the objects of the working tree's snapshot.
    pub(super) snapshot_store: Option<SnapshotStore>,
    /// The folder outside git that stands in for a checkout, if this is one.
    pub(super) plain_folder: Option<PathBuf>,
}

impl GitSource {
    /// Opens `repo`, which is a path or a URL. Without it, opens the checkout that contains
    /// `working_folder`, or that checkout's `origin`, as `preference` says.
    pub fn open(
        repo: Option<&UserText>,
        preference: RepoPreference,
        working_folder: &Path,
    ) -> Result<GitSource> {
        // Like git's own checkout, rely on zlib's checksum to reveal a damaged object. Hashing each
        // object again would take longer than reading it.
        git2::opts::strict_hash_verification(false);
        let path = working_folder.join(repo.map_or("", UserText::expose));
        if let Some(url) = repo
            && !path.exists()
            && url.expose().contains(':')
        {
            return Ok(GitSource::remote(url.clone(), None));
        }
        // git also fetches from a bundle file, and from `NAME.git` when it is given `NAME`.
        let with_suffix = PathBuf::from(format!("{}.git", path.display()));
        if path.is_file() && Repository::open(&path).is_err() {
            let bundle = UserText::public(path.canonicalize()?.display().to_string());
            return Ok(GitSource::remote(bundle, None));
        }
        let path = if !path.exists() && with_suffix.is_dir() {
            with_suffix
        } else {
            path
        };
        let repository = discover(&path, repo)?;
        let folder = folder_of(&repository);
        let origin = origin_of(&repository, &folder);
        if repo.is_none() && preference == RepoPreference::Origin {
            let Some(origin) = origin else {
                refuse!("this checkout has no `origin`; pass --repo . to use its own commits")
            };
            return Ok(GitSource::remote(origin, Some(repository)));
        }
        let address = folder.display().to_string();
        let name = base_name(origin.as_ref().map_or(&address, UserText::shown));
        Ok(GitSource {
            address,
            name,
            local: Some(repository),
            url: origin,
            mirror: None,
            bypassed_checkout: None,
            snapshot_store: None,
            plain_folder: None,
        })
    }

    fn remote(url: UserText, bypassed_checkout: Option<Repository>) -> GitSource {
        let address = url.to_string();
        GitSource {
            name: base_name(&address),
            address,
            local: None,
            url: Some(url),
            mirror: None,
            bypassed_checkout,
            snapshot_store: None,
            plain_folder: None,
        }
    }

    /// Returns the user's local repository, even if revisions are looked up at its `origin`.
    pub(super) fn user_repository(&self) -> Option<&Repository> {
        self.local.as_ref().or(self.bypassed_checkout.as_ref())
    }

    /// Opens the cached mirror of the remote, unless it is already open. Returns `None` if there is
    /// no remote.
    pub(super) fn open_mirror(&mut self) -> Result<Option<&mut RemoteMirror>> {
        if let (None, Some(url)) = (&self.mirror, &self.url) {
            let checkout = self.user_repository();
            let role = checkout.map_or(RemoteRole::GivenByUser, |_| {
                RemoteRole::OfCheckout("origin".into())
            });
            self.mirror = Some(RemoteMirror::open(GitRemote::new(url, role, checkout))?);
        }
        Ok(self.mirror.as_mut())
    }

    /// Returns the mirror's tags and the local repository's. A local tag wins if both have its
    /// name.
    pub(super) fn tags(&self) -> TagTargets {
        let mut tags = self
            .mirror
            .as_ref()
            .and_then(|it| it.tags.clone())
            .unwrap_or_default();
        tags.extend(self.local.iter().flat_map(tags_of));
        tags
    }

    /// Returns a string that changes whenever `git describe` might give `commit` another version,
    /// for example because a tag was added later.
    pub fn version_fingerprint(&self, commit: Oid) -> Result<String> {
        Ok(
            GitDescribeHistory::of(&self.all_objects()?, commit, self.tags())?
                .version_fingerprint(),
        )
    }

    /// Whether the repository is a partial clone that is missing some of the files of `commit`.
    /// Such a clone downloads files only when they are checked out.
    pub(super) fn lacks_files_of(&self, commit: Oid) -> Result<bool> {
        let is_partial = self
            .local
            .as_ref()
            .and_then(|it| it.config().ok())
            .is_some_and(|config| {
                config.get_bool("remote.origin.promisor") == Ok(true)
                    || config.get_entry("extensions.partialclone").is_ok()
            });
        if !is_partial {
            return Ok(false);
        }
        let objects = self.all_objects()?;
        let database = objects.odb()?;
        let files = self.files_under(commit, "");
        Ok(files.map_or(true, |files| {
            files
                .iter()
                .any(|file| !file.is_submodule() && !database.exists(file.id))
        }))
    }

    /// Returns the root of the user's working copy, if there is one.
    pub fn checkout(&self) -> Option<&Path> {
        (self.plain_folder.as_deref()).or_else(|| working_copy(self.user_repository()?))
    }

    /// Returns how the checkout's file at `path`, which is relative to its root, stands to HEAD.
    pub fn file_state(&self, path: &Path) -> Option<CheckoutFileState> {
        let repository = self
            .user_repository()
            .filter(|_| !self.is_a_plain_folder())?;
        let head = repository.head().ok()?.peel_to_tree().ok()?;
        let Ok(entry) = head.get_path(path) else {
            return Some(CheckoutFileState::New);
        };
        Some(match repository.status_file(path).ok()?.is_empty() {
            true => CheckoutFileState::Committed,
            false => {
                CheckoutFileState::Edited(repository.find_blob(entry.id()).ok()?.content().to_vec())
            }
        })
    }

    pub fn has_uncommitted_changes(&self) -> bool {
        let mut options = git2::StatusOptions::new();
        options
            .include_untracked(false)
            .exclude_submodules(true)
            .update_index(false);
        let Some(repository) = self.user_repository() else {
            return false;
        };
        working_copy(repository).is_some()
            && repository
                .statuses(Some(&mut options))
                .is_ok_and(|changes| !changes.is_empty())
    }

    /// Opens one repository handle that can read all known objects: local, fetched and snapshot.
    pub(super) fn all_objects(&self) -> Result<Repository> {
        // The mirror comes first, because a shallow clone would hide parents that the mirror has.
        let mirror = self.mirror.iter().map(|it| &it.repository);
        let reads_user_repository = self.local.is_some() || self.snapshot_store.is_some();
        let mut repositories =
            mirror.chain(self.user_repository().filter(|_| reads_user_repository));
        let first = repositories
            .next()
            .context("no revision has been resolved")?;
        let view = Repository::open(first.path())?;
        for other in repositories {
            let objects = other.commondir().join("objects");
            view.odb()?.add_disk_alternate(&objects.to_string_lossy())?;
        }
        if let Some(objects) = self.snapshot_objects() {
            view.odb()?.add_disk_alternate(&objects)?;
        }
        Ok(view)
    }

    /// Returns the content of the file at `path` in `commit`, or `None` if there is no such file.
    pub fn read_file(&self, commit: Oid, path: &str) -> Result<Option<Vec<u8>>> {
        let objects = self.all_objects()?;
        let Ok(entry) = objects
            .find_commit(commit)?
            .tree()?
            .get_path(Path::new(path.trim_start_matches("./")))
        else {
            return Ok(None);
        };
        Ok(objects
            .find_blob(entry.id())
            .ok()
            .map(|blob| blob.content().to_vec()))
    }

    /// Returns the paths in `commit` that match any of the glob `patterns`, each with its blob id.
    pub fn files_matching(&self, commit: Oid, patterns: &[String]) -> Result<Vec<(String, Oid)>> {
        if patterns.is_empty() {
            return Ok(Vec::new());
        }
        let globs = compile_globs(patterns)?;
        let files = self.files_under(commit, "")?.into_iter();
        let matching = files.filter(|file| globs.is_match(&file.path));
        Ok(matching
            .map(|file| (file.path.display().to_string(), file.id))
            .collect())
    }

    /// Returns the file at `path` in `commit`, or, if `path` is a folder, all the files below it.
    pub fn files_under(&self, commit: Oid, path: &str) -> Result<Vec<GitTreeLeaf>> {
        let wanted: PathBuf = Path::new(path)
            .components()
            .filter(|part| *part != Component::CurDir)
            .collect();
        leaves_under(&self.all_objects()?, commit, &wanted)
    }

    /// Returns the base names of the files that match `patterns` and whose content is in only one
    /// of the two commits. A file that was only moved does not count as changed.
    pub fn changed_file_names(&self, a: Oid, b: Oid, patterns: &[String]) -> Result<Vec<String>> {
        let (a, b) = (
            self.files_matching(a, patterns)?,
            self.files_matching(b, patterns)?,
        );
        let only_in = |one: &[(String, Oid)], other: &[(String, Oid)]| {
            let other_blobs: HashSet<Oid> = other.iter().map(|(_, blob)| *blob).collect();
            let unmatched = one.iter().filter(|(_, blob)| !other_blobs.contains(blob));
            unmatched
                .map(|(path, _)| base_name(path))
                .collect::<BTreeSet<_>>()
        };
        Ok(only_in(&a, &b).union(&only_in(&b, &a)).cloned().collect())
    }

    /// Returns the paths of the files and submodules in which two commits differ.
    pub fn differing_files(&self, a: Oid, b: Oid) -> Result<Vec<PathBuf>> {
        let objects = self.all_objects()?;
        let (a, b) = (
            objects.find_commit(a)?.tree()?,
            objects.find_commit(b)?.tree()?,
        );
        let diff = objects.diff_tree_to_tree(Some(&a), Some(&b), None)?;
        let paths = diff
            .deltas()
            .filter_map(|it| it.new_file().path().map(Path::to_owned));
        Ok(BTreeSet::from_iter(paths).into_iter().collect())
    }

    /// Returns how many commits `b` is behind `a`, and their merge base. Returns `None` if `b` is
    /// not behind.
    pub fn commits_behind(&self, a: Oid, b: Oid) -> Option<(usize, Oid)> {
        let objects = self.all_objects().ok()?;
        let (_, behind) = objects.graph_ahead_behind(b, a).ok()?;
        if behind == 0 {
            return None;
        }
        Some((behind, objects.merge_base(a, b).ok()?))
    }
}

/// How a file in the user's checkout stands to the commit at HEAD.
#[derive(PartialEq)]
pub enum CheckoutFileState {
    Committed,
    /// It has uncommitted changes. This is its content at HEAD.
    Edited(Vec<u8>),
    /// HEAD lacks it.
    New,
}

/// Compiles glob patterns into a set. A pattern that matches a folder also matches everything in
/// it.
pub(super) fn compile_globs(patterns: &[String]) -> Result<GlobSet> {
    let globs: Result<Vec<_>, _> = patterns
        .iter()
        .map(|it| it.trim_start_matches("./").trim_matches('/'))
        .flat_map(|it| [it.to_owned(), format!("{it}/**")])
        .map(|it| GlobBuilder::new(&it).literal_separator(true).build())
        .collect();
    globs
        .and_then(GlobSet::new)
        .map_err(|error| refusal!("the recipe has a bad file pattern: {error}"))
}

/// Returns the last component of a path or URL, without a `.git` suffix.
fn base_name(address: &str) -> String {
    let trimmed = address
        .trim_end_matches('/')
        .trim_end_matches(".git")
        .trim_end_matches('/');
    trimmed
        .rsplit(['/', ':'])
        .next()
        .unwrap_or_default()
        .to_owned()
}
