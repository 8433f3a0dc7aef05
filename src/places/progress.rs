//! What the user sees of a run elsewhere.

use super::place::Stream;
use super::protocol;
use crate::console::{self, LiveLine};
use crate::text;

pub enum RemoteProgress {
    /// One of several machines: a live line on a terminal, and each change in a log.
    Status {
        machine: String,
        live: LiveLine,
        latest: String,
    },
    /// A lone machine: its header and progress, as if it ran here.
    Relay {
        print: fn(&str),
        is_in_header: bool,
        latest: String,
    },
}

impl RemoteProgress {
    pub fn status_of(machine: &str) -> RemoteProgress {
        RemoteProgress::Status {
            machine: machine.to_owned(),
            live: LiveLine::default(),
            latest: String::new(),
        }
    }

    pub fn relayed_to(print: fn(&str)) -> RemoteProgress {
        RemoteProgress::Relay {
            print,
            is_in_header: true,
            latest: String::new(),
        }
    }

    pub fn set(&mut self, status: &str) {
        let status = text::shorten(&text::foreign(status), 200);
        match self {
            RemoteProgress::Status { latest, .. } | RemoteProgress::Relay { latest, .. }
                if *latest == status => {}
            RemoteProgress::Status {
                machine,
                live,
                latest,
            } => {
                live.set_or_log(&format!("{machine}: {status}"));
                *latest = status;
            }
            RemoteProgress::Relay { latest, .. } => {
                tracing::info!("{status}");
                *latest = status;
            }
        }
    }

    pub fn follow(&mut self, log: &str) {
        if let Some(status) =
            protocol::status(log).filter(|_| !protocol::is_of_no_use_elsewhere(log))
        {
            self.set(status);
        }
    }

    pub fn output(&mut self, stream: Stream, output: &str) {
        let RemoteProgress::Relay {
            print,
            is_in_header,
            ..
        } = self
        else {
            return self.follow(output);
        };
        for line in output.lines() {
            *is_in_header &= !protocol::ends_the_header(line);
            match stream {
                Stream::Stdout if *is_in_header => print(&(text::printable(line) + "\n")),
                Stream::Stderr if !protocol::is_of_no_use_elsewhere(line) => console::relay(line),
                Stream::Stdout | Stream::Stderr => {}
            }
        }
    }
}
