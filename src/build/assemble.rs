//! Fills a bundle's folder with copies from the store, building what the store lacks.

use super::blueprint::Blueprint;
use super::store::{self, Entry, Receipt, Store};
use super::toolchain::Toolchain;
use super::{cache, compile, copy};
use crate::bundle::site::{self, Site};
use crate::bundle::{INPUTS, Warmth, side_folder};
use crate::interrupt::Interrupt;
use crate::model::{MAX_SIDES, PerSide, SideId};
use crate::store::manifest;
use crate::{folders, refuse, text};
use anyhow::Result;
use std::fs::File;
use std::path::{Path, PathBuf};

/// Part of every key. Raise it when entries are laid out or built in another way.
const STORE_FORMAT: u32 = 1;

/// No other bench uses the bundle while this is held.
pub struct Assembled {
    pub root: PathBuf,
    _lock: File,
}

struct Assembly<'a> {
    blueprint: &'a Blueprint,
    root: &'a Path,
    store: Store,
    /// Each side's entry in the store.
    keys: PerSide<String>,
    lineages: PerSide<String>,
    force: bool,
    interrupt: &'a Interrupt,
}

struct Built<'a> {
    entry: Entry<'a>,
    receipt: Receipt,
    is_new: bool,
}

/// Without `workdir`, the bundle goes in the cache folder.
pub async fn assemble(
    blueprint: &Blueprint,
    workdir: Option<&Path>,
    force: bool,
    interrupt: &Interrupt,
) -> Result<Assembled> {
    let folder = workdir.map_or_else(|| usual_folder(blueprint), Path::to_owned);
    let limit = cache::limit()?;
    let lock = claim(&folder, interrupt).await?;
    let root = folder.canonicalize()?;
    if workdir.is_none() {
        cache::note_bundle(&root, blueprint.is_run_at_once)?;
    }
    // Without its manifest, a bundle that is half old and half new cannot be run.
    folders::remove(&root.join(manifest::FILE_NAME))?;
    let (keys, lineages) = keys_and_lineages(blueprint).await?;
    let assembly = Assembly {
        blueprint,
        root: &root,
        store: Store::open(workdir.and(Some(&root)), force)?,
        keys,
        lineages,
        force,
        interrupt,
    };
    assembly.place_inputs()?;
    let receipts = match assembly.reusable_sides() {
        Some(receipts) => receipts,
        None => {
            let receipts = assembly.place_sides().await?;
            cache::trim(limit);
            receipts
        }
    };
    assembly.write_manifest(receipts)?;
    Ok(Assembled { root, _lock: lock })
}

fn usual_folder(blueprint: &Blueprint) -> PathBuf {
    let digest = text::digest(&blueprint.label);
    cache::Kind::Bundles.folder().join(&digest[..16])
}

/// Takes `folder` for a bundle, unless it holds something else.
async fn claim(folder: &Path, interrupt: &Interrupt) -> Result<File> {
    if let Err(error) = std::fs::create_dir_all(folder) {
        refuse!(
            "cannot use {} for the bundle: {error}; choose another --workdir",
            folder.display()
        );
    }
    let lock = folders::lock(folder, interrupt).await?;
    // A bundle that was moved away from here may have made its store again.
    let mut names = std::fs::read_dir(folder)?
        .flatten()
        .map(|entry| entry.file_name());
    if !folder.join(cache::BUNDLE_MARKER).exists() && names.any(|name| name != store::IN_WORKDIR) {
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

async fn keys_and_lineages(blueprint: &Blueprint) -> Result<(PerSide<String>, PerSide<String>)> {
    let builds_any = blueprint.scripts().next().is_some();
    let toolchain = if builds_any {
        Some(Toolchain::find().await?)
    } else {
        None
    };
    let key = |side| {
        let tools = toolchain.as_ref().zip(blueprint.script(side));
        let tools = tools.map(|(toolchain, script)| toolchain.fingerprint(script));
        let digest = |ours: String| text::digest(format!("{STORE_FORMAT} {ours} {tools:?}"));
        (
            digest(blueprint.fingerprint(side)),
            digest(blueprint.lineage(side)),
        )
    };
    Ok(blueprint.manifest.sides.keys().map(key).unzip())
}

impl Assembly<'_> {
    fn folder(&self, side: SideId) -> PathBuf {
        self.root.join(side_folder(side))
    }

    /// A side's copy also holds what its launches cached, which depends on how it is launched.
    fn key_of_copy(&self, id: SideId) -> String {
        let (recipe, side) = (
            &self.blueprint.workload.recipe,
            &self.blueprint.manifest.sides[id],
        );
        let commands = (
            recipe.run_command(id, side),
            recipe.verify_command(id, side),
            &recipe.run.env,
        );
        let defaults = (&recipe.run.folder, &recipe.vars);
        text::digest(format!(
            "{} {:?} {commands:?} {defaults:?}",
            self.keys[id],
            side.variant.exposed()
        ))
    }

    fn place_inputs(&self) -> Result<()> {
        let (receipt, key) = (
            self.root.join(cache::INPUTS_RECEIPT),
            self.blueprint.extras.inputs_fingerprint(),
        );
        if !self.force && std::fs::read_to_string(&receipt).is_ok_and(|stored| stored == key) {
            return Ok(());
        }
        folders::remove(&receipt)?;
        folders::remove(&self.root.join(INPUTS))?;
        if self.blueprint.extras.has_inputs() {
            self.blueprint.extras.store_inputs(self.root)?;
            folders::replace_file(&receipt, key.as_bytes())?;
        }
        Ok(())
    }

    /// All of them or none: a side that kept its caches must not meet one that starts cold.
    fn reusable_sides(&self) -> Option<PerSide<Receipt>> {
        if !Warmth::of(self.root).is_even(self.keys.keys()) {
            return None;
        }
        let receipts = self.keys.keys().map(|side| {
            self.store
                .receipt_in(&self.folder(side), &self.key_of_copy(side))
        });
        let receipts = receipts.collect::<Option<_>>()?;
        for side in self.keys.keys() {
            tracing::info!("{}: already built", self.blueprint.title(side));
        }
        Some(receipts)
    }

    async fn place_sides(&self) -> Result<PerSide<Receipt>> {
        for side in self.keys.keys() {
            folders::remove(&Receipt::path_in(&self.folder(side)))?;
        }
        // A search asks again without a side that does not build, so nothing is copied before all have.
        for side in self.keys.keys() {
            if !self.built(side).await?.is_new && self.blueprint.twin(side).is_none() {
                tracing::info!("{}: already built", self.blueprint.title(side));
            }
        }
        let mut receipts = PerSide::new();
        for side in self.keys.keys() {
            receipts.push(self.place_side(side).await?);
        }
        Ok(receipts)
    }

    async fn built(&self, side: SideId) -> Result<Built<'_>> {
        let entry = self.store.lock(&self.keys[side], self.interrupt).await?;
        let stored = entry.receipt();
        let is_new = stored.is_none();
        let receipt = match stored {
            Some(receipt) => receipt,
            None => {
                let make = async |folder: &Path| {
                    compile::make(
                        self.blueprint,
                        side,
                        &self.store,
                        folder,
                        &self.lineages[side],
                        self.interrupt,
                    )
                    .await
                };
                entry.fill(make).await?
            }
        };
        cache::note_use(&entry.folder);
        Ok(Built {
            entry,
            receipt,
            is_new,
        })
    }

    async fn place_side(&self, side: SideId) -> Result<Receipt> {
        let Built {
            entry,
            receipt: built,
            ..
        } = self.built(side).await?;
        let (kept, built_in) = (
            entry.folder.join(store::KEPT),
            entry.folder.join(site::SIDE),
        );
        let to = self.folder(side);
        let replace =
            move || folders::remove(&to).and_then(|()| copy::copy_folder(&kept, &built_in, &to));
        self.interrupt.or_blocking(replace).await?;
        // For whoever runs the bundle's programs by hand.
        if let Some(site) = Site::of(&self.folder(side)).filter(|site| site.folder == entry.folder)
        {
            site.lead_to(self.root, side)?;
        }
        let receipt = Receipt {
            key: self.key_of_copy(side),
            ..built
        };
        receipt.write(&self.folder(side))?;
        Ok(receipt)
    }

    fn write_manifest(&self, receipts: PerSide<Receipt>) -> Result<()> {
        for unused in (receipts.len()..MAX_SIDES).map(|side| self.folder(SideId(side))) {
            if Receipt::path_in(&unused).exists() {
                folders::remove(&unused)?;
            }
        }
        let mut manifest = self.blueprint.manifest.clone();
        if self.blueprint.scripts().next().is_some() {
            manifest.built_on = crate::launch::machine::platform();
        }
        for (side, receipt) in receipts.into_iter_enumerated() {
            if self.blueprint.twin(side).is_none() {
                manifest.warnings.extend(
                    receipt
                        .made
                        .lfs_pointers
                        .map(|pointers| pointers.finding(side)),
                );
            }
        }
        folders::replace_file(
            &self.root.join(manifest::FILE_NAME),
            manifest::to_json(&manifest).as_bytes(),
        )
    }
}
