//! The listening socket, and tiny_http's thread that accepts from it.
//!
//! That thread ends for good when descriptors or threads run out once. So it works on a duplicate
//! of the listener, and a new `tiny_http::Server` takes over when the duplicate has been closed.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::panic::catch_unwind;
use std::sync::{Arc, Mutex};

use crossbeam_channel::{Receiver, Sender};
use socket2::SockRef;
use tiny_http::{Server, SslConfig};

use super::{Tls, brake};
use crate::locks::Unpoisoned;
use crate::os::Descriptor;

/// Accepted sockets inherit the options.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    let socket = SockRef::from(&listener);
    socket.set_tcp_nodelay(true)?;
    // Otherwise each client that does not read ties up megabytes in the kernel. Emulators lack it.
    #[cfg(target_os = "linux")]
    let _ = socket.set_tcp_notsent_lowat(128 << 10);
    // The kernel lowers the backlog to its own limit.
    socket.listen(i32::from(u16::MAX))?;
    Ok(listener)
}

/// A server whose queue is to be read, and where its successors will come from.
pub type Succession = (Arc<Server>, Receiver<Arc<Server>>);

pub struct Acceptor {
    listener: TcpListener,
    tls: Option<SslConfig>,
    /// With the descriptor that it accepts from.
    current: Mutex<(Arc<Server>, Descriptor)>,
    successors: Sender<Arc<Server>>,
}

impl Acceptor {
    pub fn start(listener: TcpListener, tls: Option<Tls>) -> io::Result<(Self, Succession)> {
        let tls = tls.map(|tls| SslConfig { certificate: tls.certificate, private_key: tls.key });
        let current = launch(&listener, tls.clone())?;
        let (successors, receiver) = crossbeam_channel::unbounded();
        let succession = (current.0.clone(), receiver);
        Ok((Self { listener, tls, current: Mutex::new(current), successors }, succession))
    }

    pub fn listener(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }

    pub fn is_accepting(&self) -> bool {
        let duplicate = self.current.lock().unpoisoned().1;
        duplicate.identity() == Descriptor(self.listener.as_raw_fd()).identity()
    }

    pub fn restart(&self) -> io::Result<()> {
        let mut current = self.current.lock().unpoisoned();
        let next = launch(&self.listener, self.tls.clone())?;
        let _ = self.successors.send(next.0.clone());
        std::mem::replace(&mut *current, next).0.unblock();
        Ok(())
    }

    /// Refuses new connections, and wakes that many readers of the queue.
    pub fn stop(&self, readers: usize) {
        let _ = SockRef::from(&self.listener).shutdown(Shutdown::Both);
        (0..readers).for_each(|_| self.wake_reader());
    }

    pub fn wake_reader(&self) {
        self.current.lock().unpoisoned().0.unblock();
    }
}

fn launch(listener: &TcpListener, tls: Option<SslConfig>) -> io::Result<(Arc<Server>, Descriptor)> {
    let duplicate = listener.try_clone()?;
    let descriptor = Descriptor(duplicate.as_raw_fd());
    let server = brake::fit(|| catch_unwind(|| Server::from_listener(duplicate, tls)))
        .map_err(|_| io::Error::other("no thread can be started"))?;
    Ok((Arc::new(server.map_err(io::Error::other)?), descriptor))
}
