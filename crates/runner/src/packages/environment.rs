//! Keeps the packages that have been installed for sides. Each environment is a folder in the cache,
//! named after the request and the user's own packages, and is complete once it has its receipt.

use super::installer::{NO_ROOM, NotInstallable, PackageInstaller};
use super::request::PackageRequest;
use crate::bundle::{BUILD_RECEIPT, PACKAGES};
use crate::cache::{self, CacheSection, IN_USE_FILE};
use crate::interrupt::Interrupt;
use crate::lock;
use anyhow::{Context, Result};
use bench_core::exit::Interrupted;
use bench_core::model::PackageVersions;
use bench_core::{folders, regex, text};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const LISTING_FILE: &str = "listing.json";

/// The versions that a side gets, as its environment lists them.
#[derive(Default, Serialize, Deserialize)]
pub struct PackageListing {
    /// The user's own packages.
    pub base: PackageVersions,
    /// The packages that were installed over those.
    pub installed: PackageVersions,
    /// The packages that are at a version which the user or the side's commit asked for.
    pub chosen: BTreeSet<String>,
}

impl PackageListing {
    /// Returns the listing of the side in the folder `side`, if it has packages of its own.
    pub fn of_side(side: &Path) -> Option<PackageListing> {
        serde_json::from_slice(&std::fs::read(side.join(PACKAGES).join(LISTING_FILE)).ok()?).ok()
    }

    pub fn version(&self, package: &str) -> Option<&String> {
        self.installed.get(package).or(self.base.get(package))
    }
}

/// The user's Python, as the installing script describes it.
#[derive(Serialize, Deserialize)]
struct BasePython {
    /// Its path and its version.
    identity: String,
    packages: PackageVersions,
    /// Whether new packages must be compiled to bytecode, to load as quickly as the user's own.
    needs_bytecode: bool,
}

/// A complete environment in the cache, which is not evicted while this is held.
pub struct PackageEnvironment {
    pub folder: PathBuf,
    _in_use: File,
}

impl PackageEnvironment {
    /// Returns the environment for `request`, after installing it if the cache lacks it.
    pub async fn provide(
        installer: &PackageInstaller<'_>,
        request: &PackageRequest,
    ) -> Result<PackageEnvironment> {
        let provide = async |python: &BasePython, request: &PackageRequest| {
            PackageEnvironment::find_or_install(installer, python, request).await
        };
        with_pins_if_possible(installer, request, provide).await
    }

    async fn find_or_install(
        installer: &PackageInstaller<'_>,
        python: &BasePython,
        request: &PackageRequest,
    ) -> Result<PackageEnvironment> {
        let entry = CacheSection::Environments
            .folder()
            .join(&key_of(python, request)[..16]);
        std::fs::create_dir_all(&entry).with_context(|| {
            format!(
                "cannot make {}; set XDG_CACHE_HOME to a folder that can be written",
                entry.display()
            )
        })?;
        let _lock = lock::folder(&entry, installer.interrupt).await?;
        let in_use = File::create(entry.join(IN_USE_FILE))?;
        let _ = in_use.lock_shared();
        let (folder, receipt) = (
            entry.canonicalize()?.join(PACKAGES),
            entry.join(BUILD_RECEIPT),
        );
        let is_new = !receipt.exists();
        if is_new {
            install(installer, python, request, &folder).await?;
            folders::write_empty_file(&receipt)?;
        }
        cache::mark_used(&entry);
        if is_new {
            cache::trim(cache::limit()?);
        }
        Ok(PackageEnvironment {
            folder,
            _in_use: in_use,
        })
    }

    /// Makes this the environment of the side in the folder `side`.
    pub fn link_to(&self, side: &Path) -> Result<()> {
        let link = side.join(PACKAGES);
        if link.read_link().is_ok_and(|it| it == self.folder) {
            return Ok(());
        }
        folders::remove(&link)?;
        std::os::unix::fs::symlink(&self.folder, &link)
            .with_context(|| format!("cannot make {}; a bundle must be writable", link.display()))
    }
}

/// Installs the packages of the side in the folder `side` into that folder, while its image is built.
pub async fn install_in_image(side: &Path, interrupt: &Interrupt) -> Result<()> {
    let request = PackageRequest::read(side)?.context("the side asks for no packages")?;
    let installer = PackageInstaller {
        title: side.display().to_string(),
        side,
        withheld: Vec::new(),
        interrupt,
    };
    let in_side = async |python: &BasePython, request: &PackageRequest| {
        install(&installer, python, request, &side.join(PACKAGES)).await
    };
    with_pins_if_possible(&installer, &request, in_side).await?;
    request
        .wheel_paths
        .iter()
        .try_for_each(|it| folders::remove(it))
}

/// Calls `make` with `request`, and if that fails, again without the commit's pins. The check
/// `dependencies` then says whether they were needed.
async fn with_pins_if_possible<T>(
    installer: &PackageInstaller<'_>,
    request: &PackageRequest,
    make: impl AsyncFn(&BasePython, &PackageRequest) -> Result<T>,
) -> Result<T> {
    let title = &installer.title;
    let work = async {
        let python: BasePython = installer.run("describe", request, json!({})).await?;
        match make(&python, request).await {
            Err(error) if request.has_pins() && !error.is::<Interrupted>() => {
                let made = make(&python, &request.without_pins()).await?;
                tracing::warn!(
                    "{title}: it runs without the versions that it pins, because {error:#}"
                );
                Ok(made)
            }
            made => made,
        }
    };
    work.await.map_err(
        |error: anyhow::Error| match error.downcast::<NotInstallable>() {
            Ok(NotInstallable { cause, quoted }) => {
                let cause = format!("its packages cannot be installed: {cause}");
                NotInstallable { cause, quoted }.into()
            }
            Err(error) if error.is::<Interrupted>() => error,
            Err(error) => {
                let room = if folders::is_out_of_space(&error) {
                    format!(": {NO_ROOM}")
                } else {
                    String::new()
                };
                error.context(format!("{title}: its packages cannot be installed{room}"))
            }
        },
    )
}

/// Returns a digest of all that decides which packages `request` gets.
fn key_of(python: &BasePython, request: &PackageRequest) -> String {
    let is_a_setting =
        regex!("^(PIP|UV)_.*(INDEX|LINKS|CONSTRAINT|OVERRIDE|PRE|EXCLUDE|BINARY|BACKEND)");
    let settings = std::env::vars_os().filter(|it| is_a_setting.is_match(&it.0.to_string_lossy()));
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let day = request.may_move().then_some(since_epoch.as_secs() / 86_400);
    let request = PackageRequest {
        interpreter: String::new(),
        ..request.clone()
    };
    text::digest(format!(
        "{} {} {:?} {day:?}",
        json!(python),
        request.to_json(),
        BTreeMap::from_iter(settings)
    ))
}

/// Replaces `folder` with the packages of `request`. Nothing is left there if that fails.
async fn install(
    installer: &PackageInstaller<'_>,
    python: &BasePython,
    request: &PackageRequest,
    folder: &Path,
) -> Result<()> {
    let is_the_users = |line: &&String| {
        bench_read::requirements::package_of(line)
            .is_some_and(|it| python.packages.contains_key(&it))
    };
    let pins = Vec::from_iter(
        request
            .pins
            .iter()
            .chain(request.locked.iter().filter(is_the_users)),
    );
    let is_empty = pins.is_empty() && request.requirements.is_empty() && request.wheels.is_empty();
    if !is_empty {
        tracing::info!("{}: installing its packages", installer.title);
    }
    let input = json!({
        "folder": folder,
        "requirements": request.requirements,
        "constraints": request.constraints,
        "pins": pins,
        "wheels": request.wheel_paths,
        "options": request.options,
        "upgraded": if request.upgrades { request.without_pins().names() } else { BTreeSet::new() },
        "compiles": python.needs_bytecode,
    });
    folders::remove(folder)?;
    let work = async {
        let listing = PackageListing {
            installed: installer.run("install", request, input).await?,
            base: python.packages.clone(),
            chosen: request.names(),
        };
        folders::replace_file(&folder.join(LISTING_FILE), &serde_json::to_vec(&listing)?)
    };
    work.await.inspect_err(|_| _ = folders::remove(folder))
}
