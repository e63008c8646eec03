//! JSON, through serde_json.

use std::cell::Cell;
use std::collections::HashSet;
use std::rc::Rc;
use std::{fmt, io};

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::tree::DEPTH_LIMIT;
use super::{Fault, Keep, Node, Place, Value};

pub(super) fn read(text: &str, keep: Keep) -> Result<Node, Fault> {
    let input = Input { text, keep, consumed: Cell::new(0), fault: Cell::new(None) };
    let mut parser = serde_json::Deserializer::from_reader(&input);
    let root = Element { input: &input, depth: 0, start: 0 }.deserialize(&mut parser);
    root.and_then(|root| parser.end().map(|()| root))
        .map_err(|error| input.fault.take().unwrap_or_else(|| syntax_fault(text, &error)))
}

fn syntax_fault(text: &str, error: &serde_json::Error) -> Fault {
    let earlier_lines = text.split_inclusive('\n').take(error.line().saturating_sub(1));
    let offset = earlier_lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    Fault::new(Place::Byte(if error.is_eof() { text.len() } else { offset }), cause)
}

/// serde_json does not say where a value is, but it takes a reader's bytes one at a time.
struct Input<'a> {
    text: &'a str,
    keep: Keep,
    consumed: Cell<usize>,
    fault: Cell<Option<Fault>>,
}

impl io::Read for &Input<'_> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let at = self.consumed.get();
        let (Some(slot), Some(&byte)) = (buffer.first_mut(), self.text.as_bytes().get(at)) else {
            return Ok(0);
        };
        *slot = byte;
        self.consumed.set(at + 1);
        Ok(1)
    }
}

impl Input<'_> {
    fn refuse<E: de::Error>(&self, fault: Fault) -> E {
        self.fault.set(Some(fault));
        E::custom("refused")
    }
}

/// Reads one key or value.
#[derive(Clone, Copy)]
struct Element<'a> {
    input: &'a Input<'a>,
    depth: usize,
    start: usize,
}

impl Element<'_> {
    /// A number or a boolean as it was written, so that `1.10` and long integers stay exact.
    fn literal<E>(self) -> Result<Value, E> {
        if self.input.keep == Keep::Nothing {
            return Ok(Value::Null);
        }
        let rest = self.input.text.get(self.start..).unwrap_or_default();
        let ends = |c: char| !c.is_ascii_alphanumeric() && !matches!(c, '+' | '-' | '.');
        Ok(Value::Plain(rest.split(ends).next().unwrap_or_default().into()))
    }

    fn child<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == DEPTH_LIMIT {
            return Err(self.input.refuse(Fault::too_deep(Place::Byte(self.start))));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Element<'_> {
    type Value = Node;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<Node, D::Error> {
        // The last byte taken is either the element's first or the colon before it.
        let last = self.input.consumed.get().saturating_sub(1);
        let ahead = self.input.text.as_bytes()[last..].iter();
        let start = last + ahead.take_while(|byte| b": \t\r\n".contains(byte)).count();
        let value = parser.deserialize_any(Self { start, ..self })?;
        Ok(Node { place: Place::Byte(start), value })
    }
}

impl<'de> Visitor<'de> for Element<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Value, E> {
        self.literal()
    }

    fn visit_i64<E>(self, _: i64) -> Result<Value, E> {
        self.literal()
    }

    fn visit_u64<E>(self, _: u64) -> Result<Value, E> {
        self.literal()
    }

    fn visit_f64<E>(self, _: f64) -> Result<Value, E> {
        self.literal()
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Quoted(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let (child, mut items) = (self.child()?, Vec::new());
        while let Some(item) = list.next_element_seed(child)? {
            self.input.keep.push(&mut items, item);
        }
        Ok(Value::List(items.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let (child, mut entries, mut seen) = (self.child()?, Vec::new(), HashSet::new());
        while let Some(Node { place, value: Value::Quoted(key) }) = map.next_key_seed(child)? {
            if !seen.insert(Rc::clone(&key)) {
                return Err(self.input.refuse(Fault::duplicate_key(place, &key)));
            }
            self.input.keep.push(&mut entries, (key, map.next_value_seed(child)?));
        }
        Ok(Value::Map(entries.into()))
    }
}
