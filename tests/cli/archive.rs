//! Zips and folders as people make them.

use std::fs;
use std::io::{Cursor, Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use tinacos::archive::{self, Entry, Error, Layout, ZipWriter};
use tinacos::{ConfigType, Metadata};

pub fn zip_of(files: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content.as_ref()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn fill(folder: &Path, files: &[(&str, impl AsRef<[u8]>)]) {
    for (name, content) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
}

fn unzip(files: &[(&str, impl AsRef<[u8]>)]) -> Result<Vec<Entry>, Error> {
    archive::read_zip(Cursor::new(zip_of(files)))
}

/// Reads the files as a zip and as a folder, which must agree.
fn read_both(files: &[(&str, impl AsRef<[u8]>)]) -> Result<Vec<Entry>, String> {
    let folder = tempfile::tempdir().unwrap();
    fill(folder.path(), files);
    let from_folder = archive::read_folder(folder.path()).map_err(|error| error.to_string());
    assert_eq!(from_folder, unzip(files).map_err(|error| error.to_string()));
    from_folder
}

fn names(entries: &[Entry]) -> Vec<String> {
    entries.iter().map(|entry| format!("{}/{}", entry.group, entry.data_id)).collect()
}

fn write_zip(entries: &[Entry], layout: Layout) -> Cursor<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()), layout);
    for entry in entries {
        zip.add(&entry.key("").unwrap(), &entry.content, &entry.metadata).unwrap();
    }
    zip.finish().unwrap()
}

fn entry(group: &str, data_id: &str, metadata: Metadata) -> Entry {
    let content = format!("\u{feff}{data_id} + % & 🙂 \r\n");
    Entry { group: group.into(), data_id: data_id.into(), content, metadata }
}

pub fn full_metadata() -> Metadata {
    Metadata {
        config_type: Some(ConfigType::Json),
        app_name: Some("a=b|c".into()),
        desc: Some("null: \"数据\" \\ 🙂\u{85}\u{7f}\r\n# two ".into()),
        config_tags: Some("one,two".into()),
        usage: Some("null".into()),
        effect: Some("007".into()),
        schema: Some("{}".into()),
        encrypted_data_key: Some("a2V5+/==".into()),
    }
}

#[test]
fn awkward_names_and_all_metadata_survive_every_form() {
    let odd =
        [".", "..", ".DS_Store", "._a", ".env", ".git", ".metadata.yml", "1", "__MACOSX", "组"];
    let entries: Vec<Entry> = (odd.iter())
        .flat_map(|group| odd.iter().map(|data_id| entry(group, data_id, full_metadata())))
        .collect();
    for layout in [Layout::V1, Layout::V2] {
        let zip = write_zip(&entries, layout);
        for name in zip::ZipArchive::new(zip.clone()).unwrap().file_names() {
            assert!(!name.unwrap().split('/').any(|part| [".", "..", ".git"].contains(&part)));
        }
        assert_eq!(archive::read_zip(zip).unwrap(), entries);
    }
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("out");
    for _ in 0..2 {
        archive::write_folder(&folder, &entries).unwrap();
        assert_eq!(archive::read_folder(&folder).unwrap(), entries);
    }
    assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 1);
    assert!(!folder.join(".git").exists());
    for path in [folder.clone(), folder.join("1"), folder.join("1/1")] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
    }
}

#[test]
fn metadata_files_are_written_as_nacos_writes_them() {
    let shop = Metadata { app_name: Some("shop".into()), ..Metadata::default() };
    let entries = [entry("G", "a.db.yml", shop), entry("G", "no", Metadata::default())];
    let v2 = "metadata:\n- appName: shop\n  dataId: a.db.yml\n  group: G\n  type: yaml\n\
              - dataId: \"no\"\n  group: G\n  type: text\n";
    for (layout, name, expected) in
        [(Layout::V1, ".meta.yml", "G.a.db~yml.app=shop\r\n"), (Layout::V2, ".metadata.yml", v2)]
    {
        let mut text = String::new();
        let mut zip = zip::ZipArchive::new(write_zip(&entries, layout)).unwrap();
        zip.by_name(name).unwrap().read_to_string(&mut text).unwrap();
        assert_eq!(text, expected);
    }
}

#[test]
fn metadata_may_have_a_bom_and_crlf_and_be_out_of_step_with_the_files() {
    let v1 = "\u{feff}G.db~conf.app=shop\rG.gone.app=x\r\n\r\n";
    let v2 = "\u{feff}metadata:\r\n- appName: shop\r\n  dataId: db.conf\r\n  desc: ''\r\n  \
              group: G\r\n  type: YAML\r\n- {dataId: gone, group: G, type: text}\r\n";
    for (name, text, config_type) in
        [(".meta.yml", v1, None), (".metadata.yml", v2, Some(ConfigType::Yaml))]
    {
        let files = [("G/db.conf", "a: 1\r\n"), ("G/new.JSON", "{}"), (name, text)];
        let entries = read_both(&files).unwrap();
        let app_name = Some("shop".into());
        assert_eq!(names(&entries), ["G/db.conf", "G/new.JSON"]);
        assert_eq!(entries[0].content, "a: 1\r\n");
        assert_eq!(entries[0].metadata, Metadata { config_type, app_name, ..Metadata::default() });
        assert_eq!(entries[1].metadata.config_type, Some(ConfigType::Json));
    }
}

#[test]
fn wrapping_and_clutter_change_nothing() {
    let clean =
        read_both(&[("G/a.yml", "a: 1"), ("G/.env", "A=1"), (".meta.yml", "G.a~yml.app=x")]);
    let binary: &[u8] = b"\0\xff";
    let messy = [
        ("my export/G/a.yml", &b"a: 1"[..]),
        ("my export/G/.env", b"A=1"),
        ("my export/.meta.yml", b"G.a~yml.app=x"),
        ("my export/README.md", b"Our configs"),
        ("my export/.git/config", b"[core]"),
        ("my export/.git/objects/00/aa", binary),
        ("my export/.github/workflows/ci.yml", b"on: push"),
        ("my export/G/.DS_Store", binary),
        ("my export/G/thumbs.db", binary),
        ("my export/G/.gitkeep", b""),
        ("my export/G/a.yml~", b"a: 0"),
        ("__MACOSX/my export/G/._a.yml", binary),
        (".DS_Store", binary),
    ];
    assert_eq!(names(clean.as_ref().unwrap()), ["G/.env", "G/a.yml"]);
    assert_eq!(read_both(&messy), clean);
    for name in ["G\\a.yml", "out\\G\\a.yml", "./G/a.yml", "./out/G/a.yml"] {
        assert_eq!(names(&unzip(&[(name, "a: 1")]).unwrap()), ["G/a.yml"]);
    }
}

#[test]
fn a_refusal_names_the_file_and_the_cause() {
    let endless = format!("metadata:\n- [{}]", "a,".repeat(1_000_001));
    let cases: [(&str, &[u8], &str); 9] = [
        ("G/gbk.txt", b"\xc4\xe3", "not UTF-8"),
        ("G/empty.txt", b"", "blank"),
        ("G/a copy.yml", b"a", "invalid dataId"),
        ("top.yml", b"a", "GROUP/dataId"),
        ("G/sub/deep.yml", b"a", "GROUP/dataId"),
        (".meta.yml", b"G.a.app=x\nnonsense", "line 2"),
        (".metadata.yml", b"metadata:\n- dataId: a\n", "line 2: an item needs"),
        (".metadata.yml", b"metadata:\n- &a {dataId: a, group: H}\n- *a", "line 3"),
        (".metadata.yml", endless.as_bytes(), "punctuation marks"),
    ];
    for (name, content, cause) in cases {
        let error = read_both(&[("H/good", &b"fine"[..]), (name, content)]).unwrap_err();
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
    for name in ["../evil", "../G/evil", "/G/evil", "G/../../evil", "..\\evil"] {
        let error = unzip(&[(name, "x")]).unwrap_err().to_string();
        assert!(error.contains("evil") && error.contains("outside"), "{error}");
    }
    let twice = unzip(&[("G/a", "1"), ("G\\a", "2")]).unwrap_err();
    assert!(twice.to_string().contains("same config"), "{twice}");
    assert!(matches!(unzip(&[(".DS_Store", "x")]), Err(Error::Empty)));
    assert!(matches!(archive::read_zip(Cursor::new("a: 1")), Err(Error::NotZip(_))));
}

#[test]
fn sizes_past_the_limits_are_refused_before_anything_is_read() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("G")).unwrap();
    let sparse = |name: &str, size| {
        fs::File::create(folder.path().join("G").join(name)).unwrap().set_len(size).unwrap();
    };
    (0..26).for_each(|number| sparse(&number.to_string(), 10 << 20));
    let result = archive::read_folder(folder.path());
    assert!(matches!(result, Err(Error::TooLarge { name: None, .. })), "{result:?}");
    sparse("huge", (10 << 20) + 1);
    let error = archive::read_folder(folder.path()).unwrap_err();
    assert_eq!(error.to_string(), "\"G/huge\" is over the limit of 10 MiB");
}

#[test]
fn a_zip_that_understates_a_size_is_still_refused() {
    let mut zip = zip_of(&[("G/bomb", vec![b'a'; 11 << 20])]);
    let size = (11u32 << 20).to_le_bytes();
    while let Some(at) = memchr::memmem::find(&zip, &size) {
        zip[at..at + 4].copy_from_slice(&1u32.to_le_bytes());
    }
    let error = archive::read_zip(Cursor::new(zip)).unwrap_err().to_string();
    assert!(error.contains("G/bomb"), "{error}");
}

#[test]
fn a_second_export_into_a_folder_keeps_the_metadata_of_the_first() {
    let folder = tempfile::tempdir().unwrap();
    let entries = [entry("G", "a", full_metadata()), entry("H", "b", full_metadata())];
    archive::write_folder(folder.path(), &entries[1..]).unwrap();
    archive::write_folder(folder.path(), &entries[..1]).unwrap();
    assert_eq!(archive::read_folder(folder.path()).unwrap(), entries);
}

#[test]
fn links_never_lead_outside_a_folder() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("configs");
    fill(parent.path(), &[("configs/G/a", "1"), ("outside/a", "secret")]);
    symlink("a", folder.join("G/b")).unwrap();
    assert_eq!(names(&archive::read_folder(&folder).unwrap()), ["G/a", "G/b"]);

    symlink("../../outside/a", folder.join("G/c")).unwrap();
    let error = archive::read_folder(&folder).unwrap_err().to_string();
    assert!(error.contains("G/c") && error.contains("outside"), "{error}");

    symlink("../outside", folder.join("H")).unwrap();
    archive::write_folder(&folder, &[entry("G", "c", Metadata::default())]).unwrap();
    archive::write_folder(&folder, &[entry("H", "a", Metadata::default())]).unwrap_err();
    assert_eq!(fs::read_to_string(parent.path().join("outside/a")).unwrap(), "secret");
}
