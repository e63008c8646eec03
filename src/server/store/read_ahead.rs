//! Reading for a whole transaction at once.
//!
//! A cluster's writers take turns, so each round trip to the database is time that all of them lose.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use super::rows::{self, Slot, slot_columns};
use super::sql::{Row, Value::Int};
use super::{Transaction, damaged};
use crate::protocol::{Key, Variant};
use crate::server::error::Result;

/// Keys in one query.
const STEP: usize = 128;
/// A history that loses a second version in one transaction is likely to lose more.
const OLDEST_AT_ONCE: u64 = 64;

#[derive(Default)]
pub(super) struct ReadAhead {
    /// Keys' bases, as this transaction has left them so far.
    bases: HashMap<Key, Option<Slot>>,
    /// The revisions and sizes of the oldest versions, by the config's id.
    oldest: HashMap<u64, VecDeque<(u64, u64)>>,
}

impl ReadAhead {
    /// `None` if it has not been read.
    pub fn slot(&mut self, key: &Key, variant: &Variant) -> Option<&mut Option<Slot>> {
        self.bases.get_mut(key).filter(|_| *variant == Variant::Base)
    }
}

impl Transaction<'_> {
    /// Says that the bases of these keys are about to be written. It changes only the speed.
    pub fn read_ahead<'k>(&mut self, keys: impl IntoIterator<Item = &'k Key>) -> Result<()> {
        let Some(ahead) = &mut self.ahead else { return Ok(()) };
        let mut unread = Vec::new();
        for key in keys {
            if let Entry::Vacant(place) = ahead.bases.entry(key.clone()) {
                place.insert(None);
                unread.push(key);
            }
        }
        for keys in unread.chunks(STEP) {
            // Padded to a few lengths, so that the statements stay prepared.
            let count = keys.len().next_power_of_two();
            let padded = keys.iter().cycle().take(count);
            let values: Vec<_> = padded.flat_map(|key| rows::slot_values(key, "")).collect();
            let sql = concat!(
                "SELECT ",
                slot_columns!(),
                ", namespace, group_name, data_id, v.revision, v.size FROM configs c LEFT JOIN versions v
                 ON v.revision = (SELECT revision FROM versions WHERE config_id = c.id
                                  ORDER BY config_id, revision LIMIT 1)
                 WHERE (namespace, group_name, data_id, variant) IN "
            );
            let sql = format!("{sql}({})", vec!["(?, ?, ?, ?)"; count].join(", "));
            self.connection.query(&sql, &values, &mut |row| {
                let slot = rows::read_slot(row)?;
                let key = Key::unchecked(row.text(6)?, row.text(7)?, row.text(8)?);
                ahead.oldest.insert(slot.id, [(row.int(9)?, row.int(10)?)].into());
                ahead.bases.insert(key, Some(slot));
                Ok(())
            })?;
        }
        Ok(())
    }

    /// The revision and size of a config's oldest version, which the caller must delete.
    pub(super) fn take_oldest(&mut self, id: u64) -> Result<(u64, u64)> {
        let mut unread = VecDeque::new();
        let (oldest, limit) = match &mut self.ahead {
            Some(ahead) => (ahead.oldest.entry(id).or_default(), OLDEST_AT_ONCE),
            None => (&mut unread, 1),
        };
        if oldest.is_empty() {
            // SQLite prepares a statement again each time that its limit is bound.
            let sql = "SELECT revision, size FROM versions WHERE config_id = ? ORDER BY revision";
            let read = |row: &dyn Row| Ok((row.int(0)?, row.int(1)?));
            *oldest =
                self.connection.all(&format!("{sql} LIMIT {limit}"), &[Int(id)], read)?.into();
        }
        oldest.pop_front().ok_or_else(|| damaged("a history is missing"))
    }
}
