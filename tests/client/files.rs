//! Snapshots and failover files.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant, SystemTime};

use tempfile::tempdir;
use tinacos::client::{Client, Error, Event, Source};
use tinacos::{ConfigType, Key, Publish};

use crate::fixture::*;
use crate::mock::{Mock, Reply};
use crate::support::{self, PATIENCE, wait_until};

#[test]
fn a_snapshot_stands_in_for_a_dead_server() {
    let (server, cache) = (server_to_stop(), tempdir().unwrap());
    let settings = with_cache(server.address(), cache.path());
    let file = java_folder(cache.path(), server.address()).join("snapshot/DEFAULT_GROUP/a");
    let client = settings.clone().build().unwrap();
    client.publish("a", Publish::new("x: 1").config_type(ConfigType::Yaml)).unwrap();
    get(&client, "a");
    drop((client, server));

    assert_eq!(fs::read_to_string(&file).unwrap(), "x: 1");
    let modes =
        [&file, file.parent().unwrap()].map(|path| fs::metadata(path).unwrap().mode() & 0o777);
    assert_eq!(modes, [0o600, 0o700]);
    let hour = Duration::from_secs(3600);
    fs::File::open(&file).unwrap().set_modified(SystemTime::now() - hour).unwrap();

    let client = settings.clone().build().unwrap();
    for config in [get(&client, "a"), Watcher::new(&client, "a").expect("x: 1")] {
        assert_eq!((config.source(), config.config_type()), (Source::Snapshot, ConfigType::Yaml));
        assert!(config.content() == "x: 1" && config.age() >= hour);
    }
    assert!(matches!(client.get("never-seen"), Err(Error::Unreachable { .. })));
    assert!(!client.status().up && client.status().problem.is_some());
    for other in
        [settings.clone().snapshots(false), settings.tag("t"), with_cache(DEAD, cache.path())]
    {
        assert!(other.build().unwrap().get("a").is_err());
    }
}

#[test]
fn a_snapshot_is_rewritten_only_on_change_and_removed_with_its_config() {
    let (server, cache) = (support::server(), tempdir().unwrap());
    let client = with_cache(server.address(), cache.path()).build().unwrap();
    let file = java_folder(cache.path(), server.address()).join("snapshot/DEFAULT_GROUP/a");
    let stamp_after = |content: &str| {
        client.publish("a", Publish::new(content).config_type(ConfigType::Json)).unwrap();
        get(&client, "a");
        client.flush();
        fs::metadata(&file).map(|about| (about.ino(), about.modified().unwrap())).unwrap()
    };
    let first = stamp_after("1");
    assert_eq!(stamp_after("1"), first);
    assert_ne!(stamp_after("2"), first);
    client.remove("a").unwrap();
    assert!(client.get("a").unwrap().is_none());
    wait_until("the files are gone, unasked", || files_under(cache.path()).is_empty());
}

#[test]
fn only_the_servers_own_404_means_absent_and_a_refusal_never_falls_back() {
    let cache = tempdir().unwrap();
    let mock = Mock::start(|call| match call.data_id() {
        "proxy" => Reply::new(404, "<html>Not Found</html>"),
        "broken" => Reply::new(500, "oops"),
        "portal" => Reply::new(200, "Please log in").with("Content-Type", "text/html"),
        "damaged" => Reply::new(200, "x").with("Content-MD5", tinacos::Md5::of("y")),
        "refused" => Reply::new(403, r#"{"message":"authorization failed!"}"#),
        _ => Reply::new(404, "config data not exist\n"),
    });
    let folder = java_folder(cache.path(), mock.address()).join("snapshot/DEFAULT_GROUP");
    for id in ["proxy", "broken", "portal", "damaged", "refused", "absent"] {
        // A client that found the last failure slow would not ask at all.
        let client = with_cache(mock.address(), cache.path()).build().unwrap();
        write_file(&folder.join(id), "old");
        match id {
            "refused" => assert!(matches!(client.get(id), Err(Error::Forbidden { .. }))),
            "absent" => assert!(client.get(id).unwrap().is_none()),
            _ => assert_eq!(get(&client, id).source(), Source::Snapshot, "{id}"),
        }
        client.flush();
        let expected = (id != "absent").then_some("old");
        assert_eq!(fs::read_to_string(folder.join(id)).ok().as_deref(), expected, "{id}");
    }
}

#[test]
fn every_legal_name_has_a_file_of_its_own_inside_the_cache() {
    let (server, cache) = (server_to_stop(), tempdir().unwrap());
    let settings = with_cache(server.address(), cache.path());
    let (long_name, long_id) = ("字".repeat(128), "字".repeat(256));
    let names = [
        ("", "..", ".."),
        ("..", "..", "x"),
        (".", ".", "."),
        (&*long_name, &*long_name, &*long_id),
    ];
    let keys = names.map(|(namespace, group, id)| Key::new(namespace, group, id).unwrap());
    let client = settings.clone().build().unwrap();
    for key in &keys {
        client.publish(key, key.to_string()).unwrap();
        get(&client, key);
    }
    drop((client, server));
    let files = files_under(cache.path());
    assert!(
        files.len() == 4 && files.iter().all(|file| file.to_str().unwrap().contains("/snapshot"))
    );
    let client = settings.build().unwrap();
    keys.iter().for_each(|key| assert_eq!(get(&client, key).content(), key.to_string()));
}

#[test]
fn a_disk_that_cannot_be_written_fails_no_get_and_is_caught_up_later() {
    let (server, cache) = (support::server(), tempdir().unwrap());
    let obstacle = cache.path().join("nacos");
    write_file(&obstacle, "a file where the folder should be");
    let client = with_cache(server.address(), cache.path()).build().unwrap();
    client.publish("a", "1").unwrap();
    assert_eq!(get(&client, "a").source(), Source::Server);
    client.flush();
    fs::remove_file(obstacle).unwrap();
    drop(client);
    assert_eq!(fs::read_to_string(&files_under(cache.path())[0]).unwrap(), "1");
}

#[test]
fn a_snapshot_torn_by_a_power_cut_counts_as_none() {
    let cache = tempdir().unwrap();
    let file = java_folder(cache.path(), DEAD.parse().unwrap()).join("snapshot/DEFAULT_GROUP/a");
    let client = with_cache(DEAD, cache.path()).build().unwrap();
    for (content, is_whole) in [
        (vec![], false),
        (vec![0; 30], false),
        ([vec![b'x'; 4096], vec![0; 30]].concat(), false),
        (b"x\0".to_vec(), true),
    ] {
        write_file(&file, content);
        assert_eq!(client.get("a").is_ok(), is_whole);
    }
}

#[test]
fn a_home_folder_is_used_if_there_is_one_but_not_needed() {
    if let Some(server) = child_argument() {
        let client = Client::builder(server).timeout(PATIENCE).build().unwrap();
        return assert_eq!(get(&client, "a").content(), "1");
    }
    let (server, folder) = (support::server(), tempdir().unwrap());
    server.publish(&key("a"), "1").unwrap();
    for (home, files) in [("relative".as_ref(), 0), ("/dev/null".as_ref(), 0), (folder.path(), 1)] {
        assert_passes(this_test_as_child(server.address()).env("HOME", home).current_dir(&folder));
        assert_eq!(files_under(folder.path()).len(), files);
    }
}

#[test]
fn the_java_clients_failover_files_win_without_a_request() {
    let cache = tempdir().unwrap();
    for (namespace, file) in [
        ("", "fixed-127.0.0.1_1_nacos/data/config-data"),
        ("dev", "fixed-127.0.0.1_1-dev_nacos/data/config-data-tenant/dev"),
        ("public", "fixed-127.0.0.1_1-public_nacos/data/config-data-tenant/public"),
    ] {
        let file = cache.path().join("nacos/config").join(file).join("DEFAULT_GROUP/a");
        write_file(&file, format!("for {namespace}"));
        write_file(
            file.to_str()
                .unwrap()
                .replace("data/config-data", "encrypted-data-key/failover")
                .as_ref(),
            "k\n",
        );
        let client = with_cache(DEAD, cache.path()).namespace(namespace).build().unwrap();
        let config = get(&client, "a");
        assert_eq!(config.content(), format!("for {namespace}"));
        assert_eq!((config.source(), config.encrypted_data_key()), (Source::Failover, Some("k")));
        assert!(client.status().problem.is_none());
    }
}

#[test]
fn watchers_follow_a_failover_file_as_it_comes_changes_and_goes() {
    let (server, cache) = (support::server(), tempdir().unwrap());
    let client = with_cache(server.address(), cache.path()).build().unwrap();
    let file = java_folder(cache.path(), server.address()).join("data/config-data/DEFAULT_GROUP/a");
    let replace = |content: &[u8]| {
        write_file(&file.with_extension("new"), content);
        fs::rename(file.with_extension("new"), &file).unwrap();
    };
    client.publish("a", "server 1").unwrap();
    let watcher = Watcher::new(&client, "a");
    watcher.expect("server 1");
    replace(b"local 1");
    assert_eq!(watcher.expect("local 1").source(), Source::Failover);
    client.publish("a", "server 2").unwrap();
    let snapshot = java_folder(cache.path(), server.address()).join("snapshot/DEFAULT_GROUP/a");
    wait_until("the hidden value is in", || fs::read(&snapshot).is_ok_and(|s| s == b"server 2"));
    replace(b"local 2");
    watcher.expect("local 2");
    replace(b"\xff\xfeU\0T\0F\0");
    assert!(matches!(watcher.next(), Event::Failed { error: Error::Failover { .. }, .. }));
    assert!(client.get("a").unwrap_err().to_string().contains("UTF-8"));
    fs::remove_file(&file).unwrap();
    watcher.expect("server 2");
}

#[test]
fn a_watch_starts_from_the_snapshot_and_is_confirmed_without_a_second_event() {
    let (server, cache) = (support::server(), tempdir().unwrap());
    let folder = java_folder(cache.path(), server.address()).join("snapshot/DEFAULT_GROUP");
    server.publish(&key("same"), "old").unwrap();
    server.publish(&key("changed"), "new").unwrap();
    let client = with_cache(server.address(), cache.path()).build().unwrap();
    let [same, changed, deleted] = ["same", "changed", "deleted"].map(|id| {
        write_file(&folder.join(id), "old");
        let watcher = Watcher::current(&client, id);
        assert_eq!(watcher.expect("old").source(), Source::Snapshot);
        watcher
    });
    assert!(same.events.is_empty());
    assert_eq!(changed.expect("new").source(), Source::Server);
    assert!(matches!(deleted.next(), Event::Deleted { .. }));
    drop(client);
    assert_eq!(fs::read_to_string(folder.join("changed")).unwrap(), "new");
    assert!(!folder.join("deleted").exists());
}

#[test]
fn a_client_killed_while_writing_leaves_a_whole_value_with_its_own_data_key() {
    if let Some(server) = child_argument() {
        let client = with_cache(server, ".".as_ref()).build().unwrap();
        while get(&client, "a").source() == Source::Server {
            client.flush();
        }
        return;
    }
    let value = |version: &str| format!("{version} ").repeat(100_000);
    let (version, cache) = (AtomicU32::new(0), tempdir().unwrap());
    let mock = Mock::start(move |call| {
        let version = version.fetch_add(1, Ordering::SeqCst).to_string();
        let reply = Reply::config(&value(&version)).with("Encrypted-Data-Key", version);
        if call.is_poll() { Reply::HangUp } else { reply }
    });
    let folder = java_folder(cache.path(), mock.address()).join("snapshot/DEFAULT_GROUP");
    let staged = || {
        let names =
            fs::read_dir(&folder).into_iter().flatten().flatten().map(|file| file.file_name());
        names.filter(|name| name.to_string_lossy().starts_with(".tinacos~")).count()
    };
    // A staged file that outlives its writer shows that the kill came in mid-write.
    let started = Instant::now();
    while staged() < 5 {
        assert!(started.elapsed() < 10 * PATIENCE, "the kills keep missing the writes");
        let (before, calls) = (staged(), mock.calls().len());
        let mut command = this_test_as_child(mock.address());
        let child = Running(command.current_dir(&cache).stdout(Stdio::null()).spawn().unwrap());
        wait_until("a snapshot is written", || mock.calls().len() > calls + 1);
        (0..10_000).find(|_| staged() > before);
        std::thread::sleep(Duration::from_micros(fastrand::u64(..300)));
        drop(child);

        let client = with_cache(mock.address(), cache.path()).build().unwrap();
        let Event::Changed { new, .. } = Watcher::new(&client, "a").next() else { panic!() };
        assert!(new.content() == value(new.encrypted_data_key().unwrap()));
    }
}

#[test]
fn get_and_watch_goes_by_the_failover_file_that_its_get_saw() {
    let (server, cache) = (support::server(), tempdir().unwrap());
    let client = with_cache(server.address(), cache.path()).build().unwrap();
    let file = java_folder(cache.path(), server.address()).join("data/config-data/DEFAULT_GROUP/a");
    client.publish("a", "server").unwrap();
    // Its entry learns of the file only at the next look.
    let earlier = Watcher::current(&client, "a");
    earlier.expect("server");
    let join = |content: &str| {
        let (sender, events) = crossbeam_channel::unbounded();
        let on_event = move |event| drop(sender.send(event));
        let (first, subscription) = client.get_and_watch("a", on_event).unwrap();
        assert_eq!(first.unwrap().content(), content);
        earlier.expect(content);
        Watcher { events, subscription }.expect_nothing();
    };
    write_file(&file, "local");
    join("local");
    fs::remove_file(&file).unwrap();
    join("server");
}

#[test]
fn a_drop_does_not_wait_for_a_backlog_of_snapshots_which_is_written_all_the_same() {
    let (mock, cache) = (Mock::start(|_| Reply::config("1")), tempdir().unwrap());
    let folder = java_folder(cache.path(), mock.address()).join("snapshot/DEFAULT_GROUP");
    let files: Vec<_> = (0..100).map(|n| folder.join(n.to_string())).collect();
    fs::create_dir_all(&folder).unwrap();
    // A pipe stands for a stalled disk: it cannot be read until somebody opens its other end.
    assert!(Command::new("mkfifo").args(&files).status().unwrap().success());
    let client = with_cache(mock.address(), cache.path()).build().unwrap();
    (0..files.len()).for_each(|n| drop(get(&client, n.to_string())));
    let dropping = std::thread::spawn(move || drop(client));
    wait_until("the drop has returned", || dropping.is_finished());
    wait_until("all are written", || {
        let unblock = |pipe| drop(fs::File::options().read(true).write(true).open(pipe));
        files.iter().filter(|file| !file.is_file()).map(unblock).count() == 0
    });
    assert!(files.iter().all(|file| fs::read(file).unwrap() == b"1"));
}
