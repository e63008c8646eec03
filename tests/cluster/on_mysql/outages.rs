//! What nodes serve without the database, and how they come back to it.

use tinacos::client::Event;

use super::cluster::{Node, client, cluster, remove, send_publish, try_publish, wait_for_members};
use super::relay::Link;
use crate::support::{PATIENCE, wait_until};

#[test]
#[ignore = "needs mariadbd"]
fn nodes_serve_what_they_have_while_the_database_is_down() {
    let (mut database, [a, b, mut c]) = cluster(&["--cache-mib=1"]);
    a.publish("large", &"x".repeat(2 << 20));
    a.publish("small", "1");
    c.kill();
    c.start_again();
    [&b, &c].iter().for_each(|node| node.settle());
    let (unchanged, unservable) = (b.poll(30_000, &[("small", "1")]), ("large", "stale"));
    b.wait_for_holds(1);

    database.kill();
    [&a, &b, &c].iter().for_each(|node| node.wait_until_cut_off());
    // Neither has been asked for this before, and one has just started.
    for node in [&b, &c] {
        assert_eq!(node.config("small").text(), "1");
        node.config("large").with_status(503);
        node.config("unknown").with_status(503);
        assert!(try_publish(node, "small", "2").unwrap().with_status(503).contains("database"));
        node.get("/v1/console/health/readiness", &[]).with_status(500);
        assert!(node.status()["problem"].is_string());
        let poll = node.poll(30_000, &[unservable, ("small", "stale"), ("unknown", "stale")]);
        assert_eq!(poll.answer().changed(), ["small"]);
    }
    let postponed = b.poll(30_000, &[unservable]);
    b.wait_for_holds(2);

    database.start_again();
    assert_eq!(postponed.answer().changed(), ["large"]);
    assert_eq!(b.config("large").text().len(), 2 << 20);
    a.wait_until_healthy();
    a.publish("small", "2");
    assert_eq!(unchanged.answer().changed(), ["small"]);
}

#[test]
#[ignore = "needs mariadbd"]
fn a_cut_off_node_refuses_only_what_it_has_missed_and_its_clients_move_on() {
    let (_database, [a, b, _c]) = cluster(&[]);
    ["changed", "deleted", "same"].iter().for_each(|data_id| a.publish(data_id, "1"));
    b.settle();
    let hold = b.poll(30_000, &[("changed", "1")]);
    // A client picks its node at random.
    let client = std::iter::repeat_with(|| client([&a, &b]).build().unwrap())
        .find(|client| client.status().server.contains(&b.address.to_string()))
        .unwrap();
    let (events, _subscription) = client.watch_channel("changed").unwrap();
    events.recv_timeout(PATIENCE).unwrap();
    b.wait_for_holds(2);
    let reloads = b.reloads();

    b.relay.set(Link::Broken);
    b.wait_until_cut_off();
    a.publish("changed", "2");
    remove(&a, "deleted");
    assert_eq!(hold.answer().changed(), [""; 0]);
    for have in ["1", "2"] {
        b.poll(30_000, &[("changed", have)]).answer().with_status(503);
    }
    b.config("changed").with_status(503);
    wait_until("it knows all that it missed", || {
        b.config("deleted").status == 503 && b.config("same").status == 200
    });
    let event = events.recv_timeout(PATIENCE).unwrap();
    assert!(matches!(&event, Event::Changed { new, .. } if new.content() == "2"), "{event:?}");

    b.relay.set(Link::Open);
    b.wait_until_healthy();
    assert_eq!((&*b.config("changed").text(), b.config("deleted").status), ("2", 404));
    assert_eq!(b.reloads(), reloads, "a hiccup needs no full reload");
}

#[test]
#[ignore = "needs mariadbd"]
fn nodes_follow_a_database_that_is_restored() {
    let (mut database, [a, b, c]) = cluster(&[]);
    a.publish("x", "backed up");
    database.back_up();
    [&a, &b, &c].iter().for_each(|node| node.settle());
    a.publish("x", "lost");
    a.publish("lost", "lost");
    [&b, &c].iter().for_each(|node| node.settle());
    let hold = a.poll(30_000, &[("x", "lost")]);
    a.wait_for_holds(1);
    // This one sleeps until its revisions stand for other changes.
    c.process.freeze();

    database.restore();
    assert_eq!(hold.answer().changed(), ["x"]);
    a.wait_until_healthy();
    (0..3).for_each(|number| a.publish(&format!("later{number}"), "later"));
    c.process.signal("CONT");
    for node in [&a, &b, &c] {
        node.settle();
        assert_eq!(node.config("x").text(), "backed up");
        assert_eq!(node.config("later0").text(), "later");
        node.config("lost").with_status(404);
    }
}

#[test]
#[ignore = "needs mariadbd"]
fn a_database_that_was_wiped_does_not_empty_a_running_node() {
    let (database, [a, _b, _c]) = cluster(&[]);
    a.publish("x", "1");
    database.execute("DROP TABLE meta, configs, versions, records, nodes");
    let _newcomer = Node::start(database.address, |_| ());
    wait_until("it sees the other store", || {
        a.status()["problem"].to_string().contains("another store")
    });
    assert_eq!(a.config("x").text(), "1");
    try_publish(&a, "x", "2").unwrap().with_status(503);
}

#[test]
#[ignore = "needs mariadbd"]
fn a_node_stops_without_waiting_for_a_database_that_hangs() {
    let (_database, [mut a, b, _c]) = cluster(&[]);
    let hold = a.poll(30_000, &[("x", "")]);
    a.wait_for_holds(1);
    a.relay.set(Link::StallBeforeCommit);
    let write = send_publish(&a, "x", "1").unwrap();
    a.relay.wait_for_stall();
    a.relay.set(Link::BlackHole);
    assert!(a.process.stop().success());
    // Had it waited, the write would have been answered when it timed out.
    assert!(write.try_answer().map_or(true, |answer| answer.status == 500));
    assert_eq!(hold.answer().changed(), [""; 0]);
    wait_for_members(&b, 2);
}

#[test]
#[ignore = "needs mariadbd"]
fn a_lock_that_is_held_for_long_fails_writes_clearly_and_spares_reads() {
    let (database, [a, b, _c]) = cluster(&[]);
    a.publish("x", "1");
    let importer = database.hold_write_lock();
    let write = send_publish(&b, "x", "2").unwrap();
    assert_eq!((&*b.config("x").text(), b.config("y").status), ("1", 404));
    assert!(write.answer().with_status(503).contains("writing for too long"));
    drop(importer);
    b.publish("x", "3");
    assert_eq!((&*a.config("x").text(), &*b.health()), ("3", "UP"));
}
