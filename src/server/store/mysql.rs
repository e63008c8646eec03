//! The driver for MySQL and MariaDB.

use std::time::{Duration, Instant};

use mysql::prelude::{Protocol, Queryable};
use mysql::{Conn, Opts, OptsBuilder, QueryResult};

use super::schema;
use super::sql::{Connection, Dialect, Driver, EachRow, Row, Sharing, Value};
use crate::server::error::{Error, Result};

const DIALECT: Dialect = Dialect {
    begin_write: "START TRANSACTION",
    begin_read: "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
    lock_revision: "SELECT revision FROM meta WHERE id = 1 FOR UPDATE",
    size: "SELECT CAST(COALESCE(SUM(data_length + index_length), 0) AS UNSIGNED)
           FROM information_schema.tables WHERE table_schema = DATABASE()",
    // Binary columns make names case-sensitive and keep content byte for byte.
    schema_words: &[
        ("{int}", "BIGINT UNSIGNED NOT NULL"),
        ("{name}", "VARBINARY(768) NOT NULL"),
        ("{text}", "LONGBLOB NOT NULL"),
        ("{by_config}", ", INDEX (config_id, revision)"),
        ("{by_revision}", ", INDEX (revision)"),
        ("{clustered}", " ENGINE = InnoDB ROW_FORMAT = DYNAMIC"),
        ("{plain}", " ENGINE = InnoDB ROW_FORMAT = DYNAMIC"),
    ],
    schema_extra: "CREATE TABLE IF NOT EXISTS nodes (
        address {name} PRIMARY KEY, seen {int}, revision {int}, held_polls {int}){plain}",
};

/// A node that freezes or vanishes in mid-write holds the revision's lock. The database ends its
/// session after `wait_timeout` seconds, which must be less than other writers wait for that lock.
const SESSION: [&str; 2] = [
    "SET SESSION wait_timeout = 4, net_read_timeout = 4, innodb_lock_wait_timeout = 9,
         autocommit = 1, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A failure within this time is a link that was already closed, not a timeout.
const AT_ONCE: Duration = Duration::from_millis(500);

pub(crate) struct MySql(Opts);

impl MySql {
    /// Creates the tables if they are missing, one node at a time.
    pub fn open(url: &str) -> Result<Self> {
        // The parser's own message may quote the password.
        let options = Opts::from_url(url).ok().filter(|options| options.get_db_name().is_some());
        let form = "the database URL must look like mysql://user:password@host:3306/database";
        let driver = Self(options.ok_or_else(|| Error::Settings(form.into()))?);
        let mut connection = driver.connect(Duration::from_secs(90))?;
        if let Err(Error::Store(_) | Error::Damaged(_)) = schema::check(&mut *connection) {
            let lock = "SELECT GET_LOCK(CONCAT('tinacos', MD5(DATABASE())), 60)";
            if connection.one(lock, &[], |row| row.int(0))? != Some(1) {
                return Err(Error::Unavailable("another node is still creating the tables".into()));
            }
            schema::create(&mut *connection, &DIALECT)?;
        }
        Ok(driver)
    }
}

impl Driver for MySql {
    fn connect(&self, patience: Duration) -> Result<Box<dyn Connection>> {
        let options = OptsBuilder::from_opts(self.0.clone())
            .prefer_socket(false)
            .tcp_connect_timeout(Some(CONNECT_TIMEOUT))
            .read_timeout(Some(patience))
            .write_timeout(Some(patience))
            .init(SESSION.to_vec());
        let options = Opts::from(options);
        Ok(Box::new(Link { conn: Conn::new(options.clone())?, options, in_transaction: false }))
    }

    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn sharing(&self) -> Sharing {
        Sharing::Cluster
    }

    fn host(&self) -> Option<(String, u16)> {
        Some((self.0.get_ip_or_hostname().into(), self.0.get_tcp_port()))
    }
}

struct Link {
    conn: Conn,
    options: Opts,
    in_transaction: bool,
}

impl Link {
    fn run(&mut self, sql: &str, values: &[Value], each: EachRow) -> Result<()> {
        if values.is_empty() {
            return visit(self.conn.query_iter(sql)?, each);
        }
        let values = values.iter().map(|value| match *value {
            Value::Int(number) => mysql::Value::UInt(number),
            Value::Text(text) => text.into(),
        });
        visit(self.conn.exec_iter(sql, values.collect::<Vec<_>>())?, each)
    }
}

fn visit(mut rows: QueryResult<impl Protocol>, each: EachRow) -> Result<()> {
    rows.try_for_each(|row| each(&row?))
}

impl Connection for Link {
    /// The database closes idle links. Outside a transaction our statements are safe to repeat.
    fn query(&mut self, sql: &str, values: &[Value], each: EachRow) -> Result<()> {
        let (started, mut had_rows) = (Instant::now(), false);
        let mut result = self.run(sql, values, &mut |row| {
            had_rows = true;
            each(row)
        });
        if result.is_err() && !self.in_transaction && !had_rows && started.elapsed() < AT_ONCE {
            self.conn = Conn::new(self.options.clone())?;
            result = self.run(sql, values, each);
        }
        self.in_transaction = sql.starts_with("START") || (self.in_transaction && sql != "COMMIT");
        result
    }
}

impl Row for mysql::Row {
    fn int(&self, column: usize) -> Result<u64> {
        self.get_opt(column)
            .and_then(Result::ok)
            .ok_or_else(|| super::damaged("a number is missing"))
    }

    fn text(&self, column: usize) -> Result<&str> {
        match self.as_ref(column) {
            Some(mysql::Value::Bytes(bytes)) => str::from_utf8(bytes).map_err(super::damaged),
            _ => Err(super::damaged("a text is missing")),
        }
    }
}

impl From<mysql::Error> for Error {
    fn from(error: mysql::Error) -> Self {
        Self::Store(match error {
            mysql::Error::MySqlError(error) => error.to_string(),
            mysql::Error::IoError(error) => error.to_string(),
            mysql::Error::DriverError(error) => error.to_string(),
            other => other.to_string(),
        })
    }
}
