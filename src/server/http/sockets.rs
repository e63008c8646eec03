//! Finds this server's sockets among the process's descriptors, and ends connections.
//!
//! A socket is only ever shut down, which wakes whichever thread is blocked on it. Closing the
//! descriptor is left to tiny_http, which owns it. Nothing here allocates.

use std::fs::File;
use std::io;
use std::net::{Shutdown, SocketAddr};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use socket2::Socket;

use crate::os::{self, Descriptor};

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    /// The connection's thread ends, but a held poll can still be answered.
    Input,
    Close,
    /// Nothing more is read, and the peer is not told: if it were, a flood would come straight back.
    Mute,
    /// The same, but a blocked write ends too, which the peer can notice.
    Abort,
}

/// A connection that was muted or aborted. While this lives, no new one can have its peer's address.
pub struct Cut(Socket);

impl Cut {
    pub fn abort(&self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }

    /// Lets the peer have its reset, even if a held poll keeps the socket open.
    pub fn release(self) {
        self.abort();
        os::set_deaf(&self.0, false);
    }
}

pub struct Sockets {
    pub address: SocketAddr,
    /// Kept open for the times when no descriptor is left.
    status: Option<File>,
}

impl Sockets {
    pub fn listening_on(address: SocketAddr) -> Self {
        Self { address, status: File::open("/proc/self/status").ok() }
    }

    /// The listener and the connections, with their local addresses.
    pub fn all(&self) -> impl Iterator<Item = (Descriptor, SocketAddr)> {
        let [table_size] = self.status(["FDSize:"]);
        let end = table_size.unwrap_or_else(|| os::descriptor_limit().min(1 << 16) as u64);
        let descriptors = (0..end.try_into().unwrap_or(RawFd::MAX)).map(Descriptor);
        descriptors.filter_map(|descriptor| Some((descriptor, self.our_end(descriptor)?)))
    }

    fn our_end(&self, descriptor: Descriptor) -> Option<SocketAddr> {
        let (ip, port) = (self.address.ip(), self.address.port());
        let is_our_ip = |local: &SocketAddr| {
            local.ip() == ip || ip.is_unspecified() && local.is_ipv4() == ip.is_ipv4()
        };
        descriptor
            .local()
            .filter(|local| local.port() == port && is_our_ip(local) && descriptor.is_tcp())
    }

    pub fn leads_to(&self, descriptor: Descriptor, peer: SocketAddr) -> bool {
        descriptor.peer() == Some(peer) && self.our_end(descriptor).is_some()
    }

    /// The one way in which a connection is ended. It takes a descriptor for a moment.
    pub fn end(
        &self,
        descriptor: Descriptor,
        peer: SocketAddr,
        how: End,
    ) -> io::Result<Option<Cut>> {
        let socket = descriptor.duplicate()?;
        // The number may have gone to another socket since it was looked at; ours cannot.
        if !self.leads_to(Descriptor(socket.as_raw_fd()), peer) {
            return Ok(None);
        }
        let is_cut = matches!(how, End::Mute | End::Abort);
        let is_deaf = is_cut && os::set_deaf(&socket, true);
        let can_write = how == End::Input || how == End::Mute && is_deaf;
        socket.shutdown(if can_write { Shutdown::Read } else { Shutdown::Both })?;
        if !is_cut {
            return Ok(None);
        }
        // tiny_http would go on to parse all that has arrived.
        os::discard_input(&socket);
        // A reset frees the kernel's buffers, and reaches a peer that is blocked in sending.
        socket.set_linger(Some(Duration::ZERO))?;
        Ok(Some(Cut(socket)))
    }

    /// Megabytes can outlast a reset, and tiny_http would parse them for nobody.
    pub fn discard_if_reset(&self, descriptor: Descriptor) {
        let Ok(socket) = descriptor.duplicate() else { return };
        let own = Descriptor(socket.as_raw_fd());
        if own.peer().is_none() && self.our_end(own).is_some() {
            os::discard_input(&socket);
        }
    }

    /// Bytes of the process's heaps and stacks, in memory or swapped out.
    pub fn process_memory(&self) -> u64 {
        let [private, resident, swapped] = self.status(["RssAnon:", "VmRSS:", "VmSwap:"]);
        (private.or(resident).unwrap_or(0) + swapped.unwrap_or(0)) << 10
    }

    fn status<const N: usize>(&self, fields: [&str; N]) -> [Option<u64>; N] {
        let mut text = [0; 4096];
        let length = self.status.as_ref().and_then(|file| file.read_at(&mut text, 0).ok());
        fields.map(|name| {
            let mut lines = text[..length?].split(|&byte| byte == b'\n');
            let value = lines.find_map(|line| line.strip_prefix(name.as_bytes()))?;
            str::from_utf8(value).ok()?.split_whitespace().next()?.parse().ok()
        })
    }
}
