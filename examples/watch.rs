//! Prints a config and every change to it.
//!
//! ```sh
//! cargo run --example watch -- 127.0.0.1:8848 app.yml
//! ```

use tinacos::client::{Client, Event};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let server = arguments.next().unwrap_or_else(|| "127.0.0.1:8848".into());
    let id = arguments.next().unwrap_or_else(|| "app.yml".into());

    let client = Client::builder(&server).build()?;
    let (events, _subscription) = client.watch_channel(&id)?;
    println!("watching {id} on {server}");

    for event in events {
        match &event {
            Event::Changed { new, .. } => println!("from the {}:\n{}", new.source(), new.content()),
            Event::Deleted { .. } => println!("deleted"),
            Event::Failed { error, .. } => eprintln!("{error}"),
            _ => {}
        }
        for change in event.changes().unwrap_or_default() {
            println!("  {}: {:?} -> {:?}", change.key, change.old, change.new);
        }
    }
    Ok(())
}
