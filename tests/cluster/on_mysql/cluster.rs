//! Three node processes on one database.

use std::io;
use std::net::SocketAddr;
use std::ops::Deref;
use std::process::Command;
use std::thread;

use tempfile::TempDir;
use tinacos::client::{self, Client};

use super::database::{self, Database, lasting_address};
use super::relay::Relay;
use crate::support::{ADMIN_PASSWORD, Answer, Http, Pending, Process, form, wait_until};

pub struct Node {
    pub process: Process,
    pub relay: Relay,
    pub folder: TempDir,
    http: Http,
    command: Command,
}

impl Node {
    /// `prepare` can change the command, which by itself reaches the database through the relay.
    pub fn start(database: SocketAddr, prepare: impl Fn(&mut Command)) -> Self {
        let (folder, relay) = (tempfile::tempdir().unwrap(), Relay::to(database));
        let mut command = Process::command(folder.path(), &[]);
        command
            .env("TINACOS_LISTEN", lasting_address().to_string())
            .env("TINACOS_DATABASE", database::url(relay.address))
            .env("TINACOS_ADMIN_PASSWORD", ADMIN_PASSWORD);
        prepare(&mut command);
        let process = Process::start(&mut command);
        Self { http: process.http(), process, relay, folder, command }
    }

    pub fn kill(&mut self) {
        self.process.child.kill().unwrap();
        self.process.child.wait().unwrap();
    }

    pub fn start_again(&mut self) {
        self.process = Process::start(&mut self.command);
    }

    pub fn health(&self) -> String {
        self.get("/v1/cs/health", &[]).text()
    }

    #[track_caller]
    pub fn wait_until_cut_off(&self) {
        wait_until("the node misses the database", || self.health().starts_with("DOWN"));
    }

    #[track_caller]
    pub fn wait_until_healthy(&self) {
        wait_until("the node is healthy", || self.health() == "UP");
    }

    /// Returns once the node has read all changes, and after that their content.
    pub fn settle(&self) {
        wait_until("the node reads the database", || self.status()["problem"].is_null());
        self.status();
    }

    pub fn reloads(&self) -> usize {
        self.process.log().matches("read the whole database again").count()
    }
}

impl Deref for Node {
    type Target = Http;

    fn deref(&self) -> &Http {
        &self.http
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = self.process.log();
            let lines = log.lines().filter(|line| !line.contains(", revision ")).take(40);
            eprintln!("{}\n", lines.collect::<Vec<_>>().join("\n"));
        }
    }
}

/// Starts all three at the same moment.
pub fn start_nodes(database: &Database, prepare: impl Fn(&mut Command) + Sync) -> [Node; 3] {
    let (address, prepare) = (database.address, &prepare);
    thread::scope(|scope| {
        let starting = [(); 3].map(|()| scope.spawn(move || Node::start(address, prepare)));
        starting.map(|node| node.join().unwrap())
    })
}

/// Nodes that know each other.
pub fn cluster(flags: &[&str]) -> (Database, [Node; 3]) {
    let database = Database::start();
    let nodes = start_nodes(&database, |command| {
        command.args(flags);
    });
    for node in &nodes {
        wait_for_members(
            &if flags.contains(&"--auth=on") { admin(node) } else { node.http.clone() },
            3,
        );
    }
    (database, nodes)
}

/// Nodes whose calls to each other are all lost.
pub fn deaf_cluster(flags: &[&str]) -> (Database, [Node; 3]) {
    let database = Database::start();
    let nodes = start_nodes(&database, |command| {
        command.args(flags).arg(format!("--advertise={}", lasting_address()));
    });
    nodes.iter().for_each(|node| wait_for_members(node, 3));
    (database, nodes)
}

pub fn admin(node: &Http) -> Http {
    node.login("admin", ADMIN_PASSWORD)
}

#[track_caller]
pub fn wait_for_members(node: &Http, count: usize) {
    wait_until(&format!("{count} nodes are up"), || {
        node.get("/v1/core/cluster/simple/nodes", &[]).json()["data"].as_array().unwrap().len()
            == count
    });
}

pub fn client<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> client::Builder {
    let addresses: Vec<_> = nodes.into_iter().map(|node| node.address.to_string()).collect();
    Client::builder(addresses.join(",")).snapshots(false)
}

pub fn send_publish(node: &Http, data_id: &str, content: &str) -> io::Result<Pending> {
    let params = form(&[("dataId", data_id), ("group", "DEFAULT_GROUP"), ("content", content)]);
    node.try_send("POST", "/v1/cs/configs", params.as_bytes())
}

pub fn try_publish(node: &Http, data_id: &str, content: &str) -> io::Result<Answer> {
    send_publish(node, data_id, content)?.try_answer()
}

#[track_caller]
pub fn remove(node: &Http, data_id: &str) {
    let answer = node.call("DELETE", "/v1/cs/configs?group=DEFAULT_GROUP", &[("dataId", data_id)]);
    assert_eq!(answer.text(), "true");
}
