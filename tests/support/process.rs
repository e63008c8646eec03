//! The real program.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use super::{Http, wait_until};

/// The program, free of the user's own settings. `TINACOS_TEST_RUNNER` names an emulator for it.
pub fn program() -> Command {
    let mut words = std::env::var_os("TINACOS_TEST_RUNNER")
        .into_iter()
        .chain([env!("CARGO_BIN_EXE_tinacos").into()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words).env_remove("RUST_LOG");
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("TINACOS_"))
    {
        command.env_remove(name);
    }
    command
}

/// A server in a child process, which is killed when this is dropped.
pub struct Process {
    pub child: Child,
    pub address: SocketAddr,
    log: Arc<Mutex<String>>,
}

impl Process {
    /// Listens on a free port unless `flags` say otherwise.
    pub fn serve(data: &Path, flags: &[&str]) -> Self {
        Self::start(&mut Self::command(data, flags))
    }

    pub fn command(data: &Path, flags: &[&str]) -> Command {
        let mut command = program();
        command
            .env("TINACOS_LISTEN", "127.0.0.1:0")
            .arg("serve")
            .arg("--data")
            .arg(data)
            .args(flags);
        command
    }

    /// Runs a command that serves, and waits for its address.
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let (log, stderr) = (Arc::new(Mutex::new(String::new())), child.stderr.take().unwrap());
        let (found, address) = crossbeam_channel::unbounded();
        let written = log.clone();
        std::thread::spawn(move || {
            for line in BufReader::new(stderr).lines().map_while(Result::ok) {
                *written.lock().unwrap() += &format!("{line}\n");
                if let Some(url) = line.strip_prefix("Listening on ") {
                    let _ = found.send(url.split('/').nth(2).unwrap().parse().unwrap());
                }
            }
        });
        let mut process = Self { child, address: ([127, 0, 0, 1], 0).into(), log };
        let address = address.recv_timeout(super::PATIENCE);
        process.address =
            address.unwrap_or_else(|_| panic!("no server started:\n{}", process.log()));
        process
    }

    pub fn http(&self) -> Http {
        Http::new(self.address)
    }

    /// Its standard error so far.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Sends a signal such as `TERM`.
    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    /// Sends SIGSTOP and waits until it has reached every thread.
    pub fn freeze(&self) {
        self.signal("STOP");
        wait_until("the server is frozen", || {
            self.thread_states().iter().all(|state| state.contains("State:\tT"))
        });
    }

    /// The status file of each of its threads.
    pub fn thread_states(&self) -> Vec<String> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap().flatten();
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("status"))).collect()
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn stop(&mut self) -> ExitStatus {
        self.signal("TERM");
        wait_until("the server exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
