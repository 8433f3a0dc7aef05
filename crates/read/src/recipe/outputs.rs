//! Parses the entries of a recipe's `outputs` list. An entry is a file's path, or a table that also
//! gives a tolerance.

use super::agreement::Tolerance;
use serde::{Deserialize, Serialize};

/// A file that each launch writes, and that must agree between the sides.
#[derive(Debug, Clone)]
pub struct OutputRule {
    /// Its path from the launch's working folder.
    pub file: String,
    /// Without a tolerance, the default one applies.
    pub tolerance: Option<Tolerance>,
}

/// One entry of `outputs`, as it is written.
#[derive(Debug, Serialize, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "an output is \"out.npy\", or { file = \"out.npy\", relative = 1e-3, absolute = 1e-6 }"
)]
pub enum RawOutput {
    File(String),
    Table {
        file: String,
        relative: Option<f64>,
        absolute: Option<f64>,
    },
}

impl RawOutput {
    pub fn to_rule(&self) -> Result<OutputRule, &'static str> {
        let (file, relative, absolute) = match self {
            RawOutput::File(file) => (file.clone(), None, None),
            RawOutput::Table {
                file,
                relative,
                absolute,
            } => (file.clone(), *relative, *absolute),
        };
        let tolerance = relative.or(absolute).map(|_| Tolerance {
            relative: relative.unwrap_or(0.0),
            absolute: absolute.unwrap_or(0.0),
        });
        let tolerance = tolerance.map(Tolerance::checked).transpose()?;
        Ok(OutputRule { file, tolerance })
    }
}
