//! A site's bad link: a relay to one server that can be cut, or can swallow everything.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Up,
    /// Connections are closed at once.
    Cut,
    /// Connections stay open, and nothing passes.
    BlackHole,
}

struct Shared {
    /// `None` once the link is dropped.
    state: Option<State>,
    sockets: Vec<TcpStream>,
}

pub struct Link {
    pub address: SocketAddr,
    shared: Arc<Mutex<Shared>>,
}

impl Link {
    pub fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::new(Mutex::new(Shared { state: Some(State::Up), sockets: Vec::new() }));
        let link = Self { address: listener.local_addr().unwrap(), shared: shared.clone() };
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let mut locked = shared.lock().unwrap();
                let far = match locked.state {
                    None => return,
                    Some(State::Cut) => continue,
                    Some(_) => TcpStream::connect(server),
                };
                let Ok(far) = far else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let [from, to, kept] = [from, to, from].map(|end| end.try_clone().unwrap());
                    locked.sockets.push(kept);
                    let shared = shared.clone();
                    std::thread::spawn(move || relay(from, to, &shared));
                }
            }
        });
        link
    }

    pub fn set(&self, state: State) {
        self.change(Some(state));
    }

    fn change(&self, state: Option<State>) {
        let mut shared = self.shared.lock().unwrap();
        shared.state = state;
        if state != Some(State::BlackHole) {
            shared.sockets.drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        }
    }
}

fn relay(mut from: TcpStream, mut to: TcpStream, shared: &Mutex<Shared>) {
    let is_up = || shared.lock().unwrap().state == Some(State::Up);
    let mut buffer = [0; 16 << 10];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        if is_up() && to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    if is_up() {
        let _ = to.shutdown(Shutdown::Write);
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.change(None);
        // Lets the accepting thread see that.
        let _ = TcpStream::connect(self.address);
    }
}
