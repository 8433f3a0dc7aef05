//! Finds out which software a side used besides the project's code, from the files that its build and
//! its first launches opened.

mod loaded_packages;
mod tools;

pub use loaded_packages::LoadedPackages;
pub use tools::{COMPILERS_FILE, compilers_of, interpreters_in, note_compilers};
