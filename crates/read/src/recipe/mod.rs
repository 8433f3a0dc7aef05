//! Reads a recipe: the `bench.toml` file that says how to build a program, run it and read its
//! speed. The TOML is first parsed into raw types that mirror its keys. It is then validated and
//! compiled into a `Recipe`, so that other code never meets an invalid combination of keys.

mod agreement;
pub mod builtin;
pub mod call;
mod compile;
mod error;
mod metric;
mod outputs;
mod parse;
mod pattern;
mod raw;
pub mod template;
mod validated;
mod vars;

pub use agreement::Tolerance;
pub use compile::{NamesAllowedInRecipe, stays_inside_tree};
pub use metric::{HarnessSource, MetricInput, MetricKind, MetricRule, ValueFinder, ValueSource};
pub use outputs::OutputRule;
pub use parse::{FILE_NAME, MAX_BYTES, parse};
pub use pattern::RecipeRegex;
pub use raw::{EndCondition, GpuApi, RecipeImage, Reduction};
pub use validated::{OutputChecks, Recipe, RecipeBuild, RecipeCpuPinning, RecipeRun, RunFolder};
pub use vars::{VarDefinition, VarDefinitions, parse_size};
