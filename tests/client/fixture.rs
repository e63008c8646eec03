use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use crossbeam_channel::Receiver;
use tinacos::Key;
use tinacos::client::{Builder, Client, Config, Event, IntoKey, Subscription};
use tinacos::server::Server;

use crate::support::{self, PATIENCE};

/// Long enough for something that must not happen to show itself.
pub const A_WHILE: Duration = Duration::from_millis(300);

/// A client that leaves the user's home folder alone, and is patient with a loaded machine.
pub fn builder(servers: impl ToString) -> Builder {
    Client::builder(servers).cache_dir("/dev/null").snapshots(false).timeout(PATIENCE)
}

pub fn client(servers: impl ToString) -> Client {
    builder(servers).build().unwrap()
}

pub fn with_cache(servers: impl ToString, cache: &Path) -> Builder {
    builder(servers).cache_dir(cache).snapshots(true)
}

/// The Java client's folder for a server's default namespace.
pub fn java_folder(cache: &Path, server: SocketAddr) -> PathBuf {
    cache.join(format!("nacos/config/fixed-{}_{}_nacos", server.ip(), server.port()))
}

/// Nothing listens here, and no other test can be given this port.
pub const DEAD: &str = "127.0.0.1:1";

/// Once it is dropped, no other test's server takes its address.
pub fn server_to_stop() -> Server {
    support::builder().listen(support::own_address()).start().unwrap()
}

pub fn key(id: &str) -> Key {
    Key::named(id).unwrap()
}

#[track_caller]
pub fn get(client: &Client, id: impl IntoKey) -> Config {
    client.get(id).unwrap().expect("the config exists")
}

pub fn write_file(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

pub fn content(event: Event) -> String {
    let Event::Changed { new, .. } = event else { panic!("{event:?}") };
    new.content().into()
}

pub struct Watcher {
    pub events: Receiver<Event>,
    pub subscription: Subscription,
}

impl Watcher {
    pub fn new(client: &Client, id: impl IntoKey) -> Self {
        let (events, subscription) = client.watch_channel(id).unwrap();
        Self { events, subscription }
    }

    /// Starts watching and waits for the server's word.
    #[track_caller]
    pub fn current(client: &Client, id: impl IntoKey) -> Self {
        let watcher = Self::new(client, id);
        assert!(watcher.subscription.wait_until_current(PATIENCE));
        watcher
    }

    #[track_caller]
    pub fn next(&self) -> Event {
        self.events.recv_timeout(PATIENCE).expect("an event")
    }

    #[track_caller]
    pub fn expect(&self, content: &str) -> Config {
        match self.next() {
            Event::Changed { new, .. } if new.content() == content => new,
            Event::Changed { new, .. } => panic!("{:.80}, not {content:.80}", new.content()),
            event => panic!("{event:?}, not {content:.80}"),
        }
    }

    #[track_caller]
    pub fn expect_nothing(&self) {
        let event = self.events.recv_timeout(A_WHILE);
        assert!(event.is_err(), "{event:?}");
    }
}

/// The most holds that a shard abandons while keys are added: two after each pause of 300 ms.
pub fn most_abandoned_holds(since: Instant) -> u64 {
    4 + 2 * since.elapsed().as_millis() as u64 / 300
}

/// Serves each connection on a thread of its own until it is dropped.
pub struct Acceptor {
    pub address: SocketAddr,
    stopped: Arc<AtomicBool>,
}

impl Acceptor {
    pub fn start(serve: impl Fn(TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let acceptor = Self { address: listener.local_addr().unwrap(), stopped: Arc::default() };
        let (stopped, serve) = (acceptor.stopped.clone(), Arc::new(serve));
        thread::spawn(move || {
            let streams = listener.incoming().take_while(|_| !stopped.load(Ordering::SeqCst));
            for stream in streams.flatten() {
                let serve = serve.clone();
                stream.set_nodelay(true).unwrap();
                thread::spawn(move || serve(stream));
            }
        });
        acceptor
    }
}

impl Drop for Acceptor {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

/// A child process that is killed when this is dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

const CHILD_ARGUMENT: &str = "TINACOS_TEST_CHILD";

/// The running test once more, in a process where [`child_argument`] gives `argument`.
pub fn this_test_as_child(argument: impl ToString) -> Command {
    let this = env::current_exe().unwrap().into_os_string();
    let mut words = env::var_os("TINACOS_TEST_RUNNER").into_iter().chain([this]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words).args([thread::current().name().unwrap(), "--exact", "--include-ignored"]);
    command.env(CHILD_ARGUMENT, argument.to_string()).stdin(Stdio::null());
    command
}

pub fn child_argument() -> Option<String> {
    env::var(CHILD_ARGUMENT).ok()
}

#[track_caller]
pub fn assert_passes(child: &mut Command) {
    let output = child.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("1 passed"), "{report}");
}

/// How many of this process's threads have a name that starts so.
///
/// A new thread has its parent's name until it runs, so a count has to be waited for.
pub fn threads_named(start: &str) -> usize {
    let tasks = fs::read_dir("/proc/self/task").unwrap().flatten();
    let names = tasks.filter_map(|task| fs::read_to_string(task.path().join("comm")).ok());
    names.filter(|name| name.starts_with(start)).count()
}
