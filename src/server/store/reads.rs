//! The queries that need no write lock.

use std::collections::HashSet;
use std::sync::Arc;

use super::rows::{self, Change, Head, at_slot, version_columns};
use super::sql::Connection;
use super::sql::Value::{Int, Text};
use super::{Store, damaged};
use crate::protocol::admin::Version;
use crate::protocol::{Key, Md5, Variant};
use crate::server::error::Result;
use crate::server::glob;

impl Store {
    /// Visits everything, and returns its revision.
    pub fn load(&self, visit: &mut dyn FnMut(Change)) -> Result<u64> {
        self.read(|connection| self.snapshot(connection, 0, visit))
    }

    /// Visits all that changed after `known`, as of one moment, and returns that moment's revision.
    pub(super) fn snapshot(
        &self,
        connection: &mut dyn Connection,
        known: u64,
        visit: &mut dyn FnMut(Change),
    ) -> Result<u64> {
        connection.execute(self.driver.dialect().begin_read, &[])?;
        let revision = latest(connection)?;
        changes_since(connection, known, visit)?;
        connection.execute("COMMIT", &[])?;
        Ok(revision)
    }

    /// `None` if the version has left the history.
    pub fn content(&self, revision: u64, md5: Md5) -> Result<Option<Arc<str>>> {
        let sql = "SELECT content FROM versions WHERE revision = ?";
        self.read(|db| {
            db.one(sql, &[Int(revision)], |row| self.checksums.checked(row.text(0)?, md5, revision))
        })
    }

    /// The newest version with its content, unless that is a deletion.
    pub fn current(&self, key: &Key, variant: &Variant) -> Result<Option<Version>> {
        let sql = concat!(
            "SELECT ",
            version_columns!(),
            ", v.content FROM configs c JOIN versions v ON v.revision = c.revision",
            at_slot!()
        );
        let variant = rows::variant_name(variant);
        let values = rows::slot_values(key, &variant);
        let version = self.read(|db| db.one(sql, &values, rows::read_whole_version))?;
        Ok(version.filter(|version| version.md5.is_some()))
    }

    /// One version with its content, if it belongs to this variant of this key.
    pub fn version(&self, key: &Key, variant: &Variant, revision: u64) -> Result<Option<Version>> {
        let sql = concat!(
            "SELECT ",
            version_columns!(),
            ", v.content FROM configs c JOIN versions v ON v.config_id = c.id",
            at_slot!(),
            " AND v.revision = ?"
        );
        let variant = rows::variant_name(variant);
        let values = [&rows::slot_values(key, &variant)[..], &[Int(revision)]].concat();
        self.read(|db| db.one(sql, &values, rows::read_whole_version))
    }

    /// Newest first, without content.
    pub fn history(&self, key: &Key, variant: &Variant) -> Result<Vec<Version>> {
        let sql = concat!(
            "SELECT ",
            version_columns!(),
            " FROM configs c JOIN versions v ON v.config_id = c.id",
            at_slot!(),
            " ORDER BY v.revision DESC"
        );
        let variant = rows::variant_name(variant);
        self.read(|db| db.all(sql, &rows::slot_values(key, &variant), rows::read_version))
    }

    /// The ids of the configs in whose base content `pattern` occurs.
    pub fn containing(&self, namespace: Option<&str>, pattern: &str) -> Result<HashSet<u64>> {
        // The database sifts by the longest literal, so that little content has to leave it.
        let sql = "SELECT c.id, v.content FROM configs c JOIN versions v ON v.revision = c.revision
                   WHERE (? = 0 OR namespace = ?) AND variant = '' AND INSTR(v.content, ?) > 0";
        let longest = pattern.split('*').max_by_key(|literal| literal.len()).unwrap_or_default();
        let values =
            [Int(namespace.is_some().into()), Text(namespace.unwrap_or("")), Text(longest)];
        let mut ids = HashSet::new();
        self.read(|db| {
            db.query(sql, &values, &mut |row| {
                if glob::occurs_in(pattern, row.text(1)?) {
                    ids.insert(row.int(0)?);
                }
                Ok(())
            })
        })?;
        Ok(ids)
    }

    pub fn size(&self) -> Result<u64> {
        let size = self.read(|db| db.one(self.driver.dialect().size, &[], |row| row.int(0)))?;
        Ok(size.unwrap_or(0))
    }
}

pub(super) fn latest(connection: &mut dyn Connection) -> Result<u64> {
    revision(connection, "SELECT revision FROM meta")
}

pub(super) fn revision(connection: &mut dyn Connection, sql: &str) -> Result<u64> {
    connection.one(sql, &[], |row| row.int(0))?.ok_or_else(|| damaged("it names no revision"))
}

pub(super) fn changes_since(
    connection: &mut dyn Connection,
    known: u64,
    visit: &mut dyn FnMut(Change),
) -> Result<()> {
    let sql =
        "SELECT namespace, group_name, data_id, variant, id, revision, md5, size, time, details
               FROM configs WHERE revision > ?";
    connection.query(sql, &[Int(known)], &mut |row| {
        let mut head = Head::new(row.int(4)?, row.int(5)?, None, row.int(8)?);
        head.md5 = rows::read_md5(row.text(6)?)?;
        head.size = row.int(7)?.try_into().map_err(damaged)?;
        visit(Change::Config {
            key: rows::read_key(row)?,
            variant: rows::read_variant(row.text(3)?)?,
            head: head.with(rows::read_details(row.text(9)?)?),
            content: None,
        });
        Ok(())
    })?;
    let sql = "SELECT kind, name, value FROM records WHERE revision > ?";
    connection.query(sql, &[Int(known)], &mut |row| {
        let (kind, name, value) = (row.text(0)?.into(), row.text(1)?.into(), row.text(2)?.into());
        visit(Change::Record { kind, name, value });
        Ok(())
    })
}
