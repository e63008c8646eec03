//! Versions, their bounds, and going back.

use serde_json::json;
use tinacos::Key;

use crate::calls::{assert_contains, assert_has, column, md5, open, start};
use crate::support::{self, Answer, Http};

fn rollback(http: &Http, revision: &str, more: &[(&str, &str)]) -> Answer {
    http.on("POST", "/v1/tinacos/rollback", "a", &[more, &[("revision", revision)]].concat())
}

#[test]
fn every_change_is_a_version_with_its_author_and_source() {
    let (_server, http) = open();
    http.at("10.0.0.1").put("a", "1", &[("src_user", "ann")]);
    http.publish("other", "1");
    http.publish("a", "22");
    http.remove("a", &[("src_user", "bob")]);
    let history = http.versions("a");
    for (field, values) in [
        ("revision", json!([4, 3, 1])),
        ("operation", json!(["delete", "update", "create"])),
        ("author", json!(["bob", "", "ann"])),
        ("source", json!(["127.0.0.1", "127.0.0.1", "10.0.0.1"])),
        ("md5", json!([null, md5("22"), md5("1")])),
    ] {
        assert_eq!(column(&history, field), values);
    }
    assert!(history["pageItems"][0]["time"].as_u64().unwrap() > 1_700_000_000_000);
    assert_eq!(
        http.on("GET", "/v1/tinacos/config", "a", &[("revision", "3")]).json()["content"],
        "22"
    );
}

#[test]
fn nacoss_rows_show_what_a_change_replaced() {
    let (_server, http) = open();
    ["1", "2", "3"].iter().for_each(|content| http.publish("a", content));
    http.remove("a", &[]);
    let page = http.on("GET", "/v1/cs/history?search=accurate", "a", &[]).json();
    assert_eq!(column(&page, "opType"), json!(["D", "U", "U", "I"]));
    assert_eq!(http.on("GET", "/v2/cs/history/list", "a", &[]).json()["data"], page);
    for (id, content) in column(&page, "id").as_array().unwrap().iter().zip(["3", "2", "1", "1"]) {
        let nid = [("nid", id.as_str().unwrap())];
        let row = http.on("GET", "/v1/cs/history", "a", &nid).json();
        assert_has(&row, json!({ "content": content, "md5": md5(content), "srcIp": "127.0.0.1" }));
        assert_eq!(http.on("GET", "/v2/cs/history", "a", &nid).json()["data"], row);
    }
    assert_eq!(
        http.on("GET", "/v1/cs/history/previous", "a", &[("id", "1")]).json()["content"],
        "3"
    );
    http.on("GET", "/v1/cs/history", "a", &[("nid", "99")]).with_status(404);
}

#[test]
fn a_rollback_restores_content_and_metadata_as_a_new_version() {
    let (_server, http) = open();
    http.put("a", "1", &[("type", "json"), ("desc", "first"), ("encryptedDataKey", "k")]);
    http.put("a", "2", &[("type", "yaml"), ("appName", "later")]);
    let first = json!({
        "content": "1", "type": "json", "desc": "first", "appName": "", "encryptedDataKey": "k",
    });
    rollback(&http, "1", &[("casMd5", &md5("other"))]).with_status(409);
    let poll = http.poll(30_000, &[("a", "2")]);
    http.wait_for_holds(1);
    rollback(&http, "1", &[("casMd5", &md5("2"))]).text();
    assert_eq!(poll.answer().changed(), ["a"]);
    assert_has(&http.details("a", &[]), first.clone());

    http.remove("a", &[]);
    assert_contains(&rollback(&http, "4", &[]).with_status(400), "is a deletion");
    rollback(&http, "99", &[]).with_status(404);
    rollback(&http, "1", &[]).text();
    assert_has(&http.details("a", &[]), first);
    assert_eq!(column(&http.versions("a"), "revision"), json!([5, 4, 3, 2, 1]));
}

#[test]
fn a_stopped_beta_can_be_brought_back_with_its_hosts() {
    let (_server, http) = open();
    http.put("a", "beta", &[("betaIps", "10.0.0.1")]);
    http.remove("a", &[("beta", "true")]);
    rollback(&http, "1", &[]).with_status(404);
    rollback(&http, "1", &[("beta", "true")]).text();
    assert_eq!(http.at("10.0.0.1").config("a").text(), "beta");
    http.config("a").with_status(404);
}

#[test]
fn history_is_bounded_in_versions_and_in_bytes() {
    let key = Key::named("a").unwrap();
    for (builder, size, writes, kept) in [
        (support::builder(), 1, 105, 100),
        (support::builder().history(3), 1, 5, 3),
        (support::builder(), 10 << 20, 5, 3),
    ] {
        let (server, http) = start(builder);
        (0..writes).for_each(|_| server.publish(&key, "x".repeat(size)).unwrap());
        let newest: Vec<u64> = (1..=writes).rev().take(kept).collect();
        assert_eq!(column(&http.versions("a"), "revision"), json!(newest));
    }
}

#[test]
fn a_promotion_replaces_only_the_base_that_was_seen() {
    let (_server, http) = open();
    http.publish("a", "theirs");
    http.put("a", "beta", &[("betaIps", "10.0.0.1")]);
    let promote = |seen: &str| http.on("POST", "/v1/tinacos/promote", "a", &[("baseMd5", seen)]);
    promote(&md5("old")).with_status(409);
    promote("absent").with_status(409);
    assert_eq!(http.config("a").text(), "theirs");
    promote(&md5("theirs")).text();
    assert_eq!(http.config("a").text(), "beta");
}
