//! Line differences between two contents.

use std::time::Duration;

use similar::TextDiff;

use crate::output::{self, Style};

/// A unified diff, which is empty if the contents are the same. Each side is a label and a content.
pub fn unified(old: (&str, &str), new: (&str, &str)) -> String {
    // Past the timeout the diff is still right, though no longer the shortest.
    let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(old.1, new.1);
    diff.unified_diff().header(old.0, new.0).to_string()
}

/// A unified diff, in colour on a terminal.
pub fn painted(diff: &str) -> String {
    let paint = |(index, line): (usize, &str)| {
        let style = match line.chars().next() {
            _ if index < 2 => Style::Bold,
            Some('-') => Style::Red,
            Some('+') => Style::Green,
            Some('@') => Style::Cyan,
            _ => return format!("{line}\n"),
        };
        style.paint(line) + "\n"
    };
    output::lines(diff).split_terminator('\n').enumerate().map(paint).collect()
}
