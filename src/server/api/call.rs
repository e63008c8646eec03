//! One request on its way through the API.

use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Instant;

use super::routes::{Lane, NO_ROUTE, Route};
use super::{Api, replies};
use crate::protocol::{Invalid, Key, Params, Variant, normalize_namespace, wire};
use crate::server::auth::{Caller, origin};
use crate::server::error::{Error, Result};
use crate::server::exchange::{Reply, Request};
use crate::server::metrics::Kind;
use crate::server::store::{Actor, Transaction};

type Edit = Box<dyn FnOnce(&mut Transaction, &Actor) -> Result<Reply> + Send>;

/// What a handler wants done next.
pub(super) enum Step {
    Reply(Reply),
    /// Takes the write path. The edit's reply is sent once it is durable.
    Commit(Edit),
    /// Runs the handler again on a thread that may wait.
    Wait,
    /// Runs the handler again after reading what other nodes have written.
    CatchUp,
    /// Hands the call over.
    Defer(Box<dyn FnOnce(Call)>),
}

impl From<Reply> for Step {
    fn from(reply: Reply) -> Self {
        Self::Reply(reply)
    }
}

impl Step {
    pub fn commit(
        edit: impl FnOnce(&mut Transaction, &Actor) -> Result<Reply> + Send + 'static,
    ) -> Self {
        Self::Commit(Box::new(edit))
    }
}

pub(super) struct Call {
    pub api: Arc<Api>,
    pub request: Box<dyn Request>,
    pub route: &'static Route,
    pub params: Params,
    /// A body that is not a form, or an uploaded file.
    pub body: Vec<u8>,
    pub client: IpAddr,
    pub caller: Caller,
    /// Whether this thread is one that may wait.
    pub may_wait: bool,
    /// False on a cluster's node until it has caught up for this call.
    pub is_current: bool,
    pub started: Instant,
}

impl Call {
    pub fn new(api: Arc<Api>, request: Box<dyn Request>) -> Self {
        Self {
            client: origin::client_address(&*request, &api.settings.trusted_proxies),
            is_current: !api.catalog.store.is_shared(),
            api,
            request,
            route: &NO_ROUTE,
            params: Params::default(),
            body: Vec::new(),
            caller: Caller::default(),
            may_wait: false,
            started: Instant::now(),
        }
    }

    /// Runs the route's handler, and does what it asks.
    pub fn run(mut self) {
        match (self.route.handler)(&mut self) {
            Err(error) => self.finish(Err(error)),
            Ok(Step::Reply(reply)) => self.finish(Ok(reply)),
            Ok(Step::Commit(edit)) => {
                let (catalog, actor) = (self.api.catalog.clone(), self.actor());
                let key = catalog.store.is_shared().then(|| self.key().ok()).flatten();
                catalog.submit_about(
                    key,
                    move |tx| edit(tx, &actor),
                    move |reply| self.finish(reply),
                );
            }
            Ok(Step::Wait) => self.move_to(Lane::Waiting, Self::run),
            Ok(Step::CatchUp) => self.catch_up(Self::run),
            Ok(Step::Defer(next)) => next(self),
        }
    }

    pub fn move_to(mut self, lane: Lane, next: impl FnOnce(Self) + Send + 'static) {
        let api = self.api.clone();
        let pool = match lane {
            Lane::Quick => return next(self),
            Lane::Waiting => &api.waiting,
            Lane::Bulk => &api.bulk,
            Lane::Hashing => &api.hashing,
        };
        if !pool.has_room() {
            return self.finish(Err(Error::Unavailable("too many requests are waiting".into())));
        }
        self.may_wait = true;
        pool.run(move || next(self));
    }

    /// Goes on with `next` once this node has tried to catch up. If it could not, the catalog says
    /// so where that matters.
    pub fn catch_up(mut self, next: impl FnOnce(Self) + Send + 'static) {
        let catalog = self.api.catalog.clone();
        if std::mem::replace(&mut self.is_current, true) || catalog.is_cut_off() {
            return next(self);
        }
        catalog.catch_up(move || self.move_to(Lane::Waiting, next));
    }

    pub fn finish(self, reply: Result<Reply>) {
        let reply = reply.unwrap_or_else(|error| replies::failure(&self.api, self.route, &error));
        self.api.catalog.metrics.answered(self.route.kind(), reply.status, self.started.elapsed());
        if self.route.kind() == Kind::Other || reply.status >= 400 {
            log::debug!(
                "{} {} from {}: {}",
                self.route.method,
                self.route.path,
                self.client,
                reply.status
            );
        }
        let reply = self.api.with_revision(reply);
        self.request.reply(reply);
    }

    fn actor(&self) -> Actor {
        // Without access control nobody vouches for a name, but it still helps to have one.
        let claimed = || ["src_user", "srcUser"].into_iter().find_map(|name| self.params.get(name));
        let author = self.caller.name().or_else(claimed).unwrap_or_default();
        let author = author.chars().filter(|c| !c.is_control()).take(64).collect();
        Actor { author, source: self.client.to_string() }
    }

    pub fn is_v2(&self) -> bool {
        self.route.is_v2()
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.params.get(name).ok_or_else(|| replies::missing(name))
    }

    /// Nacos takes some values as headers that are handier as parameters.
    pub fn header_or_param(&self, name: &'static str) -> Option<&str> {
        let header = self.request.header(name).filter(|value| !value.trim().is_empty());
        header.or_else(|| self.params.get(name)).map(str::trim)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.params.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn parsed<T: FromStr<Err = Invalid>>(&self, name: &'static str) -> Result<Option<T>> {
        Ok(self.header_or_param(name).map(str::parse).transpose()?)
    }

    pub fn number(&self, name: &str) -> Result<Option<u64>> {
        self.params.get(name).map(|text| number(name, text)).transpose()
    }

    pub fn required_number(&self, name: &str) -> Result<u64> {
        number(name, self.required(name)?)
    }

    pub fn namespace(&self) -> &str {
        let v2 = self.params.get("namespaceId").filter(|_| self.is_v2());
        normalize_namespace(v2.or_else(|| self.params.get("tenant")).unwrap_or_default())
    }

    pub fn key(&self) -> Result<Key> {
        let (data_id, group) = (self.required("dataId")?, self.required("group")?);
        Ok(Key::new(self.namespace(), group, data_id)?)
    }

    pub fn variant(&self) -> Result<Variant> {
        let variant = match self.params.get("tag") {
            _ if self.flag("beta") => Variant::Beta,
            Some(tag) => Variant::Tag(tag.trim().into()),
            None => Variant::Base,
        };
        variant.check()?;
        Ok(variant)
    }
}

pub(super) fn number(name: &str, text: &str) -> Result<u64> {
    Ok(text
        .trim()
        .parse()
        .map_err(|_| Invalid::value(name, text, "use a whole number, 0 or more"))?)
}

impl Api {
    /// Tells a cluster's clients how far this node has read.
    pub(super) fn with_revision(&self, reply: Reply) -> Reply {
        let catalog = &self.catalog;
        if !catalog.store.is_shared() {
            return reply;
        }
        reply.header(wire::REVISION, format!("{}:{}", catalog.store.identity, catalog.revision()))
    }

    /// Whether the client has seen a later revision of this store than this node has.
    pub(super) fn is_behind(&self, request: &dyn Request) -> bool {
        let seen = || {
            let (identity, revision) = request.header(wire::REVISION)?.split_once(':')?;
            (identity.parse() == Ok(self.catalog.store.identity)).then(|| revision.parse().ok())?
        };
        self.catalog.store.is_shared()
            && seen().is_some_and(|seen: u64| seen > self.catalog.revision())
    }
}
