//! One instance from its creation to its confirmed end.

use super::Desk;
use super::ledger::{Entry, Ledger};
use super::vast::{Kind, Row, Transport, Trouble};
use crate::fleet::{self, Failed, Progress};
use crate::record::{Record, Rental};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const POLL: Duration = Duration::from_secs(3);
/// An instance that a create made is listed within this time, we assume.
const LISTED_WITHIN_S: f64 = 30.0;
/// A log may be a stale snapshot, so a machine that has stopped is read a few times more.
const POLLS_AFTER_A_STOP: u32 = 5;
/// A host may miss its heartbeats and come back.
const POLLS_WHILE_OFFLINE: u32 = 40;
const DESTROY_ATTEMPTS: u32 = 15;
const PULL_ERRORS: [&str; 6] = [
    "error response from daemon",
    "failed to pull image",
    "no space left on device",
    "manifest unknown",
    "unauthorized",
    "unexpected eof",
];

/// Looks for the instance of a create whose answer was lost.
pub async fn find<T: Transport>(desk: &Desk<'_, T>, ledger: &Ledger, index: usize) -> Result<bool, Trouble> {
    let (entry, mut failures) = (ledger.entry(index), 0);
    loop {
        let is_last_look = desk.vast.now() >= entry.last_asked + LISTED_WITHIN_S;
        match desk.vast.instances(Instant::now()).await {
            Ok(rows) => match rows.iter().find(|row| row.label.as_ref() == Some(&entry.label)) {
                Some(row) => {
                    ledger.note(index, |entry| entry.instance = Some(row.id));
                    return Ok(true);
                }
                None if is_last_look => return Ok(false),
                None => {}
            },
            Err(trouble) if failures == 3 || trouble.kind == Kind::BadKey => return Err(trouble),
            Err(_) => failures += 1,
        }
        sleep(POLL).await;
    }
}

/// Waits for the result, saves it, and destroys the instance whatever happens.
pub async fn see_through<T: Transport>(
    desk: &Desk<'_, T>,
    ledger: &Ledger,
    index: usize,
    progress: &mut Progress,
) -> Result<Record, Failed> {
    let entry = ledger.entry(index);
    // Even past its time, a resumed instance gets a look at its log.
    let time_left = Duration::from_secs_f64((entry.finish_by - desk.vast.now()).clamp(12.0, 1e8));
    let mut log = String::new();
    let followed = tokio::select! {
        biased;
        signal = desk.interrupt.wait() => Ok(Err(Failed::new(signal.to_string()))),
        followed = timeout(time_left, follow(desk, &entry, progress, &mut log)) => followed,
    };
    // A result that came since the last look has been paid for.
    let followed = match followed {
        Ok(Err(_)) | Err(_) if desk.interrupt.raised().is_some() || followed.is_err() => {
            let last_log = timeout(POLL, desk.vast.log(entry.instance.unwrap_or_default())).await.ok().flatten();
            last_log.as_deref().and_then(fleet::collect).map_or(followed, Ok)
        }
        followed => followed,
    };
    let out_of_time = || {
        Failed::new(format!(
            "it gave no result in the time that --max-cost and the schedule allow{}",
            fleet::last_lines(&log)
        ))
    };
    let mut result = followed.unwrap_or_else(|_| Err(out_of_time())).and_then(|record| of_this_image(record, ledger));
    if let Ok(record) = &mut result {
        let (offer, dollars) = (&entry.offer, entry.dollars(desk.vast.now()));
        record.machine.rental = Some(Rental {
            machine_id: offer.machine_id,
            share: offer.share,
            dollars_per_hour: offer.dollars_per_hour,
            dollars,
        });
        let path = fleet::keep(record, &entry.machine, Some(&desk.data.join("records")));
        ledger.note(index, |entry| entry.record = path);
    }
    progress.set("destroying the instance");
    if destroy_entry(desk, ledger, index).await.is_ok() {
        progress.set("destroyed");
    }
    result
}

/// A host may run an older image that it keeps under the same tag.
fn of_this_image(record: Record, ledger: &Ledger) -> Result<Record, Failed> {
    let commits = &ledger.state.borrow().commits;
    match record.sides.iter().find(|side| {
        !side.commit.is_empty() && !commits.is_empty() && !commits.iter().any(|it| it.starts_with(&side.commit))
    }) {
        Some(side) => Err(Failed::by_the_machine(format!("it ran a stale image, with {}", side.title()))),
        None => Ok(record),
    }
}

/// The end is told by the log, never by the status: the platform may restart a finished container.
async fn follow<T: Transport>(
    desk: &Desk<'_, T>,
    entry: &Entry,
    progress: &mut Progress,
    log: &mut String,
) -> Result<Record, Failed> {
    let id = entry.instance.unwrap_or_default();
    let (mut started, mut bad_polls) = (false, 0);
    loop {
        let listing = desk.vast.instances(Instant::now().checked_sub(POLL).unwrap_or_else(Instant::now)).await;
        let row = listing.as_ref().ok().map(|rows| rows.iter().find(|row| row.id == id));
        let status = row.flatten().and_then(|row| row.actual_status.as_deref()).unwrap_or("created");
        if started || row.is_none() || !["created", "loading"].contains(&status) {
            *log = desk.vast.log(id).await.unwrap_or_else(|| std::mem::take(log));
            if let Some(result) = fleet::collect(log) {
                return result;
            }
            started |= progress.follow(log);
        }
        if !started {
            progress.set(status);
        }
        let problem = match row {
            Some(Some(row)) => problem_in(row, started),
            Some(None) if desk.vast.now() > entry.last_asked + 4.0 * LISTED_WITHIN_S || started => {
                Some(("the instance is gone".to_owned(), 2))
            }
            _ => None,
        };
        let is_late = !started && desk.vast.now() > entry.start_by + if status == "running" { 60.0 } else { 0.0 };
        // After a --resume the first log may be an old, empty one.
        let problem = problem.or(is_late.then(|| (format!("it did not start in time, and was still `{status}`"), 3)));
        bad_polls = if problem.is_some() { bad_polls + 1 } else { 0 };
        match problem {
            Some((problem, patience)) if bad_polls >= patience => {
                return Err(Failed::by_the_machine(problem + &fleet::last_lines(log)));
            }
            _ => sleep(POLL).await,
        }
    }
}

/// What is wrong, and for how many polls in a row it must be so.
fn problem_in(row: &Row, started: bool) -> Option<(String, u32)> {
    let (status, message) =
        (row.actual_status.as_deref().unwrap_or_default(), row.status_msg.as_deref().unwrap_or_default().trim());
    let is_meant_to_stop = matches!(row.intended_status.as_deref(), Some("stopped" | "exited"));
    let patience = match status {
        // A failed pull may never reach a final status.
        _ if !started
            && status != "running"
            && PULL_ERRORS.iter().any(|sign| message.to_lowercase().contains(sign)) =>
        {
            1
        }
        "offline" | "unknown" if started => POLLS_WHILE_OFFLINE,
        "offline" | "unknown" | "error" => 2,
        "exited" | "stopped" | "frozen" => POLLS_AFTER_A_STOP,
        _ if is_meant_to_stop => POLLS_AFTER_A_STOP,
        _ => return None,
    };
    Some((format!("it is `{status}` {}", crate::text::shorten(message, 300)).trim_end().to_owned(), patience))
}

async fn destroy_entry<T: Transport>(desk: &Desk<'_, T>, ledger: &Ledger, index: usize) -> Result<(), String> {
    let entry = ledger.entry(index);
    if let Some(id) = entry.instance.filter(|_| entry.destroyed.is_none()) {
        destroy(desk, id, entry.last_asked).await?;
        ledger.note(index, |entry| entry.destroyed = Some(desk.vast.now()));
    }
    Ok(())
}

/// Neither answer is proof alone: a destroy may succeed in name only, and a new instance may show as absent.
async fn destroy<T: Transport>(desk: &Desk<'_, T>, id: u64, created: f64) -> Result<(), String> {
    let (mut cause, mut attempts) = ("it is still there".to_owned(), 0);
    let is_settled = || desk.vast.now() > created + LISTED_WITHIN_S;
    let was_listed =
        async || desk.vast.instances(Instant::now()).await.is_ok_and(|rows| rows.iter().any(|row| row.id == id));
    let was_listed = is_settled() || was_listed().await;
    while attempts < DESTROY_ATTEMPTS {
        let absence_is_proof = was_listed || is_settled();
        attempts += u32::from(absence_is_proof);
        let answer = desk.vast.destroy(id).await;
        let is_worth_a_look = absence_is_proof && !matches!(answer, Err(Trouble { kind: Kind::TooFrequent, .. }));
        if is_worth_a_look && desk.vast.exists(id).await.is_ok_and(|exists| !exists) {
            return Ok(());
        }
        if let Err(trouble) = answer {
            cause = trouble.message;
        }
    }
    Err(format!("instance {id} MAY STILL BE BILLING ({cause}). Destroy it with: vastai destroy instance {id} -y"))
}

/// Destroys all that the ledger still has or may have, and forgets the ledger once nothing is left.
pub async fn settle<T: Transport>(desk: &Desk<'_, T>, ledger: &Ledger) -> Vec<String> {
    let one = async |index: usize| {
        let entry = ledger.entry(index);
        let unknown = |trouble: Trouble| {
            format!(
                "an instance labelled {} MAY BE BILLING ({}). Look for it with: vastai show instances",
                entry.label, trouble.message
            )
        };
        if entry.in_doubt && entry.instance.is_none() {
            find(desk, ledger, index).await.map_err(unknown)?;
        }
        destroy_entry(desk, ledger, index).await?;
        if entry.in_doubt {
            let rows = desk.vast.instances(Instant::now()).await.map_err(unknown)?;
            for twin in rows.iter().filter(|row| row.label.as_ref() == Some(&entry.label)) {
                destroy(desk, twin.id, entry.last_asked).await?;
            }
        }
        Ok(())
    };
    let left: Vec<String> =
        futures_util::future::join_all((0..ledger.len()).map(one)).await.into_iter().filter_map(Result::err).collect();
    if left.is_empty() {
        ledger.discard();
    }
    left
}
