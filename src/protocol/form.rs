//! Query strings and form bodies.

use std::borrow::Cow;

use super::Invalid;

/// Real requests carry about ten; the bound keeps look-ups and memory small.
const MAX_PARAMS: usize = 256;

/// A request's parameters, decoded. Where a name is repeated, the first value counts.
#[derive(Default)]
pub struct Params(Vec<(String, String)>);

impl Params {
    /// Adds the pairs of a query string or a form body.
    pub fn extend_from_form(&mut self, form: &[u8]) -> Result<(), Invalid> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'&', form).chain([form.len()]) {
            let pair = &form[start..end];
            start = end + 1;
            if pair.is_empty() {
                continue;
            }
            let (name, value) = pair.split_at(memchr::memchr(b'=', pair).unwrap_or(pair.len()));
            let name = decode("a parameter's name", name)?;
            let value = decode(&name, value.get(1..).unwrap_or_default())?;
            self.push(name, value)?;
        }
        Ok(())
    }

    /// Adds a pair that is already decoded.
    pub fn push(&mut self, name: String, value: String) -> Result<(), Invalid> {
        if self.0.len() == MAX_PARAMS {
            return Err(Invalid::Malformed(format!("too many parameters, over {MAX_PARAMS}")));
        }
        self.0.push((name, value));
        Ok(())
    }

    /// The value as it was sent, which may be empty.
    pub fn raw(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// The value, unless it is blank: SDKs send empty parameters for what is not set.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.raw(name).filter(|value| !value.trim().is_empty())
    }

    /// Moves a large value out instead of copying it.
    pub fn take(&mut self, name: &str) -> Option<String> {
        let index = self.0.iter().position(|(known, _)| known == name)?;
        Some(self.0.remove(index).1)
    }
}

/// Decodes one value. Bad escapes and bad UTF-8 are refused, since guessing would alter content.
pub(crate) fn decode(name: &str, encoded: &[u8]) -> Result<String, Invalid> {
    let refuse = |rule| Invalid::value("encoding of parameter", name, rule);
    let spaced: Cow<[u8]> = match memchr::memchr(b'+', encoded) {
        Some(_) => encoded.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect(),
        None => encoded.into(),
    };
    let decoded = urlencoding::decode_binary(&spaced);
    // A good escape comes out two bytes shorter, and a bad one is left as it is.
    if decoded.len() + 2 * memchr::memchr_iter(b'%', encoded).count() != encoded.len() {
        return Err(refuse("a % must be followed by two hex digits"));
    }
    String::from_utf8(decoded.into_owned()).map_err(|_| refuse("it is not UTF-8"))
}

/// Appends `name=value` to a query string or a form body.
pub(crate) fn append(form: &mut String, name: &str, value: &str) {
    if !form.is_empty() {
        form.push('&');
    }
    form.push_str(name);
    form.push('=');
    urlencoding::Encoded(value).append_to(form);
}
