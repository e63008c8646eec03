//! Our client's part in the benchmark, with its default settings; see `clients.rs`.

use std::io::Read;

use tinacos::client::{Client, Event};
use watchers::{Tally, name};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().collect();
    let tally = Tally::start(args[2].parse()?);
    let client = Client::builder(&args[1]).group("G").cache_dir(&args[3]).build()?;
    let on_event = move |event| match event {
        Event::Changed { new, .. } => tally.note(new.content()),
        other => println!("{other:?}"),
    };
    let watches = (0..tally.keys).map(|key| client.watch(name(key), on_event));
    let _subscriptions = watches.collect::<Result<Vec<_>, _>>()?;
    std::io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}
