//! Logging in, and managing users, roles and permissions.

use serde_json::json;

use super::{Call, Step, replies};
use crate::protocol::admin::{Login, Permission};
use crate::server::auth::accounts::Accounts;
use crate::server::auth::permission::forbidden;
use crate::server::auth::{Caller, password};
use crate::server::error::{Error, Result};
use crate::server::exchange::Reply;

/// With access control off any password passes, so clients that are set up with one still work.
pub(super) fn login(call: &mut Call) -> Result<Step> {
    let (access_token, token_ttl) = match &call.api.auth {
        Some(auth) => (auth.issue(&call.caller), auth.token_ttl.as_secs()),
        None => ("access-control-is-off".into(), 18_000),
    };
    let bearer = format!("Bearer {access_token}");
    let username = call.params.get("username").unwrap_or_default().into();
    let login = Login { access_token, token_ttl, global_admin: call.caller.is_admin, username };
    Ok(replies::uncached(replies::json(&login)).header("Authorization", bearer).into())
}

pub(super) fn me(call: &mut Call) -> Result<Step> {
    Ok(replies::json(&call.caller.account()).into())
}

fn edit(
    reply: Reply,
    change: impl FnOnce(&mut Accounts) -> Result<()> + Send + 'static,
) -> Result<Step> {
    Ok(Step::commit(|tx, actor| change(&mut Accounts { tx, actor }).map(|()| reply)))
}

fn done(message: &str) -> Reply {
    replies::enveloped(200, Some(message), ())
}

fn owned(call: &Call, name: &str) -> Result<String> {
    call.required(name).map(String::from)
}

pub(super) fn users(call: &mut Call) -> Result<Step> {
    let (directory, part) =
        (call.api.catalog.directory(), call.params.get("q").unwrap_or_default());
    let names = directory.users.keys().filter(|name| name.contains(part));
    let accounts =
        names.filter_map(|name| Caller::named(&directory, name)).map(|user| user.account());
    Ok(replies::json(&call.page(accounts)?).into())
}

pub(super) fn create_user(call: &mut Call) -> Result<Step> {
    let permissions = serde_json::from_str(call.params.get("permissions").unwrap_or("[]"))
        .map_err(|cause| Error::malformed(format_args!("invalid permissions: {cause}")))?;
    let (name, is_admin) = (owned(call, "name")?, call.flag("admin"));
    let hash = password::hash(call.required("newPassword")?)?;
    edit(replies::json(&true), move |accounts| accounts.create(&name, hash, is_admin, permissions))
}

pub(super) fn nacos_users(call: &mut Call) -> Result<Step> {
    let directory = call.api.catalog.directory();
    let page = call.page(directory.users.keys().map(|name| json!({ "username": name })))?;
    Ok(replies::json(&page).into())
}

pub(super) fn user_names(call: &mut Call) -> Result<Step> {
    let (directory, part) =
        (call.api.catalog.directory(), call.params.get("username").unwrap_or_default());
    Ok(replies::json(
        &directory.users.keys().filter(|name| name.contains(part)).collect::<Vec<_>>(),
    )
    .into())
}

pub(super) fn nacos_create_user(call: &mut Call) -> Result<Step> {
    let (name, hash) = (owned(call, "username")?, password::hash(call.required("password")?)?);
    edit(done("create user ok!"), move |accounts| accounts.create(&name, hash, false, Vec::new()))
}

pub(super) fn set_password(call: &mut Call) -> Result<Step> {
    let name = owned(call, "username")?;
    if !call.caller.is_admin && call.caller.name() != Some(&name) {
        return Err(forbidden("may change no password but their own"));
    }
    let hash = password::hash(call.required("newPassword")?)?;
    edit(done("update user ok!"), move |accounts| accounts.set_password(&name, hash))
}

pub(super) fn delete_user(call: &mut Call) -> Result<Step> {
    let name = owned(call, "username")?;
    edit(done("delete user ok!"), move |accounts| accounts.delete(&name))
}

pub(super) fn roles(call: &mut Call) -> Result<Step> {
    let (directory, only) = (call.api.catalog.directory(), call.params.get("username"));
    let users = directory.users.iter().filter(|(name, _)| only.is_none_or(|only| only == &***name));
    let pairs = users.flat_map(|(name, user)| {
        user.roles.iter().map(move |role| json!({ "role": role, "username": name }))
    });
    Ok(replies::json(&call.page(pairs)?).into())
}

pub(super) fn role_names(call: &mut Call) -> Result<Step> {
    let (directory, part) =
        (call.api.catalog.directory(), call.params.get("role").unwrap_or_default());
    Ok(replies::json(
        &directory.roles.keys().filter(|name| name.contains(part)).collect::<Vec<_>>(),
    )
    .into())
}

pub(super) fn add_role(call: &mut Call) -> Result<Step> {
    let (name, role) = (owned(call, "username")?, owned(call, "role")?);
    edit(done("add role ok!"), move |accounts| accounts.add_role(&name, &role))
}

pub(super) fn remove_role(call: &mut Call) -> Result<Step> {
    let (name, role) = (owned(call, "username").ok(), owned(call, "role")?);
    let reply = done(&format!("delete role of user {} ok!", name.as_deref().unwrap_or_default()));
    edit(reply, move |accounts| accounts.remove_role(name.as_deref(), &role))
}

pub(super) fn permissions(call: &mut Call) -> Result<Step> {
    let (directory, only) = (call.api.catalog.directory(), call.params.get("role"));
    let roles = directory.roles.iter().filter(|(name, _)| only.is_none_or(|only| only == &***name));
    let rows = roles.flat_map(|(name, role)| {
        let row = move |held: &Permission| json!({ "role": name, "resource": held.resource, "action": held.action });
        role.permissions.iter().map(row)
    });
    Ok(replies::json(&call.page(rows)?).into())
}

pub(super) fn set_permission(call: &mut Call) -> Result<Step> {
    let (role, granted) = (owned(call, "role")?, call.route.method == "POST");
    let permission =
        Permission { resource: owned(call, "resource")?, action: owned(call, "action")? };
    let reply = done(if granted { "add permission ok!" } else { "delete permission ok!" });
    edit(reply, move |accounts| accounts.set_permission(&role, permission, granted))
}
