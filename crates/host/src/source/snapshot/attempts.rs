//! Turns a snapshot of the working tree into a patch that outlives the run, and such a patch back into a
//! commit, so that `attempt/NAME` can be measured again.

use super::{SnapshotStore, commit_working_tree};
use crate::source::discovery::addresses_of_checkout;
use crate::source::remote::git_command;
use crate::source::repository::GitSource;
use anyhow::{Context, Result, bail};
use bench_core::model::secret;
use bench_core::store::attempts;
use bench_core::{refuse, text};
use git2::{Delta, DiffOptions, FileMode, Oid, Patch, Repository};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A new file beyond this size is taken for data, and is left out of the patch.
const MAX_NEW_FILE_BYTES: usize = 1 << 20;
const MAX_EDITED_FILE_BYTES: usize = 32 << 20;
/// This ends the remarks at the top of a patch.
const FIRST_DIFF: &[u8] = b"\n\ndiff --git ";

impl GitSource {
    /// Saves the changes of the snapshot `commit` against its parent.
    pub fn save_attempt(&self, commit: Oid) -> Result<()> {
        let root = self.checkout().context("there is no checkout")?;
        let base = self.all_objects()?.find_commit(commit)?.parent_id(0)?;
        let mut patch = format!("{}{base}\n", attempts::BASE_LINE).into_bytes();
        let mut diffs = Vec::new();
        self.write_changes(
            root,
            Path::new(""),
            [base, commit],
            [&mut patch, &mut diffs],
        )?;
        patch.push(b'\n');
        patch.append(&mut diffs);
        attempts::save_patch(&commit.to_string(), &patch)
    }

    /// Writes the changes in the checkout or submodule at `folder`, and a remark on each that is left out.
    fn write_changes(
        &self,
        root: &Path,
        folder: &Path,
        commits: [Oid; 2],
        [remarks, diffs]: [&mut Vec<u8>; 2],
    ) -> Result<()> {
        let objects = Repository::open(root.join(folder))?;
        let database = objects.odb()?;
        database.add_disk_alternate(&self.snapshot_objects().context("there is no snapshot")?)?;
        let [old, new] = commits.map(|it| objects.find_commit(it)?.tree());
        let mut options = DiffOptions::new();
        let [old_prefix, new_prefix] = ["a", "b"].map(|it| Path::new(it).join(folder));
        options
            .show_binary(true)
            .old_prefix(old_prefix)
            .new_prefix(new_prefix);
        let diff = objects.diff_tree_to_tree(Some(&old?), Some(&new?), Some(&mut options))?;
        for (index, delta) in diff.deltas().enumerate() {
            let files = [delta.old_file(), delta.new_file()];
            let path = folder.join(files[1].path().unwrap_or(Path::new("")));
            let ids = files.each_ref().map(|it| it.id());
            if files.iter().all(|it| it.mode() == FileMode::Commit) {
                self.write_changes(root, &path, ids, [remarks, diffs])?;
                continue;
            }
            let limit = match delta.status() {
                Delta::Added => MAX_NEW_FILE_BYTES,
                _ => MAX_EDITED_FILE_BYTES,
            };
            let is_large = |id: &Oid| database.read_header(*id).is_ok_and(|it| it.0 > limit);
            let quoted = serde_json::Value::from(path.to_string_lossy());
            if ids.iter().any(is_large) {
                writeln!(remarks, "left out for its size: {quoted}")?;
            } else if let Some(mut patch) = Patch::from_diff(&diff, index)? {
                let changes = patch.to_buf()?;
                let is_for_secrets = path.file_name().is_some_and(|it| it == ".env");
                if is_for_secrets || secret::file_holds_a_secret(&text::decode(&changes)) {
                    writeln!(remarks, "left out since it may hold a secret: {quoted}")?;
                } else {
                    diffs.extend(&*changes);
                }
            }
        }
        Ok(())
    }

    /// Returns the commit of the candidate that `attempt/NAME` names, if a saved run has that name.
    pub(in crate::source) fn restore_attempt(&mut self, revision: &str) -> Result<Option<Oid>> {
        let root = self.checkout().map(Path::to_owned);
        let Some((name, root)) = revision.strip_prefix(attempts::PREFIX).zip(root) else {
            return Ok(None);
        };
        let Some((_, record)) = attempts::find(name, &addresses_of_checkout(&root)) else {
            return Ok(None);
        };
        let [_, candidate] = &record.plan().sides.raw[..] else {
            refuse!("`{revision}` compared several candidates, so it names none of them");
        };
        let Some(patch) = attempts::patch_of(&candidate.commit) else {
            return self.resolve(&candidate.commit).map(Some);
        };
        let start = memchr::memmem::find(&patch, FIRST_DIFF).unwrap_or(patch.len());
        let remarks = text::decode(&patch[..start]);
        let mut remarks = remarks.trim_end().lines();
        let base = remarks
            .next()
            .and_then(|it| it.strip_prefix(attempts::BASE_LINE));
        let base = self.resolve(base.context("the saved patch is damaged")?)?;
        let left_out = remarks.filter_map(|it| serde_json::from_str(it.split_once(": ")?.1).ok());
        let left_out: Vec<String> = left_out.collect();

        let objects = self.all_objects()?;
        let store = Repository::open(
            SnapshotStore::get_or_make(&mut self.snapshot_store)?
                .folder
                .path(),
        )?;
        let base = objects.find_commit(base)?;
        let Some(tree) = apply(&store, &objects, base.id(), &patch, (&root, &left_out))? else {
            bail!(
                "`{revision}` cannot be rebuilt, as when it edits a submodule; check out {:.12}, run \
                 `bench report {revision} --format patch | git apply`, and compare the working tree",
                base.id()
            );
        };
        let commit = commit_working_tree(&store, tree, &base)?;
        if !left_out.is_empty() && commit.to_string() != candidate.commit {
            bail!(
                "`{revision}` cannot be rebuilt, because its patch leaves out {}, and your working copy \
                 is no longer as it was then; put that back, or apply `bench report {revision} --format \
                 patch` and compare the working tree",
                text::sanitise_line(&left_out.join(", "))
            );
        }
        Ok(Some(commit))
    }
}

/// Returns the tree that `patch` makes of `base`, unless it does not apply. New objects go to `store`.
/// The files that are `left_out` of the patch are taken from the checkout at `root`.
/// git2's own parser fails on some patches that it has written, as for an empty file.
fn apply(
    store: &Repository,
    objects: &Repository,
    base: Oid,
    patch: &[u8],
    (root, left_out): (&Path, &[String]),
) -> Result<Option<Oid>> {
    let scratch = tempfile::tempdir_in(store.path())?;
    let file = scratch.path().join("patch");
    std::fs::write(&file, patch)?;
    let git = |arguments: &[&str]| {
        let mut git = git_command();
        git.args(arguments)
            .current_dir(scratch.path())
            .env("GIT_DIR", store.path());
        git.env("GIT_INDEX_FILE", scratch.path().join("index"));
        git.env(
            "GIT_ALTERNATE_OBJECT_DIRECTORIES",
            format!("{:?}", objects.commondir().join("objects")),
        );
        let output = git.output().context("cannot run git")?;
        anyhow::Ok(
            output
                .status
                .success()
                .then(|| text::decode(&output.stdout)),
        )
    };
    let has_diffs = memchr::memmem::find(patch, FIRST_DIFF).is_some();
    let has_applied = git(&["read-tree", &base.to_string()])?.is_some()
        && (!has_diffs || git(&["apply", "--cached", "--whitespace=nowarn", "patch"])?.is_some());
    for path in left_out {
        let file = root.join(path);
        let (mode, id) = match file.metadata() {
            Ok(it) if it.mode() & 0o100 != 0 => ("100755", store.blob_path(&file)?),
            Ok(_) => ("100644", store.blob_path(&file)?),
            Err(_) => {
                git(&["rm", "--cached", "--force", "--", path])?;
                continue;
            }
        };
        git(&[
            "update-index",
            "--add",
            "--cacheinfo",
            mode,
            &id.to_string(),
            path,
        ])?;
    }
    let tree = git(&["write-tree"])?.filter(|_| has_applied);
    Ok(tree.and_then(|it| it.trim().parse().ok()))
}
