//! Checks that a launch imports its own side's Python code, and not another copy of the project
//! such as an installed one. Otherwise two sides could run the same code and appear equally fast.
//! The other copies' files are watched until a command has run once without opening any.

use crate::bundle::{other_copies, side_folder};
use crate::launch::process::ProcessCommand;
use bench_core::model::{LaunchError, SideId};
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

/// How many launches in a row must open another copy of the project before the side fails. An
/// editor may open a watched file too, but hardly that many times in a row.
pub const MAX_ATTEMPTS: usize = 3;

/// Remembers which Python files each side must not open, because they belong to another copy of the
/// project, and which commands have already passed that check.
pub struct PythonImportCheck<'a> {
    bundle_root: &'a Path,
    forbidden_files: HashMap<SideId, Vec<PathBuf>>,
    /// The commands that have run without opening another copy. They are not watched again.
    passed_commands: HashSet<ProcessCommand>,
}

impl<'a> PythonImportCheck<'a> {
    pub fn in_bundle(bundle_root: &'a Path) -> PythonImportCheck<'a> {
        PythonImportCheck {
            bundle_root,
            forbidden_files: HashMap::new(),
            passed_commands: HashSet::new(),
        }
    }

    pub async fn files_to_watch(&mut self, side: SideId, command: &ProcessCommand) -> Vec<PathBuf> {
        if let Entry::Vacant(entry) = self.forbidden_files.entry(side) {
            entry.insert(
                other_copies::files(command, &self.bundle_root.join(side_folder(side))).await,
            );
        }
        if self.passed_commands.contains(command) {
            Vec::new()
        } else {
            self.forbidden_files[&side].clone()
        }
    }

    pub fn mark_passed(&mut self, command: &ProcessCommand) {
        self.passed_commands.insert(command.clone());
    }

    /// Forgets which files to watch, so that the next launch lists them again. An import may have
    /// compiled a source file, and the next import would open only the compiled one.
    pub fn forget_file_lists(&mut self) {
        self.forbidden_files.clear();
    }
}

pub fn foreign_import_error(file: &Path) -> LaunchError {
    LaunchError::wrong_output(format!(
        "runs {}, which is not this side's code. Have the recipe's build install the project \
         (`pip install --no-deps .`); start Python without -I or -E; and add to PYTHONPATH \
         rather than replace it",
        file.display()
    ))
}
