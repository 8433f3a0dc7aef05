//! Speeds up a build by reusing compiler output from stored builds of other commits. Reuse is
//! decided by content and never by timestamps, and anything in doubt is compiled again. The
//! manual's page on building gives the rules.

mod cargo;
mod compilers;
mod invocation;
mod kin;
mod objects;
mod renaming;

pub use cargo::Seed;
pub use compilers::intercept;
pub use kin::Kin;
pub use objects::{VERB, compile_once, count_taken};
