//! Packs the console's files, which `src/server/console` embeds.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::DeflateEncoder;

const ASSETS: &str = "src/server/console/assets";

/// Deflates all files as one text: a name on a line, the content, a NUL, and so on.
pub fn pack(out: &Path) -> io::Result<()> {
    println!("cargo::rerun-if-changed={ASSETS}");
    let path = out.join("console.deflate");
    let mut packed = DeflateEncoder::new(fs::File::create(path)?, Compression::best());
    add_folder("", &mut packed)?;
    packed.try_finish()
}

fn add_folder(prefix: &str, packed: &mut impl Write) -> io::Result<()> {
    let mut children =
        fs::read_dir(Path::new(ASSETS).join(prefix))?.collect::<io::Result<Vec<_>>>()?;
    children.sort_by_key(fs::DirEntry::file_name);
    children.retain(|child| !child.file_name().as_encoded_bytes().starts_with(b"."));
    for child in children {
        let name = format!("{prefix}{}", child.file_name().display());
        if child.path().is_dir() {
            add_folder(&format!("{name}/"), packed)?;
        } else if [".css", ".html", ".js", ".svg"].iter().any(|end| name.ends_with(end)) {
            write!(packed, "{name}\n{}\0", fs::read_to_string(child.path())?)?;
        }
    }
    Ok(())
}
