//! Streams a Docker container's log over a connection that may drop. After each reconnection the
//! engine sends the log from its start, so the bytes that were already delivered are skipped.

use super::place::{Failed, News, Stream};
use crate::image::engine::words_of;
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
const QUIET: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_secs(1);

/// A stream of pieces of a container's log.
pub type Chunks = LocalBoxStream<'static, Result<LogOutput, Error>>;

/// Streams the container's log from its first line until the container exits.
pub fn chunks(docker: &Docker, name: &str) -> Chunks {
    let options = LogsOptions {
        follow: true,
        stdout: true,
        stderr: true,
        ..LogsOptions::default()
    };
    docker.logs(name, Some(options)).boxed_local()
}

/// Follows a Docker container's log, and reconnects as needed. Each byte is delivered exactly once.
pub struct ResumedLog {
    docker: Docker,
    name: String,
    chunks: Chunks,
    /// The number of bytes of stdout and of stderr that have been returned to the caller.
    told: [usize; 2],
    /// The number of bytes of stdout and of stderr that the current connection has received.
    read: [usize; 2],
    /// The container had exited before the current connection was made, so the end of this
    /// connection is the end of the log.
    is_final: bool,
    heard: Instant,
}

impl ResumedLog {
    pub fn of(docker: &Docker, name: &str) -> ResumedLog {
        ResumedLog {
            docker: docker.clone(),
            name: name.to_owned(),
            chunks: chunks(docker, name),
            told: [0; 2],
            read: [0; 2],
            is_final: false,
            heard: Instant::now(),
        }
    }

    pub fn is_given_up(&self) -> bool {
        self.heard.elapsed() >= GIVE_UP_AFTER
    }

    pub async fn news(&mut self) -> Result<News, Failed> {
        loop {
            match timeout(QUIET, self.chunks.try_next()).await {
                Ok(Ok(Some(chunk))) => match self.unheard(&chunk) {
                    Some(event) => return Ok(event),
                    None => continue,
                },
                Ok(Ok(None)) if self.is_final => return Ok(News::Ended),
                Ok(Err(
                    error @ Error::DockerResponseServerError {
                        status_code: 400..=499 | 501,
                        ..
                    },
                )) => {
                    return Err(Failed::new(format!(
                        "lost the container's log: {}",
                        words_of(error)
                    )));
                }
                Ok(Err(_)) => sleep(RETRY).await,
                Ok(Ok(None)) | Err(_) => {}
            }
            self.reconnect().await?;
        }
    }

    /// Counts `chunk` as received, and returns the part of it that has not been delivered before.
    fn unheard(&mut self, chunk: &LogOutput) -> Option<News> {
        let stream = match chunk {
            LogOutput::StdOut { .. } => Stream::Stdout,
            _ => Stream::Stderr,
        };
        let (delivered, received) = (
            &mut self.told[stream as usize],
            &mut self.read[stream as usize],
        );
        let bytes: &[u8] = chunk.as_ref();
        let new = bytes
            .get(*delivered - *received..)
            .filter(|new| !new.is_empty());
        *received += bytes.len();
        *delivered = (*delivered).max(*received);
        self.heard = Instant::now();
        Some(News::Output(stream, text::decode(new?)))
    }

    async fn reconnect(&mut self) -> Result<(), Failed> {
        // If the engine has already said that the container exited but still gives no log, its
        // answers do not reset the timeout.
        let was_final = self.is_final;
        loop {
            if self.is_given_up() {
                let silence = text::duration(GIVE_UP_AFTER);
                return Err(Failed::new(format!(
                    "its engine has not answered for {silence}"
                )));
            }
            self.is_final = match timeout(QUIET, self.docker.inspect_container(&self.name, None))
                .await
            {
                Ok(Ok(container)) => container.state.and_then(|state| state.running) != Some(true),
                Ok(Err(Error::DockerResponseServerError {
                    status_code: 404, ..
                })) => true,
                _ => {
                    sleep(RETRY).await;
                    continue;
                }
            };
            if !was_final {
                self.heard = Instant::now();
            }
            self.chunks = chunks(&self.docker, &self.name);
            self.read = [0; 2];
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_unresponsive_engine_times_out_in_the_stated_time() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let docker = Docker::connect_with_host(&format!("tcp://{}", silent.local_addr().unwrap()));
        let began = Instant::now();
        let failed = ResumedLog::of(&docker.unwrap(), "c")
            .news()
            .await
            .unwrap_err();
        assert!(failed.message.contains("has not answered"), "{failed:?}");
        assert!((GIVE_UP_AFTER..=GIVE_UP_AFTER + QUIET + RETRY).contains(&began.elapsed()));
    }
}
