//! `multipart/form-data`, as Nacos's import takes it. The maintained crates for this are async.

use memchr::memmem;

use crate::protocol::Params;
use crate::server::error::{Error, Result};

pub(super) fn boundary(content_type: &str) -> Option<&str> {
    let (media_type, attributes) = content_type.split_once(';')?;
    media_type
        .trim()
        .eq_ignore_ascii_case("multipart/form-data")
        .then(|| attribute(attributes, "boundary"))?
}

fn attribute<'a>(list: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = list.split([';', '\r']).filter_map(|pair| pair.split_once('='));
    let (_, value) = pairs.find(|(found, _)| found.trim().eq_ignore_ascii_case(name))?;
    Some(value.trim().trim_matches('"'))
}

/// Returns the part named `file`, and adds the others to `params`.
pub(super) fn read(body: &[u8], boundary: &str, params: &mut Params) -> Result<Vec<u8>> {
    let broken = || Error::malformed("the multipart body is broken or cut short");
    let delimiter = format!("\r\n--{boundary}");
    // The first delimiter needs no line break before it.
    let mut rest = split(body, &delimiter.as_bytes()[2..]).ok_or_else(broken)?.1;
    let mut file = Vec::new();
    while !rest.starts_with(b"--") {
        let (part, after) = split(rest, delimiter.as_bytes()).ok_or_else(broken)?;
        let (head, value) = split(part, b"\r\n\r\n").ok_or_else(broken)?;
        match attribute(&String::from_utf8_lossy(head), "name").ok_or_else(broken)? {
            "file" => file = value.to_vec(),
            name => {
                let text = String::from_utf8(value.to_vec());
                params.push(
                    name.into(),
                    text.map_err(|_| Error::malformed("a form field is not UTF-8"))?,
                )?;
            }
        }
        rest = after;
    }
    Ok(file)
}

fn split<'a>(bytes: &'a [u8], separator: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    memmem::find(bytes, separator).map(|at| (&bytes[..at], &bytes[at + separator.len()..]))
}
