//! nacos_rust_client's part in the benchmark, over HTTP; see `clients.rs`.

use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use nacos_rust_client::client::config_client::listener::ConfigListener;
use nacos_rust_client::client::config_client::{ConfigClient, ConfigKey};

static HAS_ALL: AtomicBool = AtomicBool::new(false);

struct Printer(ConfigKey);

impl ConfigListener for Printer {
    fn get_key(&self) -> ConfigKey {
        self.0.clone()
    }

    fn change(&self, _: &ConfigKey, _: &str) {
        if HAS_ALL.load(SeqCst) {
            println!("changed");
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().collect();
    let started = Instant::now();
    let client = ConfigClient::new_with_addrs(&args[1], String::new(), None);
    for key in 0..args[2].parse()? {
        // This gets the config before it watches.
        let key = ConfigKey::new(&format!("app-{key}.properties"), "G", "");
        client.subscribe(Box::new(Printer(key))).await?;
    }
    HAS_ALL.store(true, SeqCst);
    println!("{}", started.elapsed().as_secs_f64() * 1e3);
    std::io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}
