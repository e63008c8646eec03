//! The system calls that the standard library lacks. All of the crate's `unsafe` is here.
