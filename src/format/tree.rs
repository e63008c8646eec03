//! What every parser produces.

use std::rc::Rc;

use super::Place;

/// Levels of nesting. Everything that walks a tree recurses, so this bounds the stack.
pub(super) const DEPTH_LIMIT: usize = 100;

/// A check keeps nothing, since a tree is many times larger than its text.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keep {
    Nothing,
    Everything,
}

impl Keep {
    pub fn push<T>(self, items: &mut Vec<T>, item: T) {
        if self == Self::Everything {
            items.push(item);
        }
    }
}

/// Cloning shares the children, which is all that a YAML alias costs.
#[derive(Clone)]
pub(super) struct Node {
    pub place: Place,
    pub value: Value,
}

#[derive(Clone)]
pub(super) enum Value {
    Null,
    /// A number, a boolean or unquoted text, as it was written.
    Plain(Rc<str>),
    /// Text that its author marked as text.
    Quoted(Rc<str>),
    List(Rc<[Node]>),
    /// Each key occurs once.
    Map(Rc<[(Rc<str>, Node)]>),
}

impl Value {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Plain(text) | Self::Quoted(text) => Some(text),
            _ => None,
        }
    }
}
