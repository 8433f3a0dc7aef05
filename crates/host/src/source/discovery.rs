//! Finds the git repository around a folder, with its working copy and the address of its origin.

use anyhow::Result;
use bench_core::model::UserText;
use bench_core::refusal;
use git2::{ErrorCode, Repository};
use std::path::{Path, PathBuf};

/// Returns the root of the checkout that contains `folder`. A recipe's commands run from there.
pub fn checkout_root(folder: &Path) -> Option<PathBuf> {
    Some(
        Repository::discover(folder)
            .ok()?
            .workdir()?
            .components()
            .collect(),
    )
}

/// Whether `file` exists, and is in the index or the HEAD commit of the checkout around it.
pub fn is_tracked(file: &Path) -> bool {
    let look_up = || {
        let file = std::path::absolute(file)
            .ok()
            .filter(|it| it.symlink_metadata().is_ok())?;
        let folder = file.parent()?.canonicalize().ok()?;
        let repository = Repository::discover(&folder).ok()?;
        let inside = folder
            .strip_prefix(repository.workdir()?)
            .ok()?
            .join(file.file_name()?);
        let head = repository.head().and_then(|it| it.peel_to_tree());
        Some(
            head.is_ok_and(|it| it.get_path(&inside).is_ok())
                || repository.index().ok()?.get_path(&inside, 0).is_some(),
        )
    };
    look_up() == Some(true)
}

/// Returns the addresses by which records name the checkout around `folder`: its path, and the URL
/// of its origin. There are none outside a checkout.
pub fn addresses_of_checkout(folder: &Path) -> Vec<String> {
    let Ok(repository) = Repository::discover(folder) else {
        return Vec::new();
    };
    let root = folder_of(&repository);
    let origin = origin_of(&repository, &root).map(|it| it.to_string());
    [root.display().to_string()]
        .into_iter()
        .chain(origin)
        .collect()
}

pub(super) fn discover(path: &Path, repo: Option<&UserText>) -> Result<Repository> {
    Repository::discover(path).map_err(|error| match (repo, error.code()) {
        (None, ErrorCode::NotFound) => {
            refusal!(
                "this folder is not in a git checkout; go to one, or pass --repo URL|PATH. To \
                 compare without git, give --command or --with once for each of two sides, or --vary"
            )
        }
        (Some(repo), ErrorCode::NotFound) => {
            refusal!("--repo `{repo}` is neither a git repository nor a URL")
        }
        (_, ErrorCode::Owner) => {
            refusal!(
                "{}; allow it with `git config --global --add safe.directory PATH`",
                error.message()
            )
        }
        _ if error.message().contains("sha256") => refusal!(
            "bench cannot read SHA-256 repositories; make a SHA-1 copy and pass it as --repo: \
             git init --object-format=sha1 COPY && \
             git fast-export --all --signed-tags=strip | git -C COPY fast-import"
        ),
        _ if error.message().contains("refstorage") => refusal!(
            "bench cannot read reftable repositories; run `git refs migrate --ref-format=files`, \
             or pass the origin's URL as --repo"
        ),
        _ => refusal!(
            "cannot open the repository at {}: {}; pass its URL as --repo",
            path.display(),
            error.message()
        ),
    })
}

/// Returns the URL that git fetches the remote `name` from. If the remote has several, that is the
/// first, whereas git2's `find_remote` gives the last.
pub(super) fn fetch_url(repository: &Repository, name: &str) -> Option<String> {
    let config = repository.config().ok()?;
    let mut urls = config.multivar(&format!("remote.{name}.url"), None).ok()?;
    let first = urls.next()?.ok()?.value().ok()?;
    // This applies the user's `insteadOf` rules.
    let remote = repository.remote_anonymous(first).ok()?;
    Some(remote.url().ok()?.to_owned())
}

pub(super) fn origin_of(repository: &Repository, folder: &Path) -> Option<UserText> {
    let url = &fetch_url(repository, "origin")?;
    // The origin's URL may be a path that is relative to the checkout.
    Some(match folder.join(url).canonicalize() {
        Ok(path) => UserText::public(path.display().to_string()),
        Err(_) => UserText::new(url),
    })
}

/// Returns the repository's working copy, if it really has one. A copied `.git` folder may name a
/// working copy that does not exist.
pub(super) fn working_copy(repository: &Repository) -> Option<&Path> {
    repository
        .workdir()
        .filter(|folder| folder.join(".git").exists())
}

/// Returns the repository's working copy, or without one its git folder.
pub(super) fn folder_of(repository: &Repository) -> PathBuf {
    working_copy(repository)
        .unwrap_or(repository.path())
        .components()
        .collect()
}
