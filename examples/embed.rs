//! Runs a server inside this program, and watches one of its configs through a client.

use tinacos::Key;
use tinacos::client::{Client, Event};
use tinacos::server::Server;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = Server::builder().listen("127.0.0.1:0".parse()?).in_memory().start()?;
    println!("serving on {}", server.address());

    let key = Key::named("pump.properties")?;
    let client = Client::builder(server.address()).snapshots(false).build()?;
    let (events, _subscription) = client.watch_channel(&key)?;

    for speed in 1..=3 {
        server.publish(&key, format!("speed={speed}"))?;
        if let Event::Changed { new, .. } = events.recv()? {
            println!("the client now has {}", new.content());
        }
    }
    Ok(())
}
