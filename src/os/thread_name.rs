//! A thread's name as the kernel has it, where a new thread inherits it.

use std::ffi::CStr;

pub(crate) struct ThreadName([u8; 16]);

impl ThreadName {
    pub fn current() -> Self {
        let mut name = [0; 16];
        // SAFETY: the call fills no more than 16 bytes.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr())
        };
        Self(name)
    }

    pub fn text(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }
}

pub(crate) fn name_thread(name: &CStr) {
    // SAFETY: the pointer is to a live C string.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::prctl(libc::PR_SET_NAME, name.as_ptr())
    };
}
