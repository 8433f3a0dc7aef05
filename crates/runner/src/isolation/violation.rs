//! Describes the ways in which a side can fail to keep to its own files. Each message names the file
//! and the fix, and completes a sentence whose subject is the side's build or launch.

use super::zones::Zone;
use crate::bundle::TREE;
use bench_core::model::SideId;
use std::fmt;
use std::path::{Path, PathBuf};

/// A side's use of a file that makes its result doubtful.
#[derive(Debug, Clone, PartialEq)]
pub struct Violation {
    /// The file's real path. For a file of the side's own, it is relative to the side's folder.
    pub path: PathBuf,
    pub kind: ViolationKind,
}

/// What is wrong with the file. Every path in here is relative to the side's folder.
#[derive(Debug, Clone, PartialEq)]
pub enum ViolationKind {
    /// The side tried to write it, and it lies in this zone.
    Written(Zone),
    InOtherSide,
    /// It lies where another stored build was made, whose path a reused object must have held.
    AtOtherBuildSite,
    InCheckout,
    /// It is an installed copy of one of these programs or libraries of the side's.
    Namesake(Vec<PathBuf>),
    /// It is an installed copy of this Python package or module of the side's.
    InstalledPackage(PathBuf),
    /// It is another revision of this file, in which the sides differ.
    CopyOfChangedFile(PathBuf),
    /// It was compiled from the project's sources, and not by the side.
    CompiledElsewhere,
    /// It lies in what may be a cache that was filled before this run. This leads to a redirect where
    /// one is possible, and otherwise to a refusal only if nothing read any changed source.
    MaybeInWarmCache,
    /// This side, or one of an earlier comparison, wrote it in its build.
    MadeByBuild(Option<SideId>),
    /// This side, or one of an earlier comparison, wrote it in a launch.
    MadeByLaunch(Option<SideId>),
    /// Every side writes it in its first launch, but a later launch took it as it was.
    NotRewritten,
    LfsPointer,
}

impl ViolationKind {
    pub fn at(self, path: &Path) -> Violation {
        Violation {
            path: path.to_owned(),
            kind: self,
        }
    }
}

fn in_tree(path: &Path) -> std::path::Display<'_> {
    path.strip_prefix(TREE).unwrap_or(path).display()
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use ViolationKind::*;
        let path = in_tree(&self.path);
        let foreign = format!("uses {path}, which is not this side's code");
        let maker = |side: &Option<SideId>, step: &str| match side {
            Some(side) => format!("{side}'s {step}"),
            None => format!("the {step} of another revision"),
        };
        let keep_inside = "Have it written inside the tree, or under $HOME or $TMPDIR, which each \
                           side has to itself";
        let sentence = match &self.kind {
            Written(Zone::Inputs) => {
                return write!(
                    f,
                    "tries to change {path}, an input that all sides share. Have the command copy \
                     it first, or list it under `overlay`, which gives each side its own"
                );
            }
            Written(Zone::OtherSide) | InOtherSide => {
                return write!(
                    f,
                    "uses {path}, which is another side's. Look for a link or a setting outside \
                     the tree that leads there, and keep it under $HOME, which each side has to itself"
                );
            }
            AtOtherBuildSite => {
                return write!(
                    f,
                    "looks for {path}, which an object from another build led it to. Run `bench \
                     compare` again: this project is now built without reusing objects"
                );
            }
            LfsPointer => {
                return write!(
                    f,
                    "reads {path}, which is a Git LFS pointer without its content. Get that with \
                     `git lfs fetch origin REVISION`, or list the file under `inputs` in the recipe"
                );
            }
            Written(Zone::UserGit | Zone::Checkout(_)) => format!(
                "tries to write {path}, in your checkout. Use a path relative to the side's own tree"
            ),
            Written(_) => format!(
                "tries to write {path}, in your environment, which the sides share. Install with \
                 plain `pip`, `uv pip` or `uv run`, or into a prefix inside the tree or under $HOME"
            ),
            InCheckout => format!(
                "{foreign}: it lies in your checkout. Name it by a path relative to the side's own \
                 tree, and list any data that git lacks under `inputs`"
            ),
            Namesake(own) => format!(
                "{foreign}: the side has its own, {}. Name that one by its path, or uninstall the \
                 other",
                in_tree(&own[0])
            ),
            InstalledPackage(own) => format!(
                "{foreign}: the side has its own, {}. Have the recipe's build install the project \
                 (`pip install --no-deps .`); start Python without -I or -E; and add to PYTHONPATH \
                 rather than replace it",
                in_tree(own)
            ),
            CopyOfChangedFile(own) => format!(
                "{foreign}: it is a copy of {}, in which the sides differ. Use the one in the tree. \
                 If this is data, list it under `inputs`. If it is a cache, keep it under $HOME, \
                 which each side has to itself",
                in_tree(own)
            ),
            CompiledElsewhere => format!(
                "{foreign}: it was built beforehand. Have the recipe's build make it, and name it \
                 by a path relative to the tree. If it is cached, keep the cache under $HOME"
            ),
            MaybeInWarmCache => format!(
                "{foreign}: it lies in a cache that was filled before this run. {keep_inside}"
            ),
            NotRewritten => format!(
                "{foreign}: all sides write it, and this launch took it as it was. {keep_inside}"
            ),
            MadeByBuild(side) => {
                format!(
                    "{foreign}: {} wrote it. {keep_inside}",
                    maker(side, "build")
                )
            }
            MadeByLaunch(side) => {
                format!(
                    "{foreign}: {} wrote it. {keep_inside}",
                    maker(side, "launch")
                )
            }
        };
        write!(
            f,
            "{sentence}. If all sides are meant to share it, list it or its folder under `shared` \
             in the recipe"
        )
    }
}
