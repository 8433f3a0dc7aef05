//! Works out which Python packages each side needs: those that `--with` names, and those that the
//! side's commit pins otherwise than another's.

mod given;
mod pins;

pub use given::GivenPackages;
pub use pins::CommitPins;

use bench_core::regex;
use bench_read::recipe::Recipe;
use std::path::Path;

/// Returns the Python that a side's command `argv` starts, as far as that can be told. A relative path
/// is taken from `folder`, and `users_folder` is where bench was started.
pub fn interpreter_of(
    argv: &[String],
    folder: &Path,
    users_folder: &Path,
    recipe: &Recipe,
) -> String {
    let is_a_python = |it: &&String| regex!(r"(?:^|/)(?:python|pypy)[\d.]*t?$").is_match(it);
    // It may stand in a script for `sh -c`, or after a program such as `env`.
    let words = Vec::from_iter(argv.iter().take(4).flat_map(|it| {
        match it.contains(' ') && !Path::new(it).exists() {
            true => shlex::split(it).unwrap_or_default(),
            false => vec![it.clone()],
        }
    }));
    let named = words.iter().find(is_a_python);
    if let Some(path) = named.filter(|it| it.contains('/')) {
        return folder.join(path).display().to_string();
    }
    let name = named.map_or("python3", String::as_str);
    let variable = |name: &str| recipe.run.env.get(name).map_or("", String::as_str);
    let beside_program = argv.first().and_then(|it| Path::new(it).parent());
    let of_uv = Path::new(variable("UV_PROJECT_ENVIRONMENT")).join("bin");
    let on_path = variable("PATH").split(':').map(Path::new);
    let is_uv_run = words
        .windows(2)
        .any(|it| Path::new(&it[0]).ends_with("uv") && it[1] == "run");
    let of_project = users_folder
        .ancestors()
        .find(|it| it.join("pyproject.toml").exists());
    let of_project = of_project
        .filter(|_| is_uv_run)
        .map(|it| it.join(".venv/bin"));
    let folders = beside_program
        .into_iter()
        .chain([&*of_uv])
        .chain(of_project.as_deref())
        .chain(on_path);
    let mut found = folders
        .filter(|it| it.is_absolute())
        .map(|it| it.join(name));
    found
        .find(|it| it.is_file())
        .map_or(name.to_owned(), |it| it.display().to_string())
}
