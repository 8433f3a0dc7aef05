//! Turns one of a recipe's command templates into a `ProcessCommand` that is ready to start. It
//! fills in the variables, and chooses the working folder and environment that the recipe asks for.

use super::process::ProcessCommand;
use crate::bundle::python::SidePhase;
use crate::bundle::withheld;
use anyhow::{Context, Result};
use bench_core::model::Vars;
use bench_read::readers::Workload;
use bench_read::recipe::RunFolder;
use bench_read::recipe::template::TemplateFiller;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};

/// Fills in `template` with `values` and `seed`, and returns a command that runs inside the source
/// folder `tree`.
pub fn resolve_command(
    tree: &Path,
    workload: &Workload,
    template: &str,
    values: &Vars,
    seed: u32,
) -> Result<ProcessCommand> {
    let run = &workload.recipe.run;
    let filler = TemplateFiller::exposing_secrets(&workload.recipe.vars, values).with_seed(seed);
    let argv = filler.fill_command(template);
    let folder = match &run.folder {
        RunFolder::InTree(folder) => tree.join(filler.fill_text(folder)),
        RunFolder::ContainingProgram => {
            let program = argv.first().context("the command is empty")?;
            find_folder_containing(tree, program).with_context(|| {
                let tree = tree.display();
                format!("there is no `{program}` in {tree}; does the build make it? (--build)")
            })?
        }
    };
    let mut environment = withheld::removals(&workload.recipe, SidePhase::Run);
    environment.push(("PWD".into(), Some(folder.components().as_path().into())));
    for (name, value) in &run.env {
        environment.push((name.into(), Some(filler.fill_text(value).into())));
    }
    Ok(ProcessCommand {
        argv,
        folder,
        environment,
        cpus: Vec::new(),
        terminal: run.terminal,
        skips_redrawn_lines: run.skips_redrawn_lines,
        reads_stdout_in_batches: workload.reader_kind.may_batch_stdout(),
    })
}

/// Returns the shallowest folder under `tree` that contains the file `program`.
fn find_folder_containing(tree: &Path, program: &str) -> Option<PathBuf> {
    let mut folders = VecDeque::from([tree.to_owned()]);
    while let Some(folder) = folders.pop_front() {
        if folder.join(program).is_file() {
            return Some(folder);
        }
        let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
        let subfolders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let mut subfolders: Vec<PathBuf> = subfolders.map(|entry| entry.path()).collect();
        subfolders.sort();
        folders.extend(subfolders);
    }
    None
}
