//! Speeds up a build by reusing compiler output from stored builds of other commits. An output is
//! reused only if every file that was read to make it has the same bytes, and every path that was
//! not found is still missing. Those are known from watching the build that made it.

mod build_path;
mod cargo;
mod compilers;
mod invocation;
mod objects;
mod related;
mod unit;

pub use cargo::CargoReuse;
pub use compilers::install_compiler_wrappers;
pub use objects::{COMPILER_WRAPPER_FLAG, finish_objects, object_unit_of, run_compiler_wrapper};
pub use related::RelatedBuilds;
