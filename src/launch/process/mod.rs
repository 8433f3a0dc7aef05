//! Runs one program, hands its output to a watcher, and leaves nothing of it behind.

mod command;
mod descendants;
mod lines;
mod output;
pub mod pinning;
mod supervise;
pub mod suspension;
mod watcher;

pub use command::{Command, Environment};
pub use lines::{Lines, OVERLONG};
pub use supervise::{End, describe, supervise};
pub use watcher::Watcher;
