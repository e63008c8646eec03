//! The browser console: static files, embedded in the program, that call the public HTTP API.

use super::exchange::{Body, Reply, TEXT};

/// Only the console's own files run, and no string can become markup or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! embed {
    ($($name:literal),+ $(,)?) => {
        &[$(($name, include_bytes!(concat!("assets/", $name)))),+]
    };
}

const FILES: &[(&str, &[u8])] = embed![
    "api.js",
    "base.css",
    "chinese.js",
    "diff-view.js",
    "dom.js",
    "drafts.js",
    "editor.js",
    "i18n.js",
    "icon.svg",
    "index.html",
    "main.js",
    "route.js",
    "session.js",
    "text/diff.js",
    "text/highlight.js",
    "text/line-ends.js",
    "text/parts.js",
    "ui.js",
    "views.css",
    "views/batch.js",
    "views/beta.js",
    "views/config-page.js",
    "views/configs.js",
    "views/edit.js",
    "views/history.js",
    "views/import.js",
    "views/namespaces.js",
    "views/publish.js",
    "views/rollout.js",
    "views/status.js",
    "views/users.js",
];

/// The file at a path that follows the context path: `/` is the page, `/console/<file>` the rest.
pub(crate) fn asset(path: &str) -> Option<Reply> {
    let name = if path == "/" { "index.html" } else { path.strip_prefix("/console/")? };
    let (_, bytes) = FILES.iter().find(|(file, _)| *file == name)?;
    let reply = Reply::new(200, content_type(name), Body::Static(bytes))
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
