//! The `tinacos` program, and the library calls behind its commands.
#![cfg(feature = "cli")]

mod archive;
