//! Works out how to build a Python project, for `bench init` and for a `call` whose recipe does not say.

use bench_core::regex;
use bench_runner::bundle::python::PROJECT_FILES;
use bench_runner::isolation::likeness;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

/// Returns the likely build commands, the likeliest first, for the project whose files `read` gives. An
/// empty command builds nothing. There are none if the usual build applies.
pub fn commands(read: impl Fn(&str) -> Option<String>, checkout: Option<&Path>) -> Vec<String> {
    // Those on the second line generate a version that the package imports, so it must be installed even
    // if it has nothing to compile. Many projects require setuptools-scm without turning it on.
    let needs_installing = regex!(
        r"(?x) ext[-_]modules | scikit[-_]build | skbuild | maturin | mesonpy | setuptools-rust | rust_extensions
        | tool\.setuptools_scm | (?:import|from)\ setuptools_scm | setuptools[-_]scm\[simple | use_scm_version | hatch-vcs"
    );
    let [project, setup] = ["pyproject.toml", "setup.py"].map(|it| read(it).unwrap_or_default());
    if !needs_installing.is_match(&project) && !needs_installing.is_match(&setup) {
        let is_a_project = PROJECT_FILES.iter().any(|it| read(it).is_some());
        // Sources that the user has not compiled, such as samples, cannot be needed by their command.
        let is_pure = is_a_project && !checkout.is_some_and(has_compiled_code);
        return Vec::from_iter(is_pure.then(String::new));
    }
    let has_uv = || Command::new("uv").arg("--version").output().is_ok();
    let pip = match read("uv.lock").is_some() && has_uv() {
        true => "uv pip",
        false => "pip",
    };
    let mut options = ["", " --no-build-isolation"];
    // An extension of PyTorch has to be compiled against the very PyTorch that it will run with.
    if regex!(r"(?m)^\s*(?:import|from) torch\b").is_match(&setup) {
        options.reverse();
    }
    options
        .map(|it| format!("{pip} install --no-deps{it} -e ."))
        .into()
}

/// Returns whether the checkout holds a compiled program or library. In a Python project without
/// any, a Makefile is assumed to be for tests and linters rather than for building.
fn has_compiled_code(root: &Path) -> bool {
    let is_of_a_tool = |path: &Path| {
        path.join("pyvenv.cfg").exists() || [".pixi", ".git"].iter().any(|it| path.ends_with(it))
    };
    let entries = walkdir::WalkDir::new(root).into_iter();
    let mut entries = entries
        .filter_entry(|it| !is_of_a_tool(it.path()))
        .flatten();
    entries.any(|entry| {
        let is_executable = entry
            .metadata()
            .is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
        regex!(r"\.(?:so|dylib|a|o|ptx|cubin|fatbin|hsaco|spv)$")
            .is_match(&entry.file_name().to_string_lossy())
            || (is_executable && likeness::is_native_code(entry.path()))
    })
}

#[cfg(test)]
mod tests {
    use super::commands;

    #[test]
    fn a_package_is_installed_for_its_version_only_if_that_is_generated() {
        let first = |project: &str| {
            commands(
                |it| (it == "pyproject.toml").then(|| project.to_owned()),
                None,
            )
            .remove(0)
        };
        let requires = "[build-system]\nrequires = ['setuptools-scm']\n";
        assert_eq!(first(requires), "");
        assert_eq!(
            first(&format!("{requires}[tool.setuptools_scm]")),
            "pip install --no-deps -e ."
        );
    }
}
