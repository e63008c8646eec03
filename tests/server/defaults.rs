//! What is open and what is closed when nobody has chosen.

use std::fs;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;

use tinacos::server::{Network, Server};

use crate::calls::{PASSWORD, assert_contains, guarded, open, start};
use crate::support::{self, Http, Process, program, wait_until};

#[test]
fn access_control_is_on_beyond_loopback_unless_it_is_switched_off() {
    for (listen, flags, status) in [
        ("127.0.0.1:0", &[][..], 404),
        ("127.0.0.1:0", &["--auth", "on"], 403),
        ("0.0.0.0:0", &[], 403),
        ("0.0.0.0:0", &["--auth", "off"], 404),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let server = Process::serve(folder.path(), &[flags, &["--listen", listen]].concat());
        let http = Http::new((Ipv4Addr::LOCALHOST, server.address.port()).into());
        http.config("a").with_status(status);
    }
    let everywhere = (Ipv4Addr::UNSPECIFIED, 0).into();
    assert!(support::builder().listen(everywhere).start().unwrap().has_auth());
    assert!(!support::server().has_auth());
    let without_password = Server::builder().listen(everywhere).in_memory().start();
    assert_contains(&without_password.unwrap_err().to_string(), "needs an admin password");
}

#[test]
fn the_first_password_is_random_private_and_can_be_reset() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("data");
    let file = folder.join("admin-password");
    let mistyped = program().args(["reset-password", "--data"]).arg(&folder).output().unwrap();
    assert!(!mistyped.status.success() && !folder.exists());
    // A start that fails must leave the announcement to the next.
    let (junk, absent) = (file!(), "absent-folder");
    for flags in [&["--seed", absent][..], &["--tls-cert", junk, "--tls-key", junk]] {
        let failed = Process::command(&folder, flags).args(["--auth", "on"]).output().unwrap();
        assert!(!failed.status.success());
    }
    let server = Process::serve(&folder, &["--auth", "on"]);
    assert_contains(&server.log(), &file.display().to_string());
    let first = fs::read_to_string(&file).unwrap();
    let admin = server.http().login("admin", first.trim());
    admin.publish("a", "1");
    let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    for path in files.chain([folder.clone()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    assert!(!server.log().contains(first.trim()));
    drop(server);

    let reset = |chosen: &[(&str, &str)]| {
        let mut command = program();
        command.args(["reset-password", "--data"]).arg(&folder).envs(chosen.iter().copied());
        assert!(command.output().unwrap().status.success());
    };
    reset(&[]);
    assert_ne!(fs::read_to_string(&file).unwrap(), first);
    reset(&[("TINACOS_ADMIN_PASSWORD", PASSWORD)]);
    assert!(!file.exists());
    let server = Process::serve(&folder, &["--auth", "on"]);
    assert_eq!(server.http().login("admin", PASSWORD).config("a").text(), "1");
    let old = [("username", "admin"), ("password", first.trim())];
    server.http().post("/v1/auth/login", &old).with_status(403);
}

#[test]
fn secrets_reach_neither_the_log_nor_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Process::command(folder.path(), &["--auth", "on", "--validate"]);
    let server =
        Process::start(command.env("TINACOS_ADMIN_PASSWORD", "hush-1").env("RUST_LOG", "trace"));
    let http = server.http();
    let login = http.get("/v1/tinacos/me", &[("username", "admin"), ("password", "hush-1")]);
    assert_eq!(login.json()["admin"], true);
    let token = http.post("/v1/auth/login?username=admin&password=hush-1", &[]).json();
    let token = [("accessToken", token["accessToken"].as_str().unwrap())];
    http.put("a", "hush-2", &token);
    for refusal in [
        http.try_put("a", "hush-3", &[("username", "admin"), ("password", "hush-4")]),
        http.try_put("a", "hush-3", &[("accessToken", "hush-5")]),
        http.try_put("a.json", "{\"hush-6\": hush-7", &token),
        http.send("POST", "/v1/auth/login", b"username=admin&password=hush-8%").answer(),
        http.get("/nowhere", &[("password", "hush-9")]),
    ] {
        let body = String::from_utf8_lossy(&refusal.body);
        assert!(refusal.status >= 400 && !body.contains("hush"), "{body}");
    }
    http.put("last", "1", &token);
    wait_until("all is logged", || server.log().contains("DEFAULT_GROUP/last"));
    assert!(
        !server.log().contains("hush") && !server.log().contains(token[0].1),
        "{}",
        server.log()
    );
    assert!(!folder.path().join("admin-password").exists());
}

#[test]
fn a_web_page_cannot_use_an_open_server() {
    for (_server, http) in [start(support::builder()), open()] {
        for (name, value) in [
            ("Sec-Fetch-Site", "cross-site"),
            ("Sec-Fetch-Site", "same-site"),
            ("Origin", "http://site.example"),
            ("Origin", "http://127.0.0.1:1"),
            ("Origin", "null"),
        ] {
            let refusal = http.with(name, value).try_put("a", "1", &[]);
            assert_contains(&refusal.with_status(403), "cross-site");
        }
        http.with("Sec-Fetch-Site", "none").config("a").with_status(404);
        http.with("Origin", &format!("http://{}", http.address)).publish("a", "1");
    }
}

#[test]
fn a_local_proxy_does_not_open_the_default_by_accident() {
    let ((_default, http), (_open, chosen), (_guarded, admin)) =
        (start(support::builder()), open(), guarded());
    for (name, value, cause) in [
        ("Host", "config.example", "Host"),
        ("Host", "localhost.example:8848", "Host"),
        ("Host", "127.0.0.1.example", "Host"),
        ("X-Forwarded-For", "127.0.0.1", "forwarded"),
        ("X-Real-IP", "10.0.0.1", "forwarded"),
        ("Forwarded", "for=10.0.0.1", "forwarded"),
    ] {
        let refusal = http.with(name, value).config("a").with_status(403);
        assert!(refusal.contains(cause) && refusal.contains("--auth"), "{refusal}");
        chosen.with(name, value).config("a").with_status(404);
        admin.with(name, value).config("a").with_status(404);
    }
    for host in ["localhost", "LOCALHOST:1", "127.0.0.2:1", "[::1]", "[::1]:8848"] {
        http.with("Host", host).config("a").with_status(404);
    }
}

#[test]
fn the_client_is_the_rightmost_address_that_is_not_trusted() {
    let proxies: Network = "10.1.0.0/16".parse().unwrap();
    let (_server, http) = start(support::builder().auth(false).trusted_proxy(proxies));
    for (name, value, client) in [
        ("X-Forwarded-For", "192.0.2.1, 192.0.2.2", "192.0.2.2"),
        ("X-Forwarded-For", "192.0.2.1, 192.0.2.2:80, 10.1.2.3, 127.0.0.1", "192.0.2.2"),
        ("X-Forwarded-For", "192.0.2.1, 10.2.0.1", "10.2.0.1"),
        ("X-Forwarded-For", "192.0.2.1, unknown", "127.0.0.1"),
        ("X-Real-IP", "2001:db8::1", "2001:db8::1"),
    ] {
        http.with(name, value).publish("a", "1");
        assert_eq!(http.details("a", &[])["createIp"], client, "{value}");
    }
}
