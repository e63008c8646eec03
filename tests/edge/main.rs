//! Formats, typed live configs, file sync and the systemd units.
#![cfg(feature = "cli")]

#[path = "../support/mod.rs"]
mod support;

mod changes;
mod check;
mod live;
mod programs;
mod site;
mod sync_files;
mod sync_reloads;
mod typed;
