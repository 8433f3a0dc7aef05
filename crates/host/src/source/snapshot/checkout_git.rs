//! Asks the `git` program about a checkout, where git2 would answer differently or not at all:
//! which files are ignored, which are converted, and what a split or sparse index holds.
//!
//! git works on a private copy of the index. No command here stores an object in the user's
//! repository, fetches one, or runs a clean filter or git-lfs, since all of those write there.

use crate::source::tree_leaves::GitTreeLeaf;
use anyhow::{Context, Result, ensure};
use bench_core::text;
use git2::{Index, ObjectType, Oid, Repository};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use tempfile::TempDir;

/// Turns off the git features that would write beside the user's index, start another program, or
/// skip a file.
const GIT_CONFIG_OVERRIDES: [&str; 5] = [
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.fsmonitor=",
    "core.hooksPath=/dev/null",
    "core.sparseCheckout=false",
];

/// A conversion that the attributes select for a file, other than one of its line endings.
#[derive(PartialEq)]
pub enum Conversion {
    Lfs,
    /// Another filter, `ident` or `working-tree-encoding`.
    Other,
}

/// Runs `git` in one checkout, without modifying it.
pub struct CheckoutGit<'a> {
    folder: &'a Path,
    /// A private bare repository, which holds the copy of the index.
    scratch: TempDir,
    pub index: Index,
    /// When the user's index was last written.
    pub index_time: SystemTime,
}

impl<'a> CheckoutGit<'a> {
    /// Copies the index of `repository`, whose checkout is `folder`, into `temporary`.
    pub fn open(
        repository: &Repository,
        folder: &'a Path,
        temporary: &Path,
    ) -> Result<CheckoutGit<'a>> {
        let mut git = CheckoutGit {
            folder,
            scratch: tempfile::tempdir_in(temporary)?,
            index: Index::new()?,
            index_time: SystemTime::UNIX_EPOCH,
        };
        let user_index = repository.path().join("index");
        if let Ok(modified) = user_index.metadata().and_then(|it| it.modified()) {
            git.index_time = modified;
            std::fs::copy(user_index, git.index_file())?;
            // git uses the index's timestamp to detect a file that was edited in the same tick.
            std::fs::File::open(git.index_file())?.set_modified(modified)?;
            git.index = Index::open(&git.index_file()).or_else(|_| git.expand_index(repository))?;
        }
        Ok(git)
    }

    fn index_file(&self) -> PathBuf {
        self.scratch.path().join("index")
    }

    /// Rewrites the copy of a split or sparse index as a plain one. git updates the timestamps of
    /// the shared index and the trees that it uses for this, so it is given copies of those too.
    fn expand_index(&self, repository: &Repository) -> Result<Index> {
        let scratch = Repository::init_bare(self.scratch.path())?;
        // Writing an index makes git read the newest files, which it must do without their filters.
        std::fs::write(scratch.path().join("info/attributes"), "* -filter\n")?;
        let mut is_split = false;
        for entry in std::fs::read_dir(repository.path())? {
            let entry = entry?;
            if entry.file_name().as_bytes().starts_with(b"sharedindex.") {
                std::fs::copy(entry.path(), scratch.path().join(entry.file_name()))?;
                is_split = true;
            }
        }
        if !is_split || repository.config()?.get_bool("index.sparse") == Ok(true) {
            let mut trees = self.sparse_folders()?;
            while let Some(id) = trees.pop() {
                (scratch.odb()?).write(ObjectType::Tree, repository.odb()?.read(id)?.data())?;
                let tree = repository.find_tree(id)?;
                let inner = tree.iter().filter(|it| it.kind() == Some(ObjectType::Tree));
                trees.extend(inner.map(|it| it.id()));
            }
        }
        let mut command = self.command("update-index --no-split-index --force-write-index");
        command
            .env("GIT_DIR", scratch.path())
            .env("GIT_WORK_TREE", self.folder);
        run(command, [])?;
        Ok(Index::open(&self.index_file())?)
    }

    /// Returns the trees that a sparse index lists in place of their files.
    fn sparse_folders(&self) -> Result<Vec<Oid>> {
        let command = self.command(
            "-c core.sparseCheckout=true -c sparse.expectFilesOutsideOfPatterns=true \
             ls-files -z --stage --sparse",
        );
        let tree_in = |line: &PathBuf| {
            let line = line.to_string_lossy();
            line.strip_prefix("040000 ")?
                .split(' ')
                .next()?
                .parse()
                .ok()
        };
        Ok(run(command, [])?.iter().filter_map(tree_in).collect())
    }

    /// Lists the files that are neither tracked nor ignored. A nested repository ends in a slash.
    pub fn untracked_files(&self) -> Result<Vec<PathBuf>> {
        run(self.command("ls-files -z --others --exclude-standard"), [])
    }

    /// Returns the conversion of each of `paths` that has one.
    pub fn conversions<'p>(
        &self,
        paths: impl Iterator<Item = &'p Path>,
    ) -> Result<HashMap<PathBuf, Conversion>> {
        let command = self.command("check-attr -z --stdin filter ident working-tree-encoding");
        let mut conversions = HashMap::new();
        for [path, attribute, value] in run(command, paths)?.as_chunks().0 {
            let conversion = match (attribute.to_str(), value.to_str()) {
                (_, Some("unspecified" | "unset")) => continue,
                (Some("filter"), Some("lfs")) => Conversion::Lfs,
                _ => Conversion::Other,
            };
            conversions.entry(path.clone()).or_insert(conversion);
        }
        Ok(conversions)
    }

    /// Writes `files` to a new temporary folder as a checkout would, with their smudge filters. A
    /// file that git fails to convert is missing from it.
    pub fn check_out<'f>(&self, files: impl Iterator<Item = &'f GitTreeLeaf>) -> Result<TempDir> {
        let target = tempfile::tempdir_in(self.scratch.path())?;
        let index_file = self.scratch.path().join("index-to-check-out");
        let mut index = Index::open(&index_file)?;
        for file in files {
            index.add(&file.index_entry())?;
        }
        if !index.is_empty() {
            index.write()?;
            let mut command = self.command("checkout-index --all --prefix");
            command
                .arg(target.path().join(""))
                .env("GIT_INDEX_FILE", index_file);
            if let Err(error) = run(command, []) {
                tracing::debug!("{error:#}");
            }
        }
        Ok(target)
    }

    /// Returns a git command with the space-separated `arguments`.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new("git");
        command
            .args(GIT_CONFIG_OVERRIDES.iter().flat_map(|it| ["-c", it]))
            .args(arguments.split(' '))
            .current_dir(self.folder)
            .env_remove("GIT_DIR")
            .env_remove("GIT_COMMON_DIR")
            .env_remove("GIT_OBJECT_DIRECTORY")
            .env_remove("GIT_WORK_TREE")
            .env("GIT_INDEX_FILE", self.index_file())
            .env("GIT_OPTIONAL_LOCKS", "0")
            // A partial clone must not fetch what it lacks. Older gits know only the second way.
            .env("GIT_NO_LAZY_FETCH", "1")
            .env("GIT_ALLOW_PROTOCOL", "none");
        command
    }
}

/// Runs git with `input` as NUL-terminated items, and returns the items of its output.
fn run<'p>(mut git: Command, input: impl IntoIterator<Item = &'p Path>) -> Result<Vec<PathBuf>> {
    let items = input
        .into_iter()
        .flat_map(|it| [it.as_os_str().as_bytes(), b"\0"]);
    let mut input_file = tempfile::tempfile()?;
    input_file.write_all(&Vec::from_iter(items).concat())?;
    input_file.rewind()?;
    let output = (git.stdin(input_file).output())
        .context("`.` needs the git program; install it, or commit the changes")?;
    ensure!(
        output.status.success(),
        "cannot take the working tree: {}",
        text::sanitise_line(text::decode(&output.stderr).trim())
    );
    let mut items = output.stdout.split(|byte| *byte == 0);
    // Nothing follows the last item's terminator.
    items.next_back();
    Ok(items.map(|item| OsStr::from_bytes(item).into()).collect())
}
