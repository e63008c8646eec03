//! The client library, against the real server and against servers that misbehave.

#![cfg(feature = "server")]

#[path = "../support/mod.rs"]
mod support;

mod fixture;
mod mock;
mod proxy;

mod auth;
mod bad_servers;
mod calls;
mod files;
mod history;
mod joining;
mod nginx;
mod promise;
mod rnacos;
mod scale;
mod tls;
mod watch;
