//! The one loop that sees a run through at any place.

use super::place::{Failed, News, Place};
use super::progress::RemoteProgress;
use super::protocol::{self, LogState};
use crate::interrupt::Interrupt;
use crate::model::{Record, Status};
use crate::store::{import, packed, records, steps};
use indexmap::IndexSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const KEEP_EVERY: Duration = Duration::from_secs(2);

/// What one machine gave.
#[derive(Debug, Clone)]
pub struct MachineResult {
    pub machine: String,
    pub record: Result<Record, Failed>,
}

#[derive(Default)]
struct Log {
    text: String,
    /// From earlier snapshots, since each holds only the log's end.
    steps: IndexSet<String>,
    /// The data folder, and when the launches so far are next written there.
    keeping: Option<(PathBuf, Instant)>,
}

impl Log {
    fn replace(&mut self, snapshot: String) {
        let steps = self
            .text
            .lines()
            .filter(|line| line.starts_with(steps::MARK));
        self.steps.extend(steps.map(|line| format!("{line}\n")));
        self.text = snapshot;
    }

    /// In case we are killed. The whole record takes its place.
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

/// Starts the run, follows it, saves its record under `data`, and releases the place whatever happens.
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
    // At once, so that nothing which happens later can lose it.
    let saved = record.as_ref().ok().and_then(|record| save(record, data));
    place.release(saved.as_deref()).await;
    MachineResult { machine, record }
}

/// For a step of a search, which keeps the record itself, and the place for its next step.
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
        // A result that came since the last look has been paid for.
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
        let news = match place.news().await {
            Ok(news) => news,
            // The record may be whole, although the machine is lost.
            Err(failed) => {
                let message =
                    failed.message + &protocol::quoted_end(protocol::without_its_report(&log.text));
                return result_in(&log.text).unwrap_or(Err(Failed { message, ..failed }));
            }
        };
        match news {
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

/// For a log that will not grow, for this `cause`.
fn conclude(log: &Log, cause: &str) -> Result<Record, Failed> {
    result_in(&log.text).unwrap_or_else(|| {
        let failed = || Failed::new(format!("{cause}{}", protocol::quoted_end(&log.text)));
        let has_said_goodbye = log.text.contains(packed::MARK) || !log.text.contains(steps::MARK);
        log.salvage()
            .filter(|_| has_said_goodbye)
            .ok_or_else(failed)
    })
}

fn save(record: &Record, data: &Path) -> Option<PathBuf> {
    let path = records::usual_path(data, record.plan());
    match records::save(record, &path) {
        Ok(()) => Some(path),
        Err(error) => {
            crate::exit::note_loss(&error);
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::places::place::Stream;
    use std::collections::VecDeque;

    const FINISHED: &str = include_str!("../../tests/data/format-1/run.log");

    #[derive(Default)]
    struct Scripted {
        news: VecDeque<Result<News, Failed>>,
        last_log: Option<String>,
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
            match self.news.pop_front() {
                Some(news) => news,
                None => std::future::pending().await,
            }
        }

        async fn last_log(&mut self) -> Option<String> {
            self.last_log.take()
        }

        async fn release(&mut self, saved: Option<&Path>) {
            self.released_with_a_record = Some(saved.is_some_and(Path::is_file));
        }
    }

    async fn followed(
        news: Vec<Result<News, Failed>>,
        last_log: Option<&str>,
    ) -> Result<String, String> {
        let mut place = Scripted {
            news: news.into(),
            last_log: last_log.map(String::from),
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
    async fn however_the_log_comes_the_record_is_saved_before_the_release() {
        let streamed = vec![
            Ok(News::Output(Stream::Stdout, FINISHED.into())),
            Ok(News::Ended),
        ];
        let polled = vec![
            Ok(News::Snapshot("bench: run 1".into())),
            Ok(News::Snapshot(FINISHED.into())),
        ];
        for (news, last_log) in [
            (streamed, None),
            (polled, None),
            (Vec::new(), Some(FINISHED)),
        ] {
            assert_eq!(followed(news, last_log).await.unwrap(), "scripted");
        }
    }

    #[test]
    fn launches_are_kept_from_snapshots_that_each_hold_only_the_logs_end() {
        let whole = protocol::salvage(FINISHED).unwrap().measurements;
        let mut before = whole.clone();
        (before.launches, before.completion) = (Vec::new(), crate::model::Completion::CutShort);
        let (mut steps, opening) = steps::Steps::start(&before);
        let mut log = Log::default();
        log.replace(opening);
        for launch in &whole.launches {
            log.replace(
                steps.of_change(&whole.plan, &crate::model::Change::Launch(launch.clone())),
            );
        }
        let kept = log.partial_record().unwrap().measurements;
        assert_eq!(kept.measured().count(), whole.measured().count());
    }

    #[tokio::test(start_paused = true)]
    async fn a_place_that_fails_or_hangs_is_released_and_quoted() {
        let said = || Ok(News::Output(Stream::Stderr, "last words\n".into()));
        let lost = followed(vec![said(), Err(Failed::new("gone"))], None).await;
        assert_eq!(lost.unwrap_err(), "gone\n  | last words");
        assert!(
            followed(vec![said()], None)
                .await
                .unwrap_err()
                .ends_with("allow\n  | last words")
        );
    }
}
