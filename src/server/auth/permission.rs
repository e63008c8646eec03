//! Who a caller is, and what that lets them touch.

use std::sync::Arc;

use crate::protocol::admin::{Account, Permission};
use crate::protocol::wire::LACKS_RIGHT;
use crate::protocol::{Invalid, Key, normalize_namespace};
use crate::server::catalog::{Directory, Role, User};
use crate::server::error::{Error, Result};
use crate::server::glob;

pub(crate) const ADMIN_ROLE: &str = "ROLE_ADMIN";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Action {
    Read,
    Write,
}

impl Action {
    fn is_in(self, permission: &Permission) -> bool {
        permission.action.contains(if self == Self::Read { 'r' } else { 'w' })
    }
}

/// The default may do nothing.
#[derive(Clone, Default)]
pub(crate) struct Caller {
    user: Option<(Arc<str>, Arc<User>)>,
    pub is_admin: bool,
    roles: Vec<Arc<Role>>,
    generation: u64,
}

impl Caller {
    /// Everybody, while access control is off.
    pub fn unrestricted() -> Self {
        Self { is_admin: true, ..Self::default() }
    }

    pub fn named(directory: &Directory, name: &str) -> Option<Self> {
        let (name, user) = directory.users.get_key_value(name)?;
        Some(Self {
            is_admin: user.is_admin(),
            roles: user
                .roles
                .iter()
                .filter_map(|role| directory.roles.get(&**role).cloned())
                .collect(),
            user: Some((name.clone(), user.clone())),
            generation: directory.generation,
        })
    }

    pub fn name(&self) -> Option<&str> {
        self.user.as_ref().map(|(name, _)| &**name)
    }

    pub(super) fn user(&self) -> Option<&User> {
        self.user.as_ref().map(|(_, user)| &**user)
    }

    /// `None` if no account has changed since this caller was recognised. Otherwise the caller as
    /// of now, who may do nothing if the user or the password is gone.
    pub fn renewed(&self, directory: &Directory) -> Option<Self> {
        let (name, user) =
            self.user.as_ref().filter(|_| self.generation != directory.generation)?;
        let same_password = |now: &Self| now.user().is_some_and(|now| now.hash == user.hash);
        Some(Self::named(directory, name).filter(same_password).unwrap_or_default())
    }

    fn permissions(&self) -> impl Iterator<Item = &Permission> {
        self.roles.iter().flat_map(|role| &role.permissions)
    }

    pub fn may(&self, action: Action, key: &Key) -> bool {
        let covers = |patterns: [&str; 3]| {
            let names = <[&str; 3]>::from(key.parts());
            patterns.into_iter().zip(names).all(|(pattern, name)| glob::matches(pattern, name))
        };
        self.is_admin
            || self.permissions().any(|permission| {
                action.is_in(permission) && patterns(&permission.resource).is_some_and(covers)
            })
    }

    pub fn require(&self, action: Action, key: &Key) -> Result<()> {
        let verb = if action == Action::Read { "read" } else { "write" };
        self.may(action, key)
            .then_some(())
            .ok_or_else(|| forbidden(format_args!("may not {verb} {key}")))
    }

    /// Whether the caller has any right in the namespace.
    pub fn sees_namespace(&self, id: &str) -> bool {
        self.may_in_namespace(Action::Read, id) || self.may_in_namespace(Action::Write, id)
    }

    /// Whether the caller may do this to some config of the namespace.
    pub fn may_in_namespace(&self, action: Action, id: &str) -> bool {
        let granting = self.permissions().filter(|permission| action.is_in(permission));
        let mut resources = granting.filter_map(|permission| patterns(&permission.resource));
        self.is_admin || resources.any(|[namespace, ..]| glob::matches(namespace, id))
    }

    pub fn account(&self) -> Account {
        Account {
            username: self.name().unwrap_or_default().into(),
            admin: self.is_admin,
            roles: self.user().map(|user| user.roles.clone()).unwrap_or_default(),
            permissions: self.permissions().cloned().collect(),
        }
    }
}

impl User {
    pub fn is_admin(&self) -> bool {
        self.roles.iter().any(|role| role == ADMIN_ROLE)
    }
}

pub(crate) fn forbidden(cause: impl std::fmt::Display) -> Error {
    Error::Forbidden(format!("{LACKS_RIGHT}! This user {cause}"))
}

/// The patterns for namespace, group and data id. Each is matched by itself: names may hold a `:`,
/// and a pattern for one part must not reach into the next.
fn patterns(resource: &str) -> Option<[&str; 3]> {
    if resource == "*" {
        return Some(["*"; 3]);
    }
    let (namespace, rest) = resource.split_once(':')?;
    let (group, data_id) = match rest.split_once(":config/") {
        Some(parts) => parts,
        None if rest == "*" => ("*", "*"),
        None => (rest.strip_suffix(":*")?, "*"),
    };
    Some([normalize_namespace(namespace), group, data_id])
}

pub(crate) fn check_permission(
    Permission { resource, action }: &Permission,
) -> Result<(), Invalid> {
    if !["r", "w", "rw"].contains(&action.as_str()) {
        return Err(Invalid::value("action", action, "use r, w or rw"));
    }
    let allowed = |c: char| c.is_alphanumeric() || "_-.:*".contains(c);
    let parts = patterns(resource).filter(|_| resource.len() <= 1024);
    if !parts.is_some_and(|parts| parts.concat().chars().all(allowed)) {
        let rule = "use namespace:group:config/dataId, where * matches any text";
        return Err(Invalid::value("resource", resource, rule));
    }
    Ok(())
}
