//! Provides the probe's library and socket, which exist only on Linux. The library is an in-memory
//! file and the socket has an abstract address. So nothing is left behind, and no disk has to be
//! writable or allow execution.

use anyhow::Result;
use std::os::unix::net::{UnixListener, UnixStream};

/// Listens on the abstract socket `address`. Also returns a path from which programs can load the
/// probe library.
#[cfg(target_os = "linux")]
pub fn open(address: &str) -> Result<(UnixListener, &'static str)> {
    use nix::sys::memfd::{MFdFlags, memfd_create};
    use std::io::Write;
    use std::os::fd::IntoRawFd;
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::SocketAddr;
    use std::sync::OnceLock;

    static PATH: OnceLock<String> = OnceLock::new();
    let path = match PATH.get() {
        Some(path) => path,
        None => {
            let mut file = std::fs::File::from(memfd_create("probe.so", MFdFlags::MFD_CLOEXEC)?);
            file.write_all(include_bytes!(concat!(env!("OUT_DIR"), "/probe.so")))?;
            PATH.get_or_init(|| format!("/proc/{}/fd/{}", std::process::id(), file.into_raw_fd()))
        }
    };
    Ok((
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(address)?)?,
        path,
    ))
}

/// Returns whether the peer runs as our user. An abstract socket has no file permissions, so anyone
/// can connect to it.
#[cfg(target_os = "linux")]
pub fn is_from_our_user(stream: &UnixStream) -> bool {
    let peer = nix::sys::socket::getsockopt(stream, nix::sys::socket::sockopt::PeerCredentials);
    peer.is_ok_and(|peer| peer.uid() == nix::unistd::geteuid().as_raw())
}

#[cfg(not(target_os = "linux"))]
pub fn open(_address: &str) -> Result<(UnixListener, &'static str)> {
    anyhow::bail!("it runs only on Linux")
}

#[cfg(not(target_os = "linux"))]
pub fn is_from_our_user(_stream: &UnixStream) -> bool {
    false
}
