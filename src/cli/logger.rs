//! The program's log, on standard error.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, SystemTime};

use crossbeam_channel::Sender;

use crate::output;

/// Lines that may wait for the log's reader.
const BACKLOG: usize = 1_000;
/// A reader that takes no line for this long has stalled.
const PATIENCE: Duration = Duration::from_millis(200);

enum Message {
    Line(Vec<u8>),
    /// Dropped once all before it is written.
    Flush(Sender<()>),
}

static QUEUE: OnceLock<Sender<Message>> = OnceLock::new();

/// A service logs what it does, with the time. Other commands only warn. `RUST_LOG` overrides.
pub fn start(is_service: bool) {
    let level = if is_service { "info" } else { "warn" };
    let mut logger =
        env_logger::Builder::from_env(env_logger::Env::default().default_filter_or(level));
    logger.format(move |line, record| {
        let text = output::inert(&record.args().to_string(), &[]);
        let level = record.level();
        if is_service {
            let time =
                humantime::format_rfc3339_millis(SystemTime::now().max(SystemTime::UNIX_EPOCH));
            writeln!(line, "{time} {level:5} {text}")
        } else if level == log::Level::Warn {
            writeln!(line, "warning: {text}")
        } else {
            writeln!(line, "{}: {text}", level.as_str().to_lowercase())
        }
    });
    if let Some(relay) = is_service.then(Relay::start).flatten() {
        logger.target(env_logger::Target::Pipe(Box::new(relay)));
    }
    logger.init();
}

/// Waits, but not for long, until all that was logged is written.
pub fn flush() {
    let (waiting, written) = crossbeam_channel::bounded(0);
    if QUEUE
        .get()
        .is_some_and(|queue| queue.send_timeout(Message::Flush(waiting), PATIENCE).is_ok())
    {
        let _ = written.recv_timeout(PATIENCE);
    }
}

/// Passes lines to a thread, so that a paused terminal or a full pipe cannot stop a service.
struct Relay {
    queue: Sender<Message>,
    lost: u64,
}

impl Relay {
    fn start() -> Option<Self> {
        let (queue, messages) = crossbeam_channel::bounded(BACKLOG);
        let write = |message| match message {
            Message::Line(line) => drop(io::stderr().write_all(&line)),
            Message::Flush(waiting) => drop(waiting),
        };
        thread::Builder::new()
            .name("log".into())
            .spawn(move || messages.iter().for_each(write))
            .ok()?;
        Some(Self { queue: QUEUE.get_or_init(|| queue).clone(), lost: 0 })
    }
}

impl Write for Relay {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let (notice, patience) = match self.lost {
            0 => (String::new(), PATIENCE),
            lost => (
                format!("{lost} lines are missing here: the log was not being read\n"),
                Duration::ZERO,
            ),
        };
        let sent =
            self.queue.send_timeout(Message::Line([notice.as_bytes(), line].concat()), patience);
        self.lost = if sent.is_ok() { 0 } else { self.lost + 1 };
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
