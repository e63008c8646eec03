//! The system calls that the standard library lacks. All of the crate's `unsafe` is here.
#![allow(unsafe_code)]

#[cfg(feature = "server")]
pub(crate) use descriptor::Descriptor;
#[cfg(feature = "server")]
pub use process::*;

/// Kills the process group that `pid` leads.
#[cfg(feature = "sync")]
pub(crate) fn kill_process_group(pid: u32) {
    // Zero would name our own group.
    if let Ok(group @ 2..) = libc::pid_t::try_from(pid) {
        // SAFETY: the call takes no pointers.
        unsafe { libc::killpg(group, libc::SIGKILL) };
    }
}

/// Opens the name alone, without following a link. On musl, `OpenOptions` would drop `O_PATH`.
#[cfg(feature = "sync")]
pub(crate) fn open_name(path: &std::path::Path) -> std::io::Result<std::fs::File> {
    use std::os::{fd::FromRawFd, unix::ffi::OsStrExt};

    let path = std::ffi::CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a live C string, and nothing else owns the descriptor that the call makes.
    match unsafe { libc::open(path.as_ptr(), libc::O_PATH | libc::O_NOFOLLOW | libc::O_CLOEXEC) } {
        -1 => Err(std::io::Error::last_os_error()),
        descriptor => Ok(unsafe { std::fs::File::from_raw_fd(descriptor) }),
    }
}

/// Where the symbolic link leads that `link` was opened on, whatever has its name by now.
#[cfg(feature = "sync")]
pub(crate) fn read_link(link: &std::fs::File) -> std::io::Result<std::path::PathBuf> {
    use std::os::{fd::AsRawFd, unix::ffi::OsStringExt};

    let mut text = vec![0u8; libc::PATH_MAX as usize];
    // SAFETY: the name is a live C string, and the call fills no more than the buffer's length.
    let length = unsafe {
        libc::readlinkat(link.as_raw_fd(), c"".as_ptr(), text.as_mut_ptr().cast(), text.len())
    };
    text.truncate(length.try_into().map_err(|_| std::io::Error::last_os_error())?);
    Ok(std::ffi::OsString::from_vec(text).into())
}

#[cfg(feature = "server")]
mod process {
    use std::os::fd::{AsRawFd, BorrowedFd};
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::time::Duration;

    static TUNED: AtomicBool = AtomicBool::new(false);

    /// Suits the whole process to running a server: raises the descriptor limit as far as it is
    /// allowed to go, and has the allocator give freed memory back.
    ///
    /// Call it once, before starting threads. The library never calls it by itself.
    pub fn tune_process() {
        TUNED.store(true, Relaxed);
        let hard = descriptor_limits().rlim_max;
        // SAFETY: the pointer is to a live `rlimit`.
        unsafe {
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: hard, rlim_max: hard });
        }
        // glibc would keep eight heaps per core, and serve ever larger blocks from them once it
        // has seen one freed. Large polls stay below the threshold, or each would cost page faults.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        for (setting, value) in [
            (libc::M_ARENA_MAX, 2),
            (libc::M_MMAP_THRESHOLD, 1 << 20),
            (libc::M_TRIM_THRESHOLD, 4 << 20),
        ] {
            // SAFETY: the call takes no pointers.
            unsafe { libc::mallopt(setting, value) };
        }
    }

    /// Whether the process exists to run a server.
    pub(crate) fn is_tuned() -> bool {
        TUNED.load(Relaxed)
    }

    fn descriptor_limits() -> libc::rlimit {
        let mut limits = libc::rlimit { rlim_cur: 1024, rlim_max: 1024 };
        // SAFETY: the pointer is to a live `rlimit`.
        unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limits) };
        limits
    }

    pub(crate) fn descriptor_limit() -> usize {
        descriptor_limits().rlim_cur.try_into().unwrap_or(usize::MAX)
    }

    /// Hands the allocator's free pages back to the system.
    pub(crate) fn release_free_memory() {
        // SAFETY: the call takes no pointers.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        unsafe {
            libc::malloc_trim(0);
        }
    }

    /// Sleeps until the process has used `millis` more of processor time: for ever, if it is idle.
    /// False if the system has no such clock.
    pub(crate) fn await_processor_time(millis: u8) -> bool {
        #[cfg(target_os = "linux")]
        // SAFETY: zeroes are a valid `timespec`, and the pointers are to a live one or null.
        unsafe {
            let mut time: libc::timespec = std::mem::zeroed();
            time.tv_nsec = libc::c_long::from(millis) * 1_000_000;
            let clock = libc::CLOCK_PROCESS_CPUTIME_ID;
            matches!(libc::clock_nanosleep(clock, 0, &time, std::ptr::null_mut()), 0 | libc::EINTR)
        }
        #[cfg(not(target_os = "linux"))]
        false
    }

    /// Throws away what has arrived on a TCP socket, without copying it.
    pub(crate) fn discard_input(socket: &impl AsRawFd) {
        let flags = libc::MSG_TRUNC | libc::MSG_DONTWAIT;
        // SAFETY: with `MSG_TRUNC`, TCP writes nothing; elsewhere the null pointer is an error.
        unsafe { libc::recv(socket.as_raw_fd(), std::ptr::null_mut(), 1 << 30, flags) };
    }

    /// Has the kernel drop a socket's incoming packets without a word, or stop doing so. Only those
    /// that arrive with the highest hop limit pass. A packet filter would need privileges.
    pub(crate) fn set_deaf(socket: &impl AsRawFd, deaf: bool) -> bool {
        #[cfg(target_os = "linux")]
        {
            let least: libc::c_int = if deaf { 255 } else { 0 };
            let (value, length) =
                ((&raw const least).cast(), size_of_val(&least) as libc::socklen_t);
            // SAFETY: the pointer is to a live integer of that length.
            let set = |level, name| unsafe {
                libc::setsockopt(socket.as_raw_fd(), level, name, value, length) == 0
            };
            set(libc::SOL_IP, libc::IP_MINTTL) | set(libc::SOL_IPV6, libc::IPV6_MINHOPCOUNT)
        }
        #[cfg(not(target_os = "linux"))]
        false
    }

    /// Waits until one of `sources` has input, or `timeout` is over.
    pub(crate) fn await_input(sources: [BorrowedFd; 2], timeout: Duration) {
        let mut sources =
            sources.map(|fd| libc::pollfd { fd: fd.as_raw_fd(), events: libc::POLLIN, revents: 0 });
        let millis = timeout.as_micros().div_ceil(1000).try_into().unwrap_or(libc::c_int::MAX);
        // SAFETY: the pointer is to two live `pollfd`s.
        unsafe { libc::poll(sources.as_mut_ptr(), 2, millis) };
    }
}

#[cfg(feature = "server")]
mod descriptor {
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
                Some(Traffic {
                    consumed: info.tcpi_bytes_received.saturating_sub(unread.try_into().ok()?),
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
            let count =
                unsafe { libc::recv(self.0, buffer.as_mut_ptr().cast(), buffer.len(), flags) };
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
}
