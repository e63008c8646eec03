//! nacos_rust_client's part in the benchmark, over HTTP; see `clients.rs`.

use std::io::Read;

use nacos_rust_client::client::config_client::listener::ConfigListener;
use nacos_rust_client::client::config_client::{ConfigClient, ConfigKey};
use watchers::{Tally, name};

/// Each subscription waits for a get, so an asynchronous program would overlap them.
const TASKS: usize = 16;

struct Listener(ConfigKey, &'static Tally);

impl ConfigListener for Listener {
    fn get_key(&self) -> ConfigKey {
        self.0.clone()
    }

    fn change(&self, _: &ConfigKey, content: &str) {
        self.1.note(content);
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().collect();
    let tally = Tally::start(args[2].parse()?);
    let client = ConfigClient::new_with_addrs(&args[1], String::new(), None);
    for first in 0..TASKS {
        let client = client.clone();
        tokio::spawn(async move {
            for key in (first..tally.keys).step_by(TASKS) {
                let listener = Listener(ConfigKey::new(&name(key), "G", ""), tally);
                if let Err(error) = client.subscribe(Box::new(listener)).await {
                    println!("{error}");
                }
            }
        });
    }
    std::io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}
