//! Decides when the agent acts: after a burst of changes, and when a retry is due.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Select;

use super::agent::{Agent, Work};
use super::inbox::Inbox;
use super::target::Target;
use super::{Error, FileSync};
use crate::client::{Backoff, Subscription, Update};

const AFTER_FAILURE: Backoff =
    Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(60) };
/// A check may fail for a passing reason, such as DNS. But each try writes a candidate to flash.
const AFTER_REJECTION: Backoff =
    Backoff { first: Duration::from_secs(30), longest: Duration::from_secs(6 * 3600) };
/// A burst is cut off after this many settle times.
const LONGEST_BURST: u32 = 10;

struct Retry {
    failures: u32,
    due: Instant,
}

impl Retry {
    fn after(earlier: Option<&Self>, error: &Error) -> Self {
        let failures = earlier.map_or(1, |retry| retry.failures.saturating_add(1));
        let backoff = if let Error::Check(..) = error { AFTER_REJECTION } else { AFTER_FAILURE };
        Self { failures, due: Instant::now() + backoff.after(failures) }
    }
}

struct Follower<'a> {
    agent: Agent<'a>,
    inbox: Arc<Inbox>,
    watches: BTreeMap<usize, Subscription>,
    file_retries: BTreeMap<usize, Retry>,
    reload_retry: Option<Retry>,
}

pub(super) fn run(agent: Agent) -> Result<(), Error> {
    let plan = agent.plan;
    let inbox = Arc::new(Inbox::new());
    let (watches, file_retries) = Default::default();
    let mut follower = Follower { agent, inbox, watches, file_retries, reload_retry: None };
    // Files that exist are compared by checksum, so a restart downloads only what has changed.
    let missing = (0..plan.files.len()).filter(|&file| !plan.files[file].1.exists());
    follower.update(missing.map(|file| (file, None)).collect());
    follower.watch_all()?;
    log::info!("keeping {} file(s) current", plan.files.len());

    let mut is_first = true;
    while !plan.stop.is_requested() {
        // What is owed at the start waits for the server's first word too.
        if std::mem::take(&mut is_first) || follower.wait_for_change(follower.next_retry()) {
            follower.take_burst();
        }
        follower.retry_files();
        follower.reload_if_due();
        follower.watch_all()?;
    }
    Ok(())
}

fn watch(plan: &FileSync, file: usize, inbox: Arc<Inbox>) -> Result<Subscription, Error> {
    let (key, path) = &plan.files[file];
    let md5 = Target::find(path).ok().and_then(|target| target.md5());
    let post = move |update| match update {
        Update::Value(config) => inbox.post(file, Some(config)),
        Update::Absent | Update::Failed(_) => inbox.post(file, None),
        Update::Current | Update::Unknown => {}
    };
    plan.client.watch_from(key.clone(), md5, post).map_err(|why| Error::Client(key.clone(), why))
}

impl Follower<'_> {
    fn watch_all(&mut self) -> Result<(), Error> {
        for file in 0..self.agent.plan.files.len() {
            if let Entry::Vacant(place) = self.watches.entry(file) {
                place.insert(watch(self.agent.plan, file, self.inbox.clone())?);
            }
        }
        Ok(())
    }

    fn next_retry(&self) -> Option<Instant> {
        self.file_retries.values().chain(&self.reload_retry).map(|retry| retry.due).min()
    }

    /// Returns false at the deadline, or when told to stop.
    fn wait_for_change(&self, deadline: Option<Instant>) -> bool {
        let stop = &self.agent.plan.stop;
        let mut either = Select::new();
        either.recv(&stop.channel);
        either.recv(&self.inbox.bell);
        while !stop.is_requested() {
            if self.inbox.bell.try_recv().is_ok() {
                return true;
            }
            match deadline {
                Some(deadline) if either.ready_deadline(deadline).is_err() => break,
                Some(_) => {}
                None => drop(either.ready()),
            }
        }
        false
    }

    /// Waits for quiet and writes, until no change came in meanwhile.
    ///
    /// A long burst ends once it only repeats files. So a slow download of many files gives one
    /// reload, and a config that never rests cannot put it off.
    fn take_burst(&mut self) {
        let settle = self.agent.plan.settle;
        let (started, mut taken) = (Instant::now(), BTreeSet::new());
        loop {
            let cut_off = Instant::now() + settle * LONGEST_BURST;
            while Instant::now() < cut_off && self.wait_for_change(Some(Instant::now() + settle)) {}
            let work = self.inbox.take();
            taken.extend(work.keys().copied());
            self.file_retries.retain(|file, _| !work.contains_key(file));
            self.update(work);
            let is_young = started.elapsed() < settle * LONGEST_BURST;
            let goes_on = self.inbox.has_any(|file| is_young || !taken.contains(file));
            if !goes_on || self.agent.plan.stop.is_requested() {
                return;
            }
        }
    }

    fn retry_files(&mut self) {
        let due = self.file_retries.iter().filter(|(_, retry)| retry.due <= Instant::now());
        self.update(due.map(|(&file, _)| (file, None)).collect());
    }

    fn update(&mut self, work: Work) {
        let tried: Vec<_> = work.keys().copied().collect();
        let from_watch: BTreeSet<_> =
            work.iter().filter(|(_, c)| c.is_some()).map(|(&file, _)| file).collect();
        let pass = self.agent.update(work);
        // A get may have seen a value that the watch has not. If the config then went back, the
        // watch would never notice, so it starts again from what the file holds. The new watch
        // knows nothing of what the old one has posted, and would not correct it.
        for file in pass.written.iter().filter(|file| !from_watch.contains(file)) {
            self.watches.remove(file);
            self.inbox.distrust(*file);
        }
        if !pass.written.is_empty() {
            // The new file may be what a failed reload or another file's check was missing.
            self.reload_retry = None;
            self.file_retries.values_mut().for_each(|retry| retry.due = Instant::now());
        }
        for file in tried {
            let earlier = self.file_retries.remove(&file);
            let Some(error) = pass.failed.get(&file) else { continue };
            log::log!(
                if earlier.is_none() { log::Level::Warn } else { log::Level::Debug },
                "{error}"
            );
            // The watch tells when a config appears.
            if !matches!(error, Error::NotFound(_)) {
                self.file_retries.insert(file, Retry::after(earlier.as_ref(), error));
            }
        }
    }

    fn reload_if_due(&mut self) {
        let is_due = self.reload_retry.as_ref().is_none_or(|retry| retry.due <= Instant::now());
        if is_due && self.agent.owes_reload() && !self.agent.plan.stop.is_requested() {
            let failure = self.agent.reload().inspect_err(|error| log::warn!("{error}")).err();
            self.reload_retry =
                failure.map(|error| Retry::after(self.reload_retry.as_ref(), &error));
        }
    }
}
