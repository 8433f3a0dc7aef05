//! Handles Ctrl-Z by suspending and resuming the running program together with bench. It also
//! counts resumptions, so that a launch that was suspended can be discarded and repeated.

use crate::interrupt::is_ignored;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, killpg, raise, sigaction};
use nix::unistd::Pid;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};

static RESUMPTIONS: AtomicUsize = AtomicUsize::new(0);
/// The running program's process group, or 0 if there is none. It is not the terminal's foreground
/// group, so Ctrl-Z reaches it only if bench forwards the signal.
static GROUP: AtomicI32 = AtomicI32::new(0);

pub fn follow() -> nix::Result<()> {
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
pub fn resumptions() -> usize {
    RESUMPTIONS.load(SeqCst)
}

/// While this guard exists, a process group is suspended and resumed together with bench.
pub(super) struct Sharing;

impl Sharing {
    pub fn with(group: Pid) -> Sharing {
        GROUP.store(group.as_raw(), SeqCst);
        Sharing
    }
}

impl Drop for Sharing {
    fn drop(&mut self) {
        GROUP.store(0, SeqCst);
    }
}

extern "C" fn suspend(_: i32) {
    pass_on(Signal::SIGSTOP);
    let _ = raise(Signal::SIGSTOP);
}

extern "C" fn resume(_: i32) {
    RESUMPTIONS.fetch_add(1, SeqCst);
    pass_on(Signal::SIGCONT);
}

fn pass_on(signal: Signal) {
    let group = GROUP.load(SeqCst);
    if group != 0 {
        let _ = killpg(Pid::from_raw(group), signal);
    }
}
