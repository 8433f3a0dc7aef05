//! Follows the output of one launch, from raw bytes to its samples or its error. Nothing here starts
//! a process or reads a clock, so `bench init`, `bench try` and the tests can replay saved output
//! through the very code that a real launch uses.

mod lines;
mod observer;
mod process_end;
mod watcher;

pub use lines::{Lines, OVERLONG};
pub use observer::{Observed, Observer};
pub use process_end::{End, describe};
pub use watcher::Watcher;
