//! The flags that say which server a command talks to, as whom, and about which configs.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use clap::Args;
use tinacos::Key;
use tinacos::admin::Admin;
use tinacos::client::{Builder, Client};
use tinacos::protocol::{DEFAULT_GROUP, normalize_namespace};

use crate::failure::{Failure, Outcome};
use crate::{input, output};

// Values are plain strings where an empty variable should count as unset. Ids differ from the
// flags' names where a command has an argument of that name.
#[derive(Args)]
pub struct Connection {
    /// Servers as HOST:PORT or URLs, separated by commas
    #[arg(long, short, global = true, env = "TINACOS_SERVER", default_value = DEFAULT_SERVER)]
    #[arg(value_name = "ADDRESS")]
    server: String,
    /// The namespace's id [default: public]
    #[arg(long, short, global = true, env = "TINACOS_NAMESPACE", value_name = "ID")]
    namespace: Option<String>,
    /// The group [default: DEFAULT_GROUP for one config, else all groups]
    #[arg(long, short, global = true, env = "TINACOS_GROUP")]
    group: Option<String>,
    /// Log in as this user; the password is in TINACOS_PASSWORD or a file, or is asked for
    #[arg(id = "login", long = "user", short = 'u', global = true, env = "TINACOS_USER")]
    #[arg(value_name = "NAME")]
    user: Option<String>,
    /// Take the password from this file's first line
    #[arg(long, global = true, env = "TINACOS_PASSWORD_FILE", value_name = "FILE")]
    password_file: Option<String>,
    /// Trust this PEM certificate for https:// servers
    #[arg(long, global = true, env = "TINACOS_CA_CERT", value_name = "FILE")]
    ca_cert: Option<String>,
    /// Keep snapshots and look for failover files under DIR/nacos [default: the home folder]
    #[arg(long, global = true, env = "TINACOS_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<String>,
    /// How long a server may stay silent
    #[arg(long, global = true, env = "TINACOS_TIMEOUT", default_value = "3s")]
    #[arg(value_name = "TIME", value_parser = duration)]
    timeout: Duration,
    /// Go through this HTTP proxy; HTTP_PROXY is never used
    #[arg(long, global = true, env = "TINACOS_PROXY", value_name = "URL")]
    proxy: Option<String>,
}

const DEFAULT_SERVER: &str = "127.0.0.1:8848";

/// A server, and what it takes to get in.
pub struct Endpoint<'a> {
    pub servers: &'a str,
    pub user: Option<&'a str>,
    pub password_file: Option<&'a Path>,
    pub ca_cert: Option<&'a Path>,
    /// What its flags' names begin with.
    pub prefix: &'static str,
}

impl Connection {
    /// The namespace, if one was named.
    pub fn chosen_namespace(&self) -> Option<&str> {
        given(&self.namespace).map(normalize_namespace)
    }

    pub fn namespace(&self) -> &str {
        self.chosen_namespace().unwrap_or_default()
    }

    /// The group, if one was named.
    pub fn group(&self) -> Option<&str> {
        given(&self.group)
    }

    /// The namespace and any group, for messages.
    pub fn scope(&self) -> String {
        let group = self.group().map(|group| format!(", group {group}")).unwrap_or_default();
        format!("namespace {}{group}", output::namespace(self.namespace()))
    }

    pub fn key(&self, id: &str) -> Outcome<Key> {
        Key::new(self.namespace(), self.group().unwrap_or(DEFAULT_GROUP), id).map_err(|error| {
            let hint = "ID is the config's name alone: not a file, and with its group in --group";
            if id.contains('/') { Failure::new(error).hint(hint) } else { error.into() }
        })
    }

    /// A client's settings, for a command that adds its own. It may ask for the password.
    pub fn builder(&self) -> Outcome<Builder> {
        let builder = self.builder_of(&Endpoint {
            servers: &self.server,
            user: given(&self.user),
            password_file: given(&self.password_file).map(Path::new),
            ca_cert: given(&self.ca_cert).map(Path::new),
            prefix: "",
        })?;
        let builder = builder.namespace(self.namespace());
        let builder =
            with(builder, self.group().filter(|group| !group.contains('*')), Builder::group);
        let builder = with(builder, given(&self.cache_dir).map(PathBuf::from), Builder::cache_dir);
        let login_name = ["USER", "LOGNAME"].into_iter().find_map(|name| env::var(name).ok());
        Ok(with(builder, login_name, Builder::author))
    }

    pub fn client(&self) -> Outcome<Client> {
        Ok(self.builder()?.build()?)
    }

    pub fn admin(&self) -> Outcome<Admin> {
        self.client().map(Admin::new)
    }

    /// Another server, which never sees this one's credentials.
    pub fn admin_of(&self, endpoint: &Endpoint) -> Outcome<Admin> {
        Ok(Admin::new(self.builder_of(endpoint)?.build()?))
    }

    fn builder_of(&self, endpoint: &Endpoint) -> Outcome<Builder> {
        let Endpoint { servers, user, password_file, ca_cert, prefix } = *endpoint;
        let mut builder = Client::builder(servers).timeout(self.timeout);
        if let Some(path) = ca_cert {
            let unreadable =
                |error| Failure::new(format!("cannot read {}: {error}", path.display()));
            builder = builder.ca_certificate(fs::read(path).map_err(unreadable)?);
        }
        if let Some(user) = user {
            let variable = format!("TINACOS_{}PASSWORD", prefix.to_uppercase().replace('-', "_"));
            let otherwise = format!("set {variable}, or pass --{prefix}password-file FILE");
            let password = match input::password(password_file, &variable)? {
                Some(password) => password,
                None => {
                    let there = if prefix.is_empty() { "" } else { " at the source" };
                    input::ask_password(&format!("Password for {user}{there}: "), &otherwise)?
                }
            };
            builder = builder.credentials(user, password);
        }
        Ok(with(builder, given(&self.proxy), Builder::proxy))
    }
}

/// Applies a setting if it has a value.
pub fn with<B, T>(builder: B, value: Option<T>, set: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => set(builder, value),
        None => builder,
    }
}

fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

/// `500ms`, `2m`, or a bare number of seconds.
pub fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text))
}
