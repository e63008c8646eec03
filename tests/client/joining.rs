//! A watcher that starts from a get may be ahead of the watch that it joins.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crossbeam_channel::{Receiver, Sender, unbounded};
use tinacos::client::Client;

use crate::fixture::*;
use crate::mock::{Mock, PlainStore};
use crate::support::{PATIENCE, wait_until};

const ID: &str = "a.json";

/// Serves a store, and can keep the answer to one get on its way.
struct SlowLink {
    store: PlainStore,
    mock: Mock,
    armed: Arc<AtomicBool>,
    release: Sender<()>,
}

impl SlowLink {
    fn serving(content: &str) -> Self {
        let (store, armed) = (PlainStore::default(), Arc::new(AtomicBool::new(false)));
        let (release, released) = unbounded();
        store.set(ID, content);
        let (served, delays) = (store.clone(), armed.clone());
        let mock = Mock::start(move |call| {
            let reply = served.answer(call);
            if !call.is_poll() && delays.swap(false, SeqCst) {
                let _ = released.recv();
            }
            reply
        });
        Self { store, mock, armed, release }
    }

    /// Returns once a get has been given `content`, which it does not receive until the release.
    fn delay(&self, content: &str, start_get: impl FnOnce()) {
        self.armed.store(true, SeqCst);
        self.store.set(ID, content);
        start_get();
        wait_until("the answer is on its way", || !self.armed.load(SeqCst));
    }
}

/// The config goes from 1 to 2 to `latest`, and `join` runs while the 2 is on its way to the client.
///
/// It returns the values that its watcher takes, and whatever keeps the watch alive.
fn assert_stays_ahead<T>(join: impl Fn(&Client, &str) -> (Receiver<String>, T)) {
    for latest in ["1", "3"] {
        let link = SlowLink::serving("1");
        let client = client(link.mock.address());
        let earlier = Watcher::current(&client, ID);
        earlier.expect("1");
        link.delay("2", || ());
        link.store.set(ID, latest);
        let (values, _watch) = join(&client, latest);
        link.release.send(()).unwrap();
        // If a join voided the answer for all, a stream of joins would starve this one.
        earlier.expect("2");
        earlier.expect(latest);
        link.store.set(ID, "4");
        assert_eq!(values.recv_timeout(PATIENCE).unwrap(), "4", "after {latest}");
    }
}

#[test]
fn get_and_watch_skips_an_older_value_that_is_on_its_way() {
    assert_stays_ahead(|client, latest| {
        let (sender, values) = unbounded();
        let on_event = move |event| drop(sender.send(content(event)));
        let (first, subscription) = client.get_and_watch(ID, on_event).unwrap();
        assert_eq!(first.unwrap().content(), latest);
        (values, subscription)
    });
}

#[test]
fn a_typed_config_skips_an_older_value_that_is_on_its_way() {
    assert_stays_ahead(|client, latest| {
        let (sender, values) = unbounded();
        let note = move |value: &u32| sender.send(value.to_string());
        let live = client.live_builder(ID).check(note).start().unwrap();
        assert_eq!(values.recv().unwrap(), latest);
        (values, live)
    });
}

#[test]
fn a_slow_get_does_not_take_the_snapshot_back() {
    for latest in ["1", "3"] {
        let (link, cache) = (SlowLink::serving("1"), tempfile::tempdir().unwrap());
        let client = with_cache(link.mock.address(), cache.path()).build().unwrap();
        get(&client, ID);
        std::thread::scope(|scope| {
            link.delay("2", || drop(scope.spawn(|| get(&client, ID))));
            link.store.set(ID, latest);
            get(&client, ID);
            link.release.send(()).unwrap();
        });
        drop(client);
        assert_eq!(std::fs::read_to_string(&files_under(cache.path())[0]).unwrap(), latest);
    }
}
