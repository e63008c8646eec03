//! Passwords and tokens.

use std::time::Duration;

use serde_json::json;

use crate::calls::{CONFIGS, PASSWORD, assert_has, guarded, open, start};
use crate::support::{self, ADMIN_PASSWORD, Answer, Http, form, wait_until};

const LOGIN: &str = "/v1/auth/users/login";

fn try_login(http: &Http, name: &str, password: &str) -> Answer {
    http.post(LOGIN, &[("username", name), ("password", password)])
}

#[track_caller]
fn assert_refused(answer: Answer, message: &str) {
    assert_has(&answer.json_with_status(403), json!({ "status": 403, "message": message }));
}

#[test]
fn credentials_travel_in_each_of_nacoss_ways() {
    let (_server, admin) = guarded();
    let http = admin.anonymous();
    admin.publish("a", "1");
    for path in [LOGIN, "/v1/auth/login"] {
        let answer = http.post(&format!("{path}?username=admin"), &[("password", ADMIN_PASSWORD)]);
        let login = answer.json();
        assert_has(&login, json!({ "tokenTtl": 18_000, "globalAdmin": true, "username": "admin" }));
        let token = login["accessToken"].as_str().unwrap();
        assert_eq!(urlencoding::encode(token), token);
        let bearer = answer.header("Authorization").unwrap();
        assert_eq!(http.with("Authorization", bearer).config("a").text(), "1");
        http.put("a", "1", &[("accessToken", token)]);
        // A token must not be able to extend its own life.
        http.post(path, &[("accessToken", token)]).with_status(403);
    }
    http.put("a", "2", &[("username", "admin"), ("password", ADMIN_PASSWORD)]);
    assert_refused(http.config("a"), "unknown user!");
    assert_refused(http.with("User-Agent", "Nacos-Server").config("a"), "unknown user!");
    for name in ["admin", "nacos"] {
        assert_eq!(try_login(&http, name, "nacos").with_status(403), "unknown user!");
    }
}

#[test]
fn a_client_that_is_set_up_with_a_password_works_on_an_open_server() {
    let (_server, http) = open();
    http.login("anyone", "anything").publish("a", "1");
}

#[test]
fn a_token_holds_only_unchanged_and_on_its_own_store() {
    let ((_server, admin), (_other, elsewhere)) = (guarded(), guarded());
    let login = try_login(&admin, "admin", ADMIN_PASSWORD).json();
    let token = login["accessToken"].as_str().unwrap();
    let with =
        |http: &Http, token| http.anonymous().on("GET", CONFIGS, "a", &[("accessToken", token)]);
    with(&admin, token).with_status(404);
    assert_refused(with(&elsewhere, token), "token invalid!");
    let altered: Vec<_> = (0..token.len())
        .map(|at| {
            [&token[..at], if &token[at..=at] == "A" { "B" } else { "A" }, &token[at + 1..]]
                .concat()
        })
        .collect();
    altered.iter().for_each(|token| assert_refused(with(&admin, token), "token invalid!"));
}

#[test]
fn a_token_lasts_as_long_as_it_says() {
    let (_server, http) = start(support::builder().auth(true).token_ttl(Duration::from_secs(2)));
    assert_eq!(try_login(&http, "admin", ADMIN_PASSWORD).json()["tokenTtl"], 2);
    let began = std::time::Instant::now();
    let admin = http.login("admin", ADMIN_PASSWORD);
    wait_until("the token ends", || admin.config("a").status == 403);
    assert!(began.elapsed() > Duration::from_millis(1_990));
    assert_refused(admin.config("a"), "token expired!");
}

#[test]
fn a_token_survives_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let builder = || support::builder().data_dir(folder.path()).auth(true);
    let (server, http) = start(builder());
    let mut admin = http.login("admin", ADMIN_PASSWORD);
    drop(server);
    let (server, http) = start(builder().admin_password("counts only at the first start"));
    admin.address = server.address();
    admin.publish("a", "1");
    http.login("admin", ADMIN_PASSWORD);
}

#[test]
fn a_new_password_or_a_deletion_ends_tokens_passwords_and_held_polls() {
    let (_server, admin) = guarded();
    for (method, name) in [("PUT", "changed"), ("DELETE", "deleted")] {
        let user = admin.user(name, &[("*", "r")]);
        let poll = user.poll(30_000, &[("a", "")]);
        admin.wait_for_holds(1);
        admin.call(method, "/v1/auth/users", &[("username", name), ("newPassword", "new")]).text();
        assert_refused(poll.answer(), "token invalid!");
        assert_refused(user.config("a"), "token invalid!");
        try_login(&user, name, PASSWORD).with_status(403);
        if method == "DELETE" {
            admin.user(name, &[("*", "r")]);
            assert_refused(user.config("a"), "token invalid!");
        }
    }
    admin.anonymous().login("changed", "new");
}

#[test]
fn a_flood_of_guesses_is_cut_off_after_ten_and_harms_nobody_else() {
    let (_server, admin) = guarded();
    let device = admin.user("device", &[("*", "r")]);
    let guesser = admin.anonymous().at("192.0.2.1");
    let guess = |number| {
        // The server remembers the one's password, and the other does not exist.
        let name = if number % 2 == 0 { "admin" } else { "nobody" };
        let body = form(&[("username", name), ("password", &format!("guess {number}"))]);
        guesser.send("POST", LOGIN, body.as_bytes())
    };
    let guesses: Vec<_> = (0..60).map(guess).collect();
    admin.anonymous().at("192.0.2.2").login("admin", ADMIN_PASSWORD);
    let statuses: Vec<_> = guesses.into_iter().map(|guess| guess.answer().status).collect();
    let count = |status| statuses.iter().filter(|&&found| found == status).count();
    // Guesses that are being checked when the tenth fails are still answered.
    assert!((10..20).contains(&count(403)) && count(403) + count(429) == 60, "{statuses:?}");

    let right = try_login(&guesser, "admin", ADMIN_PASSWORD);
    assert_eq!((right.status, right.header("Retry-After")), (429, Some("60")));
    let by_get = [("username", "admin"), ("password", ADMIN_PASSWORD)];
    guesser.on("GET", CONFIGS, "a", &by_get).with_status(429);
    device.at("192.0.2.1").config("a").with_status(404);
}
