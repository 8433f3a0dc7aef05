//! Works out which function to time: the one that `--call` names, or else the one of a saved attempt.

use anyhow::Result;
use bench_core::model::Vars;
use bench_core::refuse;
use bench_core::store::attempts;
use bench_host::build::CallRequest;
use bench_host::source::{addresses_of_checkout, checkout_root};
use bench_read::recipe::call;

/// `given` names its file from the working folder, or else from the root of the tree.
pub fn request(given: &str) -> Result<CallRequest> {
    let Some((file, function)) = call::split(given) else {
        refuse!(
            "--call (BENCH_CALL) takes a Python file and a function in it, as in speed.py:case"
        );
    };
    let root = checkout_root(&std::env::current_dir()?).and_then(|it| it.canonicalize().ok());
    let file = match (std::fs::canonicalize(file), &root) {
        (Ok(path), Some(root)) => match path.strip_prefix(root) {
            Ok(in_tree) => in_tree.to_string_lossy().into_owned(),
            Err(_) => refuse!(
                "{file} lies outside the checkout; move it in, where it may stay uncommitted"
            ),
        },
        _ => file.to_owned(),
    };
    Ok(CallRequest {
        function: format!("{file}:{function}"),
        default_vars: Vars::default(),
    })
}

/// Returns the call that the last of `revisions` has timed, if that is a saved attempt.
pub fn of_attempt(revisions: &[String]) -> Option<CallRequest> {
    let name = revisions.last()?.strip_prefix(attempts::PREFIX)?;
    let addresses = addresses_of_checkout(&std::env::current_dir().ok()?);
    let (_, record) = attempts::find(name, &addresses)?;
    let plan = record.plan();
    let function = plan.program.recipe["call"].as_str()?.to_owned();
    let set = plan
        .vars
        .iter()
        .filter(|(_, value)| !value.shown().is_empty());
    Some(CallRequest {
        function,
        default_vars: set.map(|(name, value)| (name, value.clone())).collect(),
    })
}
