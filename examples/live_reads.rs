//! Measures how long one read of a typed live config takes, while the config keeps changing.
//!
//! ```sh
//! cargo run --release --example live_reads
//! ```

#[cfg(feature = "server")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use std::hint::black_box;
    use std::thread;
    use std::time::{Duration, Instant};

    use tinacos::{Key, client::Client, server::Server};

    const READS: u32 = 20_000;
    const BATCHES: usize = 1_001;

    let server = Server::builder().listen("127.0.0.1:0".parse()?).in_memory().start()?;
    let key = Key::named("count.json")?;
    server.publish(&key, "[0]")?;
    let live =
        Client::builder(server.address()).snapshots(false).build()?.live::<[u64; 1]>(&key)?;

    // The median batch leaves out the time in which a thread had no core.
    let median_read = || {
        let mut batches = [(); BATCHES].map(|()| {
            let started = Instant::now();
            (0..READS).for_each(|_| _ = black_box(live.get()[0]));
            started.elapsed()
        });
        batches.sort();
        batches[BATCHES / 2].as_nanos() as f64 / f64::from(READS)
    };
    for threads in [1, 2, 8] {
        thread::scope(|scope| {
            let readers: Vec<_> = (0..threads).map(|_| scope.spawn(median_read)).collect();
            while !readers.iter().all(|reader| reader.is_finished()) {
                server.publish(&key, format!("[{}]", live.get()[0] + 1))?;
                thread::sleep(Duration::from_millis(10));
            }
            let slowest = readers.into_iter().flat_map(|reader| reader.join()).fold(0.0, f64::max);
            println!("{threads} thread(s): {slowest:.1} ns a read");
            Ok::<(), Box<dyn std::error::Error>>(())
        })?;
    }
    Ok(())
}

#[cfg(not(feature = "server"))]
fn main() {
    eprintln!("this example needs the feature `server`");
}
