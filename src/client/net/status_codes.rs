//! What an answer other than 200 means.

use serde::Deserialize;

use super::request::{Failure, Method, Response};
use super::servers::Server;
use crate::client::Error;
use crate::protocol::listen::Refusal;

const LONGEST_MESSAGE: usize = 400;

pub(super) fn failure(server: &Server, method: &Method, answer: &Response) -> Failure {
    let (status, message) = (answer.status.as_u16(), message(answer));
    Failure::declined(match status {
        300..=399 => {
            let cause = format!("it redirects ({status}), and redirects are not followed");
            Error::Unreachable { server: server.url.clone(), cause }
        }
        401 | 403 => {
            let refusal: Refusal = serde_json::from_slice(&answer.body).unwrap_or_default();
            Error::Forbidden { message, refused: refusal.refused }
        }
        409 if method != Method::GET => Error::Conflict(message),
        // Nacos 2 reports a lost compare-and-set as a fault of its own.
        500 if message.contains("Cas publish fail") => Error::Conflict(message),
        500 => {
            return Failure {
                maybe_done: true,
                ..Failure::declined(Error::Server { status, message })
            };
        }
        502 | 504 => return Failure::unusable(server, format!("a gateway answered {status}")),
        _ => Error::Server { status, message },
    })
}

#[derive(Deserialize)]
struct JsonError {
    message: String,
    #[serde(default)]
    data: serde_json::Value,
}

/// The server's reason as one short line.
fn message(answer: &Response) -> String {
    let body = match serde_json::from_slice(&answer.body) {
        Ok(JsonError { data: serde_json::Value::String(cause), .. }) => cause,
        Ok(JsonError { message, .. }) => message,
        Err(_) => String::from_utf8_lossy(&answer.body).into_owned(),
    };
    let body = body.trim();
    if body.is_empty() || body.starts_with('<') {
        let reason = answer.status.canonical_reason().unwrap_or("no reason given");
        let hint = if answer.status == 404 { "; check the address and context path" } else { "" };
        return format!("{reason}{hint}");
    }
    let cause = body.strip_prefix("caused: ").map_or(body, |cause| cause.trim_end_matches(';'));
    cause.chars().take(LONGEST_MESSAGE).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
