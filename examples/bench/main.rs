//! The benchmark. `scripts/bench` builds what it needs and runs it; see `docs/performance.md`.
//!
//! Usage: `bench [servers | clients | features] [part of a measure's name]`. Everything runs on
//! loopback, in scratch folders, and ends by itself.

mod clients;
mod features;
mod load;
mod process;
mod servers;
mod table;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A figure counts only if the work behind it was done.
fn require(is_so: bool, otherwise: impl Into<String>) -> Result {
    if is_so { Ok(()) } else { Err(otherwise.into().into()) }
}

fn main() -> Result {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    // Thousands of sockets need more descriptors than a shell has. The servers inherit the limit.
    tinacos::server::tune_process();
    let only = args.get(1).copied().unwrap_or_default();
    match args.first().copied() {
        Some("servers") => servers::run(only),
        Some("clients") => clients::run(only),
        Some("features") => features::run(only),
        Some(other) => Err(format!("{other}: name servers, clients or features").into()),
        None => servers::run("").and_then(|()| clients::run("")).and_then(|()| features::run("")),
    }
}
