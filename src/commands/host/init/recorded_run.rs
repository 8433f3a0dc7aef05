//! Runs the user's command in their checkout for `bench init`, and decides whether its output can be used.

use super::command_secrets::CommandSecrets;
use super::recorder::{MAX_OUTPUT_BYTES, OutputRecorder};
use super::{InitRequest, gpu_use};
use anyhow::{Result, bail};
use bench_core::text::{self, LastLines};
use bench_read::infer::guess;
use bench_read::infer::transcript::CommandTranscript;
use bench_read::output::{ProcessEnd, describe_exit};
use bench_read::recipe::FILE_NAME;
use bench_runner::interrupt::Interrupt;
use bench_runner::launch::process;
use bench_runner::watch::Watch;

/// One run of the user's command, as it is in their checkout.
pub struct RecordedRun {
    pub end: ProcessEnd,
    pub transcript: CommandTranscript,
    /// The lines that a terminal would still show, without those that were redrawn.
    pub lasting_lines: Vec<String>,
    pub gpu_line: String,
}

/// Whether text that the command later overwrote would be read as rows, or hides its results.
pub fn is_misread_with_progress(run: &RecordedRun) -> bool {
    let whole = &run.transcript;
    if whole.was_stopped || run.lasting_lines.len() == whole.lines.len() {
        return false;
    }
    let lasting = CommandTranscript {
        lines: run.lasting_lines.clone(),
        folder: whole.folder.clone(),
        ..*whole
    };
    match guess::guess(whole).metrics.first() {
        Some(metric) => {
            let count = |it: &CommandTranscript| it.rows_read_by(metric).map_or(0, |it| it.len());
            (1..count(whole)).contains(&count(&lasting))
        }
        None => !guess::guess(&lasting).metrics.is_empty(),
    }
}

/// Runs the user's command in their checkout, and fails unless its output can be used.
pub async fn record(
    request: &InitRequest,
    watch: Option<&Watch>,
    interrupt: &Interrupt,
) -> Result<RecordedRun> {
    let (probe, command) = gpu_use::with_probe(process::ProcessCommand {
        argv: request.command.clone(),
        folder: request.working_folder.clone(),
        ..Default::default()
    });
    let mut recorder = OutputRecorder::new(request.timeout);
    let (end, elapsed) = process::supervise(&command, watch, &mut recorder, interrupt).await?;
    let mut lasting_lines = recorder.take_lasting_lines();
    for lines in [&mut recorder.lines, &mut lasting_lines] {
        CommandSecrets::of(&request.command).hide_in(lines);
    }
    check_command_outcome(end, &recorder, request)?;
    Ok(RecordedRun {
        end,
        transcript: CommandTranscript {
            lines: std::mem::take(&mut recorder.lines),
            folder: request.working_folder.clone(),
            elapsed,
            was_stopped: !matches!(end, ProcessEnd::Exited(_)),
        },
        lasting_lines,
        gpu_line: gpu_use::recipe_line(probe).await,
    })
}

pub fn quote_last_lines(lines: &[String]) -> String {
    let mut last = LastLines::keeping(8);
    lines.iter().for_each(|line| last.push(line));
    last.quoted()
}

/// Fails if the command's output cannot be used: the command failed, printed too much, or was a
/// benchmark harness that was stopped before it finished.
fn check_command_outcome(
    end: ProcessEnd,
    recorder: &OutputRecorder,
    request: &InitRequest,
) -> Result<()> {
    match end {
        ProcessEnd::Exited(status)
            if !status.success() && status.code() != Some(request.exit_code) =>
        {
            let advice = status
                .code()
                .map(|code| format!("; if that is its normal end, pass --exit-code {code}"));
            bail!(
                "the command {}, so no recipe was written{}{}",
                describe_exit(status),
                advice.unwrap_or_default(),
                quote_last_lines(&recorder.lines)
            )
        }
        ProcessEnd::Exited(_) if recorder.is_full() => {
            bail!(
                "the command printed more than the limit of {} MiB; make it quieter, or write {FILE_NAME} by hand",
                MAX_OUTPUT_BYTES >> 20
            )
        }
        ProcessEnd::Interrupted(signal) if recorder.is_a_harness => Err(signal.into()),
        ProcessEnd::Stopped if recorder.is_a_harness => bail!(
            "the benchmarks did not end within {}; raise --timeout, or run fewer, as each launch will take that long",
            text::duration(request.timeout)
        ),
        _ => Ok(()),
    }
}
