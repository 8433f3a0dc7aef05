//! Builds the arguments with which the host starts the runner in an image. Docker, Apptainer,
//! Kubernetes and vast.ai all start it in the same way.

use bench_core::model::RunSpec;
use bench_core::store;

/// Returns the command-line arguments that pass `spec` to an image's runner. The spec is encoded so
/// that no platform splits or expands it. It holds the values of the recipe's variables, which may
/// be secret, so the arguments must not be logged.
pub fn runner_arguments(spec: &RunSpec) -> Vec<String> {
    let encoded = store::spec::encode(spec);
    vec!["--spec".to_owned(), encoded.expose().to_owned()]
}
