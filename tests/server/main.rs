//! The server, seen from real sockets.

#![cfg(feature = "cli")]

#[path = "../support/mod.rs"]
mod support;

mod accounts;
mod calls;
mod codec;
mod configs;
mod defaults;
mod history;
mod link;
mod logins;
mod mirror;
mod mirror_outages;
mod namespaces;
mod polls;
mod process;
mod search;
mod seeing;
mod small_box;
mod transfer;
mod variants;
