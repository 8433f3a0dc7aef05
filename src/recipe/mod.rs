//! `bench.toml`: parsed as it is written, then compiled to checked types.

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
