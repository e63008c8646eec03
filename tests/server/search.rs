//! Finding configs.

use serde_json::json;

use crate::calls::{assert_has, column, md5, open};
use crate::support::Http;

fn fill(http: &Http) {
    http.put("db.yml", "pool: 50%", &[("group", "SHOP"), ("appName", "shop"), ("type", "yaml")]);
    http.put("db_yml", "pool: 500", &[("group", "SHOP"), ("config_tags", "x,y")]);
    http.put("web.json", "{}", &[("config_tags", "y")]);
    http.put("dev.yml", "pool: 1", &[("tenant", "dev")]);
    http.put("beta-only", "pool: 2", &[("betaIps", "10.0.0.1")]);
    http.publish("gone", "pool: 3");
    http.remove("gone", &[]);
}

#[test]
fn each_condition_narrows_a_search() {
    let (_server, http) = open();
    fill(&http);
    let (accurate, blur) = ("/v1/cs/configs?search=accurate", "/v1/cs/configs?search=blur");
    let (v2, own) = ("/v2/cs/config/searchDetail?search=blur", "/v1/tinacos/configs?pageNo=1");
    for (path, query, found) in [
        (accurate, "dataId=&group=&tenant=public", json!(["web.json", "db.yml", "db_yml"])),
        (accurate, "dataId=db*", json!([])),
        (accurate, "group=SHOP&appName=shop", json!(["db.yml"])),
        (accurate, "config_tags=x,y", json!(["web.json", "db_yml"])),
        (accurate, "tenant=dev", json!(["dev.yml"])),
        (blur, "dataId=db*", json!(["db.yml", "db_yml"])),
        (blur, "dataId=db_yml", json!(["db_yml"])),
        (blur, "dataId=*.yml&tenant=*", json!(["db.yml", "dev.yml"])),
        (blur, "types=yaml,xml", json!(["db.yml"])),
        (v2, "config_detail=*50%25*", json!(["db.yml"])),
        (v2, "config_detail=pool", json!(["db.yml", "db_yml"])),
        (own, "q=sHo", json!(["db.yml", "db_yml"])),
        (own, "group=DEFAULT*", json!(["beta-only", "web.json"])),
        (own, "deleted=true", json!(["gone"])),
    ] {
        let page = http.get(&format!("{path}&{query}"), &[]).json();
        assert_eq!(column(&page, "dataId"), found, "{path}&{query}");
    }
    http.publish("Été.YML", "a: 1");
    let page = http.get(own, &[("q", "éTÉ.y")]).json();
    assert_eq!(column(&page, "dataId"), json!(["Été.YML"]));
    let names = http.get("/v2/cs/history/configs?namespaceId=dev", &[]).json();
    assert_eq!(column(&names["data"], "dataId"), json!(["dev.yml"]));
}

#[test]
fn results_come_in_pages_of_nacoss_items() {
    let (_server, http) = open();
    fill(&http);
    let page = |number| http.get("/v1/cs/configs?search=blur&pageSize=2", &[("pageNo", number)]);
    let second = page("2").json();
    assert_has(&second, json!({ "totalCount": 3, "pageNumber": 2, "pagesAvailable": 2 }));
    let item = json!({
        "id": "2", "dataId": "db_yml", "group": "SHOP", "tenant": "", "content": "pool: 500",
        "md5": md5("pool: 500"), "appName": "", "type": "text", "encryptedDataKey": "",
    });
    assert_eq!(second["pageItems"], json!([item]));
    assert_eq!(page("18446744073709551615").json()["pageItems"], json!([]));
    for bad in ["0", "-1", "x"] {
        page(bad).with_status(400);
    }
}

#[test]
fn metadata_is_shown_and_its_absence_is_no_error() {
    let (_server, http) = open();
    fill(&http);
    let shown = |data_id| http.on("GET", "/v1/cs/configs/catalog", data_id, &[]).json();
    assert_eq!(shown("web.json")["data"]["configTags"], "y");
    assert_eq!(shown("gone"), json!({ "code": 200, "message": null, "data": null }));
    assert_eq!(http.on("GET", "/v1/cs/configs?show=all", "gone", &[]).text(), "");
}

#[test]
fn a_batch_is_deleted_by_ids_and_wakes_listeners() {
    let (_server, http) = open();
    fill(&http);
    let poll = http.poll(30_000, &[("web.json", "{}")]);
    http.wait_for_holds(1);
    let ids = [http.id("web.json", &[]), http.id("dev.yml", &[("tenant", "dev")]), "999".into()];
    let answer = http.call("DELETE", "/v1/cs/configs?delType=ids", &[("ids", &ids.join(","))]);
    assert_eq!(answer.json()["data"], true);
    assert_eq!(poll.answer().changed(), ["web.json"]);
    assert_eq!(http.status()["configs"], 2);

    let without_base = column(&http.get("/v1/tinacos/configs?q=beta-only", &[]).json(), "id");
    let ids = [("ids", &*without_base[0].to_string())];
    http.call("DELETE", "/v1/cs/configs?delType=ids", &ids).text();
    http.at("10.0.0.1").config("beta-only").with_status(404);
}
