//! Implements `RemoteRun` for one rented vast.ai instance, from its creation to its confirmed
//! destruction. The instance's status and log are polled, and a machine that fails is reported as
//! such so that it can be replaced.

use super::context::RentalContext;
use super::destroy::{MAX_LISTING_DELAY_S, POLL_INTERVAL, destroy_entry};
use super::ledger::{LedgerEntry, RentalLedger};
use super::purchase::InstancePurchase;
use crate::places::follow::{MachineResult, follow};
use crate::places::place::{RemoteRun, RemoteRunError, RemoteRunEvent};
use crate::places::progress::RemoteProgressDisplay;
use crate::places::runner_log;
use async_trait::async_trait;
use bench_core::model::{Record, Rental};
use bench_core::text;
use bench_runner::interrupt::Interrupt;
use bench_vast::api::{ListedInstance, VastTransport};
use std::path::Path;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// The number of polls for which a stopped instance is still read, because a log snapshot may be
/// out of date.
const POLLS_AFTER_A_STOP: u32 = 5;
/// The number of polls for which a started instance may be offline, because a machine can miss its
/// heartbeats and then come back.
const POLLS_WHILE_OFFLINE: u32 = 40;
/// Lower-case phrases in an instance's status message which show that its image could not be
/// pulled.
const PULL_ERRORS: [&str; 6] = [
    "error response from daemon",
    "failed to pull image",
    "no space left on device",
    "manifest unknown",
    "unauthorized",
    "unexpected eof",
];

/// The `RemoteRun` on one rented vast.ai instance.
pub struct VastInstance<'a, T> {
    context: &'a RentalContext<'a, T>,
    ledger: &'a RentalLedger,
    /// The index of this instance's entry in the ledger.
    ledger_index: usize,
    /// How to create the instance. This is `None` if an earlier command has already rented it.
    purchase_to_make: Option<InstancePurchase<'a>>,
    was_polled: bool,
    /// Whether the runner's output has appeared in the log.
    has_started: bool,
    problem: Option<InstanceProblem>,
    /// The number of consecutive polls that have found a problem.
    bad_polls: u32,
}

/// A sign that a rented instance has failed. It ends the run only if it persists.
struct InstanceProblem {
    message: String,
    /// The number of consecutive polls that must find a problem before the run fails.
    polls_to_confirm: u32,
}

impl<'a, T: VastTransport> VastInstance<'a, T> {
    pub fn new(
        context: &'a RentalContext<'a, T>,
        ledger: &'a RentalLedger,
        ledger_index: usize,
        purchase_to_make: Option<InstancePurchase<'a>>,
    ) -> Self {
        VastInstance {
            context,
            ledger,
            ledger_index,
            purchase_to_make,
            was_polled: false,
            has_started: false,
            problem: None,
            bad_polls: 0,
        }
    }

    pub async fn run_and_destroy(mut self, progress: &mut RemoteProgressDisplay) -> MachineResult {
        let context = self.context;
        let result = follow(&mut self, progress, &context.data_folder, context.interrupt).await;
        if self.entry().destroyed.is_some() {
            progress.set_status("destroyed");
        }
        result
    }

    fn entry(&self) -> LedgerEntry {
        self.ledger.entry(self.ledger_index)
    }

    fn id(&self) -> u64 {
        self.entry().instance.unwrap_or_default()
    }

    /// Returns what is wrong with the instance, if anything. `listing` is `None` if vast.ai did not
    /// answer.
    fn problem(&self, listing: Option<&[ListedInstance]>, status: &str) -> Option<InstanceProblem> {
        let (entry, now) = (self.entry(), self.context.vast.now());
        if let Some(listing) = listing {
            let is_overdue = now > entry.last_asked + 4.0 * MAX_LISTING_DELAY_S;
            match listing.iter().find(|it| Some(it.id) == entry.instance) {
                Some(listed) => {
                    if let Some(problem) = problem_in(listed, self.has_started) {
                        return Some(problem);
                    }
                }
                None if is_overdue || self.has_started => {
                    return Some(InstanceProblem {
                        message: "the instance is gone".to_owned(),
                        polls_to_confirm: 2,
                    });
                }
                None => {}
            }
        }
        let grace = if status == "running" { 60.0 } else { 0.0 };
        if self.has_started || now <= entry.start_by + grace {
            return None;
        }
        // Allow a few polls, because the first log after `--resume` may be an old, empty snapshot.
        Some(InstanceProblem {
            message: format!("it did not start in time, and was still `{status}`"),
            polls_to_confirm: 3,
        })
    }
}

#[async_trait(?Send)]
impl<T: VastTransport> RemoteRun for VastInstance<'_, T> {
    fn name(&self) -> String {
        self.entry().machine
    }

    async fn start(&mut self, _interrupt: &Interrupt) -> Result<(), RemoteRunError> {
        match &self.purchase_to_make {
            Some(purchase) => {
                purchase
                    .create_instance(self.context, self.ledger, self.ledger_index)
                    .await
            }
            None => Ok(()),
        }
    }

    /// Allows at least a few seconds, so that a resumed instance's log is read even after its
    /// deadline.
    fn result_timeout(&self) -> Option<Duration> {
        Some(Duration::from_secs_f64(
            (self.entry().finish_by - self.context.vast.now()).clamp(12.0, 1e8),
        ))
    }

    /// Polls the instance. Only the log shows that the run has ended, never the status, because
    /// vast.ai may restart a finished container. So a problem is reported only after the log from
    /// the same poll has been returned.
    async fn next_event(&mut self) -> Result<RemoteRunEvent, RemoteRunError> {
        if let Some(problem) = self
            .problem
            .take_if(|problem| self.bad_polls >= problem.polls_to_confirm)
        {
            return Err(RemoteRunError::machine_fault(problem.message));
        }
        if std::mem::replace(&mut self.was_polled, true) {
            sleep(POLL_INTERVAL).await;
        }
        let (vast, id) = (self.context.vast, self.id());
        let listing = vast
            .instances(
                Instant::now()
                    .checked_sub(POLL_INTERVAL)
                    .unwrap_or_else(Instant::now),
            )
            .await
            .ok();
        let listed = listing.iter().flatten().find(|it| it.id == id);
        let status = listed
            .and_then(|it| it.actual_status.as_deref())
            .unwrap_or("created");
        let may_have_a_log =
            self.has_started || listing.is_none() || !["created", "loading"].contains(&status);
        let log = if may_have_a_log {
            vast.log(id).await
        } else {
            None
        };
        // If the ledger has commits, the published image's labels were read, and its runner was
        // found to accept `--spec`. An old runner then means that the machine ran a cached image.
        if log.as_deref().is_some_and(runner_log::shows_an_old_runner)
            && !self.ledger.state.borrow().commits.is_empty()
        {
            return Err(RemoteRunError::machine_fault(
                "it ran a stale image, made by an older bench",
            ));
        }
        self.has_started |= log.as_deref().and_then(runner_log::latest_status).is_some();

        self.problem = self.problem(listing.as_deref(), status);
        self.bad_polls = if self.problem.is_some() {
            self.bad_polls + 1
        } else {
            0
        };
        Ok(match log {
            Some(log) if !log.is_empty() => RemoteRunEvent::LogSnapshot(log),
            _ => RemoteRunEvent::Waiting(status.to_owned()),
        })
    }

    async fn stop_and_read_log(&mut self) -> Option<String> {
        timeout(POLL_INTERVAL, self.context.vast.log(self.id()))
            .await
            .ok()?
    }

    fn finalise_record(&self, record: &mut Record) -> Result<(), RemoteRunError> {
        // A rented machine may run an older image that it has cached under the same tag.
        let commits = &self.ledger.state.borrow().commits;
        for side in &record.plan().sides {
            if !commits.is_empty()
                && !commits
                    .iter()
                    .any(|commit| commit.starts_with(&side.commit))
            {
                return Err(RemoteRunError::machine_fault(format!(
                    "it ran a stale image, with {}",
                    side.title()
                )));
            }
        }
        let entry = self.entry();
        record.measurements.machine.rental = Some(Rental {
            machine_id: entry.offer.machine_id,
            gpu_share: entry.offer.share,
            dollars_per_hour: entry.offer.dollars_per_hour,
            dollars: entry.dollars(self.context.vast.now()),
        });
        Ok(())
    }

    async fn release(&mut self, saved: Option<&Path>) {
        if let Some(path) = saved {
            self.ledger.update_or_warn(self.ledger_index, |entry| {
                entry.record = Some(path.to_owned())
            });
        }
        // An error is ignored here, because `destroy_all` later tries again and reports what is
        // left.
        let _ = destroy_entry(self.context.vast, self.ledger, self.ledger_index).await;
    }
}

/// Returns the problem that an instance's status in vast.ai's list shows, if any.
fn problem_in(listed: &ListedInstance, has_started: bool) -> Option<InstanceProblem> {
    let status = listed.actual_status.as_deref().unwrap_or_default();
    let message = listed.status_msg.as_deref().unwrap_or_default().trim();
    let is_meant_to_stop = matches!(
        listed.intended_status.as_deref(),
        Some("stopped" | "exited")
    );
    let cannot_pull = PULL_ERRORS
        .iter()
        .any(|sign| message.to_lowercase().contains(sign));
    let polls_to_confirm = match status {
        // A failed pull may never reach a final status.
        _ if cannot_pull && !has_started && status != "running" => 1,
        "offline" | "unknown" if has_started => POLLS_WHILE_OFFLINE,
        "offline" | "unknown" | "error" => 2,
        "exited" | "stopped" | "frozen" => POLLS_AFTER_A_STOP,
        _ if is_meant_to_stop => POLLS_AFTER_A_STOP,
        _ => return None,
    };
    let message = format!("it is `{status}` {}", text::sanitise_line(message))
        .trim_end()
        .to_owned();
    Some(InstanceProblem {
        message,
        polls_to_confirm,
    })
}
