//! Streams a Docker container's log over a connection that may drop. After each reconnection the
//! engine sends the log from its start, so the bytes that were already delivered are skipped.

use super::place::{LogStream, RemoteRunError, RemoteRunEvent};
use crate::image::engine::engine_error_message;
use bench_core::text;
use bollard::Docker;
use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::query_parameters::LogsOptions;
use futures_util::stream::LocalBoxStream;
use futures_util::{StreamExt, TryStreamExt};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// The run fails if the engine has not answered for this long.
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);
/// A log that is silent for this long is requested again, since its connection may be dead.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// A stream of pieces of a container's log.
pub type DockerLogChunks = LocalBoxStream<'static, Result<LogOutput, Error>>;

/// Streams the container's log from its first line until the container exits.
pub fn chunks(docker: &Docker, name: &str) -> DockerLogChunks {
    let options = LogsOptions {
        follow: true,
        stdout: true,
        stderr: true,
        ..LogsOptions::default()
    };
    docker.logs(name, Some(options)).boxed_local()
}

/// Follows a Docker container's log, and reconnects as needed. Each byte is delivered exactly once.
pub struct DockerLogFollower {
    docker: Docker,
    name: String,
    chunks: DockerLogChunks,
    /// The number of bytes of stdout and of stderr that have been returned to the caller.
    bytes_delivered: [usize; 2],
    /// The number of bytes of stdout and of stderr that the current connection has received.
    bytes_on_this_connection: [usize; 2],
    /// The container had exited before the current connection was made, so the end of this
    /// connection is the end of the log.
    is_last_connection: bool,
    last_response: Instant,
}

impl DockerLogFollower {
    pub fn new(docker: &Docker, name: &str) -> DockerLogFollower {
        DockerLogFollower {
            docker: docker.clone(),
            name: name.to_owned(),
            chunks: chunks(docker, name),
            bytes_delivered: [0; 2],
            bytes_on_this_connection: [0; 2],
            is_last_connection: false,
            last_response: Instant::now(),
        }
    }

    pub fn has_timed_out(&self) -> bool {
        self.last_response.elapsed() >= GIVE_UP_AFTER
    }

    pub async fn next_event(&mut self) -> Result<RemoteRunEvent, RemoteRunError> {
        loop {
            match timeout(IDLE_TIMEOUT, self.chunks.try_next()).await {
                Ok(Ok(Some(chunk))) => match self.undelivered_part(&chunk) {
                    Some(event) => return Ok(event),
                    None => continue,
                },
                Ok(Ok(None)) if self.is_last_connection => {
                    return Ok(RemoteRunEvent::LogStreamEnded);
                }
                Ok(Err(
                    error @ Error::DockerResponseServerError {
                        status_code: 400..=499 | 501,
                        ..
                    },
                )) => {
                    return Err(RemoteRunError::new(format!(
                        "lost the container's log: {}",
                        engine_error_message(error)
                    )));
                }
                Ok(Err(_)) => sleep(RETRY_DELAY).await,
                Ok(Ok(None)) | Err(_) => {}
            }
            self.reconnect().await?;
        }
    }

    /// Counts `chunk` as received, and returns the part of it that has not been delivered before.
    fn undelivered_part(&mut self, chunk: &LogOutput) -> Option<RemoteRunEvent> {
        let stream = match chunk {
            LogOutput::StdOut { .. } => LogStream::Stdout,
            _ => LogStream::Stderr,
        };
        let (delivered, received) = (
            &mut self.bytes_delivered[stream as usize],
            &mut self.bytes_on_this_connection[stream as usize],
        );
        let bytes: &[u8] = chunk.as_ref();
        let new = bytes
            .get(*delivered - *received..)
            .filter(|new| !new.is_empty());
        *received += bytes.len();
        *delivered = (*delivered).max(*received);
        self.last_response = Instant::now();
        Some(RemoteRunEvent::Output(stream, text::decode(new?)))
    }

    async fn reconnect(&mut self) -> Result<(), RemoteRunError> {
        // If the engine has already said that the container exited but still gives no log, its
        // answers do not reset the timeout.
        let was_final = self.is_last_connection;
        loop {
            if self.has_timed_out() {
                let silence = text::duration(GIVE_UP_AFTER);
                return Err(RemoteRunError::new(format!(
                    "its engine has not answered for {silence}"
                )));
            }
            self.is_last_connection = match timeout(
                IDLE_TIMEOUT,
                self.docker.inspect_container(&self.name, None),
            )
            .await
            {
                Ok(Ok(container)) => container.state.and_then(|state| state.running) != Some(true),
                Ok(Err(Error::DockerResponseServerError {
                    status_code: 404, ..
                })) => true,
                _ => {
                    sleep(RETRY_DELAY).await;
                    continue;
                }
            };
            if !was_final {
                self.last_response = Instant::now();
            }
            self.chunks = chunks(&self.docker, &self.name);
            self.bytes_on_this_connection = [0; 2];
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_unresponsive_engine_times_out_in_the_stated_time() {
        let silent_engine = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let docker =
            Docker::connect_with_host(&format!("tcp://{}", silent_engine.local_addr().unwrap()));
        let started = Instant::now();
        let error = DockerLogFollower::new(&docker.unwrap(), "c")
            .next_event()
            .await
            .unwrap_err();
        assert!(error.message.contains("has not answered"), "{error:?}");
        assert!(
            (GIVE_UP_AFTER..=GIVE_UP_AFTER + IDLE_TIMEOUT + RETRY_DELAY)
                .contains(&started.elapsed())
        );
    }
}
