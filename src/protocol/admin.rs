//! The JSON that the operator's endpoints exchange. Times are milliseconds since 1970.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ConfigType, Invalid, Key, Md5, Metadata};

/// One page of a longer list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    /// Items on all pages together.
    pub total_count: u64,
    /// This page's number, from 1.
    pub page_number: u64,
    /// How many pages there are.
    pub pages_available: u64,
    /// This page's items.
    pub page_items: Vec<T>,
}

/// A config in a list, without its content.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// The number by which Nacos's endpoints name the config.
    pub id: u64,
    /// The config's name.
    #[serde(flatten)]
    pub key: Key,
    /// The content's format.
    #[serde(rename = "type")]
    pub config_type: ConfigType,
    /// The base content's checksum; `None` if it is deleted, or there is only a beta or a tag.
    pub md5: Option<Md5>,
    /// Bytes of base content.
    pub size: u64,
    /// The revision of the last change.
    pub revision: u64,
    /// When that was.
    pub time: u64,
    /// The description.
    pub desc: Option<String>,
    /// Whether a beta release is in force.
    pub beta: bool,
    /// The tags that have content of their own.
    pub tags: Vec<String>,
}

/// What a change did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    /// There was no content before.
    Create,
    /// It replaced content.
    Update,
    /// It removed the content.
    Delete,
}

/// A config as one change left it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    /// The change's place among all changes to the store.
    pub revision: u64,
    /// What the change did.
    pub operation: Operation,
    /// When it was made, by the server's wall clock.
    pub time: u64,
    /// Who made it; empty if unknown.
    pub author: String,
    /// The address that it came from; empty if it came from the server's own process.
    pub source: String,
    /// The content's checksum; `None` for a deletion.
    pub md5: Option<Md5>,
    /// Bytes of content.
    pub size: u64,
    /// The metadata.
    #[serde(flatten)]
    pub metadata: Metadata,
    /// The hosts of a beta release.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub beta_ips: Vec<IpAddr>,
    /// The content. Lists and deletions have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Arc<str>>,
}

/// A host that watches a config, or did so a moment ago.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listener {
    /// The host's address.
    pub address: IpAddr,
    /// The checksum that it last reported; `None` if it had no content.
    pub md5: Option<Md5>,
    /// Whether that is what it would be served now.
    pub current: bool,
    /// Whether it is in the config's beta release.
    pub beta: bool,
    /// The tag that it watches under.
    pub tag: Option<String>,
    /// Seconds since its last poll ended; 0 while one is held.
    pub idle_seconds: u64,
}

/// A namespace, in Nacos's shape.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Namespace {
    /// The id that keys use; empty for the default namespace.
    #[serde(rename = "namespace")]
    pub id: String,
    /// The name to show.
    #[serde(rename = "namespaceShowName")]
    pub name: String,
    /// A description.
    #[serde(rename = "namespaceDesc", default)]
    pub desc: Option<String>,
    /// How many configs it holds.
    #[serde(rename = "configCount", default)]
    pub config_count: u64,
}

/// What an import or a clone does about a config that exists already.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Policy {
    /// Change nothing at all.
    #[default]
    Abort,
    /// Leave that config as it is.
    Skip,
    /// Replace that config.
    Overwrite,
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Abort => "ABORT",
            Self::Skip => "SKIP",
            Self::Overwrite => "OVERWRITE",
        })
    }
}

impl FromStr for Policy {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        [Self::Abort, Self::Skip, Self::Overwrite]
            .into_iter()
            .find(|policy| name.eq_ignore_ascii_case(&policy.to_string()))
            .ok_or_else(|| Invalid::value("policy", name, "use abort, skip or overwrite"))
    }
}

/// What an import did, or would do. Each config is in one list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImportReport {
    /// False after a dry run, and when there are `conflicts`: then nothing was written.
    pub applied: bool,
    /// Configs that did not exist.
    pub created: Vec<Key>,
    /// Configs that [`Policy::Overwrite`] replaces.
    pub updated: Vec<Key>,
    /// Configs that exist with the same content and metadata. No policy writes them again.
    pub unchanged: Vec<Key>,
    /// Configs that differ, and that [`Policy::Skip`] leaves.
    pub skipped: Vec<Key>,
    /// Configs that differ, and stop the import under [`Policy::Abort`].
    pub conflicts: Vec<Key>,
}

/// The right to read (`r`), write (`w`) or do both (`rw`) to the configs that a resource matches.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permission {
    /// `namespace:group:config/dataId`, where `*` in a part matches any text.
    pub resource: String,
    /// `r`, `w` or `rw`.
    pub action: String,
}

/// A user, or the caller of a request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// The name; empty for the caller when access control is off.
    pub username: String,
    /// Whether the user may do everything.
    pub admin: bool,
    /// The user's roles.
    pub roles: Vec<String>,
    /// What those roles allow.
    pub permissions: Vec<Permission>,
}

/// The answer to a login.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Login {
    /// What later requests carry in place of the password.
    pub access_token: String,
    /// Seconds for which the token is good.
    pub token_ttl: u64,
    /// Whether the user may do everything.
    #[serde(default)]
    pub global_admin: bool,
    /// The user's name.
    #[serde(default)]
    pub username: String,
}

/// How a server is doing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The version of tinacos.
    pub version: String,
    /// `standalone`, `cluster` or `mirror`.
    pub mode: String,
    /// Why the store cannot be written, if it cannot.
    pub problem: Option<String>,
    /// Whether access control is on.
    pub auth: bool,
    /// Seconds since the server started.
    pub uptime_seconds: u64,
    /// The last revision that this server has read.
    pub revision: u64,
    /// Configs that exist.
    pub configs: u64,
    /// Polls that are held now.
    pub held_polls: u64,
    /// Bytes that the store takes, history included.
    pub store_bytes: u64,
    /// The members of a cluster; otherwise empty.
    pub nodes: Vec<Node>,
    /// A mirror's link.
    pub upstream: Option<Upstream>,
}

/// A member of a cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    /// Its `host:port`.
    pub address: String,
    /// Whether it is alive.
    pub up: bool,
    /// Whether it is the node that answered.
    pub is_self: bool,
    /// The last revision that it is known to have read.
    pub revision: u64,
    /// Polls that it holds.
    pub held_polls: u64,
}

/// A mirror's link to the server that it copies.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Upstream {
    /// Where that server is.
    pub address: String,
    /// Whether it answers, and accepts the mirror's account.
    pub up: bool,
    /// Why the copy is not kept current, if it is not.
    pub problem: Option<String>,
    /// Seconds since the copy was last known to be current; `None` if it never was.
    pub age_seconds: Option<u64>,
    /// Keys that are watched there.
    pub keys: u64,
    /// Keys for which the whole site is served a beta release.
    pub betas: Vec<Key>,
}
