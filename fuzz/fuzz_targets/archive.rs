//! Any zip is read or refused, and what was read survives an export and another import.
#![no_main]

use std::io::{Cursor, Write};

use tinacos::archive::{Layout, ZipWriter, read_zip};
use zip::write::SimpleFileOptions;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = read_zip(Cursor::new(data));
    let Some(mut entries) = zip_of(data).and_then(|zip| read_zip(zip).ok()) else { return };

    let mut export = ZipWriter::new(Cursor::new(Vec::new()), Layout::V2);
    for entry in &entries {
        let key = entry.key("").expect("an entry has a valid name");
        export.add(&key, &entry.content, &entry.metadata).expect("an entry can be exported");
    }
    let mut again = read_zip(export.finish().expect("a zip in memory")).expect("our own zip");
    for entries in [&mut entries, &mut again] {
        entries.sort_by(|a, b| (&a.group, &a.data_id).cmp(&(&b.group, &b.data_id)));
    }
    assert_eq!(entries.len(), again.len());
    for (a, b) in entries.iter().zip(&again) {
        assert_eq!((&a.group, &a.data_id, &a.content), (&b.group, &b.data_id, &b.content));
    }
});

/// Random bytes rarely pass a zip's checksums, so this packs `name NUL content NUL ...` into one.
fn zip_of(data: &[u8]) -> Option<Cursor<Vec<u8>>> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    let mut parts = data.split(|&byte| byte == 0);
    while let (Some(name), Some(content)) = (parts.next(), parts.next()) {
        let name = match name {
            b"1" => ".meta.yml",
            b"2" => ".metadata.yml",
            name => str::from_utf8(name).ok()?,
        };
        zip.start_file(name, options).ok()?;
        zip.write_all(content).ok()?;
    }
    zip.finish().ok()
}
