//! Beta releases and tags, which gets and polls must choose alike.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use serde_json::json;

use crate::calls::{CONFIGS, Pairs, assert_has, md5, open};

const BETA: &[(&str, &str)] = &[("beta", "true")];

#[test]
fn gets_and_polls_make_the_same_choice() {
    let (_server, http) = open();
    http.put("a", "base", &[("type", "yaml")]);
    http.with("betaIps", " 10.0.0.1 , 2001:DB8:0::1").publish("a", "beta");
    http.put("a", "blue", &[("tag", "蓝")]);
    for (address, tag, content) in [
        ("10.0.0.10", "", "base"),
        ("10.0.0.1", "", "beta"),
        ("::ffff:10.0.0.1", "", "beta"),
        ("2001:db8::1", "%E8%93%9D", "beta"),
        ("10.0.0.2", "%E8%93%9D", "blue"),
        ("10.0.0.2", "green", "base"),
    ] {
        let client = http.at(address).with("Vipserver-Tag", tag).no_hangup();
        let answer = client.config("a");
        assert_eq!((&*answer.text(), answer.header("Config-Type")), (content, Some("yaml")));
        assert_eq!(answer.header("isBeta"), (content == "beta").then_some("true"));
        assert_eq!(answer.header("Vipserver-Tag"), (content == "blue").then_some(tag));
        for held in ["base", "beta", "blue"] {
            let changed = client.poll(30_000, &[("a", held)]).answer().changed();
            assert_eq!(changed.is_empty(), held == content, "{address} {tag} has {held}");
        }
    }
    assert_eq!(http.on("GET", CONFIGS, "a", &[("tag", "蓝")]).text(), "blue");
    assert_eq!(http.at("10.0.0.1").on("GET", CONFIGS, "a", &[("tag", "蓝")]).text(), "beta");
    http.on("GET", CONFIGS, "a", &[("tag", "green")]).with_status(404);
}

#[test]
fn a_beta_is_shown_and_stopped() {
    let (_server, http) = open();
    http.put("a", "beta", &[("betaIps", "10.0.0.1, 10.0.0.2")]);
    http.config("a").with_status(404);
    let shown = http.on("GET", CONFIGS, "a", BETA).json();
    assert_has(&shown["data"], json!({ "content": "beta", "betaIps": "10.0.0.1,10.0.0.2" }));
    http.publish("a", "base");
    assert_eq!(http.at("10.0.0.2").config("a").text(), "beta");
    let stopped = http.on("DELETE", CONFIGS, "a", BETA).json();
    assert_eq!(stopped, json!({ "code": 200, "message": "stop beta ok", "data": true }));
    assert_eq!(http.at("10.0.0.2").config("a").text(), "base");
    assert_has(&http.on("GET", CONFIGS, "a", BETA).json(), json!({ "data": null }));
}

#[test]
fn a_poll_wakes_exactly_when_its_own_content_changes() {
    let (_server, http) = open();
    http.publish("a", "base");
    http.put("a", "beta", &[("betaIps", "10.0.0.1,10.0.0.2")]);
    http.put("a", "blue", &[("tag", "blue")]);
    let plain = http.poll(30_000, &[("a", "base")]);
    let [kept, dropped] =
        ["10.0.0.1", "10.0.0.2"].map(|ip| http.at(ip).poll(30_000, &[("a", "beta")]));
    let tagged = http.with("Vipserver-Tag", "blue").poll(30_000, &[("a", "blue")]);
    http.wait_for_holds(4);

    http.put("a", "base", &[("type", "json")]);
    http.put("a", "green", &[("tag", "green")]);
    http.put("a", "beta", &[("betaIps", "10.0.0.1")]);
    assert_eq!(dropped.answer().changed(), ["a"]);
    plain.assert_held();
    http.publish("a", "new base");
    assert_eq!(plain.answer().changed(), ["a"]);
    tagged.assert_held();
    http.remove("a", &[("tag", "blue")]);
    assert_eq!(tagged.answer().changed(), ["a"]);
    kept.assert_held();
    http.remove("a", BETA);
    assert_eq!(kept.answer().changed(), ["a"]);
    assert_eq!(http.config("a").text(), "new base");
}

#[test]
fn the_beta_and_the_tags_go_with_their_config() {
    let (_server, http) = open();
    http.publish("a", "base");
    http.put("a", "beta", &[("betaIps", "10.0.0.1")]);
    http.put("a", "blue", &[("tag", "blue")]);
    http.remove("a", &[]);
    http.publish("a", "again");
    assert_eq!(http.at("10.0.0.1").with("Vipserver-Tag", "blue").config("a").text(), "again");
}

#[test]
fn a_beta_host_never_sees_the_old_value_during_a_promotion() {
    const ROUNDS: u32 = 150;
    let (_server, http) = open();
    let promote = |more: Pairs| http.on("POST", "/v1/tinacos/promote", "a", more);
    http.put("a", "0", &[("type", "json"), ("desc", "kept")]);
    promote(&[]).with_status(404);
    let released = AtomicU32::new(0);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 1..=ROUNDS {
                http.put("a", &round.to_string(), &[("betaIps", "10.0.0.1")]);
                released.store(round, SeqCst);
                promote(&[("casMd5", &md5("other"))]).with_status(409);
                promote(&[("casMd5", &md5(&round.to_string()))]).text();
            }
        });
        while !writer.is_finished() {
            let at_least = released.load(SeqCst);
            assert!(http.at("10.0.0.1").config("a").text().parse::<u32>().unwrap() >= at_least);
        }
    });
    let expected = json!({ "content": ROUNDS.to_string(), "type": "json", "desc": "kept" });
    assert_has(&http.details("a", &[]), expected);
    assert_eq!(http.at("10.0.0.1").config("a").header("isBeta"), None);
}
