//! Health, status and metrics, and what is served outside the API.

use std::net::SocketAddr;

use serde_json::{Value, json};

use super::routes::ROUTES;
use super::{Api, CONTEXT_PATH, Call, Mode, Step, replies};
use crate::protocol::admin::{Node, Status};
use crate::server::auth::Action;
use crate::server::error::{Error, Result};
use crate::server::exchange::{Reply, TEXT};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Answers every request that no route takes.
pub(super) fn page(call: &mut Call) -> Result<Step> {
    let path = call.request.target().split('?').next().unwrap_or_default();
    let inside = path.strip_prefix(CONTEXT_PATH);
    #[cfg(feature = "console")]
    if matches!(call.request.method(), "GET" | "HEAD") {
        if path == "/" || inside == Some("") {
            return Ok(Reply::new(302, TEXT, "")
                .header("Location", format!("{CONTEXT_PATH}/"))
                .into());
        }
        if let Some(asset) = inside.and_then(crate::server::console::asset) {
            return Ok(asset.into());
        }
    }
    if ROUTES.iter().any(|route| Some(route.path) == inside) {
        return Ok(Reply::error(405, "this endpoint does not take that method").into());
    }
    Err(Error::NotFound(format!("there is no such endpoint; the API is under {CONTEXT_PATH}")))
}

/// Anybody may ask, so the cause is left to the status.
pub(super) fn health(call: &mut Call) -> Result<Step> {
    let catalog = &call.api.catalog;
    let text = match catalog.problem() {
        None => "UP",
        Some(_) if catalog.is_cut_off() => {
            "DOWN:the database is out of reach; reads are served from memory"
        }
        Some(_) => "WARN:the last write to the store failed",
    };
    Ok(replies::text(text).into())
}

pub(super) fn liveness(call: &mut Call) -> Result<Step> {
    Ok(if call.is_v2() { call.success("ok") } else { replies::text("OK") }.into())
}

pub(super) fn readiness(call: &mut Call) -> Result<Step> {
    if call.api.catalog.is_cut_off() {
        return Ok(Reply::new(500, TEXT, "Config is not in readiness").into());
    }
    liveness(call)
}

pub(super) fn node_health(call: &mut Call) -> Result<Step> {
    Ok(replies::rest(if call.api.catalog.is_cut_off() { "DOWN" } else { "UP" }).into())
}

impl Api {
    fn nodes(&self) -> Vec<Node> {
        if let Mode::Node(cluster) = &self.mode {
            return cluster.nodes();
        }
        vec![Node::own(self.settings.address.to_string(), &self.catalog, &self.holds)]
    }

    fn status(&self) -> Status {
        let catalog = &self.catalog;
        let configs = catalog.index().configs;
        let (mode, nodes, upstream) = match &self.mode {
            Mode::Standalone => ("standalone", Vec::new(), None),
            Mode::Node(cluster) => ("cluster", cluster.nodes(), None),
            Mode::Mirror(mirror) => ("mirror", Vec::new(), Some(mirror.status())),
        };
        Status {
            version: VERSION.into(),
            mode: mode.into(),
            problem: catalog.problem(),
            auth: self.auth.is_some(),
            uptime_seconds: self.started.elapsed().as_secs(),
            revision: catalog.revision(),
            configs,
            held_polls: self.holds.count() as u64,
            // A status is needed most when the store fails.
            store_bytes: if catalog.is_cut_off() { 0 } else { catalog.store.size().unwrap_or(0) },
            nodes,
            upstream,
        }
    }
}

pub(super) fn status(call: &mut Call) -> Result<Step> {
    let mut status = call.api.status();
    if let Some(upstream) = &mut status.upstream {
        upstream.betas.retain(|key| call.caller.may(Action::Read, key));
    }
    Ok(replies::json(&status).into())
}

/// Another node has committed something. What it was is read from the database.
pub(super) fn data_change(call: &mut Call) -> Result<Step> {
    let theirs = call.number("revision")?.filter(|_| super::admission::is_from_node(call));
    let is_news = theirs.is_none_or(|revision| call.api.catalog.hear_of(revision));
    Ok(if is_news && !call.is_current { Step::CatchUp } else { replies::json(&true).into() })
}

/// For a node that cannot reach the database, and wants to know what it has missed.
pub(super) fn node_news(call: &mut Call) -> Result<Step> {
    Ok(replies::json(&call.api.catalog.news_since(call.required_number("revision")?)).into())
}

pub(super) fn nacos_state(call: &mut Call) -> Result<Step> {
    let mode = if call.api.catalog.store.is_shared() { "cluster" } else { "standalone" };
    let auth = call.api.auth.is_some().to_string();
    let state = json!({
        "standalone_mode": mode,
        "function_mode": "config",
        "version": VERSION,
        "auth_enabled": auth,
        "product": "tinacos",
    });
    Ok(replies::json(&state).into())
}

fn member(node: &Node) -> Value {
    let (host, port) = node.address.rsplit_once(':').unwrap_or_default();
    json!({
        "ip": node.address.parse().map_or_else(|_| host.to_owned(), |address: SocketAddr| address.ip().to_string()),
        "port": port.parse::<u16>().unwrap_or_default(),
        "state": if node.up { "UP" } else { "DOWN" },
        "extendInfo": { "revision": node.revision, "heldPolls": node.held_polls },
        "address": node.address,
        "failAccessCnt": 0,
    })
}

pub(super) fn members(call: &mut Call) -> Result<Step> {
    let (nodes, prefix) = (call.api.nodes(), call.params.get("keyword").unwrap_or_default());
    let wanted = nodes.iter().filter(|node| node.address.starts_with(prefix));
    Ok(replies::rest(wanted.map(member).collect::<Vec<_>>()).into())
}

pub(super) fn own_member(call: &mut Call) -> Result<Step> {
    Ok(replies::rest(call.api.nodes().iter().find(|node| node.is_self).map(member)).into())
}

pub(super) fn member_addresses(call: &mut Call) -> Result<Step> {
    let up = call.api.nodes().into_iter().filter(|node| node.up);
    Ok(replies::rest(up.map(|node| node.address).collect::<Vec<_>>()).into())
}

pub(super) fn metrics(call: &mut Call) -> Result<Step> {
    let (mut text, status) = (call.api.catalog.metrics.render(), call.api.status());
    text.gauge("held_polls", "Polls that are held now.", status.held_polls);
    text.gauge("configs", "Configs that exist.", status.configs);
    text.gauge("revision", "The last revision that this server has read.", status.revision);
    text.gauge("store_bytes", "Bytes that the store takes, history included.", status.store_bytes);
    text.gauge(
        "store_up",
        "Whether the last use of the store worked.",
        status.problem.is_none().into(),
    );
    text.gauge("uptime_seconds", "Seconds since the start.", status.uptime_seconds);
    if !status.nodes.is_empty() {
        let up = status.nodes.iter().filter(|node| node.up).count();
        text.gauge("nodes_up", "Nodes of the cluster that are alive.", up as u64);
    }
    if let Some(upstream) = status.upstream {
        text.gauge("upstream_up", "Whether the mirror's upstream answers.", upstream.up.into());
        text.gauge("upstream_keys", "Keys that are watched upstream.", upstream.keys);
        if let Some(age) = upstream.age_seconds {
            text.gauge(
                "upstream_age_seconds",
                "Seconds since the copy was known to be current.",
                age,
            );
        }
    }
    Ok(Reply::new(200, "text/plain; version=0.0.4; charset=utf-8", text.0).into())
}
