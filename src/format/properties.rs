//! Properties, by the rules of `java.util.Properties.load`.
//!
//! Written here because the java-properties crate brings regex and encoding_rs, 14 crates in all,
//! to a client that is meant to have very few.

use std::collections::HashMap;
use std::rc::Rc;

use super::{Fault, Keep, Node, Place, Value};

const BLANKS: [char; 3] = [' ', '\t', '\u{c}'];
const LINE_ENDS: [char; 2] = ['\n', '\r'];

/// One flat map. Of a repeated key, the last value counts.
pub(super) fn read(text: &str, keep: Keep) -> Result<Node, Fault> {
    // Only this escape can be wrong, so a check of text without it has nothing to read.
    let is_settled = keep == Keep::Nothing && !text.contains("\\u");
    let mut reader = Reader { text, rest: if is_settled { "" } else { text } };
    let mut entries: Vec<(Rc<str>, Node)> = Vec::new();
    let mut positions = HashMap::new();
    while reader.skip_to_entry() {
        let key = reader.unescape_until(|c| matches!(c, '=' | ':') || BLANKS.contains(&c))?;
        reader.skip_blanks();
        reader.rest = reader.rest.strip_prefix(['=', ':']).unwrap_or(reader.rest);
        reader.skip_blanks();
        let place = reader.place();
        let value = reader.unescape_until(|_| false)?;
        if keep == Keep::Everything {
            let value = if value.is_empty() { Value::Null } else { Value::Plain(value.into()) };
            let entry = (Rc::<str>::from(key), Node { place, value });
            match *positions.entry(entry.0.clone()).or_insert(entries.len()) {
                earlier if earlier < entries.len() => entries[earlier] = entry,
                _ => entries.push(entry),
            }
        }
    }
    Ok(Node { place: Place::START, value: Value::Map(entries.into()) })
}

struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
}

impl Reader<'_> {
    fn place(&self) -> Place {
        Place::Byte(self.text.len() - self.rest.len())
    }

    /// Skips empty lines and comments, and tells whether anything follows.
    fn skip_to_entry(&mut self) -> bool {
        loop {
            self.skip_blanks();
            self.rest = match self.rest.chars().next() {
                Some('#' | '!') => self.rest.trim_start_matches(|c| !LINE_ENDS.contains(&c)),
                Some('\n' | '\r') => &self.rest[1..],
                first => return first.is_some(),
            };
        }
    }

    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_start_matches(BLANKS);
        self.join_lines();
    }

    /// Steps over a backslash at the end of a line, and over the next line's indentation.
    fn join_lines(&mut self) {
        while let Some(after) = self.rest.strip_prefix('\\')
            && let Some(next_line) = after
                .strip_prefix("\r\n")
                .or_else(|| after.strip_prefix(LINE_ENDS))
                .or(after.is_empty().then_some(after))
        {
            self.rest = next_line.trim_start_matches(BLANKS);
        }
    }

    /// The next character of this logical line, unless it is one to `stop` at.
    fn next_unless(&mut self, stop: impl Fn(char) -> bool) -> Option<char> {
        self.join_lines();
        let next = self.rest.chars().next().filter(|&c| !LINE_ENDS.contains(&c) && !stop(c))?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn unescape_until(&mut self, stop: impl Fn(char) -> bool) -> Result<String, Fault> {
        // Escapes are UTF-16 units, and two of them may make one character.
        let mut units = Vec::new();
        while let Some(mut next) = self.next_unless(&stop) {
            if next == '\\' {
                let backslash = Place::Byte(self.text.len() - self.rest.len() - 1);
                let mut after = self.rest.chars();
                let escaped = after.next().unwrap_or(next);
                self.rest = after.as_str();
                next = match escaped {
                    't' => '\t',
                    'n' => '\n',
                    'r' => '\r',
                    'f' => '\u{c}',
                    'u' => {
                        let rule = r"\u needs four hex digits; write \\ for a backslash";
                        units.push(self.hex_unit().ok_or_else(|| Fault::new(backslash, rule))?);
                        continue;
                    }
                    other => other,
                };
            }
            units.extend_from_slice(next.encode_utf16(&mut [0; 2]));
        }
        Ok(String::from_utf16_lossy(&units))
    }

    fn hex_unit(&mut self) -> Option<u16> {
        let mut digit = || self.next_unless(|_| false)?.to_digit(16);
        (0..4).try_fold(0, |unit, _| Some(unit << 4 | digit()? as u16))
    }
}
