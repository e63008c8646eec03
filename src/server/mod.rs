//! The server.

mod exchange;
mod http;
