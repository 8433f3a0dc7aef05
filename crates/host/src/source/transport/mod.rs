//! How libgit2 reaches a remote: over our own HTTP client, and over the user's `ssh`.

mod http;
mod settings;
mod ssh;

pub use settings::Settings;

use git2::transport::{self, Transport};
use std::cell::RefCell;
use std::sync::Once;

thread_local! {
    /// libgit2 tells a transport nothing but the address.
    static CURRENT: RefCell<Settings> = RefCell::default();
}

/// For what this thread fetches from now on.
pub fn prepare(settings: &Settings) {
    static REGISTERED: Once = Once::new();
    CURRENT.set(settings.clone());
    REGISTERED.call_once(|| {
        for scheme in ["http", "https", "ssh", "ssh+git", "git+ssh"] {
            let open = move |remote: &git2::Remote<'_>| match (
                scheme.contains("ssh"),
                CURRENT.with_borrow(Clone::clone),
            ) {
                (true, settings) => Transport::smart(remote, false, ssh::Ssh(settings)),
                (false, settings) => Transport::smart(remote, true, http::Http::new(settings)),
            };
            // SAFETY: no transport is made before this has returned.
            unsafe { transport::register(scheme, open) }.expect("each is registered once");
        }
    });
}
