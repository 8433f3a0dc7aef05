//! Runs one program as a child process, and passes its output line by line to an `OutputHandler`.
//! It also pins the program to CPUs, measures its resource use, and makes sure that none of its
//! processes is left running. Both builds and launches use it.

mod command;
mod descendants;
mod output;
pub mod pinning;
mod running;
mod supervise;
pub mod suspension;
mod usage;

pub use command::{EnvironmentChanges, ProcessCommand};
pub use descendants::Descendants;
pub use running::RunningProcess;
pub use supervise::supervise;
