//! Requests, by a bare socket and by wrk, so that no client's cost hides a server's.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use tinacos::Md5;
use tinacos::protocol::listen::decode_changed;

use crate::table::median;
use crate::{Result, require};

const WRK_SECONDS: u32 = 4;
pub const ACKNOWLEDGED: &str = "true";

pub fn millis<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let started = Instant::now();
    work()?;
    Ok(started.elapsed().as_secs_f64() * 1e3)
}

pub fn median_of(times: usize, sample: impl FnMut(usize) -> Result<f64>) -> Result<f64> {
    (0..times).map(sample).collect::<Result<_>>().map(median)
}

/// Lines of properties, different for each seed.
pub fn content(bytes: usize, seed: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    let mut text = format!("v={seed}\n");
    while text.len() < bytes {
        text += &format!("service.pool{}.url=jdbc:db{:x}\n", random.u32(..), random.u64(..));
    }
    text.truncate(bytes);
    text
}

pub fn name(number: usize) -> String {
    format!("app-{number}.properties")
}

pub fn config_path(data_id: &str) -> String {
    format!("/nacos/v1/cs/configs?dataId={data_id}&group=G")
}

pub fn get_request(target: &str) -> Vec<u8> {
    format!("GET {target} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n").into()
}

pub fn post_request(path: &str, headers: &str, body: &str) -> Vec<u8> {
    let head = format!("POST /nacos{path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{headers}");
    let form = "Content-Type: application/x-www-form-urlencoded";
    format!("{head}{form}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).into()
}

pub fn publish_request(data_id: &str, content: &str) -> Vec<u8> {
    publish_with("", data_id, content)
}

fn publish_with(proof: &str, data_id: &str, content: &str) -> Vec<u8> {
    let body = format!("dataId={data_id}&group=G{proof}&content={}", urlencoding::encode(content));
    post_request("/v1/cs/configs", "", &body)
}

/// A long poll by a client that has these contents.
pub fn poll_request(held: impl IntoIterator<Item = (String, String)>) -> Vec<u8> {
    let records =
        held.into_iter().map(|(id, content)| format!("{id}%02G%02{}%01", Md5::of(content)));
    let body = format!("Listening-Configs={}", records.collect::<String>());
    post_request("/v1/cs/configs/listener", "Long-Pulling-Timeout: 30000\r\n", &body)
}

pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(Duration::from_secs(10)))?;
        Ok(Self(BufReader::with_capacity(1024, stream)))
    }

    pub fn send(&mut self, request: &[u8]) -> Result {
        Ok(self.0.get_mut().write_all(request)?)
    }

    /// The body of a 200 that has one.
    pub fn receive(&mut self) -> Result<Vec<u8>> {
        let mut head = String::new();
        while self.0.read_line(&mut head)? > 2 {}
        let head = head.to_ascii_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length:"));
        let mut body = vec![0; length.unwrap_or("0").trim().parse()?];
        self.0.read_exact(&mut body)?;
        if !head.starts_with("http/1.1 200") || body.is_empty() {
            return Err(
                format!("unexpected answer: {head}{}", String::from_utf8_lossy(&body)).into()
            );
        }
        Ok(body)
    }

    pub fn call(&mut self, request: &[u8]) -> Result<Vec<u8>> {
        self.send(request)?;
        self.receive()
    }

    pub fn expect(&mut self, body: &str) -> Result {
        require(self.receive()? == body.as_bytes(), format!("the answer is not {body:.20}"))
    }

    /// The server must have neither answered nor hung up.
    pub fn require_silence(&mut self) -> Result {
        self.0.get_ref().set_nonblocking(true)?;
        match self.0.fill_buf() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                Ok(self.0.get_ref().set_nonblocking(false)?)
            }
            early => {
                Err(format!("a poll ended early: {:?}", String::from_utf8_lossy(early?)).into())
            }
        }
    }
}

/// Publishes the configs numbered below `count`.
pub fn fill(address: SocketAddr, count: usize, bytes: usize) -> Result {
    const WRITERS: usize = 32;
    let write = |first| -> Result {
        let mut connection = Connection::open(address)?;
        let mut requests =
            (first..count).step_by(WRITERS).map(|n| publish_request(&name(n), &content(bytes, n)));
        requests.try_for_each(|request| {
            connection.send(&request)?;
            connection.expect(ACKNOWLEDGED)
        })
    };
    thread::scope(|scope| {
        let writers: Vec<_> = (0..WRITERS).map(|first| scope.spawn(move || write(first))).collect();
        writers.into_iter().try_for_each(|writer| writer.join().map_err(|_| "a writer panicked")?)
    })
}

/// Gets the configs numbered below `count`. Each must be a version that was published to it.
pub fn require_stored(address: SocketAddr, count: usize, bytes: usize) -> Result {
    let mut connection = Connection::open(address)?;
    (0..count).try_for_each(|key| {
        let stored = connection.call(&get_request(&config_path(&name(key))))?;
        let is_known =
            [key, key + count].iter().any(|&seed| stored == content(bytes, seed).as_bytes());
        require(is_known, format!("{} has other content", name(key)))
    })
}

/// The answer to a poll must name this key and no other.
pub fn require_changed(answer: &[u8], key: usize) -> Result {
    let is_named = matches!(&*decode_changed(answer)?, [only] if only.data_id() == name(key));
    require(is_named, format!("a poll was answered with {}", String::from_utf8_lossy(answer)))
}

pub struct Rate {
    pub requests: f64,
    pub per_second: f64,
}

/// Sends `requests` in turn for a few seconds. Any failure spoils the measure.
///
/// Looking into each answer would slow wrk down, so it only counts their bytes, of which each must
/// have `answer_bytes` or more. Callers check the content afterwards.
pub fn wrk(
    url: &str,
    connections: usize,
    requests: &[Vec<u8>],
    answer_bytes: usize,
) -> Result<Rate> {
    let folder = tempfile::tempdir()?;
    let (list, script) = (folder.path().join("requests"), folder.path().join("script.lua"));
    std::fs::write(&list, requests.join(&0))?;
    let mut lua = format!(
        "local all, turn = {{}}, 0
         for one in io.open({list:?}):read('*a'):gmatch('%Z+') do all[#all + 1] = one end
         done = function(run)
           local failed = 0
           for _, count in pairs(run.errors) do failed = failed + count end
           if failed == 0 and run.requests > 0 and run.bytes >= run.requests * {answer_bytes} then
             print('Passed: ' .. run.requests .. ' ' .. run.duration)
           end
         end\n"
    );
    // wrk is quicker with a request that never changes.
    lua += match requests.len() {
        1 => "wrk.format = function() return all[1] end",
        _ => "request = function() turn = turn % #all + 1; return all[turn] end",
    };
    std::fs::write(&script, lua)?;
    let flags = [format!("-c{connections}"), format!("-d{WRK_SECONDS}s")];
    let output = Command::new("wrk")
        .args(flags)
        .args(["-t1", "--timeout=10s", "-s"])
        .arg(script)
        .arg(url)
        .output();
    let report =
        String::from_utf8(output.map_err(|error| format!("cannot run wrk: {error}"))?.stdout)?;
    let totals = report.split_once("Passed: ").and_then(|(_, rest)| rest.trim().split_once(' '));
    let (requests, micros) = totals.ok_or_else(|| format!("wrk saw failures:\n{report}"))?;
    let requests = requests.parse()?;
    Ok(Rate { requests, per_second: requests * 1e6 / micros.parse::<f64>()? })
}

/// Two versions for each key, so that every publish is a change. `proof` is further parameters.
pub fn publishes(keys: usize, bytes: usize, proof: &str) -> Vec<Vec<u8>> {
    let publish = |turn| publish_with(proof, &name(turn % keys), &content(bytes, turn));
    (0..2 * keys).map(publish).collect()
}
