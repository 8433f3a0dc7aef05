//! What a build takes over from stored ones. Nothing is taken on the word of a timestamp, and whatever
//! is in doubt is compiled again. `docs/building.md` gives the rules.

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
