//! `format::changes`, and through it how each format is read.

use tinacos::ConfigType::{self, Json, Properties, Text, Yaml};
use tinacos::format::changes;

use crate::check::as_saved;

fn described(kind: ConfigType, old: Option<&str>, new: Option<&str>) -> Vec<String> {
    let changes = changes(kind, old, new).unwrap().into_iter();
    changes
        .map(|change| match (change.key, change.old, change.new) {
            (key, None, Some(new)) => format!("{key}={new}"),
            (key, Some(old), Some(new)) => format!("{key}: {old} to {new}"),
            (key, _, None) => format!("{key} removed"),
        })
        .collect()
}

fn assert_keys(kind: ConfigType, text: &str, expected: &[&str]) {
    for text in as_saved(text) {
        assert_eq!(described(kind, None, Some(&text)), expected, "{text:?}");
    }
}

#[test]
fn keys_are_added_changed_and_removed_in_every_format() {
    let pairs = [
        (Properties, "a.b=1\nc=2\nd=3", "d = 3\na.b=4\nb[0]=5"),
        (Yaml, "a: {b: 1}\nc: 2\nd: 3", "d: '3'\na:\n  b: 4\nb: [5]"),
        (Json, r#"{"a":{"b":1},"c":2,"d":3}"#, r#"{"d":3, "a":{"b":4}, "b":[5]}"#),
    ];
    for (kind, old, new) in pairs {
        assert_eq!(described(kind, Some(old), Some(new)), ["a.b: 1 to 4", "b[0]=5", "c removed"]);
        assert_eq!(described(kind, Some(old), None), ["a.b removed", "c removed", "d removed"]);
    }
    assert!(described(Text, Some("a=1"), Some("a=2")).is_empty());
    assert_eq!(changes(Json, Some("{}"), Some("\n{")).unwrap_err().line, 2);
}

#[test]
fn properties_follow_java() {
    assert_keys(Properties, "a=1\nb:2\nc 3\n d\t= = 4 \ne", &["a=1", "b=2", "c=3", "d== 4 ", "e="]);
    assert_keys(Properties, "# x \\\na=1\n  ! y\nb=2 # z\na=3", &["a=3", "b=2 # z"]);
    assert_keys(Properties, "a=x\\\n   #y\\\\\nb=\\\n\nc=z\\", &["a=x#y\\", "b=", "c=z"]);
    assert_keys(Properties, "k\\\n  ey \\\n = v\rb=1", &["b=1", "key=v"]);
    assert_keys(Properties, r"a\ b\=\:=\ \t\q\u00e9\ud83d\ude00值", &["a b=:= \tqé😀值"]);
}

#[test]
fn yaml_merges_own_keys_first_and_then_earlier_sources() {
    let text = "- &a {x: 1, y: 1}\n- &b {y: 2, z: 2}\n- x: 3\n  <<: [*a, *b]\n";
    let keys = described(Yaml, None, Some(text));
    assert_eq!(keys[4..], ["[2].x=3", "[2].y=1", "[2].z=2"]);
}

#[test]
fn a_later_document_hides_no_change_in_an_earlier_one() {
    let changed = described(Yaml, Some("a: 1\n---\na: 2\nb: 3"), Some("a: 4\n---\na: 5\nb: 6"));
    assert_eq!(changed, ["a: 1 to 4", "a#2: 2 to 5", "b: 3 to 6"]);
}

#[test]
fn values_read_as_they_were_written() {
    let json = "{\"a\": 1.10,\n\"b\":[123456789012345678901234567890 , true], \"c\": null}";
    assert_keys(Json, json, &["a=1.10", "b[0]=123456789012345678901234567890", "b[1]=true", "c="]);
    assert_keys(Yaml, "a: 007\nb: []\nc: |\n  x\n  y\n", &["a=007", "b=", "c=x\ny\n"]);
}

#[test]
fn a_long_key_over_many_items_is_refused() {
    let text = format!("{{\"{}\": [{}0]}}", "k".repeat(1 << 20), "0,".repeat(100_000));
    assert!(changes(Json, None, Some(&text)).unwrap_err().message.contains("exceed"));
}
