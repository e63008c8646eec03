//! Formats, typed live configs, file sync and the systemd units.
#![cfg(feature = "cli")]

mod changes;
mod check;
mod typed;
