//! What a bundle holds.

use super::finding::Finding;
use super::ids::{PerSide, SideId};
use super::plan::Side;
use super::secret::HIDDEN;
use super::vars::Vars;

#[derive(Debug, Clone, Default)]
pub struct Manifest {
    pub name: String,
    pub repository: String,
    pub recipe_origin: String,
    /// The recipe's text.
    pub recipe: String,
    /// Set when the bundle was made.
    pub vars: Vars,
    /// The variables that a build used, and that a run therefore cannot change.
    pub build_vars: Vec<String>,
    pub sides: PerSide<Side>,
    /// Files of the working tree that a side holds, and git does not track.
    pub untracked: Vec<String>,
    pub notes: Vec<Finding>,
    pub warnings: Vec<Finding>,
    /// The system of a native build, such as `linux/amd64`; empty if nothing was compiled there.
    pub built_on: String,
    /// What `bench compare` needs to make these sides again, as it may be shown.
    pub arguments: Vec<String>,
}

impl Manifest {
    /// For an image. No pattern finds every token that `--build` may hold.
    pub fn without_given_build(mut self) -> Manifest {
        let mut words = self
            .arguments
            .iter_mut()
            .skip_while(|word| *word != "--build");
        if let Some(command) = words.nth(1) {
            *command = HIDDEN.to_owned();
            for build in self.sides.iter_mut().filter_map(|side| side.build.as_mut()) {
                *build = HIDDEN.to_owned();
            }
        }
        self
    }
    /// The variables that the user chose for one launch: the bundle's, the run's, the side's, then
    /// the cell's.
    pub fn given(&self, of_run: &Vars, side: SideId, of_cell: &Vars) -> Vars {
        self.vars
            .clone()
            .with(of_run)
            .with(&self.sides[side].variant)
            .with(of_cell)
    }
}
