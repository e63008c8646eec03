//! Writers and watchers that run through a fault, and the promises that they check.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use tinacos::Md5;
use tinacos::client::{Client, Event, Subscription};

use super::cluster::{Node, client, try_publish};
use crate::support::{Http, PATIENCE, form, wait_until};

/// The load ends by itself after this long.
const LONGEST: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_millis(10);

/// Each node gets a writer. Its `n`th step creates `<writer>.<n>` and sets `<writer>` to `n`.
pub struct Load {
    stop: Arc<AtomicBool>,
    writers: Vec<Writer>,
    /// They watch every writer's counter, knowing all three addresses.
    watchers: Vec<(String, Receiver<Event>, Subscription)>,
    _clients: Vec<Client>,
}

struct Writer {
    /// The last step that was acknowledged.
    acknowledged: Arc<AtomicU64>,
    thread: JoinHandle<()>,
}

impl Load {
    pub fn start(nodes: &[Node; 3]) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let writers = nodes.iter().enumerate().map(|(number, node)| {
            let acknowledged = Arc::new(AtomicU64::new(0));
            let (node, stop, last) = (Http::clone(node), stop.clone(), acknowledged.clone());
            let thread = thread::spawn(move || write(&node, number, &stop, &last));
            Writer { acknowledged, thread }
        });
        let writers = writers.collect();
        let patient = || client(nodes).poll_timeout(Duration::from_secs(2)).build().unwrap();
        let clients: Vec<_> = (0..6).map(|_| patient()).collect();
        let watch = |client: &Client| {
            ["0", "1", "2"].map(|counter| {
                let (events, subscription) = client.watch_channel(counter).unwrap();
                (counter.to_owned(), events, subscription)
            })
        };
        let watchers = clients.iter().flat_map(watch).collect();
        let load = Self { stop, writers, watchers, _clients: clients };
        load.wait_for_writes(0..3);
        load
    }

    /// Waits until each of these nodes has acknowledged several more writes.
    #[track_caller]
    pub fn wait_for_writes(&self, nodes: impl IntoIterator<Item = usize>) {
        let last = |node: usize| self.writers[node].acknowledged.load(SeqCst);
        for (node, before) in nodes.into_iter().map(|node| (node, last(node))).collect::<Vec<_>>() {
            wait_until(&format!("node {node} takes writes"), || last(node) > before + 5);
        }
    }

    /// Every node has every acknowledged write, and every watcher went only forwards, to the end.
    pub fn finish(mut self, nodes: &[Node; 3]) {
        self.wait_for_writes(0..3);
        self.stop.store(true, SeqCst);
        for (number, writer) in std::mem::take(&mut self.writers).into_iter().enumerate() {
            writer.thread.join().unwrap();
            let last = writer.acknowledged.load(SeqCst);
            let steps = (1..=last).map(|n| (format!("{number}.{n}"), n.to_string()));
            let written: Vec<_> = steps.chain([(number.to_string(), last.to_string())]).collect();
            nodes.iter().for_each(|node| assert_has(node, &written));
            for (counter, events, _) in self.watchers.iter().filter(|w| w.0 == number.to_string()) {
                let mut seen = 0;
                while seen < last {
                    let Ok(Event::Changed { new, .. }) = events.recv_timeout(PATIENCE) else {
                        panic!("a watcher of {counter} stopped at {seen} of {last}");
                    };
                    let before = std::mem::replace(&mut seen, new.content().parse().unwrap());
                    assert!(before < seen, "a watcher of {counter} went from {before} to {seen}");
                }
            }
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
    }
}

/// Repeats each write until it is acknowledged, and stops only between steps.
fn write(node: &Http, number: usize, stop: &AtomicBool, acknowledged: &AtomicU64) {
    let started = Instant::now();
    for step in (1..).take_while(|_| !stop.load(SeqCst)) {
        for data_id in [format!("{number}.{step}"), number.to_string()] {
            loop {
                assert!(started.elapsed() < LONGEST, "the load ran too long");
                thread::sleep(PAUSE);
                match try_publish(node, &data_id, &step.to_string()) {
                    Ok(answer) if answer.status != 503 => break assert_eq!(answer.text(), "true"),
                    _ => {}
                }
            }
        }
        acknowledged.store(step, SeqCst);
    }
}

/// One poll compares all of these `(data id, content)` pairs.
#[track_caller]
pub fn assert_has(node: &Http, configs: &[(String, String)]) {
    let record = |(id, content): &(String, String)| {
        format!("{id}\x02DEFAULT_GROUP\x02{}\x01", Md5::of(content))
    };
    let body = form(&[("Listening-Configs", &configs.iter().map(record).collect::<String>())]);
    let node = node.with("Client-Version", "2.1.0");
    let answer = node.send("POST", "/v1/cs/configs/listener", body.as_bytes()).answer();
    assert_eq!(answer.changed(), [""; 0], "these differ on {}", node.address);
}
