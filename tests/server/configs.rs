//! Getting, publishing and removing.

use serde_json::json;
use tinacos::protocol::limits::CONTENT_BYTES;

use crate::calls::{CONFIGS, assert_contains, assert_has, md5, open, start};
use crate::support::{self, form};

#[test]
fn a_get_has_nacoss_headers() {
    let (_server, http) = open();
    http.put("a", "x: 1", &[("type", "yaml"), ("encryptedDataKey", "k+/=")]);
    let answer = http.config("a");
    assert_eq!(answer.text(), "x: 1");
    for (name, value) in [
        ("Content-MD5", &*md5("x: 1")),
        ("Config-Type", "yaml"),
        ("Content-Type", "text/plain;charset=UTF-8"),
        ("Encrypted-Data-Key", "k+/="),
        ("Pragma", "no-cache"),
        ("Expires", "Thu, 01 Jan 1970 00:00:00 GMT"),
        ("Cache-Control", "no-cache,no-store"),
    ] {
        assert_eq!(answer.header(name), Some(value), "{name}");
    }
    let modified = httpdate::parse_http_date(answer.header("Last-Modified").unwrap()).unwrap();
    assert!(modified.elapsed().unwrap().as_secs() < 60);
    assert_eq!((answer.header("isBeta"), answer.header("Vipserver-Tag")), (None, None));
}

#[test]
fn content_is_never_served_as_a_page() {
    let (_server, http) = open();
    for (sent, config_type, media_type) in [
        ("html", "html", "text/plain"),
        ("xml", "xml", "text/plain"),
        ("JSON", "json", "application/json"),
        ("yml", "yaml", "text/plain"),
        ("unheard-of", "text", "text/plain"),
    ] {
        http.put("a", "<script>", &[("type", sent)]);
        let answer = http.config("a");
        assert_eq!(answer.header("Config-Type"), Some(config_type));
        assert_eq!(answer.header("Content-Type"), Some(&*format!("{media_type};charset=UTF-8")));
        assert_eq!(answer.header("X-Content-Type-Options"), Some("nosniff"));
    }
}

#[test]
fn absence_has_its_own_404() {
    let (_server, http) = open();
    http.publish("a", "1");
    for _ in 0..2 {
        assert_eq!(http.on("DELETE", CONFIGS, "a", &[]).text(), "true");
        assert_eq!(http.config("a").with_status(404), "config data not exist\n");
    }
    assert_contains(&http.get("/v1/cs/nothing", &[]).with_status(404), "no such endpoint");
    http.call("PUT", CONFIGS, &[]).with_status(405);
}

#[test]
fn content_is_byte_exact_from_memory_and_from_the_disk() {
    let folder = tempfile::tempdir().unwrap();
    let largest = "0123456789abcd\r\n".repeat(CONTENT_BYTES / 16);
    let contents =
        ["\u{feff}a=1\r\n", " a \t\n\n", "+ % & = %20 %zz", "😀 配置 \0 \u{1}", &largest];
    for restarted in [false, true] {
        let (_server, http) = start(support::builder().data_dir(folder.path()));
        for (number, content) in contents.iter().enumerate() {
            if !restarted {
                http.publish(&number.to_string(), content);
            }
            let answer = http.config(&number.to_string());
            assert!(answer.body == content.as_bytes(), "content {number} differs");
            assert_eq!(answer.header("Content-MD5"), Some(&*md5(content)));
        }
    }
    let (_server, http) = open();
    assert_contains(&http.try_put("a", &(largest + "x"), &[]).with_status(413), "10485760");
}

#[test]
fn parameters_come_from_the_query_and_the_body_on_every_method() {
    let (_server, http) = open();
    let http = http.with("Content-Type", "application/x-www-form-urlencoded; charset=GBK");
    let send = |method, query: &str, body: &str| {
        http.send(method, &format!("{CONFIGS}?{query}"), body.as_bytes()).answer()
    };
    assert_eq!(send("POST", "dataId=a&group=G&content=x+y%20z", "").text(), "true");
    assert_eq!(send("GET", "dataId=a", "group=G&tenant=&").text(), "x y z");
    assert_eq!(
        send("POST", "dataId=a", &form(&[("group", "G"), ("content", "配置")])).text(),
        "true"
    );
    assert_eq!(send("GET", "dataId=a&group=G", "").text(), "配置");
    assert_eq!(send("DELETE", "", "dataId=a&group=G").text(), "true");
    send("GET", "dataId=a&group=G", "").with_status(404);
    for damaged in ["%ff", "100%"] {
        let answer = send("POST", "dataId=a&group=G", &format!("content={damaged}"));
        assert_contains(&answer.with_status(400), "content");
    }
}

#[test]
fn names_keep_configs_apart_and_public_is_the_default_namespace() {
    let (_server, http) = open();
    let places = [("tenant", "public"), ("tenant", "dev"), ("group", "G"), ("dataId", "A")];
    places.iter().for_each(|&place| http.put("a", place.1, &[place]));
    for place in places {
        assert_eq!(http.on("GET", CONFIGS, "a", &[place]).text(), place.1);
    }
    assert_eq!(http.config("a").text(), "public");
    assert_eq!(http.details("a", &[("tenant", "public")])["tenant"], "");
    http.remove("a", &[("tenant", "public")]);
    http.config("a").with_status(404);
}

#[test]
fn bad_input_is_a_400_that_names_the_cause_and_changes_nothing() {
    let (_server, http) = open();
    let long = "x".repeat(300);
    for (name, value, cause) in [
        ("dataId", "", "dataId"),
        ("dataId", "a/b", "invalid dataId"),
        ("dataId", &long, "dataId"),
        ("group", "a b", "invalid group"),
        ("tenant", "a*", "invalid tenant"),
        ("content", " \n", "content is blank"),
        ("tag", "seventeen-letters", "too long tag"),
        ("desc", &long, "too long desc"),
        ("config_tags", "1,2,3,4,5,6", "config_tags"),
        ("betaIps", "10.0.0.1,nowhere", "betaIps"),
        ("betaIps", ",", "betaIps"),
        ("casMd5", "xyz", "md5"),
        ("encryptedDataKey", "a\r\nSet-Cookie: b", "encryptedDataKey"),
    ] {
        let body = http.try_put("a", "1", &[(name, value)]).with_status(400);
        assert!(body.starts_with("caused: ") && body.ends_with(';'), "{body}");
        assert_contains(&body, cause);
    }
    assert_eq!(http.status()["revision"], 0);
}

#[test]
fn metadata_is_kept_unless_it_is_sent() {
    let (_server, http) = open();
    let names = ["appName", "desc", "config_tags", "use", "effect", "schema", "encryptedDataKey"];
    http.put("a", "1", &[&names.map(|name| (name, name))[..], &[("type", "json")]].concat());
    let mut expected = json!({
        "type": "json", "appName": "appName", "desc": "desc", "configTags": "config_tags",
        "use": "use", "effect": "effect", "schema": "schema", "encryptedDataKey": "encryptedDataKey",
    });
    assert_has(&http.details("a", &[]), expected.clone());

    // The Node SDK sends these two whether they are set or not.
    http.put("a", "2", &[("type", ""), ("appName", "")]);
    expected["encryptedDataKey"] = "".into();
    assert_has(&http.details("a", &[]), expected);
    assert_eq!(http.config("a").header("Encrypted-Data-Key"), None);

    http.put("a", "3", &[("desc", "")]);
    assert_has(&http.details("a", &[]), json!({ "desc": null, "use": "use" }));
    http.remove("a", &[]);
    http.publish("a", "4");
    assert_has(&http.details("a", &[]), json!({ "type": "text", "use": null }));
}

#[test]
fn compare_and_set_takes_a_header_or_a_parameter() {
    let (_server, http) = open();
    let lost = http.try_put("a", "1", &[("casMd5", &md5("0"))]);
    assert_eq!(lost.with_status(409), "caused: Cas publish fail, server md5 may have changed.;");
    http.put("a", "1", &[("casMd5", "absent")]);
    http.try_put("a", "2", &[("casMd5", "absent")]).with_status(409);
    http.with("casMd5", &md5("0")).try_put("a", "2", &[]).with_status(409);
    http.with("casMd5", &md5("1")).publish("a", "2");
    http.put("a", "3", &[("casMd5", &md5("2"))]);
    http.with("casMd5", "").publish("a", "4");
    assert_eq!(http.versions("a")["totalCount"], 4);
}

#[test]
fn racing_compare_and_sets_lose_no_update() {
    let (_server, http) = open();
    http.publish("count", "0");
    let add_one = || {
        let seen = http.config("count").text();
        let next = (seen.parse::<u32>().unwrap() + 1).to_string();
        http.try_put("count", &next, &[("casMd5", &md5(&seen))]).status == 200
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..10_000).filter(|_| add_one()).take(25).count());
        }
    });
    assert_eq!(http.config("count").text(), "100");
}

#[test]
fn the_second_api_is_a_face_on_the_same_configs() {
    let (_server, http) = open();
    let call = |method, more: &[_]| {
        http.on(method, "/v2/cs/config", "a", &[more, &[("namespaceId", "dev")]].concat())
    };
    let success = |data| json!({ "code": 0, "message": "success", "data": data });
    let published = call("POST", &[("content", "\"1\""), ("configTags", "x"), ("srcUser", "ann")]);
    assert_eq!(published.json(), success(json!(true)));
    let details = http.details("a", &[("tenant", "dev")]);
    assert_has(&details, json!({ "configTags": "x", "createUser": "ann" }));
    let got = call("GET", &[]);
    assert_eq!(got.json(), success(json!("\"1\"")));
    assert_eq!(got.header("Content-MD5"), Some(&*md5("\"1\"")));
    assert_eq!(call("DELETE", &[]).json(), success(json!(true)));
    for (answer, status, code) in [
        (call("GET", &[]), 404, 20004),
        (call("POST", &[]), 400, 10000),
        (call("GET", &[("group", "a b")]), 400, 20002),
        (call("POST", &[("content", "1"), ("casMd5", &md5("0"))]), 409, 20005),
    ] {
        assert_eq!(answer.json_with_status(status)["code"], code);
    }
}

#[test]
fn validation_refuses_what_does_not_parse_only_when_it_is_on() {
    let (_server, lenient) = open();
    let (_server, strict) = start(support::builder().validate(true));
    strict.put("typed", "{}", &[("type", "json")]);
    for (data_id, content, more) in [
        ("a.json", "{\n\"secret\" 1}", &[][..]),
        ("a.json", "{\n\"secret\" 1}", &[("type", "text")]),
        ("typed", "{\n\"secret\" 1}", &[("betaIps", "10.0.0.1")]),
        ("a", "k: secret\nk: 2", &[("type", "yaml")]),
        ("a.xml", "<a>secret\n</b>", &[("tag", "t")]),
    ] {
        lenient.put(data_id, content, more);
        let refusal = strict.try_put(data_id, content, more).with_status(400);
        assert_contains(&refusal, "line 2");
        assert!(!refusal.contains("secret"), "{refusal}");
    }
    strict.publish("a.yml", "\u{feff}a: ${b}\r\n---\r\nc: 1\r\n");
    strict.put("a.json", "ciphertext", &[("encryptedDataKey", "k")]);

    let check =
        |content| strict.post("/v1/tinacos/check", &[("type", "json"), ("content", content)]);
    assert_eq!((check("{}").json(), &check("\n[1,,]").json()["line"]), (json!(null), &json!(2)));
}
