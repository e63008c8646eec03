//! Events, callbacks and subscriptions.

use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, unbounded};
use tinacos::client::{Client, Event};

use crate::fixture::*;
use crate::mock::{Call, Mock, PlainStore, Reply};
use crate::proxy::{Link, Proxy};
use crate::support::{self, Http, PATIENCE, wait_until};

#[test]
fn events_carry_both_values_and_the_keys_that_changed() {
    let server = support::server();
    let client = client(server.address());
    let watcher = Watcher::current(&client, "a.properties");
    let changes = |event: &Event| -> Vec<_> {
        let all = event.changes().unwrap().into_iter();
        all.map(|c| {
            format!("{} {}>{}", c.key, c.old.unwrap_or_default(), c.new.unwrap_or_default())
        })
        .collect()
    };

    client.publish("a.properties", "a=1\nb=2").unwrap();
    assert!(matches!(watcher.next(), Event::Changed { old: None, .. }));
    client.publish("a.properties", "a=1\nb=2").unwrap();
    client.publish("a.properties", "b=3\nc=4").unwrap();
    let event = watcher.next();
    assert!(matches!(&event, Event::Changed { old: Some(old), .. } if old.content() == "a=1\nb=2"));
    assert_eq!(changes(&event), ["a 1>", "b 2>3", "c >4"]);
    client.remove("a.properties").unwrap();
    let event = watcher.next();
    assert!(matches!(event, Event::Deleted { .. }));
    assert_eq!(changes(&event), ["b 3>", "c 4>"]);
    watcher.expect_nothing();
}

#[test]
fn a_dropped_subscription_ends_alone() {
    let server = support::server();
    let client = client(server.address());
    client.publish("a", "1").unwrap();
    let [first, second] = [(); 2].map(|()| Watcher::current(&client, "a"));
    first.expect("1");
    second.expect("1");
    drop(first.subscription);
    client.publish("a", "2").unwrap();
    second.expect("2");
    assert_eq!(first.events.recv_timeout(PATIENCE).unwrap_err(), RecvTimeoutError::Disconnected);
}

#[test]
fn get_and_watch_has_no_gap_and_never_goes_back() {
    let server = support::server();
    let client = client(server.address());
    client.publish("a", "0").unwrap();
    // This one keeps the key's entry alive, so that later watchers join one that may lag.
    let _earlier = Watcher::new(&client, "a");
    thread::scope(|scope| {
        scope.spawn(|| (1..=300).for_each(|n| server.publish(&key("a"), n.to_string()).unwrap()));
        let watchers = [(); 40].map(|()| {
            let (sender, events) = unbounded();
            let on_event = move |event| drop(sender.send(content(event)));
            (client.get_and_watch("a", on_event).unwrap(), events)
        });
        for ((first, _subscription), events) in watchers {
            let mut last: u32 = first.unwrap().content().parse().unwrap();
            while last < 300 {
                let next = events.recv_timeout(PATIENCE).unwrap().parse().unwrap();
                assert!(next > last, "{next} came after {last}");
                last = next;
            }
        }
    });
}

#[test]
fn a_key_added_during_a_hold_does_not_wait_for_its_end() {
    let server = support::server();
    let client = builder(server.address()).poll_timeout(Duration::from_secs(120)).build().unwrap();
    let first = Watcher::current(&client, "first");
    Http::new(server.address()).wait_for_holds(1);
    client.publish("second", "2").unwrap();
    Watcher::new(&client, "second").expect("2");
    client.publish("first", "1").unwrap();
    first.expect("1");
    assert!(client.status().up);
}

#[test]
fn keys_that_trickle_in_abandon_few_holds() {
    let server = support::server();
    let (client, http) = (client(server.address()), Http::new(server.address()));
    let started = Instant::now();
    let _watchers: Vec<_> = (0..60).map(|n| Watcher::current(&client, format!("k{n}"))).collect();
    let held = http.status()["heldPolls"].as_u64().unwrap();
    assert!(held <= most_abandoned_holds(started), "{held} holds");
}

#[test]
fn blocked_and_panicking_callbacks_hold_up_nobody_and_lose_nothing() {
    let server = support::server();
    let client = client(server.address());
    let ((release, released), (sender, seen)) = (unbounded::<()>(), unbounded());
    let blocked = [(); 20].map(|()| {
        let released = released.clone();
        client.watch("a", move |_| assert!(released.recv().is_err())).unwrap()
    });
    let slow = client.watch("a", move |event| {
        let _ = released.recv();
        sender.send(content(event)).unwrap();
        panic!("on purpose");
    });
    let (sender, quick) = unbounded();
    let _quick = client.watch("a", move |event| sender.send(content(event)).unwrap()).unwrap();
    for value in ["1", "2", "3"] {
        client.publish("a", value).unwrap();
        assert_eq!(quick.recv_timeout(PATIENCE).unwrap(), value);
    }
    drop((blocked, release));
    assert_eq!([(); 3].map(|()| seen.recv_timeout(PATIENCE).unwrap()), ["1", "2", "3"]);
    drop(slow);
}

#[test]
fn a_callback_may_use_the_client_and_drop_its_own_subscription() {
    let server = support::server();
    let client = client(server.address());
    let (inner, (hand_over, own)) = (client.clone(), unbounded());
    let subscription = client.watch("a", move |event| {
        Watcher::new(&inner, "a").expect(get(&inner, "a").content());
        drop(own.recv().unwrap());
        inner.publish("echo", content(event)).unwrap();
    });
    hand_over.send(subscription.unwrap()).unwrap();
    client.publish("a", "1").unwrap();
    Watcher::new(&client, "echo").expect("1");
}

#[test]
fn a_server_without_inline_answers_or_no_hangup_works_alike() {
    let store = PlainStore::default();
    let served = store.clone();
    let mock = Mock::start(move |call| served.answer(call));
    let client = client(mock.address());
    let absent = Watcher::current(&client, "a");
    store.set("b", "1");
    let present = Watcher::current(&client, "b");
    present.expect("1");
    store.set("a", "2");
    absent.expect("2");
    present.expect_nothing();
}

#[test]
fn inline_answers_need_no_get_and_quiet_holds_close_their_connection() {
    let mock = Mock::start(|call| {
        let config = serde_json::json!({
            "key": {"dataId": "a", "group": "DEFAULT_GROUP"},
            "content": "1", "md5": tinacos::Md5::of("1"), "type": "text",
        });
        let inline = Reply::new(200, format!(r#"{{"configs": [{config}]}}"#));
        if call.is_held_poll() { Reply::Silence } else { inline.with("Tinacos-Inline", true) }
    });
    let client = client(mock.address());
    let watcher = Watcher::new(&client, "a");
    watcher.expect("1");
    wait_until("a poll is held", || mock.count(Call::is_held_poll) == 1);
    let calls = mock.calls();
    assert!(calls.iter().all(|call| call.header("Tinacos-Inline") == Some("true")));
    assert_eq!(
        calls.iter().map(|call| call.header("Connection")).collect::<Vec<_>>(),
        [None, Some("close")]
    );
}

#[test]
fn status_shows_a_link_going_and_returning_without_waiting_for_a_hold() {
    let server = support::server();
    let proxy = Proxy::to(server.address());
    let client = builder(proxy.address()).poll_timeout(Duration::from_secs(120)).build().unwrap();
    assert!(!client.status().up && client.status().last_answer.is_none());
    let watcher = Watcher::current(&client, "a");
    assert!(client.status().up);
    proxy.set(Link::Cutting);
    server.publish(&key("a"), "lost").unwrap();
    wait_until("the link is down", || !client.status().up);
    let last_answer = client.status().last_answer;
    server.remove(&key("a")).unwrap();
    proxy.set(Link::Clear);
    wait_until("the link is up", || client.status().up);
    assert!(client.status().last_answer > last_answer);
    watcher.expect_nothing();
}

#[test]
fn dropping_the_last_clone_ends_every_thread() {
    fn is_shareable<T: Clone + Send + Sync>() {}
    is_shareable::<Client>();

    let Some(server) = child_argument() else {
        let server = support::server();
        server.publish(&key("a"), "1").unwrap();
        return assert_passes(&mut this_test_as_child(server.address()));
    };
    let cache = tempfile::tempdir().unwrap();
    let client = with_cache(&server, cache.path()).build().unwrap();
    let (clone, _subscription) = (client.clone(), client.watch("a", drop).unwrap());
    let watcher = Watcher::new(&client, "a");
    watcher.expect("1");
    drop(client);
    let http = Http::new(server.parse().unwrap());
    wait_until("a poll is held", || http.status()["heldPolls"] != 0);
    wait_until("one thread polls", || threads_named("tinacos-poll") == 1);
    drop(clone);
    assert_eq!(watcher.events.recv_timeout(PATIENCE).unwrap_err(), RecvTimeoutError::Disconnected);
    wait_until("the threads have ended", || threads_named("tinacos-") == 0);
}

#[test]
fn a_watch_starts_at_once_on_a_tinacos_with_fixed_polling() {
    let server = support::builder().fixed_polling(Duration::from_secs(120)).start().unwrap();
    server.publish(&key("a"), "1").unwrap();
    let minutes = Duration::from_secs(120);
    let client = builder(server.address()).timeout(minutes).poll_timeout(minutes).build().unwrap();
    Watcher::new(&client, "a").expect("1");
}

#[test]
fn a_nacos_with_fixed_polling_is_watched_although_it_holds_past_the_timeout() {
    let (store, timeout) = (PlainStore::default(), Duration::from_millis(500));
    let served = store.clone();
    let mock = Mock::start(move |call| {
        thread::sleep(if call.is_poll() { 2 * timeout } else { Duration::ZERO });
        served.answer(call)
    });
    store.set("a", "1");
    let client = builder(mock.address()).timeout(timeout).build().unwrap();
    let watcher = Watcher::new(&client, "a");
    watcher.expect("1");
    wait_until("a poll is held", || mock.count(Call::is_held_poll) > 0);
    store.set("a", "2");
    watcher.expect("2");
}
