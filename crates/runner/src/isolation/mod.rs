//! Decides from footprints whether each side ran its own code. A side must not use the project's
//! code from outside its folder, nor anything that another side made. Where it does, bench points
//! the side at its own copy if that is safe, and otherwise refuses and names the fix.
//!
//! Builds and first launches go through the same steps. A `WriteGuard` protects the user's files
//! while they run, `FileUses` sums up what they did, and an `IsolationChecker` judges that.

pub mod bookkeeping;
mod changes;
mod checker;
mod copies;
mod downloads;
mod file_uses;
mod foreign_code;
mod inputs;
mod ledger;
pub mod likeness;
mod namesakes;
mod prebuilt;
mod redirect;
mod shared_files;
mod stand_ins;
mod violation;
mod write_guard;
mod zones;

pub use changes::{READ_CHANGES_FILE, changes_read_earlier};
pub use checker::{IsolationChecker, IsolationVerdict, ObservedSide};
pub use file_uses::{FOOTPRINT_FILE, FileUses};
pub use inputs::InputsSnapshot;
pub use ledger::OutsideWritesLedger;
pub use redirect::Redirects;
pub use shared_files::scratch_files;
pub use violation::{Violation, ViolationKind};
pub use write_guard::WriteGuard;
pub use zones::{Zone, ZoneMap, is_for_everyone, split_at_package_folder};
