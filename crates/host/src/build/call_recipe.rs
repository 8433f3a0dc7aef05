//! Makes the recipe that `--call` stands for. It takes from the project's own recipe, if there is one,
//! only how to build.

use super::recipe_choice::ChosenRecipe;
use super::request::{BuildRequest, CallRequest};
use anyhow::Result;
use bench_read::recipe::template;
use std::path::Path;
use toml::Table;

const KEYS_FOR_BUILDING: [&str; 13] = [
    "name",
    "build",
    "build_dir",
    "env",
    "gpu",
    "image",
    "inputs",
    "overlay",
    "pass_env",
    "shared",
    "skip_submodules",
    "uncommitted",
    "vars",
];

pub fn for_call(
    call: &CallRequest,
    own: Option<ChosenRecipe>,
    request: &BuildRequest,
    checkout: Option<&Path>,
) -> Result<ChosenRecipe> {
    let mut keys: Table = own.as_ref().map_or("", |it| &it.text).parse()?;
    let is_for_a_call = keys.contains_key("call");
    keys.retain(|key, _| is_for_a_call || KEYS_FOR_BUILDING.contains(&key));
    let mut vars: Table = keys
        .remove("vars")
        .map(|it| it.try_into())
        .transpose()?
        .unwrap_or_default();
    let kept = keys.to_string();
    vars.retain(|name, _| is_for_a_call || template::placeholder_names(&kept).any(|it| it == name));
    for (name, value) in call.default_vars.iter() {
        if vars.get(name).is_none_or(|it| it.is_str()) {
            vars.insert(name.into(), value.shown().into());
        }
    }
    for name in request.variable_names() {
        vars.entry(name).or_insert("".into());
    }
    keys.insert("call".into(), call.function.as_str().into());
    keys.insert("vars".into(), vars.into());
    let (origin, folder) = match own {
        Some(own) => (format!("--call, with {}", own.origin), own.folder),
        None => ("--call".to_owned(), checkout.map(Path::to_owned)),
    };
    ChosenRecipe::new(&keys.to_string(), origin, folder)
}
