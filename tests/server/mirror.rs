//! A mirror whose link works.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::time::Duration;

use serde_json::{Value, json};
use tinacos::client::{Client, Event};
use tinacos::server::{Builder, Server};
use tinacos::{Key, Publish};

use crate::calls::{CONFIGS, PASSWORD, assert_contains, assert_has, column, guarded, open, start};
use crate::support::{self, ADMIN_PASSWORD, Http, PATIENCE, wait_until};
use crate::transfer::zip;

pub fn mirror_of(upstream: SocketAddr) -> Builder {
    support::builder().upstream(Client::builder(upstream))
}

impl Http {
    pub fn upstream(&self) -> Value {
        self.status()["upstream"].take()
    }

    /// Until the mirror knows the cause, it only says that upstream is slow.
    #[track_caller]
    pub fn wait_for_excuse(&self, data_id: &str, cause: &str) {
        wait_until(cause, || self.config(data_id).with_status(503).contains(cause));
    }

    /// A loaded machine can make a first fetch too slow for one get.
    #[track_caller]
    pub fn wait_for(&self, data_id: &str, content: &str) {
        wait_until(&format!("{data_id} is {content}"), || {
            self.config(data_id).body == content.as_bytes()
        });
    }
}

fn follows_every_kind_of_change(central: &Http, data_id: &str) {
    let (_mirror, site) = start(mirror_of(central.address));
    central.put(data_id, "\u{feff}配置: 1\r\n", &[("type", "yaml")]);
    // An r-nacos that panicked while it started acknowledges writes and drops them.
    wait_until("upstream serves it", || central.config(data_id).status == 200);
    site.wait_for(data_id, "\u{feff}配置: 1\r\n");
    let [theirs, ours] = [central, &site].map(|http| http.config(data_id));
    assert_eq!(ours.header("Config-Type"), theirs.header("Config-Type").or(Some("text")));
    site.wait_for("never-published", "config data not exist\n");
    for (before, after) in [("\u{feff}配置: 1\r\n", "2"), ("2", ""), ("", "3"), ("3", "")] {
        let poll = site.poll(30_000, &[(data_id, before)]);
        site.wait_for_holds(1);
        if after.is_empty() {
            central.remove(data_id, &[])
        } else {
            central.publish(data_id, after)
        }
        assert_eq!(poll.answer().changed(), [data_id]);
        let expected = if after.is_empty() { "config data not exist\n" } else { after };
        assert_eq!(site.config(data_id).body, expected.as_bytes());
    }
    assert_has(&site.upstream(), json!({ "up": true, "ageSeconds": 0, "keys": 2, "betas": [] }));
}

#[test]
fn it_follows_a_tinacos() {
    let (_central, central) = open();
    follows_every_kind_of_change(&central, "a");
}

#[test]
#[ignore = "needs an r-nacos at TINACOS_TEST_RNACOS"]
fn it_follows_an_rnacos() {
    let address = std::env::var("TINACOS_TEST_RNACOS").expect("TINACOS_TEST_RNACOS, as ip:port");
    let data_id = format!("mirrored-{}", fastrand::u32(..));
    follows_every_kind_of_change(&Http::new(address.parse().unwrap()), &data_id);
}

#[test]
fn every_way_to_read_a_config_fetches_it() {
    let (_central, central) = open();
    let (_mirror, site) = start(mirror_of(central.address));
    let paths = [
        "/v2/cs/config",
        "/v1/cs/configs?show=all",
        "/v1/cs/configs/catalog",
        "/v1/tinacos/config",
    ];
    for (number, path) in paths.into_iter().enumerate() {
        central.put(&number.to_string(), "yaml", &[("type", "yaml"), ("encryptedDataKey", "k")]);
        let read = || site.on("GET", path, &number.to_string(), &[]);
        let answer = (0..8).map(|_| read()).find(|answer| answer.status != 503).unwrap();
        assert_contains(&answer.text(), "yaml");
    }
    assert_eq!(site.config("0").header("Encrypted-Data-Key"), Some("k"));
}

/// Fills a central server, and returns the data ids, each of which is its own content.
fn thousands(server: &Server) -> Vec<String> {
    let ids: Vec<_> = (0..3_100).map(|number| format!("key-{number}")).collect();
    ids.iter().for_each(|id| server.publish(&Key::named(id).unwrap(), &**id).unwrap());
    ids
}

#[test]
fn our_client_starts_cold_with_thousands_of_keys() {
    let (server, central) = open();
    let (ids, (mirror, _)) = (thousands(&server), start(mirror_of(central.address)));
    let cache = tempfile::tempdir().unwrap();
    let client = Client::builder(mirror.address()).cache_dir(cache.path()).snapshots(false);
    let (client, (sender, events)) = (client.build().unwrap(), crossbeam_channel::unbounded());
    let watch = |id| {
        let sender = sender.clone();
        client.watch(id, move |event| drop(sender.send(event))).unwrap()
    };
    let _subscriptions: Vec<_> = ids.iter().map(watch).collect();
    let next = || match events.recv_timeout(PATIENCE).unwrap() {
        Event::Changed { new, .. } => new.content().to_owned(),
        other => panic!("{other:?}"),
    };
    assert_eq!(ids.iter().map(|_| next()).collect::<HashSet<_>>(), ids.iter().cloned().collect());
    central.publish("key-3099", "changed");
    assert_eq!(next(), "changed");
}

#[test]
fn an_sdk_starts_cold_with_thousands_of_keys() {
    let (server, central) = open();
    let (ids, (_mirror, site)) = (thousands(&server), start(mirror_of(central.address)));
    let mut missing: Vec<_> = ids.iter().map(|id| (&**id, "")).collect();
    let mut sdk = site.no_hangup();
    while !missing.is_empty() {
        let changed: HashSet<_> =
            sdk.poll(30_000, &missing).answer().changed().into_iter().collect();
        // What a poll reports must be ready, or the SDK would spin.
        changed.iter().take(20).for_each(|id| assert_eq!(&site.config(id).text(), id));
        missing.retain(|(id, _)| !changed.contains(*id));
        sdk = site.clone();
    }
    central.publish("key-7", "changed");
    assert_eq!(site.poll(30_000, &[("key-7", "key-7")]).answer().changed(), ["key-7"]);
}

#[test]
fn listeners_add_no_upstream_polls() {
    let (_central, central) = open();
    let (_mirror, site) = start(mirror_of(central.address));
    central.publish("a", "1");
    site.wait_for("a", "1");
    central.wait_for_holds(1);
    let polls = || central.metric(r#"requests_total{kind="poll",status="2xx"}"#);
    let answered = polls();
    let listeners: Vec<_> = (0..200).map(|_| site.poll(30_000, &[("a", "1")])).collect();
    site.wait_for_holds(200);
    assert_eq!((polls(), central.metric("held_polls")), (answered, 1.0));
    central.publish("a", "2");
    listeners.into_iter().for_each(|poll| assert_eq!(poll.answer().changed(), ["a"]));
}

#[test]
fn writes_and_tags_are_refused_with_the_upstreams_address() {
    let (_central, central) = open();
    let (_mirror, site) = start(mirror_of(central.address));
    let upstream = central.address.to_string();
    let params = [("content", "1"), ("ids", "1"), ("revision", "1"), ("namespaceName", "n")];
    for (method, path) in [
        ("POST", CONFIGS),
        ("DELETE", CONFIGS),
        ("DELETE", "/v1/cs/configs?delType=ids"),
        ("POST", "/v2/cs/config"),
        ("POST", "/v1/tinacos/rollback"),
        ("POST", "/v1/tinacos/promote"),
        ("POST", "/v1/console/namespaces"),
    ] {
        assert_contains(&site.on(method, path, "a", &params).with_status(405), &upstream);
    }
    let import = site.send("POST", "/v1/tinacos/import", &zip(&[("a", "1")])).answer();
    assert_contains(&import.with_status(405), &upstream);
    let tagged = site.with("Vipserver-Tag", "blue");
    let by_parameter = site.on("GET", CONFIGS, "a", &[("tag", "blue")]);
    for refusal in [tagged.config("a"), tagged.poll(30_000, &[("a", "")]).answer(), by_parameter] {
        assert_contains(&refusal.with_status(400), &upstream);
    }
}

#[test]
fn a_beta_reaches_the_whole_site_and_status_says_so_until_it_is_promoted() {
    let (server, central) = open();
    let (_mirror, site) =
        start(mirror_of(central.address).auth(false).upstream_keep(Duration::from_secs(2)));
    central.publish("a", "base");
    let beta = Publish::new("beta").beta([[127, 0, 0, 1].into()]);
    server.publish(&Key::named("a").unwrap(), beta).unwrap();
    site.at("10.0.0.1").wait_for("a", "beta");
    assert_eq!(column(&site.upstream()["betas"], "dataId"), json!(["a"]));
    central.on("POST", "/v1/tinacos/promote", "a", &[]).text();
    wait_until("it is no beta", || {
        site.config("a").text() == "beta" && site.upstream()["betas"] == json!([])
    });
}

#[test]
fn it_has_its_own_account_upstream_and_its_own_users_at_home() {
    let (_central, central) = guarded();
    central.user("site", &[(":*:config/site-*", "r")]);
    ["site-a", "site-b", "secret"].iter().for_each(|id| central.publish(id, "1"));
    let upstream = Client::builder(central.address).credentials("site", PASSWORD);
    let (_mirror, site) = start(support::builder().auth(true).upstream(upstream));
    site.config("site-a").with_status(403);
    let admin = site.login("admin", ADMIN_PASSWORD);
    let device = admin.user("device", &[(":*:config/site-a", "r")]);
    device.wait_for("site-a", "1");
    device.config("site-b").with_status(403);
    assert_eq!(admin.upstream()["keys"], 1);

    admin.wait_for_excuse("secret", "may not read");
    central.publish("site-a", "2");
    device.wait_for("site-a", "2");
    let problem = "1 of 2 configs cannot be copied; the log says why";
    assert_has(&admin.upstream(), json!({ "up": true, "ageSeconds": 0, "problem": problem }));
}

#[test]
fn a_folder_is_either_a_mirrors_or_a_servers() {
    let (_central, central) = open();
    let [own, copy] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (server, http) = start(support::builder().data_dir(own.path()));
    http.publish("a", "1");
    drop((server, start(mirror_of(central.address).data_dir(copy.path()))));
    for wrong in
        [mirror_of(central.address).data_dir(own.path()), support::builder().data_dir(copy.path())]
    {
        assert_contains(&wrong.start().unwrap_err().to_string(), "another folder");
    }
}

#[test]
#[ignore = "needs half a minute and a release build"]
fn long_form_a_mirror_full_of_absent_names_makes_room_for_a_real_config() {
    let (_central, central) = open();
    let (_mirror, site) = start(mirror_of(central.address));
    for batch in 0..10 {
        let names: Vec<String> = (0..10_000).map(|number| format!("{batch}-{number}")).collect();
        let held: Vec<(&str, &str)> = names.iter().map(|name| (name.as_str(), "")).collect();
        site.with("Long-Pulling-Timeout-No-Hangup", "true").poll(30_000, &held).answer().text();
    }
    central.publish("real", "1");
    assert_contains(&site.config("real").with_status(503), "100000 keys");
    std::thread::sleep(Duration::from_secs(10));
    site.wait_for("real", "1");
}
