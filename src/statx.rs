//! Takes the place of the C library's `statx`, through which Rust asks for a file's metadata, and
//! leaves the time of creation out of the request. bench never uses that time, and the libfuse 3.18
//! that comes with conda's Apptainer never answers a request for it, so that bench would hang.

use nix::libc::{self, c_char, c_int, c_uint};

/// # Safety
///
/// The arguments must be valid for the system call of this name.
#[unsafe(no_mangle)]
unsafe extern "C" fn statx(
    folder: c_int,
    path: *const c_char,
    flags: c_int,
    mask: c_uint,
    result: *mut libc::statx,
) -> c_int {
    let mask = mask & !libc::STATX_BTIME;
    // SAFETY: the caller answers for the arguments.
    unsafe { libc::syscall(libc::SYS_statx, folder, path, flags, mask, result) as c_int }
}
