//! The wall clock jumps, as it does on a board that boots in 1970.

use std::fs;
use std::time::{Duration, Instant};

use crate::support::{Process, wait_until};

/// The loader expands `$LIB`. The `faketime` program would fail if a killed process with the same
/// id had left its semaphore behind.
const FAKETIME: &str = "/usr/$LIB/faketime/libfaketimeMT.so.1";
const HOLD: Duration = Duration::from_secs(1);

#[test]
#[ignore = "needs faketime"]
fn moving_the_wall_clock_changes_no_order_and_no_hold() {
    let folder = tempfile::tempdir().unwrap();
    let clock = folder.path().join("clock");
    let set_year = |year: &str| {
        let staged = clock.with_extension("new");
        fs::write(&staged, format!("@{year}-06-01 00:00:00\n")).unwrap();
        fs::rename(staged, &clock).unwrap();
    };
    set_year("2030");
    let mut command = Process::command(&folder.path().join("data"), &[]);
    command.env("LD_PRELOAD", FAKETIME).env("FAKETIME_TIMESTAMP_FILE", &clock);
    command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    let mut server = Process::start(&mut command);
    let http = server.http();

    let long = http.poll(120_000, &[("watched", "")]);
    let years = ["2099", "1970", "2036", "1999"];
    for year in years {
        let started = Instant::now();
        let short = http.poll(1_500, &[("other", "")]);
        wait_until("it is held, or was", || {
            http.status()["heldPolls"] == 2 || started.elapsed() > HOLD
        });
        set_year(year);
        http.publish("ordered", year);
        let served = http.config("ordered");
        assert_eq!(served.text(), year);
        assert!(served.header("Last-Modified").unwrap().contains(year), "the clock did not move");
        assert_eq!(short.answer().text(), "");
        assert!(started.elapsed() >= HOLD, "the hold ended early");
    }
    http.publish("watched", "1");
    assert_eq!(long.answer().changed(), ["watched"]);

    server.stop();
    let mut server = Process::start(&mut command);
    assert_eq!(server.http().config("ordered").text(), "1999");
    let history =
        server.http().get("/v1/tinacos/history?dataId=ordered&group=DEFAULT_GROUP", &[]).json();
    let versions = history["pageItems"].as_array().unwrap().iter().rev();
    let md5s: Vec<_> = versions.map(|version| version["md5"].as_str().unwrap()).collect();
    assert_eq!(md5s, years.map(|year| tinacos::Md5::of(year).to_string()));
    server.stop();
}
