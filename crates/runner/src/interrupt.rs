//! Turns SIGINT, SIGTERM and SIGHUP into a cancellation token that any step can check or await. A
//! command can then stop its programs and save its partial results before it exits.

use bench_core::exit::Interrupted;
use nix::sys::signal::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

/// Whether this process ignores the signal, as it does if its parent set that up (`nohup`, for
/// example).
pub fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeroes are a valid `sigaction`, and with a null new action the call only reads
    // the current one.
    unsafe {
        let mut current: nix::libc::sigaction = std::mem::zeroed();
        nix::libc::sigaction(signal as i32, std::ptr::null(), &mut current);
        current.sa_sigaction == nix::libc::SIG_IGN
    }
}

/// A cancellation token that remembers the first termination signal received. Clones share the same
/// state.
#[derive(Clone)]
pub struct Interrupt(watch::Sender<Option<Interrupted>>);

impl Default for Interrupt {
    fn default() -> Self {
        Self(watch::Sender::new(None))
    }
}

impl Interrupt {
    /// Installs handlers for SIGINT, SIGTERM and SIGHUP. Without handlers, a container's process 1
    /// would ignore them. SIGHUP stays ignored under `nohup`.
    pub fn from_signals() -> std::io::Result<Self> {
        let interrupt = Self::default();
        for kind in [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::hangup(),
        ] {
            let is_under_nohup = kind == SignalKind::hangup() && is_ignored(Signal::SIGHUP);
            if is_under_nohup {
                continue;
            }
            let mut signals = signal(kind)?;
            let interrupt = interrupt.clone();
            tokio::spawn(async move {
                signals.recv().await;
                interrupt.raise(Interrupted(kind.as_raw_value()));
            });
        }
        Ok(interrupt)
    }

    pub fn raise(&self, signal: Interrupted) {
        self.0.send_modify(|first| *first = first.or(Some(signal)));
    }

    pub fn raised(&self) -> Option<Interrupted> {
        *self.0.borrow()
    }

    /// Returns the signal's exit code if the command was interrupted, and otherwise `code`.
    pub fn exit_code_or(&self, code: u8) -> u8 {
        self.raised().map_or(code, Interrupted::exit_code)
    }

    pub async fn wait(&self) -> Interrupted {
        let mut receiver = self.0.subscribe();
        let seen = receiver.wait_for(Option::is_some).await;
        seen.ok()
            .and_then(|seen| *seen)
            .expect("the channel stays open while `self` holds its sender")
    }

    pub async fn sleep(&self, duration: std::time::Duration) -> Result<(), Interrupted> {
        tokio::select! {
            biased;
            signal = self.wait() => Err(signal),
            () = tokio::time::sleep(duration) => Ok(()),
        }
    }

    /// Runs `work`, and drops it if a signal comes first.
    pub async fn run_or_cancel<T>(
        &self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            signal = self.wait() => Err(signal.into()),
            result = work => result,
        }
    }

    /// Runs blocking `work` on another thread, and abandons it if a signal comes first.
    pub async fn run_blocking_or_abandon<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        self.run_or_cancel(async { tokio::task::spawn_blocking(work).await? })
            .await
    }
}
