//! The system calls that the standard library lacks, and the allocator.
//! All of the crate's `unsafe` is here.
#![allow(unsafe_code)]

#[cfg(feature = "server")]
mod allocator;
#[cfg(feature = "server")]
mod descriptor;
#[cfg(feature = "server")]
mod process;
#[cfg(feature = "server")]
mod thread_name;

#[cfg(feature = "server")]
pub use allocator::Allocator;
#[cfg(feature = "server")]
pub(crate) use descriptor::Descriptor;
#[cfg(feature = "server")]
pub use process::*;
#[cfg(feature = "server")]
pub(crate) use thread_name::{ThreadName, name_thread};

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
