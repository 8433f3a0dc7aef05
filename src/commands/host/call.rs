//! Reads the value of `--call`, and works out how to build a project that has no recipe for it.

use super::init::builds::likely_builds;
use anyhow::Result;
use bench_core::refuse;
use bench_host::build::CallRequest;
use bench_host::source::checkout_root;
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
    let build = root.map(|it| likely_builds(&["python3".into()], &it, &it)[0].recipe_lines(&it));
    Ok(CallRequest {
        function: format!("{file}:{function}"),
        default_build: build.unwrap_or_default().join("\n"),
        swept: Vec::new(),
    })
}
