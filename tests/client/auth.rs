//! Logins, refusals, and where credentials may go.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use tinacos::Key;
use tinacos::client::{Client, Error, Event};
use tinacos::server::Server;

use crate::fixture::*;
use crate::mock::{Call, Mock, PlainStore, Reply};
use crate::support::{self, ADMIN_PASSWORD, Http, wait_until};

fn guarded() -> Server {
    support::builder().auth(true).start().unwrap()
}

fn logged_in(server: impl ToString, user: &str, password: &str) -> Client {
    builder(server).credentials(user, password).build().unwrap()
}

fn token(name: impl std::fmt::Display, ttl: u32) -> Reply {
    Reply::new(200, format!(r#"{{"accessToken":"{name}","tokenTtl":{ttl}}}"#))
}

#[test]
fn a_two_second_token_misses_no_change_under_a_longer_hold() {
    let server = support::builder().auth(true).token_ttl(Duration::from_secs(2)).start().unwrap();
    let client = logged_in(server.address(), "admin", ADMIN_PASSWORD);
    let watcher = Watcher::current(&client, "a");
    for value in ["1", "2"] {
        std::thread::sleep(Duration::from_millis(2_500));
        server.publish(&key("a"), value).unwrap();
        watcher.expect(value);
    }
    assert_eq!(get(&client, "a").content(), "2");
}

/// Its configs hold the token that they were asked for with.
fn numbering_tokens(ttl: u32) -> Mock {
    let logins = AtomicU32::new(0);
    Mock::start(move |call| match call.is_login() {
        true => token(logins.fetch_add(1, SeqCst), ttl),
        false => Reply::config(call.header("Authorization").unwrap()),
    })
}

#[test]
fn a_token_is_renewed_without_waiting_for_a_refusal() {
    let mock = numbering_tokens(1);
    let client = logged_in(mock.address(), "me", "pass");
    wait_until("a new token is in use", || get(&client, "a").content() != "Bearer 0");
}

#[test]
fn calls_share_one_login() {
    let mock = numbering_tokens(18_000);
    let client = logged_in(mock.address(), "me", "p&ss");
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(get(&client, "a").content(), "Bearer 0"));
        }
    });
    let login = &mock.calls()[0];
    assert_eq!(
        (&*login.target, login.params.get("password")),
        ("/nacos/v1/auth/users/login", Some("p&ss"))
    );
}

#[test]
fn a_403_causes_one_new_login_unless_permission_is_lacking() {
    let logins = AtomicU32::new(0);
    let mock = Mock::start(move |call| match (call.data_id(), call.header("Authorization")) {
        _ if call.is_login() => token(logins.fetch_add(1, SeqCst), 18_000),
        ("secret", _) => Reply::new(403, r#"{"message":"authorization failed!"}"#),
        ("a", Some("Bearer 1")) => Reply::config("1"),
        _ => Reply::new(403, r#"{"message":"token invalid!"}"#),
    });
    let client = logged_in(mock.address(), "me", "pass");
    assert_eq!(get(&client, "a").content(), "1");
    for (id, logins) in [("secret", 2), ("never", 3)] {
        assert!(matches!(client.get(id), Err(Error::Forbidden { .. })));
        assert_eq!(mock.count(Call::is_login), logins);
    }
}

#[test]
fn a_wrong_password_is_a_clear_error_and_does_not_lock_the_host_out() {
    let server = guarded();
    let client = logged_in(server.address(), "admin", "hunter2");
    for _ in 0..30 {
        let error = client.get("a").unwrap_err();
        assert!(matches!(error, Error::Login { .. }), "{error}");
        assert!(!format!("{error} {error:?} {client:?}").contains("hunter2"));
    }
    let event = Watcher::new(&client, "a").next();
    assert!(matches!(event, Event::Failed { error: Error::Login { .. }, .. }), "{event:?}");
    assert!(logged_in(server.address(), "admin", ADMIN_PASSWORD).get("a").unwrap().is_none());
    assert!(matches!(self::client(server.address()).get("a"), Err(Error::Forbidden { .. })));
}

#[test]
fn a_throttled_login_is_a_refusal_and_no_reason_for_the_snapshot() {
    let mock = Mock::start(|call| match call.is_login() {
        true => Reply::new(429, "caused: too many failed logins;"),
        false => Reply::new(403, r#"{"message":"unknown user!"}"#),
    });
    let cache = tempfile::tempdir().unwrap();
    write_file(&java_folder(cache.path(), mock.address()).join("snapshot/DEFAULT_GROUP/a"), "old");
    let client = with_cache(mock.address(), cache.path()).credentials("me", "no").build().unwrap();
    let error = client.get("a").unwrap_err();
    assert!(matches!(&error, Error::Login { message, .. } if message.contains("too many")));
}

#[test]
fn credentials_do_no_harm_where_access_control_is_off() {
    let server = support::server();
    logged_in(server.address(), "anyone", "anything").publish("a", "1").unwrap();
}

#[test]
fn refused_keys_are_reported_once_and_return_when_allowed() {
    let server = guarded();
    let admin = Http::new(server.address()).login("admin", ADMIN_PASSWORD);
    let permissions = r#"[{"resource":":DEFAULT_GROUP:config/open*","action":"r"}]"#;
    let user = [("name", "device"), ("newPassword", "long enough"), ("permissions", permissions)];
    admin.post("/v1/tinacos/users", &user).text();
    server.publish(&key("secret"), "s").unwrap();

    let client = logged_in(server.address(), "device", "long enough");
    let (secret, open) = (Watcher::new(&client, "secret"), Watcher::current(&client, "open"));
    let event = secret.next();
    let Event::Failed { error: Error::Forbidden { refused, .. }, .. } = event else {
        panic!("{event:?}")
    };
    assert_eq!(refused, [key("secret")]);
    assert!(matches!(Watcher::new(&client, "secret").next(), Event::Failed { .. }));
    server.publish(&key("open"), "1").unwrap();
    open.expect("1");

    admin
        .post("/v1/auth/permissions", &[("role", "device"), ("resource", ":*:*"), ("action", "r")])
        .text();
    secret.expect("s");
}

#[test]
fn a_namespace_that_nacos_refuses_does_not_stop_another() {
    let store = PlainStore::default();
    let served = store.clone();
    let mock = Mock::start(move |call| match call.params.get("tenant") {
        Some("closed") => Reply::new(403, r#"{"message":"authorization failed!"}"#),
        _ => served.answer(call),
    });
    let client = client(mock.address());
    let closed = Watcher::new(&client, Key::new("closed", "G", "a").unwrap());
    assert!(matches!(closed.next(), Event::Failed { .. }));
    let open = Watcher::current(&client, "a");
    store.set("a", "1");
    open.expect("1");
}

#[test]
fn redirects_are_not_followed() {
    let elsewhere = Mock::start(|_| token("t", 100));
    let location = format!("http://{}/", elsewhere.address());
    let mock = Mock::start(move |_| Reply::new(307, "").with("Location", &location));
    let error = logged_in(mock.address(), "me", "pass").get("a").unwrap_err();
    assert!(error.to_string().contains("redirect"), "{error}");
    assert!(elsewhere.calls().is_empty());
}

#[test]
fn a_proxy_is_used_only_when_asked_for() {
    if let Some(server) = child_argument() {
        return assert_eq!(get(&client(server), "a").content(), "direct");
    }
    let (server, proxy) =
        (Mock::start(|_| Reply::config("direct")), Mock::start(|_| Reply::HangUp));
    let url = format!("http://{}", proxy.address());
    let mut child = this_test_as_child(server.address());
    child.envs(["ALL_PROXY", "HTTP_PROXY", "http_proxy"].map(|name| (name, &url)));
    assert_passes(child.env_remove("NO_PROXY").env_remove("no_proxy"));
    assert!(proxy.calls().is_empty());
    assert!(builder(server.address()).proxy(url).build().unwrap().get("a").is_err());
    assert!(proxy.calls()[0].target.contains(&server.address().to_string()));
}
