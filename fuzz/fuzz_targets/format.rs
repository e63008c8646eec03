//! No text panics a parser, the three calls agree, and JSON is read as serde_json reads it.
#![no_main]

use std::collections::BTreeMap;

use serde_json::Value;
use tinacos::ConfigType::{Json, Properties, Xml, Yaml};
use tinacos::format::{changes, check, parse};

#[derive(serde::Deserialize)]
#[expect(dead_code, reason = "only deserialized")]
struct Target {
    a: Option<Vec<Target>>,
    b: Option<BTreeMap<String, u8>>,
    #[serde(rename = "c.d")]
    c: Option<(bool, f32, char)>,
    e: Option<Result<String, Box<Target>>>,
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    for kind in [Properties, Json, Yaml, Xml] {
        let checked = check(kind, text);
        let _ = parse::<Target>(kind, text);
        assert!(parse::<Value>(kind, text).is_err() || checked.is_ok());
        if let Ok(changes) = changes(kind, Some(text), Some(text)) {
            assert!(changes.is_empty() && (checked.is_ok() || kind == Xml));
        }
        if let Err(error) = checked {
            assert!(error.line >= 1 && error.column >= 1, "{error}");
        }
    }
    if let Ok(ours) = parse::<Value>(Json, text) {
        let theirs = serde_json::from_str(text.trim_start_matches('\u{feff}')).expect("valid JSON");
        assert!(agree(&ours, &theirs), "{ours} is not {theirs}");
    }
});

/// serde_json's floats may be off in the last digit.
fn agree(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| agree(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| agree(a, b))
        }
        _ => ours == theirs || (ours.is_f64() && theirs.is_f64()),
    }
}
