//! Typed live configs.

use std::net::TcpListener;
use std::time::Duration;

use serde::Deserialize;
use tinacos::ConfigType;
use tinacos::client::{self, Client, Source};
use tinacos::live::{Builder, Error, Live};

use crate::site::Site;
use crate::support::{self, PATIENCE, wait_until};

const ID: &str = "pump.properties";

#[derive(Debug, Deserialize)]
struct Pump {
    rpm: u32,
}

fn pump(client: &Client) -> Builder<Pump> {
    client.live_builder(ID).check(|pump: &Pump| (pump.rpm <= 3000).then_some(()).ok_or("too fast"))
}

fn state(live: &Live<Pump>) -> (u32, Option<Source>) {
    let current = live.get();
    (current.rpm, current.source())
}

#[track_caller]
fn wait_for(live: &Live<Pump>, rpm: u32, source: Source) {
    wait_until(&format!("{rpm} from the {source}"), || state(live) == (rpm, Some(source)));
}

#[test]
fn one_call_follows_each_format_and_outlives_its_client() {
    let site = Site::new();
    let texts = [(ID, "rpm=N\r\n"), ("pump.yml", "rpm: N\r\n"), ("pump.json", "{\"rpm\": N}")];
    for (id, text) in texts {
        site.publish(id, &format!("\u{feff}{}", text.replace('N', "1")));
        let live = site.client().live::<Pump>(id).unwrap();
        let first = live.get();
        assert_eq!(state(&live), (1, Some(Source::Server)));
        assert!(first.age().unwrap() < PATIENCE);
        assert!(live.wait_for_change(&first, Duration::from_millis(50)).is_none());

        site.publish(id, &text.replace('N', "2"));
        assert_eq!(live.wait_for_change(&first, PATIENCE).unwrap().rpm, 2);
        assert_eq!(live.wait_for_change(&first, Duration::ZERO).unwrap().rpm, 2);
        assert_eq!(first.rpm, 1);
    }
}

#[test]
fn bad_updates_are_reported_once_and_the_good_value_stays() {
    let site = Site::new();
    site.publish(ID, "rpm=1");
    let (report, reports) = crossbeam_channel::unbounded();
    let builder = pump(&site.client()).on_problem(move |error| drop(report.send(error.clone())));
    let live = builder.start().unwrap();
    let next_report = || {
        let error = reports.recv_timeout(PATIENCE).unwrap();
        assert_eq!(live.problem().unwrap().to_string(), error.to_string());
        assert_eq!(live.get().rpm, 1);
        error
    };
    site.publish(ID, "\nrpm=fast");
    assert!(matches!(next_report(), Error::Syntax(_, error) if error.line == 2));
    site.publish(ID, "rpm=9000");
    assert!(matches!(next_report(), Error::Rejected(_, reason) if reason == "too fast"));
    site.remove(ID);
    assert!(matches!(next_report(), Error::NotFound(_)));

    let seen = live.get();
    site.publish(ID, "rpm=1");
    wait_until("the problem is over", || live.problem().is_none());
    assert!(live.wait_for_change(&seen, Duration::ZERO).is_none());
    assert!(reports.is_empty());
}

#[test]
fn the_last_good_value_survives_restarts_online_and_offline() {
    for bad in [Some("rpm=fast"), Some("rpm=9000"), None] {
        let mut site = Site::new();
        site.publish(ID, "rpm=1");
        let live = pump(&site.client()).start().unwrap();
        site.publish(ID, "rpm=2");
        wait_for(&live, 2, Source::Server);
        bad.map_or_else(|| site.remove(ID), |content| site.publish(ID, content));
        wait_until("the update is refused", || live.problem().is_some());
        drop(live);

        let online = pump(&site.client()).start().unwrap();
        assert!(online.get().rpm == 2 && online.problem().is_some());
        drop(online);
        site.stop_server();
        for start in [Builder::start, Builder::start_at_once] {
            let offline = start(pump(&site.client()).fallback(Pump { rpm: 0 })).unwrap();
            assert_eq!(state(&offline), (2, Some(Source::Snapshot)), "{bad:?}");
        }
    }
}

#[test]
fn each_type_has_its_own_last_good_value() {
    #[derive(Deserialize)]
    struct Lenient {
        rpm: String,
    }
    let site = Site::new();
    site.publish(ID, "rpm=1");
    drop(site.client().live::<Pump>(ID).unwrap());
    site.publish(ID, "rpm=fast");
    assert_eq!(site.client().live::<Lenient>(ID).unwrap().get().rpm, "fast");
    assert_eq!(site.client().live::<Pump>(ID).unwrap().get().rpm, 1);
}

#[test]
fn a_start_at_once_does_not_wait_for_a_silent_server_and_catches_up() {
    let mut site = Site::new();
    site.publish(ID, "rpm=1");
    site.client().get(ID).unwrap();
    site.publish("other.properties", "rpm=3");
    site.stop_server();

    // With this timeout, a start that made a request would hang the test.
    let silent = TcpListener::bind(site.address).unwrap();
    let client = Client::builder(site.address).cache_dir(site.path("cache"));
    let client = client.timeout(Duration::from_secs(3600)).build().unwrap();
    let known = pump(&client).start_at_once().unwrap();
    let unknown = client.live_builder("other.properties").fallback(Pump { rpm: 0 });
    let unknown = unknown.start_at_once().unwrap();
    assert_eq!([state(&known), state(&unknown)], [(1, Some(Source::Snapshot)), (0, None)]);

    let seen = known.get();
    support::release(silent);
    site.start_server();
    wait_for(&unknown, 3, Source::Server);
    wait_for(&known, 1, Source::Server);
    assert!(known.wait_for_change(&seen, Duration::ZERO).is_none());
}

#[test]
fn with_no_value_at_all_the_start_names_the_cause() {
    let mut site = Site::new();
    assert!(matches!(pump(&site.client()).start_at_once(), Err(Error::NotFound(_))));
    site.publish("pump", "rpm: 1");
    assert!(matches!(site.client().live::<Pump>("pump"), Err(Error::Syntax(..))));
    let told = site.client().live_builder("pump").config_type(ConfigType::Yaml).start().unwrap();
    assert_eq!(state(&told).0, 1);
    site.stop_server();
    let unreachable = pump(&site.client()).start();
    assert!(matches!(unreachable, Err(Error::Client(client::Error::Unreachable { .. }))));

    let guarded = support::builder().auth(true).start().unwrap();
    let stranger = Client::builder(guarded.address()).cache_dir(site.path("cache")).build();
    let refused = pump(&stranger.unwrap()).fallback(Pump { rpm: 0 }).start();
    assert!(matches!(refused, Err(Error::Client(client::Error::Forbidden { .. }))));
}

#[test]
fn an_override_ends_with_its_file_even_if_the_server_has_nothing_good() {
    let site = Site::new();
    site.publish(ID, "rpm=1");
    let live = pump(&site.client()).start().unwrap();
    site.publish(ID, "rpm=9000");
    wait_until("the update is refused", || live.problem().is_some());
    site.write(&site.failover(ID), "rpm=5");
    wait_for(&live, 5, Source::Failover);
    std::fs::remove_file(site.path(&site.failover(ID))).unwrap();
    wait_for(&live, 1, Source::Snapshot);
}

#[test]
fn an_override_ends_with_its_file_even_if_no_server_ever_answered() {
    let mut site = Site::new();
    site.stop_server();
    site.write(&site.failover(ID), "rpm=5");
    let live = pump(&site.client()).fallback(Pump { rpm: 0 }).start().unwrap();
    wait_for(&live, 5, Source::Failover);
    std::fs::remove_file(site.path(&site.failover(ID))).unwrap();
    wait_until("the fallback is back", || live.get().rpm == 0);
}

#[test]
fn an_override_ends_with_its_file_even_if_no_good_value_is_on_disk() {
    let site = Site::new();
    let override_briefly = |live: &Live<Pump>, rpm| {
        site.write(&site.failover(ID), "rpm=5");
        wait_for(live, 5, Source::Failover);
        std::fs::remove_file(site.path(&site.failover(ID))).unwrap();
        wait_until("the override has ended", || live.get().rpm == rpm);
    };
    override_briefly(&pump(&site.client()).fallback(Pump { rpm: 0 }).start().unwrap(), 0);

    site.publish(ID, "rpm=1");
    let forgetful = Client::builder(site.address).cache_dir(site.path("cache")).snapshots(false);
    let live = pump(&forgetful.build().unwrap()).start().unwrap();
    site.publish(ID, "rpm=9000");
    wait_until("the update is refused", || live.problem().is_some());
    override_briefly(&live, 1);
}
