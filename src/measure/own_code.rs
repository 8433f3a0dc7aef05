//! Which files a launch must not open, since they are another revision's Python code.

use crate::bundle::{other_copies, side_folder};
use crate::launch::process::Command;
use crate::model::SideId;
use crate::readers::Fault;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

/// An editor may open a watched file too, but hardly in so many launches in a row.
pub const ATTEMPTS: usize = 3;

pub struct OwnCode<'a> {
    root: &'a Path,
    other_copies: HashMap<SideId, Vec<PathBuf>>,
    /// These were seen to keep to their own side.
    cleared: HashSet<Command>,
}

impl<'a> OwnCode<'a> {
    pub fn in_bundle(root: &'a Path) -> OwnCode<'a> {
        OwnCode {
            root,
            other_copies: HashMap::new(),
            cleared: HashSet::new(),
        }
    }

    pub async fn files_to_watch(&mut self, side: SideId, command: &Command) -> Vec<PathBuf> {
        if let Entry::Vacant(entry) = self.other_copies.entry(side) {
            entry.insert(other_copies::files(command, &self.root.join(side_folder(side))).await);
        }
        if self.cleared.contains(command) {
            Vec::new()
        } else {
            self.other_copies[&side].clone()
        }
    }

    pub fn clear(&mut self, command: &Command) {
        self.cleared.insert(command.clone());
    }

    /// An import may have compiled the file, and the next would open only the result.
    pub fn list_afresh(&mut self) {
        self.other_copies.clear();
    }
}

pub fn fault(file: &Path) -> Fault {
    Fault::wrong(format!(
        "runs {}, which is not this side's code. Have the recipe's build install the project \
         (`pip install --no-deps .`); start Python without -I or -E; and add to PYTHONPATH \
         rather than replace it",
        file.display()
    ))
}
