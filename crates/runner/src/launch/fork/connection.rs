//! Talks to a preloaded parent over its socket, one JSON message a line. A reply may carry files.

use anyhow::{Context, Result};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use serde::de::DeserializeOwned;
use std::fs::File;
use std::io::{self, ErrorKind, IoSliceMut, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// A parent that is ready answers at once, unless a launch's processes are slow to die.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// Returns the address of the socket in a parent's open `folder`. It is short, however long the
/// folder's own path is.
pub fn address_in(folder: &File) -> String {
    format!("/proc/self/fd/{}/bench", folder.as_raw_fd())
}

/// Reads one line from `socket`, with the files that came with it.
pub fn receive_line(socket: &UnixStream) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
    let (mut line, mut files) = (Vec::new(), Vec::new());
    while !line.ends_with(b"\n") {
        let (mut bytes, mut space) = ([0; 4096], nix::cmsg_space!([RawFd; 2]));
        let mut buffers = [IoSliceMut::new(&mut bytes)];
        let (number, flags) = (socket.as_raw_fd(), MsgFlags::empty());
        let received = match recvmsg::<()>(number, &mut buffers, Some(&mut space), flags) {
            Err(nix::errno::Errno::EINTR) => continue,
            received => received?,
        };
        for message in received.cmsgs()? {
            if let ControlMessageOwned::ScmRights(numbers) = message {
                // SAFETY: the kernel has just made these descriptors, and nothing else owns them.
                let owned = numbers
                    .iter()
                    .map(|it| unsafe { OwnedFd::from_raw_fd(*it) });
                // Unlike the received descriptors, their copies are not inherited by programs.
                files.extend(owned.flat_map(|it| it.try_clone()));
            }
        }
        match received.bytes {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            count => line.extend(&bytes[..count]),
        }
    }
    Ok((line, files))
}

/// bench's connection to one parent.
pub struct ParentConnection(UnixStream);

impl ParentConnection {
    pub fn to_folder(folder: &File) -> io::Result<ParentConnection> {
        let stream = UnixStream::connect(address_in(folder))?;
        stream.set_read_timeout(Some(REPLY_TIMEOUT))?;
        Ok(ParentConnection(stream))
    }

    pub fn send(&self, request: serde_json::Value) -> Result<()> {
        let line = format!("{request}\n");
        let sent = (&self.0).write_all(line.as_bytes());
        sent.context("the preloaded Python has ended")
    }

    /// Whether `receive` would not have to wait.
    pub fn has_a_reply(&self) -> bool {
        use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
        let mut socket = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
        poll(&mut socket, PollTimeout::ZERO) == Ok(1)
    }

    pub fn receive<T: DeserializeOwned>(&self) -> Result<(T, Vec<OwnedFd>)> {
        let (line, files) = receive_line(&self.0).context("the preloaded Python has ended")?;
        Ok((serde_json::from_slice(&line)?, files))
    }
}
