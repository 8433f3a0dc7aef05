//! Holds the measuring loop, which turns a run's plan into `Measurements`. It decides which side to
//! launch next, how long to warm up, and when to stop. All launches go through the `Launcher`
//! trait, so tests can run the loop without processes or sleeping.

mod agreement;
mod aim;
mod batches;
mod cells;
mod consistency;
mod evidence;
mod launcher;
mod lineup;
mod monitor;
mod narrowing;
mod order;
mod own_code;
mod plan;
mod process_launcher;
mod race;
mod rhythm;
mod rotation;
mod session;
mod stage;
mod staging;
mod traced;

pub use cells::measure;
pub use launcher::{Launcher, Request, Verification};
pub use plan::{check_size, plan};
pub use process_launcher::ProcessLauncher;
