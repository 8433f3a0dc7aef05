//! Makes a rented vast.ai instance destroy itself at its deadline. This code runs on the instance,
//! and limits the bill if the host that rented it never comes back.

use crate::interrupt::Interrupt;
use crate::remote::container;
use crate::remote::protocol::DEADLINE_VARIABLE;
use bench_core::folders;
use bench_core::model::Secret;
use bench_vast::http;
use std::time::Duration;

const RETRY_DELAY: Duration = Duration::from_secs(5);

/// Runs `work`, and destroys this instance at its deadline. It keeps waiting after `work` is done,
/// because a stopped container is still billed for its disk and can no longer destroy itself.
/// Without a deadline, it only runs `work`.
pub async fn run_with_watchdog<T>(work: impl Future<Output = T>, interrupt: &Interrupt) -> T {
    let Some(time_left) = container::time_until(DEADLINE_VARIABLE) else {
        return work.await;
    };
    let Some((id, key)) = container::instance_id().zip(folders::env_var("CONTAINER_API_KEY"))
    else {
        tracing::warn!(
            "this instance has no key of its own, so it cannot destroy itself at its deadline"
        );
        return work.await;
    };
    // A process that is not dumpable hides its entry in /proc, from which the measured program
    // could otherwise read the API key.
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_dumpable(false);
    let self_destruct = interrupt.run_or_cancel(destroy_after(time_left, id, Secret::new(key)));
    let (outcome, destroyed) = tokio::join!(work, self_destruct);
    if let Err(error) = destroyed
        && interrupt.raised().is_none()
    {
        tracing::warn!("cannot destroy this instance: {error:#}");
    }
    outcome
}

async fn destroy_after(time_left: Duration, id: u64, key: Secret) -> anyhow::Result<()> {
    tokio::time::sleep(time_left).await;
    tracing::warn!("the deadline has come: destroying this instance");
    let vast = http::with_keys(vec![key])?;
    while let Err(error) = vast.destroy(id).await {
        tracing::warn!("cannot destroy this instance yet: {error}");
        tokio::time::sleep(RETRY_DELAY).await;
    }
    Ok(())
}
