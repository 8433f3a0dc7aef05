//! Declares the few C library functions that the probe needs, with small helpers around them. The
//! probe is built without dependencies, so it cannot use the `libc` crate.

use std::ffi::{c_char, c_int, c_void};
use std::time::{Duration, SystemTime};

pub const RTLD_NOW: c_int = 2;
const SIG_SETMASK: c_int = 2;
/// The C library's `sigset_t`.
type SignalSet = [u64; 16];

unsafe extern "C" {
    pub safe fn atexit(handler: extern "C" fn()) -> c_int;
    pub safe fn _exit(code: c_int) -> !;
    pub safe fn calloc(count: usize, size: usize) -> *mut u8;
    pub fn free(memory: *mut u8);
    pub fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    pub fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    safe fn pthread_sigmask(how: c_int, new: &SignalSet, old: &mut SignalSet) -> c_int;
}

/// Returns the time since the Unix epoch, which is a clock that bench can read too.
pub fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Spawns a thread with all signals blocked, so that it never receives one that is meant for the
/// program.
pub fn spawn_with_signals_blocked(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let mut previous_mask = [0; 16];
    pthread_sigmask(SIG_SETMASK, &[u64::MAX; 16], &mut previous_mask);
    let spawned = std::thread::Builder::new().spawn(work);
    pthread_sigmask(SIG_SETMASK, &previous_mask, &mut [0; 16]);
    spawned.map(drop)
}
