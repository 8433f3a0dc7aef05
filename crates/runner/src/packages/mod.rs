//! Gives a side Python packages of its own, over the user's environment, which is never changed. The
//! host only says what each side needs. The packages are installed where the side is built or launched,
//! since they must suit that machine's Python, and are kept in the cache for the next run.

mod environment;
mod installer;
mod request;
mod sides;

pub use environment::{PackageEnvironment, PackageListing, install_in_image};
pub use installer::{NotInstallable, PackageInstaller};
pub use request::PackageRequest;
pub use sides::{module_names_that_differ, provide_for_sides};
