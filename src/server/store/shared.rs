//! What only a cluster's database is asked.

use super::sql::Value::{Int, Text};
use super::{Store, Transaction};
use crate::protocol::admin::Node;
use crate::server::error::{Error, Result};

/// Each table to copy, with a letter for each column: `i` for a number and `t` for a text.
const TABLES: [(&str, &str); 3] =
    [("versions", "iittiitttt"), ("configs", "ttttiitiitii"), ("records", "ttti")];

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

    pub fn leave(&self, address: &str) -> Result<()> {
        self.read(|db| db.execute("DELETE FROM nodes WHERE address = ?", &[Text(address)]))
    }

    /// Copies everything into `target`, which must be unused, as one transaction.
    pub fn copy_into(&self, target: &Self) -> Result<()> {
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
                        tx.connection.execute(&insert, &values)
                    })?;
                }
                tx.outcome.revision = super::reads::latest(source)?;
                Ok(())
            })
        };
        target.transact(0, copy).map(drop)
    }
}
