//! A container's log, each byte once, however often the connection to its engine drops.

use super::place::{Failed, News, Stream};
use crate::image::engine::words_of;
use crate::text;
use bollard::Docker;
use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::query_parameters::LogsOptions;
use futures_util::stream::LocalBoxStream;
use futures_util::{StreamExt, TryStreamExt};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// An engine that has not answered for this long is given up.
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);
/// A log that is quiet for this long is asked for again, since its connection may be dead.
const QUIET: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_secs(1);

pub type Chunks = LocalBoxStream<'static, Result<LogOutput, Error>>;

/// From its first line, until it has ended.
pub fn chunks(docker: &Docker, name: &str) -> Chunks {
    let options = LogsOptions {
        follow: true,
        stdout: true,
        stderr: true,
        ..LogsOptions::default()
    };
    docker.logs(name, Some(options)).boxed_local()
}

pub struct ResumedLog {
    docker: Docker,
    name: String,
    chunks: Chunks,
    /// Bytes of each stream: those passed on, and those that this connection has brought.
    told: [usize; 2],
    read: [usize; 2],
    /// The container had ended before this connection was made, so its end is the log's.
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
                    Some(news) => return Ok(news),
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

    fn unheard(&mut self, chunk: &LogOutput) -> Option<News> {
        let stream = match chunk {
            LogOutput::StdOut { .. } => Stream::Stdout,
            _ => Stream::Stderr,
        };
        let (told, read) = (
            &mut self.told[stream as usize],
            &mut self.read[stream as usize],
        );
        let bytes: &[u8] = chunk.as_ref();
        let new = bytes.get(*told - *read..).filter(|new| !new.is_empty());
        *read += bytes.len();
        *told = (*told).max(*read);
        self.heard = Instant::now();
        Some(News::Output(stream, text::decode(new?)))
    }

    async fn reconnect(&mut self) -> Result<(), Failed> {
        // An engine that says the container has ended, and still gives no log, is as good as silent.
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
    async fn an_engine_that_never_answers_is_given_up_in_the_stated_time() {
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
