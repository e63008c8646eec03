//! Prints the cluster's figures. They mean something only with `--release`, on a quiet machine.

use std::io::{BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use tinacos::client::Event;

use super::cluster::{
    Node, client, cluster, deaf_cluster, send_publish, start_nodes, wait_for_members,
};
use super::database::Database;
use super::relay::Link;
use crate::store::{import, zip};
use crate::support::{Answer, PATIENCE, Process, form};

const RUN: Duration = Duration::from_secs(4);

/// Without the relays, which would be measured too.
fn direct_cluster() -> (Database, [Node; 3]) {
    let database = Database::start();
    let url = database.url();
    let nodes = start_nodes(&database, |command| {
        command.env("TINACOS_DATABASE", &url).env("RUST_LOG", "warn");
    });
    nodes.iter().for_each(|node| wait_for_members(node, 3));
    (database, nodes)
}

fn print_delays(title: &str, [from, to, _]: &[Node; 3], rounds: usize, pause: impl Fn() -> u64) {
    let [writer, watcher] = [from, to].map(|node| client([node]).build().unwrap());
    let (events, subscription) = watcher.watch_channel("x").unwrap();
    assert!(subscription.wait_until_current(PATIENCE));
    let measure = |round: usize| {
        thread::sleep(Duration::from_millis(pause()));
        let started = Instant::now();
        writer.publish("x", round.to_string()).unwrap();
        let event = events.recv_timeout(PATIENCE).unwrap();
        assert!(matches!(event, Event::Changed { new, .. } if new.content() == round.to_string()));
        started.elapsed()
    };
    let mut delays: Vec<_> = (0..rounds).map(measure).collect();
    delays.sort();
    println!("{title}: median {:.1?}, worst {:.1?}", delays[rounds / 2], delays[rounds - 1]);
}

/// Keeps 64 connections busy. `request` gets the connection's number and its count so far.
fn hammer(
    addresses: &[SocketAddr],
    request: impl Fn(usize, u64) -> String + Sync,
    expected: &str,
) -> u64 {
    let (started, request) = (Instant::now(), &request);
    let connection = move |number: usize| {
        let stream = TcpStream::connect(addresses[number % addresses.len()]).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let (mut stream, mut count) = (BufReader::new(stream), 0);
        while started.elapsed() < RUN {
            stream.get_mut().write_all(request(number, count).as_bytes()).unwrap();
            assert_eq!(Answer::read(&mut stream).unwrap().text(), expected);
            count += 1;
        }
        count
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..64).map(|n| scope.spawn(move || connection(n))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    })
}

#[test]
#[ignore = "needs mariadbd"]
fn long_form_publish_to_callback() {
    print_delays("publish to callback on another node", &direct_cluster().1, 200, || 20);
    print_delays("the same, nudge lost", &deaf_cluster(&[]).1, 12, || fastrand::u64(20..1_000));
}

#[test]
#[ignore = "needs mariadbd"]
fn long_form_publishes() {
    let (database, nodes) = direct_cluster();
    let addresses = nodes.each_ref().map(|node| node.address);
    let content = "x".repeat(1_000);
    let kinds = [("new configs", u64::MAX), ("updates of 64 configs", 64), ("updates of one", 1)];
    for ((what, keys), count) in kinds.into_iter().flat_map(|kind| [(kind, 1), (kind, 3)]) {
        let before = database.revision();
        let publish = |connection: usize, round: u64| {
            let data_id =
                format!("{keys}.{}", (before * 64 + round * 64 + connection as u64) % keys);
            let body = form(&[("group", "G"), ("dataId", &data_id)])
                + &format!("&content={round}{content}");
            let head = "POST /nacos/v1/cs/configs HTTP/1.1\r\nHost: localhost\r\nContent-Length";
            format!("{head}: {}\r\n\r\n{body}", body.len())
        };
        let started = Instant::now();
        let acknowledged = hammer(&addresses[..count], publish, "true");
        let rate = acknowledged as f64 / started.elapsed().as_secs_f64();
        assert_eq!(database.revision(), before + acknowledged);
        println!("{what}, through {count} of 3 nodes: {rate:.0}/s");
    }
    let zip = zip((0..10_000).map(|number| (number.to_string(), &content)));
    let started = Instant::now();
    assert_eq!(import(&nodes[0], "abort", &zip)["applied"], true);
    println!("an import of 10,000 configs: {:.1?}", started.elapsed());
}

#[test]
#[ignore = "needs mariadbd"]
fn long_form_gets() {
    let ((_database, nodes), folder) = (direct_cluster(), tempfile::tempdir().unwrap());
    let (single, content) = (Process::serve(folder.path(), &[]), "x".repeat(1_000));
    single.http().publish("x", &content);
    nodes[0].publish("x", &content);
    let get =
        "GET /nacos/v1/cs/configs?group=DEFAULT_GROUP&dataId=x HTTP/1.1\r\nHost: localhost\r\n\r\n";
    for (title, address) in
        [("a single server", single.address), ("a node", nodes[1].address)].repeat(2)
    {
        let count = hammer(&[address], |_, _| get.into(), &content);
        println!("gets on {title}: {}/s", count / RUN.as_secs());
    }
}

#[test]
#[ignore = "needs mariadbd"]
fn long_form_costs_of_failures() {
    fn timed(title: &str, work: impl FnOnce()) {
        let started = Instant::now();
        work();
        println!("{title}: {:.1?}", started.elapsed());
    }
    let (_database, [mut a, b, _c]) = cluster(&[]);
    a.publish("x", "1");
    a.relay.set(Link::StallBeforeCommit);
    let _write = send_publish(&a, "y", "1").unwrap();
    a.relay.wait_for_stall();
    timed("a write behind a frozen one", || b.publish("y", "2"));
    a.settle();
    a.relay.set(Link::BlackHole);
    let _write = send_publish(&a, "y", "3").unwrap();
    timed("the first get after the database hangs", || assert_eq!(a.config("x").text(), "1"));
    timed("the next get", || assert_eq!(a.config("x").text(), "1"));
    timed("stopping meanwhile, in mid-write", || assert!(a.process.stop().success()));
    b.relay.set(Link::Broken);
    b.wait_until_cut_off();
    b.relay.set(Link::Open);
    timed("recovery", || b.wait_until_healthy());
}
