//! `format::parse`: values convert by the target's type.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::IpAddr;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tinacos::ConfigType::{self, Json, Properties, Xml, Yaml};
use tinacos::format::parse;

use crate::check::as_saved;

#[derive(Debug, PartialEq, Deserialize)]
struct Settings {
    pin: String,
    version: String,
    on: bool,
    ratio: f32,
    spare: Option<u8>,
    mode: Mode,
    db: Db,
    #[serde(rename = "log.level")]
    log_level: BTreeMap<String, String>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Off,
    Every { seconds: u8 },
}

#[derive(Debug, PartialEq, Deserialize)]
struct Db {
    hosts: Vec<Host>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Host {
    ip: IpAddr,
    port: u16,
}

fn refusal<T: DeserializeOwned + Debug>(kind: ConfigType, text: &str) -> String {
    parse::<T>(kind, text).unwrap_err().to_string()
}

#[test]
fn three_formats_give_the_same_struct() {
    let host = |ip: &str, port| Host { ip: ip.parse().unwrap(), port };
    let expected = Settings {
        pin: "007".into(),
        version: "1.10".into(),
        on: true,
        ratio: 0.5,
        spare: None,
        mode: Mode::Every { seconds: 5 },
        db: Db { hosts: vec![host("10.0.0.1", 8080), host("::1", 81)] },
        log_level: [("com".into(), "info".into()), ("com.shop".into(), "debug".into())].into(),
    };
    let properties = "pin=007\nversion=1.10\non=TRUE\nratio=.5\nspare=\nmode.every.seconds=5\n\
        db.hosts[1].ip=::1\ndb.hosts[1].port=81 \ndb.hosts[0].ip=10.0.0.1\ndb.hosts[0].port=8080\n\
        log.level.com=info\nlog.level.com.shop=debug\nunknown.key=1\n";
    let yaml = "---\npin: 007\nversion: 1.10\non: yes\nratio: 0.5\nspare: ~\n\
        mode: {every: {seconds: 5}}\ndb.hosts:\n- {ip: 10.0.0.1, port: 8080}\n\
        - {ip: '::1', port: '81'}\nlog.level: {com: info, com.shop: debug}\n---\n";
    let json = r#"{"pin": "007", "version": 1.10, "on": true, "ratio": 5e-1,
        "mode": {"every": {"seconds": 5}}, "log.level": {"com": "info", "com.shop": "debug"},
        "db": {"hosts": [{"ip": "10.0.0.1", "port": 8080.0}, {"ip": "::1", "port": "81"}]}}"#;
    for (kind, text) in [(Properties, properties), (Yaml, yaml), (Json, json)] {
        for text in as_saved(text) {
            assert_eq!(parse::<Settings>(kind, &text).as_ref(), Ok(&expected), "{text}");
        }
    }
}

#[test]
fn a_map_splits_keys_only_as_far_as_its_values_need() {
    let text = "a.ip=::1\na.port=1\n";
    assert_eq!(parse::<BTreeMap<String, String>>(Properties, text).unwrap()["a.port"], "1");
    assert_eq!(parse::<BTreeMap<String, Host>>(Properties, text).unwrap()["a"].port, 1);
    let nested: BTreeMap<String, BTreeMap<String, u8>> = parse(Properties, "a.b.c=1").unwrap();
    assert_eq!(nested["a"]["b.c"], 1);
    let lists: BTreeMap<String, Vec<u8>> = parse(Properties, "a.b=1, 2\nc.d[0]=3").unwrap();
    assert_eq!(lists, [("a.b".into(), vec![1, 2]), ("c.d".into(), vec![3])].into());
    let modes: BTreeMap<u16, Mode> = parse(Yaml, "80: off").unwrap();
    assert_eq!(modes[&80], Mode::Off);
}

#[test]
fn an_untyped_target_gets_only_unmistakable_conversions() {
    let value: Value = parse(Properties, "a.b[0]=1\na.b[1]=-2.5\npin=007\nc=no\nd=true").unwrap();
    assert_eq!(value, json!({"a": {"b": [1, -2.5]}, "pin": "007", "c": "no", "d": true}));
    let value: Value = parse(Yaml, "a.b: '1'\nc: !!str 2\nd:\ne: []").unwrap();
    assert_eq!(value, json!({"a.b": "1", "c": "2", "d": null, "e": []}));
    let value: Value = parse(Properties, "a=1\na.b=2").unwrap();
    assert_eq!(value, json!({"a": 1, "a.b": 2}));
}

#[test]
fn a_mismatch_names_the_place_and_the_key_but_not_the_value() {
    assert_eq!(
        refusal::<Db>(Yaml, "hosts:\n- ip: ::1\n  port: 70000"),
        "line 3, column 9: \"hosts[0].port\": expected u16"
    );
    assert_eq!(
        refusal::<Db>(Json, "{\"hosts\": [\n {\"port\": 1}]}"),
        "line 2, column 2: \"hosts[0]\": missing field `ip`"
    );
    assert_eq!(
        refusal::<Settings>(Properties, "mode=hunter2"),
        "line 1, column 6: \"mode\": expected one of off, every"
    );

    #[derive(Debug, Deserialize)]
    #[serde(try_from = "String")]
    struct Talkative;
    impl TryFrom<String> for Talkative {
        type Error = String;
        fn try_from(text: String) -> Result<Self, String> {
            Err(format!("{text} is no good"))
        }
    }
    assert!(!refusal::<Vec<Talkative>>(Json, "[\"hunter2\"]").contains("hunter2"));
}

#[test]
fn what_would_be_a_guess_is_refused() {
    assert!(refusal::<Db>(Properties, "hosts[4000000000].port=1").contains("[0] is missing"));
    assert!(refusal::<(u8, u8)>(Json, "[1, 2, 3]").contains("only 2 items"));
    assert!(refusal::<Db>(Yaml, "hosts: []\n---\nhosts: []").contains("found a second"));
    assert!(refusal::<Host>(Yaml, "ip: ::1\nport: 1.5").contains("expected u16"));
    assert!(refusal::<Host>(Xml, "<a/>").contains("use properties, json or yaml"));
    assert!(refusal::<Value>(Properties, &"a.".repeat(100_000)).contains("levels deep"));
}
