//! Namespaces, in both APIs.

use serde_json::json;

use crate::calls::{assert_contains, assert_has, column, open};

#[test]
fn a_namespace_is_created_renamed_and_deleted_once_it_is_empty() {
    let (_server, http) = open();
    let call = |method, params: &[_]| http.call(method, "/v1/console/namespaces", params);
    let create = |id| call("POST", &[("customNamespaceId", id), ("namespaceName", "Dev")]).json();
    assert_eq!(["dev", "dev", "public", "a b"].map(create), [true, false, false, false]);
    call("PUT", &[("namespace", "dev"), ("namespaceShowName", "开发"), ("namespaceDesc", "d")])
        .text();
    http.put("a", "1", &[("tenant", "dev")]);
    http.put("a", "1", &[("tenant", "unlisted")]);
    let listed = call("GET", &[]).json();
    assert_eq!(column(&listed["data"], "namespace"), json!(["", "dev", "unlisted"]));
    let expected = json!({
        "namespace": "dev", "namespaceShowName": "开发", "namespaceDesc": "d",
        "configCount": 1, "quota": 200, "type": 2,
    });
    assert_eq!(call("GET", &[("show", "all"), ("namespaceId", "dev")]).json(), expected);

    let exists =
        || call("GET", &[("checkNamespaceIdExist", "true"), ("customNamespaceId", "dev")]).json();
    let delete = |id| call("DELETE", &[("namespaceId", id)]);
    assert_contains(&delete("dev").with_status(409), "still has configs");
    delete("public").with_status(400);
    http.remove("a", &[("tenant", "dev")]);
    assert_eq!([exists(), delete("dev").json(), exists()], [true, true, false]);

    create("");
    let ids = column(&call("GET", &[]).json()["data"], "namespace");
    assert_eq!(ids[1].as_str().unwrap().len(), 36);
}

#[test]
fn the_second_api_has_its_own_envelopes_and_codes() {
    let (_server, http) = open();
    let call = |method, name| {
        http.call(
            method,
            "/v2/console/namespace",
            &[("namespaceId", "dev"), ("namespaceName", name)],
        )
    };
    assert_has(&call("POST", "Dev").json(), json!({ "code": 0, "data": true }));
    assert_eq!(call("POST", "Dev").json_with_status(400)["code"], 22000);
    call("PUT", "Renamed").text();
    assert_eq!(call("GET", "").json()["data"]["namespaceShowName"], "Renamed");
    let listed = http.get("/v2/console/namespace/list", &[]).json();
    assert_eq!(column(&listed["data"], "namespaceShowName"), json!(["public", "Renamed"]));
    call("DELETE", "").text();
    for method in ["GET", "PUT"] {
        assert_eq!(call(method, "Dev").json_with_status(404)["code"], 22001);
    }
}
