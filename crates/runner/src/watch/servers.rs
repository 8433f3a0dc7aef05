//! Tells a watched program's connections to other servers from those among its own processes. What
//! another server sends cannot be watched, so it matters whether a build or launch talked to one.

use super::process::WatchedThread;
use nix::libc;
use std::collections::HashSet;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;

/// The folders of the sockets through which the C library looks up users and writes logs, and
/// through which the GPU's driver talks to its daemons. Nothing is fetched through them.
const SYSTEM_SOCKETS: [&str; 6] = [
    "/run/nscd",
    "/run/systemd",
    "/run/dbus",
    "/var/lib/sss",
    "/run/nvidia-persistenced",
    "/tmp/nvidia-mps",
];

/// The servers that a watched program has started.
#[derive(Default)]
pub struct OwnServers {
    socket_files: HashSet<PathBuf>,
    /// Whether the last socket that was given an address is a network socket.
    last_bound_is_on_network: bool,
    /// Whether the program listens on the network, so that its loopback connections may lead there.
    listens_on_network: bool,
}

fn family_at(thread: &WatchedThread, address: u64) -> Option<i32> {
    Some(u16::from_ne_bytes(thread.read(address)?).into())
}

impl OwnServers {
    pub fn on_bind(&mut self, thread: &WatchedThread, address: u64) {
        let family = family_at(thread, address);
        self.last_bound_is_on_network = matches!(family, Some(libc::AF_INET | libc::AF_INET6));
        if family == Some(libc::AF_UNIX) {
            self.socket_files.extend(thread.read_text(address + 2));
        }
    }

    pub fn on_listen(&mut self) {
        self.listens_on_network |= self.last_bound_is_on_network;
    }

    /// Returns the socket file that `address` names, or an empty path for a server on the network.
    /// Returns `None` if the server is the system's, may be one that the program started, or
    /// does not exist.
    pub fn other_at(&self, thread: &WatchedThread, socket: u64, address: u64) -> Option<PathBuf> {
        let is_loopback = match family_at(thread, address)? {
            libc::AF_INET => Ipv4Addr::from(thread.read::<4>(address + 4)?).is_loopback(),
            libc::AF_INET6 => {
                let host = Ipv6Addr::from(thread.read::<16>(address + 8)?);
                host.to_canonical().is_loopback()
            }
            libc::AF_UNIX => {
                let name = thread.read_text(address + 2)?;
                let socket = name.canonicalize().ok()?;
                // A Python reaches its preloaded parent through a folder that bench has open.
                let is_system = SYSTEM_SOCKETS.iter().any(|it| socket.starts_with(it))
                    || name.starts_with(format!("/proc/{}", std::process::id()));
                return (!is_system && !self.socket_files.contains(&name)).then_some(socket);
            }
            _ => return None,
        };
        // Programs connect a datagram socket to look up a name, or only to learn their own address.
        let is_datagram = thread.socket_protocol(socket).starts_with(b"UDP");
        let port = u16::from_be_bytes(thread.read(address + 2)?);
        let is_another = !is_loopback || (!self.listens_on_network && thread.has_listener_on(port));
        (!is_datagram && is_another).then(PathBuf::new)
    }
}
