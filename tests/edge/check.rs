//! `format::check`: ordinary files pass, mistakes are located, and hostile content is refused.

use tinacos::ConfigType::{self, Json, Properties, Text, Xml, Yaml};
use tinacos::format::{SyntaxError, check};

const ORDINARY: &[(ConfigType, &str)] = &[
    (Json, "{\n  \"url\": \"${DB_URL:x}\",\n  \"a\": [1, -2.5e3, null, {\"a\": true}]\n}\n"),
    (Json, "[{\"a\": 1}, {\"a\": 2}]"),
    (Properties, "# note \\u\nurl=${DB_URL:x}\na=1\na=2\npath=C:\\\\users\nlong=a,\\\n  b\n"),
    (Yaml, ""),
    (Yaml, "# only a comment\n"),
    (Yaml, "%YAML 1.1\n---\na: 1\n...\n---\na: 2\n---\n"),
    (
        Yaml,
        "base: &b {a: 1}\nmore: &m\n  c: 2\nx:\n  <<: [*b, *m]\n  a: 3\ny:\n  <<: *b\n  <<: *m\n",
    ),
    (Yaml, "a: !Ref b\nrules:\n- !SHARDING\n  t: ds_${0..1}.t_$->{id % 2}\nc: !!binary aGk=\n"),
    (Yaml, "url: ${DB_URL:jdbc:mysql://db:3306/x?a=b&c=d}\n${KEY}: 1\nv: {{ template }}\n"),
    (Yaml, "script: |\n  a: 1\n  a: 2\nfolded: >-\n  x\n\n  y\n名字: 值\n"),
    (Yaml, "a:\n  hosts: [\n    x,\n    y\n  ]\n  map: {\n    k: v\n  }\nb: [\n  1\n]\n"),
    (Yaml, "a:\n  text: \"one\n    two\"\nb: 1\t# note\n"),
    (Yaml, "{\n\t\"a\": [1, 2],\n\t\"b\": {\"c\": null}\n}\n"),
    (Yaml, "? [a, b]\n: 1\n? [c]\n: 2\n"),
    (Xml, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<a b='${x}'>&amp;<![CDATA[<&]]></a>\n"),
    (Xml, "<!DOCTYPE log4j:configuration SYSTEM \"log4j.dtd\">\n<log4j:configuration/>\n"),
    (Xml, "<!DOCTYPE a [\n<!ENTITY x 'y'>\n<!ENTITY z '&x;'>\n]>\n<a b='&z;'>&z;</a>"),
    (Xml, "<!DOCTYPE a [<!ENTITY part SYSTEM 'part.xml'>]><a>&part;</a>"),
    (Xml, "<b xmlns='urn:a' xmlns:p='urn:p' xml:lang='en'>\n<p:c p:d='1' d='2'/></b>"),
    (Text, "{ <anything"),
];

/// The text as Unix and Windows editors save it.
pub fn as_saved(text: &str) -> [String; 3] {
    let windows = text.replace('\n', "\r\n");
    [text.to_owned(), format!("\u{feff}{windows}"), windows]
}

#[test]
fn ordinary_files_pass() {
    let saved = ORDINARY.iter().flat_map(|&(kind, text)| as_saved(text).map(|text| (kind, text)));
    let refused: Vec<_> =
        saved.filter_map(|(kind, text)| Some((check(kind, &text).err()?, text))).collect();
    assert!(refused.is_empty(), "{refused:#?}");
}

#[test]
fn mistakes_have_a_line_a_column_and_no_value() {
    let mistakes = [
        (Json, "{\n  \"é\": hunter2\n}", (2, 8), "expected value"),
        (Json, "{\"a\": \"hunter2\",\n}", (2, 1), "trailing comma"),
        (Json, "{\"a\": 1}\nhunter2", (2, 1), "trailing characters"),
        (Json, "{\"a\":\n [1", (2, 4), "EOF"),
        (Json, "", (1, 1), "EOF"),
        (Json, "{\"x\": {\"a\": 1,\n  \"\\u0061\": \"hunter2\"}}", (2, 3), "duplicate key \"a\""),
        (Yaml, "x:\n  a: hunter2\n  'a': 2\n", (3, 3), "duplicate key \"a\""),
        (Yaml, "a: 1\n---\nnull: 1\nnull: 2\n", (4, 1), "duplicate key"),
        (Yaml, "a: hunter2\n b: 2\n", (2, 3), "mapping values are not allowed"),
        (Yaml, "a: *hunter2\n", (1, 4), "unknown anchor"),
        (Yaml, "a: &x 1\n---\nb: *x\n", (3, 4), "anchor"),
        (Yaml, "a: &x [*x]\n", (1, 8), "complete anchor"),
        (Yaml, "a:\n  <<: hunter2\n", (2, 7), "needs a mapping"),
        (Yaml, "a: 1\n\0b: [", (2, 1), "NUL"),
        (Properties, "a=1\npath=C:\\users\\hunter2\n", (2, 8), "four hex digits"),
        (Xml, "<a>\n <b></a>", (2, 5), "does not close"),
        (Xml, "<a>\nx&hunter2;</a>", (2, 2), "&amp;"),
        (Xml, "<a>\n<b/>", (2, 5), "never closed"),
        (Xml, "<a b='1'\n b='hunter2'/>", (2, 2), "duplicate attribute"),
    ];
    for (kind, text, place, cause) in mistakes {
        for text in as_saved(text) {
            let SyntaxError { line, column, message } = check(kind, &text).expect_err(&text);
            assert_eq!((line, column), place, "{text:?}: {message}");
            assert!(message.contains(cause) && !message.contains("hunter2"), "{text:?}: {message}");
        }
    }
}

#[test]
fn hostile_content_is_refused_on_a_small_stack() {
    let lines = |count, line: fn(usize) -> String| (1..count).map(line).collect::<String>();
    let laughs = lines(40, |n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    let chain = lines(200, |n| format!("a{n}: &a{n} [*a{}]\n", n - 1));
    let entities = lines(9, |n| format!("<!ENTITY e{n} '{}'>", format!("&e{};", n - 1).repeat(9)));
    let large = "x".repeat(100_000);
    let hostile = [
        (Json, "[".repeat(5 << 20), "levels deep"),
        (Json, "{\"a\":".repeat(1 << 20), "levels deep"),
        (Yaml, "[".repeat(5 << 20), "limit"),
        (Yaml, "- ".repeat(1 << 20), "levels deep"),
        (Yaml, "? ".repeat(1 << 20), "levels deep"),
        (Yaml, format!("a0: &a0 x\n{laughs}"), "aliases expand"),
        (Yaml, format!("a0: &a0 x\n{chain}"), "levels deep"),
        (Yaml, format!("a: &a {large}\nb:\n{}", "- *a\n".repeat(1000)), "aliases expand"),
        (Yaml, format!("[{}]", "0,".repeat(4 << 20)), "punctuation"),
        (Yaml, format!("%TAG !a! {large}\n---\n{}", "- !a!b c\n".repeat(1000)), "tags"),
        (Yaml, "- &a x\n".repeat(100_001), "anchors"),
        (Xml, "<a>".repeat(100_000), "never closed"),
        (Xml, format!("<!DOCTYPE a [<!ENTITY e0 'x'>{entities}]><a>&e8;</a>"), "loop"),
        (
            Xml,
            format!("<!DOCTYPE a [<!ENTITY e '{large}'>]><a>{}</a>", "&e;".repeat(999)),
            "expand",
        ),
        (Xml, format!("<a {}/>", lines(60_000, |n| format!("b{n}='>' "))), "attributes"),
    ];
    let run = move || {
        for (kind, text, cause) in hostile {
            let error = check(kind, &text).expect_err(&text[..20]);
            assert!(error.message.contains(cause), "{}: {error}", &text[..20]);
        }
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(run).unwrap().join().unwrap();
}

#[test]
fn a_hundred_levels_pass() {
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    for kind in [Json, Yaml] {
        assert_eq!(check(kind, &nested(100)), Ok(()));
        assert_eq!(check(kind, &nested(101)).unwrap_err().column, 101);
    }
}
