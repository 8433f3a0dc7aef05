//! Wraps the standard streams of a remote shell. Background tasks read its output continuously, so
//! that a write to its input cannot deadlock on unread output.

use crate::places::place::LogStream;
use anyhow::{Context, Result};
use bench_core::text;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::mpsc;

/// A remote machine that sends nothing, or accepts no input, for this long is considered lost.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_LINE_BYTES: u64 = 64 << 20;
const CHUNK_BYTES: usize = 1 << 16;

/// The standard input of a remote shell, and the lines of its standard output and error.
pub struct ShellPipes {
    input: Option<Box<dyn AsyncWrite + Unpin>>,
    lines: mpsc::UnboundedReceiver<(LogStream, String)>,
}

impl ShellPipes {
    /// Starts reading `outputs`, which are the shell's standard output and standard error in that
    /// order.
    pub fn new(
        input: impl AsyncWrite + Unpin + 'static,
        outputs: [Box<dyn AsyncRead + Unpin + Send>; 2],
    ) -> ShellPipes {
        let (sender, lines) = mpsc::unbounded_channel();
        for (stream, output) in [LogStream::Stdout, LogStream::Stderr]
            .into_iter()
            .zip(outputs)
        {
            let (sender, mut output) = (sender.clone(), BufReader::new(output));
            tokio::spawn(async move {
                let mut line = Vec::new();
                while let Ok(1..) = (&mut output)
                    .take(MAX_LINE_BYTES)
                    .read_until(b'\n', &mut line)
                    .await
                {
                    let _ = sender.send((
                        stream,
                        text::decode(&line)
                            .trim_end_matches(['\r', '\n'])
                            .to_owned(),
                    ));
                    line.clear();
                }
            });
        }
        ShellPipes {
            input: Some(Box::new(input)),
            lines,
        }
    }

    pub fn spawn(command: &mut Command) -> Result<(Child, ShellPipes)> {
        let name = command.as_std().get_program().display().to_string();
        let child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = child.with_context(|| format!("cannot start {name}"))?;
        let (Some(input), Some(out), Some(err)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three streams are piped")
        };
        Ok((
            child,
            ShellPipes::new(input, [Box::new(out), Box::new(err)]),
        ))
    }

    /// Returns the next line from either output stream, or `None` once both have ended.
    pub async fn next_line(&mut self) -> Option<(LogStream, String)> {
        self.lines.recv().await
    }

    pub fn have_ended(&self) -> bool {
        self.lines.is_closed()
    }

    /// Copies all of `source` to the shell's input. A broken pipe is not reported, because the
    /// shell's last output explains the failure better.
    pub async fn send(&mut self, mut source: impl std::io::Read) -> Result<()> {
        let mut chunk = vec![0; CHUNK_BYTES];
        while let Some(input) = &mut self.input {
            let length = source.read(&mut chunk)?;
            let write = async {
                input
                    .write_all(&chunk[..length])
                    .await
                    .and(input.flush().await)
            };
            let written = tokio::time::timeout(IDLE_TIMEOUT, write)
                .await
                .with_context(|| {
                    format!("it has taken nothing for {}", text::duration(IDLE_TIMEOUT))
                })?;
            if written.is_err() {
                self.close_input();
            } else if length == 0 {
                break;
            }
        }
        Ok(())
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }
}
