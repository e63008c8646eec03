//! A mirror whose link, account or disk fails.

use std::process::Command;
use std::time::Duration;

use serde_json::json;
use tinacos::client::Client;

use crate::calls::{PASSWORD, assert_contains, assert_has, guarded, open, start};
use crate::link::{Link, State};
use crate::mirror::mirror_of;
use crate::support::{self, Http, Process, wait_until};

#[track_caller]
fn wait_for_link(site: &Http, up: bool) {
    wait_until(&format!("upstream is up: {up}"), || site.upstream()["up"] == up);
}

#[track_caller]
fn wait_for_age(site: &Http) {
    wait_until("the copy has an age", || site.upstream()["ageSeconds"].as_u64() >= Some(1));
}

#[test]
fn it_serves_what_it_has_through_an_outage_and_a_reboot_and_then_catches_up() {
    let (_central, central) = open();
    let (link, folder) = (Link::to(central.address), tempfile::tempdir().unwrap());
    let boot = || Process::serve(folder.path(), &["--upstream", &link.address.to_string()]);
    ["known", "doomed", "unseen"].iter().for_each(|id| central.publish(id, "1"));
    let mirror = boot();
    ["known", "doomed"].iter().for_each(|id| mirror.http().wait_for(id, "1"));
    mirror.http().wait_for("absent", "config data not exist\n");

    link.set(State::Cut);
    central.publish("known", "2");
    central.remove("doomed", &[]);
    let check = |site: &Http| {
        wait_for_link(site, false);
        assert_eq!(site.config("known").text(), "1");
        site.config("absent").with_status(404);
        assert_contains(&site.config("unseen").with_status(503), "never seen");
        site.on("GET", "/v1/tinacos/config", "unseen", &[]).with_status(503);
        assert_eq!(site.no_hangup().poll(30_000, &[("unseen", "snapshot")]).answer().text(), "");
        wait_for_age(site);
        assert_eq!(site.metric("upstream_up"), 0.0);
        assert!(site.metric("upstream_age_seconds") >= 1.0);
    };
    check(&mirror.http());
    drop(mirror);
    let mirror = boot();
    let site = mirror.http();
    check(&site);

    let polls = [("known", "1"), ("doomed", "1"), ("unseen", "snapshot")]
        .map(|held| site.poll(30_000, &[held]));
    site.wait_for_holds(3);
    link.set(State::Up);
    assert_eq!(polls.map(|poll| poll.answer().changed()), [["known"], ["doomed"], ["unseen"]]);
    assert_eq!([site.config("known").text(), site.config("unseen").text()], ["2", "1"]);
    site.config("doomed").with_status(404);
    assert_has(&site.upstream(), json!({ "up": true, "ageSeconds": 0 }));
}

#[test]
fn a_black_hole_blocks_no_get_and_is_noticed() {
    let (_central, central) = open();
    let link = Link::to(central.address);
    let upstream = Client::builder(link.address).poll_timeout(Duration::from_secs(2));
    let (_mirror, site) = start(support::builder().upstream(upstream));
    central.publish("known", "1");
    site.wait_for("known", "1");

    link.set(State::BlackHole);
    central.publish("known", "2");
    let get = |number| site.send("GET", &format!("/v1/cs/configs?group=G&dataId={number}"), b"");
    let waiting: Vec<_> = (0..100).map(get).collect();
    assert_eq!(site.config("known").text(), "1");
    waiting.into_iter().for_each(|get| drop(get.answer().with_status(503)));
    wait_for_link(&site, false);
    site.wait_for_excuse("unseen", "cannot reach");
    link.set(State::Up);
    site.wait_for("known", "2");
}

#[test]
fn unused_keys_are_dropped_but_never_while_the_link_is_down() {
    let (_central, central) = open();
    let (link, keep) = (Link::to(central.address), Duration::from_secs(2));
    let (_mirror, site) = start(mirror_of(link.address).upstream_keep(keep));
    ["used", "unused"].iter().for_each(|id| central.publish(id, "1"));
    wait_until("both are there", || {
        ["used", "unused"].map(|id| site.config(id).status) == [200; 2]
    });
    link.set(State::Cut);
    std::thread::sleep(keep * 2 + keep / 4);
    assert_eq!(site.status()["configs"], 2);
    assert_eq!(site.config("used").text(), "1");
    link.set(State::Up);
    wait_until("one is dropped", || {
        site.config("used").text() == "1" && site.status()["configs"] == 1
    });
    central.publish("unused", "2");
    site.wait_for("unused", "2");
}

/// Revokes a mirror's account, gives it back, and leaves the rest to `then`.
fn revoke_and_restore(then: impl FnOnce(&Http)) {
    let (_central, central) = guarded();
    central.user("site", &[("*", "r")]);
    central.publish("a", "1");
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--upstream", &central.address.to_string(), "--upstream-user", "site"];
    let mut command = Process::command(folder.path(), &flags);
    let mirror = Process::start(command.env("TINACOS_UPSTREAM_PASSWORD", PASSWORD));
    let site = mirror.http();
    site.wait_for("a", "1");

    central.call("DELETE", "/v1/auth/users", &[("username", "site")]).text();
    central.publish("a", "2");
    wait_for_link(&site, false);
    wait_for_age(&site);
    assert_eq!(site.config("a").text(), "1");
    site.wait_for_excuse("unseen", "cannot log in as site");
    assert_contains(site.upstream()["problem"].as_str().unwrap(), "cannot log in as site");
    assert_eq!(mirror.log().matches("cannot log in as site").count(), 1, "{}", mirror.log());

    central.user("site", &[("*", "r")]);
    then(&site);
}

#[test]
fn a_revoked_account_is_seen_and_costs_no_config() {
    revoke_and_restore(|site| assert_eq!(site.config("a").status, 200));
}

#[test]
#[ignore = "needs up to a minute, for which a refused client backs off"]
fn long_form_a_restored_account_is_used_again() {
    revoke_and_restore(|site| {
        let mut seconds = (0..120).inspect(|_| std::thread::sleep(Duration::from_secs(1)));
        assert!(seconds.any(|_| site.config("a").text() == "2"));
        wait_for_link(site, true);
    });
}

#[test]
fn a_new_mirror_tries_its_link_before_anybody_asks() {
    let (_central, central) = guarded();
    central.user("site", &[("dev:*:*", "r")]);
    let [right, wrong] = [PASSWORD, "wrong"].map(|password| {
        let folder = tempfile::tempdir().unwrap();
        let flags = ["--upstream", &central.address.to_string(), "--upstream-user", "site"];
        let mut command = Process::command(folder.path(), &flags);
        (Process::start(command.env("TINACOS_UPSTREAM_PASSWORD", password)), folder)
    });
    wait_for_link(&right.0.http(), true);
    wait_until("the password is refused", || wrong.0.log().contains("cannot log in as site"));
    wait_for_link(&wrong.0.http(), false);
}

/// A limit of 0 on file sizes fails writes as a full disk does, and needs no root.
#[test]
#[ignore = "needs prlimit"]
fn a_full_disk_keeps_the_old_copy_shows_and_heals() {
    let (_central, central) = open();
    let folder = tempfile::tempdir().unwrap();
    let serve = Process::command(folder.path(), &["--upstream", &central.address.to_string()]);
    let mut command = Command::new("sh");
    command.args(["-c", "trap '' XFSZ; exec \"$@\" --listen 127.0.0.1:0", "sh"]);
    let mirror = Process::start(command.arg(serve.get_program()).args(serve.get_args()));
    let limit_files = |size: &str| {
        let flags = [format!("--pid={}", mirror.child.id()), format!("--fsize={size}:")];
        assert!(Command::new("prlimit").args(flags).status().unwrap().success());
    };
    let site = mirror.http();
    ["a", "unseen"].iter().for_each(|id| central.publish(id, "1"));
    site.wait_for("a", "1");

    limit_files("0");
    central.publish("a", "2");
    wait_until("status has the problem", || site.status()["problem"].is_string());
    wait_for_age(&site);
    assert_eq!(site.config("a").text(), "1");
    site.wait_for_excuse("unseen", "the store failed");

    limit_files("unlimited");
    site.wait_for("a", "2");
    site.wait_for("unseen", "1");
    wait_until("status has no problem and no age", || {
        site.status()["problem"].is_null() && site.upstream()["ageSeconds"] == 0
    });
}
