//! Users, roles and what their permissions reach. The route table has its own walk beside it.

use serde_json::json;

use crate::calls::{CONFIGS, PASSWORD, assert_contains, assert_has, column, guarded};
use crate::transfer::{clone, unzip, zip};

#[test]
fn nacoss_endpoints_manage_users_roles_and_permissions() {
    let (_server, admin) = guarded();
    let call = |method, family: &str, params: &[_]| {
        admin.call(method, &format!("/v1/auth/{family}"), params)
    };
    let (user, role) =
        ([("username", "ann"), ("password", PASSWORD)], [("username", "ann"), ("role", "ops")]);
    let right = [("role", "ops"), ("resource", ":*:*"), ("action", "r")];
    assert_eq!(call("POST", "users", &user).json()["message"], "create user ok!");
    assert_contains(&call("POST", "users", &user).with_status(400), "already exist");
    assert_contains(&call("POST", "permissions", &right).with_status(400), "not found");
    let ann = admin.anonymous().login("ann", PASSWORD);
    ann.config("a").with_status(403);
    call("POST", "roles", &role).text();
    call("POST", "permissions", &right).text();
    ann.config("a").with_status(404);

    let listed = |family, params| call("GET", family, params).json();
    assert_eq!(
        listed("users", &[])["pageItems"],
        json!([{ "username": "admin" }, { "username": "ann" }])
    );
    assert_eq!(listed("users/search", &[("username", "nn")]), json!(["ann"]));
    assert_eq!(listed("roles", &role)["pageItems"], json!([{ "role": "ops", "username": "ann" }]));
    assert_eq!(listed("roles/search", &[("role", "p")]), json!(["ops"]));
    let rows = json!([{ "role": "ops", "resource": ":*:*", "action": "r" }]);
    assert_eq!(listed("permissions", &right)["pageItems"], rows);
    assert_has(&ann.get("/v1/tinacos/me", &[]).json(), json!({ "admin": false, "roles": ["ops"] }));

    for (family, params) in [("permissions", &right[..]), ("roles", &role)] {
        let poll = ann.poll(30_000, &[("a", "")]);
        admin.wait_for_holds(1);
        call("DELETE", family, params).text();
        assert_contains(&poll.answer().with_status(403), "authorization failed!");
        ann.config("a").with_status(403);
        call("POST", family, params).text();
    }
}

#[test]
fn the_last_admin_stays_and_nobody_becomes_one_by_the_way() {
    let (_server, admin) = guarded();
    let ann = admin.user("ann", &[("*", "rw")]);
    admin.call("DELETE", "/v1/auth/users", &[("username", "admin")]).with_status(400);
    admin.call("DELETE", "/v1/auth/roles", &[("role", "ROLE_ADMIN")]).with_status(400);
    admin.post("/v1/auth/roles", &[("username", "ann"), ("role", "ROLE_ADMIN")]).with_status(400);
    ann.get("/v1/auth/users", &[]).with_status(403);
    let set =
        |name| ann.call("PUT", "/v1/auth/users", &[("username", name), ("newPassword", "new")]);
    set("admin").with_status(403);
    set("ann").text();
}

#[test]
fn permissions_are_globs_on_each_name() {
    let (_server, admin) = guarded();
    let rights = [("dev:SHOP:config/db.*", "r"), ("public:*:config/*-out", "w"), ("t*:G:*", "rw")];
    let user = admin.user("ann", &rights);
    for (tenant, group, data_id, reads, writes) in [
        ("dev", "SHOP", "db.yml", true, false),
        ("dev", "SHOP", "dbxyml", false, false),
        ("dev", "shop", "db.yml", false, false),
        ("dev2", "SHOP", "db.yml", false, false),
        ("", "ANY", "log-out", false, true),
        ("test", "G", "a", true, true),
        ("test:G", "H", "a", false, false),
        ("test", "G:H", "a", false, false),
    ] {
        let place = [("tenant", tenant), ("group", group)];
        admin.put(data_id, "1", &place);
        let statuses =
            [user.on("GET", CONFIGS, data_id, &place), user.try_put(data_id, "2", &place)];
        let expected = [reads, writes].map(|may| if may { 200 } else { 403 });
        assert_eq!(statuses.map(|answer| answer.status), expected, "{tenant} {group} {data_id}");
    }
    for (resource, action) in [("dev", "r"), ("dev:(a|b):*", "r"), ("dev:*:*", "x")] {
        let right = [("role", "ann"), ("resource", resource), ("action", action)];
        admin.post("/v1/auth/permissions", &right).with_status(400);
    }
}

#[test]
fn a_poll_is_refused_for_each_key_that_is_not_the_callers() {
    let (_server, admin) = guarded();
    let user = admin.user("ann", &[("dev:*:*", "r")]);
    let records = "a\x02G\x02\x02dev\x01b\x02G\x02\x02prod\x01c\x02G\x02\x01";
    let refusal = user.long().listen(records).answer().json_with_status(403);
    assert_eq!(column(&refusal["refused"], "dataId"), json!(["b", "c"]));
}

#[test]
fn lists_show_and_batches_touch_only_what_the_caller_may() {
    let (_server, admin) = guarded();
    let user = admin.user("ann", &[(":*:config/mine*", "rw")]);
    admin.publish("mine", "shared word");
    admin.publish("theirs", "shared word");
    admin.put("theirs", "1", &[("tenant", "prod")]);
    admin.poll(30_000, &[("mine", ""), ("theirs", "")]).answer();

    for path in ["/v1/cs/configs?search=blur&tenant=*", "/v1/tinacos/configs?content=word"] {
        let page = user.get(path, &[]).json();
        assert_eq!((column(&page, "dataId"), &page["totalCount"]), (json!(["mine"]), &json!(1)));
    }
    assert_eq!(unzip(user.get("/v1/cs/configs?export=true", &[])), ["DEFAULT_GROUP/mine"]);
    let watched = user.get("/v1/cs/listener?ip=127.0.0.1", &[]).json();
    assert_eq!(watched["lisentersGroupkeyStatus"], json!({ "mine+DEFAULT_GROUP": "" }));
    let namespaces = user.get("/v1/console/namespaces", &[]).json();
    assert_eq!(column(&namespaces["data"], "configCount"), json!([1]));

    let before = admin.status()["revision"].clone();
    let (mine, theirs) = (admin.id("mine", &[]), admin.id("theirs", &[]));
    let both = format!("{mine},{theirs}");
    let archive = zip(&[("mine-2", "1"), ("theirs-2", "1")]);
    for refusal in [
        user.call("DELETE", "/v1/cs/configs?delType=ids", &[("ids", &both)]),
        user.get("/v1/cs/configs?export=true", &[("ids", &both)]),
        clone(&user, "", json!([{ "cfgId": theirs, "dataId": "mine-2" }])),
        clone(&user, "", json!([{ "cfgId": mine, "dataId": "theirs-2" }])),
        user.send("POST", "/v1/tinacos/import", &archive).answer(),
    ] {
        refusal.with_status(403);
    }
    let their_row = column(&admin.versions("theirs"), "revision")[0].to_string();
    for (method, path) in
        [("GET", "/v1/cs/history"), ("GET", "/v1/tinacos/config"), ("POST", "/v1/tinacos/rollback")]
    {
        user.on(method, path, "mine", &[("nid", &their_row), ("revision", &their_row)])
            .with_status(404);
    }
    assert_eq!(admin.status()["revision"], before);
}

#[test]
fn the_author_is_the_user_whatever_the_request_claims() {
    let (_server, admin) = guarded();
    admin.put("a", "1", &[("src_user", "somebody else")]);
    assert_eq!(column(&admin.versions("a"), "author"), json!(["admin"]));
}
