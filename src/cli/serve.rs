//! The commands that run on the server's own machine.

use std::error::Error;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tinacos::server::{self, Builder, Network, Server};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

#[derive(Subcommand)]
pub enum Command {
    /// Run a server
    Serve(Box<Serve>),
    /// Copy a server's store to a new file, even while it runs
    Backup {
        file: PathBuf,
        #[command(flatten)]
        data: Data,
    },
    /// Make a backup the store of a data folder that has none
    Restore {
        file: PathBuf,
        #[command(flatten)]
        data: Data,
    },
    /// Give `admin` of a stopped server the password in TINACOS_ADMIN_PASSWORD, or a random one
    ResetPassword {
        #[command(flatten)]
        data: Data,
    },
}

#[derive(Args)]
pub struct Data {
    /// The server's data folder [default: ~/.local/share/tinacos]
    #[arg(long, value_name = "DIR", env = "TINACOS_DATA")]
    data: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Switch {
    On,
    Off,
}

#[derive(Args)]
pub struct Serve {
    /// The address to listen on
    #[arg(long, value_name = "HOST:PORT", env = "TINACOS_LISTEN", default_value = "127.0.0.1:8848", value_parser = address)]
    listen: SocketAddr,
    #[command(flatten)]
    data: Data,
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
    /// MiB of content to keep in memory [default: 8]
    #[arg(long, value_name = "MIB")]
    cache_mib: Option<usize>,
    /// Hold every long poll this long, and compare md5s only then
    #[arg(long, value_name = "TIME", num_args = 0..=1, default_missing_value = "10s", value_parser = duration)]
    fixed_polling: Option<Duration>,
}

fn address(text: &str) -> std::result::Result<SocketAddr, String> {
    let found = text.to_socket_addrs().map_err(|cause| format!("{cause}; use HOST:PORT"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the name has no address".into())
}

/// Such as `90s` or `5h`; a bare number is seconds.
fn duration(text: &str) -> std::result::Result<Duration, String> {
    let time = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    time.ok()
        .filter(|time| time.as_secs() > 0)
        .ok_or_else(|| "use a time of 1s or more, such as 90s or 5h".into())
}

impl Command {
    pub fn run(self) -> Result {
        match self {
            Self::Serve(serve) => serve.run()?,
            Self::Backup { file, data } => {
                let folder = data.folder()?;
                server::backup(&folder, &file)?;
                eprintln!("Copied the store in {} to {}", folder.display(), file.display());
            }
            Self::Restore { file, data } => {
                let folder = data.folder()?;
                server::restore(&file, &folder)?;
                eprintln!("Restored {} into {}", file.display(), folder.display());
            }
            Self::ResetPassword { data } => match data.builder()?.reset_admin_password()? {
                Some(file) => eprintln!("The new password of admin is in {}", file.display()),
                None => eprintln!("admin now has the password from TINACOS_ADMIN_PASSWORD"),
            },
        }
        Ok(())
    }
}

impl Data {
    fn folder(&self) -> Result<PathBuf> {
        let named = self.data.clone().map_or_else(server::default_data_dir, Ok);
        Ok(named.map_err(|error| format!("{error} with --data"))?)
    }

    fn builder(&self) -> Result<Builder> {
        let builder = Server::builder().data_dir(self.folder()?);
        Ok(given(builder, secret("TINACOS_ADMIN_PASSWORD"), Builder::admin_password))
    }
}

/// Secrets come from the environment, where other users cannot see them as they can flags.
fn secret(variable: &str) -> Option<String> {
    std::env::var(variable).ok().filter(|value| !value.is_empty())
}

fn given<T>(
    builder: Builder,
    value: Option<T>,
    set: impl FnOnce(Builder, T) -> Builder,
) -> Builder {
    match value {
        Some(value) => set(builder, value),
        None => builder,
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    Ok(std::fs::read(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?)
}

impl Serve {
    fn builder(&self) -> Result<Builder> {
        let mut builder = self.data.builder()?.listen(self.listen).validate(self.validate);
        builder = given(builder, self.auth.map(|auth| auth == Switch::On), Builder::auth);
        builder = given(builder, self.token_ttl, Builder::token_ttl);
        builder = given(builder, self.seed.clone(), Builder::seed);
        builder = given(builder, self.history, Builder::history);
        builder = given(
            builder,
            self.cache_mib.map(|mib| mib.saturating_mul(1 << 20)),
            Builder::cache_bytes,
        );
        builder = given(builder, self.fixed_polling, Builder::fixed_polling);
        if let (Some(certificate), Some(key)) = (&self.tls_cert, &self.tls_key) {
            builder = builder.tls(read(certificate)?, read(key)?);
        }
        Ok(self.trusted_proxy.iter().copied().fold(builder, Builder::trusted_proxy))
    }

    fn run(&self) -> Result {
        server::tune_process();
        let mut signals = Signals::new([SIGTERM, SIGINT])?;
        let server = self.builder()?.start()?;
        self.announce(&server);
        signals.forever().next();
        Ok(())
    }

    /// Printed whatever the log level. The address comes last, as the sign that all is ready.
    fn announce(&self, server: &Server) {
        if let Some(folder) = server.data_dir() {
            eprintln!("Data folder: {}", folder.display());
        }
        eprintln!("Access control: {}", if server.has_auth() { "on" } else { "off" });
        if let Some(file) = server.admin_password_file() {
            eprintln!("The password of admin is in {}", file.display());
        }
        let scheme = if self.tls_cert.is_some() { "https" } else { "http" };
        eprintln!("Listening on {scheme}://{}/nacos/", server.address());
    }
}
