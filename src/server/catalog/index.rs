//! Every key's variants, without their content, and the choice between them.

use std::borrow::Borrow;
use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;

use foldhash::HashMap;

use crate::protocol::listen::Watch;
use crate::protocol::{ConfigType, Key, Variant};
use crate::server::store::Head;

/// Who asks, as far as that decides what is served.
#[derive(Clone, Default)]
pub(crate) struct Audience {
    /// `None` for the program that embeds the server.
    pub address: Option<IpAddr>,
    pub tag: Option<String>,
    /// Whether a missing tag means "nothing" rather than the base.
    pub insists_on_tag: bool,
    /// Whether a poll also reports the keys that cannot be served now. Our client asks for that
    /// when it would take silence as a confirmation, and it does not spin on them.
    pub hears_doubts: bool,
}

/// A key that has, or once had, content.
#[derive(Default)]
pub(crate) struct Entry {
    /// It stays after a deletion, without an md5.
    pub base: Option<Head>,
    /// The beta and the tags that are in force.
    pub others: Vec<(Variant, Head)>,
}

impl Entry {
    /// The one choice that both gets and polls follow.
    #[inline]
    pub fn choose(&self, audience: &Audience) -> Option<(&Variant, &Head)> {
        let beta = self.others.iter().find(|(variant, head)| {
            *variant == Variant::Beta
                && audience.address.is_some_and(|ip| head.beta_ips().contains(&ip))
        });
        let tagged = || {
            let tag = audience.tag.as_ref()?;
            self.others
                .iter()
                .find(|(variant, _)| matches!(variant, Variant::Tag(name) if name == tag))
        };
        match beta.or_else(tagged) {
            Some((variant, head)) => Some((variant, head)),
            None if audience.insists_on_tag => None,
            None => self.live().map(|head| (&Variant::Base, head)),
        }
    }

    /// The base, unless it is deleted.
    pub fn live(&self) -> Option<&Head> {
        self.base.as_ref().filter(|head| head.md5.is_some())
    }

    /// The newest version of each variant.
    pub fn heads(&self) -> impl Iterator<Item = &Head> {
        self.others.iter().map(|(_, head)| head).chain(&self.base)
    }

    /// Whether any variant has content.
    pub fn exists(&self) -> bool {
        self.live().is_some() || !self.others.is_empty()
    }

    /// A variant without a type of its own has the base's.
    pub fn config_type(&self, head: &Head) -> ConfigType {
        head.config_type.or_else(|| self.live()?.config_type).unwrap_or_default()
    }
}

/// A key that a poll's names can find, without being made into keys themselves.
#[derive(PartialEq, Eq, Hash)]
struct Name(Key);

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        self.0.joined()
    }
}

#[derive(Default)]
pub(crate) struct Index {
    entries: HashMap<Name, Entry>,
    /// The same keys, for listing.
    pub(super) order: BTreeSet<Key>,
    /// Keys with base content.
    pub configs: u64,
}

impl Index {
    pub fn get(&self, key: &Key) -> Option<&Entry> {
        self.entries.get(key.joined())
    }

    /// As [`Self::get`], without making a key.
    pub(super) fn watched(&self, watch: Watch) -> Option<&Entry> {
        self.entries.get(watch.name)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The revisions that stand for the same content in both.
    pub(super) fn revisions_also_in(&self, other: &Self) -> HashSet<u64> {
        let versions = |index: &Self| -> HashSet<_> {
            let heads = index.entries.values().flat_map(Entry::heads);
            heads.map(|head| (head.revision, head.md5)).collect()
        };
        versions(self).intersection(&versions(other)).map(|(revision, _)| *revision).collect()
    }

    /// Returns the head that it replaces.
    pub(super) fn set(&mut self, key: Key, variant: Variant, head: Head) -> Option<Head> {
        let entry = self.entries.entry(Name(key)).or_insert_with_key(|Name(key)| {
            self.order.insert(key.clone());
            Entry::default()
        });
        if variant == Variant::Base {
            self.configs += u64::from(head.md5.is_some());
            self.configs -= u64::from(entry.live().is_some());
            return entry.base.replace(head);
        }
        let place = entry.others.iter().position(|(other, _)| *other == variant);
        let replaced = place.map(|place| entry.others.swap_remove(place).1);
        if head.md5.is_some() {
            entry.others.push((variant, head));
        }
        replaced
    }

    pub(super) fn forget(&mut self, key: &Key) -> Option<Head> {
        self.order.remove(key);
        let entry = self.entries.remove(key.joined())?;
        self.configs -= u64::from(entry.live().is_some());
        entry.base
    }
}
