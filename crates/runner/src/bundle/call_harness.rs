//! Holds the Python package that times a recipe's `call`, and writes it where a launch will find it.

use anyhow::Result;
use bench_core::folders;
use bench_read::recipe::call::HARNESS_PACKAGE;
use std::path::Path;

macro_rules! sources {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../python/bench_call/", $name)))),*]
    };
}

const SOURCES: [(&str, &str); 8] = sources![
    "__init__.py",
    "__main__.py",
    "arrays.py",
    "clocks.py",
    "containers.py",
    "late_threads.py",
    "timed_calls.py",
    "unpacking.py"
];

/// Whether a launch saves the results of its sampled calls. It is the last word of its command.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum SampleSaving {
    Never,
    Always,
    /// The larger the results are, the fewer seeds save them.
    IfSmall,
}

/// Writes the package into `folder`, unless it is there already.
pub fn write_to(folder: &Path) -> Result<()> {
    for (name, source) in SOURCES {
        let file = folder.join(HARNESS_PACKAGE).join(name);
        if !std::fs::read(&file).is_ok_and(|present| present == source.as_bytes()) {
            folders::replace_file(&file, source.as_bytes())?;
        }
    }
    Ok(())
}
