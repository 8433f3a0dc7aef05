//! Runs a job on any machine where bench can start a shell. The host sends the runner and the
//! bundle to the shell's standard input, and reads the log from its output. This is the host's end
//! of the exchange, and the `remote` module is the runner's end.

mod boot;
mod carrier;
mod pipes;
mod stay;
mod visit;

pub use boot::STORES;
pub use carrier::{Carrier, Queue, output_of};
pub use pipes::Pipes;
pub use stay::Stay;
pub use visit::Visit;
