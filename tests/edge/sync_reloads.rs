//! When `tinacos sync` runs its commands, and how it ends them.

use std::fs;

use tinacos::Md5;

use crate::site::Site;
use crate::support::{Http, wait_until};

/// Leaves a grandchild running, whose id is in the file `pid`.
const HANG: &str = "sleep 60 & echo $! > pid.new; mv pid.new pid; wait";

fn wait_until_killed(site: &Site) {
    let stat = format!("/proc/{}/stat", site.read("pid").trim().parse::<u32>().unwrap());
    let is_running = || fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z"));
    wait_until("the command's child is gone", || !is_running());
}

#[test]
fn a_burst_gives_one_reload_after_all_files_are_in_place() {
    let site = Site::in_memory();
    site.publish("a", "a0");
    site.publish("b", "b0");
    let mut sync = site.sync(&["a=a", "b=b", "--settle=2s", "--exec", "echo $(cat a b) >> seen"]);
    site.wait_for_file("seen", "a0b0\n");
    for version in 1..=5 {
        site.publish("a", &format!("a{version}"));
        site.publish("b", &format!("b{version}"));
    }
    site.wait_for_file("seen", "a0b0\na5b5\n");
    assert!(sync.terminate());
    assert_eq!(site.read("seen"), "a0b0\na5b5\n");
}

#[test]
fn endless_changes_do_not_put_the_reload_off_for_ever() {
    let site = Site::new();
    let _sync = site.sync(&["a=a", "--settle=100ms", "--exec", "echo >> reloads"]);
    wait_until("there were two reloads", || {
        site.publish("a", &fastrand::u64(..).to_string());
        site.read("reloads").len() >= 2
    });
}

#[test]
fn a_failed_reload_is_retried_until_it_succeeds() {
    let site = Site::new();
    site.publish("a", "1");
    let third_time = "echo >> tries; test $(wc -l < tries) -ge 3";
    let _sync = site.sync(&["a=etc/a", "--settle=10ms", "--exec", third_time]);
    site.wait_for_log("reloaded");
    wait_until("no reload is owed", || site.list("etc") == ["a"]);
    assert_eq!(site.read("tries").len(), 3);
}

#[test]
fn a_reload_is_still_owed_after_a_crash_and_needs_no_server() {
    let mut site = Site::new();
    site.publish("a", "1");
    let crash = site.sync_command(&["a=a", "--exec", "kill -9 $PPID"]).output().unwrap();
    assert_eq!((crash.status.code(), site.read("a").as_str()), (None, "1"));

    site.stop_server();
    let args = ["a=a", "--exec", "echo >> reloads"];
    let sync = site.sync(&args);
    wait_until("no reload is owed", || site.list("") == ["a", "cache", "data", "log", "reloads"]);
    drop(sync);
    site.start_server();
    site.sync_once(&args, 0);
    assert_eq!(site.read("reloads"), "\n");
}

#[test]
fn the_candidate_of_a_crashed_check_is_cleared_away() {
    let site = Site::new();
    site.publish("a", "1");
    site.sync_command(&["a=etc/a", "--check", "kill -9 $PPID"]).output().unwrap();
    assert!(matches!(&site.list("etc")[..], [candidate] if candidate != "a"));
    site.sync_once(&["a=etc/a"], 0);
    assert_eq!(site.list("etc"), ["a"]);
}

#[test]
fn a_hung_command_is_killed_with_its_children() {
    for (flag, file) in [("--check", ""), ("--exec", "1")] {
        let site = Site::new();
        site.publish("a", "1");
        let log = site.sync_once(&["a=a", flag, HANG, "--command-timeout=2s"], 2);
        assert!(log.contains("timed out"), "{log}");
        wait_until_killed(&site);
        assert_eq!(site.read("a"), file);
    }
}

#[test]
fn sigterm_ends_a_running_reload_and_leaves_it_owed() {
    let site = Site::new();
    site.publish("a", "1");
    let mut sync = site.sync(&["a=a", "--exec", HANG]);
    wait_until("the reload runs", || site.path("pid").exists());
    assert!(sync.terminate());
    wait_until_killed(&site);
    assert!(site.sync_once(&["a=a", "--exec", "true"], 0).contains("reloaded"));
}

#[test]
fn a_change_that_is_undone_during_a_reload_does_not_come_back() {
    // It also opens when the site's folder is removed, so that a failed test leaves no process.
    let gate =
        |name| format!("touch {name}; while test -e {name} -a ! -e {name}.go; do sleep 0.02; done");
    let site = Site::new();
    // Too large to wait in memory, so it is fetched anew when its turn comes.
    let large = "x".repeat(3 << 20);
    site.publish("a", &large);
    site.publish("b", "0");
    site.write("a", "old");
    site.write("b", "0");
    let (check, exec) = (gate("check"), gate("reload"));
    let _sync = site.sync(&["a=a", "b=b", "--settle=0ms", "--check", &check, "--exec", &exec]);
    wait_until("the check runs", || site.path("check").exists());
    site.publish("a", "undone");
    let (http, md5) = (Http::new(site.address), Md5::of("undone").to_string());
    let key = [("group", "DEFAULT_GROUP"), ("dataId", "a")];
    wait_until("sync has heard", || {
        http.get("/v1/cs/configs/listener", &key).text().contains(&md5)
    });
    site.write("check.go", "");
    wait_until("the reload runs", || site.path("reload").exists());
    site.publish("a", &large);
    site.write("reload.go", "");
    site.publish("b", "1");
    site.wait_for_file("b", "1");
    site.wait_for_file("a", &large);
}
