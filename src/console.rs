//! Standard error: log lines, and live lines below them on a terminal.

use crate::model::secret;
use crate::{exit, text};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, Once};
use std::time::Duration;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, format::Writer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

static LIVE_LINES: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub fn start_logging(verbose: bool) {
    let level = if verbose { Level::DEBUG } else { Level::INFO };
    let layer = tracing_subscriber::fmt::layer()
        .event_format(Plain)
        .with_writer(|| AboveLiveLines);
    // Only our own events: a library's may quote a request, and its key.
    let ours = Targets::new().with_target("revbench", level);
    tracing_subscriber::registry().with(layer).with(ours).init();
}

pub fn is_live() -> bool {
    io::stderr().is_terminal() && !LIVE_LINES.is_hidden()
}

/// Writes to standard output. A closed pipe or terminal must not stop the cleaning up.
pub fn print(output: &str) {
    static FAILED: Once = Once::new();
    let written = LIVE_LINES.suspend(|| {
        let mut stdout = io::stdout().lock();
        stdout
            .write_all(output.as_bytes())
            .and_then(|()| stdout.flush())
    });
    // A reader such as `head` has all that it wants.
    if let Err(error) = written
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        let error = anyhow::Error::new(error).context("cannot write to standard output");
        FAILED.call_once(|| exit::note_loss(&error));
    }
}

pub fn print_line(line: &str) {
    print(&format!("{line}\n"));
}

/// For our own text, when standard output is for a program to parse.
pub fn print_to_stderr(output: &str) {
    let _ = AboveLiveLines.write_all(output.as_bytes());
}

/// Passes on a line that another program wrote.
pub fn relay(line: &str) {
    let line = text::printable(&secret::redact(line));
    let _ = AboveLiveLines.write_all(format!("{line}\n").as_bytes());
}

/// A line that is rewritten in place on a terminal, and absent from a log.
pub struct LiveLine(ProgressBar);

impl Default for LiveLine {
    fn default() -> Self {
        let bar = LIVE_LINES.add(ProgressBar::new_spinner());
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
        bar.set_style(style.expect("a valid template"));
        if is_live() {
            bar.enable_steady_tick(Duration::from_millis(250));
        }
        Self(bar)
    }
}

impl LiveLine {
    pub fn set(&self, message: &str) {
        self.0.set_message(text::printable(message));
    }

    /// For a message that a log should get too.
    pub fn set_or_log(&self, message: &str) {
        if is_live() {
            self.set(message);
        } else {
            tracing::info!("{message}");
        }
    }
}

impl Drop for LiveLine {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

struct AboveLiveLines;

impl Write for AboveLiveLines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = LIVE_LINES.suspend(|| io::stderr().write_all(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Plain;

impl<S, N> FormatEvent<S, N> for Plain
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
        out.write_str(match *event.metadata().level() {
            Level::ERROR => "bench: error: ",
            Level::WARN => "bench: warning: ",
            _ => "bench: ",
        })?;
        for line in message.lines() {
            writeln!(out, "{}", text::printable(line))?;
        }
        Ok(())
    }
}
