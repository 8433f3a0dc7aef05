//! Built revisions in a folder that can be moved: `bundle.json`, and `a/`, `b/`… each with a tree
//! and a home.

mod checkout;
pub mod contents;
pub mod environment;
mod layout;
mod open;
pub mod other_copies;
pub mod python;
pub mod relocation;
pub mod site;
mod warmth;

pub use layout::{DEFAULT_ROOT, EMBEDDED, INPUTS, TREE, side_folder};
pub use open::Bundle;
pub use warmth::Warmth;
