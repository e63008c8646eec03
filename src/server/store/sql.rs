//! The little that a database must provide. Every column is a whole number or text, never NULL.

use std::time::Duration;

use crate::server::error::Result;

#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    Int(u64),
    Text(&'a str),
}

pub(crate) trait Row {
    fn int(&self, column: usize) -> Result<u64>;
    fn text(&self, column: usize) -> Result<&str>;
}

pub(crate) type EachRow<'a> = &'a mut dyn FnMut(&dyn Row) -> Result<()>;

pub(crate) trait Connection: Send {
    /// Runs one statement, with a `?` for each value, and visits the rows that it returns.
    fn query(&mut self, sql: &str, values: &[Value], each: EachRow) -> Result<()>;

    /// Runs a statement of a transaction before the next query, which may report its failure.
    ///
    /// Its values must stand in one row, `(?, …)`: repeats of a statement may be sent as one with
    /// many rows, in the place of the first.
    fn execute_later(&mut self, sql: &str, values: &[Value]) -> Result<()> {
        self.query(sql, values, &mut |_| Ok(()))
    }
}

impl dyn Connection + '_ {
    pub fn execute(&mut self, sql: &str, values: &[Value]) -> Result<()> {
        self.query(sql, values, &mut |_| Ok(()))
    }

    pub fn all<T>(
        &mut self,
        sql: &str,
        values: &[Value],
        read: impl Fn(&dyn Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.query(sql, values, &mut |row| read(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// For a statement that returns one row at most.
    pub fn one<T>(
        &mut self,
        sql: &str,
        values: &[Value],
        read: impl Fn(&dyn Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, values, read)?.pop())
    }
}

/// Where the databases' SQL differs.
pub(crate) struct Dialect {
    /// Begins a transaction that writes.
    pub begin_write: &'static str,
    /// Begins a transaction whose reads see one moment.
    pub begin_read: &'static str,
    /// Reads `meta.revision`, and makes every other writer wait until the transaction ends.
    pub lock_revision: &'static str,
    /// Returns the bytes that the store takes.
    pub size: &'static str,
    /// What stands for each `{placeholder}` of the schema.
    pub schema_words: &'static [(&'static str, &'static str)],
    /// One more statement of the schema.
    pub schema_extra: &'static str,
}

pub(crate) trait Driver: Send + Sync {
    /// `patience` bounds each wait for a network.
    fn connect(&self, patience: Duration) -> Result<Box<dyn Connection>>;
    fn dialect(&self) -> &'static Dialect;
    fn sharing(&self) -> Sharing;
    /// The host and port of a database that is reached over a network.
    fn host(&self) -> Option<(String, u16)> {
        None
    }
}

/// Who else can reach the database.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    /// Nobody: it lives in its one connection.
    Connection,
    /// Other connections of this server.
    Process,
    /// Other servers, over a network.
    #[cfg_attr(not(feature = "mysql"), allow(dead_code))]
    Cluster,
}
