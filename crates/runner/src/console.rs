//! Writes to the terminal: log messages, results, and status lines that update in place. All output
//! goes through this module, so that the status lines are cleared and redrawn around it instead of
//! being garbled.

use bench_core::model::secret;
use bench_core::{exit, text};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, Once};
use std::time::Duration;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, format::Writer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

static STATUS_LINES: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub fn start_logging(verbose: bool) {
    let level = if verbose { Level::DEBUG } else { Level::INFO };
    let layer = tracing_subscriber::fmt::layer()
        .event_format(LogFormatter)
        .with_writer(|| StderrWriter);
    // Only bench's own events are logged, because a library's may quote a request with its key.
    let bench_only = Targets::new().with_targets([("revbench", level), ("bench_", level)]);
    tracing_subscriber::registry()
        .with(layer)
        .with(bench_only)
        .init();
}

/// Whether the user has passed `--verbose`.
pub fn is_verbose() -> bool {
    tracing::enabled!(Level::DEBUG)
}

/// Whether standard error is a terminal that can show status lines which update in place.
pub fn can_show_status_lines() -> bool {
    io::stderr().is_terminal() && !STATUS_LINES.is_hidden()
}

/// Runs `work` with the status lines hidden, so that they do not overwrite a question that another
/// program asks at the terminal.
pub fn without_status_lines<T>(work: impl FnOnce() -> T) -> T {
    let _ = STATUS_LINES.clear();
    STATUS_LINES.set_draw_target(ProgressDrawTarget::hidden());
    let result = work();
    STATUS_LINES.set_draw_target(ProgressDrawTarget::stderr());
    result
}

/// Writes to standard output. It does not panic on failure, because a closed pipe or terminal must
/// not prevent cleanup.
pub fn print(output: &str) {
    static FAILED: Once = Once::new();
    let written = STATUS_LINES.suspend(|| {
        let mut stdout = io::stdout().lock();
        stdout
            .write_all(output.as_bytes())
            .and_then(|()| stdout.flush())
    });
    // A broken pipe is not an error: a consumer such as `head` has read all that it wants.
    if let Err(error) = written
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        let error = anyhow::Error::new(error).context("cannot write to standard output");
        FAILED.call_once(|| exit::report_lost_output(&error));
    }
}

pub fn print_line(line: &str) {
    print(&format!("{line}\n"));
}

/// Writes bench's own text to standard error, for when standard output is reserved for a program to
/// parse.
pub fn print_to_stderr(output: &str) {
    let _ = StderrWriter.write_all(output.as_bytes());
}

/// Writes a line from another program to standard error, with secrets redacted and control
/// characters escaped.
pub fn relay(line: &str) {
    let line = text::inert_line(&secret::redact(line));
    let _ = StderrWriter.write_all(format!("{line}\n").as_bytes());
}

/// A status line with a spinner, which is updated in place on a terminal. It is not shown when
/// standard error is redirected.
pub struct TerminalStatusLine(ProgressBar);

impl Default for TerminalStatusLine {
    fn default() -> Self {
        let bar = STATUS_LINES.add(ProgressBar::new_spinner());
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
        bar.set_style(style.expect("a valid template"));
        if can_show_status_lines() {
            bar.enable_steady_tick(Duration::from_millis(250));
        }
        Self(bar)
    }
}

impl TerminalStatusLine {
    pub fn set(&self, message: &str) {
        self.0.set_message(text::printable(message));
    }

    /// Shows the message on the status line or, if there is no terminal, logs it.
    pub fn set_or_log(&self, message: &str) {
        if can_show_status_lines() {
            self.set(message);
        } else {
            tracing::info!("{message}");
        }
    }
}

impl Drop for TerminalStatusLine {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

/// Writes to standard error above the status lines, which it hides during the write. It ignores
/// write errors.
struct StderrWriter;

impl Write for StderrWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = STATUS_LINES.suspend(|| io::stderr().write_all(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Formats a log event as `bench: message`, with a label for warnings and errors, and with control
/// characters escaped.
struct LogFormatter;

impl<S, N> FormatEvent<S, N> for LogFormatter
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        let mut message = String::new();
        context.format_fields(Writer::new(&mut message), event)?;
        let label = match *event.metadata().level() {
            Level::ERROR => "bench: error: ",
            Level::WARN => "bench: warning: ",
            _ => "bench: ",
        };
        for line in format!("{label}{message}").lines() {
            writeln!(out, "{}", text::inert_line(line))?;
        }
        Ok(())
    }
}
