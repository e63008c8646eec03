//! Calls about the process, and about sockets that are ours.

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
        let (value, length) = ((&raw const least).cast(), size_of_val(&least) as libc::socklen_t);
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
