//! Notices sides that ask for different versions of a Python package, and yet both run on the one
//! that is installed. Whatever the new version changes would go unmeasured.

use crate::bundle::{Bundle, TREE, python, side_folder};
use crate::isolation::FileUses;
use bench_core::model::{Evidence, SideId, secret};
use bench_core::text;
use bench_read::requirements::{self, normalised};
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

/// The installed Python packages that each side has used.
pub struct InstalledPackages<'a> {
    bundle: &'a Bundle,
    by_side: BTreeMap<SideId, OutsideModules>,
}

impl<'a> InstalledPackages<'a> {
    pub fn in_bundle(bundle: &'a Bundle) -> InstalledPackages<'a> {
        InstalledPackages {
            bundle,
            by_side: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, side: SideId, launch: &FileUses) {
        let modules = self.by_side.entry(side).or_default();
        let is_a_module = |path: &Path| {
            path.extension()
                .is_some_and(|it| it == "py" || it == "pyc" || it == "so")
        };
        let read = launch
            .outside()
            .filter(|it| it.was_read() && is_a_module(&it.path));
        read.for_each(|it| modules.add(it.spelling()));
    }

    /// Whether `side` ran on the installed `package`. Where launches are not watched, a Python
    /// project without an environment of its own is taken to.
    fn is_used_by(&self, side: SideId, package: &str) -> bool {
        let folder = self.bundle.root.join(side_folder(side));
        match self.by_side.get(&side) {
            Some(modules) => modules.include(package),
            None => {
                let is_python = self.bundle.run_command(side).contains("python")
                    || python::is_a_project(&folder.join(TREE));
                is_python
                    && !folder.join(python::VENV).exists()
                    && !folder.join(TREE).join(".venv").exists()
            }
        }
    }

    pub fn conflict(&self, sides: [SideId; 2]) -> Option<Evidence> {
        let changed = sides
            .iter()
            .filter_map(|side| self.bundle.manifest.changed_files.get(*side));
        let mut files = changed
            .flatten()
            .filter(|path| requirements::lists_requirements(path));
        files.find_map(|file| {
            let [a, b] = sides.map(|side| {
                let path = self
                    .bundle
                    .root
                    .join(side_folder(side))
                    .join(TREE)
                    .join(file);
                let content = path
                    .is_file()
                    .then(|| text::read(&path, MAX_FILE_BYTES).ok());
                requirements::parse(&content.flatten().unwrap_or_default())
            });
            let mut conflicts = requirements::conflicts([&a, &b]);
            let (package, versions) = conflicts
                .find(|(package, _)| sides.iter().all(|side| self.is_used_by(*side, package)))?;
            Some(Evidence::OtherPins {
                package: package.to_owned(),
                file: file.clone(),
                versions: versions.map(|it| text::sanitise_line(&secret::hide_passwords(it))),
            })
        })
    }
}
