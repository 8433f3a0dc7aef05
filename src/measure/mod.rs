//! `RunSpec` + `Launcher` → `Measurements`. The one measuring loop takes its launches through a
//! trait, so it can run without processes or sleeping.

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
