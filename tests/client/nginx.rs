use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::fixture::*;
use crate::support::{self, wait_until};

#[test]
#[ignore = "needs nginx"]
fn polls_survive_an_nginx_that_cuts_holds_and_always_asks_to_upgrade() {
    let (server, folder) = (server_to_stop(), tempfile::tempdir().unwrap());
    let (upstream, front) = (server.address(), support::free_address());
    let config = format!(
        r#"daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log access.log;
            client_body_temp_path .; proxy_temp_path .;
            fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
            server {{
                listen {front};
                location / {{
                    proxy_pass http://{upstream};
                    proxy_http_version 1.1;
                    proxy_set_header Connection "upgrade";
                    proxy_read_timeout 2s;
                }}
            }}
        }}"#
    );
    write_file(&folder.path().join("nginx.conf"), config);
    let mut nginx = Command::new("nginx");
    nginx.arg("-p").arg(folder.path()).args(["-c", "nginx.conf", "-e", "error.log"]);
    let _nginx = Running(nginx.spawn().unwrap());
    wait_until("nginx listens", || TcpStream::connect(front).is_ok());
    let log = || std::fs::read_to_string(folder.path().join("access.log")).unwrap();

    let (client, started) = (client(front), Instant::now());
    let watcher = Watcher::current(&client, "a");
    for (round, pause) in [0, 300, 1_990].into_iter().enumerate() {
        wait_until("nginx has cut a hold", || log().matches("\" 504 ").count() > round);
        std::thread::sleep(Duration::from_millis(pause));
        assert!(client.status().up);
        client.publish("a", round.to_string()).unwrap();
        watcher.expect(&round.to_string());
    }
    let polls = log().matches("/listener").count();
    assert!(polls as u64 <= 10 + 3 * started.elapsed().as_secs(), "{polls} polls");

    drop(server);
    wait_until("nginx's 502 counts as an outage", || !client.status().up);
    watcher.expect_nothing();
}
