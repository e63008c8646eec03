//! One node's link to the database, which a test can break.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use memchr::memmem;

use crate::support::wait_until;

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Open,
    /// Connections are closed as soon as they are used.
    Broken,
    /// Nothing gets through, and nothing says so.
    BlackHole,
    /// The next write stalls with the revision's lock held.
    StallBeforeCommit,
    /// The next write commits, but its node does not hear that.
    StallAfterCommit,
    /// One of the two above has happened. Other connections go on.
    Stalled,
    Gone,
}

pub struct Relay {
    pub address: SocketAddr,
    link: Arc<Mutex<Link>>,
}

impl Relay {
    pub fn to(database: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay =
            Self { address: listener.local_addr().unwrap(), link: Arc::new(Link::Open.into()) };
        let link = relay.link.clone();
        thread::spawn(move || {
            let is_wanted = |_: &TcpStream| *link.lock().unwrap() != Link::Gone;
            for node in listener.incoming().flatten().take_while(is_wanted) {
                let Ok(database) = TcpStream::connect(database) else { continue };
                let deaf = Arc::new(AtomicBool::new(false));
                for (from, to, is_upward) in [(&node, &database, true), (&database, &node, false)] {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let pipe = Pipe { from, to, is_upward, link: link.clone(), deaf: deaf.clone() };
                    thread::spawn(move || pipe.run());
                }
            }
        });
        relay
    }

    pub fn set(&self, link: Link) {
        *self.link.lock().unwrap() = link;
    }

    pub fn wait_for_stall(&self) {
        wait_until("a write stalls", || *self.link.lock().unwrap() == Link::Stalled);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.set(Link::Gone);
        let _ = TcpStream::connect(self.address);
    }
}

struct Pipe {
    from: TcpStream,
    to: TcpStream,
    is_upward: bool,
    link: Arc<Mutex<Link>>,
    /// Whether this connection's answers are dropped.
    deaf: Arc<AtomicBool>,
}

impl Pipe {
    fn run(mut self) {
        let _ = self.to.set_nodelay(true);
        let (mut buffer, mut is_writer) = (vec![0; 64 << 10], false);
        while let Ok(length @ 1..) = self.from.read(&mut buffer) {
            let has = |text: &str| {
                self.is_upward && memmem::find(&buffer[..length], text.as_bytes()).is_some()
            };
            is_writer |= has("FOR UPDATE");
            let passes = match self.meet(is_writer && has("COMMIT")) {
                Link::Broken | Link::Gone => break,
                Link::StallBeforeCommit => false,
                _ => self.is_upward || !self.deaf.load(SeqCst),
            };
            if passes && self.to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        self.meet(false);
        let _ = self.to.shutdown(Shutdown::Both);
    }

    /// Waits out a black hole, and returns what befalls these bytes.
    fn meet(&self, is_commit: bool) -> Link {
        while *self.link.lock().unwrap() == Link::BlackHole {
            thread::sleep(Duration::from_millis(20));
        }
        let mut link = self.link.lock().unwrap();
        match *link {
            Link::StallBeforeCommit | Link::StallAfterCommit if is_commit => {
                self.deaf.store(true, SeqCst);
                std::mem::replace(&mut link, Link::Stalled)
            }
            Link::Broken | Link::Gone => *link,
            _ => Link::Open,
        }
    }
}
