//! The four requests of the config protocol, and how their answers are read.

use std::time::{Duration, SystemTime};

use super::config::Details;
use super::net::Agent;
use super::{Config, Error, Method, Request, Response, Shared, Source};
use crate::protocol::listen::{self, InlineAnswer};
use crate::protocol::{Variant, limits, wire};
use crate::{Key, Md5, Publish};

/// Nacos holds a poll this long even when asked for less.
const SHORTEST_NACOS_HOLD: Duration = Duration::from_secs(10);

pub(super) struct Poll {
    /// Nacos authorises a whole poll by one namespace, which is sent beside the keys.
    pub namespace: String,
    /// `None` asks for an answer at once.
    pub hold: Option<Duration>,
    pub keep_alive: bool,
    /// Whether the server is known to be a tinacos.
    pub inline: bool,
}

#[derive(Default)]
pub(super) struct Changes {
    /// New values, and `None` for deletions.
    pub values: Vec<(Key, Option<Config>)>,
    /// Keys that changed and need a get.
    pub fetch: Vec<Key>,
    /// Whether keys that are not mentioned may have changed too.
    pub more: bool,
    pub inline: bool,
}

impl Shared {
    /// Asks the server for one value.
    pub(super) fn fetch(&self, agent: &Agent, key: &Key) -> Result<Option<Config>, Error> {
        let request = self.reading(Method::GET, wire::CONFIGS).key(key);
        let mut pauses = [10, 50, 200].map(Duration::from_millis).into_iter();
        loop {
            match self.transport.exchange(agent, &request, |answer| read_config(key, answer)) {
                Err(error) if error.is_absence() => return Ok(None),
                // Nacos says this while the config is being written.
                Err(error @ Error::Server { status: 409, .. }) => {
                    std::thread::sleep(pauses.next().ok_or(error)?);
                }
                outcome => return outcome.map(Some),
            }
        }
    }

    pub(super) fn publish(&self, key: &Key, publish: &Publish) -> Result<(), Error> {
        publish.check()?;
        let mut request = Request::new(Method::POST, wire::CONFIGS).key(key);
        for (name, value) in publish.metadata.params() {
            request = request.param(name, value);
        }
        request = match &publish.variant {
            Variant::Base => request,
            Variant::Tag(tag) => request.param("tag", tag),
            Variant::Beta => {
                let ips: Vec<_> = publish.beta_ips.iter().map(ToString::to_string).collect();
                request.header(wire::BETA_IPS, ips.join(","))
            }
        };
        if publish.variant != Variant::Base || publish.expect.is_some() {
            self.require_variants(key)?;
        }
        if publish.expect.is_some() {
            self.require_compare_and_set()?;
        }
        request = match publish.expect {
            // Sent twice, it would lose against itself and report a conflict.
            Some(expect) => request.header(wire::CAS_MD5, expect.to_string()),
            None => request.repeatable(),
        };
        self.write(request.param("content", &publish.content))
    }

    pub(super) fn remove(&self, key: &Key, tag: Option<&str>) -> Result<(), Error> {
        let mut request = Request::new(Method::DELETE, wire::CONFIGS).key(key).repeatable();
        if let Some(tag) = tag {
            Variant::Tag(tag.into()).check()?;
            self.require_variants(key)?;
            request = request.param("tag", tag);
        }
        self.write(request)
    }

    fn write(&self, mut request: Request) -> Result<(), Error> {
        if let Some(author) = &self.author {
            request = request.param("src_user", author);
        }
        self.transport.exchange(self.transport.agent(), &request, |answer| {
            let done = answer.body.trim_ascii() == b"true";
            done.then_some(()).ok_or_else(|| "the write was not acknowledged".into())
        })
    }

    pub(super) fn poll_request<'a>(
        &self,
        poll: &Poll,
        keys: impl Iterator<Item = (&'a Key, Option<Md5>)>,
    ) -> Request {
        let mut keys = keys.peekable();
        let pieces = std::iter::from_fn(|| {
            keys.peek()?;
            Some(listen::encode_poll(keys.by_ref().take(64)))
        });
        let asked = poll.hold.unwrap_or(self.poll_timeout);
        let mut request = self
            .reading(Method::POST, wire::LISTENER)
            .namespace(&poll.namespace)
            .long_param(wire::LISTENING_CONFIGS, pieces)
            .header(wire::POLL_TIMEOUT, asked.as_millis().to_string())
            .header(wire::INLINE, "true");
        request = match poll.hold {
            Some(hold) if poll.inline => request.held(hold),
            Some(hold) => request.held(hold.max(SHORTEST_NACOS_HOLD)),
            None => request.header(wire::NO_HANGUP, "true"),
        };
        if poll.keep_alive { request } else { request.header("Connection", "close") }
    }

    pub(super) fn poll(&self, agent: &Agent, request: &Request) -> Result<Changes, Error> {
        self.transport.exchange(agent, request, read_changes)
    }

    fn reading(&self, method: Method, path: &str) -> Request {
        let request = Request::new(method, path).repeatable().answer_limit(limits::BODY_BYTES);
        match &self.tag {
            Some(tag) => request.header(wire::TAG, urlencoding::encode(tag)),
            None => request,
        }
    }
}

fn read_config(key: &Key, answer: Response) -> Result<Config, String> {
    let declared = answer.header(wire::CONFIG_TYPE).and_then(|name| name.parse().ok());
    let details = Details {
        config_type: declared.unwrap_or_else(|| Details::implied_by(key).config_type),
        beta: answer.header(wire::IS_BETA) == Some("true"),
        data_key: answer.header(wire::DATA_KEY).map(Into::into),
    };
    let md5 = answer.header(wire::CONTENT_MD5).and_then(|hex| hex.parse().ok());
    // A captive portal's page must not become the config.
    if md5.is_none() && answer.is_web_page() {
        return Err("the answer is a web page, not a config".into());
    }
    let content = str::from_utf8(&answer.body).map_err(|_| "the content is not UTF-8")?;
    checked(key.clone(), content.into(), details, md5)
}

fn checked(
    key: Key,
    content: std::sync::Arc<str>,
    details: Details,
    md5: Option<Md5>,
) -> Result<Config, String> {
    let config = Config::new(key, content, details, Source::Server, SystemTime::now());
    if md5.is_some_and(|md5| md5 != config.md5()) {
        return Err(format!("the content of {} does not match its Content-MD5", config.key()));
    }
    Ok(config)
}

fn read_changes(answer: Response) -> Result<Changes, String> {
    if answer.header(wire::INLINE) != Some("true") {
        let fetch = listen::decode_changed(&answer.body).map_err(|invalid| invalid.to_string())?;
        return Ok(Changes { fetch, ..Changes::default() });
    }
    // The parser's own message could quote content.
    let InlineAnswer { configs, deleted, mut fetch, more } =
        serde_json::from_slice(&answer.body).map_err(|_| "the answer to a poll is malformed")?;
    drop(answer);
    let mut values = Vec::with_capacity(configs.len() + deleted.len());
    values.extend(deleted.into_iter().map(|key| (key, None)));
    for config in configs {
        let data_key = config.encrypted_data_key.filter(|key| !key.is_empty()).map(Into::into);
        let details = Details { config_type: config.config_type, beta: config.beta, data_key };
        match checked(config.key.clone(), config.content, details, Some(config.md5)) {
            Ok(value) => values.push((config.key, Some(value))),
            Err(_) => fetch.push(config.key),
        }
    }
    Ok(Changes { values, fetch, more, inline: true })
}
