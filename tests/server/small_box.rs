//! Memory and flash.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use tinacos::Key;

use crate::calls::open;
use crate::support::{self, Http, Process};

fn files(folder: &Path) -> Vec<(u64, SystemTime)> {
    let metadata = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().metadata().unwrap());
    metadata.map(|file| (file.len(), file.modified().unwrap())).collect()
}

fn reads_write_nothing(rest: Duration) {
    let (_central, central) = open();
    central.publish("a", "1");
    let [own, copy] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let server = Process::serve(own.path(), &[]);
    let mirror = Process::serve(copy.path(), &["--upstream", &central.address.to_string()]);
    server.http().publish("a", "1");
    mirror.http().wait_for("a", "1");
    let read = |http: Http| {
        http.config("a").text();
        http.poll(1_000, &[("a", "1")]).answer().text();
        http.versions("a");
        http.status();
    };
    // The first read after a change leaves a mark in SQLite's shared index.
    [server.http(), mirror.http()].into_iter().for_each(read);
    let before = [files(own.path()), files(copy.path())];
    [server.http(), mirror.http()].into_iter().for_each(read);
    std::thread::sleep(rest);
    assert_eq!([files(own.path()), files(copy.path())], before);
}

#[test]
fn reading_writes_nothing() {
    reads_write_nothing(Duration::ZERO);
}

#[test]
#[ignore = "needs over a minute"]
fn long_form_resting_writes_nothing() {
    reads_write_nothing(Duration::from_secs(65));
}

#[test]
#[ignore = "needs 2 GB of disk and a release build"]
fn long_form_native_a_gigabyte_is_served_and_mirrored_within_32_mb() {
    const CONFIGS: usize = 10_500;
    let content = |number: usize| format!("{number:099}\n").repeat(1_000);
    let [own, copy] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let filler = support::builder().data_dir(own.path()).start().unwrap();
    for number in 0..CONFIGS {
        filler.publish(&Key::named(&number.to_string()).unwrap(), content(number)).unwrap();
    }
    drop(filler);

    let server = Process::serve(own.path(), &[]);
    let mirror = Process::serve(copy.path(), &["--upstream", &server.address.to_string()]);
    let (central, site) = (server.http(), mirror.http());
    let ids: Vec<_> = (0..CONFIGS).map(|number| number.to_string()).collect();
    for shard in ids.chunks(3_000) {
        let cold: Vec<_> = shard.iter().map(|id| (&**id, "")).collect();
        site.no_hangup().poll(30_000, &cold).answer().text();
    }
    let mut copied = 0;
    while copied < CONFIGS {
        let before = copied;
        support::wait_until("the copy grows", || {
            copied = site.metric("configs") as usize;
            copied > before
        });
        std::thread::sleep(Duration::from_millis(200));
    }
    for (number, id) in ids.iter().enumerate() {
        assert!([&central, &site].iter().all(|http| http.config(id).text() == content(number)));
    }
    ids.iter().take(200).for_each(|id| central.publish(id, &content(CONFIGS)));
    site.wait_for("199", &content(CONFIGS));
    let found = central.get("/v1/tinacos/configs", &[("content", &format!("{:099}", 777))]).json();
    assert_eq!(found["totalCount"], 1);

    let peaks = [server, mirror].map(|process| support::status_of(process.child.id(), "VmHWM"));
    println!("peak resident KiB of the server and the mirror: {peaks:?}");
    assert!(peaks.iter().all(|&peak| peak < 32 << 10), "{peaks:?} KiB");
}
