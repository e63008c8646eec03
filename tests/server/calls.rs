//! Short words for the requests that these tests make again and again.

use std::io::ErrorKind;
use std::time::Duration;

use serde_json::{Value, json};
use tinacos::Md5;
use tinacos::server::{Builder, Server};

use crate::support::{self, ADMIN_PASSWORD, Answer, Http, Pending, form};

pub const CONFIGS: &str = "/v1/cs/configs";
pub const LISTENER: &str = "/v1/cs/configs/listener";
pub const PASSWORD: &str = "battery staple";

pub type Pairs<'a> = &'a [(&'a str, &'a str)];

pub fn start(builder: Builder) -> (Server, Http) {
    let server = builder.start().unwrap();
    let http = Http::new(server.address());
    (server, http)
}

/// Without access control, and open to forwarded requests, so that a test can be any host.
pub fn open() -> (Server, Http) {
    start(support::builder().auth(false))
}

/// With access control, and logged in as `admin`.
pub fn guarded() -> (Server, Http) {
    let (server, http) = start(support::builder().auth(true));
    (server, http.login("admin", ADMIN_PASSWORD))
}

pub fn md5(content: &str) -> String {
    Md5::of(content).to_string()
}

/// One field of every item of a list or a page.
pub fn column(list: &Value, field: &str) -> Value {
    let items = list.get("pageItems").unwrap_or(list).as_array().unwrap();
    items.iter().map(|item| item[field].clone()).collect()
}

/// Checks the fields that `expected` has, and ignores the others.
#[track_caller]
pub fn assert_has(found: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(found.get(name), Some(value), "{name} in {found}");
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}

/// `more` goes first, so it can name another group.
fn naming<'a>(data_id: &'a str, more: Pairs<'a>) -> Vec<(&'a str, &'a str)> {
    [more, &[("dataId", data_id), ("group", "DEFAULT_GROUP")]].concat()
}

impl Http {
    pub fn anonymous(&self) -> Self {
        Self::new(self.address)
    }

    pub fn at(&self, client_address: &str) -> Self {
        self.with("X-Forwarded-For", client_address)
    }

    /// A call about one config.
    pub fn on(&self, method: &str, path: &str, data_id: &str, more: Pairs) -> Answer {
        self.call(method, path, &naming(data_id, more))
    }

    pub fn try_put(&self, data_id: &str, content: &str, more: Pairs) -> Answer {
        self.post(CONFIGS, &naming(data_id, &[more, &[("content", content)]].concat()))
    }

    #[track_caller]
    pub fn put(&self, data_id: &str, content: &str, more: Pairs) {
        assert_eq!(self.try_put(data_id, content, more).text(), "true");
    }

    #[track_caller]
    pub fn remove(&self, data_id: &str, more: Pairs) {
        self.on("DELETE", CONFIGS, data_id, more).text();
    }

    pub fn details(&self, data_id: &str, more: Pairs) -> Value {
        self.on("GET", "/v1/cs/configs?show=all", data_id, more).json()
    }

    /// The number by which Nacos's endpoints name a config.
    pub fn id(&self, data_id: &str, more: Pairs) -> String {
        self.details(data_id, more)["id"].as_str().unwrap().into()
    }

    pub fn versions(&self, data_id: &str) -> Value {
        self.on("GET", "/v1/tinacos/history", data_id, &[("pageSize", "1000")]).json()
    }

    /// A poll with records that are written out.
    pub fn listen(&self, records: &str) -> Pending {
        self.send("POST", LISTENER, form(&[("Listening-Configs", records)]).as_bytes())
    }

    pub fn long(&self) -> Self {
        self.with("Long-Pulling-Timeout", "30000")
    }

    pub fn no_hangup(&self) -> Self {
        self.with("Long-Pulling-Timeout-No-Hangup", "true")
    }

    /// Creates a user with `(resource, action)` rights, and logs in.
    pub fn user(&self, name: &str, rights: Pairs) -> Self {
        let right = |(resource, action): &_| json!({ "resource": resource, "action": action });
        let rights = rights.iter().map(right).collect::<Value>().to_string();
        let params = [("name", name), ("newPassword", PASSWORD), ("permissions", &rights)];
        self.post("/v1/tinacos/users", &params).text();
        self.anonymous().login(name, PASSWORD)
    }

    /// One Prometheus sample, by its name and labels.
    #[track_caller]
    pub fn metric(&self, name: &str) -> f64 {
        let text = self.get("/actuator/prometheus", &[]).text();
        let value = text.lines().find_map(|line| line.strip_prefix(&format!("tinacos_{name} ")));
        value.unwrap_or_else(|| panic!("no {name} in {text}")).parse().unwrap()
    }
}

impl Pending {
    /// Gives a wrong answer a moment to come.
    #[track_caller]
    pub fn assert_held(&self) {
        self.0.set_read_timeout(Some(Duration::from_millis(150))).unwrap();
        assert_eq!(self.0.peek(&mut [0]).map_err(|e| e.kind()), Err(ErrorKind::WouldBlock));
        self.0.set_read_timeout(Some(support::PATIENCE)).unwrap();
    }
}

impl Answer {
    #[track_caller]
    pub fn json_with_status(&self, status: u16) -> Value {
        serde_json::from_str(&self.with_status(status)).unwrap()
    }
}
