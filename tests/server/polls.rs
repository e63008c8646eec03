//! Long, short, fixed and inline polls.

use std::io::Read;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use serde_json::json;
use tinacos::Key;

use crate::calls::{LISTENER, assert_contains, assert_has, column, md5, open, start};
use crate::support::{self, Http};

#[test]
fn keys_that_differ_are_answered_at_once_in_nacoss_form() {
    let (_server, http) = open();
    http.put("a.yml", "1", &[("group", "G")]);
    http.put("b:1", "1", &[("group", "G"), ("tenant", "dev")]);
    let raw = |value: &str| {
        http.long().send("POST", LISTENER, format!("Listening-Configs={value}").as_bytes()).answer()
    };
    let answer = raw("a.yml%02G%02%01absent%02G%02%01b%3A1%02G%02%02dev%01");
    assert_eq!(answer.text(), "a.yml%02G%01b%3A1%02G%02dev%01\n");
    assert_eq!(answer.header("Cache-Control"), Some("no-cache,no-store"));
    for spelling in ["a.yml\x02G\x02\x01", "a.yml%2502G%2502%2501", "a.yml%02G%02%02%01junk"] {
        assert_eq!(raw(spelling).text(), "a.yml%02G%01\n");
    }
    assert_eq!(raw("a.yml%02G%02%02public%01").text(), "a.yml%02G%02public%01\n");
    assert_eq!(raw(&format!("gone%02G%02{}%01", md5("1"))).text(), "gone%02G%01\n");
}

#[test]
fn no_hangup_is_never_held_and_the_last_md5_of_a_key_counts() {
    let (_server, http) = open();
    http.publish("a", "1");
    let quick = http.with("Long-Pulling-Timeout-No-Hangup", "TRUE");
    assert_eq!(quick.poll(30_000, &[("a", "0"), ("absent", ""), ("a", "1")]).answer().text(), "");
    assert_eq!(quick.poll(30_000, &[("a", "1"), ("a", "0"), ("a", "0")]).answer().changed(), ["a"]);
}

#[test]
fn a_broken_poll_is_a_400() {
    let (_server, http) = open();
    let too_many: String = (0..10_001).map(|key| format!("{key}\x02G\x02\x01")).collect();
    for records in ["", "a\x02G\x01", "a\x02G\x02\x02t\x02x\x01", &too_many] {
        assert_contains(
            &http.long().listen(records).answer().with_status(400),
            "invalid probeModify",
        );
    }
    let untimed = http.with("Long-Pulling-Timeout", "soon").listen("a\x02G\x02\x01");
    assert_contains(&untimed.answer().with_status(400), "Long-Pulling-Timeout");
}

#[test]
fn creation_change_and_deletion_each_end_a_hold() {
    let (_server, http) = open();
    let bystander = http.poll(30_000, &[("other", "")]);
    for (before, after) in [("", "1"), ("1", "2"), ("2", "")] {
        let polls = [(); 3].map(|()| http.poll(30_000, &[("quiet", ""), ("a", before)]));
        http.wait_for_holds(4);
        if after.is_empty() {
            http.remove("a", &[])
        } else {
            http.publish("a", after)
        }
        polls.into_iter().for_each(|poll| assert_eq!(poll.answer().changed(), ["a"]));
    }
    bystander.assert_held();
}

/// A loaded machine can make an answer late, but never early. So the shortest of several counts.
fn holds_end_on_time(most_delay: u128) {
    let (_server, http) = open();
    for (timeout, hold) in [(1_700, 1_200), (0, 500)] {
        let is_punctual = |_| {
            let began = Instant::now();
            assert_eq!(http.poll(timeout, &[("a", "")]).answer().text(), "");
            let held = began.elapsed().as_millis();
            assert!(held >= hold - 100, "held for {held} ms");
            held <= hold + most_delay
        };
        assert!((0..10).any(is_punctual), "no hold of {hold} ms ended on time");
    }
    let endless = http.poll(u64::MAX, &[("a", "")]);
    http.wait_for_holds(1);
    endless.assert_held();
}

#[test]
fn a_hold_lasts_the_timeout_minus_half_a_second_but_at_least_that() {
    // Still before the client's own timeout.
    holds_end_on_time(490);
}

#[test]
#[ignore = "needs a quiet machine"]
fn long_form_a_hold_ends_within_a_tenth_of_a_second_of_its_time() {
    holds_end_on_time(100);
}

#[test]
fn a_short_poll_answers_old_clients_in_headers_and_new_ones_in_the_body() {
    let (_server, http) = open();
    http.put("a", "1", &[("group", "G"), ("tenant", "dev")]);
    let records = "a\x02G\x02\x02dev\x01absent\x02G\x02\x01";
    for old in [http.clone(), http.with("Client-Version", "2.0.3")] {
        let answer = old.listen(records).answer();
        assert_eq!(answer.text(), "");
        assert_eq!(answer.header("Probe-Modify-Response"), Some("a:G;"));
        assert_eq!(answer.header("Probe-Modify-Response-New"), Some("a%02G%02dev%01"));
    }
    let new = http.with("Client-Version", "2.0.4");
    assert_eq!(new.listen(records).answer().text(), "a%02G%02dev%01\n");
    assert_eq!(new.listen("absent\x02G\x02\x01").answer().text(), "");
}

#[test]
fn fixed_polling_compares_only_at_the_end() {
    let (_server, http) = start(support::builder().fixed_polling(Duration::from_secs(2)));
    http.publish("stale", "1");
    let began = Instant::now();
    let poll = http.no_hangup().poll(30_000, &[("stale", ""), ("late", "")]);
    http.wait_for_holds(1);
    http.publish("late", "1");
    assert_eq!(poll.answer().changed(), ["stale", "late"]);
    assert!(began.elapsed() > Duration::from_millis(1_900));
}

#[test]
fn an_inline_answer_carries_what_a_get_would() {
    let (_server, http) = open();
    let inline = http.with("Tinacos-Inline", "true").at("10.0.0.1");
    let poll = inline.poll(30_000, &[("a", "")]);
    http.wait_for_holds(1);
    http.put("a", "\"1\"", &[("type", "json"), ("betaIps", "10.0.0.1"), ("encryptedDataKey", "k")]);
    let answer = poll.answer();
    assert_eq!(answer.header("Tinacos-Inline"), Some("true"));
    let config = json!({
        "key": { "dataId": "a", "group": "DEFAULT_GROUP", "tenant": "" }, "content": "\"1\"",
        "md5": md5("\"1\""), "type": "json", "beta": true, "encryptedDataKey": "k",
    });
    assert_eq!(
        answer.json(),
        json!({ "configs": [config], "deleted": [], "fetch": [], "more": false })
    );

    http.publish("large", &"x".repeat(300_000));
    let answer = inline.poll(30_000, &[("large", ""), ("gone", "1")]).answer().json();
    assert_eq!(column(&answer["fetch"], "dataId"), json!(["large"]));
    assert_eq!(column(&answer["deleted"], "dataId"), json!(["gone"]));
}

#[test]
fn an_inline_answer_is_bounded_and_says_that_there_is_more() {
    let (server, http) = open();
    let (ids, content) =
        ((0..6).map(|id| id.to_string()).collect::<Vec<_>>(), "x".repeat(128 << 10));
    ids.iter().for_each(|id| server.publish(&Key::named(id).unwrap(), &*content).unwrap());
    let mut held: Vec<_> = ids.iter().map(|id| (&**id, "")).collect();
    for (count, more) in [(4, true), (2, false)] {
        let answer = http.with("Tinacos-Inline", "true").poll(30_000, &held).answer().json();
        assert_eq!(answer["configs"].as_array().unwrap().len(), count);
        assert_has(&answer, json!({ "more": more }));
        held[..4].iter_mut().for_each(|(_, known)| *known = &content);
    }
}

/// A missed change would leave its poll held for longer than the tests' patience.
#[test]
fn no_change_slips_between_comparing_and_parking() {
    let (server, http) = open();
    let race = |data_id: &str, http: &Http| {
        let (key, start) = (Key::named(data_id).unwrap(), Barrier::new(2));
        server.publish(&key, "0").unwrap();
        for round in 0..1_000 {
            let poll = std::thread::scope(|scope| {
                scope.spawn(|| {
                    start.wait();
                    std::thread::sleep(Duration::from_micros(round % 50 * 10));
                    server.publish(&key, (round + 1).to_string()).unwrap();
                });
                start.wait();
                http.poll(60_000, &[(data_id, &round.to_string())])
            });
            let mut wire = String::new();
            (&poll.0).read_to_string(&mut wire).unwrap();
            assert!(wire.ends_with(&format!("\r\n\r\n{data_id}%02DEFAULT_GROUP%01\n")), "{wire}");
            assert_eq!(wire.matches("HTTP/1.1").count(), 1, "{wire}");
        }
    };
    std::thread::scope(|scope| {
        for data_id in ["a", "b", "c"] {
            let (race, http) = (&race, &http);
            scope.spawn(move || race(data_id, http));
        }
    });
    assert_eq!(http.status()["heldPolls"], 0);
}

#[test]
fn a_publish_is_readable_when_it_is_acknowledged() {
    let folder = tempfile::tempdir().unwrap();
    let (_server, http) = start(support::builder().data_dir(folder.path()));
    for round in 0..200 {
        http.publish("a", &round.to_string());
        assert_eq!(http.config("a").text(), round.to_string());
    }
}
