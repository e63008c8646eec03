//! `export` and `import` of files.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tinacos::{Key, Publish};

use crate::archive::{fill, full_metadata, zip_of};
use crate::fixture::{Cli, Ran, column};

#[test]
fn a_round_trip_through_a_zip_or_a_folder_loses_nothing() {
    let cli = Cli::new();
    let names = [("G", "secret.json"), ("..", ".."), (".git", "config"), ("G", ".DS_Store")];
    for (group, id) in names {
        let publish = Publish::new("\u{feff}cipher text\r\n").metadata(full_metadata());
        cli.server.as_ref().unwrap().publish(&Key::new("", group, id).unwrap(), publish).unwrap();
    }
    for (path, namespace) in [("out.zip", "zip"), ("out", "folder")] {
        assert_eq!(cli.json(&format!("export {path}"))["configs"], 4);
        assert_eq!(cli.path(path).metadata().unwrap().permissions().mode() & 0o077, 0);
        cli.ok(&format!("import {path} --namespace {namespace}"));
        for (group, id) in names {
            let name = format!("{id} --group {group} --namespace {namespace}");
            assert_eq!(cli.ok(&format!("get {name}")), "\u{feff}cipher text\r\n");
            let version = cli.json(&format!("history {name}"))[0].take();
            assert_eq!(
                serde_json::from_value::<tinacos::Metadata>(version).unwrap(),
                full_metadata()
            );
        }
        assert!(cli.ok(&format!("import {path}")).contains("4 unchanged"));
    }
    assert_eq!(cli.json("export g.zip --group G")["configs"], 2);
}

#[test]
fn an_empty_export_never_replaces_a_backup() {
    let cli = Cli::new();
    cli.write("backup.zip", "precious");
    cli.run("export backup.zip --namespace typo").says(1, &["typo"]);
    assert_eq!(fs::read_to_string(cli.path("backup.zip")).unwrap(), "precious");
}

#[test]
fn policies_and_dry_runs_write_all_or_nothing() {
    let cli = Cli::new();
    cli.http.publish("old", "server");
    cli.write("in.zip", zip_of(&[("DEFAULT_GROUP/new", "file"), ("DEFAULT_GROUP/old", "file")]));
    let contents = || [cli.run("get new").stdout, cli.run("get old").stdout];

    cli.run("import in.zip").says(2, &["nothing was imported", "DEFAULT_GROUP/old", "--policy"]);
    let closed_pipe = std::io::pipe().unwrap().1;
    Ran::of(cli.command("import in.zip").stdout(closed_pipe), b"").says(2, &["nothing was"]);
    let plan = cli.json("import in.zip --policy overwrite --dry-run");
    assert_eq!(column(&plan["created"], "dataId"), ["new"]);
    assert_eq!(column(&plan["updated"], "dataId"), ["old"]);
    assert_eq!(contents(), ["", "server"]);
    assert!(cli.ok("import in.zip --policy skip").contains("1 created, 1 skipped"));
    assert_eq!(contents(), ["file", "server"]);
    assert!(cli.ok("import in.zip --policy OVERWRITE").contains("1 updated, 1 unchanged"));
    assert_eq!(contents(), ["file", "file"]);
}

#[test]
fn one_bad_file_stops_an_import_and_is_named() {
    let cli = Cli::new();
    fill(&cli.path("repo"), &[("A/good.yml", "a: 1"), ("B/bad.json", "{\n]"), ("README.md", "Hi")]);
    cli.run("import repo").says(2, &["B/bad.json", "line 2", "--force"]);
    cli.write("repo/C/latin.txt", b"caf\xe9");
    cli.run("import repo --force").says(2, &["C/latin.txt", "UTF-8"]);
    cli.run("import repo/A/good.yml").says(2, &["good.yml", "not a zip"]);
    cli.run("import nowhere").says(2, &["nowhere"]);
    assert_eq!(cli.json("status")["configs"], 0);

    fs::remove_file(cli.path("repo/C/latin.txt")).unwrap();
    cli.run("import repo --group A").says(0, &["left out 1 config"]);
    cli.ok("import repo --force");
    assert_eq!(column(&cli.json("list"), "type"), ["yaml", "json"]);
}

#[test]
fn an_import_that_is_too_large_says_how_to_split_it() {
    let cli = Cli::new();
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = (0..8 << 20).map(|_| random.u8(b'!'..=b'~')).collect();
    (0..5).for_each(|number| cli.write(&format!("big/G/{number}"), &noise));
    cli.run("import big -n prod").says(2, &["namespace prod", "takes 32", "--group", "--in-parts"]);
    assert_eq!(cli.json("status")["configs"], 0);
}

#[test]
fn an_import_in_parts_checks_all_of_them_before_it_writes() {
    let cli = Cli::new();
    // The first two fill a part.
    let large: &str = &"x".repeat(9 << 20);
    fill(&cli.path("big"), &[("A/1", large), ("A/2", large), ("DEFAULT_GROUP/last", "file")]);
    cli.http.publish("last", "server");
    cli.run("import big --in-parts").says(2, &["nothing was imported", "DEFAULT_GROUP/last"]);
    assert_eq!(cli.json("status")["configs"], 1);

    let report = cli.json("import big --in-parts --policy overwrite");
    assert_eq!(column(&report["created"], "dataId"), ["1", "2"]);
    assert_eq!(column(&report["updated"], "dataId"), ["last"]);
    assert!(cli.ok("get 2 --group A") == large && cli.ok("get last") == "file");
}
