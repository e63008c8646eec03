//! What every store must do. Each case runs on SQLite and on MySQL.

use std::io::Cursor;

use serde_json::Value;
use tinacos::archive::{Layout, ZipWriter};
use tinacos::server::{Builder, Error, Server};
use tinacos::{Key, Md5, Metadata, Publish};

use crate::support::{self, Http};

/// Starts a server on the case's store. A new server has to read all that it serves from there.
type Open<'a> = &'a dyn Fn() -> Server;

fn start(builder: Builder) -> Server {
    builder.history(5).start().unwrap()
}

macro_rules! on_both {
    ($($case:ident),* $(,)?) => {
        mod sqlite {$(
            #[test]
            fn $case() {
                let folder = tempfile::tempdir().unwrap();
                super::$case(&|| super::start(super::support::builder().data_dir(folder.path())));
            }
        )*}

        #[cfg(feature = "mysql")]
        mod mysql {$(
            #[test]
            #[ignore = "needs mariadbd"]
            fn $case() {
                let database = crate::on_mysql::database::Database::start();
                super::$case(&|| super::start(super::support::builder().database(database.url())));
            }
        )*}
    };
}

on_both!(
    names_are_exact,
    content_is_exact,
    compare_and_set_has_one_winner,
    history_is_pruned,
    content_search_is_literal,
    an_import_is_all_or_nothing,
    changes_in_one_transaction_see_each_other,
);

pub fn key(data_id: &str) -> Key {
    Key::named(data_id).unwrap()
}

pub fn zip(configs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()), Layout::V2);
    for (data_id, content) in configs {
        zip.add(&key(data_id.as_ref()), content.as_ref(), &Metadata::default()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn import(http: &Http, policy: &str, zip: &[u8]) -> Value {
    let target = format!("/v1/tinacos/import?policy={policy}");
    http.with("Content-Type", "application/zip").send("POST", &target, zip).answer().json()
}

/// Newest first.
pub fn history(http: &Http, data_id: &str) -> Vec<Value> {
    let path = "/v1/tinacos/history?group=DEFAULT_GROUP&pageSize=500";
    http.get(path, &[("dataId", data_id)]).json()["pageItems"].as_array().unwrap().clone()
}

fn kept_md5s(server: &Server, data_id: &str) -> Vec<Option<Md5>> {
    let versions = history(&Http::new(server.address()), data_id);
    versions.iter().map(|version| version["md5"].as_str().map(|md5| md5.parse().unwrap())).collect()
}

fn names_are_exact(open: Open) {
    let longest = |letter: &str, units: usize| letter.repeat(units / letter.encode_utf16().count());
    let mut keys: Vec<_> = ["a", "A", "á", "ａ", "ss", "ß", "1", "01"]
        .into_iter()
        .flat_map(|name| {
            [Key::new(name, "g", "d"), Key::new("", name, "d"), Key::new("", "g", name)]
        })
        .map(Result::unwrap)
        .collect();
    for letter in ["x", "配", "𠀀"] {
        let (name, data_id) = (longest(letter, 128), longest(letter, 256));
        keys.push(Key::new(&name, &name, &data_id).unwrap());
    }
    keys.push(
        Key::new(&longest("配", 128), &longest("配", 128), &(longest("配", 255) + "置")).unwrap(),
    );
    let server = open();
    keys.iter().for_each(|key| server.publish(key, key.to_string()).unwrap());
    drop(server);
    let server = open();
    for key in &keys {
        assert_eq!(server.get(key).unwrap().as_deref(), Some(&*key.to_string()));
    }
}

fn content_is_exact(open: Open) {
    let largest = "😀'\\\0x".repeat((10 << 20) / 8);
    let contents =
        ["😀 配置 \u{10ffff}", "a\0b\0", "\u{feff}a\r\nb\r  ", "'; DROP TABLE x; -- \\?", &largest];
    let described = Metadata { desc: Some("😀 \"'\\".into()), ..Metadata::default() };
    let server = open();
    for (number, content) in contents.iter().enumerate() {
        let publish = Publish::new(*content).metadata(described.clone());
        server.publish(&key(&number.to_string()), publish).unwrap();
    }
    let refused = server.publish(&key("0"), format!("{largest}x"));
    assert!(matches!(refused, Err(Error::Invalid(_))));
    drop(server);
    let server = open();
    for (number, content) in contents.iter().enumerate() {
        assert!(server.get(&key(&number.to_string())).unwrap().as_deref() == Some(content));
    }
    assert_eq!(history(&Http::new(server.address()), "0")[0]["desc"], "😀 \"'\\");
}

fn compare_and_set_has_one_winner(open: Open) {
    let (server, key) = (open(), key("contested"));
    let race = |round: &str, expect: &(dyn Fn(Publish) -> Publish + Sync)| {
        let attempt = |number| {
            let content = format!("{round} {number}");
            match server.publish(&key, expect(Publish::new(&*content))) {
                Err(Error::Conflict(_)) => None,
                result => result.map(|()| Some(content)).unwrap(),
            }
        };
        let winners: Vec<_> = std::thread::scope(|scope| {
            let racers: Vec<_> = (0..16).map(|n| scope.spawn(move || attempt(n))).collect();
            racers.into_iter().filter_map(|racer| racer.join().unwrap()).collect()
        });
        assert_eq!(winners, [&*server.get(&key).unwrap().unwrap()]);
        Md5::of(&winners[0])
    };
    let first = race("create", &Publish::if_absent);
    race("update", &|publish| publish.if_md5(first));
    assert!(server.remove(&key).unwrap());
    race("create again", &Publish::if_absent);
}

fn history_is_pruned(open: Open) {
    let server = open();
    server.publish(&key("other"), "kept").unwrap();
    (1..=8).for_each(|number| server.publish(&key("a"), number.to_string()).unwrap());
    server.remove(&key("a")).unwrap();
    drop(server);
    let (server, of) = (open(), |content| Some(Md5::of(content)));
    assert_eq!(kept_md5s(&server, "a"), [None, of("8"), of("7"), of("6"), of("5")]);
    assert_eq!(kept_md5s(&server, "other"), [of("kept")]);
    assert_eq!(server.get(&key("a")).unwrap(), None);
}

fn content_search_is_literal(open: Open) {
    let server = open();
    for (data_id, content) in [("a", "Pool: 100%"), ("b", "pool_x 😀"), ("c", "\0 pool 😁 \\")]
    {
        server.publish(&key(data_id), content).unwrap();
    }
    let patterns = [
        ("pool", "bc"),
        ("Pool", "a"),
        ("%", "a"),
        ("_", "b"),
        ("😀", "b"),
        ("\\", "c"),
        ("o*😁", "c"),
    ];
    for (pattern, expected) in patterns {
        let page = Http::new(server.address()).get("/v1/tinacos/configs", &[("content", pattern)]);
        let page = page.json();
        let found = page["pageItems"].as_array().unwrap().iter();
        let found: String = found.map(|item| item["dataId"].as_str().unwrap()).collect();
        assert_eq!(found, expected, "{pattern}");
    }
}

fn an_import_is_all_or_nothing(open: Open) {
    let server = open();
    let http = Http::new(server.address());
    server.publish(&key("1499"), "mine").unwrap();
    let content = |number: usize| format!("😀 {number} {}", "x".repeat(number * 10));
    let zip = zip((0..1_500).map(|number| (number.to_string(), content(number))));
    assert_eq!(import(&http, "abort", &zip)["applied"], false);
    assert_eq!(http.status()["configs"], 1);
    assert_eq!(import(&http, "overwrite", &zip)["applied"], true);
    drop(server);
    let server = open();
    for number in 0..1_500 {
        assert_eq!(*server.get(&key(&number.to_string())).unwrap().unwrap(), content(number));
    }
    assert_eq!(kept_md5s(&server, "1499").len(), 2);
}

/// Writes that wait together share a transaction.
fn changes_in_one_transaction_see_each_other(open: Open) {
    let server = open();
    std::thread::scope(|scope| {
        for writer in 0..16 {
            let server = &server;
            scope.spawn(move || {
                for round in 0..10 {
                    let tagged = Publish::new("tagged").tag(format!("t{writer}"));
                    server.publish(&key("hot"), format!("{writer} {round}")).unwrap();
                    server.publish(&key("doomed"), tagged).unwrap();
                    server.remove(&key("doomed")).unwrap();
                }
            });
        }
    });
    let last = server.get(&key("hot")).unwrap().unwrap();
    drop(server);
    let server = open();
    let kept = kept_md5s(&server, "hot");
    assert_eq!((kept.len(), kept[0]), (5, Some(Md5::of(&*last))));
    for writer in 0..16 {
        let tagged = Http::new(server.address()).with("Vipserver-Tag", &format!("t{writer}"));
        tagged.config("doomed").with_status(404);
    }
}
