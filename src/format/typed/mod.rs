//! A serde deserializer that converts text to whatever the target type asks for.

mod mismatch;
mod view;

use std::any::type_name;
use std::cell::RefCell;

use serde::de::value::MapAccessDeserializer;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error, IntoDeserializer, MapAccess, SeqAccess,
    Unexpected, Visitor,
};

use self::mismatch::Mismatch;
use self::view::{MapOf, Own, Rules, View, head};
use super::{Fault, Node, Value};

pub(super) fn deserialize<T: DeserializeOwned>(
    root: &Node,
    split_map_keys: bool,
) -> Result<T, Fault> {
    let rules = &Rules { split_map_keys, flat_maps: RefCell::default() };
    // serde wants a map's key before it shows the type of the value. So a map of single values
    // is only recognised by failing once, at a cost of an attempt or two for each map type.
    loop {
        let known = rules.flat_maps.borrow().clone();
        let (own, place) = (Own::Value(&root.value), root.place);
        let view = View { rules, own, below: Vec::new(), split_by: None, place, depth: 0 };
        let result = T::deserialize(view);
        if *rules.flat_maps.borrow() == known {
            return result.map_err(|error| error.within("", place, root.value.text()).into());
        }
    }
}

fn expected<'de>(visitor: &impl Visitor<'de>) -> Mismatch {
    Mismatch::invalid_type(Unexpected::Unit, visitor)
}

impl<'a> View<'a> {
    /// Tells the map above, if any, that it has split its keys too early.
    fn belongs_to(&self, map_of: MapOf) {
        if let Some(map) = self.split_by.filter(|_| !self.below.is_empty()) {
            let mut flat_maps = self.rules.flat_maps.borrow_mut();
            let known = flat_maps.entry(map).or_insert(map_of);
            *known = map_of.max(*known);
        }
    }

    /// The text, for a target that wants a single value.
    fn single(&self) -> Option<&'a str> {
        self.belongs_to(MapOf::SingleValues);
        self.text().or(matches!(self.own, Own::Value(Value::Null)).then_some(""))
    }

    fn visit_entries<'de, V: Visitor<'de>>(
        self,
        name_in: impl Fn(&'a str) -> &'a str,
        split_by: Option<&'static str>,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        if !self.has_keys() && !self.is_null() {
            return Err(expected(&visitor));
        }
        visitor.visit_map(Entries::new(self.entries(name_in)?, split_by))
    }

    fn read<'de, S: DeserializeSeed<'de>>(self, key: &str, seed: S) -> Result<S::Value, Mismatch> {
        let (place, text) = (self.place, self.text());
        seed.deserialize(self).map_err(|error| error.within(key, place, text))
    }
}

macro_rules! convert {
    ($($method:ident: $parse:expr => $visit:ident,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
            match self.single().map(str::trim).and_then($parse) {
                Some(value) => visitor.$visit(value),
                None => Err(expected(&visitor)),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for View<'_> {
    type Error = Mismatch;

    convert! {
        deserialize_bool: boolean => visit_bool,
        deserialize_i8: integer => visit_i8,
        deserialize_i16: integer => visit_i16,
        deserialize_i32: integer => visit_i32,
        deserialize_i64: integer => visit_i64,
        deserialize_i128: integer => visit_i128,
        deserialize_u8: integer => visit_u8,
        deserialize_u16: integer => visit_u16,
        deserialize_u32: integer => visit_u32,
        deserialize_u64: integer => visit_u64,
        deserialize_u128: |text| text.parse().ok().or_else(|| integer(text)) => visit_u128,
        deserialize_f32: float => visit_f64,
        deserialize_f64: float => visit_f64,
    }

    /// The target does not say what it wants, so only unmistakable spellings convert.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if !self.below.is_empty() && self.text().is_some() {
            self.belongs_to(MapOf::SingleValues);
            return Err(Mismatch::new("has both a value and keys below it"));
        }
        match (self.own, self.text()) {
            (Own::Value(Value::Quoted(_)), Some(text)) => visitor.visit_str(text),
            (_, Some("true" | "True" | "TRUE")) => visitor.visit_bool(true),
            (_, Some("false" | "False" | "FALSE")) => visitor.visit_bool(false),
            (_, Some(text)) => match text.parse::<serde_json::Number>() {
                Ok(number) => match (number.as_u64(), number.as_i64(), float(text)) {
                    (Some(number), ..) => visitor.visit_u64(number),
                    (_, Some(number), _) => visitor.visit_i64(number),
                    (.., Some(number)) => visitor.visit_f64(number),
                    _ => visitor.visit_str(text),
                },
                Err(_) => visitor.visit_str(text),
            },
            (Own::Value(Value::List(_)), _) => self.deserialize_seq(visitor),
            _ if self.is_null() => visitor.visit_unit(),
            _ if self.is_indexed() => self.deserialize_seq(visitor),
            _ => self.deserialize_map(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.single() {
            Some(text) => visitor.visit_str(text),
            None => Err(expected(&visitor)),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.deserialize_str(visitor)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let Some(items) = self.items()? else {
            self.belongs_to(MapOf::Lists);
            return Err(expected(&visitor));
        };
        let mut items = Items(items.into_iter().enumerate());
        let value = visitor.visit_seq(&mut items)?;
        match items.0.next() {
            Some((wanted, _)) => Err(Mismatch::new(format!("expected only {wanted} items"))),
            None => Ok(value),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if !self.rules.split_map_keys {
            return self.visit_entries(|key| key, None, visitor);
        }
        let map = type_name::<V>();
        let map_of = self.rules.flat_maps.borrow().get(map).copied().unwrap_or(MapOf::Mappings);
        self.visit_entries(|key| map_of.name_in(key), Some(map), visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.visit_entries(|key| field_in(key, fields), None, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        let entries = self.entries(|key| field_in(key, variants))?;
        if matches!(entries[..], [(name, _)] if variants.contains(&name)) {
            return visitor.visit_enum(MapAccessDeserializer::new(Entries::new(entries, None)));
        }
        visitor.visit_enum(self.single().unwrap_or_default().trim().into_deserializer())
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! { bytes byte_buf unit unit_struct }
}

/// The longest field that `key` starts with, since a renamed field may hold dots itself.
fn field_in<'a>(key: &'a str, fields: &[&str]) -> &'a str {
    let ends_step = |rest: &str| rest.is_empty() || rest.starts_with(['.', '[']);
    let fitting = fields.iter().filter(|field| key.strip_prefix(**field).is_some_and(ends_step));
    fitting.map(|field| field.len()).max().map_or_else(|| head(key), |end| &key[..end])
}

fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

fn integer<T: TryFrom<i128>>(text: &str) -> Option<T> {
    let (digits, radix) = match text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (digits, 16),
        Some(("0o", digits)) => (digits, 8),
        // Scripts and spreadsheets write 12 as 12.0.
        _ => (text.strip_suffix(".0").unwrap_or(text), 10),
    };
    i128::from_str_radix(digits, radix).ok()?.try_into().ok()
}

fn float(text: &str) -> Option<f64> {
    match text {
        ".inf" | "+.inf" => Some(f64::INFINITY),
        "-.inf" => Some(f64::NEG_INFINITY),
        ".nan" => Some(f64::NAN),
        _ => text.parse().ok(),
    }
}

struct Items<'a>(std::iter::Enumerate<std::vec::IntoIter<View<'a>>>);

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Mismatch;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mismatch> {
        self.0.next().map(|(index, item)| item.read(&format!("[{index}]"), seed)).transpose()
    }
}

struct Entries<'a> {
    rest: std::vec::IntoIter<(&'a str, View<'a>)>,
    current: Option<(&'a str, View<'a>)>,
    split_by: Option<&'static str>,
}

impl<'a> Entries<'a> {
    fn new(entries: Vec<(&'a str, View<'a>)>, split_by: Option<&'static str>) -> Self {
        Self { rest: entries.into_iter(), current: None, split_by }
    }
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Mismatch;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mismatch> {
        self.current = self.rest.next();
        let Some((key, value)) = &self.current else { return Ok(None) };
        value.child(Own::Word(key), value.place).read(key, seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mismatch> {
        let (key, value) = self.current.take().ok_or_else(|| Mismatch::new("expected a key"))?;
        View { split_by: self.split_by, ..value }.read(key, seed)
    }
}
