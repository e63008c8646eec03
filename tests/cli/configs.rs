//! `publish`, `get`, `remove`, `watch`, `list`, `listeners` and `status`.

use std::io::{BufRead, BufReader};
use std::process::Child;

use serde_json::Value;
use tinacos::{Key, Md5};

use crate::fixture::{Cli, Ran, column};
use crate::support::{PATIENCE, Process, wait_until};

#[test]
fn content_is_exact_from_a_file_from_stdin_and_from_a_flag() {
    let cli = Cli::new();
    let content = "\u{feff}-a: + % & 🙂 \x1b[0m\r\nlast ";
    cli.write("in.txt", content);
    cli.ok("publish file in.txt");
    cli.feed("publish dash -", content).ok();
    cli.feed("publish piped", content).ok();
    Ran::of(cli.command("publish flag --content").arg(content), b"").ok();
    for id in ["file", "dash", "piped", "flag"] {
        assert_eq!(cli.http.config(id).text(), content);
        let got = cli.run(&format!("get {id}"));
        assert_eq!((got.stdout.as_str(), got.stderr.as_str()), (content, ""));
    }
}

#[test]
fn scripts_can_tell_absent_from_unreachable_from_a_snapshot() {
    let mut cli = Cli::new();
    cli.ok("publish kept --content 1");
    cli.ok("publish gone --content 1");
    cli.ok("remove gone");
    cli.run("get gone").says(1, &["DEFAULT_GROUP/gone"]);
    cli.run("remove gone").says(1, &["DEFAULT_GROUP/gone"]);
    cli.ok("get kept");
    cli.server = None;
    assert_eq!(cli.run("get kept").says(0, &["snapshot"]).stdout, "1");
    cli.run("get kept --cache-dir elsewhere").says(2, &["cannot reach", "--server"]);
    cli.run("publish kept --content 2").says(2, &[&cli.http.address.to_string()]);
}

#[test]
fn flags_stand_anywhere_and_beat_the_environment() {
    let mut cli = Cli::new();
    cli.env.extend([("TINACOS_NAMESPACE", "dev".into()), ("TINACOS_GROUP", "SHOP".into())]);
    cli.ok("publish a --content from-env");
    cli.ok("--namespace prod publish a --group BANK --content from-flags");
    let stored = |namespace, group| {
        let params = [("tenant", namespace), ("group", group), ("dataId", "a")];
        cli.http.get("/v1/cs/configs", &params).text()
    };
    assert_eq!([stored("dev", "SHOP"), stored("prod", "BANK")], ["from-env", "from-flags"]);
    let with_a_dead_one = format!("get a --server 127.0.0.1:1,http://{}/nacos", cli.http.address);
    assert_eq!(cli.ok(&with_a_dead_one), "from-env");
    cli.run("backup copy.db --server 127.0.0.1:1").says(2, &["does not take --server"]);
    for command in ["backup", "restore"] {
        let on_a_node = format!("{command} copy.db --database mysql://127.0.0.1:1/db");
        cli.run(&on_a_node).says(2, &["the database's own tools"]);
    }
}

#[test]
fn broken_content_is_refused_with_its_place_unless_forced() {
    let cli = Cli::new();
    cli.ok("publish typed --type json --content {}");
    for (id, content) in [
        ("a.json", "{\"a\": 1,\n\"a\": 2}"),
        ("a.YML", "a: 1\na: 2"),
        ("a.xml", "<a>\n</b>"),
        ("a.properties", "a=1\nb=\\u12"),
        ("typed", "{\n,"),
    ] {
        cli.write("input", content);
        cli.run(&format!("publish {id} input")).says(2, &["input", "line 2, column", "--force"]);
        assert_ne!(cli.run(&format!("get {id}")).stdout, content);
        cli.ok(&format!("publish {id} input --force"));
        assert_eq!(cli.http.config(id).text(), content);
    }
    let ordinary = "\u{feff}a: &x ${HOME:/}\r\nb: *x\r\n---\r\na: 2\r\n";
    cli.feed("publish fine.yml", ordinary).ok();
    assert_eq!(cli.http.config("fine.yml").header("Config-Type"), Some("yaml"));
}

#[test]
fn unfit_files_are_refused_by_name() {
    let cli = Cli::new();
    cli.write("latin.txt", b"ok\ncaf\xe9");
    cli.write("huge.txt", vec![b'a'; (10 << 20) + 1]);
    cli.write("empty.txt", "");
    cli.run("publish a latin.txt --force").says(2, &["latin.txt", "UTF-8", "line 2"]);
    cli.run("publish a huge.txt").says(2, &["huge.txt", "10 MiB"]);
    cli.run("publish a empty.txt").says(2, &["empty.txt", "blank"]);
    cli.run("publish a missing.txt").says(2, &["missing.txt"]);
    cli.run("get a").says(1, &[]);
}

#[test]
fn compare_and_set_and_tags() {
    let cli = Cli::new();
    cli.ok("publish a --content 1 --cas-md5 absent");
    cli.run("publish a --content 2 --cas-md5 absent").says(2, &["conflict"]);
    cli.run(&format!("publish a --content 2 --cas-md5 {}", Md5::of("0"))).says(2, &["conflict"]);
    cli.ok(&format!("publish a --content 2 --cas-md5 {}", Md5::of("1")));
    cli.ok("publish a --content 3 --tag eu");
    assert_eq!([cli.ok("get a"), cli.ok("get a --tag eu")], ["2", "3"]);
    cli.ok("remove a --tag eu");
    cli.run("remove a --tag eu").says(1, &["tag eu"]);
    assert_eq!(cli.ok("get a --tag eu"), "2");

    cli.ok("publish only-tagged --content 1 --tag eu");
    cli.ok("remove only-tagged");
    cli.run("get only-tagged --tag eu").says(1, &[]);
}

struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn watch_prints_values_changes_and_deletions_and_shows_among_the_listeners() {
    let cli = Cli::new();
    cli.http.publish("a", "1");
    let mut watch = Killed(cli.command("watch a b --json").spawn().unwrap());
    let lines = BufReader::new(watch.0.stdout.take().unwrap()).lines();
    let (sender, events) = crossbeam_channel::unbounded();
    std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
    let next = || {
        let event: Value = serde_json::from_str(&events.recv_timeout(PATIENCE).unwrap()).unwrap();
        ["event", "dataId", "content"].map(|field| event[field].as_str().unwrap_or("-")).join(" ")
    };
    assert_eq!(next(), "changed a 1");
    wait_until("it listens", || column(&cli.json("listeners a"), "current") == [true]);
    assert!(cli.run("listeners a").says(0, &["1 of 1"]).stdout.contains("127.0.0.1  current"));
    cli.http.publish("b", "2");
    assert_eq!(next(), "changed b 2");
    cli.ok("remove a");
    assert_eq!(next(), "deleted a -");
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let cli = Cli::new();
    cli.http.publish("a", "1");
    for line in ["get a", "list", "watch a", "export -", "completions bash"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        // Another test's fork may hold the reader for a moment, and a watch would then go on.
        wait_until("the pipe is closed", || std::io::Write::write(&mut &writer, b"x").is_err());
        let ran = Ran::of(cli.command(line).stdout(writer), b"");
        assert_eq!((ran.status, ran.stderr.as_str()), (Some(0), ""), "{line}");
    }
}

#[test]
fn list_searches_and_pages() {
    let cli = Cli::new();
    let server = cli.server.as_ref().unwrap();
    for number in 0..1001 {
        let key = Key::new("", "MANY", &format!("n{number:04}")).unwrap();
        server.publish(&key, format!("value {number};")).unwrap();
    }
    cli.ok("publish db.yml --content port");
    cli.ok("publish old --content 1");
    cli.ok("remove old");
    let ids = |line| column(&cli.json(line), "dataId");
    assert_eq!(ids("list").len(), 1002);
    assert_eq!(ids("list --group DEFAULT_GROUP"), ["db.yml"]);
    assert_eq!(ids("list DB"), ["db.yml"]);
    assert_eq!(ids("list n*000"), ["n0000", "n1000"]);
    assert_eq!(ids("list --content 777;"), ["n0777"]);
    assert_eq!(ids("list --deleted"), ["old"]);
    assert_eq!(cli.json("status")["configs"], 1002);
}

#[test]
fn tables_keep_escapes_from_acting() {
    let cli = Cli::new();
    cli.ok("publish a --content 1 --desc \x1b]0;x\x07\u{9b}2J\nforged\u{202e}");
    cli.ok("namespace create dev --name \x1b[2J");
    for (line, rows) in [("list", 1), ("namespace list", 2)] {
        let table = cli.ok(line);
        assert!(table.is_ascii() && table.contains("\\u{1b}"), "{table:?}");
        assert_eq!(table.matches(char::is_control).collect::<String>(), "\n".repeat(rows + 1));
    }
}

#[test]
fn namespaces_are_created_changed_and_removed_when_empty() {
    let cli = Cli::new();
    cli.ok("namespace create dev --name 开发 --desc first");
    cli.run("namespace create dev").says(2, &["exists already"]);
    cli.run("namespace create a/b").says(2, &["invalid"]);
    cli.ok("namespace update dev --name Development");
    let dev = &cli.json("namespace list")[1];
    assert_eq!([&dev["namespaceShowName"], &dev["namespaceDesc"]], ["Development", "first"]);
    cli.ok("publish a --content 1 --namespace dev");
    cli.run("namespace remove dev").says(2, &["still has configs"]);
    cli.ok("remove a --namespace dev");
    cli.ok("namespace remove dev");
    cli.run("namespace remove dev").says(1, &["dev"]);
}

#[test]
fn status_shows_a_mirrors_link() {
    let cli = Cli::new();
    cli.http.publish("a", "1");
    let mirror =
        Process::serve(&cli.path("mirror"), &["--upstream", &cli.http.address.to_string()]);
    assert_eq!(cli.ok(&format!("get a --server {}", mirror.address)), "1");
    let status = || cli.ok(&format!("status --server {}", mirror.address));
    wait_until("the link is up", || status().contains("(up)"));
    assert!(status().contains(&cli.http.address.to_string()));
    assert!(status().contains("mirrored keys   1\n"));
}
