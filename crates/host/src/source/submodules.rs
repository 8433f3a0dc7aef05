//! Finds the repository that holds a submodule's commit: the user's own clone of it, or a mirror
//! of its URL. That URL may come from an untrusted pull request, so it cannot lead to just any
//! repository on this machine.

use super::mirror::RemoteMirror;
use super::remote::{GitRemote, RemoteRole};
use super::repository::GitSource;
use anyhow::{Context, Result, ensure};
use bench_core::model::UserText;
use git2::{Oid, Repository};
use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MAX_SUBMODULE_DEPTH: usize = 16;

/// Whether a submodule's commit is fetched if no repository on this machine has it.
#[derive(Clone, Copy, PartialEq)]
pub enum MayFetch {
    Yes,
    No,
}

/// The repository that is being compared, or one of its submodules at any depth.
pub struct NestedRepository<'a> {
    source: &'a GitSource,
    pub objects: Repository,
    /// The repository's URL, against which relative submodule URLs are resolved.
    pub url: UserText,
    /// The user's working copy of this repository, whose submodules may already be cloned.
    pub checkout: Option<PathBuf>,
    /// The clones of this repository that are on this machine: the user's, and the one at its URL.
    pub local_clones: Vec<Repository>,
    /// How many submodules deep this repository is.
    depth: usize,
}

impl<'a> NestedRepository<'a> {
    pub fn top_level(source: &'a GitSource) -> Result<NestedRepository<'a>> {
        let url = top_level_url(source);
        let user_clone = source.user_repository().map(Repository::path);
        let user_clone = user_clone.map(Repository::open).transpose()?;
        Ok(NestedRepository {
            source,
            objects: source.all_objects()?,
            checkout: source.checkout().map(Path::to_owned),
            local_clones: user_clone.into_iter().chain(open_at_url(&url)).collect(),
            url,
            depth: 0,
        })
    }

    /// Opens the submodule at `path` of the commit `parent`, in a repository that has `commit`.
    /// Returns `None` if `.gitmodules` does not list it, or if it would need a forbidden fetch.
    pub fn submodule(
        &self,
        parent: Oid,
        path: &Path,
        commit: Oid,
        may_fetch: MayFetch,
    ) -> Result<Option<NestedRepository<'a>>> {
        ensure!(
            self.depth < MAX_SUBMODULE_DEPTH,
            "submodules are nested more than {MAX_SUBMODULE_DEPTH} deep"
        );
        let Some(url) = self.submodule_url(parent, path)? else {
            return Ok(None);
        };
        let checkout = self.checkout.as_ref().map(|checkout| checkout.join(path));
        let open_user_clone = || Repository::open(checkout.as_ref()?).ok();
        let has_local_parent = is_on_this_machine(self.url.expose());
        let open_url_clone = || has_local_parent.then(|| open_at_url(&url)).flatten();
        let has_commit = |clone: &Repository| {
            let sees_snapshot = self.source.snapshot_objects().is_none_or(|objects| {
                (clone.odb())
                    .and_then(|database| database.add_disk_alternate(&objects))
                    .is_ok()
            });
            sees_snapshot && clone.find_commit(commit).is_ok()
        };
        let objects = match open_user_clone().filter(has_commit) {
            Some(clone) => Some(clone),
            None if may_fetch == MayFetch::No => open_url_clone().filter(has_commit),
            None => Some(self.mirror_with(commit, &url, has_local_parent)?),
        };
        let local_clones = Vec::from_iter(open_user_clone().into_iter().chain(open_url_clone()));
        Ok(objects.map(|objects| NestedRepository {
            source: self.source,
            objects,
            url,
            checkout,
            local_clones,
            depth: self.depth + 1,
        }))
    }

    /// Opens the mirror of a submodule's `url`, and fetches `commit` into it if necessary.
    fn mirror_with(
        &self,
        commit: Oid,
        url: &UserText,
        has_local_parent: bool,
    ) -> Result<Repository> {
        // Without this check, a pull request could get the user's other local repositories copied
        // into a public image.
        ensure!(
            !is_on_this_machine(url.expose()) || has_local_parent,
            "{url} is a local path, named by a remote repository"
        );
        let role = RemoteRole::Submodule {
            top_level: top_level_url(self.source),
            has_local_parent,
        };
        let remote = GitRemote::new(url, role, self.source.user_repository());
        let mut mirror = RemoteMirror::open(remote)?;
        if mirror.repository.find_commit(commit).is_err() {
            super::resolve::find_in_mirror(&mut mirror, &commit.to_string())?
                .with_context(|| format!("{url} lacks its commit {commit}; was it pushed?"))?;
        }
        Ok(mirror.repository)
    }

    fn submodule_url(&self, parent: Oid, path: &Path) -> Result<Option<UserText>> {
        let Ok(entry) = self
            .objects
            .find_commit(parent)?
            .tree()?
            .get_path(Path::new(".gitmodules"))
        else {
            return Ok(None);
        };
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(self.objects.find_blob(entry.id())?.content())?;
        let modules = git2::Config::open(file.path())?;
        let mut paths = modules.entries(Some(r"^submodule\..*\.path$"))?;
        while let Some(entry) = paths.next().transpose()? {
            if Path::new(OsStr::from_bytes(entry.value_bytes())) == path {
                let key = format!("{}url", entry.name()?.trim_end_matches("path"));
                return Ok(Some(UserText::new(&resolve_submodule_url(
                    self.url.expose(),
                    &modules.get_string(&key)?,
                ))));
            }
        }
        Ok(None)
    }
}

fn top_level_url(source: &GitSource) -> UserText {
    (source.url.clone()).unwrap_or(UserText::public(&source.address))
}

/// Opens the repository at `url`, if that is a path on this machine.
fn open_at_url(url: &UserText) -> Option<Repository> {
    let path = Path::new(url.expose().trim_start_matches("file://"));
    Repository::open(path.is_absolute().then_some(path)?).ok()
}

fn is_on_this_machine(url: &str) -> bool {
    url.starts_with("file:") || Path::new(url).exists() || !url.contains(':')
}

/// Resolves a submodule's URL, which may be relative to the URL of its parent repository.
fn resolve_submodule_url(parent: &str, url: &str) -> String {
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.to_owned();
    }
    // A colon ends the host only in `host:path`. Cutting a full URL there would leave its login in
    // front of whichever host comes next.
    let separators: &[char] = if parent.contains("://") {
        &['/']
    } else {
        &['/', ':']
    };
    let mut joined = format!("{}/", parent.trim_end_matches('/'));
    for part in url.split('/').filter(|part| !["", "."].contains(part)) {
        match part {
            ".." => joined.truncate(
                joined
                    .trim_end_matches('/')
                    .rfind(separators)
                    .map_or(0, |at| at + 1),
            ),
            part => joined.extend([part, "/"]),
        }
    }
    joined.trim_end_matches('/').to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_relative_url_is_resolved_against_the_parent_url() {
        assert_eq!(
            super::resolve_submodule_url("https://host/me/app.git", "../lib.git"),
            "https://host/me/lib.git"
        );
        assert_eq!(
            super::resolve_submodule_url("git@host:me/app", "../../you/lib"),
            "git@host:you/lib"
        );
    }

    #[test]
    fn a_relative_url_that_leaves_the_host_leaves_its_login_behind() {
        assert_eq!(
            super::resolve_submodule_url("https://me:token@host:8443/app", "../../x@other/lib"),
            "https://x@other/lib"
        );
    }
}
