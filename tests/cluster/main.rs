//! The store on both databases, and real node processes on a real MariaDB.
//!
//! `cargo test --all-features --test cluster -- --include-ignored --skip long_form` runs them.

#![cfg(feature = "cli")]

mod store;
#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "mysql")]
mod on_mysql {
    mod cluster;
    pub mod database;
    mod faults;
    mod figures;
    mod load;
    mod ordering;
    mod outages;
    mod relay;
    mod setup;
    mod sharing;
}
