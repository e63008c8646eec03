//! What is done on one node holds on all.

use serde_json::json;

use super::cluster::{admin, cluster, wait_for_members};
use crate::store::history;
use crate::support::{ADMIN_PASSWORD, program, wait_until};

#[test]
#[ignore = "needs mariadbd"]
fn users_permissions_and_tokens_are_shared() {
    let (_database, [a, b, c]) = cluster(&["--auth=on"]);
    let root = admin(&a);
    root.publish("x", "1");
    root.post("/v1/auth/users", &[("username", "ann"), ("password", "first password")]).text();
    let login = b.post("/v1/auth/login", &[("username", "ann"), ("password", "first password")]);
    let ann = c.with(
        "Authorization",
        &format!("Bearer {}", login.json()["accessToken"].as_str().unwrap()),
    );
    ann.config("x").with_status(403);

    root.post("/v1/auth/roles", &[("username", "ann"), ("role", "readers")]).text();
    let permission = [("role", "readers"), ("resource", ":*:*"), ("action", "r")];
    root.post("/v1/auth/permissions", &permission).text();
    assert_eq!(ann.config("x").text(), "1");

    let hold = ann.poll(30_000, &[("x", "1")]);
    admin(&c).wait_for_holds(1);
    root.call("DELETE", "/v1/auth/users", &[("username", "ann")]).text();
    hold.answer().with_status(403);
    ann.config("x").with_status(403);
}

#[test]
#[ignore = "needs mariadbd"]
fn only_nodes_may_nudge() {
    let (database, [a, b, _c]) = cluster(&["--auth=on"]);
    let stored: Vec<String> =
        database.query("SELECT value FROM records WHERE name = 'node secret'");
    let bytes: Vec<u8> = serde_json::from_str(&stored[0]).unwrap();
    let secret: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let node = a.with("Tinacos-Node", &secret);
    for path in
        ["/v1/cs/communication/dataChange", "/v1/tinacos/node/news", "/v1/tinacos/node/listeners"]
    {
        let params = [("revision", "0"), ("ip", "127.0.0.1")];
        for stranger in [(*a).clone(), a.with("Tinacos-Node", "guess"), admin(&a)] {
            stranger.get(path, &params).with_status(403);
        }
        node.get(path, &params).text();
    }
    admin(&a).publish("x", "1");
    node.config("x").with_status(403);
    // The nodes' own calls get through.
    let _hold = admin(&b).poll(30_000, &[("x", "1")]);
    admin(&b).wait_for_holds(1);
    let root = admin(&a);
    wait_until("one node learns the other's listener", || {
        let listeners = root.get("/v1/tinacos/listeners?group=DEFAULT_GROUP&dataId=x", &[]).json();
        listeners.as_array().unwrap().len() == 1
    });
    let log = a.process.log();
    assert!(!log.contains(&secret) && !log.contains("the server refused"), "{log}");
}

#[test]
#[ignore = "needs mariadbd"]
fn namespaces_betas_and_history_are_shared() {
    let (_database, [a, b, c]) = cluster(&["--auth=off"]);
    a.post("/v1/console/namespaces", &[("customNamespaceId", "dev"), ("namespaceName", "Dev")])
        .text();
    assert_eq!(b.get("/v1/console/namespaces", &[]).json()["data"][1]["namespace"], "dev");

    a.publish("x", "1");
    b.publish("x", "2");
    let x = |path: &str| format!("{path}?group=DEFAULT_GROUP&dataId=x");
    let canary = c.with("X-Forwarded-For", "192.0.2.7");
    let hold = canary.poll(30_000, &[("x", "2")]);
    a.post(&x("/v1/cs/configs"), &[("content", "beta"), ("betaIps", "192.0.2.7")]).text();
    assert_eq!(hold.answer().changed(), ["x"]);
    assert_eq!((&*canary.config("x").text(), &*c.config("x").text()), ("beta", "2"));
    b.call("DELETE", &x("/v1/cs/configs"), &[("beta", "true")]).text();
    assert_eq!(canary.config("x").text(), "2");

    let versions = history(&c, "x");
    assert_eq!(versions.len(), 2);
    c.post(&x("/v1/tinacos/rollback"), &[("revision", &versions[1]["revision"].to_string())])
        .text();
    assert_eq!(a.config("x").text(), "1");
}

#[test]
#[ignore = "needs mariadbd"]
fn node_and_listener_lists_cover_the_cluster() {
    let (_database, mut nodes) = cluster(&["--auth=on"]);
    let [a, b, c] = nodes.each_ref().map(|node| admin(node));
    a.publish("x", "1");
    let _holds =
        [(&a, "192.0.2.1"), (&b, "192.0.2.2"), (&c, "192.0.2.3")].map(|(node, address)| {
            let hold = node.with("X-Forwarded-For", address).poll(30_000, &[("x", "1")]);
            node.wait_for_holds(1);
            hold
        });
    let listed = |path: &str| {
        a.get(path, &[("group", "DEFAULT_GROUP"), ("dataId", "x")]).json()["lisentersGroupkeyStatus"].clone()
    };
    let md5 = tinacos::Md5::of("1");
    let all = json!({ "192.0.2.1": md5, "192.0.2.2": md5, "192.0.2.3": md5 });
    // A node that is slow to answer is left out.
    wait_until("all are listed", || listed("/v1/cs/configs/listener") == all);
    assert_eq!(listed("/v1/cs/communication/configWatchers"), json!({ "192.0.2.1": md5 }));
    wait_until("another node's host is listed", || {
        listed("/v1/cs/listener?ip=192.0.2.3") == json!({ "x+DEFAULT_GROUP": md5 })
    });

    let mut status = program();
    status.args(["status", "--server", &a.address.to_string(), "--user", "admin"]);
    let status = status.env("TINACOS_PASSWORD", ADMIN_PASSWORD).output().unwrap();
    let printed = String::from_utf8([status.stdout, status.stderr].concat()).unwrap();
    assert!(nodes.iter().all(|node| printed.contains(&node.address.to_string())), "{printed}");

    // A node that stops leaves the list. One that dies is shown as down.
    nodes[1].process.stop();
    nodes[2].kill();
    wait_for_members(&a, 1);
    wait_until("the list says so", || {
        let members = a.get("/v1/core/cluster/nodes", &[]).json();
        let state_of = |node: &crate::support::Http| {
            let mut members = members["data"].as_array().unwrap().iter();
            members.find(|member| member["port"] == node.address.port()).map(|m| m["state"].clone())
        };
        [&a, &c].map(state_of) == [Some("UP".into()), Some("DOWN".into())] && state_of(&b).is_none()
    });
    assert_eq!(listed("/v1/cs/configs/listener"), json!({ "192.0.2.1": md5 }));
}
