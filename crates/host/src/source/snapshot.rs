//! Snapshots the working tree as the commit that `git add -A` and `git commit` would make. The
//! index and objects go to a temporary folder, so the user's repository is untouched and later
//! edits cannot change the snapshot.
//!
//! This runs the `git` program, because libgit2 has different rules for ignoring files, no filters
//! and no sparse index.

use super::repository::GitSource;
use anyhow::{Context, Result, ensure};
use bench_core::{refuse, text};
use git2::{ObjectType, Oid, Repository};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The revision name that stands for the working tree.
pub const WORKING_TREE: &str = ".";
/// The limit on the total size of the modified and untracked files in a snapshot.
const MAX_SNAPSHOT_BYTES: u64 = 1 << 30;
/// Turns off the git features that would write beside the user's index, start another program, or
/// skip a file while the working tree is snapshotted.
const GIT_CONFIG_OVERRIDES: [&str; 7] = [
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.sparseCheckout=false",
    "core.ignoreStat=false",
    "core.safecrlf=false",
];

/// The files in which the working tree differs from HEAD. Each list is sorted by modification time,
/// oldest first.
#[derive(Default)]
pub struct WorkingTreeChanges {
    pub untracked: Vec<PathBuf>,
    pub edited: Vec<PathBuf>,
}

/// Writes a checkout's working tree, submodules included, as a commit in a temporary repository.
struct SnapshotWriter<'a> {
    /// The temporary bare repository that receives the new objects.
    temporary_repository: &'a Repository,
    /// The root of the user's checkout.
    root: &'a Path,
    /// Returns true for an untracked file that must be left out of the snapshot.
    is_excluded: &'a dyn Fn(&Path) -> bool,
    changes: WorkingTreeChanges,
    /// The total size of the modified and untracked files seen so far.
    changed_bytes: u64,
}

/// Runs `git` in one checkout, with a private copy of its index and a private object folder, so
/// that the checkout is not modified.
struct ScratchGitCommand<'a> {
    folder: &'a Path,
    index: PathBuf,
    objects: PathBuf,
}

impl GitSource {
    /// Returns the commit at the checkout's HEAD, on which the working tree is based.
    pub fn head(&self) -> Result<Oid> {
        let Some(repository) = self.user_repository().filter(|_| self.checkout().is_some()) else {
            refuse!(
                "`.` is the working tree, and {} has none; name a revision",
                self.address
            )
        };
        match repository.head().and_then(|head| head.peel_to_commit()) {
            Ok(commit) => Ok(commit.id()),
            Err(_) => refuse!("this checkout has no commit yet; commit the baseline first"),
        }
    }

    /// Snapshots the working tree as a commit, without the untracked files that `is_excluded`
    /// selects. Returns HEAD itself if nothing has changed. The same changes always give the same
    /// commit id.
    pub fn snapshot(
        &mut self,
        is_excluded: &dyn Fn(&Path) -> bool,
    ) -> Result<(Oid, WorkingTreeChanges)> {
        let folder = tempfile::Builder::new()
            .prefix("bench-snapshot-")
            .tempdir()?;
        let store = Repository::init_bare(folder.path())?;
        let root = self.checkout().context("there is no checkout")?;
        let mut writer = SnapshotWriter {
            temporary_repository: &store,
            root,
            is_excluded,
            changes: WorkingTreeChanges::default(),
            changed_bytes: 0,
        };
        let commit = writer.snapshot_checkout(root)?;
        let mut changes = writer.changes;
        for files in [&mut changes.untracked, &mut changes.edited] {
            files.sort_by_cached_key(|file| {
                root.join(file)
                    .symlink_metadata()
                    .and_then(|it| it.modified())
                    .ok()
            });
        }
        self.snapshot_store = Some(folder);
        Ok((commit, changes))
    }

    /// Returns the path of the object folder that holds the working tree's snapshot, if one was
    /// taken.
    pub(super) fn snapshot_objects(&self) -> Option<String> {
        Some(
            self.snapshot_store
                .as_ref()?
                .path()
                .join("objects")
                .display()
                .to_string(),
        )
    }
}

impl<'a> ScratchGitCommand<'a> {
    fn of(
        repository: &Repository,
        folder: &'a Path,
        store: &Path,
    ) -> Result<ScratchGitCommand<'a>> {
        let user_index = repository.path().join("index");
        let index = store.join(uuid::Uuid::new_v4().to_string());
        if let Ok(modified) = user_index.metadata().and_then(|it| it.modified()) {
            std::fs::copy(user_index, &index)?;
            // git uses the index's timestamp to detect a file that was edited in the same clock
            // tick.
            File::open(&index)?.set_modified(modified)?;
        }
        let objects = store.join("objects");
        let mut alternates = File::options()
            .create(true)
            .append(true)
            .open(objects.join("info/alternates"))?;
        let user_objects = repository.commondir().join("objects");
        alternates.write_all(&[user_objects.as_os_str().as_bytes(), b"\n"].concat())?;
        Ok(ScratchGitCommand {
            folder,
            index,
            objects,
        })
    }

    /// Runs git with the space-separated `arguments`. It writes `input` to git as NUL-terminated
    /// items, and splits the output at each NUL.
    fn run(&self, arguments: &str, input: &[impl AsRef<OsStr>]) -> Result<Vec<PathBuf>> {
        let mut input_file = tempfile::tempfile()?;
        input_file.write_all(
            &Vec::from_iter(
                input
                    .iter()
                    .flat_map(|item| [item.as_ref().as_bytes(), b"\0"]),
            )
            .concat(),
        )?;
        input_file.rewind()?;
        let output = Command::new("git")
            .args(
                GIT_CONFIG_OVERRIDES
                    .iter()
                    .flat_map(|setting| ["-c", setting]),
            )
            .args(arguments.split(' '))
            .current_dir(self.folder)
            .env_remove("GIT_DIR")
            .env_remove("GIT_WORK_TREE")
            .env("GIT_INDEX_FILE", &self.index)
            .env("GIT_OBJECT_DIRECTORY", &self.objects)
            .env("GIT_OPTIONAL_LOCKS", "0")
            .stdin(input_file)
            .output()
            .context("`.` needs the git program; install it, or commit the changes")?;
        ensure!(
            output.status.success(),
            "cannot take the working tree: {}",
            text::sanitise_line(text::decode(&output.stderr).trim())
        );
        let listed = output
            .stdout
            .split(|byte| *byte == 0)
            .filter(|item| !item.is_empty());
        Ok(listed.map(|item| OsStr::from_bytes(item).into()).collect())
    }

    fn run_without_input(&self, arguments: &str) -> Result<Vec<PathBuf>> {
        self.run(arguments, &[""; 0])
    }

    /// Clears the `assume-unchanged` and `skip-worktree` flags in the private index, because git
    /// ignores edits to files that have them. A `skip-worktree` file that is not on disk, as in a
    /// sparse checkout, keeps its flag. Returns the paths of the submodules.
    fn clear_skip_flags(&self) -> Result<Vec<PathBuf>> {
        let (mut flagged, mut submodules) = (Vec::new(), Vec::new());
        for line in self.run_without_input("ls-files -z -v --stage")? {
            let line = line.as_os_str().as_bytes();
            let tab = line
                .iter()
                .position(|byte| *byte == b'\t')
                .context("git lists files in another way")?;
            let path = PathBuf::from(OsStr::from_bytes(&line[tab + 1..]));
            let is_on_disk = || self.folder.join(&path).symlink_metadata().is_ok();
            // A line starts with `h` for `assume-unchanged`, and `S` or `s` for `skip-worktree`.
            if line[0] == b'h' || (line[0].eq_ignore_ascii_case(&b's') && is_on_disk()) {
                flagged.push(path.clone());
            }
            if line[2..].starts_with(b"160000") {
                submodules.push(path);
            }
        }
        if !flagged.is_empty() {
            for flag in ["assume-unchanged", "skip-worktree"] {
                self.run(&format!("update-index --no-{flag} -z --stdin"), &flagged)?;
            }
        }
        Ok(submodules)
    }
}

impl SnapshotWriter<'_> {
    /// Snapshots the checkout or submodule in `folder`. Returns its HEAD if nothing has changed.
    fn snapshot_checkout(&mut self, folder: &Path) -> Result<Oid> {
        let repository = Repository::open(folder)?;
        let git = ScratchGitCommand::of(&repository, folder, self.temporary_repository.path())?;
        let folder_in_root = folder.strip_prefix(self.root)?;
        let submodules = git.clear_skip_flags()?;
        let mut untracked = git.run_without_input("ls-files -z --others --exclude-standard")?;
        untracked.retain(|path| !(self.is_excluded)(&folder_in_root.join(path)));
        for path in untracked.extract_if(.., |path| path.as_os_str().as_bytes().ends_with(b"/")) {
            tracing::warn!(
                "{} is a repository that is no submodule, and takes no part",
                folder_in_root.join(path).display()
            );
        }
        for path in git
            .run_without_input("ls-files -z --modified")?
            .iter()
            .chain(&untracked)
        {
            self.check_size_limit(&folder.join(path))?;
        }
        git.run_without_input("add --update")?;
        let head = repository.head()?.peel_to_commit()?;
        let edited = git.run_without_input(&format!(
            "diff-index -z --cached --name-only --diff-filter=d {}",
            head.id()
        ))?;
        self.changes
            .edited
            .extend(edited.iter().map(|path| folder_in_root.join(path)));
        self.changes
            .untracked
            .extend(untracked.iter().map(|path| folder_in_root.join(path)));
        git.run("update-index --add --replace -z --stdin", &untracked)?;
        for path in submodules {
            if let Some(commit) = self.snapshot_submodule(&folder.join(&path))? {
                let entry = [
                    format!("160000 {commit}\t").as_bytes(),
                    path.as_os_str().as_bytes(),
                ]
                .concat();
                git.run("update-index -z --index-info", &[OsStr::from_bytes(&entry)])?;
            }
        }
        let tree = git.run_without_input("write-tree")?;
        let tree = Oid::from_str(
            tree.first()
                .context("git wrote no tree")?
                .to_string_lossy()
                .trim(),
        )?;
        if tree == head.tree_id() {
            return Ok(head.id());
        }
        let parent = head.id();
        let author = format!("bench <> {} +0000", head.time().seconds());
        let commit_object = format!(
            "tree {tree}\nparent {parent}\nauthor {author}\ncommitter {author}\n\nThe working tree\n"
        );
        Ok(self
            .temporary_repository
            .odb()?
            .write(ObjectType::Commit, commit_object.as_bytes())?)
    }

    /// Adds the size of `file` to the running total, and fails if the snapshot gets too large.
    fn check_size_limit(&mut self, file: &Path) -> Result<()> {
        self.changed_bytes += file.symlink_metadata().map_or(0, |it| it.len());
        if self.changed_bytes > MAX_SNAPSHOT_BYTES {
            refuse!(
                "with {}, the changed and untracked files pass the limit of 1 GiB; ignore the large ones, or list them under `inputs`",
                file.display()
            );
        }
        Ok(())
    }

    /// Snapshots the submodule in `folder`. Returns `None` if it is not checked out.
    fn snapshot_submodule(&mut self, folder: &Path) -> Result<Option<Oid>> {
        if folder.join(".git").exists() {
            return self.snapshot_checkout(folder).map(Some);
        }
        if std::fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
            refuse!(
                "{} holds files, but git takes it for a submodule; run `git rm --cached` on it",
                folder.display()
            );
        }
        Ok(None)
    }
}
