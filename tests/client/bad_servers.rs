//! Whatever a server does, the client neither hangs nor spins, and good keys go on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use tinacos::client::{Error, Event, Source};
use tinacos::{Md5, Publish};

use crate::fixture::*;
use crate::mock::{Call, Mock, PlainStore, Reply};
use crate::support::wait_until;

const SHORT: Duration = Duration::from_millis(300);

#[test]
fn no_answer_makes_a_watch_spin_or_report_a_deletion() {
    fn changed(call: &Call, otherwise: Reply) -> Reply {
        if call.is_poll() { Reply::new(200, "a%02DEFAULT_GROUP%01\n") } else { otherwise }
    }
    type Script = fn(&Call) -> Reply;
    let scripts: [(&str, Script); 14] = [
        ("403", |_| Reply::new(403, "no")),
        ("403 for a key that we lack", |_| {
            Reply::new(403, r#"{"refused":[{"dataId":"x","group":"G"}]}"#)
        }),
        ("400", |_| Reply::new(400, "no")),
        ("proxy 404", |_| Reply::new(404, "<html>")),
        ("proxy 504", |_| Reply::new(504, "<html>")),
        ("hang-up", |_| Reply::HangUp),
        ("web page", |_| Reply::new(200, "<html>").with("Content-Type", "text/html")),
        (
            "never holds",
            |call| if call.is_poll() { Reply::new(200, "") } else { Reply::config("1") },
        ),
        ("only holds fail", |call| Reply::new(if call.is_held_poll() { 502 } else { 200 }, "")),
        ("always changed", |call| changed(call, Reply::config("1"))),
        ("changed, but the get fails", |call| changed(call, Reply::new(500, ""))),
        ("changed, but a proxy 404", |call| changed(call, Reply::new(404, "nope"))),
        ("another key changed", |_| Reply::new(200, "x%02G%01")),
        ("always more", |_| Reply::new(200, r#"{"more":true}"#).with("Tinacos-Inline", true)),
    ];
    let (started, cache) = (Instant::now(), tempfile::tempdir().unwrap());
    let runs = scripts.map(|(name, script)| {
        let mock = Mock::start(script);
        write_file(
            &java_folder(cache.path(), mock.address()).join("snapshot/DEFAULT_GROUP/a"),
            "1",
        );
        let client = with_cache(mock.address(), cache.path()).build().unwrap();
        (name, Watcher::new(&client, "a"), client, mock)
    });
    let missing = Mock::start(|call| changed(call, Reply::new(404, "config data not exist")));
    let client = client(missing.address());
    let _watcher = Watcher::new(&client, "a");

    std::thread::sleep(Duration::from_secs(2));
    let is_calm = |mock: &Mock| {
        wait_until("the server is asked", || !mock.calls().is_empty());
        mock.calls().len() <= 20 + 4 * started.elapsed().as_secs() as usize
    };
    assert!(is_calm(&missing), "{} requests", missing.calls().len());
    for (name, watcher, _, mock) in &runs {
        assert!(is_calm(mock), "{name}: {} requests", mock.calls().len());
        watcher.expect("1");
        let events: Vec<_> = watcher.events.try_iter().collect();
        assert!(matches!(&*events, [] | [Event::Failed { .. }]), "{name}: {events:?}");
    }
}

#[test]
fn one_bad_key_does_not_stop_the_others() {
    type Script = fn(&Call) -> Option<Reply>;
    fn has_bad(call: &Call) -> bool {
        call.data_id() == "bad" || call.watches().iter().any(|watch| watch.is_of(&key("bad")))
    }
    let scripts: [Script; 4] = [
        |call| (call.data_id() == "bad").then(|| Reply::new(500, "broken")),
        |call| (call.data_id() == "bad").then(|| Reply::config("not what polls compare with")),
        |call| (call.data_id() == "bad").then(|| Reply::new(403, "not this one")),
        |call| has_bad(call).then(|| Reply::new(400, "Param 'dataId' is illegal")),
    ];
    for script in scripts {
        let store = PlainStore::default();
        store.set("bad", "1");
        let served = store.clone();
        let mock = Mock::start(move |call| script(call).unwrap_or_else(|| served.answer(call)));
        let client = client(mock.address());
        let (_bad, good) = (Watcher::new(&client, "bad"), Watcher::current(&client, "good"));
        wait_until("a poll is held without the bad key", || {
            mock.count(|call| call.is_held_poll() && !has_bad(call)) > 0
        });
        store.set("good", "2");
        good.expect("2");
    }
}

#[test]
fn every_call_gives_up_on_a_silent_or_dripping_server() {
    for reply in [|| Reply::Silence, || Reply::Drip] {
        let mock = Mock::start(move |_| reply());
        let client = builder(mock.address()).timeout(SHORT).build().unwrap();
        for outcome in [client.get("a").map(drop), client.publish("a", "1"), client.remove("a")] {
            let error = outcome.unwrap_err();
            assert!(
                matches!(&error, Error::Unreachable { cause, .. } if cause.contains("timeout")),
                "{error}"
            );
        }
    }
}

#[test]
fn gets_do_not_each_wait_out_a_server_that_is_known_to_be_down() {
    let (is_up, cache) = (Arc::new(AtomicBool::new(false)), tempfile::tempdir().unwrap());
    let answers = is_up.clone();
    let mock =
        Mock::start(
            move |_| if answers.load(SeqCst) { Reply::config("new") } else { Reply::Silence },
        );
    write_file(&java_folder(cache.path(), mock.address()).join("snapshot/DEFAULT_GROUP/a"), "old");
    let client = with_cache(mock.address(), cache.path()).timeout(SHORT).build().unwrap();
    let started = Instant::now();
    for _ in 0..100 {
        assert_eq!(get(&client, "a").source(), Source::Snapshot);
        assert!(matches!(client.get("b"), Err(Error::Unreachable { .. })));
    }
    let requests = mock.calls().len() as u64;
    assert!(requests < 10 + started.elapsed().as_secs(), "{requests} requests");
    is_up.store(true, SeqCst);
    wait_until("gets reach the server again", || get(&client, "a").source() == Source::Server);
}

#[test]
fn a_get_is_repeated_after_nacoss_409_or_a_cut_connection() {
    for first in [|| Reply::new(409, "requested file is being modified"), || Reply::HangUp] {
        let calls = AtomicU32::new(0);
        let mock =
            Mock::start(
                move |_| if calls.fetch_add(1, SeqCst) == 0 { first() } else { Reply::config("1") },
            );
        assert_eq!(get(&client(mock.address()), "a").content(), "1");
    }
}

#[test]
fn a_compare_and_set_that_may_have_landed_is_not_sent_again() {
    let script =
        |call: &Call| if call.method == "GET" { Reply::new(200, "{}") } else { Reply::HangUp };
    let mocks = [(); 2].map(|()| Mock::start(script));
    let client = client(format!("{},{}", mocks[0].address(), mocks[1].address()));
    let outcome = client.publish("a", Publish::new("1").if_md5(Md5::of("0")));
    assert!(matches!(outcome, Err(Error::Unreachable { .. })));
    assert_eq!(mocks.iter().map(|mock| mock.count(|call| call.method == "POST")).sum::<usize>(), 1);
}

#[test]
fn a_write_counts_only_if_the_server_says_true() {
    for (status, body) in [(200, "false"), (200, "<html>"), (404, "")] {
        let mock = Mock::start(move |_| Reply::new(status, body));
        let client = client(mock.address());
        assert!(client.publish("a", "1").is_err() && client.remove("a").is_err());
    }
}

#[test]
fn content_that_is_not_text_or_too_large_is_an_error() {
    for (body, cause) in [(vec![0xff], "UTF-8"), (vec![b'x'; 33 << 20], "limit")] {
        let mock = Mock::start(move |_| Reply::new(200, body.clone()));
        let error = client(mock.address()).get("a").unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_name_that_does_not_resolve_is_an_outage() {
    // An empty label fails in the resolver itself, with no query sent.
    let client = client("no..host");
    let watcher = Watcher::new(&client, "a");
    wait_until("the poll has failed", || client.status().problem.is_some());
    assert!(matches!(client.get("a"), Err(Error::Unreachable { .. })));
    watcher.expect_nothing();
}
