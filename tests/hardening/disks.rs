//! Full disks, and stores that cannot be trusted.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::support::{Process, wait_until};
use crate::target::through;

/// What a server says when it refuses to start.
pub fn refusal(command: &mut Command) -> String {
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let end = std::time::Instant::now() + crate::support::PATIENCE;
    while child.try_wait().unwrap().is_none() && std::time::Instant::now() < end {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    let _ = child.kill();
    let output = child.wait_with_output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code().is_some_and(|code| code != 0), "it did not refuse: {message}");
    assert!(!message.contains("panicked"), "{message}");
    message
}

#[test]
#[ignore = "needs unshare, and root or user namespaces"]
fn a_full_disk_fails_writes_alone_and_only_while_it_is_full() {
    let folder = tempfile::tempdir().unwrap();
    let disk = folder.path().to_str().unwrap();
    // The mount is the server's own, and goes with it.
    let script = r#"mount -t tmpfs -o size=4m tmpfs "$0" && exec "$@""#;
    let command = Process::command(&folder.path().join("data"), &[]);
    let server =
        Process::start(&mut through(&["unshare", "-rm", "sh", "-c", script, disk], &command));
    let http = server.http();
    http.publish("kept", "old");
    let listener = http.poll(120_000, &[("kept", "old")]);
    http.wait_for_holds(1);

    let ballast = format!("/proc/{}/root{disk}/ballast", server.child.id());
    assert_eq!(
        fs::write(&ballast, vec![1; 4 << 20]).unwrap_err().kind(),
        std::io::ErrorKind::StorageFull
    );
    for size in [100_000, 10, 100_000] {
        let params =
            [("dataId", "kept"), ("group", "DEFAULT_GROUP"), ("content", &*"x".repeat(size))];
        let failure = http.post("/v1/cs/configs", &params).with_status(503);
        assert!(failure.contains("disk is full"), "{failure}");
        assert_eq!(http.config("kept").text(), "old");
        http.config("absent").with_status(404);
    }
    assert_eq!(http.poll(600, &[("kept", "old")]).answer().text(), "");
    http.get("/v1/tinacos/history?dataId=kept&group=DEFAULT_GROUP", &[]).text();
    http.wait_for_holds(1);

    fs::remove_file(ballast).unwrap();
    http.publish("kept", "new");
    assert_eq!(listener.answer().changed(), ["kept"]);
    assert_eq!(http.config("kept").text(), "new");
}

/// A stopped server's store, with all that it holds in the one file.
fn filled_store(data: &Path) -> Vec<u8> {
    let mut server = Process::serve(data, &[]);
    (0..40).for_each(|number| server.http().publish(&number.to_string(), &"x".repeat(3_000)));
    assert!(server.stop().success());
    wait_until("the log is gone", || !data.join("tinacos.db-wal").exists());
    fs::read(data.join("tinacos.db")).unwrap()
}

#[test]
fn a_damaged_store_is_refused_and_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let (whole, file) = (filled_store(folder.path()), folder.path().join("tinacos.db"));
    let overwritten = |range: std::ops::Range<usize>| {
        let mut bytes = whole.clone();
        bytes[range].fill(0x5a);
        bytes
    };
    let middle = whole.len() / 2 / 4096 * 4096;
    for (what, bytes) in [
        ("empty", Vec::new()),
        ("text", b"not a store\n".repeat(1_000)),
        ("zeroes", vec![0; whole.len()]),
        ("cut at a page", whole[..middle].to_vec()),
        ("cut within the last page", whole[..whole.len() - 3_000].to_vec()),
        ("header", overwritten(0..100)),
        ("schema", overwritten(100..4096)),
        ("page", overwritten(middle..middle + 4096)),
    ] {
        fs::write(&file, &bytes).unwrap();
        let message = refusal(&mut Process::command(folder.path(), &[]));
        assert!(message.contains("damaged") && message.contains("tinacos.db"), "{what}: {message}");
        assert!(fs::read(&file).unwrap() == bytes, "{what}: the file was changed");
    }
    fs::write(&file, whole).unwrap();
    assert_eq!(Process::serve(folder.path(), &[]).http().config("39").text().len(), 3_000);
}

/// Kills a server after ten publishes. Returns its log, and where each publish ends in that.
fn crashed_log(data: &Path) -> (Vec<u8>, Vec<usize>) {
    let (server, log) = (Process::serve(data, &[]), data.join("tinacos.db-wal"));
    let publish = |number: usize| {
        server.http().publish("kept", &number.to_string());
        fs::metadata(&log).unwrap().len() as usize
    };
    let ends = (0..10).map(publish).collect();
    drop(server);
    (fs::read(log).unwrap(), ends)
}

fn flipped(bytes: &[u8], place: usize) -> Vec<u8> {
    [&bytes[..place], &[!bytes[place]], &bytes[place + 1..]].concat()
}

#[test]
fn a_log_that_is_damaged_after_a_crash_is_refused_and_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let ((whole, ends), log) = (crashed_log(folder.path()), folder.path().join("tinacos.db-wal"));
    for (what, damaged) in [
        ("first sector", [&[0; 512], &whole[512..]].concat()),
        ("salt", flipped(&whole, 17)),
        ("first page", flipped(&whole, 1_000)),
        ("a frame's salt", flipped(&whole, ends[4] + 9)),
        ("the last publish but one", flipped(&whole, ends[8] - 1)),
    ] {
        fs::write(&log, &damaged).unwrap();
        let message = refusal(&mut Process::command(folder.path(), &[]));
        assert!(message.contains("tinacos.db-wal"), "{what}: {message}");
        let copy = tinacos::server::backup(folder.path(), &folder.path().join("copy"));
        assert!(copy.unwrap_err().to_string().contains("tinacos.db-wal"), "{what}");
        assert!(fs::read(&log).unwrap() == damaged, "{what}: the log was changed");
    }
    fs::write(&log, whole).unwrap();
    assert_eq!(Process::serve(folder.path(), &[]).http().config("kept").text(), "9");
}

#[test]
fn a_write_that_a_power_cut_tore_is_no_damage() {
    type Tear = fn(&[u8], usize) -> Vec<u8>;
    let tears: [Tear; 2] =
        [|log, start| flipped(log, start + 100), |log, start| log[..start + 5_000].to_vec()];
    for tear in tears {
        let folder = tempfile::tempdir().unwrap();
        let (whole, ends) = crashed_log(folder.path());
        fs::write(folder.path().join("tinacos.db-wal"), tear(&whole, ends[8])).unwrap();
        // The second start finds a new write before the remains of the torn one.
        for (found, next) in [("8", "a"), ("a", "b")] {
            let server = Process::serve(folder.path(), &[]);
            assert_eq!(server.http().config("kept").text(), found);
            server.http().publish("kept", next);
        }
    }
}

#[test]
fn damaged_content_is_never_served() {
    let folder = tempfile::tempdir().unwrap();
    let mut bytes = filled_store(folder.path());
    let place = bytes.windows(2_000).rposition(|run| run.iter().all(|&byte| byte == b'x')).unwrap();
    bytes[place] = b'y';
    fs::write(folder.path().join("tinacos.db"), bytes).unwrap();
    let server = Process::serve(folder.path(), &[]);
    let answers = (0..40).map(|number| server.http().config(&number.to_string()));
    let (served, failed): (Vec<_>, Vec<_>) = answers.partition(|answer| answer.status == 200);
    assert!(served.iter().all(|answer| answer.text() == "x".repeat(3_000)));
    assert!(failed.len() == 1 && failed[0].status >= 500, "{failed:?}");
}

#[test]
fn a_store_of_a_newer_format_is_refused_and_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    filled_store(folder.path());
    let file = folder.path().join("tinacos.db");
    rusqlite::Connection::open(&file).unwrap().execute("UPDATE meta SET format = 99", []).unwrap();
    let bytes = fs::read(&file).unwrap();
    let message = refusal(&mut Process::command(folder.path(), &[]));
    assert!(message.contains("format 99") && message.contains("newer"), "{message}");
    assert!(fs::read(&file).unwrap() == bytes);
}
