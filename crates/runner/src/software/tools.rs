//! Names the compilers and interpreters among the programs that a side ran, and asks each for its version.

use crate::isolation::{FileUses, likeness};
use anyhow::Result;
use bench_core::{regex, text};
use regex::Regex;
use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};

/// The file in a side's folder that lists the compilers which its build ran.
pub const COMPILERS_FILE: &str = "compilers.json";

/// Saves the compilers that the `build` of the side in the folder `side` has used.
pub fn note_compilers(build: &FileUses, side: &Path) -> Result<()> {
    let names = regex!(
        r"(?:^|-)(gcc|g\+\+|clang|clang\+\+|nvcc|hipcc|rustc|gfortran|icx|icpx|nvc|nvc\+\+)(?:-[\d.]+)?$"
    );
    let json = serde_json::to_vec(&tools_in(build, names))?;
    Ok(std::fs::write(side.join(COMPILERS_FILE), json)?)
}

pub fn compilers_of(side: &Path) -> BTreeSet<String> {
    let json = std::fs::read(side.join(COMPILERS_FILE)).unwrap_or_default();
    serde_json::from_slice(&json).unwrap_or_default()
}

pub fn interpreters_in(launch: &FileUses) -> BTreeSet<String> {
    tools_in(launch, regex!(r"^(python|pypy|node|ruby|julia)[\d.]*t?$"))
}

/// Returns each program outside the side whose name matches `names`, as in `gcc 13.2.0`.
fn tools_in(uses: &FileUses, names: &Regex) -> BTreeSet<String> {
    let used = uses.outside().filter(|it| it.was_read() && !it.was_written);
    let described = used.filter_map(|file| {
        let name = &names.captures(file.path.file_name()?.to_str()?)?[1];
        // A compiler for C++ is the one for C under another name.
        let family = if name == "g++" {
            "gcc"
        } else {
            name.trim_end_matches('+')
        };
        let version = likeness::is_native_code(&file.path).then(|| version_of(&file.path))??;
        Some(format!("{family} {version}"))
    });
    described.collect()
}

fn version_of(program: &Path) -> Option<String> {
    let mut command = Command::new(program);
    command.arg("--version").env_clear().stdin(Stdio::null());
    command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|it| ("LD_LIBRARY_PATH", it)));
    version_in(&text::decode(&command.output().ok()?.stdout))
}

/// Brackets hold the version of the distribution's package, or of the tool that built the compiler.
fn version_in(printed: &str) -> Option<String> {
    let printed = regex!(r"\([^)]*\)").replace_all(printed, "");
    Some(
        regex!(r"\d+\.\d+\.\d+(?:-?(?:nightly|beta|a|b|rc)[.\d]*)?")
            .find(&printed)?
            .as_str()
            .to_owned(),
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_version_is_the_tools_own() {
        for (printed, version) in [
            (
                "x86_64-linux-gnu-gcc-12 (crosstool-NG 1.24.0) 12.2.0",
                "12.2.0",
            ),
            (
                "nvcc: NVIDIA (R)\nCuda compilation tools, release 12.9, V12.9.86",
                "12.9.86",
            ),
            ("rustc 1.91.0-nightly (abc 2025-08-01)", "1.91.0-nightly"),
            ("Python 3.13.0rc1", "3.13.0rc1"),
        ] {
            assert_eq!(super::version_in(printed).unwrap(), version);
        }
    }
}
