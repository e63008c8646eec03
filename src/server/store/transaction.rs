//! The statements that change the store. Each change takes the next revision.

use log::Level::Info;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::read_ahead::ReadAhead;
use super::rows::{self, Actor, Change, Content, Details, Head, Slot, at_slot, slot_columns};
use super::sql::Connection;
use super::sql::Value::{Int, Text};
use super::{damaged, now_millis};
use crate::protocol::admin::Operation;
use crate::protocol::{Key, Variant};
use crate::server::error::Result;

/// Bytes of content in one variant's history.
const HISTORY_BYTES: u64 = 32 << 20;

/// Something small that is stored as JSON under a name.
pub(crate) trait Record: Serialize + DeserializeOwned {
    const KIND: &'static str;
}

pub(crate) struct Transaction<'a> {
    pub(super) connection: &'a mut dyn Connection,
    pub(super) history: u64,
    pub(super) outcome: Outcome,
    /// `None` where reads cost no round trip.
    pub(super) ahead: Option<ReadAhead>,
}

/// What a transaction leaves for memory to follow.
#[derive(Default)]
pub(crate) struct Outcome {
    pub revision: u64,
    /// What other nodes wrote meanwhile comes first.
    pub changes: Vec<Change>,
    /// A log line for each change, to be written once it is durable.
    pub journal: Vec<String>,
}

impl Transaction<'_> {
    /// Moves with every write.
    pub fn revision(&self) -> u64 {
        self.outcome.revision
    }

    /// `None` if this variant never had content.
    pub fn slot(&mut self, key: &Key, variant: &Variant) -> Result<Option<Slot>> {
        if let Some(slot) = self.known_slot(key, variant) {
            return Ok(slot.clone());
        }
        let sql = concat!("SELECT ", slot_columns!(), " FROM configs c", at_slot!());
        let variant = rows::variant_name(variant);
        self.connection.one(sql, &rows::slot_values(key, &variant), rows::read_slot)
    }

    fn known_slot(&mut self, key: &Key, variant: &Variant) -> Option<&mut Option<Slot>> {
        self.ahead.as_mut()?.slot(key, variant)
    }

    /// The variants of `key` that have content.
    pub fn variants(&mut self, key: &Key) -> Result<Vec<Variant>> {
        let sql = "SELECT variant FROM configs
                   WHERE namespace = ? AND group_name = ? AND data_id = ? AND md5 <> ''";
        let values = &rows::slot_values(key, "")[..3];
        self.connection.all(sql, values, |row| rows::read_variant(row.text(0)?))
    }

    pub fn has_configs(&mut self, namespace: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM configs WHERE namespace = ? AND md5 <> '' LIMIT 1";
        Ok(self.connection.one(sql, &[Text(namespace)], |_| Ok(()))?.is_some())
    }

    /// Adds a version after `slot`, which must be current. No `content` means a deletion.
    pub fn write(
        &mut self,
        (key, variant, slot): (Key, Variant, Option<&Slot>),
        content: Option<Content>,
        details: Details,
        actor: &Actor,
    ) -> Result<()> {
        self.outcome.revision += 1;
        let revision = self.outcome.revision;
        let id = slot.map_or(revision, |slot| slot.id);
        let head = Head::new(id, revision, content.as_ref(), now_millis());
        let operation = rows::operation_name(match (slot.and_then(|slot| slot.md5), head.md5) {
            (_, None) => Operation::Delete,
            (None, _) => Operation::Create,
            _ => Operation::Update,
        });
        let md5 = head.md5.map(|md5| md5.to_string()).unwrap_or_default();
        let json = serde_json::to_string(&details).map_err(damaged)?;
        let described = [Text(&md5), Int(head.size.into()), Int(head.time), Text(&json)];
        let text = content.as_ref().map_or("", |content| &content.text);

        let version = [
            &[Int(revision), Int(id), Text(operation)][..],
            &described,
            &[Text(&actor.author), Text(&actor.source), Text(text)],
        ];
        let sql = "INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        self.connection.execute_later(sql, &version.concat())?;

        let (versions, bytes) = slot.map_or((0, 0), |slot| (slot.kept_versions, slot.kept_bytes));
        let (kept_versions, kept_bytes) =
            self.prune(id, versions + 1, bytes + u64::from(head.size))?;
        let variant_name = rows::variant_name(&variant);
        let config = [
            &rows::slot_values(&key, &variant_name)[..],
            &[Int(id), Int(revision)],
            &described,
            &[Int(kept_versions), Int(kept_bytes)],
        ];
        let sql = "REPLACE INTO configs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        self.connection.execute_later(sql, &config.concat())?;
        if let Some(known) = self.known_slot(&key, &variant) {
            let (md5, details) = (head.md5, details.clone());
            *known = Some(Slot { id, revision, md5, details, kept_versions, kept_bytes });
        }

        let gap = if variant == Variant::Base { "" } else { " " };
        self.note(format_args!("{operation} {key}{gap}{variant_name}"), actor);
        let (head, content) = (head.with(details), content.map(|content| content.text));
        self.outcome.changes.push(Change::Config { key, variant, head, content });
        Ok(())
    }

    /// Drops the oldest versions. Two always stay, so the last change can be undone.
    fn prune(&mut self, id: u64, mut versions: u64, mut bytes: u64) -> Result<(u64, u64)> {
        while versions > 2 && (versions > self.history || bytes > HISTORY_BYTES) {
            let (revision, size) = self.take_oldest(id)?;
            let sql = "DELETE FROM versions WHERE revision IN ((?))";
            self.connection.execute_later(sql, &[Int(revision)])?;
            (versions, bytes) = (versions - 1, bytes.saturating_sub(size));
        }
        Ok((versions, bytes))
    }

    /// Erases a key's base and its history. Other nodes would not learn of it, so only a mirror may.
    pub fn forget(&mut self, key: Key) -> Result<()> {
        let Some(slot) = self.slot(&key, &Variant::Base)? else { return Ok(()) };
        self.outcome.revision += 1;
        self.connection.execute("DELETE FROM versions WHERE config_id = ?", &[Int(slot.id)])?;
        let sql = concat!("DELETE FROM configs", at_slot!());
        self.connection.execute(sql, &rows::slot_values(&key, ""))?;
        self.note(format_args!("forget {key}"), &Actor::default());
        self.outcome.changes.push(Change::Forgotten(key));
        Ok(())
    }

    pub fn record<R: Record>(&mut self, name: &str) -> Result<Option<R>> {
        let sql = "SELECT value FROM records WHERE kind = ? AND name = ? AND value <> ''";
        self.connection.one(sql, &[Text(R::KIND), Text(name)], |row| read_record(row.text(0)?))
    }

    pub fn records<R: Record>(&mut self) -> Result<Vec<(String, R)>> {
        let sql = "SELECT name, value FROM records WHERE kind = ? AND value <> ''";
        self.connection
            .all(sql, &[Text(R::KIND)], |row| Ok((row.text(0)?.into(), read_record(row.text(1)?)?)))
    }

    /// No `record` means a deletion.
    pub fn set_record<R: Record>(
        &mut self,
        name: &str,
        record: Option<&R>,
        actor: &Actor,
    ) -> Result<()> {
        let value = record.map(serde_json::to_string).transpose().map_err(damaged)?;
        let value = value.unwrap_or_default();
        self.outcome.revision += 1;
        let values = [Text(R::KIND), Text(name), Text(&value), Int(self.outcome.revision)];
        self.connection.execute("REPLACE INTO records VALUES (?, ?, ?, ?)", &values)?;
        let verb = if record.is_some() { "set" } else { "delete" };
        self.note(format_args!("{verb} {} {name:?}", R::KIND), actor);
        self.outcome.changes.push(Change::Record {
            kind: R::KIND.into(),
            name: name.into(),
            value,
        });
        Ok(())
    }

    fn note(&mut self, what: std::fmt::Arguments, Actor { author, source }: &Actor) {
        if log::log_enabled!(Info) {
            let revision = self.outcome.revision;
            let who = if author.is_empty() { "anonymous".into() } else { format!("{author:?}") };
            let source = if source.is_empty() { "this process" } else { source };
            self.outcome
                .journal
                .push(format!("{what} by {who} from {source}, revision {revision}"));
        }
    }
}

pub(crate) fn read_record<R: Record>(json: &str) -> Result<R> {
    serde_json::from_str(json).map_err(|_| damaged(format_args!("a {} is unreadable", R::KIND)))
}
