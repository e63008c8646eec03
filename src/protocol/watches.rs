//! The keys of a poll, as the server holds them.

use super::{Key, Md5, key, normalize_namespace};

/// A poll has thousands of keys, so their names share one allocation.
#[derive(Debug, Default)]
pub struct Watches {
    text: String,
    records: Vec<Record>,
}

/// The name is at `start..middle` of the text, and the spelling at `middle..end`.
///
/// The limits on a poll's keys and on their lengths keep these far below `u32::MAX`.
#[derive(Debug)]
struct Record {
    start: u32,
    middle: u32,
    end: u32,
    md5: Option<Md5>,
}

/// One key of a poll.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Watch<'a> {
    /// See [`Key::joined`].
    pub(crate) name: &'a str,
    /// What the client has; `None` if it has nothing.
    pub md5: Option<Md5>,
    /// The client's own spelling of the namespace, or nothing where that is the key's. SDKs only
    /// recognise a key in the answer if it is spelled as they sent it.
    pub(crate) spelling: &'a str,
}

impl Watch<'_> {
    /// A copy of the key. It is not checked: a poll for an impossible name waits like any other.
    pub fn key(&self) -> Key {
        Key::from_joined(self.name)
    }

    /// Whether it watches `key`.
    pub fn is_of(&self, key: &Key) -> bool {
        self.name == key.joined()
    }
}

impl Watches {
    /// With room for this many keys, and bytes of names.
    pub(super) fn with_capacity(keys: usize, bytes: usize) -> Self {
        Self { text: String::with_capacity(bytes), records: Vec::with_capacity(keys) }
    }

    pub(super) fn add(&mut self, spelled: &str, group: &str, data_id: &str, md5: Option<Md5>) {
        let namespace = if spelled.is_empty() { "" } else { normalize_namespace(spelled) };
        // Normalising only ever shortens a name.
        let spelling = if spelled.len() == namespace.len() { "" } else { spelled };
        self.push(|text| key::join(text, namespace, group, data_id), spelling, md5);
    }

    fn push(&mut self, write_name: impl FnOnce(&mut String), spelling: &str, md5: Option<Md5>) {
        let start = self.text.len() as u32;
        write_name(&mut self.text);
        let middle = self.text.len() as u32;
        if !spelling.is_empty() {
            self.text.push_str(spelling);
        }
        self.records.push(Record { start, middle, end: self.text.len() as u32, md5 });
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.text.shrink_to_fit();
    }

    /// How many keys there are.
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// The key at `place`, which must be below [`Self::len`].
    #[inline]
    pub(crate) fn at(&self, place: usize) -> Watch<'_> {
        let Record { start, middle, end, md5 } = self.records[place];
        let (name, spelling) =
            self.text[start as usize..end as usize].split_at((middle - start) as usize);
        Watch { name, md5, spelling }
    }

    /// In the order in which they were sent.
    pub fn iter(&self) -> impl Iterator<Item = Watch<'_>> {
        (0..self.len()).map(|place| self.at(place))
    }

    /// A copy of each key.
    pub fn keys(&self) -> Vec<Key> {
        self.iter().map(|watch| watch.key()).collect()
    }

    /// A copy of those at `places`.
    #[cfg(feature = "server")]
    pub(crate) fn only(&self, places: impl IntoIterator<Item = usize>) -> Self {
        let mut chosen = Self::default();
        for Watch { name, md5, spelling } in places.into_iter().map(|place| self.at(place)) {
            chosen.push(|text| text.push_str(name), spelling, md5);
        }
        chosen
    }
}
