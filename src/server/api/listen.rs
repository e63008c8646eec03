//! Polls: long, short and fixed.

use std::sync::Arc;
use std::time::Duration;

use super::{Api, Call, Mode, Step, call, configs, replies};
use crate::protocol::listen::{self, InlineAnswer, InlineConfig, Watch, Watches};
use crate::protocol::{Key, Variant, wire};
use crate::server::auth::permission::forbidden;
use crate::server::auth::{Action, Caller};
use crate::server::error::{Error, Result};
use crate::server::exchange::{Reply, Responder, TEXT};
use crate::server::holds::{Poll, Terms, Waiter};
use crate::server::metrics::Kind;

/// The answer must reach the client before its own timeout.
const HEADSTART_MILLIS: u64 = 500;
const SHORTEST_HOLD_MILLIS: u64 = 500;
const LONGEST_HOLD_MILLIS: u64 = 120_000;

/// Content in one inline answer. Each end holds it about twice, for each shard.
const INLINE_BYTES: usize = 512 << 10;
/// Larger content is left to gets, which all share one copy.
const INLINE_CONFIG_BYTES: u32 = 256 << 10;
/// The dispatcher builds inline answers of up to this many keys itself.
const QUICK_INLINE_KEYS: usize = 4;

pub(super) fn poll(call: &mut Call) -> Result<Step> {
    let timeout =
        call.request.header(wire::POLL_TIMEOUT).map(|text| call::number(wire::POLL_TIMEOUT, text));
    let timeout = timeout.transpose()?;
    let mut watches =
        listen::decode_poll(call.params.raw(wire::LISTENING_CONFIGS).unwrap_or_default())?;
    if let Some(refusal) = refusal(&call.api, &call.caller, &watches) {
        return Ok(if call.is_current { refusal.into() } else { Step::CatchUp });
    }
    if let Mode::Mirror(mirror) = &call.api.mode {
        mirror.want(&watches.keys());
    }
    let (mut audience, catalog) = (configs::audience(call)?, &call.api.catalog);
    let (inline, no_hangup) = (is_set(call, wire::INLINE), is_set(call, wire::NO_HANGUP));
    audience.hears_doubts = inline && no_hangup;
    if !audience.hears_doubts {
        catalog.require_no_doubt_in(&watches)?;
    }
    let compared_at = catalog.revision();
    let changed = catalog.stale_in_new_poll(&mut watches, &audience);
    // Md5s have no order: the client may be the one that is ahead.
    if !changed.is_empty() && !call.is_current {
        return Ok(Step::CatchUp);
    }
    let poll = Poll { watches, audience };
    let Some(timeout) = timeout else { return Ok(short_answer(call, poll, &changed).into()) };
    // Our client confirms new keys by such a poll, and does not wait long for it.
    let terms = match call.api.settings.fixed_polling.filter(|_| !(inline && no_hangup)) {
        Some(time) => Some(Terms { time: time.min(hold_time(timeout)), wakes: false }),
        None if !changed.is_empty() || no_hangup => None,
        None => Some(Terms { time: hold_time(timeout), wakes: true }),
    };
    Ok(Step::Defer(Box::new(move |call| {
        let Call { api, request, caller, started, .. } = call;
        let time = started.elapsed();
        let responder = request.park(terms.map(|_| poll.watches.len()));
        let waiter = Box::new(Client { api: api.clone(), responder, caller, inline, time });
        match terms {
            Some(terms) => api.holds.park(poll, compared_at, terms, waiter),
            None => {
                // Its other keys come again with the next poll, which is held.
                let watches = poll.watches.only(changed);
                let all = (0..watches.len()).collect();
                let stale = Arc::new(Poll { watches, audience: poll.audience });
                api.holds.remember(stale.clone());
                waiter.answer(&stale, Ok(all));
            }
        }
    })))
}

fn is_set(call: &Call, header: &'static str) -> bool {
    call.request.header(header).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

fn hold_time(timeout: u64) -> Duration {
    let millis = timeout.saturating_sub(HEADSTART_MILLIS);
    Duration::from_millis(millis.clamp(SHORTEST_HOLD_MILLIS, LONGEST_HOLD_MILLIS))
}

fn refused(caller: &Caller, watches: &Watches) -> Vec<Key> {
    let keys = watches.iter().take_while(|_| !caller.is_admin).map(|watch| watch.key());
    keys.filter(|key| !caller.may(Action::Read, key)).collect()
}

fn refusal(api: &Api, caller: &Caller, watches: &Watches) -> Option<Reply> {
    let refused = refused(caller, watches);
    let (first, others) = refused.split_first()?;
    api.catalog.metrics.refused("forbidden");
    if caller.name().is_none() {
        return Some(replies::refusal(wire::LISTENER, "token invalid!", &[]));
    }
    let error = match others.len() {
        0 => forbidden(format_args!("may not read {first}")),
        count => forbidden(format_args!("may not read {first} and {count} more")),
    };
    Some(replies::refusal(wire::LISTENER, &error.to_string(), &refused))
}

fn listed<'a>(poll: &'a Poll, changed: &'a [usize]) -> impl Iterator<Item = Watch<'a>> {
    changed.iter().map(|&place| poll.watches.at(place))
}

fn plain_answer(poll: &Poll, changed: &[usize]) -> Reply {
    if changed.is_empty() {
        return replies::text("");
    }
    replies::uncached(Reply::new(200, TEXT, listen::encode_changed(listed(poll, changed)) + "\n"))
}

/// Clients before 2.0.4 read the keys from headers.
fn short_answer(call: &Call, poll: Poll, changed: &[usize]) -> Reply {
    let parts = call.request.header("Client-Version").unwrap_or("2.0.0").split('.');
    let numbers = parts.filter_map(|part| part.parse::<u64>().ok());
    let version =
        numbers.fold(0_u64, |version, part| version.saturating_mul(10).saturating_add(part));
    let reply = if version < 204 {
        let escaped = |name: &str| urlencoding::encode(name).replace("%3A", ":");
        let keys = listed(&poll, changed).map(|watch| watch.key());
        let old_form =
            keys.map(|key| format!("{}:{};", escaped(key.data_id()), escaped(key.group())));
        replies::uncached(replies::text(""))
            .header("Probe-Modify-Response", old_form.collect::<String>())
            .header("Probe-Modify-Response-New", listen::encode_changed(listed(&poll, changed)))
    } else {
        plain_answer(&poll, changed)
    };
    call.api.holds.remember(Arc::new(poll));
    reply
}

/// `None` if it would have to wait for the store, and may not.
fn inline_answer(api: &Api, poll: &Poll, changed: &[usize], may_wait: bool) -> Option<Reply> {
    let (catalog, mut answer, mut bytes) = (&api.catalog, InlineAnswer::default(), 0);
    for key in listed(poll, changed).map(|watch| watch.key()) {
        let chosen = catalog.choose(&key, &poll.audience).ok().flatten();
        let size = chosen.map_or(0, |chosen| chosen.head.size);
        let served = match size {
            size if size > INLINE_CONFIG_BYTES => None,
            size if bytes + size as usize > INLINE_BYTES => {
                answer.more = true;
                break;
            }
            _ if may_wait => catalog.serve(&key, &poll.audience).ok(),
            _ => Some(catalog.serve_quickly(&key, &poll.audience)?),
        };
        match served {
            None => answer.fetch.push(key),
            Some(None) => answer.deleted.push(key),
            Some(Some((chosen, content))) => {
                bytes += content.len();
                let data_key = chosen.head.text(|metadata| &metadata.encrypted_data_key);
                answer.configs.push(InlineConfig {
                    key,
                    content,
                    md5: chosen.md5,
                    config_type: chosen.config_type,
                    beta: chosen.variant == Variant::Beta,
                    encrypted_data_key: data_key.map(String::from),
                });
            }
        }
    }
    Some(replies::json(&answer).header(wire::INLINE, "true").header("Cache-Control", "no-store"))
}

/// All that is kept of a request while its poll is held.
struct Client {
    api: Arc<Api>,
    responder: Box<dyn Responder>,
    caller: Caller,
    inline: bool,
    /// What the poll took before its hold.
    time: Duration,
}

impl Client {
    /// The caller, if accounts have changed since the poll came.
    fn renewed(&self) -> Option<Caller> {
        self.caller.name()?;
        self.caller.renewed(&self.api.catalog.directory())
    }

    fn reply(self, reply: Reply) {
        self.api.catalog.metrics.answered(Kind::Poll, reply.status, self.time);
        self.responder.reply(self.api.with_revision(reply));
    }
}

impl Waiter for Client {
    fn is_allowed(&self, poll: &Poll) -> bool {
        self.renewed().is_none_or(|caller| refused(&caller, &poll.watches).is_empty())
    }

    fn can_wait(&self) -> bool {
        self.responder.can_wait()
    }

    fn answer(self: Box<Self>, poll: &Arc<Poll>, changed: Result<Vec<usize>, Error>) {
        if let Some(refusal) =
            self.renewed().and_then(|caller| refusal(&self.api, &caller, &poll.watches))
        {
            return self.reply(refusal);
        }
        let changed = match changed {
            Ok(changed) => changed,
            Err(error) => {
                self.api.catalog.metrics.refused("holds");
                return self.reply(Reply::error(503, error));
            }
        };
        if !changed.is_empty() {
            self.api.catalog.metrics.notified();
        }
        if !self.inline {
            return self.reply(plain_answer(poll, &changed));
        }
        let is_quick = changed.len() <= QUICK_INLINE_KEYS;
        if let Some(reply) =
            is_quick.then(|| inline_answer(&self.api, poll, &changed, false)).flatten()
        {
            return self.reply(reply);
        }
        let (api, poll) = (self.api.clone(), poll.clone());
        api.waiting.run(move || {
            let reply = inline_answer(&self.api, &poll, &changed, true);
            self.reply(reply.unwrap_or_else(|| plain_answer(&poll, &changed)));
        });
    }
}
