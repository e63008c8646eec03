//! The `tinacos` program, and the library calls behind its commands.
#![cfg(feature = "cli")]

mod archive;
mod configs;
mod copy;
mod fixture;
#[path = "../support/mod.rs"]
mod support;
mod transfer;
mod users;
mod versions;
