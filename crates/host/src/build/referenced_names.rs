//! Scans a tree's build files for the names that they mention, to guess before the build which tools
//! it uses. A side is set up for those: with a venv of its own, without a compiler's wrapper, or with
//! a variable that other builds do not get.

use anyhow::Result;
use bench_core::text;
use regex::Regex;
use std::collections::BTreeSet;
use std::path::Path;

const BUILD_FILE_PATTERN: &str = r"(?x) ^ ( (GNUm|M|m)akefile.* | .*\.(mk|mak|inc|cmake) | CMakeLists\.txt
    | CMake\w*Presets\.json | build\.rs | setup\.py | meson\.build | configure | [Jj]ustfile ) $";
/// A regex for the names of files that may be scripts. Such a file is scanned only if the build
/// command, a build file or another scanned script names it.
const SCRIPT_FILE_PATTERN: &str = r"^([^.]+|.*\.(sh|bash|py|pl))$";
const MAX_SCANNED_FILE_BYTES: u64 = 4 << 20;

/// The words that occur in a build's command and files.
pub struct NamesInBuildFiles {
    names: BTreeSet<String>,
    /// The programs whose path the build looks up, as with `which`. `$` stands for a program that
    /// is named by a variable.
    located_programs: BTreeSet<String>,
}

impl NamesInBuildFiles {
    /// Scans the build command `script` and the build files in `tree`.
    pub fn scan(script: &str, tree: &Path) -> Result<NamesInBuildFiles> {
        let regex = |pattern| Regex::new(pattern).expect("valid");
        let (build_file, script_file) = (regex(BUILD_FILE_PATTERN), regex(SCRIPT_FILE_PATTERN));
        let (file_name, word) = (regex(r"[\w.+-]+"), regex(r"\b[A-Za-z_]\w*"));
        let read = |path: &Path| std::fs::read(path).map(|bytes| text::decode(&bytes));

        let mut texts = vec![script.to_owned()];
        let mut scripts = Vec::new();
        for entry in walkdir::WalkDir::new(tree)
            .into_iter()
            .filter_entry(|it| it.file_name() != ".git")
        {
            let entry = entry?;
            if !entry.file_type().is_file() || entry.metadata()?.len() > MAX_SCANNED_FILE_BYTES {
                continue;
            }
            let name = entry.file_name().to_string_lossy().into_owned();
            if build_file.is_match(&name) {
                texts.push(read(entry.path())?);
            } else if script_file.is_match(&name) {
                scripts.push((name, entry.into_path()));
            } else if name.ends_with(".rs") {
                let source = read(entry.path())?;
                let variables = bench_core::regex!(r#"env!\(\s*"\w+"#).find_iter(&source);
                texts.extend(variables.map(|found| found.as_str().to_owned()));
            }
        }
        let mut texts_searched = 0;
        while texts_searched < texts.len() {
            let named = all_matches(&file_name, &texts[texts_searched..]);
            texts_searched = texts.len();
            for (_, path) in scripts.extract_if(.., |(name, _)| named.contains(name)) {
                texts.push(read(&path)?);
            }
        }
        let names = all_matches(&word, &texts);
        let lookup = regex(r#"(?:which|whereis|command -v|type -[pP])[\s("']+(\$|[\w+]+)"#);
        let lookups = texts.iter().flat_map(|text| lookup.captures_iter(text));
        Ok(NamesInBuildFiles {
            located_programs: lookups.map(|found| found[1].to_owned()).collect(),
            names,
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    pub fn may_install_for_python(&self) -> bool {
        let tools = [
            "python", "python3", "pip", "pip3", "uv", "maturin", "poetry", "flit", "pdm",
        ];
        tools.iter().any(|tool| self.names.contains(*tool))
    }

    /// Whether the build may ask where a symbolic link leads, and then never use the link itself.
    pub fn may_resolve_links(&self) -> bool {
        let ways = [
            "realpath",
            "readlink",
            "REALPATH",
            "REAL_PATH",
            "canonicalize",
        ];
        ways.iter().any(|way| self.names.contains(*way))
    }

    /// Whether the build may look up the path of `compiler`. Builds locate a toolkit from its
    /// compiler's path, so they must find the real compiler and not a wrapper.
    pub fn may_look_up_path_of(&self, compiler: &str) -> bool {
        let tools_that_locate_nvcc = [
            "cmake", "cargo", "pip", "pip3", "uv", "setup", "meson", "bazel",
        ];
        let may_look_up_indirectly = self.located_programs.contains("$")
            || tools_that_locate_nvcc
                .iter()
                .any(|it| self.names.contains(*it));
        self.located_programs.contains(compiler) || (compiler == "nvcc" && may_look_up_indirectly)
    }
}

fn all_matches(pattern: &Regex, texts: &[String]) -> BTreeSet<String> {
    let found = texts.iter().flat_map(|text| pattern.find_iter(text));
    found.map(|found| found.as_str().to_owned()).collect()
}
