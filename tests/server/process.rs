//! The program's life: its folder, its start, its signals and its rest.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::calls::{CONFIGS, PASSWORD, assert_contains, assert_has, column, start};
use crate::support::{self, Process, program, wait_until};

#[test]
fn a_second_server_on_one_folder_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let first = Process::serve(folder.path(), &[]);
    let second = Process::command(folder.path(), &[]).output().unwrap();
    assert_eq!(second.status.code(), Some(2));
    assert_contains(&String::from_utf8_lossy(&second.stderr), "another tinacos server is using");
    first.http().publish("a", "1");
}

#[test]
fn a_taken_port_is_named() {
    let (folder, taken) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    let output = Process::command(folder.path(), &["--listen", &address]).output().unwrap();
    assert_contains(&String::from_utf8_lossy(&output.stderr), &format!("listen on {address}"));
}

#[test]
fn the_default_folder_is_the_users_and_is_printed() {
    let [home, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let standard = home.path().join("xdg");
    for (variable, expected) in [
        (Path::new(""), ".local/share/tinacos"),
        (Path::new("relative"), ".local/share/tinacos"),
        (&standard, "xdg/tinacos"),
    ] {
        let mut command = program();
        command.args(["serve", "--listen", "127.0.0.1:0"]).current_dir(&elsewhere);
        let server =
            Process::start(command.env("HOME", home.path()).env("XDG_DATA_HOME", variable));
        let folder = home.path().join(expected);
        assert_contains(&server.log(), &format!("Data folder: {}\n", folder.display()));
        assert!(folder.join("tinacos.db").exists());
    }
    assert_eq!(fs::read_dir(&elsewhere).unwrap().count(), 0);
}

fn signals_end_it_within(limit: Duration) {
    let folder = tempfile::tempdir().unwrap();
    for signal in ["TERM", "INT"] {
        let mut server = Process::serve(folder.path(), &[]);
        let http = server.http();
        let polls: Vec<_> = (0..50).map(|_| http.poll(30_000, &[("a", "")])).collect();
        http.wait_for_holds(50);
        let began = Instant::now();
        server.signal(signal);
        polls.into_iter().for_each(|poll| assert_eq!(poll.answer().text(), ""));
        wait_until("the server exits", || server.child.try_wait().unwrap().is_some());
        assert!(server.child.wait().unwrap().success());
        assert!(began.elapsed() < limit, "{signal} took {:?}", began.elapsed());
    }
}

#[test]
fn a_signal_answers_every_hold_and_ends_the_program() {
    signals_end_it_within(support::PATIENCE);
}

#[test]
#[ignore = "needs a quiet machine"]
fn long_form_a_signal_ends_the_program_within_a_second() {
    signals_end_it_within(Duration::from_secs(1));
}

#[test]
fn an_idle_server_sleeps() {
    let folder = tempfile::tempdir().unwrap();
    let server = Process::serve(folder.path(), &[]);
    let _poll = server.http().poll(30_000, &[("a", "")]);
    server.http().wait_for_holds(1);
    let wake_ups = || -> usize {
        let states = server.thread_states();
        states.iter().map(|state| support::proc_number(state, "voluntary_ctxt_switches")).sum()
    };
    wait_until("it wakes at most three times in a second", || {
        let before = wake_ups();
        std::thread::sleep(Duration::from_secs(1));
        (before..=before + 3).contains(&wake_ups())
    });
}

#[test]
fn a_seed_fills_in_only_what_is_missing() {
    let [data, seed] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (group, flags) =
        (seed.path().join("DEFAULT_GROUP"), ["--seed", seed.path().to_str().unwrap()]);
    fs::create_dir(&group).unwrap();
    fs::write(group.join("a.yml"), "a: 1\r\n").unwrap();
    let first = Process::serve(data.path(), &flags);
    assert_eq!(first.http().config("a.yml").text(), "a: 1\r\n");
    first.http().publish("a.yml", "a: 2");
    drop(first);

    fs::write(group.join("b.json"), "{").unwrap();
    let strict = Process::command(data.path(), &flags).arg("--validate").output().unwrap();
    assert_contains(&String::from_utf8_lossy(&strict.stderr), "b.json does not parse");
    let second = Process::serve(data.path(), &flags);
    assert_eq!(second.http().config("a.yml").text(), "a: 2");
    let seeded = second.http().details("b.json", &[]);
    assert_has(&seeded, json!({ "content": "{", "type": "json", "createUser": "seed" }));
}

/// The file was written by the first release, and must never be made anew.
#[test]
fn a_store_of_format_1_opens_with_all_that_it_holds() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("tinacos.db"), include_bytes!("format-1.db")).unwrap();
    let (_server, anonymous) = start(support::builder().data_dir(folder.path()).auth(true));
    let admin = anonymous.login("admin", support::ADMIN_PASSWORD);

    let expected = json!({ "content": "port: 2", "type": "yaml", "desc": "the shop" });
    assert_has(&admin.details("app.yml", &[]), expected);
    assert_eq!(admin.at("10.0.0.1").config("app.yml").text(), "port: 3");
    assert_eq!(admin.with("Vipserver-Tag", "blue").config("app.yml").text(), "port: 4");
    let history = admin.versions("gone");
    assert_eq!(column(&history, "operation"), json!(["delete", "create"]));
    let first = column(&admin.versions("app.yml"), "revision")[1].to_string();
    admin.on("POST", "/v1/tinacos/rollback", "app.yml", &[("revision", &first)]).text();
    assert_eq!(admin.config("app.yml").text(), "port: 1");
    let namespaces = admin.get("/v1/console/namespaces", &[]).json();
    assert_eq!(column(&namespaces["data"], "namespaceShowName"), json!(["public", "Development"]));

    let device = anonymous.login("device", PASSWORD);
    assert_eq!(device.on("GET", CONFIGS, "db", &[("tenant", "dev")]).text(), "配置");
    device.config("app.yml").with_status(403);
}

#[test]
fn a_log_that_nobody_reads_stops_no_write() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Process::command(folder.path(), &[]);
    let mut child = command.stderr(std::process::Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let url = log.find(|line| line.starts_with("Listening on")).unwrap();
    let http = crate::support::Http::new(url.split('/').nth(2).unwrap().parse().unwrap());
    let publish =
        |count| (0..count).for_each(|turn| http.publish(&"x".repeat(250), &turn.to_string()));

    let noticed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        // More than the pipe and the backlog hold together.
        publish(1_500);
        let reader = std::thread::spawn(move || log.any(|line| line.contains("lines are missing")));
        wait_until("the gap is reported", || {
            publish(1);
            reader.is_finished()
        });
        reader.join().unwrap()
    }));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(noticed.unwrap());
}
