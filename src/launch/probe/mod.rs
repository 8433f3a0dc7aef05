//! Our end of the probe, the library in `probe/` that the GPU's driver loads into a program.

mod connection;
mod system;

use super::process::Command;
use crate::recipe::Gpu;
use anyhow::{Context, Result};
use connection::Connection;
use std::ffi::OsString;
use std::os::unix::net::UnixListener;

const CUDA_VARIABLE: &str = "CUDA_INJECTION64_PATH";
const OPENCL_VARIABLE: &str = "OPENCL_LAYERS";

/// What the probe is to do in one launch.
#[derive(Debug, Clone, Copy)]
pub struct Errand {
    /// Without one, it enters by either way.
    pub api: Option<Gpu>,
    pub traces: bool,
    pub hold: Hold,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Hold {
    #[strum(to_string = "never")]
    Never,
    /// Before it takes any of the GPU's memory.
    #[strum(to_string = "start")]
    AtTheStart,
    /// Before its first kernel or copy, so that it can compile.
    #[strum(to_string = "work")]
    AtTheFirstWork,
}

/// Whether the probe has a way into such a program that no other tool has taken.
pub fn has_a_free_way_in(api: Option<Gpu>) -> bool {
    let is_taken = std::env::var_os(CUDA_VARIABLE).is_some();
    cfg!(target_os = "linux") && (api == Some(Gpu::Opencl) || (api == Some(Gpu::Cuda) && !is_taken))
}

/// To all of one launch's processes.
pub struct Link {
    pub errand: Errand,
    listener: UnixListener,
    connections: Vec<Connection>,
    /// How many have connected, which also numbers them.
    entered: usize,
    is_waiting: bool,
    is_released: bool,
}

impl Link {
    /// Also returns the command that leads to it.
    pub fn open(errand: Errand, command: &Command) -> Result<(Link, Command)> {
        let address = format!("bench-{}", uuid::Uuid::new_v4().simple());
        let (listener, library) = system::open(&address).context("cannot set up the probe")?;
        listener.set_nonblocking(true)?;
        let mut settings = vec![
            ("PROBE_ADDRESS", OsString::from(address)),
            ("PROBE_TRACES", errand.traces.to_string().into()),
            ("PROBE_HOLD", errand.hold.to_string().into()),
        ];
        if errand.api != Some(Gpu::Opencl) {
            settings.push((CUDA_VARIABLE, library.into()));
        }
        if errand.api != Some(Gpu::Cuda) {
            let mut layers = OsString::from(library);
            if let Some(others) = command.variable(OPENCL_VARIABLE) {
                layers.extend([":".into(), others]);
            }
            settings.push((OPENCL_VARIABLE, layers));
        }
        let mut command = command.clone();
        command.environment.extend(
            settings
                .into_iter()
                .map(|(name, value)| (name.into(), Some(value))),
        );
        let link = Link {
            errand,
            listener,
            connections: Vec::new(),
            entered: 0,
            is_waiting: false,
            is_released: false,
        };
        Ok((link, command))
    }

    /// Hands over the lines that have come, each with its process's number.
    pub fn read(&mut self, mut take: impl FnMut(usize, &str)) {
        while let Ok((stream, _)) = self.listener.accept() {
            if system::is_from_our_user(&stream) && stream.set_nonblocking(true).is_ok() {
                let connection = Connection::new(stream, self.entered);
                self.entered += 1;
                if self.is_released {
                    connection.release();
                }
                self.connections.push(connection);
            }
        }
        self.connections.retain_mut(|connection| {
            connection.read(|process, line| {
                self.is_waiting |= line == "waiting";
                take(process, line);
            })
        });
    }

    pub fn has_entered(&self) -> bool {
        self.entered > 0
    }

    /// Or was, before its release.
    pub fn is_waiting(&self) -> bool {
        self.is_waiting
    }

    pub fn release(&mut self) {
        self.is_released = true;
        self.connections.iter().for_each(Connection::release);
    }

    /// Asks for the last records, which a signal would lose. Returns whether all have come.
    pub fn flush(&mut self) -> bool {
        self.connections
            .iter_mut()
            .for_each(Connection::ask_for_a_flush);
        self.connections
            .iter()
            .all(|connection| connection.has_flushed)
    }
}
