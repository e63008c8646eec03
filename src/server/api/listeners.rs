//! Who is listening, and what they have.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::json;

use super::{Call, Step, replies};
use crate::protocol::admin::Listener;
use crate::protocol::{DEFAULT_GROUP, Invalid, Key, Md5, Variant};
use crate::server::auth::Action;
use crate::server::error::Result;
use crate::server::holds::Sighting;

/// One for each address and tag, as its latest poll shows it.
fn of_config(call: &Call, key: &Key) -> Vec<Listener> {
    let mut latest = BTreeMap::new();
    for Sighting { poll, idle } in call.api.holds.sightings(Some(key)) {
        let watch = poll.watches.iter().find(|watch| watch.key == *key);
        let (Some(watch), Some(address)) = (watch, poll.audience.address) else { continue };
        let served = call.api.catalog.choose(key, &poll.audience).ok().flatten();
        let listener = Listener {
            address,
            md5: watch.md5,
            current: watch.md5 == served.as_ref().map(|chosen| chosen.md5),
            beta: served.is_some_and(|chosen| chosen.variant == Variant::Beta),
            tag: poll.audience.tag.clone(),
            idle_seconds: idle.map_or(0, |idle| idle.as_secs().max(1)),
        };
        latest.insert((address, listener.tag.clone()), listener);
    }
    latest.into_values().collect()
}

pub(super) fn by_config(call: &mut Call) -> Result<Step> {
    Ok(replies::json(&of_config(call, &call.key()?)).into())
}

fn is_for_this_node(call: &Call) -> bool {
    call.route.path.starts_with("/v1/cs/communication/")
}

fn nacos_reply(call: &Call, md5s: impl IntoIterator<Item = (String, Option<Md5>)>) -> Step {
    let text = |(name, md5): (String, Option<Md5>)| {
        (name, md5.map(|md5| md5.to_string()).unwrap_or_default())
    };
    let mut reply = json!({ "lisentersGroupkeyStatus": md5s.into_iter().map(text).collect::<BTreeMap<_, _>>() });
    if !is_for_this_node(call) {
        reply["collectStatus"] = 200.into();
    }
    replies::json(&reply).into()
}

pub(super) fn nacos_by_config(call: &mut Call) -> Result<Step> {
    let group = call.params.get("group").unwrap_or(DEFAULT_GROUP);
    let key = Key::new(call.namespace(), group, call.required("dataId")?)?;
    call.caller.require(Action::Read, &key)?;
    let listeners = of_config(call, &key).into_iter();
    Ok(nacos_reply(call, listeners.map(|listener| (listener.address.to_string(), listener.md5))))
}

pub(super) fn nacos_by_address(call: &mut Call) -> Result<Step> {
    let text = call.required("ip")?;
    let address: IpAddr =
        text.trim().parse().map_err(|_| Invalid::value("ip", text, "use an IP address"))?;
    let everywhere =
        is_for_this_node(call) || (call.flag("all") && call.params.get("tenant").is_none());
    let wanted = |key: &Key| {
        (everywhere || key.namespace() == call.namespace()) && call.caller.may(Action::Read, key)
    };
    let sightings = call.api.holds.sightings(None);
    let polls =
        sightings.iter().filter(|seen| seen.poll.audience.address == Some(address.to_canonical()));
    let watches = polls.flat_map(|seen| &seen.poll.watches).filter(|watch| wanted(&watch.key));
    Ok(nacos_reply(call, watches.map(|watch| (group_key(&watch.key), watch.md5))))
}

/// Nacos's one-word name for a key.
fn group_key(key: &Key) -> String {
    let (namespace, group, data_id) = key.parts();
    let parts = [data_id, group].into_iter().chain(Some(namespace).filter(|id| !id.is_empty()));
    parts.map(|part| part.replace('%', "%25").replace('+', "%2B")).collect::<Vec<_>>().join("+")
}
