//! Makes a build call its C, C++ and CUDA compilers through bench's caching wrapper. CMake is given
//! a compiler launcher, and other builds find wrapper scripts first on `PATH`.

use super::objects::{COMPILER_WRAPPER_FLAG, ENTRIES_VARIABLE, WRAPPERS_FOLDER};
use super::related::RelatedBuilds;
use crate::build::referenced_names::NamesInBuildFiles;
use anyhow::Result;
use bench_core::regex;
use bench_runner::launch::process::ProcessCommand;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

const COMPILER_NAMES: [&str; 7] = ["cc", "c++", "gcc", "g++", "clang", "clang++", "nvcc"];
/// The file name of the wrapper script that CMake is given as its compiler launcher.
const CMAKE_LAUNCHER: &str = "launch";
/// The environment variable that gives the compiler wrapper scripts the path of bench's binary.
const BENCH_PATH_VARIABLE: &str = "SIDE_BENCH";

/// Returns the text of a compiler wrapper script. `opening` is shell code that puts the compiler's
/// name before the arguments, and is empty for CMake's launcher, which is given the name.
///
/// A build may record these scripts' paths, so they stay with the side. After the build they only
/// pass the call on to the real compiler.
fn wrapper_script(opening: &str) -> String {
    format!(
        r#"#!/bin/sh
{opening}here=${{0%/*}} rest=:$PATH:
while [ "${{rest#*":$here:"}}" != "$rest" ]; do rest=${{rest%%":$here:"*}}:${{rest#*":$here:"}}; done
rest=${{rest#:}}
PATH=${{rest%:}}
if [ "${{1%/*}}" = "$here" ]; then name=${{1##*/}}; shift; set -- "$name" "$@"; fi
if [ -x "${{{BENCH_PATH_VARIABLE}:-}}" ]; then exec "${BENCH_PATH_VARIABLE}" {COMPILER_WRAPPER_FLAG} "$@"; fi
exec "$@"
"#
    )
}

/// Writes the compiler wrapper scripts into `side_folder`, which is in the store entry `entry`, and
/// sets the environment of the build's `command` so that it uses them.
pub fn install_compiler_wrappers(
    command: &mut ProcessCommand,
    script: &str,
    build_names: &NamesInBuildFiles,
    [entry, side_folder]: [&Path; 2],
    related: &RelatedBuilds,
) -> Result<()> {
    let wrappers = side_folder.join(WRAPPERS_FOLDER);
    let entries = std::env::join_paths(
        [entry]
            .into_iter()
            .chain(related.entries.iter().map(|it| &**it)),
    );
    // Builds paste a compiler's path into commands without quoting it, so go without wrappers if
    // theirs would need quoting.
    if !bench_core::text::is_plain_path(&wrappers) {
        return Ok(());
    }
    let Ok(entries) = entries else {
        return Ok(());
    };
    std::fs::create_dir(&wrappers)?;
    let write_script = |name: &str, text: &str| {
        std::fs::write(wrappers.join(name), text)?;
        std::fs::set_permissions(wrappers.join(name), PermissionsExt::from_mode(0o755))
    };
    write_script(CMAKE_LAUNCHER, &wrapper_script(""))?;
    let mut variables = vec![
        (
            BENCH_PATH_VARIABLE.to_owned(),
            std::env::current_exe()?.into_os_string(),
        ),
        (ENTRIES_VARIABLE.to_owned(), entries),
    ];
    let cmake_variables = ["C", "CXX", "CUDA"].map(|it| format!("CMAKE_{it}_COMPILER_LAUNCHER"));
    // Cargo builds are left alone, because Cargo runs some build scripts again when a variable
    // changes.
    if !regex!(r"\b(cargo|maturin)\b").is_match(script) {
        let unset = cmake_variables
            .into_iter()
            .filter(|it| command.variable(it).is_none());
        variables.extend(unset.map(|name| (name, wrappers.join(CMAKE_LAUNCHER).into())));
    }
    if !regex!(r"\b(cargo|maturin|cmake)\b").is_match(script) {
        let path = Vec::from_iter(std::env::split_paths(
            &command.variable("PATH").unwrap_or_default(),
        ));
        let is_installed = |name: &&str| path.iter().any(|it| it.join(name).is_file());
        for name in COMPILER_NAMES
            .into_iter()
            .filter(is_installed)
            .filter(|name| !build_names.may_look_up_path_of(name))
        {
            write_script(name, &wrapper_script(&format!("set -- {name} \"$@\"\n")))?;
        }
        variables.push((
            "PATH".to_owned(),
            std::env::join_paths([wrappers.clone()].into_iter().chain(path))?,
        ));
    }
    command.environment.extend(
        variables
            .into_iter()
            .map(|(name, value)| (name.into(), Some(value))),
    );
    Ok(())
}
