//! Writes a commit's tree to disk, with its submodules, symbolic links and executable bits. The
//! tree may come from an untrusted pull request, so nothing in it can make the export write outside
//! the target folder.

use super::minimal_git::{GitDescribeHistory, TagTargets, tags_of};
use super::mirror::RemoteMirror;
use super::remote::{GitRemote, RemoteRole};
use super::repository::GitSource;
use anyhow::{Context, Result, ensure};
use bench_core::model::UserText;
use git2::{Oid, Repository};
use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const MAX_SUBMODULE_DEPTH: usize = 16;

pub fn is_lfs_pointer(content: &[u8]) -> bool {
    content.starts_with(b"version https://git-lfs.github.com/spec/")
}

/// What the caller needs to know about a commit's tree after it has been written to disk.
#[derive(Debug, Default)]
pub struct ExportedTree {
    /// The files that hold only a Git LFS pointer instead of their content, relative to the tree.
    pub lfs_pointers: Vec<PathBuf>,
    /// The folders that were given a `.git`: the tree and its submodules. Empty if no history was
    /// asked for.
    pub folders_given_dot_git: Vec<PathBuf>,
}

/// Writes the tree of one repository or submodule to disk, and finds its submodules' repositories.
struct TreeExporter<'a> {
    objects: &'a Repository,
    /// The repository's URL, against which relative submodule URLs are resolved.
    url: &'a UserText,
    /// The URL of the repository that is being compared, which may contain this one.
    top_level_url: &'a UserText,
    /// The user's working copy of this repository, whose submodules may already be cloned.
    checkout: Option<&'a Path>,
    /// The user's repository, whose git configuration may hold the credentials for fetching
    /// submodules.
    user_repository: Option<&'a Repository>,
    /// The tags to write into the exported tree's `.git`, or `None` if it gets no `.git`.
    tags: Option<TagTargets>,
    /// The path of the object folder that holds the working tree's snapshot, if one was taken.
    snapshot_objects_path: Option<&'a str>,
    /// How many submodules deep this repository is.
    submodule_depth: usize,
}

impl GitSource {
    /// Writes the tree of `commit` to `target`, which must not exist yet. If `with_history` is set,
    /// the tree also gets a minimal `.git`.
    pub fn export(&self, commit: Oid, target: &Path, with_history: bool) -> Result<ExportedTree> {
        let url = &self.url.clone().unwrap_or(UserText::public(&self.address));
        let snapshot_objects = self.snapshot_objects();
        let exporter = TreeExporter {
            snapshot_objects_path: snapshot_objects.as_deref(),
            objects: &self.all_objects()?,
            url,
            top_level_url: url,
            checkout: self.checkout(),
            user_repository: self.user_repository(),
            tags: with_history.then(|| self.tags()),
            submodule_depth: 0,
        };
        let mut exported = ExportedTree::default();
        exporter
            .export(commit, target, &mut exported)
            .with_context(|| format!("cannot export {commit:.7} to {}", target.display()))?;
        for path in &mut exported.lfs_pointers {
            *path = path.strip_prefix(target).unwrap_or(path).to_owned();
        }
        Ok(exported)
    }
}

impl TreeExporter<'_> {
    fn export(&self, commit: Oid, target: &Path, exported: &mut ExportedTree) -> Result<()> {
        // All files get the same timestamp, so that make never considers a generated file stale.
        let now = SystemTime::now();
        let mut trees = vec![(PathBuf::new(), self.objects.find_commit(commit)?.tree_id())];
        while let Some((folder, tree)) = trees.pop() {
            // The export never follows or replaces an existing path, so a symbolic link in the tree
            // cannot redirect a write outside it.
            std::fs::create_dir(target.join(&folder))?;
            for entry in &self.objects.find_tree(tree)? {
                let name = entry.name_bytes();
                let is_safe =
                    !name.contains(&b'/') && name != b".." && !name.eq_ignore_ascii_case(b".git");
                ensure!(
                    is_safe,
                    "the tree holds the unsafe name `{}`",
                    String::from_utf8_lossy(name)
                );
                let path = folder.join(OsStr::from_bytes(name));
                let destination = target.join(&path);
                match entry.filemode() {
                    0o040000 => trees.push((path, entry.id())),
                    0o160000 => self
                        .export_submodule(commit, &path, entry.id(), &destination, exported)
                        .with_context(|| format!("cannot get the submodule {}", path.display()))?,
                    0o120000 => {
                        let blob = self.objects.find_blob(entry.id())?;
                        let link = Path::new(OsStr::from_bytes(blob.content()));
                        std::os::unix::fs::symlink(self.retarget_link(link, &folder), destination)?
                    }
                    mode => {
                        let blob = self
                            .objects
                            .find_blob(entry.id())
                            .context("a file is missing; is this a partial clone?")?;
                        let file = File::options()
                            .write(true)
                            .create_new(true)
                            .mode(mode as u32 & 0o777)
                            .open(&destination);
                        let mut file =
                            file.with_context(|| format!("cannot write {}", path.display()))?;
                        file.write_all(blob.content())?;
                        file.set_modified(now)?;
                        if is_lfs_pointer(blob.content()) {
                            exported.lfs_pointers.push(destination);
                        }
                    }
                }
            }
        }
        if let Some(tags) = &self.tags {
            GitDescribeHistory::of(self.objects, commit, tags.clone())?
                .write(self.objects, target)?;
            exported.folders_given_dot_git.push(target.to_owned());
        }
        Ok(())
    }

    /// Returns the target to write for a symbolic link in `folder`. An absolute link to a tracked
    /// path in the user's checkout is made relative to the exported tree, because otherwise every
    /// compared revision would see the same file.
    fn retarget_link(&self, link: &Path, folder: &Path) -> PathBuf {
        match self
            .checkout
            .and_then(|checkout| link.strip_prefix(checkout).ok())
        {
            Some(inside) if self.tracks(inside) => Path::new(".")
                .join("../".repeat(folder.components().count()))
                .join(inside),
            _ => link.to_owned(),
        }
    }

    /// Whether `path` exists in the HEAD commit of the user's checkout.
    fn tracks(&self, path: &Path) -> bool {
        let Some(repository) = self.checkout.and_then(|it| Repository::open(it).ok()) else {
            return false;
        };
        let tree = repository.head().and_then(|head| head.peel_to_tree());
        tree.is_ok_and(|tree| tree.get_path(path).is_ok())
    }

    /// Exports the submodule at `path` of the commit `parent`. It is read from the user's checkout
    /// if that has `commit`, and is fetched otherwise.
    fn export_submodule(
        &self,
        parent: Oid,
        path: &Path,
        commit: Oid,
        target: &Path,
        exported: &mut ExportedTree,
    ) -> Result<()> {
        ensure!(
            self.submodule_depth < MAX_SUBMODULE_DEPTH,
            "submodules are nested more than {MAX_SUBMODULE_DEPTH} deep"
        );
        let Some(url) = self.submodule_url(parent, path)? else {
            // Like git, leave an empty folder for a submodule that .gitmodules does not list.
            return Ok(std::fs::create_dir(target)?);
        };
        let checkout = self.checkout.map(|checkout| checkout.join(path));
        let local_clone = checkout
            .as_ref()
            .and_then(|it| Repository::open(it).ok())
            .filter(|it| {
                self.snapshot_objects_path.is_none_or(|objects| {
                    it.odb()
                        .and_then(|database| database.add_disk_alternate(objects))
                        .is_ok()
                })
            })
            .filter(|it| it.find_commit(commit).is_ok());
        let objects = match local_clone {
            Some(repository) => repository,
            None => {
                let has_local_parent = is_on_this_machine(self.url.expose());
                // Without this check, a pull request could get the user's other local repositories
                // copied into a public image.
                ensure!(
                    !is_on_this_machine(url.expose()) || has_local_parent,
                    "{url} is a local path, named by a remote repository"
                );
                let role = RemoteRole::Submodule {
                    top_level: self.top_level_url.clone(),
                    has_local_parent,
                };
                let mut mirror =
                    RemoteMirror::open(GitRemote::new(&url, role, self.user_repository))?;
                if mirror.repository.find_commit(commit).is_err() {
                    let found = super::resolve::find_in_mirror(&mut mirror, &commit.to_string())?;
                    found.with_context(|| {
                        format!("{url} lacks its commit {commit}; was it pushed?")
                    })?;
                }
                mirror.repository
            }
        };
        TreeExporter {
            objects: &objects,
            url: &url,
            top_level_url: self.top_level_url,
            checkout: checkout.as_deref(),
            user_repository: self.user_repository,
            tags: self.tags.as_ref().map(|_| tags_of(&objects)),
            snapshot_objects_path: self.snapshot_objects_path,
            submodule_depth: self.submodule_depth + 1,
        }
        .export(commit, target, exported)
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
