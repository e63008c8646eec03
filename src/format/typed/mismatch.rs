//! serde's errors, worded without the values that serde would quote.

use std::fmt;

use serde::de::{self, Expected, Unexpected};

use crate::format::error::{Fault, Place, quote_key};

#[derive(Debug)]
pub(super) struct Mismatch {
    message: String,
    /// The message is the target type's own, and may quote anything.
    is_foreign: bool,
    place: Option<Place>,
    /// The keys that lead to the value, innermost first.
    keys: Vec<String>,
}

impl Mismatch {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_foreign: false, place: None, keys: Vec::new() }
    }

    /// Notes that the error arose in or below the value at `place`.
    pub fn within(mut self, key: &str, place: Place, text: Option<&str>) -> Self {
        if std::mem::take(&mut self.is_foreign)
            && let Some(text) = text.map(str::trim).filter(|text| !text.is_empty())
            && [text, &text.escape_debug().to_string()].iter().any(|t| self.message.contains(t))
        {
            self.message = "the target type refuses this value".to_owned();
        }
        self.place.get_or_insert(place);
        self.keys.extend((!key.is_empty()).then(|| key.to_owned()));
        self
    }
}

impl From<Mismatch> for Fault {
    fn from(Mismatch { message, place, mut keys, .. }: Mismatch) -> Self {
        keys.reverse();
        let message = match keys.join(".").replace(".[", "[").as_str() {
            "" => message,
            path => format!("{}: {message}", quote_key(path)),
        };
        Self::new(place.unwrap_or(Place::START), message)
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Mismatch {}

impl de::Error for Mismatch {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { is_foreign: true, ..Self::new(message.to_string()) }
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::new(format!("expected {expected}"))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self::new(format!("expected one of {}", expected.join(", ")))
    }

    fn unknown_field(_: &str, expected: &'static [&'static str]) -> Self {
        Self::new(format!("unknown key; expected one of {}", expected.join(", ")))
    }
}
