//! Health, state, listeners, metrics and the log.

use serde_json::json;

use crate::calls::{assert_contains, assert_has, column, guarded, md5, open};
use crate::support::{Process, wait_until};

#[test]
fn health_and_state_have_nacoss_shapes() {
    let (server, http) = open();
    assert_eq!(http.get("/v1/cs/health", &[]).text(), "UP");
    for probe in ["liveness", "readiness"] {
        assert_eq!(http.get(&format!("/v1/console/health/{probe}"), &[]).text(), "OK");
        assert_eq!(http.get(&format!("/v2/console/health/{probe}"), &[]).json()["data"], "ok");
    }
    let state = json!({ "standalone_mode": "standalone", "product": "tinacos" });
    assert_has(&http.get("/v1/console/server/state", &[]).json(), state);
    let member = json!({ "ip": "127.0.0.1", "port": server.address().port(), "state": "UP" });
    assert_has(&http.get("/v1/core/cluster/self", &[]).json()["data"], member.clone());
    assert_has(&http.get("/v1/core/cluster/nodes", &[]).json()["data"][0], member);
}

#[test]
fn listeners_are_listed_with_what_they_have_even_if_they_are_stale() {
    let (_server, http) = open();
    http.publish("a", "new");
    http.at("10.0.0.2").poll(30_000, &[("a", "old")]).answer();
    let _held = http.at("10.0.0.1").poll(30_000, &[("a", "new"), ("b", "")]);
    http.wait_for_holds(1);

    let own = http.on("GET", "/v1/tinacos/listeners", "a", &[]).json();
    assert_eq!(column(&own, "address"), json!(["10.0.0.1", "10.0.0.2"]));
    assert_eq!(column(&own, "current"), json!([true, false]));
    let by_config = json!({ "10.0.0.1": md5("new"), "10.0.0.2": md5("old") });
    let by_address = json!({ "a+DEFAULT_GROUP": md5("new"), "b+DEFAULT_GROUP": "" });
    for (path, expected) in [
        ("/v1/cs/configs/listener?dataId=a", &by_config),
        ("/v1/cs/communication/configWatchers?dataId=a", &by_config),
        ("/v1/cs/listener?ip=10.0.0.1", &by_address),
        ("/v1/cs/communication/watcherConfigs?ip=10.0.0.1", &by_address),
        ("/v1/cs/listener?ip=10.0.0.1&tenant=dev", &json!({})),
    ] {
        assert_eq!(&http.get(path, &[]).json()["lisentersGroupkeyStatus"], expected, "{path}");
    }
}

#[test]
fn metrics_count_what_happened() {
    let (_server, admin) = guarded();
    let (woken, _held) = (admin.poll(30_000, &[("a", "")]), admin.poll(30_000, &[("b", "")]));
    admin.wait_for_holds(2);
    let commits = admin.metric("commit_seconds_count");
    admin.publish("a", "1");
    woken.answer();
    admin.config("a");
    admin.config("b");
    admin.anonymous().config("a");
    for (name, value) in [
        (r#"requests_total{kind="get",status="2xx"}"#, 1.0),
        (r#"requests_total{kind="get",status="4xx"}"#, 2.0),
        (r#"requests_total{kind="write",status="2xx"}"#, 1.0),
        (r#"request_seconds_bucket{kind="get",le="+Inf"}"#, 3.0),
        (r#"refusals_total{reason="forbidden"}"#, 1.0),
        ("notifications_total", 1.0),
        ("held_polls", 1.0),
        ("configs", 1.0),
        ("commit_seconds_count", commits + 1.0),
    ] {
        assert_eq!(admin.metric(name), value, "{name}");
    }
    assert!(admin.metric("store_bytes") > 0.0);
}

#[test]
fn the_log_has_one_line_for_each_change_and_none_for_a_read() {
    let folder = tempfile::tempdir().unwrap();
    let server = Process::serve(folder.path(), &["--auth", "off"]);
    let (http, at_start) = (server.http().at("10.0.0.1"), server.log().lines().count());
    http.put("a", "1", &[("src_user", "ann\nforged line")]);
    http.config("a");
    http.config("absent");
    http.poll(30_000, &[("a", "")]).answer();
    http.status();
    http.remove("a", &[]);
    wait_until("the deletion is logged", || server.log().contains("delete"));
    let log = server.log();
    let [created, deleted] = log.lines().skip(at_start).collect::<Vec<_>>()[..] else {
        panic!("{log}")
    };
    assert_contains(created, "create DEFAULT_GROUP/a by \"annforged line\" from 10.0.0.1");
    assert_contains(deleted, "delete DEFAULT_GROUP/a by anonymous from 10.0.0.1");
}
