//! What `tinacos sync` does to files.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, lchown, symlink};
use std::time::Duration;

use crate::site::Site;
use crate::support::{Http, wait_until};

const REFUSE_BAD: &str = r#"! grep -q bad "$TINACOS_FILE""#;

#[test]
fn a_new_file_is_exact_and_private_unless_a_mode_is_given() {
    let site = Site::new();
    site.publish("a", "\u{feff}é \r\n");
    site.sync_once(&["a=etc/private"], 0);
    site.sync_once(&["DEFAULT_GROUP/a=etc/open=1", "--mode", "0664"], 0);
    assert_eq!(site.list("etc"), ["open=1", "private"]);
    for (name, mode) in [("etc/private", 0o600), ("etc/open=1", 0o664)] {
        assert_eq!(site.read(name), "\u{feff}é \r\n");
        assert_eq!(site.path(name).metadata().unwrap().mode() & 0o777, mode);
    }
}

#[test]
fn a_file_is_replaced_by_rename_and_keeps_its_mode_and_its_links() {
    let site = Site::new();
    site.publish("a", "new");
    site.write("real/a", "old");
    fs::set_permissions(site.path("real/a"), Permissions::from_mode(0o750)).unwrap();
    symlink("real/a", site.path("link")).unwrap();
    let reader = fs::File::open(site.path("real/a")).unwrap();
    site.sync_once(&["a=link", "--mode", "644"], 0);
    assert_eq!([site.read("real/a"), std::io::read_to_string(reader).unwrap()], ["new", "old"]);
    assert!(site.path("link").is_symlink());
    assert_eq!(site.path("real/a").metadata().unwrap().mode() & 0o777, 0o750);
}

#[test]
#[ignore = "needs root"]
fn a_file_keeps_its_owner() {
    let site = Site::new();
    site.publish("a", "new");
    site.write("a", "old");
    chown(site.path("a"), Some(1234), Some(5678)).unwrap();
    site.sync_once(&["a=a"], 0);
    let file = site.path("a").metadata().unwrap();
    assert_eq!((site.read("a").as_str(), file.uid(), file.gid()), ("new", 1234, 5678));
}

#[test]
fn identical_content_writes_nothing_and_runs_nothing() {
    let site = Site::new();
    site.publish("a", "same");
    site.write("a", "same");
    let inode = || site.path("a").metadata().unwrap().ino();
    let before = inode();
    site.sync_once(&["a=a", "--check", "touch ran", "--exec", "touch ran"], 0);
    assert!(inode() == before && !site.path("ran").exists());
}

#[test]
fn the_check_gets_names_as_variables_and_no_password() {
    let site = Site::new();
    site.publish("a:b", "$(touch ran)");
    let check = r#"echo "$TINACOS_GROUP/$TINACOS_DATA_ID/$TINACOS_PASSWORD/${TINACOS_TARGET##*/}" \
        "$(cat "$TINACOS_FILE")" > seen; test "${TINACOS_FILE%/*}" = "${TINACOS_TARGET%/*}""#;
    let mut sync = site.sync_command(&["a:b=x; touch ran", "--check", check, "--once", "--json"]);
    let report = sync.env("TINACOS_PASSWORD", "hunter2").output().unwrap().stdout;
    let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
    assert_eq!(report["written"], serde_json::json!(["x; touch ran"]));
    assert_eq!(site.read("seen"), "DEFAULT_GROUP/a:b//x; touch ran $(touch ran)\n");
    assert!(!site.path("ran").exists());
}

#[test]
fn a_failed_check_a_deletion_and_an_outage_leave_the_file_alone() {
    let mut site = Site::new();
    site.publish("a", "good");
    let _sync = site.sync(&["a=etc/a", "--check", REFUSE_BAD, "--settle", "10ms"]);
    site.wait_for_file("etc/a", "good");
    site.publish("a", "bad");
    site.wait_for_log("the check failed");
    site.remove("a");
    site.wait_for_log("does not exist");
    site.sync_once(&["a=etc/a"], 1);
    site.stop_server();
    assert!(site.sync_once(&["a=etc/a"], 2).contains("cannot reach"));
    assert_eq!((site.read("etc/a"), site.list("etc")), ("good".into(), vec!["a".into()]));

    site.start_server();
    site.publish("a", "better");
    site.wait_for_file("etc/a", "better");
}

#[test]
fn a_snapshot_fills_a_gap_but_replaces_no_file() {
    let mut site = Site::new();
    site.publish("a", "old");
    site.client().get("a").unwrap();
    site.stop_server();
    site.write("newer", "new");
    site.sync_once(&["a=newer", "a=missing"], 2);
    assert_eq!([site.read("newer"), site.read("missing")], ["new", "old"]);
}

#[test]
fn a_lost_file_comes_back_as_it_last_passed_the_check() {
    let mut site = Site::new();
    let args = ["a=run/a", "--check", REFUSE_BAD];
    site.publish("a", "good");
    site.sync_once(&args, 0);
    site.publish("a", "bad");
    for _online_then_offline in 0..2 {
        fs::remove_dir_all(site.path("run")).unwrap();
        let _sync = site.sync(&args);
        site.wait_for_file("run/a", "good");
        site.stop_server();
    }
}

#[test]
fn a_failover_file_overrides_the_server_while_it_exists() {
    let site = Site::new();
    site.publish("a", "server");
    let _sync = site.sync(&["a=one", "a=two", "--settle", "10ms"]);
    let both_hold = |content| ["one", "two"].map(|name| site.wait_for_file(name, content));
    both_hold("server");
    site.write(&site.failover("a"), "local");
    both_hold("local");
    fs::remove_file(site.path(&site.failover("a"))).unwrap();
    both_hold("server");
}

#[test]
fn a_check_may_need_a_file_that_comes_later() {
    let site = Site::new();
    site.publish("main", "1");
    site.publish("part", "2");
    let check = r#"test "$TINACOS_DATA_ID" = part || test -f part"#;
    site.sync_once(&["main=main", "part=part", "--check", check], 0);
    assert_eq!(site.read("main"), "1");
}

#[test]
fn a_file_that_cannot_be_written_holds_up_no_other_and_is_tried_again() {
    let site = Site::new();
    site.write("etc/a", "old");
    let _sync = site.sync(&["a=etc/a", "b=b", "--settle", "10ms"]);
    site.wait_for_log("keeping 2");
    fs::remove_dir_all(site.path("etc")).unwrap();
    site.write("etc", "in the way");
    site.publish("a", "1");
    site.publish("b", "2");
    site.wait_for_log("cannot write etc/a");
    site.wait_for_file("b", "2");
    fs::remove_file(site.path("etc")).unwrap();
    site.wait_for_file("etc/a", "1");
}

#[test]
fn mistaken_arguments_are_refused_before_anything_is_written() {
    let site = Site::new();
    site.publish("a", "1");
    let mistakes = [
        (["a=a", "b"], "app.yml=./app.yml"),
        (["a=a", "b=data/../a"], "named twice"),
        (["a=a", "b=data"], "regular file"),
        (["a=a", "b=new/"], "regular file"),
        (["a=a", "--mode=rw"], "octal"),
    ];
    for (args, cause) in mistakes {
        assert!(site.sync_once(&args, 2).contains(cause), "{args:?}");
        assert!(!site.path("a").exists());
    }
}

#[test]
fn native_memory_is_bounded_and_an_idle_sync_writes_nothing() {
    let site = Site::new();
    let ids: Vec<_> = (0..400).map(|id| id.to_string()).collect();
    let content = "x".repeat(100_000);
    for id in &ids {
        site.publish(id, &content);
        site.write(&format!("etc/{id}"), "old");
    }
    let files: Vec<_> = ids.iter().map(|id| format!("{id}=etc/{id}")).collect();
    let mut args: Vec<_> = files.iter().map(String::as_str).collect();
    args.push("--exec=true");
    let sync = site.sync(&args);
    // They come in any order, and on a slow disk the last one takes longer than one wait.
    for count in 1..=ids.len() {
        wait_until("a file is written", || site.read("log").matches(" wrote ").count() >= count);
    }
    assert!(ids.iter().all(|id| site.read(&format!("etc/{id}")) == content));
    wait_until("the last reload is over", || site.read("log").ends_with("reloaded\n"));
    wait_until("no reload is owed", || site.list("etc").len() == ids.len());
    // How much of the program is mapped depends on the build and on the page cache.
    let peak = sync.figure("status", "VmHWM:") - sync.figure("status", "RssFile:");
    assert!(peak < 12_000, "{peak} kB for 40 MB of configs");

    wait_until("a poll is held", || Http::new(site.address).status()["heldPolls"] != 0);
    let written = sync.figure("io", "write_bytes:");
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!(sync.figure("io", "write_bytes:"), written);
}

#[test]
fn a_file_is_known_as_named_twice_before_its_folder_exists() {
    let site = Site::new();
    site.write("run/other", "");
    symlink("run", site.path("link")).unwrap();
    for second in ["b=link/app/x", "b=missing/../run/app/x"] {
        assert!(site.sync_once(&["a=run/app/x", second], 2).contains("named twice"), "{second}");
    }
}

#[test]
#[ignore = "needs root"]
fn another_users_link_leads_only_to_that_users_files() {
    let site = Site::new();
    site.publish("a", "new");
    site.write("secret/a", "secret");
    site.write("user/own/a", "old");
    for name in ["user", "user/own", "user/own/a"] {
        chown(site.path(name), Some(1234), Some(1234)).unwrap();
    }
    let link = |name: &str, to: &str, owner| {
        symlink(site.path(to), site.path(name)).unwrap();
        lchown(site.path(name), Some(owner), None).unwrap();
    };
    link("user/file", "secret/a", 1234);
    link("user/missing", "secret/new/b", 1234);
    link("user/folder", "secret", 1234);
    link("user/renamed", "secret/a", 0);
    link("planted", "secret/a", 1234);
    link("chain", "user/file", 0);
    for path in ["user/file", "user/missing", "user/folder/a", "user/renamed", "planted", "chain"] {
        let refusal = site.sync_once(&[&format!("a={path}")], 2);
        assert!(refusal.contains("user 1234 controls the link"), "{path}: {refusal}");
    }
    assert_eq!((site.read("secret/a"), site.list("secret")), ("secret".into(), vec!["a".into()]));

    link("user/current", "user/own", 1234);
    site.sync_once(&["a=user/current/a", "a=user/current/new/b"], 0);
    assert_eq!([site.read("user/own/a"), site.read("user/own/new/b")], ["new", "new"]);
}

#[test]
fn a_folder_that_becomes_a_link_during_the_check_redirects_nothing() {
    let site = Site::new();
    site.publish("a", "new");
    site.write("etc/a", "old");
    site.write("secret/a", "secret");
    let swap = r#"cp "$TINACOS_FILE" secret/ && mv etc moved && ln -s secret etc"#;
    site.sync_once(&["a=etc/a", "--check", swap], 0);
    assert_eq!([site.read("moved/a"), site.read("secret/a")], ["new", "secret"]);
}
