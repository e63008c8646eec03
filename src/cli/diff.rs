//! Line differences between two contents.

use std::fmt::Write;
use std::time::{Duration, Instant};

use similar::algorithms::{Capture, Replace, myers};
use similar::udiff::UnifiedHunkHeader;

use crate::output::{self, Style};

const CONTEXT_LINES: usize = 3;
/// Past this the diff is still right, though no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

/// A unified diff, which is empty if the contents are the same. Each side is a label and a content.
///
/// It names one algorithm, because `TextDiff` would bring them all into the program.
pub fn unified(old: (&str, &str), new: (&str, &str)) -> String {
    let [before, after]: [Vec<&str>; 2] =
        [old.1, new.1].map(|text| text.split_inclusive('\n').collect());
    let mut steps = Replace::new(Capture::new());
    let deadline = Some(Instant::now() + PATIENCE);
    let Ok(()) = myers::diff_deadline(
        &mut steps,
        &before,
        0..before.len(),
        &after,
        0..after.len(),
        deadline,
    );
    let hunks = steps.into_inner().into_grouped_ops(CONTEXT_LINES);
    let mut text =
        if hunks.is_empty() { String::new() } else { format!("--- {}\n+++ {}\n", old.0, new.0) };
    for hunk in hunks {
        let _ = writeln!(text, "{}", UnifiedHunkHeader::new(&hunk));
        for change in hunk.iter().flat_map(|step| step.iter_changes(&before, &after)) {
            let line = change.value();
            let end = if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
            let _ = write!(text, "{}{line}{end}", change.tag());
        }
    }
    text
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
