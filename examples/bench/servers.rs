//! tinacos beside r-nacos. Each sample is taken on a new server.

use std::io::Write;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use crate::load::{
    self, ACKNOWLEDGED, Connection, Rate, content, name, poll_request, publish_request,
};
use crate::process::{Kind, Server};
use crate::table::Better::{Higher, Lower};
use crate::table::{Better, Measure, compare, figure};
use crate::{Result, require};

const LISTENERS: usize = 5_000;

const fn measure(
    name: &'static str,
    better: Better,
    target: Option<f64>,
    take: fn(Kind) -> Result<f64>,
) -> Measure<Kind> {
    Measure { name, better, target, take }
}

const MEASURES: [Measure<Kind>; 13] = [
    measure("Durable publishes/s (1 KB, 5,000 keys)", Higher, Some(2.0), publishes),
    measure("Gets per second of server CPU (5 KB)", Higher, Some(2.0), gets_per_cpu),
    measure("Gets/s (5 KB)", Higher, None, |kind| Ok(gets(kind, 1, 5_000)?.0.per_second)),
    measure("Gets/s (200 B)", Higher, Some(1.25), |kind| Ok(gets(kind, 1, 200)?.0.per_second)),
    measure("Gets/s (5 KB, 10,000 keys in turn)", Higher, None, |kind| {
        Ok(gets(kind, 10_000, 5_000)?.0.per_second)
    }),
    measure("Polls/s with 3,000 keys each", Higher, Some(5.0), large_polls),
    measure("Publish to one listener's answer, ms", Lower, Some(1.5), one_listener),
    measure("Publish to the last of 5,000 listeners, ms", Lower, Some(1.25), many_listeners),
    measure("Resident when idle, MB", Lower, Some(4.0), |kind| resident(&Server::start(kind)?, 3)),
    measure("Resident with 10,000 configs of 1 KB, MB", Lower, Some(4.0), resident_with_configs),
    measure("Resident with 5,000 held keep-alive polls, MB", Lower, Some(2.0), resident_with_holds),
    measure("Restart to the first gets (10 of 10,000 configs), ms", Lower, Some(20.0), restart),
    measure("Stripped program, MB", Lower, None, program_size),
];

pub fn run(only: &str) -> Result {
    let mut subjects = vec![("tinacos", Kind::Tinacos), ("r-nacos", Kind::RNacos)];
    subjects.retain(|(_, kind)| kind.program().is_some());
    compare(&subjects, &MEASURES, only)?;
    println!("\nOne append of 4 KB with its sync takes {} ms on this disk.", figure(disk_sync()?));
    Ok(())
}

/// What no durable write can beat.
fn disk_sync() -> Result<f64> {
    let mut file = tempfile::tempfile()?;
    load::median_of(101, |_| {
        sleep(Duration::from_millis(5));
        load::millis(|| Ok(file.write_all(&[1; 4096]).and_then(|()| file.sync_data())?))
    })
}

pub fn filled(kind: Kind, configs: usize, bytes: usize) -> Result<Server> {
    let server = Server::start(kind)?;
    load::fill(server.address, configs, bytes)?;
    Ok(server)
}

fn publishes(kind: Kind) -> Result<f64> {
    let server = Server::start(kind)?;
    let rate = load::wrk(&server.url(), 64, &load::publishes(5_000, 1_000, ""), 0)?;
    load::require_stored(server.address, 5_000, 1_000)?;
    Ok(rate.per_second)
}

/// The rate, and the server's CPU seconds.
fn gets(kind: Kind, keys: usize, bytes: usize) -> Result<(Rate, f64)> {
    let server = filled(kind, keys, bytes)?;
    let requests: Vec<_> =
        (0..keys).map(|key| load::get_request(&load::config_path(&name(key)))).collect();
    let before = server.process.cpu_seconds()?;
    let rate = load::wrk(&server.url(), 64, &requests, bytes)?;
    let cpu = server.process.cpu_seconds()? - before;
    load::require_stored(server.address, keys, bytes)?;
    Ok((rate, cpu))
}

fn gets_per_cpu(kind: Kind) -> Result<f64> {
    gets(kind, 1, 5_000).map(|(rate, cpu)| rate.requests / cpu)
}

/// One key is stale, since r-nacos would hold the poll otherwise.
fn large_polls(kind: Kind) -> Result<f64> {
    let held = (0..3_000).map(|key| (name(key), content(100, if key == 1_500 { 0 } else { key })));
    let (server, request) = (filled(kind, 3_000, 100)?, [poll_request(held)]);
    let rate = load::wrk(&server.url(), 8, &request, 0)?;
    load::require_changed(&Connection::open(server.address)?.call(&request[0])?, 1_500)?;
    Ok(rate.per_second)
}

fn hold(listener: &mut Connection, version: usize) -> Result {
    listener.send(&poll_request([(name(0), content(1_000, version))]))
}

/// Milliseconds from sending the next version until every listener has its answer.
fn notify(publisher: &mut Connection, listeners: &mut [Connection], version: usize) -> Result<f64> {
    let request = publish_request(&name(0), &content(1_000, version + 1));
    listeners.iter_mut().try_for_each(Connection::require_silence)?;
    let mut answers = Vec::with_capacity(listeners.len());
    let time = load::millis(|| {
        publisher.send(&request)?;
        listeners.iter_mut().try_for_each(|one| one.receive().map(|answer| answers.push(answer)))
    })?;
    publisher.expect(ACKNOWLEDGED)?;
    answers.iter().try_for_each(|answer| load::require_changed(answer, 0))?;
    Ok(time)
}

fn one_listener(kind: Kind) -> Result<f64> {
    let server = filled(kind, 1, 1_000)?;
    let (mut publisher, mut listener) =
        (Connection::open(server.address)?, [Connection::open(server.address)?]);
    load::median_of(300, |version| {
        hold(&mut listener[0], version)?;
        sleep(Duration::from_millis(5));
        notify(&mut publisher, &mut listener, version)
    })
}

fn crowd(server: &Server, version: usize) -> Result<Vec<Connection>> {
    let join = |_| {
        Connection::open(server.address).and_then(|mut one| hold(&mut one, version).map(|()| one))
    };
    (0..LISTENERS).map(join).collect()
}

fn many_listeners(kind: Kind) -> Result<f64> {
    let server = filled(kind, 1, 1_000)?;
    load::median_of(3, |version| {
        let mut listeners = crowd(&server, version)?;
        sleep(Duration::from_secs(2));
        notify(&mut Connection::open(server.address)?, &mut listeners, version)
    })
}

fn resident(server: &Server, after_seconds: u64) -> Result<f64> {
    sleep(Duration::from_secs(after_seconds));
    server.process.megabytes("VmRSS")
}

fn resident_with_configs(kind: Kind) -> Result<f64> {
    let server = filled(kind, 10_000, 1_000)?;
    let megabytes = resident(&server, 3)?;
    load::require_stored(server.address, 10_000, 1_000)?;
    Ok(megabytes)
}

fn resident_with_holds(kind: Kind) -> Result<f64> {
    let server = filled(kind, 1, 1_000)?;
    let mut listeners = crowd(&server, 0)?;
    let megabytes = resident(&server, 12)?;
    // The figure counts only if they were all still held.
    notify(&mut Connection::open(server.address)?, &mut listeners, 0)?;
    Ok(megabytes)
}

fn restart(kind: Kind) -> Result<f64> {
    let mut server = filled(kind, 10_000, 1_000)?;
    // r-nacos answers before it writes.
    sleep(Duration::from_secs(2));
    // It also serves while it is loading, and calls the rest absent, so one key would be a lottery.
    let get = |key| load::get_request(&load::config_path(&name(key)));
    let time = server.restart(&(999..10_000).step_by(1_000).map(get).collect::<Vec<_>>())?;
    sleep(Duration::from_secs(2));
    load::require_stored(server.address, 10_000, 1_000)?;
    Ok(time)
}

fn program_size(kind: Kind) -> Result<f64> {
    let copy = tempfile::NamedTempFile::new()?;
    let program = kind.program().unwrap_or_default();
    let strip = Command::new("strip").arg("-o").arg(copy.path()).arg(program).status()?;
    require(strip.success(), "strip failed")?;
    Ok(std::fs::metadata(copy.path())?.len() as f64 / 1e6)
}
