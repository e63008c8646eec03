//! The tables, and the version of their format.

use super::sql::{Connection, Dialect, Value::Int};
use crate::server::error::{Error, Result};

const FORMAT: u64 = 1;

/// - `versions` has a row for each change, with the content as that change left it.
/// - `configs` has a row for each variant of each key, which describes its newest version. The row
///   outlives a deletion, with an empty md5. Its `id` is the revision that first created it.
/// - `records` holds users, roles, namespaces and secrets as JSON; a deleted one is empty.
/// - `meta` has one row. It is written last, so a store that has it is complete.
///
/// As deletions leave a row with their revision, `revision > ?` finds all that changed since.
const TABLES: [&str; 4] = [
    "CREATE TABLE IF NOT EXISTS versions (
        revision {int} PRIMARY KEY, config_id {int}, operation {name},
        md5 {name}, size {int}, time {int}, details {text},
        author {name}, source {name}, content {text}{by_config}){plain}",
    "CREATE TABLE IF NOT EXISTS configs (
        namespace {name}, group_name {name}, data_id {name}, variant {name},
        id {int}, revision {int}, md5 {name}, size {int}, time {int}, details {text},
        kept_versions {int}, kept_bytes {int},
        PRIMARY KEY (namespace, group_name, data_id, variant){by_revision}){clustered}",
    "CREATE TABLE IF NOT EXISTS records (
        kind {name}, name {name}, value {text}, revision {int},
        PRIMARY KEY (kind, name){by_revision}){clustered}",
    "CREATE TABLE IF NOT EXISTS meta (
        id {int} PRIMARY KEY, format {int}, identity {int}, revision {int}){plain}",
];

pub(super) fn create(connection: &mut dyn Connection, dialect: &Dialect) -> Result<()> {
    for table in TABLES.into_iter().chain([dialect.schema_extra]) {
        let words = dialect.schema_words.iter();
        let sql = words.fold(table.to_owned(), |sql, (word, meaning)| sql.replace(word, meaning));
        connection.execute(&sql, &[])?;
    }
    if connection.one("SELECT 1 FROM meta", &[], |_| Ok(()))?.is_some() {
        return Ok(());
    }
    let identity = fastrand::u64(..1 << 62);
    connection.execute("INSERT INTO meta VALUES (1, ?, ?, 0)", &[Int(FORMAT), Int(identity)])
}

/// Refuses a store of another format. Returns the number that tells this store from others.
pub(super) fn check(connection: &mut dyn Connection) -> Result<u64> {
    let mut meta = |sql| {
        let value = connection.one(sql, &[], |row| row.int(0))?;
        value.ok_or_else(|| Error::Damaged("it names no format".into()))
    };
    match meta("SELECT format FROM meta")? {
        FORMAT => meta("SELECT identity FROM meta"),
        format => Err(Error::NewerFormat(format)),
    }
}
