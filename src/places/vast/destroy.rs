//! Makes sure that no instance of ours is left.

use super::api::{ApiError, ErrorKind, Transport, Vast};
use super::ledger::{Entry, Ledger};
use futures_util::future::join_all;
use std::time::Duration;
use tokio::time::{Instant, sleep};

pub const POLL: Duration = Duration::from_secs(3);
/// An instance that a create made is listed within this time, we assume.
pub const LISTED_WITHIN_S: f64 = 30.0;
/// Only a listing this long after a create that was never answered shows that it made nothing.
const DISPROVED_AFTER_S: f64 = 900.0;
const DESTROY_ATTEMPTS: u32 = 15;

/// Looks for the instance of a create whose answer was lost, and notes it in the ledger.
pub async fn find<T: Transport>(
    vast: &Vast<T>,
    ledger: &Ledger,
    index: usize,
) -> Result<bool, ApiError> {
    let entry = ledger.entry(index);
    let mut failures = 0;
    loop {
        let is_last_look = vast.now() >= entry.last_asked + LISTED_WITHIN_S;
        match vast.instances(Instant::now()).await {
            Ok(listed) => match listed
                .iter()
                .find(|it| it.label.as_ref() == Some(&entry.label))
            {
                Some(found) => {
                    ledger.note(index, |entry| entry.instance = Some(found.id));
                    return Ok(true);
                }
                None if is_last_look => return Ok(false),
                None => {}
            },
            Err(error) if failures == 3 || error.kind == ErrorKind::BadKey => return Err(error),
            Err(_) => failures += 1,
        }
        sleep(POLL).await;
    }
}

/// An error says what may still be billing, and how to end it.
pub async fn destroy_entry<T: Transport>(
    vast: &Vast<T>,
    ledger: &Ledger,
    index: usize,
) -> Result<(), String> {
    let entry = ledger.entry(index);
    if let (Some(id), None) = (entry.instance, entry.destroyed) {
        destroy(vast, id, entry.last_asked).await?;
        ledger.note(index, |entry| entry.destroyed = Some(vast.now()));
    }
    Ok(())
}

/// Neither answer is proof alone: a destroy may succeed in name only, and a new instance may show
/// as absent.
async fn destroy<T: Transport>(vast: &Vast<T>, id: u64, created: f64) -> Result<(), String> {
    let is_settled = || vast.now() > created + LISTED_WITHIN_S;
    let was_listed = is_settled()
        || vast
            .instances(Instant::now())
            .await
            .is_ok_and(|listed| listed.iter().any(|it| it.id == id));
    let mut cause = "it is still there".to_owned();
    let mut attempts = 0;
    while attempts < DESTROY_ATTEMPTS {
        let absence_is_proof = was_listed || is_settled();
        attempts += u32::from(absence_is_proof);
        let answer = vast.destroy(id).await;
        let was_too_soon = answer
            .as_ref()
            .is_err_and(|error| error.kind == ErrorKind::TooFrequent);
        if absence_is_proof && !was_too_soon && vast.exists(id).await.is_ok_and(|exists| !exists) {
            return Ok(());
        }
        if let Err(error) = answer {
            cause = error.message;
        }
    }
    Err(format!(
        "instance {id} MAY STILL BE BILLING ({cause}). Destroy it with: vastai destroy instance {id} -y"
    ))
}

/// Destroys all that the ledger still has or may have, and forgets the ledger once nothing is left.
/// Returns what may still be billing.
pub async fn settle<T: Transport>(vast: &Vast<T>, ledger: &Ledger) -> Vec<String> {
    let outcomes = join_all((0..ledger.len()).map(|index| settle_entry(vast, ledger, index))).await;
    let left: Vec<String> = outcomes.into_iter().filter_map(Result::err).collect();
    let may_yet_appear = |entry: &Entry| {
        entry.in_doubt
            && entry.instance.is_none()
            && vast.now() < entry.last_asked + DISPROVED_AFTER_S
    };
    let doubtful = (0..ledger.len())
        .map(|index| ledger.entry(index))
        .find(may_yet_appear);
    match doubtful {
        Some(entry) => tracing::warn!(
            "the request for {} was never answered, and no such instance is listed so far; \
             in {:.0} minutes, make sure with: bench rent --cleanup",
            entry.label,
            DISPROVED_AFTER_S / 60.0
        ),
        None if left.is_empty() => ledger.discard(),
        None => {}
    }
    left
}

async fn settle_entry<T: Transport>(
    vast: &Vast<T>,
    ledger: &Ledger,
    index: usize,
) -> Result<(), String> {
    let entry = ledger.entry(index);
    let unknown = |error: ApiError| {
        format!(
            "an instance labelled {} MAY BE BILLING ({error}). Look for it with: vastai show instances",
            entry.label
        )
    };
    if entry.in_doubt && entry.instance.is_none() {
        find(vast, ledger, index).await.map_err(unknown)?;
    }
    destroy_entry(vast, ledger, index).await?;
    if entry.in_doubt {
        let listed = vast.instances(Instant::now()).await.map_err(unknown)?;
        for twin in listed
            .iter()
            .filter(|it| it.label.as_ref() == Some(&entry.label))
        {
            destroy(vast, twin.id, entry.last_asked).await?;
        }
    }
    Ok(())
}
