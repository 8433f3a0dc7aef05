//! Has a build call its C, C++ and CUDA compilers through [`super::objects`].

use super::kin::Kin;
use super::objects::{ENTRIES, FOLDER, VERB};
use crate::build::consulted::Consulted;
use crate::launch::process::Command;
use crate::regex;
use anyhow::Result;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

const NAMES: [&str; 7] = ["cc", "c++", "gcc", "g++", "clang", "clang++", "nvcc"];
const LAUNCHER: &str = "launch";
const BENCH: &str = "SIDE_BENCH";

/// A build may note these scripts' paths, so they stay with the side. Later they only pass the call on.
/// The `opening` puts a shim's compiler before its arguments; CMake does that itself.
fn script_with(opening: &str) -> String {
    format!(
        r#"#!/bin/sh
{opening}here=${{0%/*}} rest=:$PATH:
while [ "${{rest#*":$here:"}}" != "$rest" ]; do rest=${{rest%%":$here:"*}}:${{rest#*":$here:"}}; done
rest=${{rest#:}}
PATH=${{rest%:}}
if [ "${{1%/*}}" = "$here" ]; then name=${{1##*/}}; shift; set -- "$name" "$@"; fi
if [ -x "${{{BENCH}:-}}" ]; then exec "${BENCH}" {VERB} "$@"; fi
exec "$@"
"#
    )
}

/// `side` is in `entry`.
pub fn intercept(
    command: &mut Command,
    script: &str,
    consulted: &Consulted,
    [entry, side]: [&Path; 2],
    kin: &Kin,
) -> Result<()> {
    let folder = side.join(FOLDER);
    let entries = std::env::join_paths(
        [entry]
            .into_iter()
            .chain(kin.entries.iter().map(|it| &**it)),
    );
    // Builds paste a compiler's path into commands without quoting it.
    let (Ok(entries), true) = (entries, crate::text::is_plain_path(&folder)) else {
        return Ok(());
    };
    std::fs::create_dir(&folder)?;
    let place = |name: &str, text: &str| {
        std::fs::write(folder.join(name), text)?;
        std::fs::set_permissions(folder.join(name), PermissionsExt::from_mode(0o755))
    };
    place(LAUNCHER, &script_with(""))?;
    let mut changes = vec![
        (BENCH.to_owned(), std::env::current_exe()?.into_os_string()),
        (ENTRIES.to_owned(), entries),
    ];
    let of_cmake = ["C", "CXX", "CUDA"].map(|it| format!("CMAKE_{it}_COMPILER_LAUNCHER"));
    // Cargo runs some build scripts again when a variable changes.
    if !regex!(r"\b(cargo|maturin)\b").is_match(script) {
        let unset = of_cmake
            .into_iter()
            .filter(|it| command.variable(it).is_none());
        changes.extend(unset.map(|name| (name, folder.join(LAUNCHER).into())));
    }
    if !regex!(r"\b(cargo|maturin|cmake)\b").is_match(script) {
        let path = Vec::from_iter(std::env::split_paths(
            &command.variable("PATH").unwrap_or_default(),
        ));
        let is_installed = |name: &&str| path.iter().any(|it| it.join(name).is_file());
        for name in NAMES
            .into_iter()
            .filter(is_installed)
            .filter(|name| !consulted.may_ask_for_the_place_of(name))
        {
            place(name, &script_with(&format!("set -- {name} \"$@\"\n")))?;
        }
        changes.push((
            "PATH".to_owned(),
            std::env::join_paths([folder.clone()].into_iter().chain(path))?,
        ));
    }
    command.environment.extend(
        changes
            .into_iter()
            .map(|(name, value)| (name.into(), Some(value))),
    );
    Ok(())
}
