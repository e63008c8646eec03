//! An embedded server without tinacos's allocator. One test has this binary to itself, because it
//! measures the process.

#![cfg(feature = "server")]

#[path = "support/mod.rs"]
mod support;

use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::thread;

use support::{Http, PATIENCE, status_of, wait_until};

#[test]
fn a_flood_of_twenty_connections_is_cut_off() {
    let status = |field| status_of(std::process::id(), field);
    let (threads, memory) = (status("Threads"), status("VmRSS"));
    let server = support::server();
    for piece in ["a", "GET /nacos/v1/cs/configs?dataId=a&group=b HTTP/1.1\r\n\r\n"] {
        let block = piece.repeat((64 << 10) / piece.len());
        let flood = || {
            let mut socket = TcpStream::connect(server.address()).unwrap();
            socket.set_write_timeout(Some(PATIENCE)).unwrap();
            let end = (0..4_000).find_map(|_| socket.write_all(block.as_bytes()).err());
            assert_ne!(end.expect("the flood is cut off").kind(), ErrorKind::WouldBlock);
        };
        thread::scope(|scope| {
            (0..20).for_each(|_| drop(scope.spawn(flood)));
            Http::new(server.address()).publish("ordinary", "served");
        });
    }
    let growth = (status("VmHWM") - memory) >> 10;
    println!("memory grew by {growth} MiB");
    // Usually under 40, but without the allocator that is up to the scheduler.
    assert!(growth < 200);
    drop(server);
    wait_until("all threads are gone", || status("Threads") == threads);
}
