//! Starts at once, with or without a server, and follows a typed config from then on.
//!
//! ```sh
//! cargo run --example offline -- 127.0.0.1:8848
//! tinacos publish pump.properties --content rpm=1200
//! ```
//!
//! Then publish `rpm=9000`, stop the server and start the example again: it still runs at 1200.

use std::time::Duration;

use tinacos::client::Client;

#[derive(serde::Deserialize)]
struct Pump {
    rpm: u32,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:8848".into());
    let pump = Client::builder(server)
        .build()?
        .live_builder("pump.properties")
        .check(|pump: &Pump| if pump.rpm <= 3000 { Ok(()) } else { Err("rpm is over 3000") })
        .on_problem(|problem| eprintln!("not taken: {problem}"))
        .fallback(Pump { rpm: 600 })
        .start_at_once()?;

    let mut next = Some(pump.get());
    while let Some(current) = next {
        match current.source().zip(current.age()) {
            Some((source, age)) => {
                println!("{} rpm, from the {source}, {age:.0?} old", current.rpm)
            }
            None => println!("{} rpm, built in", current.rpm),
        }
        next = pump.wait_for_change(&current, Duration::MAX);
    }
    Ok(())
}
