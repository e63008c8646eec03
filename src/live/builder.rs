use std::fmt::Display;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::follower::{Follower, Rules, Slot};
use super::{Error, Live};
use crate::client::{self, Client, Config, Update};
use crate::{ConfigType, Key};

/// The choices for a [`Live`] config, from [`Client::live_builder`].
///
/// ```
/// #[derive(serde::Deserialize)]
/// struct Pump {
///     rpm: u32,
/// }
///
/// # let cache = tempfile::tempdir()?;
/// let client = tinacos::client::Client::builder("127.0.0.1:1").cache_dir(cache.path()).build()?;
/// let pump = client
///     .live_builder("pump.properties")
///     .check(|pump: &Pump| if pump.rpm <= 3000 { Ok(()) } else { Err("too fast") })
///     .fallback(Pump { rpm: 600 })
///     .start_at_once()?;
/// assert_eq!(pump.get().rpm, 600);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Builder<T> {
    client: Client,
    key: Result<Key, client::Error>,
    rules: Rules<T>,
    fallback: Option<T>,
}

impl<T> Builder<T> {
    pub(super) fn new(client: Client, key: Result<Key, client::Error>) -> Self {
        let rules =
            Rules { config_type: None, check: Box::new(|_| Ok(())), report: Box::new(|_| ()) };
        Self { client, key, rules, fallback: None }
    }

    /// Reads the content as this type, whatever was published or the id's extension says.
    pub fn config_type(mut self, config_type: ConfigType) -> Self {
        self.rules.config_type = Some(config_type);
        self
    }

    /// Takes only values that pass `check`. The fallback is not checked.
    pub fn check<Reason: Display>(
        mut self,
        mut check: impl FnMut(&T) -> Result<(), Reason> + Send + 'static,
    ) -> Self {
        self.rules.check = Box::new(move |value| check(value).map_err(|why| why.to_string()));
        self
    }

    /// Calls `report` once for each new [problem](Live::problem). Problems are logged in any case.
    pub fn on_problem(mut self, report: impl FnMut(&Error) + Send + 'static) -> Self {
        self.rules.report = Box::new(report);
        self
    }

    /// The value to use until a good one is found. Without it, the start fails in that case.
    pub fn fallback(mut self, value: T) -> Self {
        self.fallback = Some(value);
        self
    }
}

impl<T: DeserializeOwned + Send + Sync + 'static> Builder<T> {
    /// Starts from what [`Client::get`] gives, so it waits for the server up to the timeout.
    ///
    /// If that is no good value, the last good one is used, and failing that the fallback.
    /// A refusal or a failed login is an error all the same.
    pub fn start(self) -> Result<Live<T>, Error> {
        self.begin(false)
    }

    /// Starts from the failover file, the snapshot, the last good value or the fallback, without
    /// the network. Only if there is none of them does it wait as [`start`](Self::start) does.
    pub fn start_at_once(self) -> Result<Live<T>, Error> {
        self.begin(true)
    }

    fn begin(self, at_once: bool) -> Result<Live<T>, Error> {
        let mut follower = Follower::new(self.client, self.key?, self.rules, self.fallback);
        let first = |follower: &mut Follower<T>, config: Result<Config, Error>| {
            let version = config.and_then(|config| follower.judge(config));
            version.or_else(|error| follower.last_good().ok_or(error))
        };
        let key = follower.key.clone();
        let or_missing = |config: Option<Config>| config.ok_or(Error::NotFound(key.clone()));

        let local = at_once.then(|| or_missing(follower.client.get_local(&key)));
        let (version, answer) = match local
            .clone()
            .and_then(|local| first(&mut follower, local).ok())
        {
            Some(version) => (version, None),
            None => match follower.client.get(&key) {
                Ok(answer) => (first(&mut follower, or_missing(answer.clone()))?, Some(answer)),
                Err(error) if error.is_outage() => (first(&mut follower, Err(error.into()))?, None),
                Err(error) => return Err(error.into()),
            },
        };
        let slot = Arc::new(Slot::new(version));
        if let Some(answer) = answer.clone() {
            follower.take(&slot, answer.map_or(Update::Absent, Update::Value));
        }
        let (client, followed) = (follower.client.clone(), slot.clone());
        let got = answer.or_else(|| local?.ok().map(Some));
        let watch =
            client.watch_updates(key, got, move |update| follower.take(&followed, update))?;
        Ok(Live { slot, subscription: Arc::new(watch) })
    }
}
