//! Runs a job on any machine where bench can start a shell. The host sends the runner and the
//! bundle to the shell's standard input, and reads the log from its output. This is the host's end
//! of the exchange, and the runner crate's `remote` module is the other end.

mod bootstrap;
mod job;
mod pipes;
mod portability;
mod reusable_job;
mod transport;

pub use bootstrap::CACHE_FOLDERS;
pub use job::ShellJob;
pub use pipes::ShellPipes;
pub use reusable_job::ReusableJob;
pub use transport::{QueueTimer, ShellTransport, output_of};
