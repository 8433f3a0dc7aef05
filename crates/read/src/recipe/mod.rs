//! Reads a recipe: the `bench.toml` file that says how to build a program, run it and read its
//! speed. The TOML is first parsed into raw types that mirror its keys. It is then validated and
//! compiled into a `Recipe`, so that other code never meets an invalid combination of keys.

mod agreement;
pub mod builtin;
mod checked;
mod compile;
mod metric;
mod parse;
mod pattern;
mod problem;
pub mod template;
mod vars;
mod written;

pub use agreement::Tolerance;
pub use checked::{Build, Checks, Pinning, Recipe, Run, RunFolder};
pub use compile::{Known, stays_inside};
pub use metric::{Finder, HarnessSource, Input, MetricKind, MetricRule, Source};
pub use parse::{FILE_NAME, MAX_BYTES, parse};
pub use pattern::Pattern;
pub use vars::{Var, Variables, size};
pub use written::{Ends, Gpu, Image, Reduce};
