//! Any poll or answer is read or refused, and valid keys survive the trip there and back.
#![no_main]

use tinacos::Key;
use tinacos::protocol::listen::{decode_changed, decode_poll, encode_changed, encode_poll};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = decode_changed(data);
    let Ok(mut watches) = decode_poll(&String::from_utf8_lossy(data)) else { return };
    let _ = decode_changed(encode_changed(&watches).as_bytes());

    watches.retain(|watch| {
        let key = &watch.key;
        Key::new(key.namespace(), key.group(), key.data_id()).as_ref() == Ok(key)
    });
    if watches.is_empty() {
        return;
    }
    let keys: Vec<_> = watches.iter().map(|watch| watch.key.clone()).collect();
    assert_eq!(decode_changed(encode_changed(&watches).as_bytes()), Ok(keys));

    let sent = || watches.iter().map(|watch| (&watch.key, watch.md5));
    let received = decode_poll(&encode_poll(sent())).expect("our own poll");
    assert!(received.iter().map(|watch| (&watch.key, watch.md5)).eq(sent()));
});
