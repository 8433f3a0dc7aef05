//! Built revisions in a folder that can be moved: `bundle.json`, and `a/`, `b/`… each with a tree and a home.

#[cfg(feature = "host")]
pub mod build;
mod environment;
#[cfg(feature = "host")]
mod extras;
#[cfg(feature = "host")]
pub mod plan;
#[cfg(feature = "host")]
mod recipe_choice;

use crate::recipe::template::Filler;
use crate::recipe::{Recipe, SideCommands, Vars};
use crate::record::{MAX_SIDES, Side, letter};
use crate::{process, refuse, text};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};

pub const MANIFEST: &str = "bundle.json";
pub const FORMAT: u32 = 1;
pub const DEFAULT_ROOT: &str = "/opt/bench";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub name: String,
    pub repository: String,
    pub recipe_origin: String,
    /// The recipe's text.
    pub recipe: String,
    /// Set when the bundle was made.
    pub vars: Vars,
    /// The variables that a build used, and that a run therefore cannot change.
    pub build_vars: Vec<String>,
    pub sides: Vec<Side>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// The system of a native build, such as `linux/amd64`; empty if nothing was compiled there.
    pub built_on: String,
    /// What `bench compare` needs to make these sides again.
    pub arguments: Vec<String>,
}

pub struct Bundle {
    pub root: PathBuf,
    pub manifest: Manifest,
    pub recipe: Recipe,
}

/// One letter, so that all sides' paths are equally long.
pub fn side_folder(side: usize) -> String {
    letter(side).to_ascii_lowercase().to_string()
}

/// The commands that a recipe has for just this side.
pub fn own_commands<'r>(recipe: &'r Recipe, index: usize, side: &Side) -> Option<&'r SideCommands> {
    [side.revision.clone(), letter(index).to_string(), side_folder(index)].iter().find_map(|key| recipe.side.get(key))
}

impl Bundle {
    pub fn open(root: &Path) -> Result<Bundle> {
        let path = root.join(MANIFEST);
        if !path.is_file() {
            refuse!(
                "{} holds no bundle; make one with `bench prepare A B`, and pass its folder as --root",
                root.display()
            );
        }
        let damaged = || format!("{} is damaged; make the bundle again with `bench prepare`", path.display());
        let json: serde_json::Value = serde_json::from_str(&text::read(&path, 4 << 20)?).with_context(damaged)?;
        if json["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
            refuse!("{} was made by a newer bench; upgrade bench to run it", root.display());
        }
        let manifest: Manifest = serde_json::from_value(json).with_context(damaged)?;
        anyhow::ensure!((2..=MAX_SIDES).contains(&manifest.sides.len()), damaged());
        let recipe = Recipe::parse(&manifest.recipe, &manifest.recipe_origin)?;
        Ok(Bundle { root: root.canonicalize()?, manifest, recipe })
    }

    fn own(&self, side: usize) -> Option<&SideCommands> {
        own_commands(&self.recipe, side, &self.manifest.sides[side])
    }

    pub fn run_template(&self, side: usize) -> &str {
        self.own(side).and_then(|own| own.run.as_deref()).unwrap_or(&self.recipe.run)
    }

    pub fn verify_template(&self, side: usize) -> Option<&str> {
        self.own(side).and_then(|own| own.verify.as_deref()).or(self.recipe.verify.as_deref())
    }

    pub fn command(&self, side: usize, template: &str, values: &Vars) -> Result<process::Command> {
        let folder = self.root.join(side_folder(side));
        let mut command = command_in(&folder.join("tree"), &self.recipe, template, values)?;
        command.environment.splice(0..0, environment::of_side(&folder)?);
        Ok(command)
    }
}

/// One of the recipe's commands, filled in and placed in `tree`.
pub fn command_in(tree: &Path, recipe: &Recipe, template: &str, values: &Vars) -> Result<process::Command> {
    let filler = Filler { recipe, values };
    let words = filler.command(template);
    let folder = match (recipe.run_dir.as_deref(), words.first()) {
        (Some("**"), Some(program)) => folder_holding(tree, program).with_context(|| {
            format!("there is no `{program}` in {}; does the build make it? (--build)", tree.display())
        })?,
        (folder, _) => tree.join(filler.text(folder.unwrap_or_default())),
    };
    let mut environment = vec![("PWD".into(), Some(folder.components().as_path().into()))];
    environment.extend(recipe.env.iter().map(|(name, value)| (name.into(), Some(filler.text(value).into()))));
    let batch_stdout = recipe.workload().is_some();
    Ok(process::Command { words, folder, environment, cpus: Vec::new(), terminal: recipe.terminal, batch_stdout })
}

/// The shallowest one.
fn folder_holding(tree: &Path, program: &str) -> Option<PathBuf> {
    let mut folders = VecDeque::from([tree.to_owned()]);
    while let Some(folder) = folders.pop_front() {
        if folder.join(program).is_file() {
            return Some(folder);
        }
        let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
        let mut inner: Vec<PathBuf> =
            entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()).collect();
        inner.sort();
        folders.extend(inner);
    }
    None
}
