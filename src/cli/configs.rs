//! `get`, `publish` and `remove`.

use std::io::{self, IsTerminal};
use std::net::IpAddr;
use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};
use tinacos::admin::{self, Admin};
use tinacos::client::{self, Builder, Config, Source};
use tinacos::protocol::{Expect, Variant};
use tinacos::{ConfigType, Key, Md5, Metadata};

use crate::connection::{Connection, with};
use crate::failure::{Failure, Outcome};
use crate::input;
use crate::output::{self, Output};

#[derive(Args)]
pub struct Get {
    /// The config's data id
    id: String,
    /// Read as a client with this tag does: the tag's content if there is one
    #[arg(long)]
    tag: Option<String>,
    /// Print this revision from the config's history
    #[arg(long, value_name = "REV")]
    revision: Option<u64>,
}

impl Get {
    pub fn run(self, connection: &Connection, output: Output) -> Outcome {
        let key = connection.key(&self.id)?;
        if self.revision.is_some() {
            let variant = self.tag.map_or(Variant::Base, Variant::Tag);
            let version = connection.admin()?.version(&key, &variant, self.revision)?;
            let deleted = format!("revision {} is where {key} was removed", version.revision);
            let content = version.content.clone().ok_or(Failure::NotFound(deleted))?;
            return output.show(&output::about(&key, json!(version)), || content.to_string());
        }
        let client = with(connection.builder()?, self.tag, Builder::tag).build()?;
        let config = client.get(&key)?.ok_or_else(|| absent(&key))?;
        if let Some(note) = origin(&config) {
            output::remark(format!("warning: {note}"));
        }
        output.show(&as_json(&config), || config.content().into())?;
        // The content stays exact; this only keeps the shell's prompt off its last line.
        let on_terminal = io::stdout().is_terminal() && io::stderr().is_terminal();
        if on_terminal && !output.json && !config.content().ends_with('\n') {
            output::remark("");
        }
        Ok(())
    }
}

fn absent(key: &Key) -> Failure {
    Failure::NotFound(format!("{key} does not exist"))
}

/// What to know about a value that is not the server's.
fn origin(config: &Config) -> Option<String> {
    let (key, age) = (config.key(), output::span(config.age().as_secs()));
    match config.source() {
        Source::Server => None,
        Source::Snapshot => {
            Some(format!("no server answered, so this is a snapshot of {key}, {age} old"))
        }
        Source::Failover => Some(format!("a local failover file overrides the server's {key}")),
    }
}

pub fn as_json(config: &Config) -> Value {
    let source = match config.source() {
        Source::Server => "server",
        Source::Snapshot => "snapshot",
        Source::Failover => "failover",
    };
    let fields = json!({
        "content": config.content(),
        "md5": config.md5(),
        "type": config.config_type(),
        "beta": config.is_beta(),
        "source": source,
    });
    output::about(config.key(), fields)
}

#[derive(Args)]
pub struct Publish {
    /// The config's data id
    id: String,
    /// The file with the content, or `-` for stdin [default: stdin, if it is no terminal]
    #[arg(conflicts_with = "content")]
    file: Option<PathBuf>,
    /// The content itself
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    content: Option<String>,
    /// text, json, xml, yaml, html, properties or toml [default: by the id's extension]
    #[arg(long = "type", short = 't', value_name = "TYPE")]
    config_type: Option<ConfigType>,
    /// Release it to these hosts alone, as a beta
    #[arg(long, alias = "beta", value_name = "IP,...", value_delimiter = ',')]
    #[arg(value_parser = |text: &str| text.trim().parse::<IpAddr>(), conflicts_with = "tag")]
    beta_ips: Vec<IpAddr>,
    /// Release it to the clients that ask for this tag
    #[arg(long)]
    tag: Option<String>,
    /// Compare-and-set: publish only if the content now has this md5, or is `absent`
    #[arg(long, aliases = ["cas", "if-md5"], value_name = "MD5")]
    cas_md5: Option<Expect>,
    /// A description
    #[arg(long, value_name = "TEXT")]
    desc: Option<String>,
    /// The application that owns the config
    #[arg(long, value_name = "NAME")]
    app_name: Option<String>,
    /// Publish it even if it does not parse
    #[arg(long)]
    force: bool,
}

impl Publish {
    pub fn run(self, connection: &Connection, output: Output) -> Outcome {
        let key = connection.key(&self.id)?;
        let (name, content) = match (self.content, self.file) {
            (Some(content), _) => ("the content".into(), content),
            (None, None) if io::stdin().is_terminal() => {
                let hint = "name a FILE, pass --content TEXT, or use `-` to type it";
                return Err(Failure::new("no content was given").hint(hint));
            }
            (None, file) => {
                let file = file.unwrap_or("-".into());
                (input::name(&file), input::read(&file)?)
            }
        };
        let mut metadata = Metadata {
            config_type: self.config_type.or(ConfigType::from_extension(key.data_id())),
            desc: self.desc,
            app_name: self.app_name,
            ..Metadata::default()
        };
        let (md5, size) = (Md5::of(&content), content.len() as u64);
        let mut publish = tinacos::Publish::new(content).metadata(metadata.clone());
        publish.expect = self.cas_md5;
        let (publish, audience) = match (self.tag, &self.beta_ips[..]) {
            (Some(tag), _) => (publish.tag(&tag), format!(" under the tag {tag}")),
            (None, []) => (publish, String::new()),
            (None, ips) => {
                (publish.beta(ips.to_vec()), format!(" as a beta for {}", output::list(ips)))
            }
        };
        publish.check().map_err(|error| Failure::new(format!("cannot publish {name}: {error}")))?;

        let client = connection.client()?;
        if !self.force {
            if metadata.config_type.is_none() {
                metadata.config_type = stored_type(&Admin::new(client.clone()), &key)?;
            }
            if let Some(fault) = input::syntax_fault(&name, &publish.content, &metadata) {
                return Err(
                    Failure::new(fault).hint("mend it, or pass --force to publish it anyway")
                );
            }
        }
        client.publish(&key, publish).map_err(|error| match error {
            client::Error::Conflict(_) if self.cas_md5.is_some() => {
                Failure::new(format!("conflict: {key} is not as --cas-md5 expects")).hint(format!(
                    "`tinacos get --json {}` shows the md5 that it has now",
                    output::arguments(&key)
                ))
            }
            other => other.into(),
        })?;
        let value = output::about(&key, json!({"published": true, "md5": md5, "size": size}));
        output
            .done(&value, format!("published {key}{audience} ({}, md5 {md5})", output::size(size)))
    }
}

/// A publish without a type keeps the stored one, so that is what the content must parse as.
fn stored_type(admin: &Admin, key: &Key) -> Outcome<Option<ConfigType>> {
    match admin.version(key, &Variant::Base, None) {
        Ok(version) => Ok(version.metadata.config_type),
        Err(error) => fail_if_unreachable(error).map(|()| None),
    }
}

/// A look-up before a write may fail, as for a user who cannot read. An outage need not be met twice.
fn fail_if_unreachable(error: admin::Error) -> Outcome {
    match error {
        admin::Error::Client(error @ client::Error::Unreachable { .. }) => Err(error.into()),
        _ => Ok(()),
    }
}

#[derive(Args)]
pub struct Remove {
    /// The config's data id
    id: String,
    /// Remove only this tag's content
    #[arg(long)]
    tag: Option<String>,
}

impl Remove {
    pub fn run(self, connection: &Connection, output: Output) -> Outcome {
        let (key, client) = (connection.key(&self.id)?, connection.client()?);
        let what =
            self.tag.as_ref().map_or(key.to_string(), |tag| format!("the tag {tag} of {key}"));
        // Servers say `true` to any removal, which would hide a typing mistake.
        match Admin::new(client.clone()).exists(&key, self.tag.as_deref()) {
            Ok(true) => {}
            Ok(false) => return Err(Failure::NotFound(format!("{what} does not exist"))),
            Err(error) => fail_if_unreachable(error)?,
        }
        match &self.tag {
            Some(tag) => client.remove_tag(&key, tag)?,
            None => client.remove(&key)?,
        }
        output.done(&output::about(&key, json!({"removed": true})), format!("removed {what}"))
    }
}
