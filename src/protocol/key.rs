use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Invalid, check_length, limits};

/// The group that clients use when none is named.
pub const DEFAULT_GROUP: &str = "DEFAULT_GROUP";

/// Sorts below every character of a name, so keys sort by namespace, group and data id.
const SEPARATOR: char = '\u{1}';

/// The full name of a config: namespace, group and data id. Case matters; cloning is cheap.
///
/// ```
/// let key = tinacos::Key::new("public", "SHOP", "db.yml")?;
/// assert_eq!((key.namespace(), key.group(), key.data_id()), ("", "SHOP", "db.yml"));
/// # Ok::<(), tinacos::protocol::Invalid>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "Parts<String>")]
pub struct Key(Arc<str>);

impl Key {
    /// Checks the three names. They may hold letters, digits and `_ - . :`.
    pub fn new(namespace: &str, group: &str, data_id: &str) -> Result<Self, Invalid> {
        let (namespace, data_id) = (normalize_namespace(namespace), data_id.trim());
        if !namespace.is_empty() {
            check_name("tenant", namespace, limits::NAME)?;
        }
        check_name("dataId", data_id, limits::DATA_ID)?;
        check_name("group", group, limits::NAME)?;
        Ok(Self::unchecked(namespace, group, data_id))
    }

    /// A key in the default namespace and the default group.
    pub fn named(data_id: &str) -> Result<Self, Invalid> {
        Self::new("", DEFAULT_GROUP, data_id)
    }

    /// For names that were checked before, or that are only looked up.
    pub(crate) fn unchecked(namespace: &str, group: &str, data_id: &str) -> Self {
        let mut joined = String::with_capacity(namespace.len() + group.len() + data_id.len() + 2);
        join(&mut joined, namespace, group, data_id);
        Self::from_joined(&joined)
    }

    pub(super) fn from_joined(joined: &str) -> Self {
        Self(joined.into())
    }

    /// The three names in one, as a poll holds them.
    pub(crate) fn joined(&self) -> &str {
        &self.0
    }

    /// False for a name in a poll that no config can have.
    #[cfg(feature = "server")]
    pub(crate) fn is_valid(&self) -> bool {
        let (namespace, group, data_id) = self.parts();
        Self::new(namespace, group, data_id).is_ok_and(|checked| checked == *self)
    }

    /// The namespace's id, empty for the default one.
    pub fn namespace(&self) -> &str {
        self.parts().0
    }

    /// The group.
    pub fn group(&self) -> &str {
        self.parts().1
    }

    /// The data id.
    pub fn data_id(&self) -> &str {
        self.parts().2
    }

    /// Namespace, group and data id.
    pub(crate) fn parts(&self) -> (&str, &str, &str) {
        split(&self.0)
    }
}

/// Appends the three names as a key holds them.
pub(super) fn join(text: &mut String, namespace: &str, group: &str, data_id: &str) {
    text.push_str(namespace);
    text.push(SEPARATOR);
    text.push_str(group);
    text.push(SEPARATOR);
    text.push_str(data_id);
}

pub(super) fn split(joined: &str) -> (&str, &str, &str) {
    let (namespace, rest) = joined.split_once(SEPARATOR).unwrap_or_default();
    let (group, data_id) = rest.split_once(SEPARATOR).unwrap_or_default();
    (namespace, group, data_id)
}

/// The default namespace is spelled `""`, `public` or `null` on the wire; this gives `""` for all.
pub fn normalize_namespace(namespace: &str) -> &str {
    let namespace = namespace.trim();
    let is_default = ["public", "null"].iter().any(|name| namespace.eq_ignore_ascii_case(name));
    if is_default { "" } else { namespace }
}

pub(crate) fn check_name(field: &str, name: &str, limit: usize) -> Result<(), Invalid> {
    check_length(field, name, limit)?;
    let allowed = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.' | ':');
    if name.is_empty() || !name.chars().all(allowed) {
        return Err(Invalid::value(field, name, "use one or more letters, digits or _ - . :"));
    }
    Ok(())
}

/// `GROUP/dataId`, after `namespace/` unless that is the default one.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            ("", group, data_id) => write!(f, "{group}/{data_id}"),
            (namespace, group, data_id) => write!(f, "{namespace}/{group}/{data_id}"),
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Key").field(&self.to_string()).finish()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Parts<T> {
    data_id: T,
    group: T,
    #[serde(default)]
    tenant: T,
}

impl Serialize for Key {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (tenant, group, data_id) = self.parts();
        Parts { data_id, group, tenant }.serialize(serializer)
    }
}

impl TryFrom<Parts<String>> for Key {
    type Error = Invalid;

    fn try_from(parts: Parts<String>) -> Result<Self, Invalid> {
        Self::new(&parts.tenant, &parts.group, &parts.data_id)
    }
}
