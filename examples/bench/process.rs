//! The programs under test.

use std::ffi::OsString;
use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use tempfile::TempDir;

use crate::Result;
use crate::load::{Connection, config_path, get_request, publish_request};

pub const PASSWORD: &str = "only for the benchmark";

/// A child that is killed when this is dropped.
pub struct Process(pub Child);

impl Process {
    /// A line of `/proc/<pid>/status`, such as `VmRSS`, in millions of bytes.
    pub fn megabytes(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let line =
            status.lines().find(|line| line.starts_with(field)).ok_or("the process has ended")?;
        Ok(line.split_whitespace().nth(1).unwrap_or_default().parse::<f64>()? * 1024.0 / 1e6)
    }

    /// User and system time together. Linux counts them in hundredths of a second.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0.id()))?;
        let times = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
        Ok(times.map(str::parse::<f64>).sum::<std::result::Result<f64, _>>()? / 100.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Tinacos,
    RNacos,
}

impl Kind {
    pub fn program(self) -> Option<OsString> {
        match self {
            Self::Tinacos => {
                std::env::var_os("BENCH_TINACOS").or(Some("target/release/tinacos".into()))
            }
            Self::RNacos => std::env::var_os("BENCH_RNACOS"),
        }
    }

    pub fn command(self) -> Result<Command> {
        Ok(Command::new(self.program().ok_or("BENCH_RNACOS is not set")?))
    }
}

pub struct Server {
    pub process: Process,
    pub address: SocketAddr,
    command: Command,
    pub folder: TempDir,
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}

impl Server {
    /// On an empty folder. Now and then r-nacos starts in a state in which it acknowledges writes
    /// and drops them, so it gets further tries.
    pub fn start(kind: Kind) -> Result<Self> {
        let attempt = || {
            let server = Self::spawn(kind, kind.command()?, &[])?;
            server.wait_for(&publish_request("ready", "yes"))?;
            server.wait_for(&get_request(&config_path("ready")))?;
            Ok(server)
        };
        match kind {
            Kind::Tinacos => attempt(),
            Kind::RNacos => (0..5).fold(attempt(), |server, _| server.or_else(|_| attempt())),
        }
    }

    /// Does not wait for it.
    pub fn spawn(kind: Kind, mut command: Command, flags: &[&str]) -> Result<Self> {
        let (folder, address) = (tempfile::tempdir()?, free_address()?);
        let data = folder.path().join("data");
        match kind {
            Kind::Tinacos => command
                .args(["serve", "--listen", &address.to_string()])
                .args(flags)
                .env("TINACOS_ADMIN_PASSWORD", PASSWORD)
                .env("TINACOS_DATA", data),
            Kind::RNacos => command
                .envs([("RNACOS_SDK_HOST", "127.0.0.1"), ("RNACOS_HTTP_CONSOLE_PORT", "0")])
                .env("RNACOS_HTTP_PORT", address.port().to_string())
                .env("RNACOS_GRPC_PORT", free_address()?.port().to_string())
                .env("RNACOS_DATA_DIR", data),
        };
        command.env("RUST_LOG", "error").stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { process: Process(command.spawn()?), address, command, folder })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Repeats `request` until it is answered with 200.
    pub fn wait_for(&self, request: &[u8]) -> Result {
        let started = Instant::now();
        loop {
            match Connection::open(self.address).and_then(|mut connection| connection.call(request))
            {
                Err(_) if started.elapsed() < Duration::from_secs(15) => {
                    thread::sleep(Duration::from_micros(500))
                }
                result => return result.map(drop),
            }
        }
    }

    /// Kills it, and returns the milliseconds from the new start until `requests` are answered.
    pub fn restart(&mut self, requests: &[Vec<u8>]) -> Result<f64> {
        self.process.0.kill()?;
        self.process.0.wait()?;
        crate::load::millis(|| {
            self.process = Process(self.command.spawn()?);
            requests.iter().try_for_each(|request| self.wait_for(request))
        })
    }
}
