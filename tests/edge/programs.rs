//! With the programs that a small box really has.

use std::net::TcpStream;
use std::process::Command;

use crate::site::{Running, Site};
use crate::support::{Http, free_address, wait_until};

/// nginx's workers outlive a killed master.
struct Nginx(Running);

impl Drop for Nginx {
    fn drop(&mut self) {
        self.0.terminate();
    }
}

#[test]
#[ignore = "needs nginx"]
fn nginx_serves_what_was_published_and_survives_a_broken_config() {
    let (site, address) = (Site::new(), free_address());
    let temp_paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temp_paths = temp_paths.map(|kind| format!("{kind}_temp_path temp;")).concat();
    let config = |directive: &str| {
        let server = format!("server {{ listen {address}; {directive}; }}");
        format!("pid nginx.pid; events {{}} http {{ access_log off; {temp_paths} {server} }}")
    };
    let wait_until_served = |text: &str| {
        wait_until(text, || Http::new(address).get("/", &[]).text() == text);
    };

    site.publish("nginx.conf", &config("return 200 one"));
    site.sync_once(&["nginx.conf=nginx.conf"], 0);
    let mut nginx = Command::new("nginx");
    nginx.arg("-p").arg(site.path("")).args(["-e", "stderr", "-c", "nginx.conf"]);
    let _nginx = Nginx(Running(nginx.args(["-g", "daemon off;"]).spawn().unwrap()));
    wait_until("nginx listens", || TcpStream::connect(address).is_ok());
    wait_until_served("one");

    let _sync = site.sync(&[
        "nginx.conf=nginx.conf",
        r#"--check=nginx -p "$PWD" -e stderr -t -c "$TINACOS_FILE""#,
        r#"--exec=nginx -p "$PWD" -e stderr -c nginx.conf -s reload"#,
    ]);
    site.publish("nginx.conf", &config("return 200 two"));
    wait_until_served("two");

    site.publish("nginx.conf", &config("retrun 200 broken"));
    site.wait_for_log("the check failed");
    assert!(site.read("log").contains("unknown directive"));
    assert_eq!(site.read("nginx.conf"), config("return 200 two"));
    wait_until_served("two");

    site.publish("nginx.conf", &config("return 200 three"));
    wait_until_served("three");
    wait_until("there were just two reloads", || site.read("log").matches("reloaded").count() == 2);
}

#[test]
#[ignore = "needs systemd-analyze"]
fn the_systemd_units_are_valid_and_hardened() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["tinacos.service", "tinacos-sync.service"] {
        let unit = format!("{}/examples/{name}", env!("CARGO_MANIFEST_DIR"));
        let unit = std::fs::read_to_string(unit).unwrap();
        // `verify` wants the program to exist.
        let unit = unit.replace("/usr/local/bin/tinacos", env!("CARGO_BIN_EXE_tinacos"));
        let path = folder.path().join(name);
        std::fs::write(&path, unit).unwrap();

        // Unknown settings are only warned about. Exposure runs from 0 to 100.
        for args in [&["verify"][..], &["security", "--offline=true", "--threshold=35"]] {
            let result = Command::new("systemd-analyze").args(args).arg(&path).output().unwrap();
            let warnings = String::from_utf8_lossy(&result.stderr);
            assert!(result.status.success() && !warnings.contains(name), "{args:?}: {warnings}");
        }
    }
}
