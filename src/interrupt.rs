//! INT, TERM and HUP as a value that any step can wait for.

use nix::sys::signal::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("interrupted by signal {0}")]
pub struct Interrupted(pub i32);

impl Interrupted {
    pub fn exit_code(self) -> u8 {
        128 + self.0 as u8
    }
}

/// Whether whoever started us asked that we ignore it.
pub fn is_ignored(signal: Signal) -> bool {
    // SAFETY: zeroes are a valid action, and with no new one given, the call only reads the old.
    unsafe {
        let mut present: nix::libc::sigaction = std::mem::zeroed();
        nix::libc::sigaction(signal as i32, std::ptr::null(), &mut present);
        present.sa_sigaction == nix::libc::SIG_IGN
    }
}

#[derive(Clone)]
pub struct Interrupt(watch::Sender<Option<Interrupted>>);

impl Default for Interrupt {
    fn default() -> Self {
        Self(watch::Sender::new(None))
    }
}

impl Interrupt {
    /// Takes over the three signals. Process 1 would otherwise ignore them.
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

    /// A command that was interrupted exits by its signal, whatever else it has to show.
    pub fn exit_code_or(&self, code: u8) -> u8 {
        self.raised().map_or(code, Interrupted::exit_code)
    }

    pub async fn wait(&self) -> Interrupted {
        let mut receiver = self.0.subscribe();
        let seen = receiver.wait_for(Option::is_some).await;
        seen.ok()
            .and_then(|seen| *seen)
            .expect("we hold the sender")
    }

    pub async fn sleep(&self, duration: std::time::Duration) -> Result<(), Interrupted> {
        tokio::select! {
            biased;
            signal = self.wait() => Err(signal),
            () = tokio::time::sleep(duration) => Ok(()),
        }
    }

    /// Runs `work`, and drops it if a signal comes first.
    pub async fn or<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            signal = self.wait() => Err(signal.into()),
            result = work => result,
        }
    }

    /// Runs blocking `work` on another thread, and abandons it if a signal comes first.
    pub async fn or_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        self.or(async { tokio::task::spawn_blocking(work).await? })
            .await
    }
}
