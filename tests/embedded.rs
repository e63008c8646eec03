//! The embedded server. One test has this binary to itself, because it counts threads.

#![cfg(feature = "server")]

#[path = "support/mod.rs"]
mod support;

use support::{Http, wait_until};
use tinacos::Key;
use tinacos::client::Client;
use tinacos::server::{Allocator, Error};

#[global_allocator]
static ALLOCATOR: Allocator = Allocator(std::alloc::System);

fn count(kind: &str) -> usize {
    std::fs::read_dir(format!("/proc/self/{kind}")).unwrap().count()
}

#[test]
fn the_handle_serves_its_host_and_its_drop_gives_everything_back() {
    let (folder, key) = (tempfile::tempdir().unwrap(), Key::named("a").unwrap());
    let on_disk = || support::builder().data_dir(folder.path());
    // In a static build this opens /dev/urandom, once for the whole process.
    getrandom::u32().unwrap();
    let before = (count("task"), count("fd"));

    let server = on_disk().start().unwrap();
    let (address, http) = (server.address(), Http::new(server.address()));
    assert!(matches!(on_disk().start(), Err(Error::InUse(_))));
    assert!(matches!(server.publish(&key, ""), Err(Error::Invalid(_))));
    let poll = http.poll(30_000, &[("a", "")]);
    http.wait_for_holds(1);
    server.publish(&key, "from the host").unwrap();
    assert_eq!(poll.answer().changed(), ["a"]);
    assert_eq!(http.config("a").text(), "from the host");
    http.publish("a", "from afar");

    let mirror = support::builder().auth(true).upstream(Client::builder(address)).start().unwrap();
    assert_eq!(mirror.get(&key).unwrap().as_deref(), Some("from afar"));
    assert!(matches!(mirror.publish(&key, "1"), Err(Error::Mirror(_))));
    // Enough to make the parsing wait for both servers.
    let long = "x".repeat(1 << 20);
    for _ in 0..8 {
        let target = format!("/v1/cs/configs?dataId=a&group=DEFAULT_GROUP&unknown={long}");
        assert_eq!(http.send("GET", &target, b"").answer().text(), "from afar");
    }
    let poll = http.poll(30_000, &[("b", "")]);
    http.wait_for_holds(2);
    drop((mirror, server));
    assert_eq!(poll.answer().text(), "");

    let again = on_disk().listen(address).start().unwrap();
    assert_eq!(again.get(&key).unwrap().as_deref(), Some("from afar"));
    assert_eq!([again.remove(&key).unwrap(), again.remove(&key).unwrap()], [true, false]);
    assert_eq!(again.get(&key).unwrap(), None);
    drop(again);
    wait_until("all threads and descriptors are gone", || (count("task"), count("fd")) == before);
}
