//! The browser console: static files, embedded in the program, that call the public HTTP API.

use std::io;
use std::sync::LazyLock;

use flate2::bufread::DeflateDecoder;

use super::exchange::{Body, Reply, TEXT};

/// Only the console's own files run, and no string can become markup or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// Each file's name and text. `build.rs` packs them, and the first request unpacks them.
static FILES: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let packed = include_bytes!(concat!(env!("OUT_DIR"), "/console.deflate"));
    let text = io::read_to_string(DeflateDecoder::new(&packed[..])).unwrap_or_default();
    let files = text.split('\0').filter_map(|file| file.split_once('\n'));
    files.map(|(name, text)| (name.into(), text.into())).collect()
});

/// The file at a path that follows the context path: `/` is the page, `/console/<file>` the rest.
pub(crate) fn asset(path: &str) -> Option<Reply> {
    let name = if path == "/" { "index.html" } else { path.strip_prefix("/console/")? };
    let (_, text) = FILES.iter().find(|(file, _)| file == name)?;
    let reply = Reply::new(200, content_type(name), Body::Static(text.as_bytes()))
        .header("Content-Security-Policy", POLICY)
        .header("X-Frame-Options", "DENY")
        .header("Referrer-Policy", "no-referrer")
        // An upgrade must never mix old modules with new ones.
        .header("Cache-Control", "no-cache");
    Some(reply)
}

fn content_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html;charset=UTF-8",
        Some("js") => "text/javascript;charset=UTF-8",
        Some("css") => "text/css;charset=UTF-8",
        Some("svg") => "image/svg+xml",
        _ => TEXT,
    }
}
