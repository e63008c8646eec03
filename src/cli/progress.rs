//! A line on the terminal that shows that long work goes on.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, Sender};

use crate::output::inert;

const TICK: Duration = Duration::from_millis(150);

/// Draws nothing unless stderr is a terminal, and wipes its line when dropped.
pub struct Progress {
    text: Arc<Mutex<String>>,
    painter: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    /// Shows `text`, or what `work` sets later, for as long as `work` runs.
    pub fn during<T>(text: &str, work: impl FnOnce(&Self) -> T) -> T {
        work(&Self::start(text))
    }

    fn start(text: &str) -> Self {
        let text = Arc::new(Mutex::new(text.to_owned()));
        let painter = io::stderr().is_terminal().then(|| {
            let (stop, stopped) = crossbeam_channel::bounded(1);
            let (text, start) = (text.clone(), Instant::now());
            let paint = move || {
                for mark in ['|', '/', '-', '\\'].into_iter().cycle() {
                    if stopped.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout) {
                        break;
                    }
                    let text = inert(&text.lock().unwrap_or_else(PoisonError::into_inner), &[]);
                    let seconds = start.elapsed().as_secs();
                    // The cursor goes back, so that a log line overwrites this one.
                    let _ = write!(io::stderr(), "{mark} {text:.68} ({seconds} s)\x1b[K\r");
                }
                let _ = write!(io::stderr(), "\x1b[K");
            };
            (stop, thread::spawn(paint))
        });
        Self { text, painter }
    }

    pub fn set(&self, text: String) {
        *self.text.lock().unwrap_or_else(PoisonError::into_inner) = text;
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, painter)) = self.painter.take() {
            drop(stop);
            let _ = painter.join();
        }
    }
}
