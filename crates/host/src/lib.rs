//! Everything that happens on the user's own machine before and around a measurement: fetching
//! revisions, building them natively or into images, sending runs to other machines, and choosing
//! the commits of a bisection. The runner inside an image is compiled without this crate.

pub mod build;
pub mod image;
pub mod places;
pub mod search;
pub mod source;
