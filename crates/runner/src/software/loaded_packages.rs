//! Works out which installed Python packages a side has loaded, from the files that it read and the
//! lists of files that installers leave.

use crate::bundle::PACKAGES;
use crate::isolation::{FileUses, split_at_package_folder};
use bench_core::model::{PackageVersions, PerSide};
use bench_core::{regex, text};
use bench_read::requirements::canonical;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

/// One installed package that a side has loaded.
#[derive(Clone, PartialEq)]
struct LoadedPackage {
    version: String,
    /// A digest of its files, if its installer has listed them.
    digest: String,
}

/// The packages that one side has loaded, by their canonical names.
#[derive(Default)]
pub struct LoadedPackages(BTreeMap<String, LoadedPackage>);

impl LoadedPackages {
    /// Adds the packages that a `launch` of the side in the folder `side` has loaded.
    pub fn add(&mut self, launch: &FileUses, side: &Path) {
        let read = launch
            .own()
            .chain(launch.outside())
            .filter(|it| it.was_read());
        let paths = Vec::from_iter(read.map(|it| side.join(&it.path)));
        let mut by_site: BTreeMap<PathBuf, HashSet<&str>> = BTreeMap::new();
        for (site, inside) in paths.iter().filter_map(|it| split_at_package_folder(it)) {
            // Python reads these of packages that the program never imports.
            let is_incidental = regex!(r"^[^/]*(-info(/|$)|\.pth$)");
            let inside = inside.to_str().filter(|it| !is_incidental.is_match(it));
            by_site.entry(site.to_owned()).or_default().extend(inside);
        }
        // A package may be a program and nothing else.
        let programs = paths
            .iter()
            .filter(|it| it.parent().is_some_and(|it| it.ends_with("bin")));
        let programs = Vec::from_iter(programs.filter_map(|program| {
            let libraries = program
                .parent()?
                .with_file_name("lib")
                .read_dir()
                .ok()?
                .flatten();
            let site = libraries
                .map(|it| it.path().join("site-packages"))
                .find(|it| it.is_dir())?;
            Some((
                site,
                format!("../../../bin/{}", program.file_name()?.to_str()?),
            ))
        }));
        for (site, program) in &programs {
            by_site.entry(site.clone()).or_default().insert(program);
        }
        // Python's start may load a part of the user's copy, before it finds the side's own.
        let mut by_site = Vec::from_iter(by_site);
        by_site.sort_by_key(|(site, _)| {
            site.ancestors()
                .nth(3)
                .is_some_and(|it| it.ends_with(PACKAGES))
        });
        for (site, files) in &by_site {
            let records = site.read_dir().into_iter().flatten().flatten();
            self.0
                .extend(records.filter_map(|it| package_with_any(&it.path(), files)));
        }
    }

    pub fn version(&self, package: &str) -> Option<&String> {
        Some(&self.0.get(package)?.version)
    }

    /// Returns each side's versions. Where sides have different files under one version, each gets a
    /// digest after it.
    pub fn versions_of(sides: &PerSide<&LoadedPackages>) -> PerSide<PackageVersions> {
        let version = |(name, own): (&String, &LoadedPackage)| {
            let mut all = sides.iter().filter_map(|it| it.0.get(name));
            let is_ambiguous = all.any(|it| {
                it.version == own.version
                    && it.digest != own.digest
                    && !it.digest.is_empty()
                    && !own.digest.is_empty()
            });
            let digest = if is_ambiguous {
                format!(" #{:.7}", own.digest)
            } else {
                String::new()
            };
            (name.clone(), format!("{}{digest}", own.version))
        };
        sides
            .iter()
            .map(|it| it.0.iter().map(version).collect())
            .collect()
    }
}

/// Returns the package whose installation `record` this is, if one of the `files` belongs to it. The
/// project's own package, which was installed from a folder, is left out.
fn package_with_any(record: &Path, files: &HashSet<&str>) -> Option<(String, LoadedPackage)> {
    let found = regex!(r"^([^-]+)-([^-]+).*\.(?:dist|egg)-info$")
        .captures(record.file_name()?.to_str()?)?;
    let read = |name: &str| std::fs::read_to_string(record.join(name)).ok();
    let mut digest = String::new();
    if let Some(listed) = read("RECORD") {
        let mut paths = listed.lines().filter_map(|it| it.split(',').next());
        paths.find(|it| files.contains(it))?;
        // What an installer adds differs from one to the next.
        let is_added = regex!(r"^\.\./|^[^/]*-info/|\.pyc,");
        let mut own = Vec::from_iter(listed.lines().filter(|it| !is_added.is_match(it)));
        own.sort_unstable();
        digest = text::digest(own.concat());
    } else {
        let modules = read("top_level.txt").unwrap_or(found[1].to_owned());
        let mut loaded = files.iter().filter_map(|it| it.split(['/', '.']).next());
        loaded.find(|it| modules.lines().any(|module| module == *it))?;
    }
    let is_from_a_folder = read("direct_url.json").is_some_and(|it| it.contains("dir_info"));
    let is_the_projects =
        is_from_a_folder && read("INSTALLER").is_none_or(|it| it.trim() != "conda");
    let version = text::sanitise_line(&found[2]);
    (!is_the_projects).then(|| (canonical(&found[1]), LoadedPackage { version, digest }))
}
