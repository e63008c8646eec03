//! The commands that run on the server's own machine.

use std::error::Error;
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tinacos::client::{self, Client};
use tinacos::server::{self, Builder, Network, Server};

use crate::connection::{self, with};
use crate::output::remark;
use crate::{input, logger};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

#[derive(Subcommand)]
pub enum Command {
    /// Run a server
    Serve(Box<Serve>),
    /// Copy a server's store to a new file, even while it runs
    Backup {
        file: PathBuf,
        #[command(flatten)]
        store: Store,
    },
    /// Make a backup the store of a data folder that has none
    Restore {
        file: PathBuf,
        #[command(flatten)]
        store: Store,
    },
    /// Give `admin` of a stopped server the password in TINACOS_ADMIN_PASSWORD, or a random one
    ResetPassword {
        #[command(flatten)]
        store: Store,
    },
    /// Copy a stopped server's store, with its history and users, into an empty MySQL database
    Migrate {
        #[command(flatten)]
        store: Store,
    },
}

#[derive(Args)]
pub struct Store {
    /// The server's data folder [default: ~/.local/share/tinacos]
    #[arg(long, value_name = "DIR", env = "TINACOS_DATA")]
    data: Option<PathBuf>,
    /// A cluster's database, as mysql://user:password@host/name
    #[arg(long, value_name = "URL", env = "TINACOS_DATABASE", hide_env_values = true)]
    database: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Switch {
    On,
    Off,
}

#[derive(Args)]
pub struct Serve {
    /// The address to listen on
    #[arg(long, value_name = "HOST:PORT", env = "TINACOS_LISTEN", default_value = "127.0.0.1:8848", value_parser = address, overrides_with = "listen")]
    listen: SocketAddr,
    #[command(flatten)]
    store: Store,
    /// Access control [default: off on loopback, on elsewhere]
    #[arg(long, env = "TINACOS_AUTH")]
    auth: Option<Switch>,
    /// How long a login lasts [default: 5h]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    token_ttl: Option<Duration>,
    /// Believe X-Forwarded-For and X-Real-IP from this address or range
    #[arg(long, value_name = "NETWORK", value_delimiter = ',')]
    trusted_proxy: Vec<Network>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Refuse JSON, YAML, XML and properties that do not parse
    #[arg(long)]
    validate: bool,
    /// At the start, publish the configs of this GROUP/dataId folder that are missing
    #[arg(long, value_name = "DIR")]
    seed: Option<PathBuf>,
    /// Versions to keep of each config [default: 100]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(2..=10_000))]
    history: Option<u32>,
    /// MiB of content to keep in memory [default: 4, or 64 with --database]
    #[arg(long, value_name = "MIB")]
    cache_mib: Option<usize>,
    /// Hold every long poll this long, and compare md5s only then
    #[arg(long, value_name = "TIME", num_args = 0..=1, default_missing_value = "10s", value_parser = duration)]
    fixed_polling: Option<Duration>,
    /// The address at which a cluster's other nodes reach this one
    #[arg(long, value_name = "HOST:PORT", env = "TINACOS_ADVERTISE")]
    advertise: Option<String>,
    /// Be a read-only mirror of these servers
    #[arg(long, value_name = "URL", env = "TINACOS_UPSTREAM", conflicts_with_all = ["database", "seed"])]
    upstream: Option<String>,
    /// Log in upstream as this user, with the password in TINACOS_UPSTREAM_PASSWORD
    #[arg(long, value_name = "NAME", env = "TINACOS_UPSTREAM_USER", requires = "upstream")]
    upstream_user: Option<String>,
    /// Trust this PEM certificate upstream
    #[arg(long, value_name = "FILE", requires = "upstream")]
    upstream_ca_cert: Option<PathBuf>,
    /// Drop mirrored configs that nobody has asked for in this long [default: 30d]
    #[arg(long, value_name = "TIME", requires = "upstream", value_parser = duration)]
    upstream_keep: Option<Duration>,
}

fn address(text: &str) -> std::result::Result<SocketAddr, String> {
    let found = text.to_socket_addrs().map_err(|cause| format!("{cause}; use HOST:PORT"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the name has no address".into())
}

fn duration(text: &str) -> std::result::Result<Duration, String> {
    let time = connection::duration(text);
    time.ok()
        .filter(|time| time.as_secs() > 0)
        .ok_or_else(|| "use a time of 1s or more, such as 90s or 5h".into())
}

impl Command {
    pub fn run(self) -> Result {
        match self {
            Self::Serve(serve) => serve.run()?,
            Self::Backup { file, store } => {
                let folder = store.own_folder()?;
                server::backup(&folder, &file)?;
                remark(format_args!(
                    "Copied the store in {} to {}",
                    folder.display(),
                    file.display()
                ));
            }
            Self::Restore { file, store } => {
                let folder = store.own_folder()?;
                server::restore(&file, &folder)?;
                remark(format_args!("Restored {} into {}", file.display(), folder.display()));
            }
            Self::Migrate { store } => {
                let (folder, database) = (store.folder()?, store.database);
                let database =
                    database.ok_or("name the database with --database or TINACOS_DATABASE")?;
                server::migrate(&folder, &database)?;
                remark(format_args!("Copied the store in {} into the database", folder.display()));
            }
            Self::ResetPassword { store } => match store.builder()?.reset_admin_password()? {
                Some(file) => {
                    remark(format_args!("The new password of admin is in {}", file.display()))
                }
                None => remark("admin now has the password from TINACOS_ADMIN_PASSWORD"),
            },
        }
        Ok(())
    }
}

impl Store {
    fn folder(&self) -> Result<PathBuf> {
        let named = self.data.clone().map_or_else(server::default_data_dir, Ok);
        Ok(named.map_err(|error| format!("{error} with --data"))?)
    }

    /// On a cluster's node, the folder has at most the stale store from before a migration.
    fn own_folder(&self) -> Result<PathBuf> {
        if self.database.is_some() {
            return Err("a cluster's data is in its database, so use the database's own tools; \
                for a data folder, leave out --database and TINACOS_DATABASE"
                .into());
        }
        self.folder()
    }

    fn builder(&self) -> Result<Builder> {
        let builder = Server::builder().data_dir(self.folder()?);
        let builder = with(builder, self.database.clone(), Builder::database);
        Ok(with(builder, secret("TINACOS_ADMIN_PASSWORD")?, Builder::admin_password))
    }
}

fn secret(variable: &str) -> Result<Option<String>> {
    input::password(None, variable).map_err(|_| format!("{variable} is not UTF-8").into())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    Ok(std::fs::read(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?)
}

impl Serve {
    fn builder(&self) -> Result<Builder> {
        let mut builder = self.store.builder()?.listen(self.listen).validate(self.validate);
        builder = with(builder, self.auth.map(|auth| auth == Switch::On), Builder::auth);
        builder = with(builder, self.token_ttl, Builder::token_ttl);
        builder = with(builder, self.seed.clone(), Builder::seed);
        builder = with(builder, self.history, Builder::history);
        builder = with(
            builder,
            self.cache_mib.map(|mib| mib.saturating_mul(1 << 20)),
            Builder::cache_bytes,
        );
        builder = with(builder, self.fixed_polling, Builder::fixed_polling);
        builder = with(builder, self.advertise.clone(), Builder::advertise);
        builder = with(builder, self.upstream()?, Builder::upstream);
        builder = with(builder, self.upstream_keep, Builder::upstream_keep);
        if let (Some(certificate), Some(key)) = (&self.tls_cert, &self.tls_key) {
            builder = builder.tls(read(certificate)?, read(key)?);
        }
        Ok(self.trusted_proxy.iter().copied().fold(builder, Builder::trusted_proxy))
    }

    fn upstream(&self) -> Result<Option<client::Builder>> {
        let Some(mut upstream) = self.upstream.as_ref().map(Client::builder) else {
            return Ok(None);
        };
        if let Some(user) = &self.upstream_user {
            let password = secret("TINACOS_UPSTREAM_PASSWORD")?;
            upstream = upstream.credentials(
                user,
                password.ok_or("--upstream-user needs TINACOS_UPSTREAM_PASSWORD")?,
            );
        }
        if let Some(certificate) = &self.upstream_ca_cert {
            upstream = upstream.ca_certificate(read(certificate)?);
        }
        Ok(Some(upstream))
    }

    fn run(&self) -> Result {
        server::tune_process();
        // Asked now, since an upgrade leaves the running program without a path.
        let program = std::env::current_exe();
        let mut signals = Signals::new([SIGTERM, SIGINT])?;
        let waiting = signals.handle();
        // A start can wait long for a database, and has nothing to finish.
        let starting = Arc::new(AtomicBool::new(true));
        for signal in [SIGTERM, SIGINT] {
            signal_hook::flag::register_conditional_shutdown(signal, 0, starting.clone())?;
        }
        let server = self.builder()?.on_worn_out(move || waiting.close()).start()?;
        starting.store(false, Ordering::SeqCst);
        logger::flush();
        self.announce(&server);
        if signals.forever().next().is_some() {
            return Ok(());
        }
        // Worn out: the same process id goes on with a clean slate, so no supervisor is needed.
        starting.store(true, Ordering::SeqCst);
        let listen = format!("--listen={}", server.address());
        drop(server);
        logger::flush();
        let failure =
            process::Command::new(program?).args(std::env::args_os().skip(1)).arg(listen).exec();
        Err(format!("cannot start again: {failure}").into())
    }

    /// Printed whatever the log level. The address comes last, as the sign that all is ready.
    fn announce(&self, server: &Server) {
        if let Some(folder) = server.data_dir() {
            remark(format_args!("Data folder: {}", folder.display()));
        }
        remark(format_args!("Access control: {}", if server.has_auth() { "on" } else { "off" }));
        if let Some(file) = server.admin_password_file() {
            remark(format_args!("The password of admin is in {}", file.display()));
        }
        let scheme = if self.tls_cert.is_some() { "https" } else { "http" };
        remark(format_args!("Listening on {scheme}://{}/nacos/", server.address()));
    }
}
