//! A server that can be stopped and started, and a folder for clients and synced files.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use tempfile::TempDir;
use tinacos::Key;
use tinacos::client::Client;
use tinacos::server::Server;

use crate::support::{self, wait_until};

pub struct Site {
    server: Option<Server>,
    pub address: SocketAddr,
    folder: TempDir,
}

impl Site {
    pub fn new() -> Self {
        let mut site =
            Self { server: None, address: support::own_address(), folder: TempDir::new().unwrap() };
        site.start_server();
        site
    }

    /// No publish waits for a busy disk.
    pub fn in_memory() -> Self {
        let server = support::server();
        Self { address: server.address(), server: Some(server), folder: TempDir::new().unwrap() }
    }

    pub fn start_server(&mut self) {
        let builder = Server::builder().listen(self.address).data_dir(self.path("data"));
        self.address = self.server.insert(builder.start().unwrap()).address();
    }

    pub fn stop_server(&mut self) {
        self.server = None;
    }

    pub fn publish(&self, id: &str, content: &str) {
        self.server.as_ref().unwrap().publish(&Key::named(id).unwrap(), content).unwrap();
    }

    pub fn remove(&self, id: &str) {
        self.server.as_ref().unwrap().remove(&Key::named(id).unwrap()).unwrap();
    }

    pub fn client(&self) -> Client {
        Client::builder(self.address).cache_dir(self.path("cache")).build().unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The file's text, which is empty if there is no file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The name of a config's failover file, for [`Self::write`].
    pub fn failover(&self, id: &str) -> String {
        let (ip, port) = (self.address.ip(), self.address.port());
        format!("cache/nacos/config/fixed-{ip}_{port}_nacos/data/config-data/DEFAULT_GROUP/{id}")
    }

    #[track_caller]
    pub fn wait_for_file(&self, name: &str, content: &str) {
        wait_until(&format!("{name} holds {content:.80}"), || self.read(name) == content);
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the log says {text}"), || self.read("log").contains(text));
    }

    /// `tinacos sync`, working in the site's folder.
    pub fn sync_command(&self, args: &[&str]) -> Command {
        let mut command = support::program();
        command.current_dir(self.folder.path()).env("TINACOS_SERVER", self.address.to_string());
        command.env("TINACOS_CACHE_DIR", "cache").arg("sync").args(args);
        command
    }

    /// Runs `sync --once`, checks its exit status and returns its standard error.
    #[track_caller]
    pub fn sync_once(&self, args: &[&str], expected: i32) -> String {
        let Output { status, stderr, .. } = self.sync_command(args).arg("--once").output().unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        assert_eq!(status.code(), Some(expected), "{stderr}");
        stderr
    }

    /// Starts `sync`, with its standard error in the file `log`.
    pub fn sync(&self, args: &[&str]) -> Running {
        let log = File::create(self.path("log")).unwrap();
        Running(self.sync_command(args).stdout(Stdio::null()).stderr(log).spawn().unwrap())
    }
}

/// A child process, which is killed when this is dropped.
pub struct Running(pub Child);

impl Running {
    /// Sends SIGTERM, and tells whether the process then ended well.
    pub fn terminate(&mut self) -> bool {
        let script = format!("kill {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
        wait_until("the process exits", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().success()
    }

    /// A number from a file of the process in `/proc`.
    pub fn figure(&self, file: &str, name: &str) -> u64 {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.0.id())).unwrap();
        let line = text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        line.split_whitespace().next().unwrap().parse().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
