//! Our client beside others, each as a process of its own against a tinacos server.
//!
//! Each is given an address, a number of keys and a folder. It watches those keys, prints the
//! milliseconds that it took to have them all and their bytes, and then, from its callback, the first
//! line of each new content.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use crate::load::{self, ACKNOWLEDGED, Connection, content, name, publish_request};
use crate::process::{Kind, Process, Server};
use crate::servers::filled;
use crate::table::Better::Lower;
use crate::table::{Measure, compare};
use crate::{Result, require};

const PATIENCE: Duration = Duration::from_secs(60);
const ROUND_TRIP: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
enum Library {
    Ours,
    Rust,
    Python,
}

const fn measure(
    name: &'static str,
    target: Option<f64>,
    take: fn(Library) -> Result<f64>,
) -> Measure<Library> {
    Measure { name, better: Lower, target, take }
}

const COMPARED: [Measure<Library>; 2] = [
    measure("Publish to callback, ms", Some(2.0), |library| callback(library, Duration::ZERO)),
    measure("Cold start with 3,000 keys of 1 KB, ms", Some(2.0), |library| {
        cold_start(library, Duration::ZERO)
    }),
];

/// At a round trip for each key, the others would take minutes.
const ALONE: [Measure<Library>; 3] = [
    measure("Resident with 10,000 watched keys of 100 B, MB", None, resident),
    measure("Publish to callback over a 50 ms round trip, ms", None, |library| {
        callback(library, ROUND_TRIP)
    }),
    measure("Cold start with 3,000 keys over it, ms", None, |library| {
        cold_start(library, ROUND_TRIP)
    }),
];

pub fn run(only: &str) -> Result {
    let mut subjects = vec![
        ("tinacos", Library::Ours),
        ("nacos_rust_client", Library::Rust),
        ("Python SDK", Library::Python),
    ];
    subjects.retain(|&(_, library)| library == Library::Ours || library.command().is_some());
    compare(&subjects, &COMPARED, only)?;
    compare(&subjects[..1], &ALONE, only)
}

impl Library {
    fn command(self) -> Option<Command> {
        let built = |name| Some(Path::new(&std::env::var_os("BENCH_WATCHERS")?).join(name));
        let (program, argument) = match self {
            Self::Ours => (built("watch-tinacos")?, None),
            Self::Rust => (built("watch-nacos-rust-client")?, None),
            Self::Python => {
                (std::env::var_os("BENCH_PYTHON")?.into(), Some("examples/bench/peers/watch.py"))
            }
        };
        let mut command = Command::new(program);
        command.args(argument);
        Some(command)
    }
}

struct Watcher {
    process: Process,
    /// Each with the time at which it came.
    lines: Receiver<(Instant, String)>,
    start_millis: f64,
    /// Dropped after the process, which writes in its folder.
    server: Server,
}

impl Watcher {
    /// On a new server that has `keys` configs of `bytes` each.
    fn start(library: Library, keys: usize, bytes: usize, round_trip: Duration) -> Result<Self> {
        let server = filled(Kind::Tinacos, keys, bytes)?;
        let address = if round_trip.is_zero() {
            server.address
        } else {
            slow_link(server.address, round_trip / 2)?
        };
        let mut command = library.command().ok_or("BENCH_WATCHERS is not set")?;
        command
            .args([address.to_string(), keys.to_string()])
            .arg(server.folder.path().join("client"));
        let mut process = Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        let output = BufReader::new(process.0.stdout.take().ok_or("no pipe")?);
        let (sender, lines) = crossbeam_channel::unbounded();
        thread::spawn(move || {
            output
                .lines()
                .map_while(|line| line.ok())
                .try_for_each(|line| sender.send((Instant::now(), line)))
        });
        let report = lines.recv_timeout(PATIENCE)?.1;
        let millis = report.strip_suffix(&format!(" {}", keys * bytes));
        let start_millis =
            millis.ok_or_else(|| format!("content is missing: {report}"))?.parse()?;
        Ok(Self { process, lines, start_millis, server })
    }
}

impl Drop for Watcher {
    /// Closing its input lets it end its own children.
    fn drop(&mut self) {
        let _ = self.process.0.wait();
    }
}

fn cold_start(library: Library, round_trip: Duration) -> Result<f64> {
    Ok(Watcher::start(library, 3_000, 1_000, round_trip)?.start_millis)
}

fn resident(library: Library) -> Result<f64> {
    let watcher = Watcher::start(library, 10_000, 100, Duration::ZERO)?;
    sleep(Duration::from_secs(5));
    watcher.process.megabytes("VmRSS")
}

fn callback(library: Library, round_trip: Duration) -> Result<f64> {
    let watcher = Watcher::start(library, 1, 1_000, round_trip)?;
    // Changes are rare, so each finds the poll long held and the last snapshot written. The Python
    // SDK sleeps a second before each poll.
    let (samples, pause) = if library == Library::Python { (9, 1_300) } else { (21, 500) };
    load::median_of(samples, |version| {
        sleep(Duration::from_millis(pause) + 3 * round_trip);
        let mut publisher = Connection::open(watcher.server.address)?;
        let content = content(1_000, version + 1);
        let request = publish_request(&name(0), &content);
        sleep(Duration::from_millis(5));
        let sent = Instant::now();
        publisher.send(&request)?;
        let (called, line) = watcher.lines.recv_timeout(PATIENCE)?;
        require(content.lines().next() == Some(&line), format!("the callback had {line}"))?;
        publisher.expect(ACKNOWLEDGED)?;
        Ok((called - sent).as_secs_f64() * 1e3)
    })
}

/// A proxy that delays each direction, and a new connection by its handshake.
fn slow_link(server: SocketAddr, delay: Duration) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let relay = move |near: TcpStream| -> Result {
        sleep(2 * delay);
        let far = TcpStream::connect(server)?;
        delayed(near.try_clone()?, far.try_clone()?, delay)?;
        delayed(far, near, delay)
    };
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|near| drop(thread::spawn(move || relay(near))))
    });
    Ok(address)
}

fn delayed(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> Result {
    to.set_nodelay(true)?;
    let (sender, on_the_way) = crossbeam_channel::unbounded();
    thread::spawn(move || {
        let mut buffer = [0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && sender.send((Instant::now() + delay, buffer[..length].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        for (due, bytes) in on_the_way {
            sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)?;
        }
        to.shutdown(std::net::Shutdown::Write)
    });
    Ok(())
}
