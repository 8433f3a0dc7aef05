//! Divides the way from one release of a package to the next into steps that each move one package, so
//! that a bisection of those finds which of them carries the change.

use bench_core::model::{Commit, PackageVersions, Software};

/// Returns the steps from the release `from` to `to`, given the `software` that each has used. There are
/// none unless `to` has moved another package that the program loads.
///
/// Dependencies that the old release loads move first, since it usually runs on their next versions.
/// Those that only the new release loads come last. All that is not loaded moves with the release.
pub fn between([from, to]: [&Commit; 2], [old, new]: [&Software; 2]) -> Vec<Commit> {
    let Some((package, _)) = to.package_and_version() else {
        return Vec::new();
    };
    let mut moved = Software::differing_packages(&[old, new]);
    moved.retain(|it| *it != package && new.packages.contains_key(*it));
    if moved.is_empty() {
        return Vec::new();
    }
    let (earlier, later): (Vec<&str>, Vec<&str>) =
        moved.iter().partition(|it| old.packages.contains_key(**it));
    let step = |id: String, installed: &PackageVersions| {
        let requirements = installed
            .iter()
            .map(|(name, version)| format!(" {name}=={version}"));
        Commit::release(id, format!("--no-deps{}", String::from_iter(requirements)))
    };
    // A package that a side has not installed is the user's own there.
    let take = |name: &str, source: &Software, installed: &mut PackageVersions| match source
        .installed
        .get(name)
    {
        Some(version) => installed.insert(name.to_owned(), version.clone()),
        None => installed.remove(name),
    };
    let mut installed = old.installed.clone();
    let mut steps = vec![step(from.id.clone(), &installed)];
    for name in earlier.into_iter().chain([package]).chain(later.clone()) {
        if name == package {
            installed = new.installed.clone();
            later
                .iter()
                .for_each(|it| _ = take(it, old, &mut installed));
            steps.push(step(to.id.clone(), &installed));
        } else {
            take(name, new, &mut installed);
            steps.push(step(format!("{name}=={}", new.packages[name]), &installed));
        }
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    fn software(loaded: &str, installed: &str) -> Software {
        let versions = |text: &str| {
            let pairs = text.split(' ').filter_map(|it| it.split_once("=="));
            pairs
                .map(|(name, version)| (name.to_owned(), version.to_owned()))
                .collect()
        };
        Software {
            packages: versions(loaded),
            installed: versions(installed),
            ..Software::default()
        }
    }

    #[test]
    fn each_step_moves_one_loaded_package() {
        let [from, to] = ["app==1", "app==2"].map(|it| Commit::release(it.into(), it.into()));
        let old = software("app==1 dep==1 gone==1", "app==1 gone==1 idle==1");
        let new = software("app==2 dep==2 new==1", "app==2 dep==2 idle==2 new==1");
        let steps = between([&from, &to], [&old, &new]);
        assert_eq!(
            Vec::from_iter(
                steps
                    .iter()
                    .map(|it| (&*it.id, it.packages.as_deref().unwrap()))
            ),
            [
                ("app==1", "--no-deps app==1 gone==1 idle==1"),
                ("dep==2", "--no-deps app==1 dep==2 gone==1 idle==1"),
                ("app==2", "--no-deps app==2 dep==2 idle==2"),
                ("new==1", "--no-deps app==2 dep==2 idle==2 new==1"),
            ]
        );
        assert!(
            between(
                [&from, &to],
                [&software("app==1", ""), &software("app==2", "")]
            )
            .is_empty()
        );
    }
}
