//! Destroys rented vast.ai instances, and confirms that they are gone. It also searches for
//! instances whose create request got no response, since those would otherwise be billed unnoticed.

use super::ledger::{LedgerEntry, RentalLedger};
use bench_vast::api::{VastClient, VastError, VastErrorKind, VastTransport};
use futures_util::future::join_all;
use std::time::Duration;
use tokio::time::{Instant, sleep};

pub const POLL_INTERVAL: Duration = Duration::from_secs(3);
/// The number of seconds within which a new instance is assumed to appear in the account's list.
pub const MAX_LISTING_DELAY_S: f64 = 30.0;
/// The number of seconds after an unanswered create request at which an absent instance is taken as
/// proof that none was created.
const UNANSWERED_REQUEST_TIMEOUT_S: f64 = 900.0;
const DESTROY_ATTEMPTS: u32 = 15;

/// Searches by label for the instance of a create request whose response was lost, and records its
/// id in the ledger. Returns whether it was found.
pub async fn find_by_label<T: VastTransport>(
    vast: &VastClient<T>,
    ledger: &RentalLedger,
    index: usize,
) -> Result<bool, VastError> {
    let entry = ledger.entry(index);
    let mut failures = 0;
    loop {
        let is_last_poll = vast.now() >= entry.last_asked + MAX_LISTING_DELAY_S;
        match vast.instances(Instant::now()).await {
            Ok(listed) => match listed
                .iter()
                .find(|it| it.label.as_ref() == Some(&entry.label))
            {
                Some(found) => {
                    ledger.update_or_warn(index, |entry| entry.instance = Some(found.id));
                    return Ok(true);
                }
                None if is_last_poll => return Ok(false),
                None => {}
            },
            Err(error) if failures == 3 || error.kind == VastErrorKind::BadKey => {
                return Err(error);
            }
            Err(_) => failures += 1,
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// Destroys the instance of a ledger entry, if it still has one. The error message says what may
/// still be billing, and how to stop it.
pub async fn destroy_entry<T: VastTransport>(
    vast: &VastClient<T>,
    ledger: &RentalLedger,
    index: usize,
) -> Result<(), String> {
    let entry = ledger.entry(index);
    if let (Some(id), None) = (entry.instance, entry.destroyed) {
        destroy(vast, id, entry.last_asked).await?;
        ledger.update_or_warn(index, |entry| entry.destroyed = Some(vast.now()));
    }
    Ok(())
}

/// Destroys an instance, and confirms that it is gone. A successful response does not prove that,
/// because the instance may survive it. Absence is proof only once the instance has been listed, or
/// is old enough to have been.
async fn destroy<T: VastTransport>(
    vast: &VastClient<T>,
    id: u64,
    requested_at: f64,
) -> Result<(), String> {
    let is_old_enough = || vast.now() > requested_at + MAX_LISTING_DELAY_S;
    let was_listed = is_old_enough()
        || vast
            .instances(Instant::now())
            .await
            .is_ok_and(|listed| listed.iter().any(|it| it.id == id));
    let mut cause = "it is still there".to_owned();
    let mut attempts = 0;
    while attempts < DESTROY_ATTEMPTS {
        let absence_is_proof = was_listed || is_old_enough();
        // An attempt counts only once its success could be confirmed.
        attempts += u32::from(absence_is_proof);
        let response = vast.destroy(id).await;
        let was_rate_limited = response
            .as_ref()
            .is_err_and(|error| error.kind == VastErrorKind::RateLimited);
        if absence_is_proof
            && !was_rate_limited
            && vast.exists(id).await.is_ok_and(|exists| !exists)
        {
            return Ok(());
        }
        if let Err(error) = response {
            cause = error.message;
        }
    }
    Err(format!(
        "instance {id} MAY STILL BE BILLING ({cause}). Destroy it with: vastai destroy instance {id} -y"
    ))
}

/// Destroys every instance that the ledger has or may have, and deletes the ledger once none can be
/// left. Returns a message for each instance that may still be billing.
pub async fn destroy_all<T: VastTransport>(
    vast: &VastClient<T>,
    ledger: &RentalLedger,
) -> Vec<String> {
    let outcomes =
        join_all((0..ledger.len()).map(|index| find_and_destroy_entry(vast, ledger, index))).await;
    let left_running: Vec<String> = outcomes.into_iter().filter_map(Result::err).collect();
    let may_yet_appear = |entry: &LedgerEntry| {
        entry.has_unanswered_request
            && entry.instance.is_none()
            && vast.now() < entry.last_asked + UNANSWERED_REQUEST_TIMEOUT_S
    };
    let unanswered = (0..ledger.len())
        .map(|index| ledger.entry(index))
        .find(may_yet_appear);
    match unanswered {
        Some(entry) => tracing::warn!(
            "the request for {} was never answered, and no such instance is listed so far; \
             in {:.0} minutes, make sure with: bench rent --cleanup",
            entry.label,
            UNANSWERED_REQUEST_TIMEOUT_S / 60.0
        ),
        None if left_running.is_empty() => ledger.discard(),
        None => {}
    }
    left_running
}

/// Destroys every instance that has a ledger entry's label, including any whose id was never
/// recorded because the create request got no response.
async fn find_and_destroy_entry<T: VastTransport>(
    vast: &VastClient<T>,
    ledger: &RentalLedger,
    index: usize,
) -> Result<(), String> {
    let entry = ledger.entry(index);
    let listing_failed = |error: VastError| {
        format!(
            "an instance labelled {} MAY BE BILLING ({error}). Look for it with: vastai show instances",
            entry.label
        )
    };
    if entry.has_unanswered_request && entry.instance.is_none() {
        find_by_label(vast, ledger, index)
            .await
            .map_err(listing_failed)?;
    }
    destroy_entry(vast, ledger, index).await?;
    // A repeated create request may have made a second instance with the same label.
    if entry.has_unanswered_request {
        let listed = vast
            .instances(Instant::now())
            .await
            .map_err(listing_failed)?;
        for duplicate in listed
            .iter()
            .filter(|it| it.label.as_ref() == Some(&entry.label))
        {
            destroy(vast, duplicate.id, entry.last_asked).await?;
        }
    }
    Ok(())
}
