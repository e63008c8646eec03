//! Users, roles, namespaces and secrets: the store's records, all held in memory.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use crate::protocol::admin::Permission;
use crate::server::error::Result;
use crate::server::store::{Record, read_record};

#[derive(Serialize, Deserialize)]
pub(crate) struct User {
    pub hash: String,
    pub roles: Vec<String>,
    /// A quick digest of the password, once the slow hash has confirmed it. Never stored.
    #[serde(skip)]
    pub confirmed: OnceLock<[u8; 32]>,
}

impl User {
    pub fn new(hash: String, roles: Vec<String>) -> Self {
        Self { hash, roles, confirmed: OnceLock::new() }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Role {
    pub permissions: Vec<Permission>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NamespaceRecord {
    pub name: String,
    pub desc: Option<String>,
}

/// Random bytes that only the servers of one store know.
#[derive(Serialize, Deserialize)]
pub(crate) struct Secret(pub [u8; 32]);

/// Marks a mirror's store.
#[derive(Serialize, Deserialize)]
pub(super) struct MirrorMark;

impl Record for MirrorMark {
    const KIND: &'static str = "mode";
}

impl Record for User {
    const KIND: &'static str = "user";
}

impl Record for Role {
    const KIND: &'static str = "role";
}

impl Record for NamespaceRecord {
    const KIND: &'static str = "namespace";
}

impl Record for Secret {
    const KIND: &'static str = "secret";
}

type Named<R> = BTreeMap<Arc<str>, Arc<R>>;

#[derive(Default)]
pub(crate) struct Directory {
    pub users: Named<User>,
    pub roles: Named<Role>,
    pub namespaces: Named<NamespaceRecord>,
    pub secrets: Named<Secret>,
    pub is_mirror: bool,
    /// Moves with every change, so that a decision can tell that it still stands.
    pub generation: u64,
}

impl Directory {
    pub(super) fn apply(&mut self, kind: &str, name: &str, json: &str) -> Result<()> {
        self.generation += 1;
        match kind {
            User::KIND => set(&mut self.users, name, json),
            Role::KIND => set(&mut self.roles, name, json),
            NamespaceRecord::KIND => set(&mut self.namespaces, name, json),
            Secret::KIND => set(&mut self.secrets, name, json),
            _ => {
                self.is_mirror |= kind == MirrorMark::KIND;
                Ok(())
            }
        }
    }
}

fn set<R: Record>(records: &mut Named<R>, name: &str, json: &str) -> Result<()> {
    records.remove(name);
    if !json.is_empty() {
        records.insert(name.into(), Arc::new(read_record(json)?));
    }
    Ok(())
}
