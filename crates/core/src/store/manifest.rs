//! Reads and writes `bundle.json`, the manifest that describes a bundle (a movable folder of built
//! sides). It holds the recipe, sides and variables that are needed to run the bundle later or on
//! another machine.

use super::typed::StoredTypedValue;
use super::{decode, encode, format1};
use crate::model::{BundleManifest, Finding, MAX_SIDES, PerSide, Side, VariableAxis, Vars};
use crate::{refuse, text, words};
use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use std::path::Path;

pub const FILE_NAME: &str = "bundle.json";
const FORMAT: u32 = 1;
const MAX_BYTES: usize = 64 << 20;

/// The JSON form of a bundle's manifest, `bundle.json`.
#[derive(Serialize, Deserialize)]
struct StoredManifest {
    format: u32,
    name: String,
    repository: String,
    recipe_origin: String,
    recipe: String,
    vars: format1::StoredVars,
    build_vars: Vec<String>,
    sides: Vec<format1::StoredSide>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    untracked: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    changed_files: Vec<Vec<String>>,
    notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    typed_notes: Vec<StoredTypedValue<Finding>>,
    warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    typed_warnings: Vec<StoredTypedValue<Finding>>,
    built_on: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    built_for_gpus: Vec<String>,
    arguments: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    runs_in_place: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    default_precision_pct: Option<f64>,
}

/// Serialises the manifest. Variable values are written with their secrets, because launches need
/// them; a bundle with secret values is refused when an image is built.
pub fn to_json(manifest: &BundleManifest) -> String {
    let side = |side: &Side| format1::StoredSide {
        variant: side.variant.exposed(),
        ..encode::side(side)
    };
    let file = StoredManifest {
        format: FORMAT,
        name: manifest.name.clone(),
        repository: manifest.repository.clone(),
        recipe_origin: manifest.recipe_origin.clone(),
        recipe: manifest.recipe.clone(),
        vars: manifest.vars.exposed(),
        build_vars: manifest.build_vars.clone(),
        sides: manifest.sides.iter().map(side).collect(),
        untracked: manifest.untracked.clone(),
        changed_files: manifest.changed_files.clone().into(),
        notes: manifest.notes.iter().map(words::finding).collect(),
        typed_notes: StoredTypedValue::list(&manifest.notes),
        warnings: manifest.warnings.iter().map(words::finding).collect(),
        typed_warnings: StoredTypedValue::list(&manifest.warnings),
        built_on: manifest.native_build_platform.clone(),
        built_for_gpus: manifest.built_for_gpus.clone(),
        arguments: manifest.rebuild_arguments.clone(),
        runs_in_place: manifest.runs_in_place,
        default_precision_pct: manifest.default_precision_pct,
    };
    serde_json::to_string_pretty(&file).expect("a manifest is plain data")
}

/// Reads the manifest of the bundle whose folder is `root`.
pub fn read(root: &Path) -> Result<BundleManifest> {
    let path = root.join(FILE_NAME);
    if !path.is_file() {
        refuse!(
            "{} holds no bundle; make one with `bench prepare A B`, and pass its folder as --root",
            root.display()
        );
    }
    let damaged = || {
        format!(
            "{} is damaged; make the bundle again with `bench prepare`",
            path.display()
        )
    };
    let json: serde_json::Value =
        serde_json::from_str(&text::read(&path, MAX_BYTES)?).with_context(damaged)?;
    if json["format"]
        .as_u64()
        .is_some_and(|format| format > FORMAT.into())
    {
        refuse!(
            "{} was made by a newer bench; upgrade bench to run it",
            root.display()
        );
    }
    let file: StoredManifest = serde_json::from_value(json).with_context(damaged)?;
    ensure!((2..=MAX_SIDES).contains(&file.sides.len()), damaged());
    ensure!(file.changed_files.len() <= file.sides.len(), damaged());
    Ok(BundleManifest {
        name: file.name,
        repository: file.repository,
        recipe_origin: file.recipe_origin,
        recipe: file.recipe,
        vars: Vars::from_user_input(file.vars),
        build_vars: file.build_vars,
        sides: sides(file.sides),
        untracked: file.untracked,
        changed_files: file.changed_files.into(),
        notes: decode::findings(file.typed_notes, file.notes),
        warnings: decode::findings(file.typed_warnings, file.warnings),
        native_build_platform: file.built_on,
        built_for_gpus: file.built_for_gpus,
        rebuild_arguments: file.arguments,
        runs_in_place: file.runs_in_place,
        default_precision_pct: file.default_precision_pct,
    })
}

/// Converts the stored sides, and decides again which of their variant values are secret. All
/// values of one variable go through `VariableAxis::new` together, so that each hidden value gets
/// its own label, as it did when the user typed it.
fn sides(stored: Vec<format1::StoredSide>) -> PerSide<Side> {
    let variants: Vec<format1::StoredVars> =
        stored.iter().map(|side| side.variant.clone()).collect();
    let mut sides: PerSide<Side> = stored.into_iter().map(decode::side).collect();
    for (side, variant) in sides.iter_mut().zip(&variants) {
        for (name, value) in variant {
            let values: IndexSet<&String> = variants
                .iter()
                .filter_map(|variant| variant.get(name))
                .collect();
            let index = values.get_index_of(value).expect("it is among them");
            side.variant.insert(
                name,
                VariableAxis::new(name, values).values.swap_remove(index),
            );
        }
    }
    sides
}
