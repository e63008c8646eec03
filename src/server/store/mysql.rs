//! The driver for MySQL and MariaDB.

use std::io::ErrorKind::{TimedOut, WouldBlock};
use std::net::ToSocketAddrs;
use std::time::{Duration, Instant};

use mysql::prelude::{Protocol, Queryable};
use mysql::{Conn, Opts, OptsBuilder, QueryResult, UrlError};

use super::schema;
use super::sql::{Connection, Dialect, Driver, EachRow, Row, Sharing, Value};
use crate::protocol::limits::CONTENT_BYTES;
use crate::server::error::{Error, Result};

// A node that freezes or vanishes inside a transaction may hold the revision's lock. The database
// ends its session after `wait_timeout` seconds, well before other writers give up on that lock.
const BEGIN_WRITE: &str = "START TRANSACTION; SET wait_timeout = 4";
const BEGIN_READ: &str = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY; SET wait_timeout = 4";
const COMMIT: &str = "COMMIT; SET wait_timeout = DEFAULT";

const DIALECT: Dialect = Dialect {
    begin_write: BEGIN_WRITE,
    begin_read: BEGIN_READ,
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

/// A writer must see all that was committed while it waited for the lock, hence `READ COMMITTED`.
const SESSION: [&str; 2] = [
    "SET NAMES binary, net_read_timeout = 4, net_write_timeout = 4, innodb_lock_wait_timeout = 9,
         autocommit = 1, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'",
    "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Keeps firewalls from forgetting an idle link.
const KEEPALIVE_MILLIS: u32 = 30_000;
/// A failure within this time is a link that was already closed, not a timeout.
const AT_ONCE: Duration = Duration::from_millis(500);
/// The largest content, with room for its metadata.
const PACKET_BYTES: u64 = CONTENT_BYTES as u64 + (1 << 20);
/// Deferred rows are sent once they are this large. So is one row of this size, by itself.
const DEFERRED_BYTES: usize = 512 << 10;
const LOCK_WAIT_TIMEOUT: u16 = 1205;

pub(crate) struct MySql(Opts);

impl MySql {
    /// Creates the tables if they are missing, one node at a time.
    pub fn open(url: &str) -> Result<Self> {
        let driver = Self(parse(url)?);
        let mut connection = driver.connect(super::PATIENCE)?;
        check_settings(&mut *connection)?;
        if let Err(Error::Store(_) | Error::Damaged(_)) = schema::check(&mut *connection) {
            // The lock ends with the connection.
            let lock = "SELECT GET_LOCK('tinacos schema', 5)";
            let mut attempts = 0..12;
            while connection.one(lock, &[], |row| row.int(0))? != Some(1) {
                let busy =
                    || Error::Unavailable("another node is still creating the tables".into());
                attempts.next().ok_or_else(busy)?;
            }
            schema::create(&mut *connection, &DIALECT)?;
        }
        Ok(driver)
    }
}

/// The parser's own message may quote the password. So may later ones, if a `/` in the password
/// has made it part of the host or the path.
fn parse(url: &str) -> Result<Opts> {
    let is_whole = |options: &Opts| {
        options.get_db_name().is_some() && options.get_user().is_some() == url.contains('@')
    };
    let form = "the database URL must look like mysql://user:password@host:3306/database, \
                with any / ? # @ % in the password percent-encoded";
    let unknown = "the database URL has an option that is not supported, such as one for TLS";
    match Opts::from_url(url) {
        Ok(options) if is_whole(&options) => Ok(options),
        Err(UrlError::UnknownParameter(name)) if !name.contains('@') => {
            Err(Error::Settings(unknown.into()))
        }
        _ => Err(Error::Settings(form.into())),
    }
}

fn check_settings(connection: &mut dyn Connection) -> Result<()> {
    let sql = "SELECT @@max_allowed_packet, @@innodb_flush_log_at_trx_commit";
    let settings = connection.one(sql, &[], |row| Ok((row.int(0)?, row.int(1)?)))?;
    let (packet_bytes, flush) = settings.unwrap_or_default();
    if packet_bytes < PACKET_BYTES {
        let cause = "the database's max_allowed_packet is too small for a config; set it to 16M";
        return Err(Error::Settings(cause.into()));
    }
    if matches!(flush, 0 | 2) {
        log::warn!(
            "the database has innodb_flush_log_at_trx_commit = {flush}, \
             so its crash can lose acknowledged writes"
        );
    }
    Ok(())
}

/// The crate tries only a name's first address, which for `localhost` is often the wrong one.
fn dial(options: &Opts) -> Result<Conn> {
    let (host, port) = (options.get_ip_or_hostname(), options.get_tcp_port());
    let unknown =
        |cause: &dyn std::fmt::Display| Error::Store(format!("cannot find {host}: {cause}"));
    let addresses = (host.trim_matches(['[', ']']), port).to_socket_addrs();
    let mut failure = unknown(&"it has no address");
    for address in addresses.map_err(|cause| unknown(&cause))? {
        let options = OptsBuilder::from_opts(options.clone());
        match Conn::new(options.ip_or_hostname(Some(address.ip().to_string()))) {
            Ok(conn) => return Ok(conn),
            Err(refusal @ mysql::Error::MySqlError(_)) => return Err(refusal.into()),
            Err(error) => failure = error.into(),
        }
    }
    Err(failure)
}

impl Driver for MySql {
    fn connect(&self, patience: Duration) -> Result<Box<dyn Connection>> {
        let options = OptsBuilder::from_opts(self.0.clone())
            .prefer_socket(false)
            .tcp_connect_timeout(Some(CONNECT_TIMEOUT))
            .tcp_keepalive_time_ms(Some(KEEPALIVE_MILLIS))
            .read_timeout(Some(patience))
            .write_timeout(Some(patience))
            .init(SESSION.to_vec());
        let options = Opts::from(options);
        let conn = dial(&options)?;
        Ok(Box::new(Link { conn, options, in_transaction: false, deferred: Vec::new() }))
    }

    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn sharing(&self) -> Sharing {
        Sharing::Cluster
    }

    fn host(&self) -> Option<(String, u16)> {
        Some((self.0.get_ip_or_hostname().trim_matches(['[', ']']).into(), self.0.get_tcp_port()))
    }
}

struct Link {
    conn: Conn,
    options: Opts,
    in_transaction: bool,
    /// Statements that are not sent yet, each with its rows as SQL.
    deferred: Vec<(String, String)>,
}

fn convert(value: &Value) -> mysql::Value {
    match *value {
        Value::Int(number) => mysql::Value::UInt(number),
        Value::Text(text) => text.into(),
    }
}

impl Link {
    fn run(&mut self, sql: &str, values: &[Value], each: EachRow) -> Result<()> {
        if values.is_empty() {
            return visit(self.conn.query_iter(sql)?, each);
        }
        visit(self.conn.exec_iter(sql, values.iter().map(convert).collect::<Vec<_>>())?, each)
    }

    /// The database stops at the first statement that fails, so `then` runs only after all others.
    fn send_deferred(&mut self, then: Option<&str>) -> Result<()> {
        let filled = |(sql, rows): (String, String)| {
            let (before, row) = sql.split_once("(?")?;
            Some([before, &rows, row.split_once(')')?.1].concat())
        };
        let statements: Option<Vec<_>> = self.deferred.drain(..).map(filled).collect();
        let mut statements =
            statements.ok_or_else(|| Error::Store("a statement has no row".into()))?;
        statements.extend(then.map(String::from));
        if statements.is_empty() {
            return Ok(());
        }
        self.run(&statements.join(";"), &[], &mut |_| Ok(()))
    }
}

fn visit(mut rows: QueryResult<impl Protocol>, each: EachRow) -> Result<()> {
    while let Some(mut statement) = rows.iter() {
        statement.try_for_each(|row| each(&row?))?;
    }
    Ok(())
}

impl Connection for Link {
    /// The database closes idle links. Outside a transaction our statements are safe to repeat.
    fn query(&mut self, sql: &str, values: &[Value], each: EachRow) -> Result<()> {
        if sql == "COMMIT" {
            self.in_transaction = false;
            return self.send_deferred(Some(COMMIT));
        }
        self.send_deferred(None)?;
        let (started, mut had_rows) = (Instant::now(), false);
        let mut result = self.run(sql, values, &mut |row| {
            had_rows = true;
            each(row)
        });
        if result.is_err() && !self.in_transaction && !had_rows && started.elapsed() < AT_ONCE {
            self.conn = dial(&self.options)?;
            result = self.run(sql, values, each);
        }
        self.in_transaction |= matches!(sql, BEGIN_WRITE | BEGIN_READ);
        result
    }

    fn execute_later(&mut self, sql: &str, values: &[Value]) -> Result<()> {
        // Escaping could make it too large for a packet.
        if values.iter().any(|v| matches!(v, Value::Text(text) if text.len() > DEFERRED_BYTES)) {
            return self.query(sql, values, &mut |_| Ok(()));
        }
        // The session's character set and `sql_mode` are ours, so this escaping is the right one.
        let literals: Vec<_> = values.iter().map(|value| convert(value).as_sql(false)).collect();
        let row = format!("({})", literals.join(","));
        match self.deferred.iter_mut().find(|(known, _)| known == sql) {
            Some((_, rows)) => rows.extend([",", &row]),
            None => self.deferred.push((sql.into(), row)),
        }
        if self.deferred.iter().any(|(_, rows)| rows.len() > DEFERRED_BYTES) {
            self.send_deferred(None)?;
        }
        Ok(())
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
            mysql::Error::MySqlError(error) if error.code == LOCK_WAIT_TIMEOUT => {
                "another node has been writing for too long, perhaps a large import".into()
            }
            mysql::Error::MySqlError(error) => error.to_string(),
            mysql::Error::IoError(error) => broken_link(&error),
            mysql::Error::CodecError(error) => broken_link(&error),
            mysql::Error::DriverError(error) => error.to_string(),
            other => other.to_string(),
        })
    }
}

fn broken_link(error: &(dyn std::error::Error + 'static)) -> String {
    let io = error.source().unwrap_or(error).downcast_ref::<std::io::Error>();
    if io.is_some_and(|io| matches!(io.kind(), WouldBlock | TimedOut)) {
        return "the database does not answer".into();
    }
    format!("the link to the database broke: {error}")
}
