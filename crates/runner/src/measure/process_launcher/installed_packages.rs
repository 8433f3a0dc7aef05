//! Keeps track of the software that the sides' first launches use. It notices sides that ask for
//! different versions of a Python package, and yet run on the same one. Whatever the new version
//! changes would go unmeasured.

use crate::bundle::{Bundle, TREE, python, side_folder};
use crate::isolation::FileUses;
use crate::packages::{PackageListing, PackageRequest};
use crate::software::{self, LoadedPackages};
use bench_core::model::{Evidence, PerSide, SideId, Software, secret};
use bench_core::text;
use bench_read::requirements::{self, Requirements, normalised};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const MAX_FILE_BYTES: usize = 16 << 20;

/// The Python modules that one side's first launches took from outside the side.
#[derive(Default)]
struct OutsideModules {
    /// The normalised names of the top-level modules, as far as their paths tell.
    names: BTreeSet<String>,
    site_folders: BTreeSet<PathBuf>,
}

impl OutsideModules {
    fn add(&mut self, path: &Path) {
        let is_a_site = |it: &&Path| it.ends_with("site-packages") || it.ends_with("dist-packages");
        let names = path.iter().map(|it| module_name(&it.to_string_lossy()));
        match path.ancestors().find(is_a_site) {
            Some(site) => {
                self.names.extend(
                    names
                        .skip(site.iter().count())
                        .find(|it| it != "__pycache__"),
                );
                self.site_folders.insert(site.to_owned());
            }
            // On `PYTHONPATH` or in an editable install, any of the last folders may be the package.
            None => self.names.extend(names.rev().take(3)),
        }
    }

    /// Whether one of the modules belongs to `package`, whose name may differ from theirs.
    fn include(&self, package: &str) -> bool {
        let entries = self
            .site_folders
            .iter()
            .flat_map(|it| it.read_dir().into_iter().flatten().flatten());
        let of_package = entries.filter(|it| {
            let name = it.file_name().to_string_lossy().into_owned();
            name.ends_with(".dist-info")
                && name.split('-').next().map(normalised).as_deref() == Some(package)
        });
        let mut lists = of_package.flat_map(|it| std::fs::read_to_string(it.path().join("RECORD")));
        let has_a_module = |list: String| {
            let mut top_levels = list
                .lines()
                .filter_map(|line| line.split(['/', ',']).next());
            top_levels.any(|it| self.names.contains(&module_name(it)))
        };
        self.names.contains(package) || lists.any(has_a_module)
    }
}

fn module_name(file_name: &str) -> String {
    normalised(file_name.split('.').next().unwrap_or_default())
}

/// What one side's watched launches have used.
#[derive(Default)]
struct WatchedSoftware {
    modules: OutsideModules,
    packages: LoadedPackages,
    interpreters: BTreeSet<String>,
}

/// The installed Python packages that each side has used.
pub struct InstalledPackages<'a> {
    bundle: &'a Bundle,
    by_side: BTreeMap<SideId, WatchedSoftware>,
}

impl<'a> InstalledPackages<'a> {
    pub fn in_bundle(bundle: &'a Bundle) -> InstalledPackages<'a> {
        InstalledPackages {
            bundle,
            by_side: BTreeMap::new(),
        }
    }

    fn folder(&self, side: SideId) -> PathBuf {
        self.bundle.root.join(side_folder(side))
    }

    pub fn add(&mut self, side: SideId, launch: &FileUses) {
        let folder = self.folder(side);
        let watched = self.by_side.entry(side).or_default();
        watched.packages.add(launch, &folder);
        if watched.interpreters.is_empty() {
            watched.interpreters = software::interpreters_in(launch);
        }
        let is_a_module = |path: &Path| {
            path.extension()
                .is_some_and(|it| it == "py" || it == "pyc" || it == "so")
        };
        let read = launch
            .outside()
            .filter(|it| it.was_read() && is_a_module(&it.path));
        read.for_each(|it| watched.modules.add(it.spelling()));
    }

    /// Returns what each side has used. If none was watched, each is taken to have loaded its own
    /// version of each package that was installed for any side.
    pub fn software(&self) -> PerSide<Software> {
        let (sides, unwatched) = (&self.bundle.manifest.sides, WatchedSoftware::default());
        let watched = |side| self.by_side.get(&side).unwrap_or(&unwatched);
        let listing = |side| PackageListing::of_side(&self.folder(side)).unwrap_or_default();
        let listings: PerSide<_> = sides.keys().map(listing).collect();
        let loaded =
            LoadedPackages::versions_of(&sides.keys().map(|it| &watched(it).packages).collect());
        let of_side = |(side, mut packages): (SideId, bench_core::model::PackageVersions)| {
            if self.by_side.is_empty() {
                let names = listings.iter().flat_map(|it| it.installed.keys());
                packages.extend(
                    names.filter_map(|it| Some((it.clone(), listings[side].version(it)?.clone()))),
                );
            }
            Software {
                interpreters: watched(side).interpreters.clone(),
                compilers: software::compilers_of(&self.folder(side)),
                packages,
                installed: listings[side].installed.clone(),
            }
        };
        loaded.into_iter_enumerated().map(of_side).collect()
    }

    /// Returns evidence if the user gave the `sides` other packages, and none of those took part.
    pub fn without_difference(&self, sides: [SideId; 2]) -> Option<Evidence> {
        let given = |side| {
            Some(
                PackageRequest::read(&self.folder(side))
                    .ok()??
                    .digest_of_given(),
            )
        };
        let are_watched = sides.iter().all(|it| self.by_side.contains_key(it));
        if !are_watched || given(sides[0]) == given(sides[1]) {
            return None;
        }
        let software = self.software();
        let differing = Software::differing_packages(&sides.map(|it| &software[it]));
        differing.is_empty().then_some(Evidence::SamePackages)
    }

    /// Returns evidence if one of the `sides` loaded another version of a package than it was given.
    pub fn other_version(&self, sides: [SideId; 2]) -> Option<Evidence> {
        sides.into_iter().find_map(|side| {
            let listing = PackageListing::of_side(&self.folder(side))?;
            let loaded = &self.by_side.get(&side)?.packages;
            listing.chosen.iter().find_map(|package| {
                let versions = [listing.version(package)?, loaded.version(package)?];
                (versions[0] != versions[1]).then(|| Evidence::OtherVersion {
                    is_in_candidate: side == sides[1],
                    package: package.clone(),
                    versions: versions.map(|it| text::sanitise_line(it)),
                })
            })
        })
    }

    /// Whether `side` ran on a version of `package` that was chosen for it.
    fn has_own_version(&self, side: SideId, package: &str) -> bool {
        let (package, watched) = (requirements::canonical(package), self.by_side.get(&side));
        PackageListing::of_side(&self.folder(side)).is_some_and(|listing| {
            let version = listing.version(&package);
            listing.chosen.contains(&package)
                && version.is_some()
                && watched.is_none_or(|it| it.packages.version(&package) == version)
        })
    }

    /// Whether `side` ran on the installed `package`. Where launches are not watched, a Python
    /// project without an environment of its own is taken to.
    fn is_used_by(&self, side: SideId, package: &str) -> bool {
        let folder = self.folder(side);
        match self.by_side.get(&side) {
            Some(watched) => watched.modules.include(package),
            None => {
                let is_python = self.bundle.run_command(side).contains("python")
                    || python::is_a_project(&folder.join(TREE));
                is_python
                    && !folder.join(python::VENV).exists()
                    && !folder.join(TREE).join(".venv").exists()
            }
        }
    }

    /// Returns what the `sides` ask for in each changed file that lists requirements, with that file.
    fn listed_requirements(&self, sides: [SideId; 2]) -> Vec<(String, [Requirements; 2])> {
        let changed = sides
            .iter()
            .filter_map(|side| self.bundle.manifest.changed_files.get(*side));
        let files = changed
            .flatten()
            .filter(|path| requirements::lists_requirements(path));
        let read = |side, file| {
            let path = self.folder(side).join(TREE).join(file);
            let content = path
                .is_file()
                .then(|| text::read(&path, MAX_FILE_BYTES).ok());
            requirements::parse(&content.flatten().unwrap_or_default())
        };
        files
            .map(|file| (file.clone(), sides.map(|side| read(side, file))))
            .collect()
    }

    /// Returns the pins that bench set out to install for `side`, whichever files they came from.
    fn requested_pins(&self, side: SideId) -> Requirements {
        let request = PackageRequest::read(&self.folder(side)).ok().flatten();
        let PackageRequest { pins, locked, .. } = request.unwrap_or_default();
        requirements::parse(&[pins, locked].concat().join("\n"))
    }

    /// Returns evidence if the `sides` ask for other versions of a package that they use, and have not
    /// both got their own.
    pub fn conflict(&self, sides: [SideId; 2]) -> Option<Evidence> {
        let mut lists = self.listed_requirements(sides);
        lists.push((
            "the project".to_owned(),
            sides.map(|it| self.requested_pins(it)),
        ));
        lists.into_iter().find_map(|(file, [a, b])| {
            let mut conflicts = requirements::conflicts([&a, &b]);
            let (package, versions) = conflicts.find(|(package, _)| {
                let has_own = |side: &SideId| self.has_own_version(*side, package);
                !sides.iter().all(has_own)
                    && sides
                        .iter()
                        .all(|it| has_own(it) || self.is_used_by(*it, package))
            })?;
            Some(Evidence::OtherPins {
                package: package.to_owned(),
                file: file.clone(),
                versions: versions.map(|it| text::sanitise_line(&secret::hide_passwords(it))),
            })
        })
    }
}
