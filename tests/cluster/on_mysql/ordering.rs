//! No revision is skipped, and no client goes backwards, even if no nudge arrives.

use std::thread;

use tinacos::client::{Error, Event};
use tinacos::{Md5, Publish};

use super::cluster::{client, cluster, deaf_cluster, remove, send_publish};
use super::load::assert_has;
use super::relay::Link;
use crate::store::{import, zip};
use crate::support::{PATIENCE, wait_until};

#[test]
#[ignore = "needs mariadbd"]
fn no_revision_is_skipped() {
    let (database, nodes) = cluster(&[]);
    let before = database.revision();
    let configs: Vec<_> = (0..480).map(|n| (n.to_string(), format!("content {n}"))).collect();
    thread::scope(|scope| {
        for (node, share) in nodes.iter().cycle().zip(configs.chunks(20)) {
            scope.spawn(move || share.iter().for_each(|(id, content)| node.publish(id, content)));
        }
    });
    let revisions: Vec<u64> = database.query("SELECT revision FROM versions ORDER BY revision");
    assert_eq!(revisions, (before + 1..=before + 480).collect::<Vec<_>>());
    nodes.iter().for_each(|node| assert_has(node, &configs));
}

#[test]
#[ignore = "needs mariadbd"]
fn a_later_write_cannot_commit_before_an_earlier_one() {
    let (database, [mut a, b, c]) = cluster(&[]);
    let before = database.revision();
    a.relay.set(Link::StallBeforeCommit);
    let _first = send_publish(&a, "first", "1").unwrap();
    a.relay.wait_for_stall();
    let second = send_publish(&b, "second", "2").unwrap();
    wait_until("the second write waits for the lock", || {
        let waiting = "SELECT 1 FROM information_schema.processlist WHERE info LIKE '%FOR UPDATE'";
        !database.query::<u8>(waiting).is_empty()
    });
    c.config("second").with_status(404);
    a.kill();
    assert_eq!(second.answer().text(), "true");
    assert_eq!(database.revision(), before + 1);
    assert_eq!((c.config("first").status, &*c.config("second").text()), (404, "2"));
}

#[test]
#[ignore = "needs mariadbd"]
fn compare_and_set_holds_across_nodes() {
    let (_database, nodes) = deaf_cluster(&[]);
    nodes[0].publish("counter", "0");
    let wins = |node| {
        let (client, mut wins) = (client([node]).timeout(PATIENCE).build().unwrap(), 0);
        loop {
            let seen = client.get("counter").unwrap().unwrap();
            let count: u32 = seen.content().parse().unwrap();
            if count == 60 {
                return wins;
            }
            let next = Publish::new((count + 1).to_string()).if_md5(seen.md5());
            match client.publish("counter", next) {
                Err(Error::Conflict { .. }) => {}
                result => wins += result.map(|()| 1).unwrap(),
            }
        }
    };
    let total: u32 = thread::scope(|scope| {
        let racers = nodes.iter().chain(&nodes).map(|node| scope.spawn(move || wins(node)));
        racers.collect::<Vec<_>>().into_iter().map(|racer| racer.join().unwrap()).sum()
    });
    assert_eq!(total, 60);
}

#[test]
#[ignore = "needs mariadbd"]
fn holds_end_without_a_nudge() {
    let (_database, [a, b, _c]) = deaf_cluster(&[]);
    let created = b.poll(30_000, &[("x", "")]);
    b.wait_for_holds(1);
    a.publish("x", "1");
    assert_eq!(created.answer().changed(), ["x"]);
    let deleted = b.poll(30_000, &[("x", "1")]);
    b.wait_for_holds(1);
    remove(&a, "x");
    assert_eq!(deleted.answer().changed(), ["x"]);
    wait_until("the loss is logged", || a.process.log().contains("cannot tell another node"));
}

#[test]
#[ignore = "needs mariadbd"]
fn an_sdk_that_moves_to_a_lagging_node_sees_nothing_older() {
    let (_database, [a, b, c]) = deaf_cluster(&[]);
    let at_once = c.with("Long-Pulling-Timeout-No-Hangup", "true");
    for round in 0..20 {
        let content = round.to_string();
        a.publish("x", &content);
        assert_eq!(b.config("x").text(), content);
        assert_eq!(at_once.poll(30_000, &[("x", &content)]).answer().changed(), [""; 0]);
        a.publish(&content, "new");
        assert_eq!(b.config(&content).text(), "new");
        remove(&a, &content);
        c.config(&content).with_status(404);
    }
}

#[test]
#[ignore = "needs mariadbd"]
fn a_revision_is_never_answered_with_an_older_one() {
    let (_database, [a, b, _c]) = deaf_cluster(&[]);
    for content in (0..20).map(|round| round.to_string()) {
        let written = send_publish(&a, "x", &content).unwrap().answer();
        let revision = written.header("Tinacos-Revision").unwrap();
        let read = b.with("Tinacos-Revision", revision).config("x");
        assert_eq!((read.text(), read.header("Tinacos-Revision")), (content, Some(revision)));
    }
}

#[test]
#[ignore = "needs mariadbd"]
fn our_client_waits_rather_than_take_an_older_value_from_a_node_that_hears_nothing() {
    let (_database, [mut a, b, _c]) = deaf_cluster(&[]);
    a.publish("x", "old");
    b.settle();
    b.process.freeze();
    a.publish("x", "new");
    let client = client([&a, &b]).build().unwrap();
    let (events, _subscription) = client.watch_channel("x").unwrap();
    let next = || match events.recv_timeout(PATIENCE) {
        Ok(Event::Changed { new, .. }) => new.md5(),
        other => panic!("{other:?}"),
    };
    assert_eq!(next(), Md5::of("new"));
    b.relay.set(Link::Broken);
    b.process.signal("CONT");
    b.wait_until_cut_off();
    a.kill();
    assert!(client.get("x").is_err());
    // An SDK's poll gives no revision, so the node must not call the mismatch a change.
    assert_eq!(b.poll(1_000, &[("x", "new")]).answer().changed(), [""; 0]);
    b.relay.set(Link::Open);
    b.wait_until_healthy();
    b.publish("x", "newest");
    assert_eq!(next(), Md5::of("newest"));
}

#[test]
#[ignore = "needs mariadbd"]
fn a_large_import_appears_whole_on_other_nodes() {
    let (_database, [a, b, _c]) = cluster(&[]);
    let configs: Vec<_> = (0..5_000).map(|n| (n.to_string(), format!("content {n}"))).collect();
    let zip = zip(configs.clone());
    thread::scope(|scope| {
        let importing = scope.spawn(|| import(&a, "abort", &zip));
        while !importing.is_finished() {
            let count = b.status()["configs"].as_u64().unwrap();
            assert!(count == 0 || count == 5_000, "{count}");
            thread::sleep(std::time::Duration::from_millis(20));
        }
    });
    assert_has(&b, &configs);
}
