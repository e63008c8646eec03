//! A database server of the test's own, on loopback and in a scratch folder.
//!
//! It is MariaDB, unless `TINACOS_TEST_MYSQLD` names the `mysqld` of a MySQL.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
use std::sync::{LazyLock, OnceLock};

use mysql::prelude::{FromRow, Queryable};
use mysql::{Conn, OptsBuilder};
use tempfile::TempDir;

use crate::support::{release, wait_until};

/// As a URL spells it.
pub const PASSWORD: &str = "s3cret%2F%40word";
const SET_UP: &str = "CREATE DATABASE tinacos; CREATE USER node IDENTIFIED BY 's3cret/@word';
    GRANT CREATE, SELECT, INSERT, UPDATE, DELETE ON tinacos.* TO node";

pub struct Database {
    pub address: SocketAddr,
    server: Child,
    folder: TempDir,
}

/// With the options that setting up and serving share.
fn command(mariadb_program: &str, data: &Path) -> Command {
    let program = std::env::var_os("TINACOS_TEST_MYSQLD").unwrap_or(mariadb_program.into());
    let mut command = Command::new(program);
    let path = std::env::var("PATH").unwrap_or_default();
    command.env("PATH", format!("{path}:/usr/sbin")).stdin(Stdio::null());
    command.arg("--no-defaults").arg(format!("--datadir={}", data.display()));
    if is_mysql() {
        command.arg("--mysqlx=OFF");
    } else {
        command.arg("--innodb-log-file-size=32M");
    }
    if tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0 {
        command.arg("--user=root");
    }
    command
}

fn is_mysql() -> bool {
    std::env::var_os("TINACOS_TEST_MYSQLD").is_some()
}

#[track_caller]
pub fn succeed(command: &mut Command) {
    let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// Making a data folder takes seconds, so each test copies this one.
fn template() -> &'static Path {
    static TEMPLATE: OnceLock<PathBuf> = OnceLock::new();
    TEMPLATE.get_or_init(|| {
        let data = Path::new(env!("CARGO_TARGET_TMPDIR")).join(if is_mysql() {
            "mysql"
        } else {
            "mariadb"
        });
        let _ = fs::remove_dir_all(&data);
        let options: &[&str] = if is_mysql() {
            &["--initialize-insecure"]
        } else {
            &["--skip-test-db", "--skip-name-resolve", "--auth-root-authentication-method=normal"]
        };
        // A database that starts deletes the temporary tables that it finds, even another's.
        let scratch = tempfile::tempdir().unwrap();
        succeed(command("mariadb-install-db", &data).args(options).env("TMPDIR", scratch.path()));
        data
    })
}

fn copy(from: &Path, to: &Path) {
    let _ = fs::remove_dir_all(to);
    succeed(Command::new("cp").arg("-R").args([from, to]));
}

fn spawn(folder: &Path, address: SocketAddr) -> Child {
    command("mariadbd", &folder.join("data"))
        .args(["--bind-address=127.0.0.1", &format!("--port={}", address.port())])
        .arg(format!("--socket={}", folder.join("socket").display()))
        .arg(format!("--tmpdir={}", folder.display()))
        .stderr(File::create(folder.join("log")).unwrap())
        .spawn()
        .unwrap()
}

impl Database {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        copy(template(), &folder.path().join("data"));
        let address = lasting_address();
        let mut database = Self { address, server: spawn(folder.path(), address), folder };
        database.wait_until_up().query_drop(SET_UP).unwrap();
        database
    }

    fn connect(&self) -> mysql::Result<Conn> {
        let socket = self.folder.path().join("socket");
        Conn::new(OptsBuilder::new().user(Some("root")).socket(socket.to_str()))
    }

    fn wait_until_up(&mut self) -> Conn {
        wait_until("the database is up", || {
            let log = || fs::read_to_string(self.folder.path().join("log")).unwrap();
            assert!(self.server.try_wait().unwrap().is_none(), "{}", log());
            self.connect().is_ok()
        });
        self.connect().unwrap()
    }

    pub fn url(&self) -> String {
        url(self.address)
    }

    /// As root, in the nodes' database.
    pub fn query<T: FromRow>(&self, sql: &str) -> Vec<T> {
        let mut connection = self.connect().unwrap();
        connection.select_db("tinacos").unwrap();
        connection.query(sql).unwrap()
    }

    pub fn execute(&self, sql: &str) {
        self.query::<mysql::Row>(sql);
    }

    /// Does what a long import does, until the connection is dropped.
    pub fn hold_write_lock(&self) -> Conn {
        let mut connection = self.connect().unwrap();
        connection.query_drop("BEGIN; SELECT * FROM tinacos.meta FOR UPDATE").unwrap();
        connection
    }

    pub fn revision(&self) -> u64 {
        self.query("SELECT revision FROM meta")[0]
    }

    pub fn kill(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }

    /// After [`kill`](Self::kill).
    pub fn start_again(&mut self) {
        self.server = spawn(self.folder.path(), self.address);
        self.wait_until_up();
    }

    pub fn back_up(&mut self) {
        self.copy_while_down("data", "backup");
    }

    pub fn restore(&mut self) {
        self.copy_while_down("backup", "data");
    }

    fn copy_while_down(&mut self, from: &str, to: &str) {
        self.kill();
        copy(&self.folder.path().join(from), &self.folder.path().join(to));
        self.start_again();
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn url(address: SocketAddr) -> String {
    format!("mysql://node:{PASSWORD}@{address}/tinacos")
}

/// A free port below those that the system hands out, so that it stays free over a restart.
pub fn lasting_address() -> SocketAddr {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(10_000..30_000).into());
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, SeqCst));
    release(ports.find_map(|port| TcpListener::bind(("127.0.0.1", port)).ok()).unwrap())
}
