//! Any bytes are read or refused as a form, and any text survives being sent in one.
#![no_main]

use tinacos::protocol::Params;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = Params::default().extend_from_form(data);

    let text = String::from_utf8_lossy(data);
    let form = format!("content={}&content=second", urlencoding::encode(&text).replace("%20", "+"));
    let mut params = Params::default();
    params.extend_from_form(form.as_bytes()).expect("a well-formed form");
    assert_eq!(params.raw("content"), Some(&*text));
});
