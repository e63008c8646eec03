use std::fmt;

use serde::{Deserialize, Serialize};

use super::tree::DEPTH_LIMIT;

/// Why and where a content cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SyntaxError {
    /// The line, counted from 1.
    pub line: usize,
    /// The character in that line, counted from 1.
    pub column: usize,
    /// The cause. It may name a key, but never quotes a value.
    pub message: String,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}: {}", self.line, self.column, self.message)
    }
}

impl std::error::Error for SyntaxError {}

/// A place in the text, in whichever form its parser has at hand.
#[derive(Debug, Clone, Copy)]
pub(super) enum Place {
    Byte(usize),
    LineAndColumn(u32, u32),
}

impl Place {
    pub const START: Self = Self::LineAndColumn(1, 1);
}

/// A [`SyntaxError`] whose line and column may still have to be counted.
#[derive(Debug)]
pub(super) struct Fault {
    place: Place,
    message: String,
}

impl Fault {
    pub fn new(place: Place, message: impl Into<String>) -> Self {
        Self { place, message: message.into() }
    }

    pub fn duplicate_key(place: Place, key: &str) -> Self {
        Self::new(place, format!("duplicate key {}", quote_key(key)))
    }

    pub fn too_deep(place: Place) -> Self {
        Self::new(place, format!("nested more than {DEPTH_LIMIT} levels deep"))
    }

    pub fn in_text(self, text: &str) -> SyntaxError {
        let (line, column) = match self.place {
            Place::LineAndColumn(line, column) => (line as usize, column as usize),
            Place::Byte(offset) => {
                let end = (0..=offset.min(text.len())).rfind(|&end| text.is_char_boundary(end));
                let before = &text[..end.unwrap_or(0)];
                let breaks = before.matches(['\n', '\r']).count() - before.matches("\r\n").count();
                let last_line = before.rsplit(['\n', '\r']).next().unwrap_or_default();
                (breaks + 1, last_line.chars().count() + 1)
            }
        };
        SyntaxError { line, column, message: self.message }
    }
}

/// The start of `key`, escaped, so that a message stays one short line.
pub(super) fn quote_key(key: &str) -> String {
    format!("{:?}", key.chars().take(80).collect::<String>())
}
