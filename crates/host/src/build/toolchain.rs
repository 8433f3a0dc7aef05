//! Fingerprints what a build takes from this machine: compilers, installed libraries, the processor
//! and environment variables. The fingerprint is part of a stored build's key, so that sides built
//! by different compilers are never compared.

use super::referenced_names::never_reaches_a_build;
use anyhow::{Context, Result};
use bench_core::model::UserText;
use bench_core::text;
use bench_runner::launch::machine;
use regex::Regex;
use std::collections::BTreeMap;

/// A shell script whose output changes when the toolchain does. It prints tools' versions and
/// paths, and checksums of files that change when a library is installed or a Rust channel is
/// updated.
const TOOL_VERSIONS_SCRIPT: &str = "exec 2>/dev/null; cc --version; c++ --version; nvcc --version; rustc --version; \
    $CC --version; $CXX --version; for tool in python python3 cmake go hipcc; do command -v $tool; done; \
    cksum \"${RUSTUP_HOME:-$HOME/.rustup}\"/update-hashes/[a-z]* /etc/ld.so.cache /var/lib/dpkg/status \"$CONDA_PREFIX/conda-meta/history\"";
/// A regex for the environment variables that compilers and build tools commonly read.
const COMMON_BUILD_VARIABLES: &str = r"(?x) ^ ( CC | CXX | FC | LD | AR | CPATH | [A-Z_]*FLAGS | [A-Z_]*_ARCH(S|_LIST)?
    | (C|CPLUS)_INCLUDE_PATH | (LD_)?LIBRARY_PATH | PKG_CONFIG_PATH | CMAKE_\w+ | CARGO_PROFILE_\w+
    | CARGO_BUILD_TARGET | RUSTUP_TOOLCHAIN | CUDA(_HOME|_PATH|ARCHS|CXX|HOSTCXX) | VIRTUAL_ENV | CONDA_PREFIX ) $";

/// Identifies this machine's compilers, libraries and processor, so that a stored build is not
/// reused after they change.
pub struct HostToolchain {
    description: String,
    common_variables: Regex,
    variable_reference: Regex,
}

impl HostToolchain {
    pub async fn detect() -> Result<HostToolchain> {
        // Run outside the checkout, where a file such as `rust-toolchain` could select a toolchain
        // that the builds do not use.
        let mut shell = tokio::process::Command::new("sh");
        let versions = shell
            .args(["-c", TOOL_VERSIONS_SCRIPT])
            .current_dir("/")
            .output()
            .await
            .context("cannot start sh")?;
        // The processor is included because cluster nodes of different kinds may share one home
        // folder, and so one store.
        let description = format!(
            "{} {} {}",
            std::env::consts::ARCH,
            machine::cpu_model(),
            text::decode(&versions.stdout)
        );
        let regex = |pattern| Regex::new(pattern).expect("valid");
        Ok(HostToolchain {
            description,
            common_variables: regex(COMMON_BUILD_VARIABLES),
            variable_reference: regex(r"\$\{?(\w+)"),
        })
    }

    /// Returns a digest of the toolchain, the common build variables, and any environment variables
    /// that `script` itself names.
    pub fn fingerprint(&self, script: &UserText) -> String {
        let named_in_script: Vec<&str> = self
            .variable_reference
            .captures_iter(script.expose())
            .filter_map(|found| Some(found.get(1)?.as_str()))
            .collect();
        let mut variables = BTreeMap::new();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy().into_owned();
            let is_named =
                named_in_script.contains(&name.as_str()) && !never_reaches_a_build(&name);
            if self.common_variables.is_match(&name) || is_named {
                variables.insert(name, value);
            }
        }
        text::digest(format!("{} {variables:?}", self.description))
    }
}
