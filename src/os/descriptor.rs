//! Looks at descriptors that tiny_http owns.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{FromRawFd, IntoRawFd, RawFd};
use std::time::Duration;

use socket2::{SockAddr, Socket};

/// A descriptor that somebody else owns, and may close or reuse at any moment.
///
/// Looking at it is harmless; at worst the answer is about another file. To act on a socket,
/// [`duplicate`](Self::duplicate) it and check the duplicate.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Descriptor(pub RawFd);

pub(crate) struct Traffic {
    /// Bytes that the process has read from the socket.
    pub consumed: u64,
    pub unread: u64,
    /// Time since the last byte arrived.
    pub silence: Duration,
}

type AddressCall =
    unsafe extern "C" fn(RawFd, *mut libc::sockaddr, *mut libc::socklen_t) -> libc::c_int;

impl Descriptor {
    pub fn local(self) -> Option<SocketAddr> {
        self.address(libc::getsockname)
    }

    /// `None` for a listener, and for a connection that has ended.
    pub fn peer(self) -> Option<SocketAddr> {
        self.address(libc::getpeername)
    }

    fn address(self, call: AddressCall) -> Option<SocketAddr> {
        // SAFETY: both calls fill no more than `length` bytes, and then set it.
        let filled = unsafe {
            SockAddr::try_init(|storage, length| match call(self.0, storage.cast(), length) {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            })
        };
        filled.ok()?.1.as_socket()
    }

    pub fn is_tcp(self) -> bool {
        // SAFETY: any bytes are a valid integer.
        unsafe { self.option(libc::SOL_SOCKET, libc::SO_TYPE) == Some(libc::SOCK_STREAM) }
    }

    /// Differs between sockets that had the same descriptor.
    pub fn identity(self) -> Option<libc::ino_t> {
        // SAFETY: zeroes are a valid `stat`, and the pointer is to a live one.
        unsafe {
            let mut status: libc::stat = std::mem::zeroed();
            (libc::fstat(self.0, &mut status) == 0).then_some(status.st_ino)
        }
    }

    /// Whether either end has ended the socket's input.
    pub fn is_hung_up(self) -> bool {
        #[cfg(target_os = "linux")]
        let events = libc::POLLRDHUP;
        #[cfg(not(target_os = "linux"))]
        let events = libc::POLLHUP;
        let mut source = libc::pollfd { fd: self.0, events, revents: 0 };
        // SAFETY: the pointer is to one live `pollfd`.
        unsafe { libc::poll(&mut source, 1, 0) };
        source.revents & events != 0
    }

    pub fn traffic(self) -> Option<Traffic> {
        #[cfg(target_os = "linux")]
        {
            // SAFETY: `tcp_info` is all integers.
            let info: libc::tcp_info = unsafe { self.option(libc::SOL_TCP, libc::TCP_INFO)? };
            let mut unread: libc::c_int = 0;
            // SAFETY: this request writes one integer.
            unsafe { libc::ioctl(self.0, libc::FIONREAD, &mut unread) };
            let unread = unread.try_into().ok()?;
            Some(Traffic {
                consumed: info.tcpi_bytes_received.saturating_sub(unread),
                unread,
                silence: Duration::from_millis(info.tcpi_last_data_recv.into()),
            })
        }
        #[cfg(not(target_os = "linux"))]
        None
    }

    /// Bytes, up to `most`, that the socket would take now without blocking.
    pub fn send_room(self, most: usize) -> Option<usize> {
        let mut queued: libc::c_int = 0;
        // SAFETY: this request writes one integer, and any bytes are a valid integer.
        let buffer: libc::c_int = unsafe {
            (libc::ioctl(self.0, libc::TIOCOUTQ, &mut queued) == 0).then_some(())?;
            self.option(libc::SOL_SOCKET, libc::SO_SNDBUF)?
        };
        // Half of the buffer goes to the kernel's own bookkeeping.
        usize::try_from(buffer / 2).ok()?.min(most).checked_sub(queued.try_into().ok()?)
    }

    /// The start of what has arrived and is not read yet. It stays there.
    pub fn peek(self, buffer: &mut [u8]) -> &[u8] {
        let flags = libc::MSG_PEEK | libc::MSG_DONTWAIT;
        // SAFETY: the call fills no more than the buffer's length.
        let count = unsafe { libc::recv(self.0, buffer.as_mut_ptr().cast(), buffer.len(), flags) };
        &buffer[..count.try_into().unwrap_or(0)]
    }

    /// Only for a caller that keeps the owner from closing the descriptor meanwhile.
    pub fn set_nonblocking(self, nonblocking: bool) -> bool {
        // SAFETY: this request reads one integer.
        unsafe { libc::ioctl(self.0, libc::FIONBIO, &libc::c_int::from(nonblocking)) == 0 }
    }

    /// A descriptor of our own for whatever socket this one names by now.
    pub fn duplicate(self) -> io::Result<Socket> {
        // SAFETY: the call takes no pointers, and nothing else owns the descriptor it makes.
        let socket = match unsafe { libc::fcntl(self.0, libc::F_DUPFD_CLOEXEC, 3) } {
            -1 => return Err(io::Error::last_os_error()),
            descriptor => unsafe { Socket::from_raw_fd(descriptor) },
        };
        if socket.r#type().is_err() {
            // The number went to a file just now. Closing any descriptor of a file drops the
            // process's locks on it, and this one may be SQLite's; so it stays open.
            let _ = socket.into_raw_fd();
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(socket)
    }

    /// # Safety
    /// Any bytes must be a valid `T`.
    unsafe fn option<T>(self, level: libc::c_int, name: libc::c_int) -> Option<T> {
        let mut value = std::mem::MaybeUninit::<T>::zeroed();
        let mut length = size_of::<T>() as libc::socklen_t;
        // SAFETY: the call fills no more than `length` bytes, and the rest are zeroes.
        unsafe {
            (libc::getsockopt(self.0, level, name, value.as_mut_ptr().cast(), &mut length) == 0)
                .then(|| value.assume_init())
        }
    }
}
