//! The repository that revisions come from, and what its commits hold.

use super::mirror::Mirror;
use crate::model::UserText;
use crate::{refusal, refuse};
use anyhow::{Context, Result};
use git2::{ErrorCode, Oid, Repository};
use globset::{GlobBuilder, GlobSet};
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

/// Whose commits count when `--repo` is not given.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Prefer {
    #[default]
    Checkout,
    Origin,
}

pub struct Source {
    /// Fit to be shown: it holds no token.
    pub address: String,
    pub name: String,
    /// Where a local repository's commits are read; absent for a remote one.
    pub(super) local: Option<Repository>,
    /// The remote itself, or a local repository's origin.
    pub(super) url: Option<UserText>,
    pub(super) mirror: Option<Mirror>,
    /// The checkout whose origin is being read.
    pub(super) passed_over: Option<Repository>,
}

impl Source {
    pub fn open(repo: Option<&UserText>, prefer: Prefer, working_folder: &Path) -> Result<Source> {
        let path = working_folder.join(repo.map_or("", UserText::expose));
        if let Some(url) = repo
            && !path.exists()
            && url.expose().contains(':')
        {
            return Ok(Source::remote(url.clone(), None));
        }
        let repository = discover(&path, repo)?;
        let folder = folder_of(&repository);
        let origin = origin_of(&repository, &folder);
        if repo.is_none() && prefer == Prefer::Origin {
            let Some(origin) = origin else {
                refuse!("this checkout has no `origin`; pass --repo . to use its own commits")
            };
            return Ok(Source::remote(origin, Some(repository)));
        }
        let address = folder.display().to_string();
        let name = last_part(origin.as_ref().map_or(&address, UserText::shown));
        Ok(Source {
            address,
            name,
            local: Some(repository),
            url: origin,
            mirror: None,
            passed_over: None,
        })
    }

    fn remote(url: UserText, passed_over: Option<Repository>) -> Source {
        let address = url.to_string();
        Source {
            name: last_part(&address),
            address,
            local: None,
            url: Some(url),
            mirror: None,
            passed_over,
        }
    }

    /// The working copy, where there is one.
    pub fn checkout(&self) -> Option<&Path> {
        working_copy(self.local.as_ref().or(self.passed_over.as_ref())?)
    }

    pub fn has_uncommitted_changes(&self) -> bool {
        let mut options = git2::StatusOptions::new();
        options
            .include_untracked(false)
            .exclude_submodules(true)
            .update_index(false);
        let Some(repository) = self.local.as_ref().or(self.passed_over.as_ref()) else {
            return false;
        };
        working_copy(repository).is_some()
            && repository
                .statuses(Some(&mut options))
                .is_ok_and(|changes| !changes.is_empty())
    }

    /// A view of all the objects, local and fetched.
    pub(super) fn objects(&self) -> Result<Repository> {
        let paths: Vec<&Path> = self
            .local
            .iter()
            .chain(self.mirror.iter().map(|it| &it.repository))
            .map(Repository::commondir)
            .collect();
        let own = self
            .local
            .as_ref()
            .map(Repository::path)
            .or(paths.first().copied());
        let view = Repository::open(own.context("no revision has been resolved")?)?;
        for other in &paths[1..] {
            view.odb()?
                .add_disk_alternate(&other.join("objects").to_string_lossy())?;
        }
        Ok(view)
    }

    pub fn file(&self, commit: Oid, path: &str) -> Result<Option<Vec<u8>>> {
        let objects = self.objects()?;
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

    /// The paths that fit any of `patterns`, each with the id of its content.
    pub fn files_matching(&self, commit: Oid, patterns: &[String]) -> Result<Vec<(String, Oid)>> {
        if patterns.is_empty() {
            return Ok(Vec::new());
        }
        let globs: Result<Vec<_>, _> = patterns
            .iter()
            .map(|it| GlobBuilder::new(it).literal_separator(true).build())
            .collect();
        let globs = globs
            .and_then(GlobSet::new)
            .map_err(|error| refusal!("the recipe has a bad file pattern: {error}"))?;
        let objects = self.objects()?;
        let mut found = Vec::new();
        let mut trees = vec![(PathBuf::new(), objects.find_commit(commit)?.tree_id())];
        while let Some((folder, tree)) = trees.pop() {
            for entry in &objects.find_tree(tree)? {
                let path = folder.join(&*String::from_utf8_lossy(entry.name_bytes()));
                if entry.kind() == Some(git2::ObjectType::Tree) {
                    trees.push((path, entry.id()));
                } else if globs.is_match(&path) {
                    found.push((path.display().to_string(), entry.id()));
                }
            }
        }
        Ok(found)
    }

    /// The names of the files whose content only one of the two commits has. A move is no difference.
    pub fn changed_files(&self, a: Oid, b: Oid, patterns: &[String]) -> Result<Vec<String>> {
        let (a, b) = (
            self.files_matching(a, patterns)?,
            self.files_matching(b, patterns)?,
        );
        let only_in = |one: &[(String, Oid)], other: &[(String, Oid)]| {
            let theirs: HashSet<Oid> = other.iter().map(|(_, content)| *content).collect();
            let lone = one.iter().filter(|(_, content)| !theirs.contains(content));
            lone.map(|(path, _)| last_part(path))
                .collect::<BTreeSet<_>>()
        };
        Ok(only_in(&a, &b).union(&only_in(&b, &a)).cloned().collect())
    }

    /// How many of `a`'s commits `b` lacks, and their merge base. `None` if it lacks none.
    pub fn behind(&self, a: Oid, b: Oid) -> Option<(usize, Oid)> {
        let objects = self.objects().ok()?;
        let (_, behind) = objects.graph_ahead_behind(b, a).ok()?;
        if behind == 0 {
            return None;
        }
        Some((behind, objects.merge_base(a, b).ok()?))
    }
}

/// The root of the checkout that holds `folder`, which is where a recipe's commands start.
pub fn checkout_root(folder: &Path) -> Option<PathBuf> {
    Some(
        Repository::discover(folder)
            .ok()?
            .workdir()?
            .components()
            .collect(),
    )
}

fn discover(path: &Path, repo: Option<&UserText>) -> Result<Repository> {
    Repository::discover(path).map_err(|error| match (repo, error.code()) {
        (None, ErrorCode::NotFound) => {
            refusal!("this folder is not in a git checkout; go to one, or pass --repo URL|PATH")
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
        _ => refusal!(
            "cannot open the repository at {}: {}; pass its URL as --repo",
            path.display(),
            error.message()
        ),
    })
}

fn origin_of(repository: &Repository, folder: &Path) -> Option<UserText> {
    let origin = repository.find_remote("origin").ok()?;
    let url = origin.url().ok()?;
    // It may be a path, relative to the checkout.
    Some(match folder.join(url).canonicalize() {
        Ok(path) => UserText::open(path.display().to_string()),
        Err(_) => UserText::new(url),
    })
}

/// A copied git folder may claim a working copy that it does not have.
fn working_copy(repository: &Repository) -> Option<&Path> {
    repository
        .workdir()
        .filter(|folder| folder.join(".git").exists())
}

fn folder_of(repository: &Repository) -> PathBuf {
    working_copy(repository)
        .unwrap_or(repository.path())
        .components()
        .collect()
}

fn last_part(address: &str) -> String {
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
