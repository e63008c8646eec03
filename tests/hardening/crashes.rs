//! What an acknowledged write survives.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use crate::support::{Http, Process, form, program, wait_until};
use crate::target::{key, through};

/// Owns some keys, and knows what each of them may hold.
struct Writer {
    name: usize,
    random: fastrand::Rng,
    /// The acknowledged value of each key, `None` for a removal.
    acknowledged: HashMap<String, Option<String>>,
    /// The write that got no answer, and so may or may not have happened.
    in_doubt: Option<(String, Option<String>)>,
}

impl Writer {
    fn write_until_failure(&mut self, http: &Http, count: &AtomicU64) {
        loop {
            let data_id = format!("{}-{}", self.name, self.random.u8(..12));
            let repeats = [1, 60, 3_000][self.random.usize(..3)];
            let value = (self.random.u8(..5) > 0)
                .then(|| format!("{:016x}", self.random.u64(..)).repeat(repeats));
            let method = if value.is_some() { "POST" } else { "DELETE" };
            let body = value.as_ref().map(|value| form(&[("content", value)])).unwrap_or_default();
            let sent = http.try_send(
                method,
                &format!("/v1/cs/configs?{}", key(&data_id)),
                body.as_bytes(),
            );
            let Ok(answer) = sent.and_then(|sent| sent.try_answer()) else {
                return self.in_doubt = Some((data_id, value));
            };
            assert_eq!(answer.text(), "true");
            self.acknowledged.insert(data_id, value);
            count.fetch_add(1, Relaxed);
        }
    }

    fn check(&mut self, http: &Http) {
        if let Some((data_id, value)) = self.in_doubt.take() {
            let known = self.acknowledged.entry(data_id.clone()).or_default();
            if stored(http, &data_id) == value {
                *known = value;
            }
        }
        for (data_id, value) in &self.acknowledged {
            assert!(stored(http, data_id) == *value, "{data_id} is not what was acknowledged");
        }
    }
}

fn stored(http: &Http, data_id: &str) -> Option<String> {
    let answer = http.config(data_id);
    (answer.status != 404).then(|| answer.text())
}

fn kill_during_writes(rounds: u32) {
    let folder = tempfile::tempdir().unwrap();
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let writer =
        |name| Writer { name, random: random.fork(), acknowledged: HashMap::new(), in_doubt: None };
    let mut writers: Vec<_> = (0..6).map(writer).collect();
    let count = AtomicU64::new(0);
    for _ in 0..=rounds {
        let server = Process::serve(folder.path(), &[]);
        let http = server.http();
        writers.iter_mut().for_each(|writer| writer.check(&http));
        let enough = count.load(Relaxed) + random.u64(1..150);
        thread::scope(|scope| {
            for writer in &mut writers {
                scope.spawn(|| writer.write_until_failure(&http, &count));
            }
            wait_until("writes are under way", || count.load(Relaxed) >= enough);
            // With SIGKILL.
            drop(server);
        });
    }
    println!("{count:?} writes were acknowledged");
}

#[test]
fn acknowledged_writes_survive_kill_9() {
    kill_during_writes(8);
}

#[test]
#[ignore = "takes long"]
fn long_form_acknowledged_writes_survive_kill_9() {
    kill_during_writes(200);
}

#[test]
#[ignore = "needs strace"]
fn the_sync_comes_before_the_answer() {
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("trace");
    let calls = "trace=pwrite64,write,sendto,fsync,fdatasync";
    // With -D the server is our own child, and -z prints each call whole when it has returned.
    let strace =
        ["strace", "-D", "-f", "-z", "-y", "-s", "500", "-e", calls, "-o", trace.to_str().unwrap()];
    let mut server =
        Process::start(&mut through(&strace, &Process::command(&folder.path().join("data"), &[])));
    let http = server.http();
    http.config("start-of-the-test").with_status(404);
    (0..5).for_each(|number| http.publish("traced", &number.to_string()));
    assert_eq!(
        http.call("DELETE", &format!("/v1/cs/configs?{}", key("traced")), &[]).text(),
        "true"
    );
    server.stop();

    let read = || std::fs::read_to_string(&trace).unwrap();
    wait_until("the trace is complete", || read().matches(r"\r\n\r\ntrue").count() == 6);
    let event = |line: &str| match line {
        _ if line.contains(r"\r\n\r\ntrue") => Some("answer"),
        _ if !line.contains("tinacos.db-wal>") => None,
        _ => Some(if line.contains("sync(") { "sync" } else { "write" }),
    };
    let trace = read();
    let events: Vec<_> =
        trace.lines().skip_while(|line| !line.contains(" 404 ")).filter_map(event).collect();
    for before_answer in events.split(|event| *event == "answer").take(6) {
        assert!(before_answer.ends_with(&["write", "sync"]), "{events:?}");
    }
}

fn run(command: &str, file: &Path, data: &Path) {
    let output = program().arg(command).arg(file).arg("--data").arg(data).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_backup_of_a_busy_server_is_consistent_and_starts() {
    let folder = tempfile::tempdir().unwrap();
    let [data, file, restored] =
        ["data", "backup.db", "restored"].map(|name| folder.path().join(name));
    let server = Process::serve(&data, &[]);
    let (http, written) = (server.http(), AtomicU64::new(0));
    let mut before_backup = 0;
    thread::scope(|scope| {
        let backup = scope.spawn(|| {
            wait_until("writes are under way", || written.load(Relaxed) > 20);
            before_backup = written.load(Relaxed);
            run("backup", &file, &data);
        });
        for round in (1..).take_while(|_| !backup.is_finished()) {
            for data_id in ["first", "second"] {
                http.publish(data_id, &format!("{round:5000}"));
            }
            written.store(round, Relaxed);
        }
    });
    http.publish("later", "1");

    run("restore", &file, &restored);
    let copy = Process::serve(&restored, &[]);
    let round = |data_id| copy.http().config(data_id).text().trim().parse::<u64>().unwrap();
    assert!(round("second") >= before_backup);
    assert!([0, 1].contains(&(round("first") - round("second"))));
    copy.http().config("later").with_status(404);
    copy.http().publish("later", "2");
}
