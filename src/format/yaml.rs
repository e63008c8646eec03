//! YAML, from yaml-rust2's events. Its own loader copies aliases and recurses without a bound.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use yaml_rust2::parser::{Event, Tag};
use yaml_rust2::scanner::{Marker, TScalarStyle};

use super::tree::DEPTH_LIMIT;
use super::yaml_events::{Events, with_spaces_after_keys};
use super::{Fault, Keep, Node, Place, Value};

/// Bytes that all aliases and `%TAG` shorthands together may stand for.
const ALIAS_BYTES: usize = 32 << 20;
/// What a node counts towards that, besides its text.
const NODE_BYTES: usize = 16;
const ANCHORS: usize = 100_000;

pub(super) fn read(text: &str, keep: Keep) -> Result<Vec<Node>, Fault> {
    // The scanner takes a NUL for the end and would drop what follows it.
    if let Some(offset) = text.find('\0') {
        return Err(Fault::new(Place::Byte(offset), "a NUL character is not allowed"));
    }
    let text = with_spaces_after_keys(text);
    let mut reader = Reader {
        events: Events::new(&text),
        keep,
        place: Place::START,
        anchors: HashMap::new(),
        bytes: 0,
        alias_bytes: 0,
        deepest: 0,
    };
    let mut documents = Vec::new();
    loop {
        match reader.next_event()? {
            Event::StreamEnd => return Ok(documents),
            Event::StreamStart | Event::DocumentStart => {}
            Event::DocumentEnd => reader.anchors = HashMap::new(),
            event => keep.push(&mut documents, reader.node(event, 0)?),
        }
    }
}

struct Reader<'a> {
    events: Events<'a>,
    keep: Keep,
    /// Where the last event was.
    place: Place,
    anchors: HashMap<usize, Anchored>,
    /// The size of what was read, as if each alias were a copy.
    bytes: usize,
    alias_bytes: usize,
    /// The deepest level inside the node being read, again as if each alias were a copy.
    deepest: usize,
}

struct Anchored {
    value: Value,
    bytes: usize,
    levels: usize,
}

impl Reader<'_> {
    fn next_event(&mut self) -> Result<Event, Fault> {
        let place = |at: &Marker| Place::LineAndColumn(at.line() as u32, at.col() as u32 + 1);
        let (event, marker) = self
            .events
            .next_event()
            .map_err(|error| Fault::new(place(error.marker()), error.info()))?;
        self.place = place(&marker);
        if let Event::Scalar(.., Some(tag))
        | Event::SequenceStart(_, Some(tag))
        | Event::MappingStart(_, Some(tag)) = &event
        {
            self.expand(tag.handle.len())?;
        }
        Ok(event)
    }

    /// Reads the node that starts with `event`, inside `depth` collections.
    fn node(&mut self, event: Event, depth: usize) -> Result<Node, Fault> {
        let (place, bytes_before) = (self.place, self.bytes);
        let deepest_outside = std::mem::replace(&mut self.deepest, depth);
        self.bytes += NODE_BYTES;
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                self.bytes += text.len();
                (scalar(&text, style, tag), anchor)
            }
            Event::SequenceStart(anchor, _) => (self.list(depth + 1)?, anchor),
            Event::MappingStart(anchor, _) => (self.map(depth + 1)?, anchor),
            Event::Alias(anchor) => (self.alias(anchor, depth)?, 0),
            _ => return Err(Fault::new(place, "expected a value")),
        };
        if anchor > ANCHORS {
            return Err(Fault::new(place, format!("more than {ANCHORS} anchors")));
        }
        if anchor != 0 {
            let (bytes, levels) = (self.bytes - bytes_before, self.deepest - depth);
            self.anchors.insert(anchor, Anchored { value: value.clone(), bytes, levels });
        }
        self.deepest = self.deepest.max(deepest_outside);
        Ok(Node { place, value })
    }

    fn reach(&mut self, depth: usize) -> Result<(), Fault> {
        self.deepest = depth;
        if depth > DEPTH_LIMIT { Err(Fault::too_deep(self.place)) } else { Ok(()) }
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value, Fault> {
        let Some(Anchored { value, bytes, levels }) = self.anchors.get(&anchor) else {
            return Err(Fault::new(
                self.place,
                "an alias needs a complete anchor in this document",
            ));
        };
        let (value, bytes, levels) = (value.clone(), *bytes, *levels);
        self.bytes += bytes;
        self.expand(bytes)?;
        self.reach(depth + levels).map(|()| value)
    }

    fn expand(&mut self, bytes: usize) -> Result<(), Fault> {
        self.alias_bytes += bytes;
        if self.alias_bytes > ALIAS_BYTES {
            let limit = format!("tags and aliases expand to more than {} MiB", ALIAS_BYTES >> 20);
            return Err(Fault::new(self.place, limit));
        }
        Ok(())
    }

    fn list(&mut self, depth: usize) -> Result<Value, Fault> {
        self.reach(depth)?;
        let mut items = Vec::new();
        loop {
            match self.next_event()? {
                Event::SequenceEnd => return Ok(Value::List(items.into())),
                event => self.keep.push(&mut items, self.node(event, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Value, Fault> {
        self.reach(depth)?;
        let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        loop {
            let key = match self.next_event()? {
                Event::MappingEnd => break,
                // A key is a name even if it is spelled `null`.
                Event::Scalar(text, style, anchor, _) if text != "<<" => {
                    let style = if text.is_empty() { style } else { TScalarStyle::DoubleQuoted };
                    self.node(Event::Scalar(text, style, anchor, None), depth)?
                }
                event => self.node(event, depth)?,
            };
            let event = self.next_event()?;
            let value = self.node(event, depth)?;
            match key.value {
                Value::Plain(name) if &*name == "<<" => merged.push(value),
                Value::Plain(name) | Value::Quoted(name) => {
                    if !seen.insert(Rc::clone(&name)) {
                        return Err(Fault::duplicate_key(key.place, &name));
                    }
                    self.keep.push(&mut entries, (name, value));
                }
                _ if self.keep == Keep::Nothing => {}
                _ => return Err(Fault::new(key.place, "only text can be read as a key")),
            }
        }
        for source in merged.iter().flat_map(one_or_many) {
            let Value::Map(inherited) = &source.value else {
                return Err(Fault::new(source.place, "<< needs a mapping or a list of mappings"));
            };
            entries.extend(inherited.iter().filter(|(key, _)| seen.insert(key.clone())).cloned());
        }
        Ok(Value::Map(entries.into()))
    }
}

fn one_or_many(node: &Node) -> &[Node] {
    match &node.value {
        Value::List(items) => items,
        _ => std::slice::from_ref(node),
    }
}

fn scalar(text: &str, style: TScalarStyle, tag: Option<Tag>) -> Value {
    if style != TScalarStyle::Plain || tag.is_some_and(|tag| tag.suffix == "str") {
        Value::Quoted(text.into())
    } else if matches!(text, "" | "~" | "null" | "Null" | "NULL") {
        Value::Null
    } else {
        Value::Plain(text.into())
    }
}

#[cfg(test)]
mod tests {
    use crate::ConfigType::Yaml;
    use crate::format::{changes, check};

    #[test]
    fn a_tab_may_follow_a_key_and_stays_inside_text() {
        let text = "a:\tone\nb: |\n  :\t名字很长很长很长很长很长很长很长很长 x:\ty\nc:\t\t-1\nd: {é:\t2, f:\t'x:\ty'}\n";
        let block = ":\t名字很长很长很长很长很长很长很长很长 x:\ty\n";
        for line_end in ["\n", "\r\n", "\r"] {
            let keys = changes(Yaml, None, Some(&text.replace('\n', line_end))).unwrap();
            let values: Vec<_> = keys.into_iter().filter_map(|key| key.new).collect();
            assert_eq!(values, ["one", block, "-1", "x:\ty", "2"]);
        }
        for (text, place) in [("a:\t1\na:\t2", (2, 1)), ("{a:\t1, b:\t@}", (1, 11))] {
            let error = check(Yaml, text).unwrap_err();
            assert_eq!((error.line, error.column), place, "{error}");
        }
        assert!(check(Yaml, &format!("{}a:\t1", "- ".repeat(1 << 20))).is_err());
    }
}
