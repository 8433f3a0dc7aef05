//! Handles Ctrl-Z by suspending and resuming the running program together with bench. It also
//! counts resumptions, so that a launch that was suspended can be discarded and repeated.

use crate::interrupt::is_ignored;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, killpg, raise, sigaction};
use nix::unistd::Pid;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};

static RESUME_COUNT: AtomicUsize = AtomicUsize::new(0);
/// The process groups of the running program and of a process that was forked for it, or 0 where
/// there is none. Neither is the terminal's foreground group, so Ctrl-Z reaches them only if bench
/// forwards the signal.
static FORWARD_TO_GROUPS: [AtomicI32; 2] = [const { AtomicI32::new(0) }; 2];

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
pub(crate) struct SuspendForwardingTarget(&'static AtomicI32);

impl SuspendForwardingTarget {
    pub fn forward_to(group: Pid) -> SuspendForwardingTarget {
        FORWARD_TO_GROUPS[0].store(group.as_raw(), SeqCst);
        SuspendForwardingTarget(&FORWARD_TO_GROUPS[0])
    }

    pub fn also_forward_to(forked_group: Pid) -> SuspendForwardingTarget {
        FORWARD_TO_GROUPS[1].store(forked_group.as_raw(), SeqCst);
        SuspendForwardingTarget(&FORWARD_TO_GROUPS[1])
    }
}

impl Drop for SuspendForwardingTarget {
    fn drop(&mut self) {
        self.0.store(0, SeqCst);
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
    let groups = FORWARD_TO_GROUPS.iter().map(|it| it.load(SeqCst));
    for group in groups.filter(|it| *it != 0) {
        let _ = killpg(Pid::from_raw(group), signal);
    }
}
