//! The environment variables that a tree's own build files name, such as a Makefile's `$(ARCH)`.

use crate::text;
use anyhow::Result;
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const BUILD_FILE: &str = r"(?x) ^ ( (GNUm|M|m)akefile.* | .*\.(mk|mak|cmake) | CMakeLists\.txt
    | CMake\w*Presets\.json | build\.rs | setup\.py | meson\.build | configure | [Jj]ustfile ) $";
/// Counts only if the build's command, a build file or another such script names it.
const SCRIPT: &str = r"^([^.]+|.*\.(sh|bash|py|pl))$";
const LARGEST_READ: u64 = 4 << 20;

/// Names, and a digest of the values that they had.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Consulted {
    names: BTreeSet<String>,
    values: Option<String>,
    /// The programs whose place is looked up, with `$` for one that a variable names.
    #[serde(skip)]
    sought: BTreeSet<String>,
}

impl Consulted {
    /// Any word may be a variable's name: one too many costs a build at worst.
    pub fn by(script: &str, tree: &Path) -> Result<Consulted> {
        let regex = |pattern| Regex::new(pattern).expect("valid");
        let (build_file, is_script) = (regex(BUILD_FILE), regex(SCRIPT));
        let (file_name, word) = (regex(r"[\w.+-]+"), regex(r"\b[A-Za-z_]\w*"));
        let rust_macro = regex(r#"env!\(\s*"\w+"#);
        let read = |path: &Path| std::fs::read(path).map(|bytes| text::decode(&bytes));

        let mut texts = vec![script.to_owned()];
        let mut scripts = Vec::new();
        for entry in walkdir::WalkDir::new(tree)
            .into_iter()
            .filter_entry(|it| it.file_name() != ".git")
        {
            let entry = entry?;
            if !entry.file_type().is_file() || entry.metadata()?.len() > LARGEST_READ {
                continue;
            }
            let name = entry.file_name().to_string_lossy().into_owned();
            if build_file.is_match(&name) {
                texts.push(read(entry.path())?);
            } else if is_script.is_match(&name) {
                scripts.push((name, entry.into_path()));
            } else if name.ends_with(".rs") {
                let source = read(entry.path())?;
                texts.extend(
                    rust_macro
                        .find_iter(&source)
                        .map(|found| found.as_str().to_owned()),
                );
            }
        }
        let mut searched = 0;
        while searched < texts.len() {
            let named = matches(&file_name, &texts[searched..]);
            searched = texts.len();
            for (_, path) in scripts.extract_if(.., |(name, _)| named.contains(name)) {
                texts.push(read(&path)?);
            }
        }
        let names = matches(&word, &texts);
        let lookup = regex(r#"(?:which|whereis|command -v|type -[pP])[\s("']+(\$|[\w+]+)"#);
        let sought = texts.iter().flat_map(|text| lookup.captures_iter(text));
        Ok(Consulted {
            sought: sought.map(|found| found[1].to_owned()).collect(),
            values: values_of(&names),
            names,
        })
    }

    pub fn may_install_for_python(&self) -> bool {
        let tools = [
            "python", "python3", "pip", "pip3", "uv", "maturin", "poetry", "flit", "pdm",
        ];
        tools.iter().any(|tool| self.names.contains(*tool))
    }

    /// Builds find a toolkit by where its compiler is, and so must meet the real one.
    pub fn may_ask_for_the_place_of(&self, compiler: &str) -> bool {
        let tools_that_do = [
            "cmake", "cargo", "pip", "pip3", "uv", "setup", "meson", "bazel",
        ];
        let is_hidden =
            self.sought.contains("$") || tools_that_do.iter().any(|it| self.names.contains(*it));
        self.sought.contains(compiler) || (compiler == "nvcc" && is_hidden)
    }

    pub fn is_unchanged(&self) -> bool {
        values_of(&self.names) == self.values
    }
}

fn matches(pattern: &Regex, texts: &[String]) -> BTreeSet<String> {
    let found = texts.iter().flat_map(|text| pattern.find_iter(text));
    found.map(|found| found.as_str().to_owned()).collect()
}

/// The shell sets the first four, and we the others.
pub fn never_reaches_a_build(name: &str) -> bool {
    ["_", "SHLVL", "PWD", "OLDPWD", "HOME", "TMPDIR"].contains(&name) || name.starts_with("BENCH_")
}

/// `None` if none of them is set.
fn values_of(names: &BTreeSet<String>) -> Option<String> {
    let is_named = |name: &str| names.contains(name) && !never_reaches_a_build(name);
    let set: BTreeMap<_, _> = std::env::vars_os()
        .filter(|(name, _)| name.to_str().is_some_and(is_named))
        .collect();
    (!set.is_empty()).then(|| text::digest(format!("{set:?}")))
}
