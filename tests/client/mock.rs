//! A scripted HTTP server, for the answers that a healthy tinacos never gives.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use tinacos::protocol::{Params, listen};
use tinacos::{Key, Md5};

use crate::fixture::Acceptor;

pub struct Call {
    pub method: String,
    pub target: String,
    pub params: Params,
    headers: HashMap<String, String>,
}

impl Call {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(&name.to_lowercase()).map(String::as_str)
    }

    pub fn is_poll(&self) -> bool {
        self.target.ends_with("/listener")
    }

    pub fn is_held_poll(&self) -> bool {
        self.is_poll() && self.header("Long-Pulling-Timeout-No-Hangup").is_none()
    }

    pub fn is_login(&self) -> bool {
        self.target.ends_with("/login")
    }

    pub fn data_id(&self) -> &str {
        self.params.get("dataId").unwrap_or_default()
    }

    pub fn watches(&self) -> listen::Watches {
        let sent = self.params.get("Listening-Configs");
        sent.map(|all| listen::decode_poll(all).unwrap()).unwrap_or_default()
    }

    fn read(stream: &mut impl BufRead) -> Option<Self> {
        let mut lines = stream.by_ref().lines().map_while(Result::ok);
        let first = lines.next()?;
        let mut words = first.split(' ').map(str::to_owned);
        let (method, target) = (words.next()?, words.next()?);
        let headers: HashMap<_, _> = lines
            .map_while(|line| line.split_once(": ").map(|(n, v)| (n.to_lowercase(), v.to_owned())))
            .collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
        stream.read_exact(&mut body).ok()?;
        let mut params = Params::default();
        params.extend_from_form(target.split_once('?').unwrap_or_default().1.as_bytes()).unwrap();
        params.extend_from_form(&body).unwrap();
        Some(Self { method, target, params, headers })
    }
}

pub enum Reply {
    Whole {
        status: u16,
        headers: String,
        body: Vec<u8>,
    },
    /// Says nothing until the client gives up.
    Silence,
    HangUp,
    /// Announces a long body and sends a byte now and then.
    Drip,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self::Whole { status, headers: String::new(), body: body.into() }
    }

    pub fn config(content: &str) -> Self {
        Self::new(200, content).with("Content-MD5", Md5::of(content))
    }

    pub fn with(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        if let Self::Whole { headers, .. } = &mut self {
            *headers += &format!("{name}: {value}\r\n");
        }
        self
    }

    /// Returns whether the connection goes on.
    fn send(self, mut stream: &TcpStream) -> bool {
        match self {
            Self::Whole { status, headers, body } => {
                let length = body.len();
                let head =
                    format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {length}\r\n\r\n");
                return stream.write_all(&[head.as_bytes(), &body].concat()).is_ok();
            }
            Self::Silence => drop(stream.read(&mut [0])),
            Self::HangUp => {}
            Self::Drip => {
                let mut next: &[u8] = b"HTTP/1.1 200 X\r\nContent-Length: 100000\r\n\r\n";
                while stream.write_all(std::mem::replace(&mut next, b"x")).is_ok() {
                    std::thread::sleep(Duration::from_millis(20));
                }
            }
        }
        false
    }
}

pub struct Mock {
    acceptor: Acceptor,
    calls: Arc<Mutex<Vec<Arc<Call>>>>,
}

impl Mock {
    pub fn start(script: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Self {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let log = calls.clone();
        let acceptor = Acceptor::start(move |stream| {
            let mut reader = BufReader::new(&stream);
            while let Some(call) = Call::read(&mut reader).map(Arc::new) {
                log.lock().unwrap().push(call.clone());
                if !script(&call).send(&stream) {
                    return;
                }
            }
        });
        Self { acceptor, calls }
    }

    pub fn address(&self) -> SocketAddr {
        self.acceptor.address
    }

    pub fn calls(&self) -> Vec<Arc<Call>> {
        self.calls.lock().unwrap().clone()
    }

    pub fn count(&self, counts: impl Fn(&Call) -> bool) -> usize {
        self.calls().iter().filter(|call| counts(call)).count()
    }
}

/// Configs served in the plain protocol, as r-nacos does: no inline answers, and no No-Hangup.
#[derive(Clone, Default)]
pub struct PlainStore(Arc<(Mutex<HashMap<Key, String>>, Condvar)>);

impl PlainStore {
    pub fn set(&self, id: &str, content: &str) {
        self.0.0.lock().unwrap().insert(Key::named(id).unwrap(), content.into());
        self.0.1.notify_all();
    }

    pub fn answer(&self, call: &Call) -> Reply {
        let (configs, changed) = (self.0.0.lock().unwrap(), &self.0.1);
        if !call.is_poll() {
            let content = configs.get(&Key::named(call.data_id()).unwrap());
            return content
                .map_or(Reply::new(404, "config data not exist\n"), |c| Reply::config(c));
        }
        let watches = call.watches();
        let list = |configs: &HashMap<Key, String>| {
            listen::encode_changed(
                watches.iter().filter(|w| w.md5 != configs.get(&w.key()).map(Md5::of)),
            )
        };
        let hold = Duration::from_secs(60);
        let configs = changed.wait_timeout_while(configs, hold, |all| list(all).is_empty());
        Reply::new(200, list(&configs.unwrap().0))
    }
}
