//! A TCP proxy that stands for a bad link.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crate::fixture::Acceptor;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Clear,
    /// Each piece of data waits this long.
    Slow(Duration),
    /// A connection ends in the middle of its next piece of data.
    Cutting,
    /// A connection that carries data now stays open, and never carries any again.
    BlackHole,
}

pub struct Proxy {
    acceptor: Acceptor,
    state: Arc<Mutex<(Link, SocketAddr)>>,
}

impl Proxy {
    pub fn to(server: SocketAddr) -> Self {
        let state = Arc::new(Mutex::new((Link::Clear, server)));
        let shared = state.clone();
        let acceptor = Acceptor::start(move |client| {
            let server = shared.lock().unwrap().1;
            let Ok(server) = TcpStream::connect(server) else { return };
            server.set_nodelay(true).unwrap();
            let link = || shared.lock().unwrap().0;
            thread::scope(|scope| {
                scope.spawn(|| carry(&client, &server, link));
                carry(&server, &client, link);
            });
        });
        Self { acceptor, state }
    }

    pub fn address(&self) -> SocketAddr {
        self.acceptor.address
    }

    pub fn set(&self, link: Link) {
        self.state.lock().unwrap().0 = link;
    }

    pub fn redirect(&self, server: SocketAddr) {
        self.state.lock().unwrap().1 = server;
    }
}

fn carry(mut from: &TcpStream, mut to: &TcpStream, link: impl Fn() -> Link) {
    let mut buffer = vec![0; 1 << 20];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        match link() {
            Link::Clear => {}
            Link::Slow(delay) => thread::sleep(delay),
            Link::Cutting => {
                let _ = to.write_all(&buffer[..count - 1]);
                break;
            }
            Link::BlackHole => {
                // Not even the end of the connection gets through.
                let _ = std::io::copy(&mut from, &mut std::io::sink());
                return;
            }
        }
        if to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    for stream in [from, to] {
        let _ = stream.shutdown(Shutdown::Both);
    }
}
