//! Runs one program, hands its output to a watcher, and leaves nothing of it behind.

mod command;
mod descendants;
mod lines;
mod output;
pub mod pinning;
mod running;
mod supervise;
pub mod suspension;
mod usage;
mod watcher;

pub use command::{Command, Environment};
pub use lines::{Lines, OVERLONG};
pub use running::Running;
pub use supervise::{End, describe, supervise};
pub use watcher::Watcher;
