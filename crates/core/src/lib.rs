//! The values that the steps of a comparison hand to each other, the statistics that judge them,
//! the English that describes them, and the file formats that store them. Every other crate builds
//! on this one. It starts no process and uses no network, so its tests are quick.

pub mod analysis;
pub mod exit;
pub mod folders;
pub mod model;
pub mod stats;
pub mod store;
pub mod text;
pub mod words;
