//! Users and what they may do. Each user's own permissions sit in a role of the same name.

use super::call::ME;
use super::{Account, Admin, Error, Permission};
use crate::client::Method;

const OWN_USERS: &str = "/v1/tinacos/users";
const USERS: &str = "/v1/auth/users";
const ROLES: &str = "/v1/auth/roles";
const PERMISSIONS: &str = "/v1/auth/permissions";

/// What a new user may do.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Rights {
    /// Everything, managing users included.
    Admin,
    /// What these permissions allow.
    Only(Vec<Permission>),
}

impl Permission {
    /// The right to read the configs that match. In each name, `*` matches any text.
    pub fn read(namespace: &str, group: &str, data_id: &str) -> Self {
        let namespace = crate::protocol::normalize_namespace(namespace);
        Self { resource: format!("{namespace}:{group}:config/{data_id}"), action: "r".into() }
    }

    /// The right to read and write the configs that match.
    pub fn read_write(namespace: &str, group: &str, data_id: &str) -> Self {
        Self { action: "rw".into(), ..Self::read(namespace, group, data_id) }
    }
}

impl Admin {
    /// The account that this client is logged in with.
    pub fn me(&self) -> Result<Account, Error> {
        self.get(ME, &[])
    }

    /// All users.
    pub fn users(&self) -> Result<Vec<Account>, Error> {
        self.pages(OWN_USERS, &[])
    }

    /// One user.
    pub fn user(&self, name: &str) -> Result<Account, Error> {
        let alike: Vec<Account> = self.pages(OWN_USERS, &[("q", name)])?;
        let found = alike.into_iter().find(|user| user.username == name);
        found.ok_or_else(|| Error::NotFound(format!("user {name:?} does not exist")))
    }

    /// Creates a user with these rights, in one step.
    pub fn create_user(&self, name: &str, password: &str, rights: &Rights) -> Result<(), Error> {
        let (field, value) = match rights {
            Rights::Admin => ("admin", "true".into()),
            Rights::Only(list) => ("permissions", serde_json::json!(list).to_string()),
        };
        self.write(
            Method::POST,
            OWN_USERS,
            &[("name", name), ("newPassword", password), (field, &value)],
        )
    }

    /// Removes a user, whose tokens and held polls end at once.
    pub fn remove_user(&self, name: &str) -> Result<(), Error> {
        self.user(name)?;
        self.write(Method::DELETE, USERS, &[("username", name)])
    }

    /// Changes one's own password, or as an admin anyone's. The user's tokens end at once.
    pub fn set_password(&self, name: &str, password: &str) -> Result<(), Error> {
        if self.me()?.username != name {
            self.user(name)?;
        }
        self.write(Method::PUT, USERS, &[("username", name), ("newPassword", password)])
    }

    /// Gives a user a permission.
    pub fn grant(&self, name: &str, permission: &Permission) -> Result<(), Error> {
        let user = self.user(name)?;
        if user.permissions.contains(permission) {
            return Ok(());
        }
        self.check_role_is_private(name)?;
        if !user.roles.iter().any(|role| role == name) {
            self.write(Method::POST, ROLES, &[("role", name), ("username", name)])?;
        }
        self.write(Method::POST, PERMISSIONS, &naming(name, permission))
    }

    /// Takes away the user's permissions on exactly this resource, whatever their action.
    pub fn revoke(&self, name: &str, resource: &str) -> Result<(), Error> {
        let on_resource = || -> Result<Vec<Permission>, Error> {
            let all = self.user(name)?.permissions.into_iter();
            Ok(all.filter(|permission| permission.resource == resource).collect())
        };
        let held = on_resource()?;
        if held.is_empty() {
            return Err(Error::NotFound(format!("{name:?} has no permission on {resource:?}")));
        }
        self.check_role_is_private(name)?;
        for permission in &held {
            self.write(Method::DELETE, PERMISSIONS, &naming(name, permission))?;
        }
        if !on_resource()?.is_empty() {
            let cause = format!("{name:?} has {resource:?} through another role; change that role");
            return Err(Error::Refused(cause));
        }
        Ok(())
    }

    /// Nacos's endpoints can put others in the role, and a change to it would reach them too.
    fn check_role_is_private(&self, name: &str) -> Result<(), Error> {
        let shares = |user: &Account| user.username != name && user.roles.iter().any(|r| r == name);
        match self.users()?.into_iter().find(shares) {
            Some(Account { username, .. }) => Err(Error::Refused(format!(
                "{username:?} is in the role {name:?} too, and would be changed as well"
            ))),
            None => Ok(()),
        }
    }
}

fn naming<'a>(role: &'a str, permission: &'a Permission) -> [(&'static str, &'a str); 3] {
    [("role", role), ("resource", &permission.resource), ("action", &permission.action)]
}
