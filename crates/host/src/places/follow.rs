//! Drives a remote run from start to finish, whatever kind of place it runs on. It collects the
//! log, handles interrupts and timeouts, and extracts the record. The record, complete or partial,
//! is saved before the machine is released.

use super::place::{RemoteRun, RemoteRunError, RemoteRunEvent};
use super::progress::RemoteProgressDisplay;
use super::runner_log::{self, RemoteRunState};
use crate::image::labels::OLD_IMAGE_ADVICE;
use bench_core::model::{Record, RecordStatus};
use bench_core::store::{import, journal_log, packed, records};
use bench_runner::interrupt::Interrupt;
use indexmap::IndexSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The shortest time between two saves of the partial record.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(2);

/// The outcome of a run on one remote machine: its record, or the reason why there is none.
#[derive(Debug, Clone)]
pub struct MachineResult {
    pub machine: String,
    pub record: Result<Record, RemoteRunError>,
}

/// The log received so far from a remote run, from which a complete or partial record can be read.
#[derive(Default)]
struct RemoteRunLog {
    text: String,
    /// The journal lines (`BENCH_STEP`) from earlier snapshots. They are kept because each snapshot
    /// holds only the end of the log.
    earlier_journal_lines: IndexSet<String>,
    /// The data folder in which the partial record is saved, and the time at which the next save is
    /// due. `None` disables these saves.
    next_partial_save: Option<(PathBuf, Instant)>,
}

impl RemoteRunLog {
    /// Replaces the text with a newer snapshot, and keeps the journal lines of the old one.
    fn replace(&mut self, snapshot: String) {
        let steps = self
            .text
            .lines()
            .filter(|line| line.starts_with(journal_log::MARKER));
        self.earlier_journal_lines
            .extend(steps.map(|line| format!("{line}\n")));
        self.text = snapshot;
    }

    /// Saves the launches received so far as a partial record, in case the host is killed. The
    /// complete record later overwrites it. Slow saves are made less often.
    fn checkpoint_if_due(&mut self, machine: String) {
        let started = Instant::now();
        let Some((data_folder, _)) = self.next_partial_save.take_if(|(_, due)| *due <= started)
        else {
            return;
        };
        if let Some(mut record) = self.partial_record() {
            record.measurements.machine.name = machine;
            let _ = records::write(&record, &records::default_path(&data_folder, record.plan()));
        }
        self.next_partial_save = Some((
            data_folder,
            Instant::now() + CHECKPOINT_INTERVAL.max(20 * started.elapsed()),
        ));
    }

    /// Recovers the last record, complete or partial, from the kept journal lines and the text.
    fn salvage(&self) -> Option<Record> {
        runner_log::salvage_record(
            &(self
                .earlier_journal_lines
                .iter()
                .cloned()
                .collect::<String>()
                + &self.text),
        )
    }

    fn partial_record(&self) -> Option<Record> {
        self.salvage()
            .filter(|record| record.status() == RecordStatus::Partial)
    }
}

/// Starts the run, follows it to its end, and saves its record in `data_folder`. The place is
/// released whatever happens.
pub async fn follow(
    place: &mut dyn RemoteRun,
    progress: &mut RemoteProgressDisplay,
    data_folder: &Path,
    interrupt: &Interrupt,
) -> MachineResult {
    let machine = place.name();
    let mut log = RemoteRunLog {
        next_partial_save: Some((data_folder.to_owned(), Instant::now())),
        ..RemoteRunLog::default()
    };
    let mut record = start_and_follow(place, progress, &mut log, interrupt).await;
    if let Err(error) = &mut record
        && let Some(mut partial) = log.partial_record()
        && place.finalise_record(&mut partial).is_ok()
    {
        partial.measurements.machine.name = machine.clone();
        save(&partial, data_folder);
        error.partial_record = Some(partial.into());
    }
    // Save before releasing the place, so that no later failure can lose the record.
    let saved = record
        .as_ref()
        .ok()
        .and_then(|record| save(record, data_folder));
    place.release(saved.as_deref()).await;
    MachineResult { machine, record }
}

/// Runs one comparison without saving its record or releasing the place. A bisection or history
/// stores the record itself, and reuses the place for its next step.
pub async fn follow_without_release(
    place: &mut dyn RemoteRun,
    progress: &mut RemoteProgressDisplay,
    interrupt: &Interrupt,
) -> Result<Record, RemoteRunError> {
    start_and_follow(place, progress, &mut RemoteRunLog::default(), interrupt).await
}

async fn start_and_follow(
    place: &mut dyn RemoteRun,
    progress: &mut RemoteProgressDisplay,
    log: &mut RemoteRunLog,
    interrupt: &Interrupt,
) -> Result<Record, RemoteRunError> {
    place.start(interrupt).await?;
    let result_timeout = place.result_timeout().unwrap_or(Duration::MAX);

    let outcome = tokio::select! {
        biased;
        signal = interrupt.wait() => Err(signal.to_string()),
        outcome = tokio::time::timeout(result_timeout, follow_until_end(place, progress, log)) => {
            outcome.map_err(|_| {
                "it gave no result in the time that its budget and the schedule allow".to_owned()
            })
        }
    };
    let mut record = match outcome {
        Ok(result) => result?,
        // After an interrupt or a timeout, fetch the log once more. It may hold a result that
        // arrived since the last poll.
        Err(cause) => {
            if let Some(last) = place.stop_and_read_log().await {
                log.replace(last);
            }
            final_result(log, &cause)?
        }
    };
    record.measurements.machine.name = place.name();
    place.finalise_record(&mut record)?;
    Ok(record)
}

async fn follow_until_end(
    place: &mut dyn RemoteRun,
    progress: &mut RemoteProgressDisplay,
    log: &mut RemoteRunLog,
) -> Result<Record, RemoteRunError> {
    loop {
        let event = match place.next_event().await {
            Ok(event) => event,
            // The log may hold a complete record even though the machine is lost.
            Err(error) => {
                let message = error.message
                    + &runner_log::quoted_tail(runner_log::without_header_and_result(&log.text));
                return result_in_log(&log.text)
                    .unwrap_or(Err(RemoteRunError { message, ..error }));
            }
        };
        match event {
            RemoteRunEvent::Waiting(status) => progress.set_status(&status),
            RemoteRunEvent::Output(stream, text) => {
                progress.show_output(stream, &text);
                log.text += &text;
                if text.starts_with(journal_log::MARKER) {
                    log.checkpoint_if_due(place.name());
                }
            }
            RemoteRunEvent::LogStreamEnded => {
                return final_result(log, "it ended without a result");
            }
            RemoteRunEvent::LogSnapshot(text) => {
                log.replace(text);
                if let Some(result) = result_in_log(&log.text) {
                    return result;
                }
                progress.update_from_log(&log.text);
            }
        }
        if log.text.len() >= import::MAX_BYTES {
            let limit = import::MAX_BYTES >> 20;
            return Err(RemoteRunError::new(format!(
                "its log is over the limit of {limit} MiB; is this a bench image?"
            )));
        }
    }
}

/// Returns the run's record or failure, or `None` if the log shows neither yet.
fn result_in_log(log: &str) -> Option<Result<Record, RemoteRunError>> {
    match runner_log::parse_log(log) {
        RemoteRunState::Running if runner_log::shows_an_old_runner(log) => Some(Err(
            RemoteRunError::refusal(format!("its image {OLD_IMAGE_ADVICE}")),
        )),
        RemoteRunState::Running => None,
        RemoteRunState::Ended(record) => Some(Ok(*record)),
        RemoteRunState::Failed(failure) => Some(Err(RemoteRunError {
            message: format!("its run failed:{}", runner_log::quoted_tail(log)),
            exit_code: failure.exit_code,
            is_machine_fault: failure.lacks_a_gpu,
            partial_record: None,
        })),
    }
}

/// Returns the result in a log that will not grow any more. A partial record counts only if the
/// runner printed it, and not if it is rebuilt from journal lines. `cause` says why the log ended,
/// for the error message.
fn final_result(log: &RemoteRunLog, cause: &str) -> Result<Record, RemoteRunError> {
    result_in_log(&log.text).unwrap_or_else(|| {
        let no_result =
            || RemoteRunError::new(format!("{cause}{}", runner_log::quoted_tail(&log.text)));
        let is_printed_by_runner =
            log.text.contains(packed::MARKER) || !log.text.contains(journal_log::MARKER);
        log.salvage()
            .filter(|_| is_printed_by_runner)
            .ok_or_else(no_result)
    })
}

fn save(record: &Record, data_folder: &Path) -> Option<PathBuf> {
    let path = records::default_path(data_folder, record.plan());
    match records::save(record, &path) {
        Ok(()) => Some(path),
        Err(error) => {
            bench_core::exit::report_lost_output(&error);
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::places::place::LogStream;
    use std::collections::VecDeque;

    const FINISHED: &str = include_str!("../../../../tests/data/format-1/run.log");

    /// A fake place that plays back a list of events, and then hangs.
    #[derive(Default)]
    struct ScriptedRemoteRun {
        events: VecDeque<Result<RemoteRunEvent, RemoteRunError>>,
        final_log: Option<String>,
        released_with_a_record: Option<bool>,
    }

    #[async_trait::async_trait(?Send)]
    impl RemoteRun for ScriptedRemoteRun {
        fn name(&self) -> String {
            "scripted".into()
        }

        async fn start(&mut self, _: &Interrupt) -> Result<(), RemoteRunError> {
            Ok(())
        }

        fn result_timeout(&self) -> Option<Duration> {
            Some(Duration::from_secs(60))
        }

        async fn next_event(&mut self) -> Result<RemoteRunEvent, RemoteRunError> {
            match self.events.pop_front() {
                Some(event) => event,
                None => std::future::pending().await,
            }
        }

        async fn stop_and_read_log(&mut self) -> Option<String> {
            self.final_log.take()
        }

        async fn release(&mut self, saved: Option<&Path>) {
            self.released_with_a_record = Some(saved.is_some_and(Path::is_file));
        }
    }

    async fn follow_scripted(
        events: Vec<Result<RemoteRunEvent, RemoteRunError>>,
        final_log: Option<&str>,
    ) -> Result<String, String> {
        let mut place = ScriptedRemoteRun {
            events: events.into(),
            final_log: final_log.map(String::from),
            ..ScriptedRemoteRun::default()
        };
        let data = tempfile::tempdir().unwrap();
        let result = follow(
            &mut place,
            &mut RemoteProgressDisplay::status_line(""),
            data.path(),
            &Interrupt::default(),
        )
        .await;
        assert_eq!(place.released_with_a_record, Some(result.record.is_ok()));
        result
            .record
            .map(|record| record.measurements.machine.name)
            .map_err(|error| error.message)
    }

    #[tokio::test(start_paused = true)]
    async fn the_record_is_saved_before_release_for_streamed_and_polled_logs() {
        let streamed = vec![
            Ok(RemoteRunEvent::Output(LogStream::Stdout, FINISHED.into())),
            Ok(RemoteRunEvent::LogStreamEnded),
        ];
        let polled = vec![
            Ok(RemoteRunEvent::LogSnapshot("bench: run 1".into())),
            Ok(RemoteRunEvent::LogSnapshot(FINISHED.into())),
        ];
        for (events, final_log) in [
            (streamed, None),
            (polled, None),
            (Vec::new(), Some(FINISHED)),
        ] {
            assert_eq!(
                follow_scripted(events, final_log).await.unwrap(),
                "scripted"
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_old_runner_is_reported_whether_its_log_is_streamed_or_polled() {
        const COMPLAINT: &str = "error: unexpected argument '--spec' found\n\nUsage: bench run\n";
        let output = |text: &str| Ok(RemoteRunEvent::Output(LogStream::Stderr, text.into()));
        for events in [
            vec![output(COMPLAINT), Ok(RemoteRunEvent::LogStreamEnded)],
            vec![
                output(COMPLAINT),
                Err(RemoteRunError::new("the pod exited")),
            ],
            vec![Ok(RemoteRunEvent::LogSnapshot(COMPLAINT.into()))],
        ] {
            let message = follow_scripted(events, None).await.unwrap_err();
            assert_eq!(message, format!("its image {OLD_IMAGE_ADVICE}"));
        }
        let from_the_program = vec![
            output("bench: run 1\n"),
            output(COMPLAINT),
            Ok(RemoteRunEvent::LogStreamEnded),
        ];
        let message = follow_scripted(from_the_program, None).await.unwrap_err();
        assert!(
            message.starts_with("it ended without a result"),
            "{message}"
        );
    }

    #[test]
    fn launches_accumulate_across_truncated_snapshots() {
        let whole = runner_log::salvage_record(FINISHED).unwrap().measurements;
        let mut before = whole.clone();
        (before.launches, before.completion) =
            (Vec::new(), bench_core::model::RunCompletion::CutShort);
        let (mut steps, opening) = journal_log::JournalLogEncoder::start(&before);
        let mut log = RemoteRunLog::default();
        log.replace(opening);
        for launch in &whole.launches {
            log.replace(steps.encode_update(
                &whole.plan,
                &bench_core::model::MeasurementUpdate::Launch(launch.clone()),
            ));
        }
        let kept = log.partial_record().unwrap().measurements;
        assert_eq!(kept.measured().count(), whole.measured().count());
    }

    #[tokio::test(start_paused = true)]
    async fn a_place_that_fails_or_hangs_is_released_and_its_log_is_quoted() {
        let output = || {
            Ok(RemoteRunEvent::Output(
                LogStream::Stderr,
                "last words\n".into(),
            ))
        };
        let lost = follow_scripted(vec![output(), Err(RemoteRunError::new("gone"))], None).await;
        assert_eq!(lost.unwrap_err(), "gone\n  | last words");
        assert!(
            follow_scripted(vec![output()], None)
                .await
                .unwrap_err()
                .ends_with("allow\n  | last words")
        );
    }
}
