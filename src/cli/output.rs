//! Results go to stdout, as a table or as JSON, and remarks to stderr.

use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, UNIX_EPOCH};

use serde::Serialize;
use serde_json::Value;
use tinacos::{Key, Md5};

use crate::failure::{Failure, Outcome};

/// How results are printed.
#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` under `--json`, else what `text` makes.
    pub fn show(self, value: &impl Serialize, text: impl FnOnce() -> String) -> Outcome {
        print(&if self.json { json_line(value)? } else { text() })
    }

    /// Like [`Self::show`] for a command whose result is one sentence.
    pub fn done(self, value: &impl Serialize, sentence: impl Display) -> Outcome {
        self.show(value, || inert(&sentence.to_string(), &[]) + "\n")
    }
}

#[inline(never)] // One copy for each type, and not for each command.
fn json_line(value: &impl Serialize) -> Outcome<String> {
    Ok(serde_json::to_string(value)? + "\n")
}

/// Writes exactly `text` to stdout.
pub fn print(text: &str) -> Outcome {
    print_bytes(text.as_bytes())
}

pub fn print_bytes(bytes: &[u8]) -> Outcome {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::ClosedPipe,
        _ => Failure::new(format!("cannot write to stdout: {error}")),
    })
}

/// Writes a line to stderr. If that is closed there is nobody left to tell.
pub fn remark(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", inert(&text.to_string(), &['\n']));
}

/// Spells out the characters that a terminal would act on, but for those in `keep`.
pub fn inert(text: &str, keep: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (c.is_control() || reorders) && !keep.contains(&c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// A config's lines: inert on a terminal, and exact in a pipe, where they may be a patch.
pub fn lines(content: &str) -> String {
    if io::stdout().is_terminal() {
        inert(&content.replace("\r\n", "\n"), &['\n', '\t'])
    } else {
        content.to_owned()
    }
}

#[derive(Clone, Copy)]
pub enum Style {
    Bold = 1,
    Red = 31,
    Green = 32,
    Cyan = 36,
}

impl Style {
    /// Colours `text` if stdout is a terminal that wants it.
    pub fn paint(self, text: &str) -> String {
        static WANTED: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
            io::stdout().is_terminal()
                && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
                && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
        });
        if *WANTED { format!("\x1b[{}m{text}\x1b[0m", self as u8) } else { text.to_owned() }
    }
}

/// Aligned columns under a heading. A column that is empty in every row is left out.
pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    aligned(&heading, rows.into_iter().map(Vec::from).collect())
}

fn aligned(heading: &[&str], mut rows: Vec<Vec<String>>) -> String {
    rows.iter_mut().flatten().for_each(|cell| *cell = inert(cell, &[]));
    if rows.is_empty() {
        return String::new();
    }
    let columns: Vec<(usize, usize)> = (0..heading.len())
        .filter_map(|column| {
            let widest = rows.iter().map(|row| width(&row[column])).max()?;
            (widest > 0).then(|| (column, widest.max(heading[column].len())))
        })
        .collect();
    let line = |cells: &Vec<String>| {
        let mut line = String::new();
        for &(column, widest) in &columns {
            let cell = if cells[column].is_empty() { "-" } else { &cells[column] };
            line.push_str(cell);
            line.extend(std::iter::repeat_n(' ', widest - width(cell) + 2));
        }
        line.trim_end().to_owned()
    };
    let heading = Style::Bold.paint(&line(&heading.iter().map(|&name| name.into()).collect()));
    [heading].into_iter().chain(rows.iter().map(line)).map(|line| line + "\n").collect()
}

/// One `name  value` line for each value that is not empty.
pub fn facts(facts: impl IntoIterator<Item = (&'static str, String)>) -> String {
    let mut text = String::new();
    for (name, value) in facts.into_iter().filter(|(_, value)| !value.is_empty()) {
        let _ =
            writeln!(text, "{}{}", Style::Bold.paint(&format!("{name:16}")), inert(&value, &[]));
    }
    text
}

/// Terminal cells: East Asian characters and emoji take two.
fn width(text: &str) -> usize {
    let is_wide = |c: &char| matches!(c, '\u{2e80}'..='\u{d7a3}' | '\u{f900}'..='\u{faff}' | '\u{ff00}'..='\u{ff60}' | '\u{1f300}'..);
    text.chars().count() + text.chars().filter(is_wide).count()
}

/// Milliseconds since 1970, in UTC.
pub fn time(milliseconds: u64) -> String {
    const YEAR_9999: u64 = 253_402_300_799;
    let time = UNIX_EPOCH + Duration::from_secs((milliseconds / 1000).min(YEAR_9999));
    humantime::format_rfc3339_seconds(time).to_string()
}

pub fn span(seconds: u64) -> String {
    humantime::format_duration(Duration::from_secs(seconds)).to_string()
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..0x400 => format!("{bytes} B"),
        0x400..0x10_0000 => format!("{:.1} KiB", bytes as f64 / 1024.0),
        _ => format!("{:.1} MiB", bytes as f64 / 1024.0 / 1024.0),
    }
}

/// `1 config`, `2 configs`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The value, or an empty cell.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A namespace's id as people say it.
pub fn namespace(id: &str) -> &str {
    if id.is_empty() { "public" } else { id }
}

/// The arguments that name a config, for a command in a hint.
pub fn arguments(key: &Key) -> String {
    format!("{} -n {} -g {}", key.data_id(), namespace(key.namespace()), key.group())
}

/// Enough of a checksum to tell versions apart by eye.
pub fn short_md5(md5: Md5) -> String {
    format!("{:.8}", md5.to_string())
}

/// A JSON object with the config's names added to `fields`.
pub fn about(key: &Key, mut fields: Value) -> Value {
    fields["tenant"] = key.namespace().into();
    fields["group"] = key.group().into();
    fields["dataId"] = key.data_id().into();
    fields
}
