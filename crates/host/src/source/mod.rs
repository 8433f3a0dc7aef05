//! Reads the git revisions that are to be compared, from a local checkout or a remote repository.
//! It resolves names to commits and exports their files for building. The user's repository is only
//! ever read: fetched objects and snapshots are stored elsewhere.

mod copies;
mod export;
mod history;
mod line;
mod mirror;
mod remote;
mod repository;
mod resolve;
mod snapshot;
mod transport;

pub use export::{Exported, is_lfs_pointer};
pub use history::refresh_index;
pub use mirror::IN_USE;
pub use repository::{Prefer, Source, checkout_root};
pub use snapshot::{Changes, WORKING_TREE};
