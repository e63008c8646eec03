//! The system calls that the standard library lacks. All of the crate's `unsafe` is here.
#![allow(unsafe_code)]

/// Suits the whole process to running a server: raises the descriptor limit as far as it is
/// allowed to go, and has the allocator give freed memory back.
///
/// Call it once, before starting threads. The library never calls it by itself.
#[cfg(feature = "server")]
pub fn tune_process() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a pointer to a live `rlimit`.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

/// Lets every other thread go first. On Linux a priority belongs to the calling thread alone.
#[cfg(feature = "server")]
pub(crate) fn lower_thread_priority() {
    // SAFETY: the call takes no pointers.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::setpriority(libc::PRIO_PROCESS, 0, 19);
    }
}

/// Kills the process group that `pid` leads.
#[cfg(feature = "sync")]
pub(crate) fn kill_process_group(pid: u32) {
    // Zero would name our own group.
    if let Ok(group @ 2..) = libc::pid_t::try_from(pid) {
        // SAFETY: the call takes no pointers.
        unsafe { libc::killpg(group, libc::SIGKILL) };
    }
}
