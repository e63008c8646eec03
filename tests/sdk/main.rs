//! The official SDKs against our server. Each script publishes, gets, listens and removes.

#![cfg(feature = "server")]

#[path = "../support/mod.rs"]
mod support;

use std::path::Path;
use std::process::Command;

use serde_json::json;
use support::{ADMIN_PASSWORD, Http};

const PASSWORD: &str = "battery staple";

/// Runs a script in the default namespace and in another, with access control off and on.
fn run(interpreter: &str, script: &str) {
    for (namespace, has_auth) in [("", false), ("public", false), ("", true), ("dev", true)] {
        let server = support::builder().auth(has_auth).start().unwrap();
        let admin = Http::new(server.address()).login("admin", ADMIN_PASSWORD);
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(interpreter);
        command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sdk").join(script));
        // Cloud credentials or a proxy in the environment would send an SDK elsewhere.
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("HOME", folder.path()).current_dir(&folder);
        command.args([&server.address().to_string(), namespace]);
        if has_auth {
            let rights = json!([{ "resource": format!("{namespace}:SDK:*"), "action": "rw" }]);
            let user =
                [("name", "app"), ("newPassword", PASSWORD), ("permissions", &rights.to_string())];
            admin.post("/v1/tinacos/users", &user).text();
            command.args(["app", PASSWORD]);
        }
        let output = command.output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "in {namespace:?}, with auth {has_auth}:\n{errors}");

        let key = [("tenant", namespace), ("group", "SDK"), ("dataId", "app.yml")];
        let history = admin.get("/v1/tinacos/history", &key).json();
        assert_eq!(history["totalCount"], 4);
        assert_eq!(history["pageItems"][0]["author"] == "app", has_auth);
        // An SDK that does not recognise an answer asks again without a pause.
        let metrics = admin.get("/actuator/prometheus", &[]).text();
        let prefix = "tinacos_request_seconds_count{kind=\"poll\"} ";
        let polls = metrics.lines().find_map(|line| line.strip_prefix(prefix)).unwrap();
        assert!((3..20).contains(&polls.parse::<u32>().unwrap()), "{polls} polls");
    }
}

#[test]
#[ignore = "needs nacos-sdk-python==2.0.11 in python3, or in TINACOS_TEST_PYTHON"]
fn python() {
    run(&std::env::var("TINACOS_TEST_PYTHON").unwrap_or("python3".into()), "python_sdk.py");
}

#[test]
#[ignore = "needs node, and npm ci"]
fn node() {
    run("node", "node-sdk.cjs");
}
