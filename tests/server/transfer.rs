//! Export, import and clone.

use std::io::{Cursor, Write};

use serde_json::{Value, json};

use crate::calls::{assert_contains, assert_has, column, open, start};
use crate::support::{self, Answer, Http};

/// A plain zip of the default group, made without our own writer.
pub fn zip(configs: &[(&str, &str)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (data_id, content) in configs {
        let options = zip::write::SimpleFileOptions::default();
        zip.start_file(format!("DEFAULT_GROUP/{data_id}"), options).unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// The names in an export.
pub fn unzip(answer: Answer) -> Vec<String> {
    let mut zip = zip::ZipArchive::new(Cursor::new(answer.body)).unwrap();
    let count = zip.len();
    let name = |index| String::from_utf8(zip.by_index(index).unwrap().name_raw().into()).unwrap();
    (0..count).map(name).collect()
}

pub fn clone(http: &Http, query: &str, items: Value) -> Answer {
    let (http, body) = (http.with("Content-Type", "application/json"), items.to_string());
    http.send("POST", &format!("/v1/cs/configs?clone=true&{query}"), body.as_bytes()).answer()
}

/// As `curl -F` and Nacos's console send it.
fn import(http: &Http, query: &str, zip: &[u8]) -> Answer {
    let head = "--cut\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.zip\"\r\n\
                Content-Type: application/zip\r\n\r\n";
    let body = [head.as_bytes(), zip, b"\r\n--cut--\r\n"].concat();
    let http = http.with("Content-Type", "multipart/form-data; boundary=cut");
    http.send("POST", &format!("/v1/cs/configs?import=true&{query}"), &body).answer()
}

#[test]
fn both_layouts_come_back_whole() {
    let (_server, from) = open();
    let metadata = [("type", "json"), ("appName", "shop"), ("desc", "a: b"), ("config_tags", "x")];
    from.put("a.yml", "\u{feff}1\r\n", &metadata);
    from.put("elsewhere", "1", &[("tenant", "dev")]);
    for (flag, manifest) in [("export", ".meta.yml"), ("exportV2", ".metadata.yml")] {
        let export = from.get("/v1/cs/configs?ids=", &[(flag, "true")]);
        assert_contains(export.header("Content-Disposition").unwrap(), "nacos_config_export_2");
        let (_server, to) = open();
        let report = import(&to, "namespace=public", &export.body).json();
        assert_eq!(report["data"], json!({ "succCount": 1, "skipCount": 0 }));
        let expected = json!({
            "content": "\u{feff}1\r\n", "type": "json", "appName": "shop", "desc": "a: b", "configTags": "x",
        });
        assert_has(&to.details("a.yml", &[]), expected);
        assert_eq!(unzip(export), ["DEFAULT_GROUP/a.yml", manifest]);
    }
}

#[test]
fn an_export_takes_ids_or_conditions_but_never_merges_namespaces() {
    let (_server, http) = open();
    http.publish("a", "1");
    http.publish("b", "1");
    http.put("c", "1", &[("tenant", "dev")]);
    let export = |query| http.get(&format!("/v1/cs/configs?export=true&{query}"), &[]);
    assert_eq!(unzip(export("dataId=b*")), ["DEFAULT_GROUP/b"]);
    assert_eq!(unzip(export("ids=3")), ["DEFAULT_GROUP/c"]);
    for query in ["ids=1,3", "tenant=*"] {
        assert_contains(&export(query).with_status(400), "several namespaces");
    }
}

#[test]
fn each_policy_treats_an_existing_config_its_own_way() {
    let named = |data_id| json!([{ "dataId": data_id, "group": "DEFAULT_GROUP" }]);
    for (policy, report, old, new_status) in [
        (
            "",
            json!({ "succCount": 0, "failData": named("old"), "skipData": named("new") }),
            "1",
            404,
        ),
        ("SKIP", json!({ "succCount": 1, "skipCount": 1, "skipData": named("old") }), "1", 200),
        ("OVERWRITE", json!({ "succCount": 2, "skipCount": 0 }), "2", 200),
    ] {
        let (_server, http) = open();
        http.publish("old", "1");
        let answer =
            import(&http, &format!("policy={policy}"), &zip(&[("new", "2"), ("old", "2")]));
        assert_has(&answer.json()["data"], report);
        assert_eq!((&*http.config("old").text(), http.config("new").status), (old, new_status));
    }
}

#[test]
fn an_import_is_all_or_nothing_and_names_what_it_refuses() {
    let (_server, http) = start(support::builder().validate(true));
    for (data_id, content) in [("blank", " "), ("bad name", "1"), ("broken.json", "{")] {
        let archive = zip(&[("a", "1"), (data_id, content), ("z", "1")]);
        assert_contains(&String::from_utf8_lossy(&import(&http, "", &archive).body), data_id);
        let own = http.send("POST", "/v1/tinacos/import", &archive).answer();
        assert_contains(&own.with_status(400), data_id);
    }
    assert_eq!(import(&http, "namespace=unknown", &zip(&[("a", "1")])).json()["code"], 100_001);
    assert_eq!(import(&http, "", b"no zip").json()["code"], 100_005);
    assert_eq!(http.status()["revision"], 0);
}

#[test]
fn a_dry_run_only_reports_and_the_real_one_is_recorded_and_wakes() {
    let (_server, http) = open();
    let send =
        |query| http.send("POST", &format!("/v1/tinacos/import?{query}"), &zip(&[("a", "1")]));
    let poll = http.poll(30_000, &[("a", "")]);
    let planned = send("dryRun=true").answer().json();
    assert_eq!(
        (&planned["applied"], column(&planned["created"], "dataId")),
        (&json!(false), json!(["a"]))
    );
    poll.assert_held();
    assert_eq!(send("src_user=ann").answer().json()["applied"], true);
    assert_eq!(poll.answer().changed(), ["a"]);
    assert_eq!(column(&send("").answer().json()["unchanged"], "dataId"), json!(["a"]));
    assert_eq!(column(&http.versions("a"), "author"), json!(["ann"]));
}

#[test]
fn a_clone_copies_content_and_metadata_under_the_same_or_new_names() {
    let (_server, http) = open();
    http.put("a", "1", &[("type", "json"), ("desc", "d")]);
    let items =
        json!([{ "cfgId": 1, "dataId": "" }, { "cfgId": "1", "dataId": "b", "group": "G" }]);
    assert_eq!(clone(&http, "tenant=dev", items.clone()).json()["code"], 100_001);
    http.post("/v1/console/namespaces", &[("customNamespaceId", "dev"), ("namespaceName", "Dev")])
        .text();
    assert_eq!(clone(&http, "tenant=dev", items.clone()).json()["data"]["succCount"], 2);
    for (data_id, group) in [("a", "DEFAULT_GROUP"), ("b", "G")] {
        let copy = http.details(data_id, &[("tenant", "dev"), ("group", group)]);
        assert_has(&copy, json!({ "content": "1", "type": "json", "desc": "d" }));
    }
    assert_eq!(clone(&http, "tenant=dev&policy=SKIP", items).json()["data"]["skipCount"], 2);
    assert_eq!(clone(&http, "", json!([])).json()["code"], 100_006);
    assert_eq!(clone(&http, "", json!([{ "cfgId": 99 }])).json()["code"], 100_005);
}
