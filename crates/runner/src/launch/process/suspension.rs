//! Handles Ctrl-Z by suspending and resuming the running program together with bench. It also
//! counts resumptions, so that a launch that was suspended can be discarded and repeated.

use crate::interrupt::is_ignored;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, killpg, raise, sigaction};
use nix::unistd::Pid;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};

static RESUME_COUNT: AtomicUsize = AtomicUsize::new(0);
/// The running program's process group, or 0 if there is none. It is not the terminal's foreground
/// group, so Ctrl-Z reaches it only if bench forwards the signal.
static FORWARD_TO_GROUP: AtomicI32 = AtomicI32::new(0);

pub fn install_handlers() -> nix::Result<()> {
    let handle = |signal, handler| {
        let action = SigAction::new(
            SigHandler::Handler(handler),
            SaFlags::SA_RESTART,
            SigSet::empty(),
        );
        // SAFETY: the handlers only touch atomics and send signals.
        unsafe { sigaction(signal, &action) }.map(drop)
    };
    if !is_ignored(Signal::SIGTSTP) {
        handle(Signal::SIGTSTP, suspend)?;
    }
    handle(Signal::SIGCONT, resume)
}

/// Returns how often bench has been resumed. A change between two calls means that it was suspended
/// in between.
pub fn resume_count() -> usize {
    RESUME_COUNT.load(SeqCst)
}

/// While this guard exists, a process group is suspended and resumed together with bench.
pub(super) struct SuspendForwardingTarget;

impl SuspendForwardingTarget {
    pub fn forward_to(group: Pid) -> SuspendForwardingTarget {
        FORWARD_TO_GROUP.store(group.as_raw(), SeqCst);
        SuspendForwardingTarget
    }
}

impl Drop for SuspendForwardingTarget {
    fn drop(&mut self) {
        FORWARD_TO_GROUP.store(0, SeqCst);
    }
}

extern "C" fn suspend(_: i32) {
    forward_signal(Signal::SIGSTOP);
    let _ = raise(Signal::SIGSTOP);
}

extern "C" fn resume(_: i32) {
    RESUME_COUNT.fetch_add(1, SeqCst);
    forward_signal(Signal::SIGCONT);
}

fn forward_signal(signal: Signal) {
    let group = FORWARD_TO_GROUP.load(SeqCst);
    if group != 0 {
        let _ = killpg(Pid::from_raw(group), signal);
    }
}
