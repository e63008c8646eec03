//! What only a cluster's database is asked.

use std::sync::Arc;
use std::time::Duration;

use super::sql::Connection;
use super::sql::Value::{Int, Text};
use super::{Head, Outcome, Store, Transaction, damaged, rows};
use crate::protocol::admin::Node;
use crate::server::error::{Error, Result};

/// Requests wait for a catch-up, so it must notice soon that the database is gone.
const FOLLOWER_PATIENCE: Duration = Duration::from_secs(2);

/// Each table to copy, with a letter for each column: `i` for a number and `t` for a text.
const TABLES: [(&str, &str); 3] =
    [("versions", "iittiitttt"), ("configs", "ttttiitiitii"), ("records", "ttti")];

/// A connection that only reads what other nodes have written.
pub(crate) struct Follower<'a> {
    store: &'a Store,
    connection: Option<Box<dyn Connection>>,
}

impl<'a> Follower<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, connection: None }
    }

    fn read<T>(&mut self, work: impl FnOnce(&mut dyn Connection) -> Result<T>) -> Result<T> {
        let connect = || self.store.driver.connect(FOLLOWER_PATIENCE);
        let mut connection = self.connection.take().map_or_else(connect, Ok)?;
        let value = work(&mut *connection)?;
        self.connection = Some(connection);
        Ok(value)
    }

    /// The last revision, and whether the link is new since the last call. If it is, a backup or a
    /// replica may have taken the database's place.
    pub fn latest(&mut self) -> Result<(u64, bool)> {
        let expected = self.store.identity;
        self.read(|db| {
            let sql = "SELECT identity, revision, @following IS NULL FROM meta";
            let meta = db.one(sql, &[], |row| Ok((row.int(0)?, row.int(1)?, row.int(2)? == 1)))?;
            let (identity, revision, is_new) = meta.ok_or_else(|| damaged("it has no revision"))?;
            if identity != expected {
                let cause = "the database now holds another store; restart this node to serve that";
                return Err(Error::Unavailable(cause.into()));
            }
            if is_new {
                db.execute("SET @following = 1", &[])?;
            }
            Ok((revision, is_new))
        })
    }

    pub fn changes_since(&mut self, known: u64) -> Result<Outcome> {
        let (store, mut changes) = (self.store, Vec::new());
        let revision =
            self.read(|db| store.snapshot(db, known, &mut |change| changes.push(change)))?;
        Ok(Outcome { revision, changes, ..Outcome::default() })
    }

    /// Whether the history has this very version.
    pub fn has(&mut self, head: &Head) -> Result<bool> {
        let sql = "SELECT 1 FROM versions WHERE revision = ? AND time = ? AND md5 = ?";
        let md5 = head.md5.map(|md5| md5.to_string()).unwrap_or_default();
        let values = [Int(head.revision), Int(head.time), Text(&md5)];
        Ok(self.read(|db| db.one(sql, &values, |_| Ok(())))?.is_some())
    }

    /// The content of those of `heads` that the history has, by revision.
    pub fn contents(&mut self, heads: &[Head]) -> Result<Vec<(u64, Arc<str>)>> {
        let list: Vec<_> = heads.iter().map(|head| head.revision.to_string()).collect();
        let list = list.join(",");
        let sql = format!("SELECT revision, content FROM versions WHERE revision IN ({list})");
        let found = self.read(|db| {
            db.all(&sql, &[], |row| {
                let revision = row.int(0)?;
                let md5 = heads.iter().find(|head| head.revision == revision).and_then(|h| h.md5);
                // Damage is reported to whoever asks for that config.
                let intact = |md5| rows::checked(row.text(1).ok()?, md5, revision).ok();
                Ok(md5.and_then(intact).map(|content| (revision, content)))
            })
        })?;
        Ok(found.into_iter().flatten().collect())
    }
}

impl Store {
    /// Says that `own` is alive, and lists all nodes. Only the database's clock is consulted.
    pub fn heartbeat(&self, own: &Node) -> Result<Vec<Node>> {
        self.read(|db| {
            let values = [Text(&own.address), Int(own.revision), Int(own.held_polls)];
            db.execute("REPLACE INTO nodes VALUES (?, UNIX_TIMESTAMP(), ?, ?)", &values)?;
            let sql = "SELECT address, seen + 5 > UNIX_TIMESTAMP(), revision, held_polls FROM nodes
                       WHERE seen + 3600 > UNIX_TIMESTAMP() ORDER BY address";
            db.all(sql, &[], |row| {
                let address = row.text(0)?.to_owned();
                let (up, is_self) = (row.int(1)? == 1, address == own.address);
                Ok(Node { address, up, is_self, revision: row.int(2)?, held_polls: row.int(3)? })
            })
        })
    }

    /// Also forgets the nodes that died too long ago to be listed.
    pub fn leave(&self, address: &str) -> Result<()> {
        let sql = "DELETE FROM nodes WHERE address = ? OR seen + 3600 < UNIX_TIMESTAMP()";
        self.read(|db| db.execute(sql, &[Text(address)]))
    }

    /// Copies everything into `target`, which must be unused, as one transaction.
    pub fn copy_into(&self, target: &Self) -> Result<()> {
        let mirror_mark = "SELECT 1 FROM records WHERE kind = 'mode' AND name = 'mirror'";
        if self.read(|db| db.one(mirror_mark, &[], |_| Ok(())))?.is_some() {
            let cause = "this data folder is a mirror's; migrate its upstream's instead";
            return Err(Error::Settings(cause.into()));
        }
        let copy = |tx: &mut Transaction| {
            if tx.revision() != 0 {
                return Err(Error::Conflict(
                    "the database is in use already; name an empty one".into(),
                ));
            }
            self.read(|source| {
                for (table, columns) in TABLES {
                    let insert = format!(
                        "INSERT INTO {table} VALUES ({})",
                        vec!["?"; columns.len()].join(", ")
                    );
                    source.query(&format!("SELECT * FROM {table}"), &[], &mut |row| {
                        let value = |(column, kind)| match kind {
                            'i' => row.int(column).map(Int),
                            _ => row.text(column).map(Text),
                        };
                        let values =
                            columns.chars().enumerate().map(value).collect::<Result<Vec<_>>>()?;
                        tx.connection.execute_later(&insert, &values)
                    })?;
                }
                tx.outcome.revision = super::reads::latest(source)?;
                Ok(())
            })
        };
        target.transact(0, copy).map(drop)
    }
}
