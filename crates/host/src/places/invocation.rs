//! Builds the arguments with which the host starts the runner in an image. Docker, Apptainer,
//! Kubernetes and vast.ai all start it in the same way.

use bench_core::model::RunSpec;
use bench_core::store;

/// Returns the arguments that give `spec` to an image's runner. They are words that no platform
/// splits or expands. They hold the recipe's variables as typed, so they must not be logged.
pub fn runner_arguments(spec: &RunSpec) -> Vec<String> {
    let encoded = store::spec::encode(spec);
    vec!["--spec".to_owned(), encoded.expose().to_owned()]
}
