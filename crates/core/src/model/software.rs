//! The software that a side used besides the project's code, and how that differs between sides. It is
//! saved under the names that the fields have here, so those names must not change.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// The version of each Python package, by its name in lower case and with hyphens.
pub type PackageVersions = BTreeMap<String, String>;

/// The interpreters, compilers and Python packages that one side was seen to use.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Software {
    /// What the side's first launches ran on, such as `python 3.12.3`.
    pub interpreters: BTreeSet<String>,
    /// What the side's build ran, such as `gcc 13.2.0`.
    pub compilers: BTreeSet<String>,
    /// The packages that the side's first launches loaded. Where the sides have different files under
    /// one version, a digest of those follows it.
    pub packages: PackageVersions,
    /// The packages that bench installed for the side, loaded or not.
    pub installed: PackageVersions,
}

impl Software {
    /// Returns the names of the packages in which two of `sides` differ. One that a side did not load
    /// counts only if bench installed it, since a launch with warm caches may load fewer packages.
    pub fn differing_packages<'a>(sides: &[&'a Software]) -> BTreeSet<&'a str> {
        let differs = |one: &Software, other: &Software, name: &str| match other.packages.get(name)
        {
            Some(version) => *version != one.packages[name],
            None => {
                one.installed.contains_key(name)
                    && one.installed.get(name) != other.installed.get(name)
            }
        };
        let of_side = |one: &&'a Software| {
            let (one, names) = (*one, one.packages.keys().map(String::as_str));
            Vec::from_iter(names.filter(|name| sides.iter().any(|other| differs(one, other, name))))
        };
        sides.iter().flat_map(of_side).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn software(packages: &[(&str, &str)], installed: &[&str]) -> Software {
        let all = packages
            .iter()
            .map(|(name, version)| (name.to_string(), version.to_string()));
        Software {
            packages: all.clone().collect(),
            installed: all.filter(|it| installed.contains(&&*it.0)).collect(),
            ..Software::default()
        }
    }

    #[test]
    fn a_package_that_one_side_does_not_load_counts_only_if_it_was_installed_for_the_other() {
        let a = software(&[("moved", "1"), ("same", "1"), ("when-cold", "1")], &[]);
        let b = software(
            &[("moved", "2"), ("same", "1"), ("new", "1")],
            &["moved", "new"],
        );
        assert_eq!(
            Vec::from_iter(Software::differing_packages(&[&a, &b])),
            ["moved", "new"]
        );
        assert!(Software::differing_packages(&[&b, &b]).is_empty());
    }
}
