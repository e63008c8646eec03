//! What each kind of change does inside a transaction.
//!
//! An edit refuses before its first write, so the others in its batch are not rolled back with it.

use super::directory::MirrorMark;
use crate::protocol::admin::{ImportReport, Policy};
use crate::protocol::{Expect, Key, Md5, Metadata, Publish, Variant};
use crate::server::error::{Error, Result};
use crate::server::store::{Actor, Content, Details, Slot, Transaction};

/// The beta and the tags of one key, together.
const MAX_VARIANTS: usize = 100;

/// A publish that [`Catalog::draft`](super::Catalog::draft) has checked and hashed.
pub(crate) struct Draft {
    pub key: Key,
    variant: Variant,
    content: Content,
    details: Details,
    expect: Option<Expect>,
    keeps_metadata: bool,
}

impl Draft {
    pub(super) fn new(key: Key, publish: Publish) -> Self {
        let Publish { content, metadata, variant, beta_ips, expect } = publish;
        let content = Content { md5: Md5::of(&content), text: content.into() };
        let details = Details { metadata, beta_ips };
        Self { key, variant, content, details, expect, keeps_metadata: true }
    }

    /// Metadata that the draft lacks is cleared instead of kept.
    pub fn replacing_metadata(self) -> Self {
        Self { keeps_metadata: false, ..self }
    }

    /// The metadata that results from writing this over `slot`.
    fn merged(&self, slot: Option<&Slot>) -> Metadata {
        let kept = slot.filter(|slot| slot.md5.is_some() && self.keeps_metadata);
        let mut merged = kept.map(|slot| slot.details.metadata.clone()).unwrap_or_default();
        merged.encrypted_data_key = None;
        let mut sent = self.details.metadata.clone();
        merged.config_type = sent.config_type.or(merged.config_type);
        for ((_, merged), (_, sent)) in merged.texts_mut().into_iter().zip(sent.texts_mut()) {
            if let Some(sent) = sent.take() {
                *merged = Some(sent).filter(|sent| !sent.is_empty());
            }
        }
        merged
    }
}

fn require(expect: Option<Expect>, slot: Option<&Slot>) -> Result<()> {
    let found = slot.and_then(|slot| slot.md5).map_or(Expect::Absent, Expect::Md5);
    if expect.is_some_and(|expect| expect != found) {
        return Err(Error::Conflict("Cas publish fail, server md5 may have changed.".into()));
    }
    Ok(())
}

pub(crate) fn publish(tx: &mut Transaction, draft: Draft, actor: &Actor) -> Result<()> {
    let slot = tx.slot(&draft.key, &draft.variant)?;
    require(draft.expect, slot.as_ref())?;
    let is_new = slot.as_ref().is_none_or(|slot| slot.md5.is_none());
    if is_new && draft.variant != Variant::Base && tx.variants(&draft.key)?.len() > MAX_VARIANTS {
        return Err(Error::malformed(format_args!("too many tags, over {MAX_VARIANTS}")));
    }
    let details = Details { metadata: draft.merged(slot.as_ref()), ..draft.details };
    tx.write((draft.key, draft.variant, slot.as_ref()), Some(draft.content), details, actor)
}

/// Removing the base takes the beta and the tags with it. Returns whether there was anything.
pub(crate) fn remove(
    tx: &mut Transaction,
    key: &Key,
    variant: &Variant,
    actor: &Actor,
) -> Result<bool> {
    let mut doomed = tx.variants(key)?;
    doomed.retain(|found| *variant == Variant::Base || found == variant);
    for variant in &doomed {
        let slot = tx.slot(key, variant)?;
        let config_type = slot.as_ref().and_then(|slot| slot.details.metadata.config_type);
        let metadata = Metadata { config_type, ..Metadata::default() };
        let details = Details { metadata, ..Details::default() };
        tx.write((key.clone(), variant.clone(), slot.as_ref()), None, details, actor)?;
    }
    Ok(!doomed.is_empty())
}

/// Publishes `base`, which was drafted from the beta at `beta_revision`, and ends that beta.
pub(crate) fn promote(
    tx: &mut Transaction,
    base: Draft,
    beta_revision: u64,
    actor: &Actor,
) -> Result<()> {
    let key = base.key.clone();
    if tx.slot(&key, &Variant::Beta)?.is_none_or(|beta| beta.revision != beta_revision) {
        return Err(Error::Conflict("the beta has just changed".into()));
    }
    publish(tx, base, actor)?;
    remove(tx, &key, &Variant::Beta, actor).map(drop)
}

/// Stores what a mirror's upstream has, or that it has nothing.
pub(crate) fn copy(
    tx: &mut Transaction,
    key: Key,
    theirs: Option<Publish>,
    actor: &Actor,
) -> Result<()> {
    if let Some(theirs) = theirs {
        return publish(tx, Draft::new(key, theirs).replacing_metadata(), actor);
    }
    match tx.slot(&key, &Variant::Base)? {
        Some(slot) if slot.md5.is_none() => Ok(()),
        slot => tx.write((key, Variant::Base, slot.as_ref()), None, Details::default(), actor),
    }
}

pub(crate) fn mark_as_mirror(tx: &mut Transaction) -> Result<()> {
    tx.set_record("mirror", Some(&MirrorMark), &Actor::default())
}

/// What an import would do, and the drafts that it would write.
pub(crate) struct Plan {
    pub report: ImportReport,
    writes: Vec<Draft>,
}

impl Plan {
    pub fn new(tx: &mut Transaction, drafts: Vec<Draft>, policy: Policy) -> Result<Self> {
        let (mut report, mut writes) = (ImportReport::default(), Vec::new());
        tx.read_ahead(drafts.iter().map(|draft| &draft.key))?;
        let mut seen = std::collections::HashSet::new();
        for draft in drafts {
            if !seen.insert(draft.key.clone()) {
                return Err(Error::malformed(format_args!("{} is named twice", draft.key)));
            }
            let slot = tx.slot(&draft.key, &draft.variant)?.filter(|slot| slot.md5.is_some());
            let is_same = |slot: &Slot| {
                slot.md5 == Some(draft.content.md5)
                    && same(&slot.details.metadata, draft.merged(Some(slot)))
            };
            let (list, written) = match (slot, policy) {
                (None, _) => (&mut report.created, true),
                (Some(slot), _) if is_same(&slot) => (&mut report.unchanged, false),
                (_, Policy::Overwrite) => (&mut report.updated, true),
                (_, Policy::Skip) => (&mut report.skipped, false),
                (_, Policy::Abort) => (&mut report.conflicts, false),
            };
            list.push(draft.key.clone());
            writes.extend(written.then_some(draft));
        }
        Ok(Self { report, writes })
    }

    /// Writes everything, or nothing if there are conflicts.
    pub fn apply(mut self, tx: &mut Transaction, actor: &Actor) -> Result<ImportReport> {
        if self.report.conflicts.is_empty() {
            self.writes.into_iter().try_for_each(|draft| publish(tx, draft, actor))?;
            self.report.applied = true;
        }
        Ok(self.report)
    }
}

/// An export writes "no type" as `text`, so the two are one.
fn same(stored: &Metadata, mut merged: Metadata) -> bool {
    if stored.config_type.unwrap_or_default() == merged.config_type.unwrap_or_default() {
        merged.config_type = stored.config_type;
    }
    *stored == merged
}
