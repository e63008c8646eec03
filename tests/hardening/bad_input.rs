//! Requests that are well meant but wrong, or past a limit.

use crate::target::{CONFIGS, Target, Transport, get, head, key, poll, post};

on_both_transports!(a_refusal_names_the_cause, a_malformed_head_ends_its_connection_alone);

fn a_refusal_names_the_cause(transport: Transport) {
    let target = Target::start(transport);
    let with_content = |text: &str| post(CONFIGS, "", &format!("{}&content={text}", key("bad")));
    let with_timeout = |text: &str| poll(["a"]).replace("120000", text);
    let page = |size: &str| {
        head("GET", &format!("{CONFIGS}?search=blur&dataId=&group=&pageNo=1&pageSize={size}"), "")
    };
    let huge = "9".repeat(40);
    let mut raw_bytes = with_content("??").into_bytes();
    raw_bytes.pop();
    raw_bytes.push(0xff);
    let mut wire = target.try_connect().unwrap();
    assert!(wire.call(raw_bytes).with_status(400).contains("UTF-8"));
    for (request, status, cause) in [
        (poll(0..10_001), 400, "10000"),
        (with_content("%zz"), 400, "two hex digits"),
        (with_content("100%"), 400, "two hex digits"),
        (with_content("%ff%fe"), 400, "UTF-8"),
        (get("%"), 400, "two hex digits"),
        (poll(["%c3"]), 400, "UTF-8"),
        (with_timeout(&huge), 400, "Long-Pulling-Timeout"),
        (with_timeout("-1"), 400, "Long-Pulling-Timeout"),
        (with_timeout("soon"), 400, "Long-Pulling-Timeout"),
        (page(&huge), 400, "pageSize"),
    ] {
        let answer = wire.call(&request);
        let text = String::from_utf8_lossy(&answer.body);
        assert!(
            answer.status == status && text.contains(cause),
            "{request:.200}: {} {text}",
            answer.status
        );
    }
    wire.call(get("bad")).with_status(404);

    // The largest numbers that can be read are capped, not refused.
    wire.try_send(poll(0..10_000).replace("120000", &u64::MAX.to_string())).unwrap();
    target.publish("9999", "1");
    assert_eq!(wire.answer().changed(), ["9999"]);
}

fn a_malformed_head_ends_its_connection_alone(transport: Transport) {
    let target = Target::start(transport);
    for headers in [
        "Content-Length: -1\r\n",
        "Content-Length: 99999999999999999999999\r\n",
        "Content-Length: 1\r\nContent-Length: 2\r\n",
        "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n",
        "no colon\r\n",
    ] {
        let rest = target.send(head("POST", CONFIGS, headers)).rest();
        assert!(rest.starts_with("HTTP/1.1 400 "), "{headers}: {rest}");
    }
    assert!(target.send("nonsense\r\n\r\n").rest().starts_with("HTTP/1.1 400 "));
    assert_eq!(target.send(get("naïve")).rest(), "");
    let unframed = head("POST", CONFIGS, "Connection: upgrade\r\nTransfer-Encoding: chunked\r\n");
    assert!(target.send(unframed).answer().with_status(411).contains("Content-Length"));
    target.serves_others();
    assert!(!target.process.log().contains("panicked"));
}
