//! Implements bench's end of the probe, the library that the GPU driver loads into a measured
//! program. It sets the environment variables that inject and configure the probe, and listens for
//! its connections. Through them bench receives kernel timings and releases paused programs.

mod connection;
// The probe has no dependencies and is never linked into bench, so the two share this file.
#[path = "../../../../probe/src/cupti_search.rs"]
pub mod cupti_search;
mod system;

use super::process::ProcessCommand;
use anyhow::{Context, Result};
use bench_read::recipe::GpuApi;
pub use connection::GpuTurnState;
use connection::ProbeConnection;
use std::ffi::OsString;
use std::os::unix::net::UnixListener;

pub(super) const CUDA_VARIABLE: &str = "CUDA_INJECTION64_PATH";
pub(super) const OPENCL_VARIABLE: &str = "OPENCL_LAYERS";

/// What the probe library, which bench injects into a GPU program, is to do during one launch.
#[derive(Debug, Clone, Copy)]
pub struct ProbeConfig {
    /// The GPU API to inject the probe through. With `None`, both CUDA and OpenCL are set up.
    pub api: Option<GpuApi>,
    pub traces_kernels: bool,
    pub pause_point: PausePoint,
}

/// The point at which the probe library pauses a program until it is that program's turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum PausePoint {
    #[strum(to_string = "never")]
    Never,
    /// Pause when the program initialises the GPU API, before it takes any GPU memory.
    #[strum(to_string = "start")]
    AtGpuInit,
    /// Pause before the program's first kernel or copy, so that it can compile its kernels first.
    #[strum(to_string = "work")]
    AtFirstGpuWork,
    /// Pause whenever the program wants the GPU after leaving it alone for a while, so that it can
    /// compile between its kernels too. Only the probe for CUDA does this.
    #[strum(to_string = "turns")]
    AtEachGpuUse,
}

impl PausePoint {
    /// Whether programs that are paused here may initialise the GPU at the same time.
    pub fn lets_programs_meet(self) -> bool {
        [PausePoint::AtFirstGpuWork, PausePoint::AtEachGpuUse].contains(&self)
    }
}

/// Returns whether the probe can be injected into a program that uses `api`, without displacing
/// another tool that uses CUDA's injection variable.
pub fn can_be_injected(api: Option<GpuApi>) -> bool {
    let is_taken = std::env::var_os(CUDA_VARIABLE).is_some();
    cfg!(target_os = "linux")
        && (api == Some(GpuApi::Opencl) || (api == Some(GpuApi::Cuda) && !is_taken))
}

/// The socket server that the probe library connects to from each process of one launch.
pub struct ProbeServer {
    pub config: ProbeConfig,
    listener: UnixListener,
    connections: Vec<ProbeConnection>,
    /// The number of processes that have connected so far. Each is numbered by its order of
    /// arrival.
    accepted_count: usize,
    has_reached_pause: bool,
    /// The API through which the program first loaded the probe.
    pub api_in_use: Option<GpuApi>,
    is_released: bool,
}

impl ProbeServer {
    /// Starts listening. Also returns a copy of `command` whose environment injects the probe and
    /// points it at this server.
    pub fn open(
        config: ProbeConfig,
        command: &ProcessCommand,
    ) -> Result<(ProbeServer, ProcessCommand)> {
        let address = format!("bench-{}", uuid::Uuid::new_v4().simple());
        let (listener, library) = system::open(&address).context("cannot set up the probe")?;
        listener.set_nonblocking(true)?;
        let mut variables = vec![
            ("PROBE_ADDRESS", OsString::from(address)),
            ("PROBE_TRACES", config.traces_kernels.to_string().into()),
            ("PROBE_HOLD", config.pause_point.to_string().into()),
        ];
        if config.api != Some(GpuApi::Opencl) {
            variables.push((CUDA_VARIABLE, library.into()));
        }
        if config.api != Some(GpuApi::Cuda) {
            let mut layers = OsString::from(library);
            if let Some(others) = command.variable(OPENCL_VARIABLE) {
                layers.extend([":".into(), others]);
            }
            variables.push((OPENCL_VARIABLE, layers));
        }
        let mut command = command.clone();
        command.environment.extend(
            variables
                .into_iter()
                .map(|(name, value)| (name.into(), Some(value))),
        );
        let server = ProbeServer {
            config,
            listener,
            connections: Vec::new(),
            accepted_count: 0,
            has_reached_pause: false,
            api_in_use: None,
            is_released: false,
        };
        Ok((server, command))
    }

    /// Accepts new connections, and passes each line that has arrived to `on_line` with the number
    /// of the process that sent it.
    pub fn read(&mut self, mut on_line: impl FnMut(usize, &str)) {
        while let Ok((stream, _)) = self.listener.accept() {
            if system::is_from_our_user(&stream) && stream.set_nonblocking(true).is_ok() {
                let mut connection = ProbeConnection::new(stream, self.accepted_count);
                self.accepted_count += 1;
                if self.is_released {
                    connection.release();
                }
                self.connections.push(connection);
            }
        }
        self.connections.retain_mut(|connection| {
            connection.read(|process, line| {
                self.has_reached_pause |= line == "waiting";
                match line {
                    "uses cuda" => _ = self.api_in_use.get_or_insert(GpuApi::Cuda),
                    "uses opencl" => _ = self.api_in_use.get_or_insert(GpuApi::Opencl),
                    "waiting" | "idle" => {}
                    _ => on_line(process, line),
                }
            })
        });
    }

    pub fn is_probe_loaded(&self) -> bool {
        self.accepted_count > 0
    }

    /// Returns whether any process has reached the pause point. This stays true after `release`.
    pub fn has_reached_pause(&self) -> bool {
        self.has_reached_pause
    }

    /// Lets all paused processes continue, as well as any that connect later.
    pub fn release(&mut self) {
        self.is_released = true;
        self.connections
            .iter_mut()
            .for_each(ProbeConnection::release);
    }

    /// Returns whether any process is in this `state` of taking turns at the GPU.
    pub fn has_process(&self, state: GpuTurnState) -> bool {
        self.connections.iter().any(|it| it.turn == state)
    }

    /// Lets the processes that wait for the GPU continue, until they next have to ask for it.
    pub fn give_turn(&mut self) {
        let connections = self.connections.iter_mut();
        (connections.filter(|it| it.turn == GpuTurnState::Waiting))
            .for_each(ProbeConnection::release);
    }

    /// Asks every process for its remaining kernel timings, which would be lost if it were killed.
    /// Returns whether all have sent them.
    pub fn flush(&mut self) -> bool {
        self.connections
            .iter_mut()
            .for_each(ProbeConnection::request_flush);
        self.connections
            .iter()
            .all(|connection| connection.has_flushed)
    }
}
