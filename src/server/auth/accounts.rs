//! Changes to users, roles and permissions.

use super::permission::{ADMIN_ROLE, check_permission};
use crate::protocol::admin::Permission;
use crate::protocol::{Invalid, check_length};
use crate::server::catalog::{Role, User};
use crate::server::error::{Error, Result};
use crate::server::store::{Actor, Transaction};

pub(crate) const ADMIN: &str = "admin";

fn check_name(field: &str, name: &str) -> Result<(), Invalid> {
    check_length(field, name, 64)?;
    let allowed = |c: char| c.is_alphanumeric() || "_-.@".contains(c);
    if name.is_empty() || !name.chars().all(allowed) {
        return Err(Invalid::value(field, name, "use one or more letters, digits or _ - . @"));
    }
    Ok(())
}

/// Edits accounts for one actor. Like every edit, each call refuses before it writes.
pub(crate) struct Accounts<'a, 'tx> {
    pub tx: &'a mut Transaction<'tx>,
    pub actor: &'a Actor,
}

impl Accounts<'_, '_> {
    fn user(&mut self, name: &str) -> Result<User> {
        self.tx
            .record(name)?
            .ok_or_else(|| Error::malformed(format_args!("user {name:?} not exist!")))
    }

    fn holders(&mut self, role: &str) -> Result<Vec<(String, User)>> {
        let mut users = self.tx.records::<User>()?;
        users.retain(|(_, user)| user.roles.iter().any(|held| held == role));
        Ok(users)
    }

    /// With `permissions`, the user also gets a role of the same name that has them.
    pub fn create(
        &mut self,
        name: &str,
        hash: String,
        is_admin: bool,
        permissions: Vec<Permission>,
    ) -> Result<()> {
        check_name("username", name)?;
        permissions.iter().try_for_each(check_permission)?;
        if self.tx.record::<User>(name)?.is_some() {
            return Err(Error::malformed(format_args!("user '{name}' already exist!")));
        }
        let mut roles = Vec::from_iter(is_admin.then(|| ADMIN_ROLE.to_owned()));
        if !permissions.is_empty() {
            if name == ADMIN_ROLE || self.tx.record::<Role>(name)?.is_some() {
                return Err(Error::Conflict(format!("a role is already named '{name}'")));
            }
            self.tx.set_record(name, Some(&Role { permissions }), self.actor)?;
            roles.push(name.into());
        }
        self.tx.set_record(name, Some(&User::new(hash, roles)), self.actor)
    }

    /// Creates `admin`, or gives it a new password and its role back.
    pub fn reset_admin(&mut self, hash: String) -> Result<()> {
        self.tx.set_record(ADMIN, Some(&User::new(hash, vec![ADMIN_ROLE.into()])), self.actor)
    }

    pub fn has_admin(&mut self) -> Result<bool> {
        Ok(!self.holders(ADMIN_ROLE)?.is_empty())
    }

    pub fn set_password(&mut self, name: &str, hash: String) -> Result<()> {
        let user = User::new(hash, self.user(name)?.roles);
        self.tx.set_record(name, Some(&user), self.actor)
    }

    /// The user's own role goes too, unless others have it.
    pub fn delete(&mut self, name: &str) -> Result<()> {
        let user = self.user(name)?;
        if user.is_admin() && self.holders(ADMIN_ROLE)?.len() == 1 {
            return Err(Error::malformed(format_args!(
                "cannot delete admin: {name} is the last one"
            )));
        }
        self.tx.set_record::<User>(name, None, self.actor)?;
        if user.roles.iter().any(|role| role == name) && self.holders(name)?.is_empty() {
            self.tx.set_record::<Role>(name, None, self.actor)?;
        }
        Ok(())
    }

    pub fn add_role(&mut self, name: &str, role: &str) -> Result<()> {
        check_name("role", role)?;
        if role == ADMIN_ROLE {
            return Err(Error::malformed("role 'ROLE_ADMIN' is not permitted to create!"));
        }
        let mut user = self.user(name)?;
        if user.roles.iter().any(|held| held == role) {
            return Ok(());
        }
        if self.tx.record::<Role>(role)?.is_none() {
            self.tx.set_record(role, Some(&Role::default()), self.actor)?;
        }
        user.roles.push(role.into());
        self.tx.set_record(name, Some(&user), self.actor)
    }

    /// Takes a role from one user. Without a user, ends the role and its permissions.
    pub fn remove_role(&mut self, name: Option<&str>, role: &str) -> Result<()> {
        let (losers, keepers): (Vec<_>, Vec<_>) = self
            .holders(role)?
            .into_iter()
            .partition(|(holder, _)| name.is_none_or(|name| name == holder));
        if role == ADMIN_ROLE && keepers.is_empty() {
            return Err(Error::malformed("cannot take ROLE_ADMIN from the last admin"));
        }
        for (holder, mut user) in losers {
            user.roles.retain(|held| held != role);
            self.tx.set_record(&holder, Some(&user), self.actor)?;
        }
        if name.is_none() && self.tx.record::<Role>(role)?.is_some() {
            self.tx.set_record::<Role>(role, None, self.actor)?;
        }
        Ok(())
    }

    pub fn set_permission(
        &mut self,
        role: &str,
        permission: Permission,
        granted: bool,
    ) -> Result<()> {
        check_permission(&permission)?;
        let found = self.tx.record::<Role>(role)?;
        let mut record =
            found.ok_or_else(|| Error::malformed(format_args!("role {role:?} not found!")))?;
        record.permissions.retain(|held| *held != permission);
        record.permissions.extend(granted.then_some(permission));
        self.tx.set_record(role, Some(&record), self.actor)
    }
}
