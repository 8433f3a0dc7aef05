//! Reaps child processes and collects their CPU time and peak memory. The system reports these only
//! to the caller of `wait4`, so bench calls that itself instead of using the standard library's
//! wait.

use bench_core::model::ResourceUsage;
use nix::errno::Errno;
use nix::libc;

use nix::unistd::Pid;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

const BYTES_PER_MAXRSS_UNIT: f64 = if cfg!(target_os = "macos") {
    1.0
} else {
    1024.0
};

/// Reaps `process` and returns its exit status, or `None` if it is still running. Its resource use,
/// with that of the children it waited for, is added to `usage`.
pub fn reap(process: Pid, usage: &mut ResourceUsage) -> nix::Result<Option<ExitStatus>> {
    let mut status = 0;
    // SAFETY: zeroes are a valid `rusage`, and both pointers outlive the call.
    let mut used: libc::rusage = unsafe { std::mem::zeroed() };
    if Errno::result(unsafe {
        libc::wait4(process.as_raw(), &mut status, libc::WNOHANG, &mut used)
    })? == 0
    {
        return Ok(None);
    }
    let microseconds = |time: libc::timeval| time.tv_sec as f64 * 1e6 + time.tv_usec as f64;
    let cpu_s = (microseconds(used.ru_utime) + microseconds(used.ru_stime)) / 1e6;
    usage.cpu_s = Some(((usage.cpu_s.unwrap_or(0.0) + cpu_s) * 1e3).round() / 1e3);
    let megabytes = (used.ru_maxrss as f64 * BYTES_PER_MAXRSS_UNIT / 1e6).round();
    usage.peak_memory_mb = Some(usage.peak_memory_mb.unwrap_or(0.0).max(megabytes));
    Ok(Some(ExitStatus::from_raw(status)))
}
