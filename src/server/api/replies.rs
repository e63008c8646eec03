//! Nacos's envelopes, pages and errors.

use std::time::{Duration, UNIX_EPOCH};

use serde::Serialize;
use serde_json::json;

use super::routes::{Access, Route};
use super::{Api, CONTEXT_PATH, Call};
use crate::protocol::admin::Page;
use crate::protocol::{Invalid, Key, wire};
use crate::server::error::{Error, Result};
use crate::server::exchange::{JSON, Reply, TEXT};
use crate::server::store::now_millis;

const MISSING: &str = "Required request parameter";
/// 9999-12-31, the last day that dates can be written for.
const LAST_MILLIS: u64 = 253_402_214_400_000;

pub(super) fn json(value: &impl Serialize) -> Reply {
    match serde_json::to_string(value) {
        Ok(text) => Reply::new(200, JSON, text),
        Err(cause) => Reply::error(500, cause),
    }
}

pub(super) fn text(text: &'static str) -> Reply {
    Reply::new(200, TEXT, text)
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    code: u32,
    message: Option<&'a str>,
    data: T,
}

pub(super) fn enveloped(code: u32, message: Option<&str>, data: impl Serialize) -> Reply {
    json(&Envelope { code, message, data })
}

/// The envelope of the first API.
pub(super) fn rest(data: impl Serialize) -> Reply {
    enveloped(200, None, data)
}

pub(super) fn uncached(reply: Reply) -> Reply {
    reply
        .header("Pragma", "no-cache")
        .header("Expires", "Thu, 01 Jan 1970 00:00:00 GMT")
        .header("Cache-Control", "no-cache,no-store")
}

pub(super) fn wall_time(millis: u64) -> std::time::SystemTime {
    UNIX_EPOCH + Duration::from_millis(millis.min(LAST_MILLIS))
}

pub(super) fn iso_time(millis: u64) -> String {
    humantime::format_rfc3339_millis(wall_time(millis)).to_string().replace('Z', "+00:00")
}

pub(super) fn missing(name: &str) -> Error {
    Error::malformed(format_args!("{MISSING} '{name}' is not present"))
}

pub(super) fn no_such_config() -> Error {
    Error::NotFound(wire::NOT_FOUND.into())
}

impl Call {
    /// Bare in the first API, and in an envelope in the second.
    pub fn success(&self, data: impl Serialize) -> Reply {
        if self.is_v2() { enveloped(0, Some("success"), data) } else { json(&data) }
    }

    pub fn pager<T>(&self) -> Result<Pager<T>> {
        let (number, size) =
            (self.number("pageNo")?.unwrap_or(1), self.number("pageSize")?.unwrap_or(100));
        if number == 0 || size == 0 {
            return Err(Error::malformed("pageNo and pageSize must be greater than zero"));
        }
        Ok(Pager { number, size, seen: 0, items: Vec::new() })
    }

    /// The page that the call asks for.
    pub fn page<T>(&self, all: impl IntoIterator<Item = T>) -> Result<Page<T>> {
        let mut pager = self.pager()?;
        all.into_iter().for_each(|item| pager.offer(|| item));
        Ok(pager.finish())
    }
}

/// Counts items, and builds those of one page.
pub(super) struct Pager<T> {
    number: u64,
    size: u64,
    seen: u64,
    items: Vec<T>,
}

impl<T> Pager<T> {
    pub fn offer(&mut self, item: impl FnOnce() -> T) {
        if self.seen / self.size + 1 == self.number {
            self.items.push(item());
        }
        self.seen += 1;
    }

    pub fn finish(self) -> Page<T> {
        let pages_available = self.seen.div_ceil(self.size);
        Page {
            total_count: self.seen,
            page_number: self.number,
            pages_available,
            page_items: self.items,
        }
    }
}

/// A 403 in Spring's shape.
pub(super) fn refusal(path: &str, message: &str, refused: &[Key]) -> Reply {
    let mut body = json!({
        "timestamp": iso_time(now_millis()),
        "status": 403,
        "error": "Forbidden",
        "message": message,
        "path": format!("{CONTEXT_PATH}{path}"),
    });
    if !refused.is_empty() {
        body["refused"] = json!(refused);
    }
    Reply { status: 403, ..json(&body) }
}

pub(super) fn failure(api: &Api, route: &Route, error: &Error) -> Reply {
    let cause = error.to_string();
    let (status, code, summary) = match error {
        Error::Invalid(Invalid::TooLarge(_)) => (413, 20002, "parameter validate error"),
        Error::Invalid(_) if cause.starts_with(MISSING) => (400, 10000, "parameter missing"),
        Error::Invalid(_) | Error::Syntax(..) => (400, 20002, "parameter validate error"),
        Error::Forbidden(_) => (403, 10001, "access denied"),
        Error::NotFound(_) => (404, 20004, "resource not found"),
        Error::Mirror(_) => (405, 10001, "access denied"),
        Error::Conflict(_) => (409, 20005, "resource conflict"),
        Error::Throttled => (429, 10001, "access denied"),
        Error::Unavailable(_) | Error::Store(_) => (503, 10002, "data access error"),
        _ => {
            log::error!("{} {}: {error}", route.method, route.path);
            (500, 30000, "server error")
        }
    };
    let reasons =
        [(403, "forbidden"), (413, "too_large"), (429, "throttled"), (503, "unavailable")];
    if let Some((_, reason)) = reasons.iter().find(|(refusal, _)| *refusal == status) {
        api.catalog.metrics.refused(reason);
    }
    let reply = match status {
        403 if route.access == Access::Password => Reply::new(status, TEXT, cause),
        403 => refusal(route.path, &cause, &[]),
        _ if route.is_v2() => Reply { status, ..enveloped(code, Some(summary), cause) },
        404 if cause == wire::NOT_FOUND => uncached(Reply::new(status, TEXT, cause + "\n")),
        _ => Reply::error(status, cause),
    };
    if status == 429 { reply.header("Retry-After", "60") } else { reply }
}
