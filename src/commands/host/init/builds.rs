//! Works out how to build what the user's command needs, and no more. It goes by the command and by
//! what the user's own build has left in the checkout.

use super::environment::{self, EnvironmentLauncher};
use bench_core::{folders, regex, text};
use bench_host::build::{DEFAULT_BUILD_COMMANDS, python_build};
use bench_read::infer::draft_metric::toml_string;
use bench_read::recipe::template;
use bench_runner::isolation::likeness;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// One way to build a side.
pub struct DraftBuild {
    /// The command, or `None` for the usual one.
    command: Option<String>,
    folder: PathBuf,
}

impl DraftBuild {
    fn new(command: impl Into<String>, folder: &Path) -> DraftBuild {
        DraftBuild {
            command: Some(command.into()),
            folder: folder.to_owned(),
        }
    }

    pub fn installs_the_project(&self) -> bool {
        (self.command.as_ref()).is_some_and(|it| regex!(r"pip install|uv'? sync").is_match(it))
    }

    /// Returns this build as it runs inside the environment of `launcher`.
    pub fn inside(self, launcher: &EnvironmentLauncher, root: &Path) -> DraftBuild {
        let usual = || usual_build(&self.folder);
        let command = launcher.build_command(self.command.as_deref().or_else(usual), root);
        DraftBuild {
            command: command.or(self.command),
            ..self
        }
    }

    pub fn description(&self) -> String {
        match self
            .command
            .as_deref()
            .or_else(|| usual_build(&self.folder))
        {
            None | Some("") => "with no build".to_owned(),
            Some(command) => format!("built by `{command}`"),
        }
    }

    /// Returns the recipe's lines, for the checkout at `root`.
    pub fn recipe_lines(&self, root: &Path) -> Vec<String> {
        let folder = self.folder.strip_prefix(root).ok().and_then(Path::to_str);
        let folder = folder.filter(|it| !it.is_empty());
        let build = match self.command.as_deref() {
            None => format!(
                "# build = {}  # by default, bench builds a Makefile, Cargo.toml or CMakeLists.txt",
                toml_string(usual_build(&self.folder).unwrap_or("make"))
            ),
            Some("") => "build = \"\"  # the command works in each side's tree as it is".into(),
            Some(command) => format!("build = {}", toml_string(&template::escape(command))),
        };
        let folder = folder.map(|it| format!("build_dir = {}", toml_string(it)));
        folder.into_iter().chain([build]).collect()
    }
}

fn usual_build(folder: &Path) -> Option<&'static str> {
    let mut defaults = DEFAULT_BUILD_COMMANDS.iter();
    Some(defaults.find(|(file, _)| folder.join(file).exists())?.1)
}

/// Returns the ways to build for `command`, which the user ran in `folder`, the likeliest first.
pub fn likely_builds(command: &[String], folder: &Path, root: &Path) -> Vec<DraftBuild> {
    let is_built = |it: &PathBuf| it.starts_with(root) && likeness::is_native_code(it);
    let files = command
        .iter()
        .filter_map(|it| folder.join(it).canonicalize().ok());
    let programs = Vec::from_iter(files.filter(is_built));
    let mut builds = Vec::from_iter(cargo_command(command, folder));
    if let [program] = &programs[..] {
        builds.extend(cargo_target(program, root));
        builds.extend(cmake_target(program, root).or_else(|| make_target(program, root)));
    }
    let for_python = python_builds(command, root);
    // A package that is not installed may still run, on a slow fallback for its compiled parts.
    if !for_python.is_empty() {
        builds.extend(for_python);
        return builds;
    }
    let builds_here = usual_build(folder).is_some();
    builds.push(DraftBuild {
        command: None,
        folder: if builds_here { folder } else { root }.to_owned(),
    });
    if command.first().is_some_and(|it| it == "make") {
        builds.push(DraftBuild::new("", root));
    }
    builds
}

/// Returns the build for `cargo bench` or `cargo run`, with the same options.
fn cargo_command(command: &[String], folder: &Path) -> Option<DraftBuild> {
    let mut words = Vec::from_iter(
        command
            .iter()
            .map(String::as_str)
            .take_while(|it| *it != "--"),
    );
    let program = words
        .iter()
        .position(|it| *it != "env" && !it.contains('='))?;
    let is_a_word = |it: &&str| !it.starts_with(['+', '-']);
    let at = program + 1 + words[program + 1..].iter().position(is_a_word)?;
    match (Path::new(words[program]).ends_with("cargo"), words[at]) {
        (true, "bench" | "test") => words.push("--no-run"),
        (true, "run") => words[at] = "build",
        _ => return None,
    }
    Some(DraftBuild::new(text::shell_words(words), folder))
}

fn cargo_target(program: &Path, root: &Path) -> Option<DraftBuild> {
    let in_target = regex!(r"^(.*)/target/(\w[\w-]*)/(examples/)?([\w-]+)$");
    let found = in_target.captures(program.to_str()?)?;
    let package = Path::new(&found[1]);
    let profile = match &found[2] {
        "debug" => String::new(),
        "release" => " --release".to_owned(),
        other => format!(" --profile {other}"),
    };
    let kind = if found.get(3).is_some() {
        "example"
    } else {
        "bin"
    };
    let build = format!("cargo build{profile} --{kind} {}", &found[4]);
    (package.starts_with(root) && package.join("Cargo.toml").exists())
        .then(|| DraftBuild::new(build, package))
}

fn make_target(program: &Path, root: &Path) -> Option<DraftBuild> {
    let mut folders = program
        .ancestors()
        .skip(1)
        .take_while(|it| it.starts_with(root));
    folders.find_map(|folder| {
        let target = program.strip_prefix(folder).ok()?.to_str()?;
        let names = ["GNUmakefile", "Makefile", "makefile"];
        names.iter().find(|it| folder.join(it).exists())?;
        // Without its built-in rules, make has nothing to do for a file that the makefile does not know.
        let mut make = Command::new("make");
        make.args(["--dry-run", "--no-builtin-rules", "--", target]);
        let output = (make
            .current_dir(folder)
            .env("LC_ALL", "C")
            .stdin(Stdio::null()))
        .output()
        .ok()?;
        let knows_it =
            output.status.success() && !text::decode(&output.stdout).contains("Nothing to be done");
        knows_it.then(|| DraftBuild::new(text::shell_words(["make", target]), folder))
    })
}

/// Returns the entries of a CMake cache, each with its type and value.
fn cmake_cache(folder: &Path) -> Option<BTreeMap<String, (String, String)>> {
    let cache = text::decode(&std::fs::read(folder.join("CMakeCache.txt")).ok()?);
    let entries = regex!(r"(?m)^(\w+):(\w+)=(.*)$").captures_iter(&cache);
    Some(
        entries
            .map(|it| (it[1].to_owned(), (it[2].to_owned(), it[3].to_owned())))
            .collect(),
    )
}

/// Returns the `-D` options that the user must have given, by holding their `cache` to that of a
/// configuration with none. If that fails, all the project's switches count.
fn cmake_options(cache: &BTreeMap<String, (String, String)>, source: &Path) -> Option<Vec<String>> {
    let scratch = folders::private_scratch("bench-cmake-").ok()?;
    let mut cmake = Command::new("cmake");
    cmake.arg("-S").arg(source).arg("-B").arg(scratch.path());
    cmake.stdin(Stdio::null()).output().ok()?;
    let defaults = cmake_cache(scratch.path()).unwrap_or_default();
    let is_set_by_the_user = |(name, (kind, value)): &(&String, &(String, String))| {
        let is_an_option = ["BOOL", "STRING", "UNINITIALIZED"].contains(&kind.as_str())
            || regex!(r"^CMAKE_\w+_COMPILER$").is_match(name);
        is_an_option
            && match defaults.get(*name) {
                Some((_, default)) => default != value,
                None => kind == "UNINITIALIZED" || (kind == "BOOL" && !name.starts_with("CMAKE_")),
            }
    };
    let options = cache.iter().filter(is_set_by_the_user);
    Some(
        options
            .map(|(name, (_, value))| format!("-D{name}={value}"))
            .collect(),
    )
}

fn cmake_target(program: &Path, root: &Path) -> Option<DraftBuild> {
    let mut folders = program.ancestors().take_while(|it| it.starts_with(root));
    let (folder, cache) = folders.find_map(|it| Some((it, cmake_cache(it)?)))?;
    let source = Path::new(&cache.get("CMAKE_HOME_DIRECTORY")?.1)
        .canonicalize()
        .ok()?;
    let relative = |path: &Path| {
        Some(
            Path::new(".")
                .join(path.strip_prefix(root).ok()?)
                .components()
                .collect::<PathBuf>()
                .display()
                .to_string(),
        )
    };
    let (source_word, folder_word) = (relative(&source)?, relative(folder)?);
    let mut configure =
        Vec::from(["cmake", "-S", &source_word, "-B", &folder_word].map(String::from));
    if cache
        .get("CMAKE_GENERATOR")
        .is_some_and(|it| it.1 == "Ninja")
    {
        configure.push("-GNinja".into());
    }
    // A path into this checkout would lead every side to it.
    let options = cmake_options(&cache, &source)?.into_iter();
    configure.extend(options.filter(|it| !it.contains(&*root.to_string_lossy())));
    let name = program.file_name()?.to_str()?;
    let mut entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    let mut build = vec!["cmake", "--build", &folder_word];
    if entries.any(|it| it.path().ends_with(format!("CMakeFiles/{name}.dir"))) {
        build.extend(["--target", name]);
    }
    let [configure, build] = [text::shell_words(configure), text::shell_words(build)];
    Some(DraftBuild::new(
        format!("{configure} && {build} -j \"$(getconf _NPROCESSORS_ONLN)\""),
        root,
    ))
}

fn python_builds(command: &[String], root: &Path) -> Vec<DraftBuild> {
    let read = |file: &str| Some(text::decode(&std::fs::read(root.join(file)).ok()?));
    let commands = python_build::commands(read, Some(root));
    if environment::is_uv_run(command) && commands.iter().any(|it| !it.is_empty()) {
        return vec![DraftBuild::new(environment::uv_sync(command), root)];
    }
    commands
        .into_iter()
        .map(|it| DraftBuild::new(it, root))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_python_project_needs_make_only_if_the_user_has_compiled_something() {
        let root = tempfile::tempdir().unwrap();
        let build_after = |file| {
            std::fs::write(root.path().join(file), "").unwrap();
            likely_builds(&["python".into()], root.path(), root.path())[0].description()
        };
        let builds = ["pyproject.toml", "Makefile", "sample.c", "quick.so"].map(build_after);
        assert_eq!(builds[2..], ["with no build", "built by `make`"]);
    }

    #[test]
    fn a_command_of_cargo_or_make_says_how_to_build() {
        let root = tempfile::tempdir().unwrap();
        let builds = |command: &str| {
            let command = Vec::from_iter(command.split(' ').map(String::from));
            let builds = likely_builds(&command, root.path(), root.path()).into_iter();
            Vec::from_iter(builds.filter_map(|it| Some(it.command?.replace('\'', ""))))
        };
        assert_eq!(
            builds("env FAST=1 cargo bench sort"),
            ["env FAST=1 cargo bench sort --no-run"]
        );
        assert_eq!(builds("make -C speed run"), [""]);
    }

    #[test]
    fn a_package_with_compiled_parts_is_never_run_without_being_installed() {
        let root = tempfile::tempdir().unwrap();
        std::fs::write(root.path().join("setup.py"), "setup(ext_modules=[quick])").unwrap();
        let builds = likely_builds(&["python".into()], root.path(), root.path());
        assert_eq!(
            Vec::from_iter(builds.iter().map(|it| it.command.as_deref())),
            [
                Some("pip install --no-deps -e ."),
                Some("pip install --no-deps --no-build-isolation -e .")
            ]
        );
    }
}
