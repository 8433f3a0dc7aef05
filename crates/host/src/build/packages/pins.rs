//! Reads the versions that a commit pins in `requirements.txt`, `pyproject.toml` and `uv.lock`, and finds
//! those in which commits differ. A commit may be a stranger's, so only names and versions are taken
//! from it, and never an address or an option.

use crate::source::GitSource;
use anyhow::Result;
use bench_core::{regex, text};
use bench_read::requirements;
use git2::Oid;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use toml::{Table, Value};

const MAX_INCLUDED_FILES: usize = 100;

/// For each package, the requirements that a commit has for it.
type RequirementsByName = BTreeMap<String, BTreeSet<String>>;

/// The versions that one commit asks for.
#[derive(Default)]
pub struct CommitPins {
    listed: RequirementsByName,
    locked: RequirementsByName,
}

impl CommitPins {
    pub fn read(source: &GitSource, commit: Oid) -> Result<CommitPins> {
        let read = |path: &str| {
            anyhow::Ok(text::decode(
                &source.read_file(commit, path)?.unwrap_or_default(),
            ))
        };
        let mut pins = CommitPins::default();
        let mut files = vec![PathBuf::from("requirements.txt")];
        for index in 0..MAX_INCLUDED_FILES {
            let Some(file) = files.get(index).cloned() else {
                break;
            };
            for line in requirements::lines(&read(&file.to_string_lossy())?) {
                match regex!(r"^(?:-r|--requirement)[= ]*(\S+)$").captures(&line) {
                    Some(found) => {
                        files.extend(beside(&file, &found[1]).filter(|it| !files.contains(it)))
                    }
                    None => add(
                        &mut pins.listed,
                        line.split(" --hash").next().unwrap_or_default(),
                    ),
                }
            }
        }
        // A file that does not parse pins nothing, and the project's own tools will say why.
        let table = |path| anyhow::Ok(read(path)?.parse::<Table>().unwrap_or_default());
        let (project, lock) = (table("pyproject.toml")?, table("uv.lock")?);
        let dependencies = project
            .get("project")
            .and_then(|it| it.get("dependencies")?.as_array());
        for requirement in dependencies.into_iter().flatten().filter_map(Value::as_str) {
            add(&mut pins.listed, requirement);
        }
        let locked = lock
            .get("package")
            .and_then(Value::as_array)
            .into_iter()
            .flatten();
        let requirement = |package: &Value| {
            package.get("source")?.get("registry")?;
            Some(format!(
                "{}=={}",
                package.get("name")?.as_str()?,
                package.get("version")?.as_str()?
            ))
        };
        locked
            .filter_map(requirement)
            .for_each(|it| add(&mut pins.locked, &it));
        // A lock file has several versions of a package where that depends on the platform.
        pins.locked.retain(|_, versions| versions.len() == 1);
        Ok(pins)
    }

    /// Returns the listed and the locked requirements in which this commit differs from one of `all`.
    pub fn differing_among(&self, all: &[CommitPins]) -> [Vec<String>; 2] {
        let differing = |of: fn(&CommitPins) -> &RequirementsByName| {
            let differs = |(name, own): &(&String, &BTreeSet<String>)| {
                all.iter().any(|it| of(it).get(*name) != Some(*own))
            };
            of(self)
                .iter()
                .filter(differs)
                .flat_map(|it| it.1)
                .cloned()
                .collect()
        };
        [differing(|it| &it.listed), differing(|it| &it.locked)]
    }
}

fn add(by_name: &mut RequirementsByName, requirement: &str) {
    let (versions, marker) =
        requirement.split_at(requirement.find(';').unwrap_or(requirement.len()));
    let requirement = versions.replace([' ', '\t'], "") + marker.trim_end();
    let is_plain =
        regex!(r#"^[\w.\[\],()=<>~!*+-]+(?:;[\w .,()=<>~!*+'"-]*)?$"#).is_match(&requirement);
    let is_a_file = regex!(r"\.(whl|gz|zip|tar|tgz|bz2|xz)\b").is_match(&requirement);
    if let Some(name) = requirements::package_of(&requirement)
        .filter(|_| is_plain && !is_a_file && !requirement.contains(" -"))
    {
        by_name.entry(name).or_default().insert(requirement);
    }
}

/// Returns the path in the tree of the file that `file` includes as `path`, unless that leaves the tree.
fn beside(file: &Path, path: &str) -> Option<PathBuf> {
    let mut whole = file.parent()?.to_owned();
    for part in Path::new(path).components() {
        match part {
            Component::Normal(name) => whole.push(name),
            Component::ParentDir if whole.pop() => {}
            Component::CurDir => {}
            _ => return None,
        }
    }
    Some(whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_and_versions_are_taken_from_a_commit() {
        let mut found = RequirementsByName::new();
        for line in [
            "a == 1 ; python_version < '4'",
            "--index-url https://host",
            "b @ https://host/b.whl",
            "c==1\n--index-url https://host",
            "d==1; os_name == 'posix' --config-settings x",
            "e-1-py3-none-any.whl",
            "f==${TOKEN}",
        ] {
            add(&mut found, line);
        }
        assert_eq!(
            Vec::from_iter(found.values().flatten()),
            ["a==1; python_version < '4'"]
        );
    }
}
