//! What happens to every request before its handler: routing, decoding and access control.

use super::routes::{self, Access, Lane};
use super::{CONTEXT_PATH, Call, Mode, multipart};
use crate::protocol::wire::REVISION;
use crate::server::auth::permission::forbidden;
use crate::server::auth::{Action, Attempt, Caller, origin, unknown_user};
use crate::server::cluster::SECRET_HEADER;
use crate::server::error::{Error, Result};
use crate::server::metrics::Kind;

/// Decoding a larger body would keep an HTTP worker from other requests for over a millisecond.
const QUICK_BODY_BYTES: usize = 512 << 10;

pub(super) fn receive(mut call: Call) {
    call.body = call.request.take_body();
    let lane = if call.body.len() > QUICK_BODY_BYTES { Lane::Waiting } else { Lane::Quick };
    call.move_to(lane, |mut call| match route(&mut call) {
        Ok(()) if must_catch_up(&call) => call.catch_up(admit),
        Ok(()) => admit(call),
        Err(error) => call.finish(Err(error)),
    });
}

fn must_catch_up(call: &Call) -> bool {
    let catalog = &call.api.catalog;
    // An SDK's get does not say what it has seen on other nodes.
    let is_blind = || call.route.kind() == Kind::Get && call.request.header(REVISION).is_none();
    !call.is_current
        && !matches!(call.route.access, Access::Page | Access::Anonymous | Access::Node)
        && (call.api.is_behind(&*call.request)
            || catalog.is_out_of_date(call.started)
            || (is_blind() && catalog.can_afford_catch_up(call.started)))
}

fn route(call: &mut Call) -> Result<()> {
    let request = &*call.request;
    let (path, query) = request.target().split_once('?').unwrap_or((request.target(), ""));
    let path = path.strip_prefix(CONTEXT_PATH).unwrap_or_default();
    call.params.extend_from_form(query.as_bytes())?;
    call.route = routes::find(request.method(), path, &call.params);
    if !call.body.is_empty() {
        let content_type = request.header("Content-Type").unwrap_or_default();
        if let Some(boundary) = multipart::boundary(content_type) {
            call.body = multipart::read(&call.body, boundary, &mut call.params)?;
        } else if !call.route.takes_raw_body {
            call.params.extend_from_form(&std::mem::take(&mut call.body))?;
        }
        call.route = routes::find(request.method(), path, &call.params);
    }
    if call.api.settings.open_by_default {
        origin::refuse_remote(request)?;
    }
    // A link from another site may lead to the console.
    if call.api.auth.is_none() && call.route.access != Access::Page {
        origin::refuse_cross_site(request)?;
    }
    Ok(())
}

fn admit(call: Call) {
    if call.route.access != Access::Anonymous
        && call.api.catalog.is_cut_off()
        && call.api.is_behind(&*call.request)
    {
        let cause = "this node is behind what the client has seen, and cannot reach the database";
        return call.finish(Err(Error::Unavailable(cause.into())));
    }
    match recognise(&call) {
        Ok(Ok(caller)) => authorise(call, caller),
        Ok(Err(attempt)) => call.catch_up(|call| {
            call.move_to(Lane::Hashing, |call| {
                match call
                    .api
                    .auth
                    .as_ref()
                    .map_or_else(|| Err(unknown_user()), |auth| auth.judge(attempt))
                {
                    Ok(caller) => call.move_to(Lane::Waiting, |call| authorise(call, caller)),
                    Err(error) => call.finish(Err(error)),
                }
            });
        }),
        Err(error) => refuse(call, error),
    }
}

/// The right may have been given on another node a moment ago.
fn refuse(call: Call, error: Error) {
    match error {
        Error::Forbidden(_) if !call.is_current => call.catch_up(admit),
        _ => call.finish(Err(error)),
    }
}

fn recognise(call: &Call) -> Result<Result<Caller, Attempt>> {
    let Some(auth) = &call.api.auth else { return Ok(Ok(Caller::unrestricted())) };
    let bearer = || {
        let (scheme, token) = call.request.header("Authorization")?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("Bearer").then_some(token.trim())
    };
    let token = match call.route.access {
        Access::Page | Access::Anonymous => return Ok(Ok(Caller::default())),
        Access::Node if is_from_node(call) => return Ok(Ok(Caller::unrestricted())),
        Access::Node => return Err(unknown_user()),
        Access::Password => None,
        _ => bearer().or_else(|| call.header_or_param("accessToken")),
    };
    match (token, call.params.get("username"), call.params.get("password")) {
        (Some(token), ..) => auth.by_token(token).map(Ok),
        (None, Some(name), Some(password)) => auth.by_password(name, password, call.client),
        _ => Err(unknown_user()),
    }
}

pub(super) fn is_from_node(call: &Call) -> bool {
    let claimed = call.request.header(SECRET_HEADER);
    matches!((&call.api.mode, claimed), (Mode::Node(cluster), Some(claimed)) if cluster.is_secret(claimed))
}

fn authorise(mut call: Call, caller: Caller) {
    let require = |action| call.key().and_then(|key| caller.require(action, &key));
    let verdict = match call.route.access {
        _ if caller.is_admin => Ok(()),
        Access::Page | Access::Anonymous | Access::Password | Access::User => Ok(()),
        Access::Read => require(Action::Read),
        Access::Write => require(Action::Write),
        Access::Admin | Access::Node => Err(forbidden("is not an admin")),
    };
    let verdict = verdict.and_then(|()| match call.route.access {
        Access::Write => call.api.catalog.require_writable(),
        _ => Ok(()),
    });
    call.caller = caller;
    match (verdict, call.route.lane) {
        (Err(error), _) => refuse(call, error),
        // An operator must see on any node what was just written on another.
        (Ok(()), Lane::Bulk) => call.catch_up(|call| call.move_to(Lane::Bulk, Call::run)),
        (Ok(()), lane) => call.move_to(lane, Call::run),
    }
}
