//! Makes sure that the store holds a valid build of every side. A stored build is valid while all
//! that it read is unchanged. If that cannot be told, it is valid only beside the builds that were
//! made with it. Building one side may change what another read, so all are checked again after any.

use super::compile::SideBuilder;
use super::plan::BuildPlan;
use super::store::{self, BuildReceipt, BuildStore, StoreEntry};
use super::{dependencies, surroundings};
use anyhow::Result;
use bench_core::model::{PerSide, SideId};
use bench_core::text;
use bench_runner::cache;
use bench_runner::interrupt::Interrupt;
use bench_runner::isolation::Redirects;
use bench_runner::packages::PackageEnvironment;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// The version of the build store's format, which is part of every entry's key. Raise it when
/// entries are laid out or built differently.
const STORE_FORMAT: u32 = 3;
/// A side is built again if a file that it read changes before all sides are done, but only once.
const MAX_BUILDS_OF_A_SIDE: usize = 2;

/// The builds in the store that a plan's sides need.
pub struct StoredBuilds<'a> {
    plan: &'a BuildPlan,
    store: &'a BuildStore,
    redirects: &'a Redirects,
    environments: &'a PerSide<Option<PackageEnvironment>>,
    /// The key of each side's entry.
    pub keys: PerSide<String>,
    /// For each side, a digest of how it is built, without its commit. Stored builds with the same
    /// digest may supply compiler output.
    reuse_keys: PerSide<String>,
    /// How often each key has been built just now.
    times_built: HashMap<String, usize>,
    /// A file that has changed under every build of this side. The builds must not be used then.
    pub changing_file: Option<(SideId, PathBuf)>,
    interrupt: &'a Interrupt,
}

impl<'a> StoredBuilds<'a> {
    pub fn of(
        plan: &'a BuildPlan,
        store: &'a BuildStore,
        redirects: &'a Redirects,
        environments: &'a PerSide<Option<PackageEnvironment>>,
        interrupt: &'a Interrupt,
    ) -> StoredBuilds<'a> {
        let shared = &plan.workload().recipe.shared_paths;
        let keys_of = |side: SideId| {
            let how = plan.script(side).map(|_| {
                (
                    surroundings::fingerprint(&plan.workload().recipe),
                    redirects,
                    shared,
                    environments[side].as_ref().map(|it| &it.folder),
                )
            });
            let digest = |what: String| text::digest(format!("{STORE_FORMAT} {what} {how:?}"));
            (
                digest(plan.fingerprint(side)),
                digest(plan.reuse_fingerprint(side) + store.generation()),
            )
        };
        let (keys, reuse_keys) = plan.manifest().sides.keys().map(keys_of).unzip();
        StoredBuilds {
            plan,
            store,
            redirects,
            environments,
            keys,
            reuse_keys,
            times_built: HashMap::new(),
            changing_file: None,
            interrupt,
        }
    }

    /// Whether every side that has a build command got its receipt from one bench process.
    fn were_made_together(&self, receipts: &PerSide<Option<BuildReceipt>>) -> bool {
        let built = receipts
            .iter_enumerated()
            .filter(|(side, _)| self.plan.script(*side).is_some());
        let batches =
            Vec::from_iter(built.map(|(_, receipt)| receipt.as_ref().map(|it| &it.batch)));
        batches
            .iter()
            .all(|batch| batch.is_some() && *batch == batches[0])
    }

    /// Says why the build of `receipt` must not be used, if it must not.
    fn why_stale(&self, receipt: &BuildReceipt, were_made_together: bool) -> Option<String> {
        let dependencies = &receipt.metadata.dependencies;
        let is_new = self.times_built.contains_key(&receipt.key);
        let stands_alone = !is_new && !were_made_together && receipt.batch != store::this_batch();
        if let Some(unseen) = dependencies.unseen.filter(|_| stands_alone) {
            return Some(unseen.to_string());
        }
        let changed = if is_new {
            dependencies.changed_content().map(dependencies::name_of)
        } else {
            dependencies.first_change()
        };
        changed.map(|what| format!("{what} has changed"))
    }

    /// Builds every side whose stored build is missing or stale.
    pub async fn bring_up_to_date(&mut self) -> Result<()> {
        let receipts = self.keys.iter().map(|key| self.store.receipt_of(key));
        let mut were_made_together = self.were_made_together(&receipts.collect());
        loop {
            let mut has_built = false;
            for side in self.keys.keys() {
                let entry = self.store.lock(&self.keys[side], self.interrupt).await?;
                if let Some(receipt) = entry.receipt() {
                    let Some(reason) = self.why_stale(&receipt, were_made_together) else {
                        continue;
                    };
                    if self.times_built.get(&receipt.key) >= Some(&MAX_BUILDS_OF_A_SIDE)
                        && let Some(file) = receipt.metadata.dependencies.changed_content()
                    {
                        self.changing_file = Some((side, file.to_owned()));
                        continue;
                    }
                    let title = self.plan.title(side);
                    tracing::info!("{title}: its stored build is out of date, because {reason}");
                }
                self.build(side, &entry).await?;
                (has_built, were_made_together) = (true, false);
            }
            if !has_built {
                break;
            }
        }
        for side in self
            .keys
            .keys()
            .filter(|side| self.plan.identical_earlier_side(*side).is_none())
        {
            if !self.times_built.contains_key(&self.keys[side]) {
                self.plan.log_reuse(side);
            }
        }
        Ok(())
    }

    async fn build(&mut self, side: SideId, entry: &StoreEntry<'_>) -> Result<BuildReceipt> {
        let make = async |entry: &Path| {
            let builder = SideBuilder {
                plan: self.plan,
                side,
                store: self.store,
                entry,
                redirects: self.redirects,
                environment: self.environments[side].as_ref(),
                interrupt: self.interrupt,
            };
            builder.build(&self.reuse_keys[side]).await
        };
        let receipt = entry.fill(make).await?;
        *self.times_built.entry(self.keys[side].clone()).or_default() += 1;
        cache::mark_used(&entry.folder);
        Ok(receipt)
    }

    /// Locks the entry of `side`, and builds it if another process has evicted it meanwhile.
    pub async fn lock(&mut self, side: SideId) -> Result<(StoreEntry<'a>, BuildReceipt)> {
        let entry = self.store.lock(&self.keys[side], self.interrupt).await?;
        let receipt = match entry.receipt() {
            Some(receipt) => receipt,
            None => self.build(side, &entry).await?,
        };
        cache::mark_used(&entry.folder);
        Ok((entry, receipt))
    }
}
