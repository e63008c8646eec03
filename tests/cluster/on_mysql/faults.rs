//! Nodes and databases that die, freeze and restart while writes go on.

use super::cluster::{cluster, remove, send_publish, try_publish, wait_for_members};
use super::load::Load;
use super::relay::Link;

#[test]
#[ignore = "needs mariadbd"]
fn a_node_killed_in_mid_write_loses_nothing() {
    let (_database, mut nodes) = cluster(&[]);
    let load = Load::start(&nodes);
    for (victim, moment) in [(0, Link::StallBeforeCommit), (1, Link::StallAfterCommit)] {
        nodes[victim].relay.set(moment);
        nodes[victim].relay.wait_for_stall();
        nodes[victim].kill();
        load.wait_for_writes([1 - victim, 2]);
        nodes[victim].start_again();
    }
    load.finish(&nodes);
}

#[test]
#[ignore = "needs mariadbd"]
fn a_commit_whose_node_dies_before_it_nudges_reaches_the_others() {
    let (_database, [mut a, b, c]) = cluster(&[]);
    let holds = [&b, &c].map(|node| node.poll(30_000, &[("x", "")]));
    [&b, &c].iter().for_each(|node| node.wait_for_holds(1));
    a.relay.set(Link::StallAfterCommit);
    let write = send_publish(&a, "x", "1").unwrap();
    a.relay.wait_for_stall();
    a.kill();
    assert!(write.try_answer().is_err());
    holds.into_iter().for_each(|hold| assert_eq!(hold.answer().changed(), ["x"]));
}

#[test]
#[ignore = "needs mariadbd"]
fn a_node_frozen_with_the_write_lock_stops_the_others_only_for_a_while() {
    let (_database, nodes) = cluster(&[]);
    let load = Load::start(&nodes);
    nodes[0].relay.set(Link::StallBeforeCommit);
    nodes[0].relay.wait_for_stall();
    nodes[0].process.freeze();
    load.wait_for_writes([1, 2]);
    nodes[0].process.signal("CONT");
    load.finish(&nodes);
}

#[test]
#[ignore = "needs mariadbd"]
fn a_node_is_healthy_again_after_a_failed_write_without_another() {
    let (_database, [a, ..]) = cluster(&[]);
    a.relay.set(Link::StallBeforeCommit);
    send_publish(&a, "x", "1").unwrap().answer().with_status(503);
    a.wait_until_healthy();
}

#[test]
#[ignore = "needs mariadbd"]
fn a_resumed_node_first_reads_what_it_missed_however_short_the_history() {
    let (_database, [a, b, _c]) = cluster(&["--history=2"]);
    ["changed", "deleted"].iter().for_each(|data_id| a.publish(data_id, "old"));
    let hold = b.poll(30_000, &[("deleted", "old")]);
    b.wait_for_holds(1);
    b.process.freeze();
    remove(&a, "deleted");
    a.publish("created", "new");
    (1..=10).for_each(|number| a.publish("changed", &number.to_string()));
    wait_for_members(&a, 2);
    let get = |id| b.send("GET", &format!("/v1/cs/configs?group=DEFAULT_GROUP&dataId={id}"), b"");
    let gets = ["changed", "created", "deleted"].map(get);
    b.process.signal("CONT");
    let [changed, created, deleted] = gets.map(|get| get.answer());
    assert_eq!((&*changed.text(), &*created.text(), deleted.status), ("10", "new", 404));
    assert_eq!(hold.answer().changed(), ["deleted"]);
    wait_for_members(&a, 3);
}

#[test]
#[ignore = "needs mariadbd"]
fn short_freezes_fail_no_request() {
    let (_database, nodes) = cluster(&[]);
    let load = Load::start(&nodes);
    for _ in 0..30 {
        ["STOP", "CONT"].iter().for_each(|signal| nodes[0].process.signal(signal));
    }
    load.finish(&nodes);
    assert!(!nodes[0].process.log().contains("the store failed"));
}

#[test]
#[ignore = "needs mariadbd"]
fn a_database_that_crashes_loses_nothing() {
    let (mut database, nodes) = cluster(&[]);
    let load = Load::start(&nodes);
    database.kill();
    nodes.iter().for_each(|node| node.wait_until_cut_off());
    database.start_again();
    load.finish(&nodes);
}

#[test]
#[ignore = "needs mariadbd"]
fn a_black_hole_loses_nothing() {
    let (_database, nodes) = cluster(&[]);
    let load = Load::start(&nodes);
    nodes.iter().for_each(|node| node.relay.set(Link::BlackHole));
    nodes.iter().for_each(|node| node.wait_until_cut_off());
    nodes.iter().for_each(|node| node.relay.set(Link::Open));
    load.finish(&nodes);
}

#[test]
#[ignore = "needs mariadbd"]
fn rolling_all_three_loses_nothing() {
    let (_database, mut nodes) = cluster(&[]);
    let load = Load::start(&nodes);
    for (rolled, node) in nodes.iter_mut().enumerate() {
        assert!(node.process.stop().success());
        load.wait_for_writes((0..3).filter(|&other| other != rolled));
        node.start_again();
        load.wait_for_writes([rolled]);
    }
    load.finish(&nodes);
}

#[test]
#[ignore = "needs mariadbd"]
fn a_write_is_neither_acknowledged_nor_kept_if_any_of_its_statements_fails() {
    let (database, [a, b, _c]) = cluster(&["--history=2"]);
    ["1", "2"].iter().for_each(|content| a.publish("x", content));
    let stored = || database.query::<u64>("SELECT revision FROM versions ORDER BY revision");
    let before = (database.revision(), stored());
    for step in ["INSERT ON versions", "DELETE ON versions", "INSERT ON configs", "UPDATE ON meta"]
    {
        database.execute(&format!(
            "CREATE TRIGGER refuse BEFORE {step} FOR EACH ROW SIGNAL SQLSTATE '45000'"
        ));
        try_publish(&a, "x", "3").unwrap().with_status(503);
        database.execute("DROP TRIGGER refuse");
        assert_eq!((database.revision(), stored()), before, "{step}");
        assert_eq!(b.config("x").text(), "2");
    }
    a.publish("x", "4");
    assert_eq!(b.config("x").text(), "4");
}
