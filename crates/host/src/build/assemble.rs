//! Fills a bundle's folder with a copy of each side from the build store, and builds the sides that
//! the store lacks. Each side gets its own copy, so that what its launches write cannot affect the
//! store or another side.

use super::compile::BuildFailed;
use super::dependencies::BuildDependencies;
use super::plan::BuildPlan;
use super::store::{self, BuildMetadata, BuildReceipt, BuildStore};
use super::stored_builds::StoredBuilds;
use super::{copy, review};
use anyhow::{Context, Result};
use bench_core::model::{MAX_SIDES, PerSide, SideId};
use bench_core::store::manifest;
use bench_core::{folders, refuse, text};
use bench_runner::bundle::as_built::{self, StoredCopy};
use bench_runner::bundle::build_site::{self, BuildSite};
use bench_runner::bundle::{BUNDLE_MARKER, CacheWarmth, INPUTS, settling, side_folder};
use bench_runner::cache;
use bench_runner::interrupt::Interrupt;
use bench_runner::isolation::{InputsSnapshot, Redirects};
use bench_runner::launch::gpu::telemetry::GpuTelemetry;
use bench_runner::lock;
use bench_runner::packages::{NotInstallable, PackageEnvironment, PackageRequest};
use std::fs::File;
use std::path::{Path, PathBuf};

/// The folder of a fully assembled bundle. No other bench process uses the bundle while this is
/// held.
pub struct LockedBundleFolder {
    pub root: PathBuf,
    /// What the sides' builds took from this machine.
    pub dependencies: Vec<BuildDependencies>,
    _lock: File,
}

/// Builds the sides of a `BuildPlan`, and copies them into one bundle's folder.
struct BundleAssembler<'a> {
    build_plan: &'a BuildPlan,
    root: &'a Path,
    force: bool,
    /// Each side's request for Python packages, if it has one.
    packages: PerSide<Option<PackageRequest>>,
    interrupt: &'a Interrupt,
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
    let mut store = BuildStore::open(workdir.and(Some(&root)), &build_plan.manifest().repository);
    if force {
        store.start_new_generation()?;
    }
    let packages = |side| {
        let mut request = build_plan.packages(side)?.clone();
        request.stamp += store.generation();
        Some(request)
    };
    let assembler = BundleAssembler {
        packages: build_plan.manifest().sides.keys().map(packages).collect(),
        build_plan,
        root: &root,
        force,
        interrupt,
    };
    assembler.install_inputs().await?;
    let (receipts, redirects) = assembler.install_reviewed_sides(&mut store, limit).await?;
    assembler.write_manifest(&receipts, &redirects)?;
    Ok(LockedBundleFolder {
        root,
        dependencies: receipts
            .into_iter()
            .map(|it| it.metadata.dependencies)
            .collect(),
        _lock: lock,
    })
}

fn default_folder(build_plan: &BuildPlan) -> PathBuf {
    let folder = |key| {
        cache::CacheSection::Bundles
            .folder()
            .join(&text::digest(key)[..16])
    };
    let is_in_use = |it: &PathBuf| File::open(it).is_ok_and(|it| it.try_lock().is_err());
    let policy = build_plan.cache_policy();
    (policy.baseline_key.as_ref().map(folder))
        .filter(|it| !is_in_use(it))
        .unwrap_or_else(|| folder(&policy.bundle_key))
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
    if !folder.join(BUNDLE_MARKER).exists() && names.any(|name| name != store::WORKDIR_STORE) {
        refuse!(
            "{} holds files that bench did not make; give --workdir a new or empty folder",
            folder.display()
        );
    }
    std::fs::write(
        folder.join(BUNDLE_MARKER),
        "bench replaces the one-letter folders here.\n",
    )?;
    Ok(lock)
}

impl BundleAssembler<'_> {
    fn folder(&self, side: SideId) -> PathBuf {
        self.root.join(side_folder(side))
    }

    /// Returns the key of a side's copy in the bundle. The copy also holds what its launches
    /// cached, so the key covers how the side is launched as well as how it is built.
    fn own_key_of_copy(&self, builds: &StoredBuilds, id: SideId) -> String {
        let recipe = &self.build_plan.workload().recipe;
        let side = &self.build_plan.manifest().sides[id];
        let commands = (
            recipe.run_command(id, side),
            recipe.verify_command(id, side),
            &recipe.run.env,
        );
        let folder_and_vars = (&recipe.run.folder, &recipe.vars);
        text::digest(format!(
            "{id} {:?} {:?} {commands:?} {folder_and_vars:?} {:?}",
            builds.keys[id],
            side.variant.exposed(),
            self.packages[id].as_ref().map(PackageRequest::to_json)
        ))
    }

    /// Returns that key with those of all builds, which were judged beside each other.
    fn key_of_copy(&self, builds: &StoredBuilds, id: SideId) -> String {
        let all = text::digest(format!("{:?}", builds.keys));
        self.own_key_of_copy(builds, id) + &all
    }

    async fn install_inputs(&self) -> Result<()> {
        let receipt_file = self.root.join(cache::INPUTS_RECEIPT);
        let key = self.build_plan.extras().inputs_fingerprint();
        let is_current = std::fs::read_to_string(&receipt_file).is_ok_and(|stored| stored == key);
        if !InputsSnapshot::take_spoilt_mark(self.root) && !self.force && is_current {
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

    /// Installs the packages of each side that has a build, which may need them. The others get theirs
    /// where they are launched.
    async fn environments_for_builds(&self) -> Result<PerSide<Option<PackageEnvironment>>> {
        let (plan, mut environments) = (self.build_plan, PerSide::new());
        for (side, request) in self.packages.iter_enumerated() {
            let Some(request) = request.as_ref().filter(|_| plan.script(side).is_some()) else {
                environments.push(None);
                continue;
            };
            let installer = plan.installer(side, self.root, self.interrupt);
            let failed = |error: anyhow::Error| match error.downcast() {
                Ok(NotInstallable { cause, quoted }) => BuildFailed {
                    side,
                    title: plan.title(side),
                    cause,
                    quoted,
                }
                .into(),
                Err(error) => error,
            };
            environments.push(Some(
                PackageEnvironment::provide(&installer, request)
                    .await
                    .map_err(failed)?,
            ));
        }
        Ok(environments)
    }

    /// Installs builds of the sides that have kept to their own code. Returns their receipts, and the
    /// redirects that this took.
    async fn install_reviewed_sides(
        &self,
        store: &mut BuildStore,
        cache_limit: u64,
    ) -> Result<(PerSide<BuildReceipt>, Redirects)> {
        let plan = self.build_plan;
        let recipe = &plan.workload().recipe;
        let mut redirects = Redirects::load(&store.redirects_file(), recipe);
        let environments = self.environments_for_builds().await?;
        let keys = StoredBuilds::of(plan, store, &redirects, &environments, self.interrupt).keys;
        store.stop_reuse_if_misled(keys.iter())?;
        let mut redirected_for = None;
        loop {
            let applied = redirects.clone();
            let mut builds = StoredBuilds::of(plan, store, &applied, &environments, self.interrupt);
            if let Some(receipts) = self.receipts_of_reusable_copies(store, &builds) {
                return Ok((receipts, redirects));
            }
            let mut receipts = self.install_sides(&mut builds).await;
            if let Some(violation) = &redirected_for {
                let explain = || {
                    format!(
                        "the sides were pointed at their own files, because otherwise a build {violation}"
                    )
                };
                receipts = receipts.with_context(explain);
            }
            let receipts = receipts?;
            cache::trim(cache_limit);
            let changing = builds.changing_file.as_ref();
            match review::review_builds(plan, self.root, &receipts, changing, &mut redirects)? {
                Some(violation) => redirected_for = Some(violation),
                None => {
                    if redirected_for.is_some() {
                        redirects.save(&store.redirects_file(), recipe);
                    }
                    return Ok((self.write_receipts(&builds, receipts)?, redirects));
                }
            }
        }
    }

    /// Returns the sides' receipts if all the copies in the bundle can be kept as they are, and need
    /// not be judged again.
    fn receipts_of_reusable_copies(
        &self,
        store: &BuildStore,
        builds: &StoredBuilds,
    ) -> Option<PerSide<BuildReceipt>> {
        if !CacheWarmth::of(self.root).is_equally_warm(builds.keys.keys()) {
            return None;
        }
        let receipts = builds.keys.keys().map(|side| {
            let receipt = store.receipt_in(&self.folder(side), &self.key_of_copy(builds, side));
            receipt.filter(|_| as_built::is_available(&self.folder(side)))
        });
        let receipts: PerSide<_> = receipts.collect::<Option<_>>()?;
        // The copies got their receipts only once they had been accepted beside each other.
        if receipts
            .iter()
            .any(|it| it.metadata.dependencies.first_change().is_some())
        {
            return None;
        }
        for side in receipts.keys() {
            self.build_plan.log_reuse(side);
        }
        Some(receipts)
    }

    async fn install_sides(&self, builds: &mut StoredBuilds<'_>) -> Result<PerSide<BuildReceipt>> {
        let mut present = PerSide::new();
        for side in builds.keys.keys() {
            present.push(BuildReceipt::read(&self.folder(side)));
            folders::remove(&BuildReceipt::path_in(&self.folder(side)))?;
        }
        // Build every side before copying any. If one fails, a search tries again without it, and
        // the copies would be wasted.
        builds.bring_up_to_date().await?;
        let mut receipts = PerSide::new();
        for side in builds.keys.keys() {
            receipts.push(
                self.install_side(builds, side, present[side].take())
                    .await?,
            );
        }
        Ok(receipts)
    }

    /// Marks the sides' copies as complete.
    fn write_receipts(
        &self,
        builds: &StoredBuilds,
        receipts: PerSide<BuildReceipt>,
    ) -> Result<PerSide<BuildReceipt>> {
        let write = |(side, stored): (SideId, BuildReceipt)| {
            let receipt = BuildReceipt {
                key: self.key_of_copy(builds, side),
                metadata: BuildMetadata {
                    uses: None,
                    ..stored.metadata
                },
                ..stored
            };
            receipt.write(&self.folder(side)).map(|()| receipt)
        };
        receipts.into_iter_enumerated().map(write).collect()
    }

    /// Copies a side from the store. The `present` copy stays, with its warm caches, if it is of the
    /// same build and one launch will make the other sides as warm.
    async fn install_side(
        &self,
        builds: &mut StoredBuilds<'_>,
        side: SideId,
        present: Option<BuildReceipt>,
    ) -> Result<BuildReceipt> {
        let (entry, receipt) = builds.lock(side).await?;
        let stored_side = entry.folder.join(build_site::KEPT_FOLDER);
        let built_in = entry.folder.join(build_site::SIDE_FOLDER);
        let (to, packages) = (self.folder(side), self.packages[side].clone());
        let replace = move || {
            folders::remove(&to).and_then(|()| copy::copy_folder(&stored_side, &built_in, &to))?;
            packages.iter().try_for_each(|it| it.write(&to))?;
            StoredCopy::record(&to, &stored_side)
        };
        let is_the_same_build = present.is_some_and(|it| {
            it.key.starts_with(&self.own_key_of_copy(builds, side))
                && (&it.generation, &it.batch) == (&receipt.generation, &receipt.batch)
        });
        let folder = self.folder(side);
        if !(is_the_same_build && settling::is_settled(&folder) && as_built::is_available(&folder))
        {
            self.interrupt.run_blocking_or_abandon(replace).await?;
        }
        // Link the original build path to this copy, for users who run the bundle's programs by
        // hand.
        if let Some(site) =
            BuildSite::read(&self.folder(side)).filter(|site| site.folder == entry.folder)
        {
            site.link_to_side(self.root, side)?;
        }
        Ok(receipt)
    }

    /// Writes the manifest, which completes the bundle, after removing any sides left over from a
    /// larger comparison.
    fn write_manifest(
        &self,
        receipts: &PerSide<BuildReceipt>,
        redirects: &Redirects,
    ) -> Result<()> {
        for unused in (receipts.len()..MAX_SIDES).map(|side| self.folder(SideId(side))) {
            if BuildReceipt::path_in(&unused).exists() {
                folders::remove(&unused)?;
            }
        }
        let mut manifest = self.build_plan.manifest().clone();
        if self.build_plan.scripts().next().is_some() {
            manifest.native_build_platform = bench_runner::launch::machine::docker_platform();
        }
        if (receipts.iter()).any(|it| it.metadata.dependencies.compiles_for_this_gpu()) {
            manifest.built_for_gpus = GpuTelemetry::open().map_or(Vec::new(), |it| it.models());
        }
        manifest.notes.extend(redirects.findings());
        for (side, receipt) in receipts.iter_enumerated() {
            if self.build_plan.identical_earlier_side(side).is_none()
                && let Some(pointers) = receipt.metadata.lfs_pointers.clone()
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
