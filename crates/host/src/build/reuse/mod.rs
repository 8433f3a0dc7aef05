//! Speeds up a build by reusing compiler output from stored builds of other commits. Reuse is
//! decided by content and never by timestamps, and anything in doubt is compiled again. The
//! manual's page on building gives the rules.

mod cargo;
mod compilers;
mod invocation;
mod objects;
mod path_rewriter;
mod related;

pub use cargo::CargoReuse;
pub use compilers::install_compiler_wrappers;
pub use objects::{COMPILER_WRAPPER_FLAG, count_reused_objects, run_compiler_wrapper};
pub use related::RelatedBuilds;
