//! The real program in a scratch folder, pointed at a server of its own.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;
use tinacos::server::{Builder, Server};

use crate::support::{self, Http};

pub struct Cli {
    /// Tests take it away to play an outage.
    pub server: Option<Server>,
    pub http: Http,
    pub env: Vec<(&'static str, String)>,
    folder: TempDir,
}

impl Cli {
    pub fn new() -> Self {
        Self::of(support::builder())
    }

    /// With access control, and logged in as the admin.
    pub fn guarded() -> Self {
        let mut cli = Self::of(support::builder().auth(true));
        cli.log_in("admin", support::ADMIN_PASSWORD);
        cli
    }

    fn of(builder: Builder) -> Self {
        let server = builder.listen(support::own_address()).start().unwrap();
        let (http, folder) = (Http::new(server.address()), tempfile::tempdir().unwrap());
        Self { server: Some(server), http, env: Vec::new(), folder }
    }

    pub fn log_in(&mut self, user: &str, password: &str) {
        self.env.extend([("TINACOS_USER", user.into()), ("TINACOS_PASSWORD", password.into())]);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = support::program();
        command.args(line.split(' ')).current_dir(self.folder.path());
        command.env("TINACOS_SERVER", self.http.address.to_string()).env("USER", "alice");
        command.env("HOME", self.folder.path()).env("TMPDIR", self.folder.path());
        command.envs(self.env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        self.feed(line, "")
    }

    pub fn feed(&self, line: &str, stdin: impl AsRef<[u8]>) -> Ran {
        Ran::of(&mut self.command(line), stdin.as_ref())
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.run(line).ok()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }
}

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command, stdin: &[u8]) -> Self {
        let mut child = command.spawn().unwrap();
        // The program may refuse before it has read everything.
        let _ = child.stdin.take().unwrap().write_all(stdin);
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "{self:?}");
        self.stdout
    }

    /// Checks the exit status, and that stderr has all of `words`.
    #[track_caller]
    pub fn says(self, status: i32, words: &[&str]) -> Self {
        assert_eq!(self.status, Some(status), "{self:?}");
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{words:?} in {self:?}");
        self
    }
}

/// One field of each object in a JSON array.
pub fn column(array: &Value, field: &str) -> Vec<Value> {
    array.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}
