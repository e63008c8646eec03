//! Each feature through each interface, on small and large inputs.

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tinacos::client::Client;

use crate::Result;
use crate::load::{self, Connection, config_path, content, get_request, median_of, millis, name};
use crate::process::{Kind, PASSWORD, Server};
use crate::servers::filled;
use crate::table::{figure, median};

pub fn run(only: &str) -> Result {
    type Part = fn() -> Result;
    let parts: [(&str, Part); 4] =
        [("sizes", sizes), ("operator", operator), ("transfer", transfer), ("secure", secure)];
    parts.into_iter().filter(|(name, _)| name.contains(only)).try_for_each(|(_, part)| part())
}

fn header(columns: &[&str]) {
    println!("\n| {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len() - 1));
}

fn row(name: &str, figures: impl IntoIterator<Item = Result<f64>>) -> Result {
    let figures = figures.into_iter().map(|value| value.map(figure)).collect::<Result<Vec<_>>>()?;
    println!("| {name} | {} |", figures.join(" | "));
    Ok(())
}

/// Milliseconds for one command, from its start to its exit.
fn cli(server: &Server, words: &[&str]) -> Result<f64> {
    let mut command = Kind::Tinacos.command()?;
    command.args(words).env("TINACOS_SERVER", server.address.to_string()).env("TINACOS_GROUP", "G");
    command.env("TINACOS_CACHE_DIR", server.folder.path().join("cli")).stdout(Stdio::null());
    millis(|| match command.output()? {
        output if output.status.success() => Ok(()),
        output => Err(format!("{words:?}: {}", String::from_utf8_lossy(&output.stderr)).into()),
    })
}

fn http(server: &Server, times: usize, request: impl Fn(usize) -> Vec<u8>) -> Result<f64> {
    let mut connection = Connection::open(server.address)?;
    median_of(times, |turn| {
        let request = request(turn);
        millis(|| connection.call(&request))
    })
}

fn sizes() -> Result {
    let (server, id) = (Server::start(Kind::Tinacos)?, &name(0));
    let client =
        Client::builder(server.address).group("G").cache_dir(server.folder.path()).build()?;
    let file = server.folder.path().join("file").display().to_string();
    header(&[
        "Milliseconds",
        "HTTP publish",
        "HTTP get",
        "Library publish",
        "Library get",
        "CLI publish",
        "CLI get",
    ]);
    for (label, bytes, times) in [
        ("10 B", 10, 101),
        ("10 KB", 10_000, 101),
        ("1 MB", 1_000_000, 11),
        ("10 MB", 10_000_000, 5),
    ] {
        let publish = |turn| {
            Ok(content(bytes, turn)).and_then(|text| millis(|| Ok(client.publish(id, text)?)))
        };
        let cli_publish = |turn| {
            std::fs::write(&file, content(bytes, turn))?;
            cli(&server, &["publish", id, &file])
        };
        row(
            label,
            [
                http(&server, times, |turn| load::publish_request(id, &content(bytes, turn))),
                http(&server, times, |_| get_request(&config_path(id))),
                median_of(times, publish),
                median_of(times, |_| millis(|| Ok(client.get(id)?.ok_or("absent")?))),
                median_of(times, cli_publish),
                median_of(times, |_| cli(&server, &["get", id])),
            ],
        )?;
    }
    Ok(())
}

fn operator() -> Result {
    let mut servers = [filled(Kind::Tinacos, 100, 1_000)?, filled(Kind::Tinacos, 100_000, 1_000)?];
    let (key, content_search) =
        ("dataId=app-7.properties&group=G", "/v1/tinacos/configs?content=pool12345");
    for server in &servers {
        http(server, 100, |turn| load::publish_request(&name(7), &content(1_000, turn)))?;
    }
    header(&["Milliseconds", "100 configs", "100,000 configs"]);
    for (label, target) in [
        ("A page of the list", "/v1/tinacos/configs"),
        ("Search by part of a name", "/v1/tinacos/configs?q=P-7"),
        (
            "Nacos's blur search",
            "/v1/cs/configs?search=blur&dataId=*7*&group=&pageNo=1&pageSize=100",
        ),
        ("Search by content", content_search),
        ("A page of history", &format!("/v1/tinacos/history?{key}")),
        ("Namespaces with their counts", "/v1/console/namespaces"),
        ("Metrics", "/actuator/prometheus"),
    ] {
        row(
            label,
            servers
                .iter()
                .map(|server| http(server, 9, |_| get_request(&format!("/nacos{target}")))),
        )?;
    }
    for words in [&["list"][..], &["history", &name(7)], &["diff", &name(7)], &["status"]] {
        row(
            &format!("`tinacos {}`", words[0]),
            servers.iter().map(|server| median_of(3, |_| cli(server, words))),
        )?;
    }
    let get = get_request(&config_path(&name(7)));
    row("A get", servers.iter().map(|server| http(server, 2_001, |_| get.clone())))?;
    let beside_searches = |server| {
        let done = AtomicBool::new(false);
        let search = || http(server, 1, |_| get_request(&format!("/nacos{content_search}")));
        std::thread::scope(|scope| {
            let searches = scope.spawn(|| {
                (0..).take_while(|_| !done.load(Relaxed)).try_for_each(|_| search().map(drop))
            });
            let time = http(server, 20_001, |_| get.clone());
            done.store(true, Relaxed);
            searches.join().map_err(|_| "a search panicked")?.and(time)
        })
    };
    row("A get beside content searches", servers.iter().map(beside_searches))?;
    row(
        "Restart to the first get",
        servers.iter_mut().map(|server| server.restart(std::slice::from_ref(&get))),
    )?;
    row(
        "Resident after the restart, MB",
        servers.iter().map(|server| server.process.megabytes("VmRSS")),
    )
}

fn transfer() -> Result {
    let source = filled(Kind::Tinacos, 10_000, 1_000)?;
    header(&["10,000 configs of 1 KB", "Export, ms", "Import, ms", "Importing server's peak, MB"]);
    for (label, name) in [("A zip", "all.zip"), ("A folder", "all")] {
        let (path, target) =
            (source.folder.path().join(name).display().to_string(), Server::start(Kind::Tinacos)?);
        row(
            label,
            [
                cli(&source, &["export", &path]),
                cli(&target, &["import", &path]),
                target.process.megabytes("VmHWM"),
            ],
        )?;
        load::require_stored(target.address, 10_000, 1_000)?;
    }
    Ok(())
}

fn secure() -> Result {
    let folder = tempfile::tempdir()?;
    let [certificate, key] =
        ["cert.pem", "key.pem"].map(|name| folder.path().join(name).display().to_string());
    let request =
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost";
    Command::new("openssl")
        .args(request.split(' '))
        .args(["-out", &certificate, "-keyout", &key])
        .output()?;

    let open = Server::start(Kind::Tinacos)?;
    let closed = Server::spawn(Kind::Tinacos, Kind::Tinacos.command()?, &["--auth", "on"])?;
    let credentials = format!("&username=admin&password={}", urlencoding::encode(PASSWORD));
    let login = load::post_request("/v1/auth/login", "", &credentials);
    closed.wait_for(&login)?;
    let login: serde_json::Value =
        serde_json::from_slice(&Connection::open(closed.address)?.call(&login)?)?;
    let token = format!("&accessToken={}", login["accessToken"].as_str().unwrap_or_default());
    let mut ways = vec![
        ("Open", open.url(), ""),
        ("With a token", closed.url(), &token),
        ("With a password on each request", closed.url(), &credentials),
    ];
    let flags = ["--tls-cert", &certificate, "--tls-key", &key];
    let tls = std::env::var_os("BENCH_TINACOS_TLS")
        .map(|program| Server::spawn(Kind::Tinacos, Command::new(program), &flags));
    let tls = tls.transpose()?;
    ways.extend(tls.as_ref().map(|tls| ("Over TLS", format!("https://{}", tls.address), "")));
    std::thread::sleep(std::time::Duration::from_secs(1));

    let mut rates = vec![(Vec::new(), Vec::new()); ways.len()];
    for _ in 0..3 {
        for ((_, url, proof), (publishes, gets)) in ways.iter().zip(&mut rates) {
            publishes
                .push(load::wrk(url, 64, &load::publishes(5_000, 1_000, proof), 0)?.per_second);
            let get = get_request(&format!("{}{proof}", config_path(&name(7))));
            gets.push(load::wrk(url, 64, &[get], 1_000)?.per_second);
        }
    }
    header(&["1 KB", "Publishes/s", "Gets/s"]);
    ways.iter().zip(rates).try_for_each(|((label, ..), (publishes, gets))| {
        row(label, [Ok(median(publishes)), Ok(median(gets))])
    })
}
