//! Who is listening, and what they have.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Call, Mode, Step, replies};
use crate::client::{Method, Request};
use crate::protocol::admin::Listener;
use crate::protocol::listen::Watch;
use crate::protocol::{DEFAULT_GROUP, Invalid, Key, Md5, Variant};
use crate::server::auth::Action;
use crate::server::catalog::Audience;
use crate::server::error::Result;
use crate::server::holds::Sighting;

pub(super) const OF_NODE: &str = "/v1/tinacos/node/listeners";

enum Subject {
    Config(Key),
    Address(IpAddr),
}

/// One key of one poll. Nodes tell these to each other.
#[derive(Serialize, Deserialize)]
struct Seen {
    key: Key,
    address: IpAddr,
    tag: Option<String>,
    md5: Option<Md5>,
    /// 0 while the poll is held.
    idle_millis: u64,
}

fn seen_here(call: &Call, subject: &Subject) -> Vec<Seen> {
    let (only_key, only_address) = match subject {
        Subject::Config(key) => (Some(key), None),
        Subject::Address(address) => (None, Some(*address)),
    };
    let mut seen = Vec::new();
    for Sighting { poll, idle } in call.api.holds.sightings(only_key) {
        let address = poll
            .audience
            .address
            .filter(|&address| only_address.is_none_or(|only| only == address));
        let Some(address) = address else { continue };
        let idle_millis = idle.map_or(0, |idle| idle.as_millis() as u64 + 1);
        let is_wanted =
            |watch: &Watch| only_key.map_or_else(|| watch.key().is_valid(), |key| watch.is_of(key));
        for watch in poll.watches.iter().filter(is_wanted) {
            let (key, tag) = (watch.key(), poll.audience.tag.clone());
            seen.push(Seen { key, address, tag, md5: watch.md5, idle_millis });
        }
    }
    seen
}

/// The latest come last. It covers the whole cluster, except on Nacos's endpoints for one node.
fn seen(call: &Call, subject: &Subject) -> Vec<Seen> {
    let mut seen = seen_here(call, subject);
    if let Mode::Node(cluster) = &call.api.mode
        && !is_for_this_node(call)
    {
        let request = || match subject {
            Subject::Config(key) => Request::new(Method::GET, OF_NODE).key(key),
            Subject::Address(address) => {
                Request::new(Method::GET, OF_NODE).param("ip", &address.to_string())
            }
        };
        seen.extend(cluster.ask_all::<Vec<Seen>>(request).into_iter().flatten());
    }
    seen.sort_by_key(|seen| Reverse(seen.idle_millis));
    seen
}

fn is_for_this_node(call: &Call) -> bool {
    call.route.path.starts_with("/v1/cs/communication/")
}

fn address(call: &Call) -> Result<Subject> {
    let text = call.required("ip")?;
    let address =
        text.trim().parse().map_err(|_| Invalid::value("ip", text, "use an IP address"))?;
    Ok(Subject::Address(IpAddr::to_canonical(&address)))
}

pub(super) fn of_node(call: &mut Call) -> Result<Step> {
    let subject = address(call).or_else(|_| call.key().map(Subject::Config))?;
    Ok(replies::json(&seen_here(call, &subject)).into())
}

/// One for each address and tag, as its latest poll shows it.
pub(super) fn by_config(call: &mut Call) -> Result<Step> {
    let mut latest = BTreeMap::new();
    for Seen { key, address, tag, md5, idle_millis } in seen(call, &Subject::Config(call.key()?)) {
        let audience = Audience { address: Some(address), tag: tag.clone(), ..Audience::default() };
        let served = call.api.catalog.choose(&key, &audience).ok().flatten();
        let current = md5 == served.as_ref().map(|chosen| chosen.md5);
        let beta = served.is_some_and(|chosen| chosen.variant == Variant::Beta);
        let idle_seconds = idle_millis.div_ceil(1_000);
        latest.insert(
            (address, audience.tag),
            Listener { address, md5, current, beta, tag, idle_seconds },
        );
    }
    Ok(replies::json(&latest.into_values().collect::<Vec<_>>()).into())
}

fn nacos_reply(call: &Call, seen: Vec<Seen>, name: impl Fn(&Seen) -> String) -> Step {
    let entry = |seen: &Seen| (name(seen), seen.md5.map(|md5| md5.to_string()).unwrap_or_default());
    let mut reply =
        json!({ "lisentersGroupkeyStatus": seen.iter().map(entry).collect::<BTreeMap<_, _>>() });
    if !is_for_this_node(call) {
        reply["collectStatus"] = 200.into();
    }
    replies::json(&reply).into()
}

pub(super) fn nacos_by_config(call: &mut Call) -> Result<Step> {
    let group = call.params.get("group").unwrap_or(DEFAULT_GROUP);
    let key = Key::new(call.namespace(), group, call.required("dataId")?)?;
    call.caller.require(Action::Read, &key)?;
    Ok(nacos_reply(call, seen(call, &Subject::Config(key)), |seen| seen.address.to_string()))
}

pub(super) fn nacos_by_address(call: &mut Call) -> Result<Step> {
    let everywhere =
        is_for_this_node(call) || (call.flag("all") && call.params.get("tenant").is_none());
    let mut seen = seen(call, &address(call)?);
    seen.retain(|Seen { key, .. }| {
        (everywhere || key.namespace() == call.namespace()) && call.caller.may(Action::Read, key)
    });
    Ok(nacos_reply(call, seen, |Seen { key, .. }| match key.parts() {
        ("", group, data_id) => format!("{data_id}+{group}"),
        (namespace, group, data_id) => format!("{data_id}+{group}+{namespace}"),
    }))
}
