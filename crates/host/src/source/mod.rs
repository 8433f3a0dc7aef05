//! Reads the git revisions that are to be compared, from a local checkout or a remote repository.
//! It resolves names to commits and exports their files for building. The user's repository is only
//! ever read: fetched objects and snapshots are stored elsewhere.

mod ancestry;
mod chunks;
mod discovery;
mod export;
mod lfs_pointer;
mod lfs_store;
mod loose_object;
mod minimal_git;
mod mirror;
mod public;
mod remote;
mod remote_refs;
mod repository;
mod resolve;
mod snapshot;
mod submodules;
mod tree_leaves;

pub use discovery::{addresses_of_checkout, checkout_root, is_tracked};
pub use export::ExportedTree;
pub use minimal_git::refresh_index;
pub use repository::{CheckoutFileState, GitSource, RepoPreference};
pub use snapshot::{WORKING_TREE, WorkingTreeChanges};
