//! Checks that XML is well-formed, through roxmltree. Nothing external is ever fetched.

use roxmltree::{Document, Error, ParsingOptions};

use super::{Fault, Place};

// roxmltree builds a tree, and searches attributes and entities one by one.
const NODES: u32 = 2_000_000;
const ATTRIBUTES: usize = 256;
const ENTITIES: usize = 256;
const ENTITY_BYTES: usize = 32 << 20;
/// roxmltree stops one reference from leading to more than this many.
const NESTED_REFERENCES: usize = 256;

pub(super) fn check(text: &str) -> Result<(), Fault> {
    limit_attributes(text)?;
    limit_entities(text)?;
    // Files with a DTD, such as log4j's, use prefixes that they never declare, and resolving
    // namespaces takes quadratic time. So prefixes become parts of ordinary names.
    let unprefixed = text.replace(':', "_").replace("xmlns", "Xmlns");
    let options = ParsingOptions {
        allow_dtd: true,
        nodes_limit: NODES,
        entity_resolver: Some(&|_, _| Ok(Some(""))),
    };
    Document::parse_with_options(&unprefixed, options).map(drop).map_err(|error| {
        let place = match error {
            Error::UnclosedRootNode | Error::UnexpectedEndOfStream => Place::Byte(text.len()),
            _ => Place::LineAndColumn(error.pos().row, error.pos().col),
        };
        Fault::new(place, describe(&error))
    })
}

/// roxmltree's own message, unless that would quote the content.
fn describe(error: &Error) -> String {
    match error {
        Error::UnknownEntityReference(..) | Error::MalformedEntityReference(_) => {
            "unknown entity; write &amp; for an ampersand".to_owned()
        }
        Error::UnexpectedCloseTag(..) => "this tag does not close the open element".to_owned(),
        Error::DuplicatedAttribute(..) => "duplicate attribute".to_owned(),
        Error::InvalidChar(expected, ..) => format!("expected '{}'", char::from(*expected)),
        Error::InvalidChar2(expected, ..) => format!("expected {expected}"),
        Error::NodesLimitReached => format!("more than {NODES} elements and texts"),
        other => other.to_string().replace(&format!(" at {}", other.pos()), ""),
    }
}

fn limit_attributes(text: &str) -> Result<(), Fault> {
    for (offset, _) in text.match_indices('<') {
        // No attribute may hold a `<`, so the tag ends before the next one.
        let mut rest = text[offset + 1..].split('<').next().unwrap_or_default();
        let mut attributes = 0;
        if rest.starts_with(['!', '?']) {
            continue;
        }
        while let Some((_, after)) = first_quoted(rest) {
            rest = after;
            attributes += 1;
            if attributes > ATTRIBUTES {
                let limit = format!("an element has more than {ATTRIBUTES} attributes");
                return Err(Fault::new(Place::Byte(offset), limit));
            }
        }
    }
    Ok(())
}

/// Assumes that every reference is to the largest entity.
fn limit_entities(text: &str) -> Result<(), Fault> {
    let (mut longest, mut fan_out, mut place) = (0, 1, Place::START);
    for (count, (offset, _)) in text.match_indices("<!ENTITY").enumerate() {
        place = Place::Byte(offset);
        if count == ENTITIES {
            return Err(Fault::new(place, format!("more than {ENTITIES} entities")));
        }
        let (value, _) = first_quoted(&text[offset..]).unwrap_or_default();
        longest = longest.max(value.len());
        if fan_out == 1 && references(value).next().is_some() {
            fan_out = NESTED_REFERENCES;
        }
    }
    // Even an empty entity costs a search and a node.
    let each = (longest + 16).saturating_mul(fan_out);
    if longest > 0 && references(text).nth(ENTITY_BYTES / each).is_some() {
        let limit = format!("entities may expand to more than {} MiB", ENTITY_BYTES >> 20);
        return Err(Fault::new(place, limit));
    }
    Ok(())
}

/// The text after each `&` that may refer to a declared entity.
fn references(text: &str) -> impl Iterator<Item = &str> {
    let built_in = ["#", "amp;", "lt;", "gt;", "quot;", "apos;"];
    text.split('&').skip(1).filter(move |name| !built_in.iter().any(|b| name.starts_with(b)))
}

/// The first quoted text before the end of this tag, and what follows it.
fn first_quoted(tag: &str) -> Option<(&str, &str)> {
    let (at, quote) = tag.match_indices(['"', '\'', '>']).next()?;
    tag[at + 1..].split_once(quote.chars().next().filter(|&c| c != '>')?)
}
