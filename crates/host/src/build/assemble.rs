//! Fills a bundle's folder with a copy of each side from the build store, and builds the sides that
//! the store lacks. Each side gets its own copy, so that what its launches write cannot affect the
//! store or another side.

use super::plan::BuildPlan;
use super::store::{self, BuildReceipt, BuildStore, StoreEntry};
use super::toolchain::HostToolchain;
use super::{cache, compile, copy};
use anyhow::Result;
use bench_core::model::{MAX_SIDES, PerSide, SideId};
use bench_core::store::manifest;
use bench_core::{folders, refuse, text};
use bench_runner::bundle::as_built::{self, StoredCopy};
use bench_runner::bundle::build_site::{self, BuildSite};
use bench_runner::bundle::{CacheWarmth, INPUTS, side_folder};
use bench_runner::interrupt::Interrupt;
use bench_runner::lock;
use std::fs::File;
use std::path::{Path, PathBuf};

/// The version of the build store's format, which is part of every entry's key. Raise it when
/// entries are laid out or built differently.
const STORE_FORMAT: u32 = 1;

/// The folder of a fully assembled bundle. No other bench process uses the bundle while this is
/// held.
pub struct LockedBundleFolder {
    pub root: PathBuf,
    _lock: File,
}

/// Builds the sides of a `BuildPlan`, and copies them into one bundle's folder.
struct BundleAssembler<'a> {
    build_plan: &'a BuildPlan,
    root: &'a Path,
    store: BuildStore,
    /// The key of each side's entry in the build store.
    store_keys: PerSide<String>,
    /// For each side, a digest of how it is built, without its commit. Stored builds with the same
    /// digest may supply compiler output.
    keys_without_commit: PerSide<String>,
    force: bool,
    interrupt: &'a Interrupt,
}

/// A locked entry of the build store that holds a finished build.
struct BuiltEntry<'a> {
    entry: StoreEntry<'a>,
    receipt: BuildReceipt,
    /// The build was made just now, and not found in the store.
    is_new: bool,
}

/// Builds whatever the plan needs, and assembles the bundle in `workdir`, or without one in the
/// cache folder.
pub async fn assemble(
    build_plan: &BuildPlan,
    workdir: Option<&Path>,
    force: bool,
    interrupt: &Interrupt,
) -> Result<LockedBundleFolder> {
    let folder = workdir.map_or_else(|| default_folder(build_plan), Path::to_owned);
    let limit = cache::limit()?;
    let lock = claim_folder(&folder, interrupt).await?;
    let root = folder.canonicalize()?;
    if workdir.is_none() {
        cache::mark_bundle_used(&root, build_plan.cache_policy().is_run_immediately)?;
    }
    // Remove the manifest first, so that a half-updated bundle cannot be run.
    folders::remove(&root.join(manifest::FILE_NAME))?;
    let (store_keys, keys_without_commit) = store_and_reuse_keys(build_plan).await?;
    let assembler = BundleAssembler {
        build_plan,
        root: &root,
        store: BuildStore::open(workdir.and(Some(&root)), force)?,
        store_keys,
        keys_without_commit,
        force,
        interrupt,
    };
    assembler.install_inputs().await?;
    let receipts = match assembler.receipts_of_reusable_copies() {
        Some(receipts) => receipts,
        None => {
            let receipts = assembler.install_sides().await?;
            cache::trim(limit);
            receipts
        }
    };
    assembler.write_manifest(receipts)?;
    Ok(LockedBundleFolder { root, _lock: lock })
}

fn default_folder(build_plan: &BuildPlan) -> PathBuf {
    let digest = text::digest(&build_plan.cache_policy().bundle_key);
    cache::CacheSection::Bundles.folder().join(&digest[..16])
}

/// Locks `folder` and marks it as a bundle. It refuses a folder that holds files which bench did
/// not make.
async fn claim_folder(folder: &Path, interrupt: &Interrupt) -> Result<File> {
    if let Err(error) = std::fs::create_dir_all(folder) {
        refuse!(
            "cannot use {} for the bundle: {error}; choose another --workdir",
            folder.display()
        );
    }
    let lock = lock::folder(folder, interrupt).await?;
    // A folder that holds only a build store counts as empty: a bundle that was moved out of it may
    // have recreated its store's folder.
    let mut names = std::fs::read_dir(folder)?
        .flatten()
        .map(|entry| entry.file_name());
    if !folder.join(cache::BUNDLE_MARKER).exists() && names.any(|name| name != store::WORKDIR_STORE)
    {
        refuse!(
            "{} holds files that bench did not make; give --workdir a new or empty folder",
            folder.display()
        );
    }
    std::fs::write(
        folder.join(cache::BUNDLE_MARKER),
        "bench replaces the one-letter folders here.\n",
    )?;
    Ok(lock)
}

/// Returns each side's key in the build store, and each side's reuse key, which is the same for
/// builds that differ only in their source.
async fn store_and_reuse_keys(
    build_plan: &BuildPlan,
) -> Result<(PerSide<String>, PerSide<String>)> {
    let builds_any = build_plan.scripts().next().is_some();
    let toolchain = if builds_any {
        Some(HostToolchain::detect().await?)
    } else {
        None
    };
    let key = |side| {
        let tools = toolchain.as_ref().zip(build_plan.script(side));
        let tools = tools.map(|(toolchain, script)| toolchain.fingerprint(script));
        let digest =
            |fingerprint: String| text::digest(format!("{STORE_FORMAT} {fingerprint} {tools:?}"));
        (
            digest(build_plan.fingerprint(side)),
            digest(build_plan.reuse_fingerprint(side)),
        )
    };
    Ok(build_plan.manifest().sides.keys().map(key).unzip())
}

impl BundleAssembler<'_> {
    fn folder(&self, side: SideId) -> PathBuf {
        self.root.join(side_folder(side))
    }

    /// Returns the key of a side's copy in the bundle. The copy also holds what its launches
    /// cached, so the key covers how the side is launched as well as how it is built.
    fn key_of_copy(&self, id: SideId) -> String {
        let recipe = &self.build_plan.workload().recipe;
        let side = &self.build_plan.manifest().sides[id];
        let commands = (
            recipe.run_command(id, side),
            recipe.verify_command(id, side),
            &recipe.run.env,
        );
        let folder_and_vars = (&recipe.run.folder, &recipe.vars);
        text::digest(format!(
            "{} {:?} {commands:?} {folder_and_vars:?}",
            self.store_keys[id],
            side.variant.exposed()
        ))
    }

    async fn install_inputs(&self) -> Result<()> {
        let receipt_file = self.root.join(cache::INPUTS_RECEIPT);
        let key = self.build_plan.extras().inputs_fingerprint();
        if !self.force && std::fs::read_to_string(&receipt_file).is_ok_and(|stored| stored == key) {
            return Ok(());
        }
        folders::remove(&receipt_file)?;
        folders::remove(&self.root.join(INPUTS))?;
        if self.build_plan.extras().has_inputs() {
            self.build_plan
                .store_inputs(self.root, self.interrupt)
                .await?;
            folders::replace_file(&receipt_file, key.as_bytes())?;
        }
        Ok(())
    }

    /// Returns the sides' receipts if all the copies in the bundle can be kept. It is all or none,
    /// because a side with warm caches must not be compared with one that starts cold.
    fn receipts_of_reusable_copies(&self) -> Option<PerSide<BuildReceipt>> {
        if !CacheWarmth::of(self.root).is_equally_warm(self.store_keys.keys()) {
            return None;
        }
        let receipts = self.store_keys.keys().map(|side| {
            self.store
                .receipt_in(&self.folder(side), &self.key_of_copy(side))
                .filter(|_| as_built::is_available(&self.folder(side)))
        });
        let receipts = receipts.collect::<Option<_>>()?;
        for side in self.store_keys.keys() {
            tracing::info!("{}: already built", self.build_plan.title(side));
        }
        Some(receipts)
    }

    async fn install_sides(&self) -> Result<PerSide<BuildReceipt>> {
        for side in self.store_keys.keys() {
            folders::remove(&BuildReceipt::path_in(&self.folder(side)))?;
        }
        // Build every side before copying any. If one fails, a search tries again without it, and
        // the copies would be wasted.
        for side in self.store_keys.keys() {
            if !self.ensure_built(side).await?.is_new
                && self.build_plan.identical_earlier_side(side).is_none()
            {
                tracing::info!("{}: already built", self.build_plan.title(side));
            }
        }
        let mut receipts = PerSide::new();
        for side in self.store_keys.keys() {
            receipts.push(self.install_side(side).await?);
        }
        Ok(receipts)
    }

    async fn ensure_built(&self, side: SideId) -> Result<BuiltEntry<'_>> {
        let entry = self
            .store
            .lock(&self.store_keys[side], self.interrupt)
            .await?;
        let stored = entry.receipt();
        let is_new = stored.is_none();
        let receipt = match stored {
            Some(receipt) => receipt,
            None => {
                let make = async |folder: &Path| {
                    compile::build_entry(
                        self.build_plan,
                        side,
                        &self.store,
                        folder,
                        &self.keys_without_commit[side],
                        self.interrupt,
                    )
                    .await
                };
                entry.fill(make).await?
            }
        };
        cache::mark_used(&entry.folder);
        Ok(BuiltEntry {
            entry,
            receipt,
            is_new,
        })
    }

    async fn install_side(&self, side: SideId) -> Result<BuildReceipt> {
        let BuiltEntry {
            entry,
            receipt: stored_receipt,
            ..
        } = self.ensure_built(side).await?;
        let stored_side = entry.folder.join(store::BUILT_SIDE_FOLDER);
        let built_in = entry.folder.join(build_site::SIDE_FOLDER);
        let to = self.folder(side);
        let replace = move || {
            folders::remove(&to).and_then(|()| copy::copy_folder(&stored_side, &built_in, &to))?;
            StoredCopy::record(&to, &stored_side)
        };
        self.interrupt.run_blocking_or_abandon(replace).await?;
        // Link the original build path to this copy, for users who run the bundle's programs by
        // hand.
        if let Some(site) =
            BuildSite::read(&self.folder(side)).filter(|site| site.folder == entry.folder)
        {
            site.link_to_side(self.root, side)?;
        }
        let receipt = BuildReceipt {
            key: self.key_of_copy(side),
            ..stored_receipt
        };
        receipt.write(&self.folder(side))?;
        Ok(receipt)
    }

    /// Writes the manifest, which completes the bundle, after removing any sides left over from a
    /// larger comparison.
    fn write_manifest(&self, receipts: PerSide<BuildReceipt>) -> Result<()> {
        for unused in (receipts.len()..MAX_SIDES).map(|side| self.folder(SideId(side))) {
            if BuildReceipt::path_in(&unused).exists() {
                folders::remove(&unused)?;
            }
        }
        let mut manifest = self.build_plan.manifest().clone();
        if self.build_plan.scripts().next().is_some() {
            manifest.native_build_platform = bench_runner::launch::machine::docker_platform();
        }
        for (side, receipt) in receipts.into_iter_enumerated() {
            if self.build_plan.identical_earlier_side(side).is_none()
                && let Some(pointers) = receipt.metadata.lfs_pointers
            {
                manifest.warnings.push(pointers.finding(side));
            }
        }
        folders::replace_file(
            &self.root.join(manifest::FILE_NAME),
            manifest::to_json(&manifest).as_bytes(),
        )
    }
}
