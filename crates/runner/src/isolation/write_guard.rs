//! Keeps a watched build or launch from writing to what the user owns or what the sides share: the
//! installed software, the checkout and its `.git`, the inputs, and the other sides. A side that
//! tries is refused, so its measured launches, which nothing guards, never run.

use super::bookkeeping;
use super::zones::{self, Zone, ZoneMap};
use crate::bundle::{TREE, environment};
use crate::watch::{Access, AccessKind, PathKind, WatchRules};
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The `WatchRules` that deny writes outside the places where a side may write.
pub struct WriteGuard {
    zones: ZoneMap,
    /// The folders in which the user's environment looks for programs and libraries.
    search_folders: HashSet<PathBuf>,
    /// The files and folders outside the side that the watched program has made. They are not the
    /// user's.
    new_paths: HashSet<PathBuf>,
    /// The names of the side's own programs and libraries that have been read, as installing does.
    own_program_names: HashSet<OsString>,
}

impl WriteGuard {
    pub fn new(zones: ZoneMap) -> WriteGuard {
        let lists = ["PATH", "LD_LIBRARY_PATH"]
            .into_iter()
            .filter_map(std::env::var_os);
        let entries = lists.flat_map(|list| Vec::from_iter(std::env::split_paths(&list)));
        WriteGuard {
            zones,
            search_folders: entries
                .filter(|entry| entry.is_absolute())
                .filter_map(|entry| entry.canonicalize().ok())
                .collect(),
            new_paths: HashSet::new(),
            own_program_names: HashSet::new(),
        }
    }

    fn is_protected(&self, access: &Access, zone: Zone) -> bool {
        let path = &access.real;
        // Opening a file for update often changes nothing, as with a lock or a database.
        let surely_writes = access.kind != AccessKind::Update || access.found.is_none();
        match zone {
            Zone::OtherSide | Zone::UserGit => true,
            Zone::Installed if access.found.is_none() && is_a_cache_in_a_package(path) => false,
            Zone::Checkout(_) if access.found.is_none() => false,
            Zone::Elsewhere => {
                let name = path.file_name().unwrap_or_default();
                let is_a_library = name.as_encoded_bytes().starts_with(b"lib");
                let is_a_program = access
                    .found
                    .is_some_and(|it| it.kind == PathKind::Executable || is_a_library)
                    || self.own_program_names.contains(name);
                is_a_program
                    && path
                        .parent()
                        .is_some_and(|it| self.search_folders.contains(it))
            }
            zone => surely_writes && is_off_limits(path, &zone, self.zones.side()),
        }
    }
}

/// Whether the side in the folder `side` must leave the content of `path`, in `zone`, as it is.
pub fn is_off_limits(path: &Path, zone: &Zone, side: &Path) -> bool {
    match zone {
        Zone::Inputs => !bookkeeping::is_a_databases_journal(path),
        Zone::Checkout(root) => path
            .strip_prefix(root)
            .is_ok_and(|it| side.join(TREE).join(it).exists()),
        Zone::Installed => {
            !bookkeeping::is_named_as_a_lock(path) && !zones::is_in_a_marked_cache(path)
        }
        _ => false,
    }
}

/// Some Python packages keep a cache inside their own folder. New code there is an installation.
fn is_a_cache_in_a_package(path: &Path) -> bool {
    let is_code = path.extension().is_some_and(|it| it == "so" || it == "py");
    let in_packages = zones::split_at_package_folder(path);
    !is_code && in_packages.is_some_and(|(_, rest)| rest.iter().count() > 1)
}

impl WatchRules for WriteGuard {
    fn allows(&mut self, access: &Access) -> bool {
        let path: &Path = &access.real;
        if access.kind.reads_content() {
            let is_a_program = access
                .found
                .is_some_and(|it| it.kind == PathKind::Executable);
            if is_a_program && path.starts_with(self.zones.side()) {
                self.own_program_names
                    .extend(path.file_name().map(OsString::from));
            }
        }
        let is_bound_to_fail = match access.kind {
            AccessKind::MakeFolder => access.found.is_some(),
            AccessKind::Remove => access.found.is_none(),
            _ => false,
        };
        if !access.kind.may_write() || is_bound_to_fail {
            return true;
        }
        let zone = self.zones.of(path);
        // `pip install --user` makes the user's own folder of packages if there is none.
        let is_in_user_site = zone == Zone::Installed
            && path.starts_with(environment::python_user_base().join("lib"));
        let is_new = !is_in_user_site && path.ancestors().any(|it| self.new_paths.contains(it));
        if zone == Zone::Own || is_new {
            return true;
        }
        let is_allowed = !self.is_protected(access, zone);
        if is_allowed && access.found.is_none() {
            self.new_paths.insert(path.to_owned());
        }
        is_allowed
    }
}
