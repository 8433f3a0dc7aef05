//! Reads which versions of Python packages a project asks for, from its requirements, its project
//! file or its lock file, and tells whether one version could satisfy two revisions.

use bench_core::regex;
use std::collections::{BTreeMap, BTreeSet};

/// For each package, by its normalised name, the specifiers that a file gives it, such as `==1.2`.
/// There are several if they depend on the platform.
pub type Requirements = BTreeMap<String, BTreeSet<String>>;

/// Whether the file at `path` in a tree may list what the project needs to run.
pub fn lists_requirements(path: &str) -> bool {
    let name = regex!(
        r"(?x)(?:^|/)(?: (?:[\w.-]*requirements|constraints)[\w.-]*(?:/[\w.-]+)?\.(?:txt|in) | pyproject\.toml
        | setup\.(?:py|cfg) | (?:uv|poetry|pdm)\.lock | pylock\.toml | Pipfile | pixi\.toml | environment[\w.-]*\.ya?ml )$"
    );
    name.is_match(path) && !regex!(r"(?:^|[/_.-])docs?[/_.-]").is_match(path)
}

/// Returns a package's or a module's name in the form in which two spellings of it are equal.
pub fn normalised(name: &str) -> String {
    name.to_ascii_lowercase().replace(['-', '.'], "_")
}

/// Returns a package's name as indexes spell it: in lower case, and with hyphens.
pub fn canonical(name: &str) -> String {
    normalised(name).replace('_', "-")
}

/// Returns the canonical name of the package that a requirement or a wheel's path names.
pub fn package_of(requirement: &str) -> Option<String> {
    let named = regex!(r"^([A-Za-z0-9][\w.-]*)\s*(?:$|[\[(=<>~!@;])");
    let wheel = regex!(r"(?:^|/)([\w.]+)-[^/]+\.whl$");
    let found = named
        .captures(requirement)
        .filter(|it| !it[1].ends_with(".whl"));
    Some(canonical(
        &found.or_else(|| wheel.captures(requirement))?[1],
    ))
}

/// Returns the requirements and options in a requirements file, one for each line that it continues
/// over, and without comments.
pub fn lines(text: &str) -> Vec<String> {
    let text = regex!(r"(?mR)(?:^|[ \t])#.*$").replace_all(text, "");
    let text = regex!(r"\\(?:\r\n?|\n)").replace_all(&text, " ");
    let lines = text
        .split(['\r', '\n'])
        .map(str::trim)
        .filter(|it| !it.is_empty());
    lines.map(String::from).collect()
}

pub fn parse(text: &str) -> Requirements {
    let text = regex!(r"(?m)(?:^|\s)#.*$").replace_all(text, "");
    let locked = regex!(r#"(?m)^name = "([^"]+)"\r?\nversion = "([^"]+)""#);
    let listed = regex!(
        r#"(?xm)(?:^|["'])[\x20\t-]*([A-Za-z][\w.-]*)(?:\[[^\]\n]*\])?\x20*
        (?: ((?:(?:===?|~=|[<>]=?)\x20*[0-9][\w.*+!-]*\x20*,?\x20*)+) | (@\x20*[a-z+]+://[^\s"']+)
          | =([0-9][\w.*]*) | =\x20*"([=~^<>0-9][0-9=<>.,*\x20]*)" )"#
    );
    let is_a_lock_file = text.contains("[[package");
    let mut found = Requirements::new();
    for entry in if is_a_lock_file { locked } else { listed }.captures_iter(&text) {
        let written = entry
            .iter()
            .skip(2)
            .flatten()
            .next()
            .map_or("", |it| it.as_str());
        let mut specifier = written.replace(' ', "").trim_end_matches(',').to_owned();
        if specifier.starts_with(|c: char| c.is_ascii_digit()) {
            specifier.insert_str(0, "==");
        }
        found
            .entry(normalised(&entry[1]))
            .or_default()
            .insert(specifier);
    }
    found
}

/// Returns the numbers at the start of a version, padded so that `1.2` equals `1.2.0`.
pub fn release(version: &str) -> [u64; 5] {
    let mut numbers = version
        .split(|c: char| !c.is_ascii_digit())
        .map_while(|it| it.parse().ok());
    [(); 5].map(|()| numbers.next().unwrap_or(0))
}

/// Returns the lowest release that `specifier` allows, and the lowest one above those.
fn allowed_range(specifier: &str) -> [[u64; 5]; 2] {
    let mut range = [[0; 5], [u64::MAX; 5]];
    for clause in specifier.split(',') {
        let version = clause.trim_start_matches(['=', '~', '^', '<', '>']);
        let (low, parts) = (
            release(version),
            version.trim_end_matches(".*").split('.').count().min(4),
        );
        // Returns the next release that differs in the number at `index`.
        let next = |index: usize| {
            std::array::from_fn(|it| {
                if it > index {
                    0
                } else {
                    low[it].saturating_add(u64::from(it == index))
                }
            })
        };
        let [from, until] = match &clause[..clause.len() - version.len()] {
            ">=" => [low, range[1]],
            ">" => [next(4), range[1]],
            "<=" => [range[0], next(4)],
            "<" => [range[0], low],
            "~=" => [low, next(parts.saturating_sub(2))],
            "~" => [low, next(1)],
            "^" => [low, next(usize::from(low[0] == 0))],
            _ if version.ends_with('*') => [low, next(parts - 1)],
            _ => [low, next(4)],
        };
        range = [range[0].max(from), range[1].min(until)];
    }
    range
}

fn are_compatible(one: &str, other: &str) -> bool {
    let is_a_release = regex!(r"^[0-9=~^<>.,*]+$");
    let is_exact =
        |it: &str| it.starts_with('@') || (it.starts_with("==") && !it.contains(['*', ',']));
    if is_exact(one)
        && is_exact(other)
        && !(is_a_release.is_match(one) && is_a_release.is_match(other))
    {
        return one == other;
    }
    let [[from, until], [other_from, other_until]] = [one, other].map(allowed_range);
    one.starts_with('@') || other.starts_with('@') || from.max(other_from) < until.min(other_until)
}

/// Returns each package of which no version suits both revisions, with what each asks for.
pub fn conflicts([a, b]: [&Requirements; 2]) -> impl Iterator<Item = (&str, [&str; 2])> {
    a.iter().filter_map(move |(package, of_a)| {
        let of_b = b.get(package)?;
        let lacks_a_match = |one: &&String, others: &BTreeSet<String>| {
            !others.iter().any(|other| are_compatible(one, other))
        };
        let only_a = of_a.iter().find(|it| lacks_a_match(it, of_b))?;
        let only_b = of_b.iter().find(|it| lacks_a_match(it, of_a))?;
        Some((package.as_str(), [only_a.as_str(), only_b.as_str()]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn conflicting(a: &str, b: &str) -> Vec<String> {
        conflicts([&parse(a), &parse(b)])
            .map(|(package, _)| package.to_owned())
            .collect()
    }

    #[test]
    fn versions_that_exclude_each_other_conflict() {
        for (a, b) in [
            (
                "my-lib==1.0\nsame==2",
                "same==2\r\nMy_Lib[cuda] == 2.0 ; os_name == 'posix'",
            ),
            ("my-lib<2", "my-lib>=2,<3"),
            ("my-lib~=1.4.2", "my-lib==1.5.*"),
            ("my-lib==1.0rc1", "my-lib==1.0rc2"),
            (
                "my-lib @ git+https://host/lib@abc",
                "my-lib @ git+https://host/lib@def",
            ),
            (
                "dependencies = ['same', \"my-lib==1\"]",
                "dependencies = ['same', \"my-lib==2\"]",
            ),
            ("my-lib = \"^1.2\"", "my-lib = \"2.0.1\""),
            (
                "dependencies:\n  - my-lib=1.2",
                "dependencies:\n  - my-lib=1.3",
            ),
            (
                "[[package]]\nname = \"my-lib\"\nversion = \"1.0\"",
                "[[package]]\nname = \"my-lib\"\nversion = \"1.1\"",
            ),
        ] {
            assert_eq!(conflicting(a, b), ["my_lib"], "{a} against {b}");
        }
    }

    #[test]
    fn a_package_is_named_by_its_requirement_or_its_wheel() {
        for requirement in [
            "My_Lib",
            "my.lib[cuda] >= 1",
            "my-lib @ https://host/other-1-py3-none-any.whl",
            "dist/my_lib-1.0-py3-none-any.whl",
            "my_lib-1.0-py3-none-any.whl",
        ] {
            assert_eq!(package_of(requirement).unwrap(), "my-lib", "{requirement}");
        }
        assert_eq!(package_of("git+https://host/lib"), None);
    }

    #[test]
    fn lines_are_joined_and_lose_their_comments() {
        let text = "# top\r\na==1 \\\r\n --hash=x  # why\r\n\r\nb @ https://h/b#egg=b\n";
        for text in [text, &text.replace("\r\n", "\r")] {
            assert_eq!(lines(text), ["a==1   --hash=x", "b @ https://h/b#egg=b"]);
        }
    }

    #[test]
    fn others_do_not() {
        for (a, b) in [
            ("lib>=2.1", "lib>=2.2"),
            ("lib==1.2", "lib==1.2.0"),
            ("lib==1.2", "lib>=1,<2"),
            ("lib==1.2", "lib"),
            ("lib==1.2", "lib==1.2\nnew==3"),
            ("lib==1.2  # lib==1.1", "# lib==2\nlib==1.2"),
            ("lib==1; python_version<'3.9'\nlib==2", "lib==2"),
        ] {
            assert!(conflicting(a, b).is_empty(), "{a} against {b}");
        }
    }
}
