//! The commands that run on the user's own machine, because they need git, Docker, a cluster or a
//! rental. The runner inside an image is compiled without this module.

pub mod call;
pub mod clean;
pub mod comment;
pub mod compare;
pub mod consent;
pub mod demo;
pub mod doctor;
pub mod image;
pub mod init;
pub mod releases;
pub mod remote;
pub mod rent;
pub mod search;
mod search_file;
mod set_aside;
pub mod try_recipe;
