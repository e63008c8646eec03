//! What the test binaries share: servers to talk to, plain HTTP, and patience.

// Each test binary uses its own part of this.
#![allow(dead_code, unused_imports)]

mod http;
#[cfg(feature = "cli")]
mod process;

use std::net::{Shutdown, SocketAddr, TcpListener};
use std::time::{Duration, Instant};

pub use http::{Answer, Http, Pending, form};
#[cfg(feature = "cli")]
pub use process::{Process, program};
use tinacos::server::{Builder, Server};

pub const ADMIN_PASSWORD: &str = "correct horse";
/// Long enough for a loaded machine, and shorter than a hold.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// In memory, on a free port.
pub fn builder() -> Builder {
    let any_port = "127.0.0.1:0".parse().unwrap();
    Server::builder().listen(any_port).in_memory().admin_password(ADMIN_PASSWORD)
}

pub fn server() -> Server {
    builder().start().unwrap()
}

/// Port 0 on a loopback address that no other test uses, so that a stopped server's port stays free.
pub fn own_address() -> SocketAddr {
    ([127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255)], 0).into()
}

/// For programs that cannot take port 0.
pub fn free_address() -> SocketAddr {
    release(TcpListener::bind(own_address()).unwrap())
}

/// Closing alone frees no port while another test's fork still shares the descriptor.
pub fn release(listener: TcpListener) -> SocketAddr {
    let address = listener.local_addr().unwrap();
    socket2::SockRef::from(&listener).shutdown(Shutdown::Both).unwrap();
    address
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A number from a process's status file.
pub fn status_of(process: u32, field: &str) -> usize {
    proc_number(&std::fs::read_to_string(format!("/proc/{process}/status")).unwrap(), field)
}

/// A field of a file under `/proc`.
pub fn proc_number(text: &str, field: &str) -> usize {
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    value.unwrap().split_whitespace().next().unwrap().parse().unwrap()
}
