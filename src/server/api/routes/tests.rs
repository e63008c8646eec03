//! Walks the table itself over real sockets, so that a new route cannot be forgotten.
//!
//! What each caller may get is stated here by its effects, not read from the table.

use std::io::Cursor;

use serde_json::{Value, json};
use ureq::http::Request;

use super::{ROUTES, Route};
use crate::archive::{self, Layout, ZipWriter};
use crate::protocol::listen::encode_poll;
use crate::protocol::{Key, Md5, Metadata, Publish, form};
use crate::server::Server;

const PASSWORD: &str = "correct horse";
/// In the guarded config's content, beta and description.
const SECRET: &str = "hunter2";
/// A neighbour that no request names.
const UNNAMED: &str = "unnamed.yml";

struct Site {
    server: Server,
    key: Key,
    admin: String,
    id: String,
    revision: String,
}

impl Site {
    fn new() -> Self {
        let builder = Server::builder().listen(([127, 0, 0, 1], 0).into()).in_memory();
        let server = builder.auth(true).admin_password(PASSWORD).start().unwrap();
        let key = Key::new("vault", "G", "db.yml").unwrap();
        let [admin, id, revision] = Default::default();
        let mut site = Self { server, key, admin, id, revision };
        site.admin = site.login("admin");
        site.add_user("bystander", "other", "r");
        site.fill();
        site
    }

    fn fill(&mut self) {
        let metadata = Metadata { desc: Some(SECRET.into()), ..Metadata::default() };
        let publish = Publish::new(SECRET).metadata(metadata);
        let beta = publish.clone().beta([[10, 0, 0, 1].into()]);
        for publish in [publish.clone(), beta, publish] {
            self.server.publish(&self.key, publish).unwrap();
        }
        let catalog = &self.server.storage.catalog;
        let head = catalog.index().get(&self.key).unwrap().base.clone().unwrap();
        (self.id, self.revision) = (head.id.to_string(), head.revision.to_string());
        let neighbour = Key::new("vault", "G", UNNAMED).unwrap();
        self.server.publish(&neighbour, SECRET).unwrap();
        let watches = [(&self.key, Some(Md5::of(SECRET))), (&neighbour, None)];
        let params = [("Listening-Configs", &*encode_poll(watches))];
        assert_eq!(self.send("POST", super::LISTENER, &self.admin, &params, Vec::new()).0, 200);
    }

    fn login(&self, name: &str) -> String {
        let params = [("username", name), ("password", PASSWORD)];
        let (_, login) = self.send("POST", super::LOGIN, "", &params, Vec::new());
        serde_json::from_str::<Value>(&login).unwrap()["accessToken"].as_str().unwrap().into()
    }

    fn add_user(&self, name: &str, namespace: &str, action: &str) -> String {
        let rights = json!([{ "resource": format!("{namespace}:*:*"), "action": action }]);
        let params =
            [("name", name), ("newPassword", PASSWORD), ("permissions", &rights.to_string())];
        assert_eq!(self.send("POST", "/v1/tinacos/users", &self.admin, &params, Vec::new()).0, 200);
        self.login(name)
    }

    /// The status, and the body as text, unpacked if it is a zip.
    fn send(
        &self,
        method: &str,
        path: &str,
        token: &str,
        params: &[(&str, &str)],
        body: Vec<u8>,
    ) -> (u16, String) {
        let mut query = String::new();
        for (name, value) in params.iter().chain(&[("accessToken", token)]) {
            form::append(&mut query, name, value);
        }
        let url = format!("http://{}/nacos{path}?{query}", self.server.address());
        let request = Request::builder().method(method).uri(url).header("Client-Version", "2.5.1");
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let mut answer = config.build().new_agent().run(request.body(body).unwrap()).unwrap();
        let body = answer.body_mut().read_to_vec().unwrap();
        let text = match archive::read_zip(Cursor::new(&body)) {
            Ok(entries) => entries.into_iter().map(|entry| entry.content).collect(),
            Err(_) => String::from_utf8_lossy(&body).into(),
        };
        (answer.status().as_u16(), text)
    }

    /// Calls `route` with every parameter that any route takes, all aimed at the guarded config.
    /// `extra` goes first, and so overrides.
    fn call(&self, route: &Route, token: &str, extra: &[(&str, &str)]) -> (u16, String) {
        let poll = encode_poll([(&self.key, None)]);
        let selector = route.selector.map(|s| s.split_once('=').unwrap_or((s, "blur")));
        let mut params = [extra, selector.as_slice()].concat();
        for (names, value) in [
            ("tenant namespace namespaceId customNamespaceId", "vault"),
            ("dataId", "db.yml"),
            ("group", "G"),
            ("id ids", &self.id),
            ("nid revision", &self.revision),
            ("Listening-Configs", &poll),
            ("ip", "127.0.0.1"),
            ("policy", "overwrite"),
            ("username name role", "bystander"),
            ("password newPassword namespaceName namespaceShowName", "other"),
            ("resource", "vault:*:*"),
            ("action", "rw"),
        ] {
            params.extend(names.split(' ').map(|name| (name, value)));
        }
        if route.method == "POST" {
            params.push(("content", "overwritten"));
        }
        // Without a token these would count as a failed login.
        params.retain(|(name, _)| !token.is_empty() || *name != "password");
        self.send(route.method, route.path, token, &params, self.body(route))
    }

    fn body(&self, route: &Route) -> Vec<u8> {
        if route.selector == Some("clone=true") {
            return json!([{ "cfgId": self.id, "dataId": "copy" }]).to_string().into();
        }
        if !route.takes_raw_body {
            return Vec::new();
        }
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()), Layout::V2);
        zip.add(&self.key, "imported", &Metadata::default()).unwrap();
        zip.finish().unwrap().into_inner()
    }

    /// Checks that no route changes anything for this caller, or shows any of `hidden`.
    fn walk(&self, token: &str, extra: &[(&str, &str)], hidden: &[&str]) {
        let catalog = &self.server.storage.catalog;
        let before = catalog.revision();
        for route in ROUTES.iter().filter(|route| !is_login(route)) {
            let (status, text) = self.call(route, token, extra);
            assert!(status < 500, "{}: {text}", name(route));
            assert_eq!(catalog.revision(), before, "{} changed something", name(route));
            for hidden in hidden.iter().chain(&["$argon2", "bystander"]) {
                assert!(!text.contains(hidden), "{} shows {hidden}: {text}", name(route));
            }
        }
    }
}

fn name(route: &Route) -> String {
    format!("{} {} {}", route.method, route.path, route.selector.unwrap_or_default())
}

fn is_login(route: &Route) -> bool {
    route.path.ends_with("/login")
}

#[test]
fn only_health_answers_without_a_login() {
    let site = Site::new();
    for token in ["", "forged"] {
        for route in ROUTES {
            let is_health = route.path.split('/').any(|part| part == "health");
            let (status, text) = site.call(route, token, &[]);
            assert_eq!(status, if is_health { 200 } else { 403 }, "{}: {text}", name(route));
        }
    }
}

#[test]
fn a_reader_changes_nothing_and_sees_no_accounts() {
    let site = Site::new();
    site.walk(&site.add_user("reader", "vault", "r"), &[], &[]);
}

#[test]
fn another_namespaces_writer_neither_changes_nor_sees_anything() {
    let site = Site::new();
    let token = site.add_user("stranger", "other", "rw");
    let md5 = Md5::of(SECRET).to_string();
    let hidden = [SECRET, UNNAMED, &md5, "10.0.0.1"];
    site.walk(&token, &[], &hidden);
    site.walk(&token, &[("dataId", ""), ("group", ""), ("ids", "")], &hidden);
    site.walk(&token, &[("dataId", ""), ("ids", ""), ("tenant", "*")], &hidden);
    // Their own namespace is named, and only ids and the poll's records lead out of it.
    let own = [("tenant", "other"), ("namespaceId", "other"), ("dataId", "")];
    for route in ROUTES.iter().filter(|route| route.path != "/v1/tinacos/import") {
        let before = site.server.storage.catalog.revision();
        let (_, text) = site.call(route, &token, &own);
        assert_eq!(site.server.storage.catalog.revision(), before, "{}", name(route));
        assert!(!hidden.iter().any(|hidden| text.contains(hidden)), "{}: {text}", name(route));
    }
}

/// Or the other walks would pass for want of a parameter.
#[test]
fn the_walks_requests_work_for_an_admin() {
    let mut site = Site::new();
    let for_users = |route: &&Route| !is_login(route) && route.access != super::Access::Node;
    for route in ROUTES.iter().filter(for_users) {
        let (status, text) = site.call(route, &site.admin, &[]);
        let clashes = ["exist", "not found", "still has", "already"];
        let is_clash = route.method != "GET" && clashes.iter().any(|clash| text.contains(clash));
        assert!(status == 200 || is_clash, "{}: {status} {text}", name(route));
        site.fill();
    }
}
