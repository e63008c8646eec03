//! A server to misbehave against, and the proof that it still serves others.

use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::support::{Answer, PATIENCE, Process, form, status_of, wait_until};

pub const MIB: usize = 1 << 20;
pub const CONFIGS: &str = "/nacos/v1/cs/configs";

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Plain,
    #[cfg(feature = "tls")]
    Tls,
}

pub struct Target {
    pub process: Process,
    #[cfg(feature = "tls")]
    tls: Option<std::sync::Arc<rustls::ClientConfig>>,
    rounds: AtomicU64,
    _folder: TempDir,
}

impl Target {
    pub fn start(transport: Transport) -> Self {
        Self::start_through(transport, &[])
    }

    /// `wrapper` is a command that runs its further arguments.
    #[cfg_attr(not(feature = "tls"), allow(unused_mut, unused_variables))]
    pub fn start_through(transport: Transport, wrapper: &[&str]) -> Self {
        take_turn();
        // The tests need many descriptors too.
        tinacos::server::tune_process();
        let folder = tempfile::tempdir().unwrap();
        let mut command = Process::command(&folder.path().join("data"), &[]);
        #[cfg(feature = "tls")]
        let tls = (transport == Transport::Tls)
            .then(|| crate::certificates::secure(&mut command, folder.path()));
        let target = Self {
            process: Process::start(&mut through(wrapper, &command)),
            #[cfg(feature = "tls")]
            tls,
            rounds: AtomicU64::new(0),
            _folder: folder,
        };
        target.serves_others();
        target
    }

    pub fn try_connect(&self) -> io::Result<Wire> {
        self.wire(TcpStream::connect(self.process.address)?)
    }

    pub fn wire(&self, socket: TcpStream) -> io::Result<Wire> {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        let stream: Box<dyn Stream> = Box::new(socket.try_clone()?);
        #[cfg(feature = "tls")]
        let stream: Box<dyn Stream> = match &self.tls {
            Some(config) => {
                let name = self.process.address.ip().into();
                let session = rustls::ClientConnection::new(config.clone(), name).unwrap();
                Box::new(rustls::StreamOwned::new(session, stream))
            }
            None => stream,
        };
        Ok(Wire { stream: BufReader::new(stream), socket })
    }

    /// Sends on a new connection.
    #[track_caller]
    pub fn send(&self, bytes: impl AsRef<[u8]>) -> Wire {
        let mut wire = self.try_connect().unwrap();
        wire.try_send(bytes).unwrap();
        wire
    }

    #[track_caller]
    pub fn publish(&self, data_id: &str, content: &str) {
        assert_eq!(self.send(publish(data_id, content)).answer().text(), "true");
    }

    pub fn held_polls(&self) -> u64 {
        let status = self.send(head("GET", "/nacos/v1/tinacos/status", "")).answer();
        status.json()["heldPolls"].as_u64().unwrap()
    }

    /// A publish, a get and a notification work, and in an optimised build within a second.
    #[track_caller]
    pub fn serves_others(&self) {
        let started = Instant::now();
        let data_id = format!("ordinary-{}", self.rounds.fetch_add(1, Relaxed));
        let content = data_id.repeat(300);
        let mut listener = self.send(poll([&data_id]));
        self.publish(&data_id, &content);
        assert_eq!(listener.answer().changed(), [data_id.as_str()]);
        assert_eq!(self.send(get(&data_id)).answer().text(), content);
        let time = started.elapsed();
        if time > Duration::from_millis(250) {
            println!("an ordinary publish, get and notification took {time:?}");
        }
        assert!(cfg!(debug_assertions) || time < Duration::from_secs(1));
    }

    pub fn status(&self, field: &str) -> usize {
        status_of(self.process.child.id(), field)
    }

    pub fn memory(&self) -> usize {
        self.status("VmRSS") << 10
    }

    /// Runs `abuse`, and checks how far memory grew and that most of it came back.
    #[track_caller]
    pub fn survives(&self, most_growth: usize, abuse: impl FnOnce()) {
        let before = self.memory();
        // Resets the recorded peak.
        std::fs::write(format!("/proc/{}/clear_refs", self.process.child.id()), "5").unwrap();
        abuse();
        self.serves_others();
        let growth = (self.status("VmHWM") << 10).saturating_sub(before);
        println!("memory grew by {} MiB", growth / MIB);
        assert!(growth < most_growth, "memory grew by {} MiB", growth / MIB);
        wait_until("memory is back to normal", || self.memory() < before + 16 * MIB);
    }
}

/// Waits until no other test has a target. One test's flood would starve the other's server.
fn take_turn() {
    static TURN: Mutex<()> = Mutex::new(());
    thread_local! {
        // Held until the test's thread ends.
        static HELD: MutexGuard<'static, ()> = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    }
    HELD.with(|_| ());
}

/// `command` as the last arguments of `wrapper`.
pub fn through(wrapper: &[&str], command: &Command) -> Command {
    let own = [command.get_program()].into_iter().chain(command.get_args());
    let mut words = wrapper.iter().map(AsRef::as_ref).chain(own);
    let mut wrapped = Command::new(words.next().unwrap());
    wrapped.args(words);
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => wrapped.env(name, value),
            None => wrapped.env_remove(name),
        };
    }
    wrapped
}

pub trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

/// One connection, kept alive.
pub struct Wire {
    stream: BufReader<Box<dyn Stream>>,
    pub socket: TcpStream,
}

impl Wire {
    pub fn try_send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.stream.get_mut().write_all(bytes.as_ref())?;
        self.stream.get_mut().flush()
    }

    pub fn try_answer(&mut self) -> io::Result<Answer> {
        Answer::read(&mut self.stream)
    }

    #[track_caller]
    pub fn answer(&mut self) -> Answer {
        self.try_answer().unwrap()
    }

    #[track_caller]
    pub fn call(&mut self, request: impl AsRef<[u8]>) -> Answer {
        self.try_send(request).unwrap();
        self.answer()
    }

    /// All that comes until the server ends the connection.
    #[track_caller]
    pub fn rest(&mut self) -> String {
        let mut rest = Vec::new();
        if let Err(error) = self.stream.read_to_end(&mut rest) {
            assert_ne!(error.kind(), io::ErrorKind::WouldBlock, "the connection stays open");
        }
        String::from_utf8_lossy(&rest).into()
    }
}

/// `headers` is empty, or lines that each end in CRLF.
pub fn head(method: &str, target: &str, headers: &str) -> String {
    format!("{method} {target} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n")
}

pub fn post(target: &str, headers: &str, body: &str) -> String {
    head("POST", target, &format!("{headers}Content-Length: {}\r\n", body.len())) + body
}

pub fn key(data_id: &str) -> String {
    format!("group=DEFAULT_GROUP&dataId={data_id}")
}

pub fn get(data_id: &str) -> String {
    head("GET", &format!("{CONFIGS}?{}", key(data_id)), "")
}

pub fn publish(data_id: &str, content: &str) -> String {
    post(CONFIGS, "", &format!("{}&{}", key(data_id), form(&[("content", content)])))
}

/// A long poll by a client that has none of these configs.
pub fn poll(data_ids: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let keys: String =
        data_ids.into_iter().map(|id| format!("{id}%02DEFAULT_GROUP%02%01")).collect();
    let body = format!("Listening-Configs={keys}");
    post(&format!("{CONFIGS}/listener"), "Long-Pulling-Timeout: 120000\r\n", &body)
}
