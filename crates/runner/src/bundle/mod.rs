//! Handles bundles, which are movable folders of built revisions. A bundle holds `bundle.json` and
//! a folder for each side (`a/`, `b/` and so on), with that side's source tree and home. This
//! module opens a bundle, and keeps each side's files, caches and environment apart from the
//! others'.

pub mod as_built;
pub mod build_site;
mod cache_warmth;
pub mod call_harness;
pub(crate) mod checkout;
pub mod contents;
pub mod environment;
mod layout;
mod open;
pub mod python;
pub mod relocation;
pub mod settling;
pub mod withheld;

pub use cache_warmth::CacheWarmth;
pub use layout::{
    BUILD_RECEIPT, BUNDLE_MARKER, DEFAULT_ROOT, EMBEDDED, EVICTABLE_MARKER, INPUTS, OWN_PROGRAMS,
    PACKAGES, REDIRECTS_FILE, REQUIREMENTS, TREE, side_folder,
};
pub use open::Bundle;
