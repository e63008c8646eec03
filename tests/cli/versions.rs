//! `history`, `diff`, `rollback`, `beta` and `edit`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::fixture::{Cli, Ran, column};
use crate::support;

#[test]
fn history_diff_and_rollback_reach_the_first_version_of_a_removed_config() {
    let cli = Cli::new();
    cli.feed("publish a.yml --desc first", "a: 1\nb: 1\n").ok();
    assert!(cli.ok("diff a.yml").contains("+a: 1\n+b: 1\n"));
    cli.feed("publish a.yml --desc second", "a: 1\nb: 2\n").ok();
    assert!(cli.ok("diff a.yml").ends_with(" a: 1\n-b: 1\n+b: 2\n"));
    assert!(cli.feed("diff a.yml --file -", "b: 2\n").ok().ends_with("-a: 1\n b: 2\n"));
    cli.ok("remove a.yml");

    let history = cli.json("history a.yml");
    assert_eq!(column(&history, "operation"), ["delete", "update", "create"]);
    assert_eq!([&history[0]["author"], &history[0]["source"]], ["alice", "127.0.0.1"]);
    let [removal, second, first] = &column(&history, "revision")[..] else { panic!("{history}") };
    assert!(cli.ok(&format!("diff a.yml {second} {first}")).ends_with("-b: 2\n+b: 1\n"));
    assert_eq!(cli.ok(&format!("get a.yml --revision {second}")), "a: 1\nb: 2\n");
    cli.run(&format!("get a.yml --revision {removal}")).says(1, &["removed"]);

    cli.ok(&format!("rollback a.yml {first}"));
    assert_eq!(cli.ok("get a.yml"), "a: 1\nb: 1\n");
    let newest = &cli.json("history a.yml")[0];
    assert_eq!([&newest["desc"], &newest["author"]], ["first", "alice"]);
    assert_eq!(cli.json(&format!("diff a.yml {first}"))["same"], true);
    cli.run("rollback a.yml 999").says(1, &["no revision 999"]);
    cli.run("history never").says(1, &["never"]);
    cli.run("diff never").says(1, &["never"]);
}

#[test]
fn a_diff_is_a_patch() {
    let cli = Cli::new();
    cli.feed("publish a", "1\n2\n3\n4\n5\n6\n7\n8\n9\nend").ok();
    let patch = "--- DEFAULT_GROUP/a (revision 1)\n+++ stdin\n@@ -1,4 +1,4 @@\n-1\n+1\r\n 2\n 3\n 4\n\
                 @@ -7,4 +7,3 @@\n 7\n 8\n 9\n-end\n\\ No newline at end of file\n";
    assert_eq!(cli.feed("diff a --file -", "1\r\n2\n3\n4\n5\n6\n7\n8\n9\n").ok(), patch);
}

#[test]
fn a_beta_is_shown_stopped_and_promoted() {
    let cli = Cli::new();
    cli.ok("publish a --content old");
    cli.run("beta a --promote").says(1, &["no beta"]);
    cli.ok("publish a --content mine --beta-ips 127.0.0.1,192.0.2.1");
    assert_eq!(cli.json("beta a")["betaIps"], json!(["127.0.0.1", "192.0.2.1"]));
    assert!(cli.ok("beta a").contains("+mine"));
    assert_eq!(cli.ok("get a"), "mine");
    cli.ok("beta a --stop");
    assert_eq!(cli.ok("get a"), "old");

    cli.ok("publish a --content theirs --beta-ips 192.0.2.1");
    assert_eq!(cli.ok("get a"), "old");
    cli.ok("beta a --promote");
    assert_eq!(cli.ok("get a"), "theirs");
    cli.run("beta a").says(1, &["no beta"]);
}

fn edit(cli: &Cli, script: &str) -> Ran {
    cli.write("editor.sh", script);
    let mut command = cli.command("edit a.json");
    Ran::of(command.env("EDITOR", "sh ./editor.sh"), b"")
}

fn drafts(cli: &Cli) -> Vec<std::path::PathBuf> {
    let paths = fs::read_dir(cli.path("")).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|folder| folder.join("a.json")).filter(|draft| draft.exists()).collect()
}

#[test]
fn edit_changes_the_base_shows_the_diff_and_leaves_no_file() {
    let cli = Cli::new();
    edit(&cli, "true").says(1, &["a.json"]);
    cli.feed("publish a.json", "[1]\n").ok();
    cli.ok("publish a.json --content [9] --beta-ips 127.0.0.1");
    assert!(edit(&cli, "true").ok().contains("unchanged"));
    edit(&cli, "exit 3").says(2, &["editor", "nothing was published"]);
    assert!(edit(&cli, "echo [2] > \"$1\"").ok().contains("-[1]\n+[2]\n"));
    cli.ok("beta a.json --stop");
    assert_eq!(cli.ok("get a.json"), "[2]\n");
    assert_eq!(column(&cli.json("history a.json"), "operation"), ["update", "create"]);
    assert!(drafts(&cli).is_empty());
}

#[test]
fn an_edit_that_cannot_be_published_is_kept() {
    let program = support::program();
    let words = [program.get_program()].into_iter().chain(program.get_args());
    let program: String = words.map(|word| format!("'{}' ", word.display())).collect();
    let race = format!("echo [2] > \"$1\"; {program} publish a.json --content [3]");
    for (script, cause, draft, stored) in [
        (&*race, "tinacos diff a.json -n public -g DEFAULT_GROUP", "[2]\n", "[3]"),
        (&*race, "conflict", "[2]\n", "[3]"),
        ("echo [2 > \"$1\"", "not valid json", "[2\n", "[1]"),
    ] {
        let cli = Cli::new();
        cli.ok("publish a.json --content [1]");
        let ran = edit(&cli, script);
        let [kept] = &drafts(&cli)[..] else { panic!("{ran:?}") };
        ran.says(2, &[cause, kept.to_str().unwrap()]);
        assert_eq!(fs::read_to_string(kept).unwrap(), draft);
        assert_eq!(kept.metadata().unwrap().permissions().mode() & 0o077, 0);
        assert_eq!(cli.ok("get a.json"), stored);
    }
}
