//! Any machine on which we can get a shell: the runner and the bundle go down its standard input, and the
//! log comes back. `guest/` is the other end.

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
