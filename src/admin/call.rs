//! Requests, and what their failures mean to an operator.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::{Admin, Error};
use crate::client::{self, Method, Request, Response};
use crate::protocol::admin::Page;

pub(super) const ME: &str = "/v1/tinacos/me";

/// A search or a password hash may take a small board this long.
const PATIENCE: Duration = Duration::from_secs(20);

pub(super) type Params<'a> = Vec<(&'static str, &'a str)>;

pub(super) fn request(method: Method, path: &str, params: &[(&str, &str)]) -> Request {
    let request = Request::new(method, path).timeout(PATIENCE);
    params.iter().fold(request, |request, (name, value)| request.param(name, value))
}

/// serde's own message could quote content, so only the place is given.
pub(super) fn parse<T: DeserializeOwned>(path: &str, answer: &Response) -> Result<T, Error> {
    serde_json::from_slice(&answer.body).map_err(|error| {
        if path.starts_with("/v1/tinacos/") && !error.is_data() {
            return Error::NotTinacos;
        }
        Error::BadAnswer(format!("{path} gave unreadable JSON, at column {}", error.column()))
    })
}

impl Admin {
    pub(super) fn send(&self, request: &Request) -> Result<Response, Error> {
        self.client.call(request).map_err(|error| {
            let is_absence = error.is_absence();
            match error {
                client::Error::Server { status: 404, message }
                    if is_absence || self.is_tinacos() =>
                {
                    Error::NotFound(message)
                }
                client::Error::Server { status: 404, .. } => Error::NotTinacos,
                other => other.into(),
            }
        })
    }

    /// Tells a missing thing from a missing endpoint.
    fn is_tinacos(&self) -> bool {
        self.client.call(&Request::new(Method::GET, ME)).is_ok()
    }

    /// Sends a request that changes something, in the name of the client's author.
    pub(super) fn send_change(&self, request: Request) -> Result<Response, Error> {
        self.send(&match self.client.author() {
            Some(author) => request.param("src_user", author),
            None => request,
        })
    }

    pub(super) fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        params: &[(&str, &str)],
    ) -> Result<T, Error> {
        parse(path, &self.send(&request(Method::GET, path, params))?)
    }

    /// Success is a bare `true`, or Nacos's envelope with the code 200.
    pub(super) fn write(
        &self,
        method: Method,
        path: &str,
        params: &[(&str, &str)],
    ) -> Result<(), Error> {
        let answer = self.send_change(request(method, path, params))?;
        let verdict: serde_json::Value = parse(path, &answer)?;
        if verdict == true || verdict["code"] == 200 {
            return Ok(());
        }
        Err(Error::Refused(verdict["message"].as_str().unwrap_or("the server declined").into()))
    }

    /// The items of all pages, which are large since the server searches anew for each.
    pub(super) fn pages<T: DeserializeOwned>(
        &self,
        path: &str,
        params: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        let mut items = Vec::new();
        self.each_page(path, params, "10000", |page| items.extend(page.page_items))?;
        Ok(items)
    }

    pub(super) fn each_page<T: DeserializeOwned>(
        &self,
        path: &str,
        params: &[(&str, &str)],
        page_size: &str,
        mut take: impl FnMut(Page<T>),
    ) -> Result<(), Error> {
        for number in 1u64.. {
            let page_no = number.to_string();
            let params = [params, &[("pageNo", &page_no), ("pageSize", page_size)]].concat();
            let page: Page<T> = self.get(path, &params)?;
            let is_last = number >= page.pages_available || page.page_items.is_empty();
            take(page);
            if is_last {
                break;
            }
        }
        Ok(())
    }
}
