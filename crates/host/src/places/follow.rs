//! Drives a remote run from start to finish, whatever kind of place it runs on. It collects the
//! log, handles interrupts and timeouts, and extracts the record. The record, complete or partial,
//! is saved before the machine is released.

use super::place::{Failed, News, Place};
use super::progress::RemoteProgress;
use bench_core::model::{Record, Status};
use bench_core::store::{import, packed, records, steps};
use bench_runner::interrupt::Interrupt;
use bench_runner::remote::protocol::{self, LogState};
use indexmap::IndexSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The shortest time between two saves of the partial record.
const KEEP_EVERY: Duration = Duration::from_secs(2);

/// The outcome of a run on one remote machine: its record, or the reason why there is none.
#[derive(Debug, Clone)]
pub struct MachineResult {
    pub machine: String,
    pub record: Result<Record, Failed>,
}

/// The log received so far from a remote run, from which a complete or partial record can be read.
#[derive(Default)]
struct Log {
    text: String,
    /// The journal lines (`BENCH_STEP`) from earlier snapshots. They are kept because each snapshot
    /// holds only the end of the log.
    steps: IndexSet<String>,
    /// The data folder in which the partial record is saved, and the time at which the next save is
    /// due. `None` disables these saves.
    keeping: Option<(PathBuf, Instant)>,
}

impl Log {
    /// Replaces the text with a newer snapshot, and keeps the journal lines of the old one.
    fn replace(&mut self, snapshot: String) {
        let steps = self
            .text
            .lines()
            .filter(|line| line.starts_with(steps::MARK));
        self.steps.extend(steps.map(|line| format!("{line}\n")));
        self.text = snapshot;
    }

    /// Saves the launches received so far as a partial record, in case the host is killed. The
    /// complete record later overwrites it. Slow saves are made less often.
    fn keep_now_and_then(&mut self, machine: String) {
        let started = Instant::now();
        let Some((data, _)) = self.keeping.take_if(|(_, due)| *due <= started) else {
            return;
        };
        if let Some(mut record) = self.partial_record() {
            record.measurements.machine.name = machine;
            let _ = records::write(&record, &records::usual_path(&data, record.plan()));
        }
        self.keeping = Some((
            data,
            Instant::now() + KEEP_EVERY.max(20 * started.elapsed()),
        ));
    }

    fn salvage(&self) -> Option<Record> {
        protocol::salvage(&(self.steps.iter().cloned().collect::<String>() + &self.text))
    }

    fn partial_record(&self) -> Option<Record> {
        self.salvage()
            .filter(|record| record.status() == Status::Partial)
    }
}

/// Starts the run, follows it to its end, and saves its record in the data folder `data`. The place
/// is released whatever happens.
pub async fn follow(
    place: &mut dyn Place,
    progress: &mut RemoteProgress,
    data: &Path,
    interrupt: &Interrupt,
) -> MachineResult {
    let machine = place.name();
    let mut log = Log {
        keeping: Some((data.to_owned(), Instant::now())),
        ..Log::default()
    };
    let mut record = obtain(place, progress, &mut log, interrupt).await;
    if let Err(failed) = &mut record
        && let Some(mut partial) = log.partial_record()
        && place.accept(&mut partial).is_ok()
    {
        partial.measurements.machine.name = machine.clone();
        save(&partial, data);
        failed.partial = Some(partial.into());
    }
    // Save before releasing the place, so that no later failure can lose the record.
    let saved = record.as_ref().ok().and_then(|record| save(record, data));
    place.release(saved.as_deref()).await;
    MachineResult { machine, record }
}

/// Runs one comparison without saving its record or releasing the place. A bisection or history
/// stores the record itself, and reuses the place for its next step.
pub async fn once(
    place: &mut dyn Place,
    progress: &mut RemoteProgress,
    interrupt: &Interrupt,
) -> Result<Record, Failed> {
    obtain(place, progress, &mut Log::default(), interrupt).await
}

async fn obtain(
    place: &mut dyn Place,
    progress: &mut RemoteProgress,
    log: &mut Log,
    interrupt: &Interrupt,
) -> Result<Record, Failed> {
    place.start(interrupt).await?;
    let time_limit = place.time_limit().unwrap_or(Duration::MAX);

    let followed = tokio::select! {
        biased;
        signal = interrupt.wait() => Err(signal.to_string()),
        followed = tokio::time::timeout(time_limit, until_the_end(place, progress, log)) => {
            followed.map_err(|_| "it gave no result in the time that its budget and the schedule allow".to_owned())
        }
    };
    let mut record = match followed {
        Ok(result) => result?,
        // After an interrupt or a timeout, fetch the log once more. It may hold a result that
        // arrived since the last poll.
        Err(cause) => {
            if let Some(last) = place.last_log().await {
                log.replace(last);
            }
            conclude(log, &cause)?
        }
    };
    record.measurements.machine.name = place.name();
    place.accept(&mut record)?;
    Ok(record)
}

async fn until_the_end(
    place: &mut dyn Place,
    progress: &mut RemoteProgress,
    log: &mut Log,
) -> Result<Record, Failed> {
    loop {
        let event = match place.news().await {
            Ok(event) => event,
            // The log may hold a complete record even though the machine is lost.
            Err(failed) => {
                let message =
                    failed.message + &protocol::quoted_end(protocol::without_its_report(&log.text));
                return result_in(&log.text).unwrap_or(Err(Failed { message, ..failed }));
            }
        };
        match event {
            News::Waiting(status) => progress.set(&status),
            News::Output(stream, text) => {
                progress.output(stream, &text);
                log.text += &text;
                if text.starts_with(steps::MARK) {
                    log.keep_now_and_then(place.name());
                }
            }
            News::Ended => return conclude(log, "it ended without a result"),
            News::Snapshot(text) => {
                log.replace(text);
                if let Some(result) = result_in(&log.text) {
                    return result;
                }
                progress.follow(&log.text);
            }
        }
        if log.text.len() >= import::MAX_BYTES {
            let limit = import::MAX_BYTES >> 20;
            return Err(Failed::new(format!(
                "its log is over the limit of {limit} MiB; is this a bench image?"
            )));
        }
    }
}

/// Returns the run's record or failure, or `None` if the log shows neither yet.
fn result_in(log: &str) -> Option<Result<Record, Failed>> {
    match protocol::read(log) {
        LogState::GoesOn => None,
        LogState::Ended(record) => Some(Ok(*record)),
        LogState::Failed(failure) => Some(Err(Failed {
            message: format!("its run failed:{}", protocol::quoted_end(log)),
            exit_code: failure.exit_code,
            is_the_machines_fault: failure.lacks_a_gpu,
            partial: None,
        })),
    }
}

/// Returns the result in a log that will not grow any more. A partial record counts only if the
/// runner printed it, and not if it is rebuilt from journal lines. `cause` says why the log ended,
/// for the error message.
fn conclude(log: &Log, cause: &str) -> Result<Record, Failed> {
    result_in(&log.text).unwrap_or_else(|| {
        let failed = || Failed::new(format!("{cause}{}", protocol::quoted_end(&log.text)));
        let is_printed_by_runner =
            log.text.contains(packed::MARK) || !log.text.contains(steps::MARK);
        log.salvage()
            .filter(|_| is_printed_by_runner)
            .ok_or_else(failed)
    })
}

fn save(record: &Record, data: &Path) -> Option<PathBuf> {
    let path = records::usual_path(data, record.plan());
    match records::save(record, &path) {
        Ok(()) => Some(path),
        Err(error) => {
            bench_core::exit::note_loss(&error);
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::places::place::Stream;
    use std::collections::VecDeque;

    const FINISHED: &str = include_str!("../../../../tests/data/format-1/run.log");

    /// A fake place that plays back a list of events, and then hangs.
    #[derive(Default)]
    struct Scripted {
        events: VecDeque<Result<News, Failed>>,
        final_log: Option<String>,
        released_with_a_record: Option<bool>,
    }

    #[async_trait::async_trait(?Send)]
    impl Place for Scripted {
        fn name(&self) -> String {
            "scripted".into()
        }

        async fn start(&mut self, _: &Interrupt) -> Result<(), Failed> {
            Ok(())
        }

        fn time_limit(&self) -> Option<Duration> {
            Some(Duration::from_secs(60))
        }

        async fn news(&mut self) -> Result<News, Failed> {
            match self.events.pop_front() {
                Some(event) => event,
                None => std::future::pending().await,
            }
        }

        async fn last_log(&mut self) -> Option<String> {
            self.final_log.take()
        }

        async fn release(&mut self, saved: Option<&Path>) {
            self.released_with_a_record = Some(saved.is_some_and(Path::is_file));
        }
    }

    async fn followed(
        events: Vec<Result<News, Failed>>,
        final_log: Option<&str>,
    ) -> Result<String, String> {
        let mut place = Scripted {
            events: events.into(),
            final_log: final_log.map(String::from),
            ..Scripted::default()
        };
        let data = tempfile::tempdir().unwrap();
        let result = follow(
            &mut place,
            &mut RemoteProgress::status_of(""),
            data.path(),
            &Interrupt::default(),
        )
        .await;
        assert_eq!(place.released_with_a_record, Some(result.record.is_ok()));
        result
            .record
            .map(|record| record.measurements.machine.name)
            .map_err(|failed| failed.message)
    }

    #[tokio::test(start_paused = true)]
    async fn the_record_is_saved_before_release_for_streamed_and_polled_logs() {
        let streamed = vec![
            Ok(News::Output(Stream::Stdout, FINISHED.into())),
            Ok(News::Ended),
        ];
        let polled = vec![
            Ok(News::Snapshot("bench: run 1".into())),
            Ok(News::Snapshot(FINISHED.into())),
        ];
        for (events, final_log) in [
            (streamed, None),
            (polled, None),
            (Vec::new(), Some(FINISHED)),
        ] {
            assert_eq!(followed(events, final_log).await.unwrap(), "scripted");
        }
    }

    #[test]
    fn launches_accumulate_across_truncated_snapshots() {
        let whole = protocol::salvage(FINISHED).unwrap().measurements;
        let mut before = whole.clone();
        (before.launches, before.completion) =
            (Vec::new(), bench_core::model::Completion::CutShort);
        let (mut steps, opening) = steps::Steps::start(&before);
        let mut log = Log::default();
        log.replace(opening);
        for launch in &whole.launches {
            log.replace(steps.of_change(
                &whole.plan,
                &bench_core::model::Change::Launch(launch.clone()),
            ));
        }
        let kept = log.partial_record().unwrap().measurements;
        assert_eq!(kept.measured().count(), whole.measured().count());
    }

    #[tokio::test(start_paused = true)]
    async fn a_place_that_fails_or_hangs_is_released_and_its_log_is_quoted() {
        let output = || Ok(News::Output(Stream::Stderr, "last words\n".into()));
        let lost = followed(vec![output(), Err(Failed::new("gone"))], None).await;
        assert_eq!(lost.unwrap_err(), "gone\n  | last words");
        assert!(
            followed(vec![output()], None)
                .await
                .unwrap_err()
                .ends_with("allow\n  | last words")
        );
    }
}
