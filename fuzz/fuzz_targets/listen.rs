//! Any poll or answer is read or refused, and valid keys survive the trip there and back.
#![no_main]

use tinacos::Key;
use tinacos::protocol::listen::{decode_changed, decode_poll, encode_changed, encode_poll};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = decode_changed(data);
    let Ok(all) = decode_poll(&String::from_utf8_lossy(data)) else { return };
    let _ = decode_changed(encode_changed(all.iter()).as_bytes());

    let is_valid =
        |key: Key| Key::new(key.namespace(), key.group(), key.data_id()).as_ref() == Ok(&key);
    let valid = || all.iter().filter(|watch| is_valid(watch.key()));
    let (keys, md5s): (Vec<_>, Vec<_>) = valid().map(|watch| (watch.key(), watch.md5)).unzip();
    if keys.is_empty() {
        return;
    }
    assert_eq!(decode_changed(encode_changed(valid()).as_bytes()).as_ref(), Ok(&keys));

    let received = decode_poll(&encode_poll(keys.iter().zip(md5s.clone()))).expect("our own poll");
    assert_eq!(received.keys(), keys);
    assert!(received.iter().map(|watch| watch.md5).eq(md5s));
});
