//! Every endpoint, with who may call it and which threads serve it.

#[cfg(test)]
mod tests;

use self::Access::{Admin, Anonymous, Node, Password, Read, User, Write};
use super::{
    Call, Step, accounts, configs, history, listen, listeners, namespaces, search, state, transfer,
};
use crate::protocol::Params;
use crate::protocol::wire::{CONFIGS, LISTENER, LOGIN};
use crate::server::cluster::{DATA_CHANGE, NEWS};
use crate::server::error::Result;
use crate::server::metrics::Kind;

#[derive(Clone, Copy, PartialEq, Debug)]
pub(super) enum Access {
    /// The console's files, and the answer that there is no such endpoint.
    Page,
    Anonymous,
    /// A name and a password; a token will not do.
    Password,
    /// Any user. The handler checks or filters each key that it touches.
    User,
    /// A user who may read the config that the parameters name.
    Read,
    /// A user who may write it.
    Write,
    Admin,
    /// Another node of the cluster.
    Node,
}

#[derive(Clone, Copy)]
pub(super) enum Lane {
    /// The HTTP worker itself.
    Quick,
    Waiting,
    Bulk,
    Hashing,
}

type Handler = fn(&mut Call) -> Result<Step>;

pub(super) struct Route {
    pub method: &'static str,
    pub path: &'static str,
    /// `name=value`, or a bare `name` for any value, among the parameters.
    selector: Option<&'static str>,
    pub access: Access,
    pub lane: Lane,
    pub takes_raw_body: bool,
    pub handler: Handler,
}

const fn route(
    method: &'static str,
    path: &'static str,
    access: Access,
    handler: Handler,
) -> Route {
    Route { method, path, selector: None, access, lane: Lane::Bulk, takes_raw_body: false, handler }
}

impl Route {
    const fn when(self, selector: &'static str) -> Self {
        Self { selector: Some(selector), ..self }
    }

    const fn quick(self) -> Self {
        Self { lane: Lane::Quick, ..self }
    }

    const fn waiting(self) -> Self {
        Self { lane: Lane::Waiting, ..self }
    }

    const fn hashing(self) -> Self {
        Self { lane: Lane::Hashing, ..self }
    }

    const fn raw_body(self) -> Self {
        Self { takes_raw_body: true, ..self }
    }

    pub fn is_v2(&self) -> bool {
        self.path.starts_with("/v2/")
    }

    pub fn kind(&self) -> Kind {
        match (self.access, self.lane) {
            (Read, Lane::Quick) => Kind::Get,
            (Write, _) => Kind::Write,
            (User, Lane::Quick) if self.path == LISTENER => Kind::Poll,
            _ => Kind::Other,
        }
    }

    fn selects(&self, params: &Params) -> bool {
        self.selector.is_none_or(|selector| match selector.split_once('=') {
            Some((name, value)) => {
                params.raw(name).is_some_and(|sent| sent.eq_ignore_ascii_case(value))
            }
            None => params.get(selector).is_some(),
        })
    }
}

const GET: &str = "GET";
const POST: &str = "POST";
const PUT: &str = "PUT";
const DELETE: &str = "DELETE";
const NAMESPACES: &str = "/v1/console/namespaces";

pub(super) static NO_ROUTE: Route = route("", "", Access::Page, state::page).quick();

/// The first that matches counts.
#[rustfmt::skip]
pub(super) static ROUTES: &[Route] = &[
    route(GET, CONFIGS, User, search::nacos).when("search"),
    route(GET, CONFIGS, Read, search::show_all).when("show=all"),
    route(GET, CONFIGS, Read, search::show_beta).when("beta=true"),
    route(GET, CONFIGS, User, transfer::export).when("export=true"),
    route(GET, CONFIGS, User, transfer::export).when("exportV2=true"),
    route(GET, CONFIGS, Read, configs::get).quick(),
    route(POST, LISTENER, User, listen::poll).quick(),
    route(POST, CONFIGS, User, transfer::nacos_import).when("import=true").raw_body(),
    route(POST, CONFIGS, User, transfer::clone).when("clone=true").raw_body(),
    route(POST, CONFIGS, Write, configs::publish).quick(),
    route(DELETE, CONFIGS, User, configs::remove_by_ids).when("delType=ids"),
    route(DELETE, CONFIGS, Write, configs::remove).quick(),
    route(GET, "/v2/cs/config", Read, configs::get).quick(),
    route(POST, "/v2/cs/config", Write, configs::publish).quick(),
    route(DELETE, "/v2/cs/config", Write, configs::remove).quick(),
    route(GET, "/v1/cs/configs/catalog", Read, search::show_metadata),
    route(GET, "/v2/cs/config/searchDetail", User, search::nacos),

    route(GET, "/v1/cs/history", Read, history::nacos_list).when("search"),
    route(GET, "/v1/cs/history", Read, history::nacos_row),
    route(GET, "/v1/cs/history/previous", Read, history::nacos_previous),
    route(GET, "/v2/cs/history/list", Read, history::nacos_list),
    route(GET, "/v2/cs/history", Read, history::nacos_row),
    route(GET, "/v2/cs/history/previous", Read, history::nacos_previous),
    route(GET, "/v2/cs/history/configs", User, search::all_names),

    route(GET, NAMESPACES, User, namespaces::show).when("show=all"),
    route(GET, NAMESPACES, User, namespaces::exists).when("checkNamespaceIdExist=true"),
    route(GET, NAMESPACES, User, namespaces::list),
    route(POST, NAMESPACES, Admin, namespaces::create),
    route(PUT, NAMESPACES, Admin, namespaces::rename),
    route(DELETE, NAMESPACES, Admin, namespaces::delete),
    route(GET, "/v2/console/namespace/list", User, namespaces::list),
    route(GET, "/v2/console/namespace", User, namespaces::show),
    route(POST, "/v2/console/namespace", Admin, namespaces::create),
    route(PUT, "/v2/console/namespace", Admin, namespaces::rename),
    route(DELETE, "/v2/console/namespace", Admin, namespaces::delete),

    route(GET, LISTENER, User, listeners::nacos_by_config),
    route(GET, "/v1/cs/communication/configWatchers", User, listeners::nacos_by_config),
    route(GET, "/v1/cs/listener", User, listeners::nacos_by_address),
    route(GET, "/v1/cs/communication/watcherConfigs", User, listeners::nacos_by_address),

    route(POST, LOGIN, Password, accounts::login).quick(),
    route(POST, "/v1/auth/login", Password, accounts::login).quick(),
    route(GET, "/v1/auth/users", Admin, accounts::nacos_users),
    route(GET, "/v1/auth/users/search", Admin, accounts::user_names),
    route(POST, "/v1/auth/users", Admin, accounts::nacos_create_user).hashing(),
    route(PUT, "/v1/auth/users", User, accounts::set_password).hashing(),
    route(DELETE, "/v1/auth/users", Admin, accounts::delete_user),
    route(GET, "/v1/auth/roles", Admin, accounts::roles),
    route(GET, "/v1/auth/roles/search", Admin, accounts::role_names),
    route(POST, "/v1/auth/roles", Admin, accounts::add_role),
    route(DELETE, "/v1/auth/roles", Admin, accounts::remove_role),
    route(GET, "/v1/auth/permissions", Admin, accounts::permissions),
    route(POST, "/v1/auth/permissions", Admin, accounts::set_permission),
    route(DELETE, "/v1/auth/permissions", Admin, accounts::set_permission),

    route(GET, "/v1/cs/health", Anonymous, state::health).quick(),
    route(GET, "/v1/console/health/liveness", Anonymous, state::liveness).quick(),
    route(GET, "/v1/console/health/readiness", Anonymous, state::readiness).quick(),
    route(GET, "/v2/console/health/liveness", Anonymous, state::liveness).quick(),
    route(GET, "/v2/console/health/readiness", Anonymous, state::readiness).quick(),
    route(GET, "/v1/core/cluster/health", Anonymous, state::node_health).quick(),
    route(GET, "/v1/core/cluster/nodes", User, state::members),
    route(GET, "/v1/core/cluster/self", User, state::own_member),
    route(GET, "/v1/core/cluster/simple/nodes", User, state::member_addresses),
    route(GET, "/v1/console/server/state", User, state::nacos_state).quick(),
    route(GET, "/actuator/prometheus", User, state::metrics),

    // Not on the bulk threads, where the nodes that ask could all wait for each other.
    route(GET, DATA_CHANGE, Node, state::data_change).quick(),
    route(GET, NEWS, Node, state::node_news).quick(),
    route(GET, listeners::OF_NODE, Node, listeners::of_node).waiting(),

    route(GET, "/v1/tinacos/configs", User, search::list),
    route(GET, "/v1/tinacos/config", Read, history::version),
    route(GET, "/v1/tinacos/history", Read, history::list),
    route(POST, "/v1/tinacos/rollback", Write, history::rollback),
    route(POST, "/v1/tinacos/promote", Write, configs::promote),
    route(GET, "/v1/tinacos/listeners", Read, listeners::by_config),
    route(POST, "/v1/tinacos/check", User, configs::check),
    route(POST, "/v1/tinacos/import", User, transfer::import).raw_body(),
    route(GET, "/v1/tinacos/status", User, state::status),
    route(GET, "/v1/tinacos/me", User, accounts::me).quick(),
    route(GET, "/v1/tinacos/users", Admin, accounts::users),
    route(POST, "/v1/tinacos/users", Admin, accounts::create_user).hashing(),
];

pub(super) fn find(method: &str, path: &str, params: &Params) -> &'static Route {
    let method = if method == "HEAD" { GET } else { method };
    let path = path.strip_suffix('/').unwrap_or(path);
    let matches =
        |route: &&Route| route.path == path && route.method == method && route.selects(params);
    ROUTES.iter().find(matches).unwrap_or(&NO_ROUTE)
}
