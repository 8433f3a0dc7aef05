//! The runner's end of a run that a host started from another machine. The host sends the run's
//! options and reads the runner's log, and these modules define what passes between the two. The
//! host's end is the `places` module of the host crate.

pub mod container;
pub mod job;
pub mod protocol;
pub mod watchdog;
