//! Shows the user the progress of a remote run. A run on one machine is relayed in full, while runs
//! on several get a status line each so that their output does not interleave.

use super::place::LogStream;
use super::runner_log;
use bench_core::text;
use bench_runner::console::{self, TerminalStatusLine};

/// The display of one remote run's progress on the user's console.
pub enum RemoteProgressDisplay {
    /// For one of several machines. It shows a live status line on a terminal, and otherwise logs
    /// each change of status.
    Status {
        machine: String,
        live: TerminalStatusLine,
        latest: String,
    },
    /// For the only machine. It relays the runner's header and progress as if the run were local.
    Relay {
        print: fn(&str),
        is_in_header: bool,
        latest: String,
    },
}

impl RemoteProgressDisplay {
    pub fn status_line(machine: &str) -> RemoteProgressDisplay {
        RemoteProgressDisplay::Status {
            machine: machine.to_owned(),
            live: TerminalStatusLine::default(),
            latest: String::new(),
        }
    }

    pub fn relay(print: fn(&str)) -> RemoteProgressDisplay {
        RemoteProgressDisplay::Relay {
            print,
            is_in_header: true,
            latest: String::new(),
        }
    }

    /// Shows `status`, unless it repeats the previous one.
    pub fn set_status(&mut self, status: &str) {
        let status = text::shorten(&text::sanitise_line(status), 200);
        match self {
            RemoteProgressDisplay::Status { latest, .. }
            | RemoteProgressDisplay::Relay { latest, .. }
                if *latest == status => {}
            RemoteProgressDisplay::Status {
                machine,
                live,
                latest,
            } => {
                live.set_or_log(&format!("{machine}: {status}"));
                *latest = status;
            }
            RemoteProgressDisplay::Relay { latest, .. } => {
                tracing::info!("{status}");
                *latest = status;
            }
        }
    }

    /// Shows the runner's latest progress line in `log`, if there is one.
    pub fn update_from_log(&mut self, log: &str) {
        if let Some(status) = runner_log::latest_status(log) {
            self.set_status(status);
        }
    }

    /// Shows a new piece of the runner's log. Of its standard output, only the header is shown.
    pub fn show_output(&mut self, stream: LogStream, output: &str) {
        let RemoteProgressDisplay::Relay {
            print,
            is_in_header,
            ..
        } = self
        else {
            return self.update_from_log(output);
        };
        for line in output.lines() {
            *is_in_header &= !runner_log::ends_the_header(line);
            match stream {
                LogStream::Stdout if *is_in_header => print(&(text::printable(line) + "\n")),
                LogStream::Stderr => console::relay(line),
                LogStream::Stdout => {}
            }
        }
    }
}
