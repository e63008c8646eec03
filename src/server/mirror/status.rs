//! How the link is doing, and how old the copy is.

use std::time::Duration;

use super::Mirror;
use super::updates::BETA_LABEL;
use crate::protocol::Key;
use crate::protocol::admin::Upstream;
use crate::server::store::now_millis;

impl Mirror {
    pub fn status(&self) -> Upstream {
        let link = self.client.status();
        // `None` where the copy has not been current since the start.
        let mut age =
            link.last_answer.map(|at| if link.up { Duration::ZERO } else { at.elapsed() });
        let state = self.state();
        for (key, watched) in &state.keys {
            if let Some(trouble) = watched.trouble.as_ref().filter(|_| self.has_seen(key)) {
                age = age.filter(|_| watched.was_current).map(|a| a.max(trouble.since.elapsed()));
            }
        }
        let (up, keys) = (link.up && state.locked_out.is_none(), state.keys.len() as u64);
        // Counted and not named, since every user may see this.
        let troubled = state.keys.values().filter(|watched| watched.trouble.is_some()).count();
        let refusals = (troubled > 0)
            .then(|| format!("{troubled} of {keys} configs cannot be copied; the log says why"));
        let outage = link.problem.map(|problem| problem.to_string());
        let problem = outage.or(state.locked_out.clone()).or(refusals);
        drop(state);
        let age_seconds = age.map(|age| age.as_secs()).or_else(|| self.seconds_since_last_change());
        Upstream { address: link.server, up, problem, age_seconds, keys, betas: self.betas() }
    }

    /// An idle mirror writes nothing, so after a restart only its last change has a time.
    fn seconds_since_last_change(&self) -> Option<u64> {
        let mut latest = None;
        self.catalog.scan(None, |_, entry| {
            latest = latest.max(entry.base.as_ref().map(|base| base.time));
        });
        latest.map(|time| now_millis().saturating_sub(time) / 1_000)
    }

    /// The keys for which the site is served a beta release.
    pub(super) fn betas(&self) -> Vec<Key> {
        let mut betas = Vec::new();
        self.catalog.scan(None, |key, entry| {
            let labels = entry.live().and_then(|base| base.text(|metadata| &metadata.config_tags));
            betas.extend((labels == Some(BETA_LABEL)).then(|| key.clone()));
        });
        betas
    }
}
