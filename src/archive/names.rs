//! Which file names stand for configs, and how a config's names become file names.

use std::borrow::Cow;

pub const METADATA_V1: &str = ".meta.yml";
pub const METADATA_V2: &str = ".metadata.yml";

const TOOL_FOLDERS: &[&str] =
    &["__MACOSX", ".git", ".github", ".gitlab", ".circleci", ".hg", ".svn", ".idea", ".vscode"];
const TOOL_FILES: &[&str] = &[
    ".DS_Store",
    "Thumbs.db",
    "desktop.ini",
    ".git",
    ".gitattributes",
    ".gitignore",
    ".gitkeep",
    ".editorconfig",
];
const PROJECT_FILES: &[&str] =
    &["README", "LICENSE", "LICENCE", "COPYING", "NOTICE", "CHANGELOG", "CODEOWNERS", "Makefile"];

fn is_among(name: &str, list: &[&str]) -> bool {
    list.iter().any(|known| name.eq_ignore_ascii_case(known))
}

pub fn is_metadata(name: &str) -> bool {
    is_among(name, &[METADATA_V1, METADATA_V2])
}

pub fn is_tool_folder(name: &str) -> bool {
    is_among(name, TOOL_FOLDERS)
}

/// Whether a file manager, an editor or version control put the file there.
pub fn is_clutter(path: &str) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_editors = name.ends_with('~') || name.starts_with('.') && name.ends_with(".swp");
    folders.split('/').any(is_tool_folder)
        || is_among(name, TOOL_FILES)
        || name.starts_with("._")
        || name.starts_with(".tinacos~")
        || is_editors
}

/// Whether a file at the top is one that any checkout may have beside its groups.
pub fn is_project_file(name: &str) -> bool {
    let (stem, extension) = name.split_once('.').unwrap_or((name, ""));
    is_among(stem, PROJECT_FILES) || extension.eq_ignore_ascii_case("md")
}

/// A config's path. In a name that would lead out of the folder, into git's own files or onto
/// the metadata file, the first dot is spelled `%2E`. No real name holds a `%`.
pub fn path_of(group: &str, data_id: &str) -> String {
    let escape = |name: &str, reserved: bool| match name.strip_prefix('.') {
        Some(rest) if reserved || is_among(name, &[".", "..", ".git"]) => format!("%2E{rest}"),
        _ => name.to_owned(),
    };
    format!("{}/{}", escape(group, is_metadata(group)), escape(data_id, false))
}

/// Undoes [`path_of`] for one name.
pub fn unescape(name: &str) -> Cow<'_, str> {
    name.strip_prefix("%2E").map_or(name.into(), |rest| format!(".{rest}").into())
}
