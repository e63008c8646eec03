//! `history`, `diff`, `rollback` and `beta`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use tinacos::admin::{self, Operation, Version};
use tinacos::protocol::Variant;

use crate::connection::Connection;
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};
use crate::{diff, input};

#[derive(Args)]
struct VariantFlags {
    /// Mean the config's beta release
    #[arg(long, conflicts_with = "tag")]
    beta: bool,
    /// Mean the content that the config has under this tag
    #[arg(long)]
    tag: Option<String>,
}

impl VariantFlags {
    fn variant(self) -> Variant {
        if self.beta { Variant::Beta } else { self.tag.map_or(Variant::Base, Variant::Tag) }
    }
}

#[derive(Args)]
pub struct History {
    /// The config's data id
    id: String,
    #[command(flatten)]
    variant: VariantFlags,
}

impl History {
    pub fn run(self, connection: &Connection, output: Output) -> Outcome {
        let key = connection.key(&self.id)?;
        let versions = connection.admin()?.history(&key, &self.variant.variant())?;
        if versions.is_empty() {
            return Err(Failure::NotFound(format!("{key} has no history")));
        }
        let row = |version: &Version| {
            let change = match version.operation {
                Operation::Create => "create",
                Operation::Update => "update",
                Operation::Delete => "delete",
            };
            [
                version.revision.to_string(),
                output::time(version.time),
                change.into(),
                output::cell(version.md5.map(|_| output::size(version.size))),
                output::cell(version.md5.map(output::short_md5)),
                version.author.clone(),
                version.source.clone(),
            ]
        };
        let heading = ["REVISION", "TIME", "CHANGE", "SIZE", "MD5", "AUTHOR", "SOURCE"];
        output.show(&versions, || output::table(heading, versions.iter().map(row)))
    }
}

#[derive(Args)]
pub struct Diff {
    /// The config's data id
    id: String,
    /// The older revision [default: the one before the last; with --file, the current one]
    #[arg(value_name = "REV")]
    from: Option<u64>,
    /// The newer revision [default: the last]
    #[arg(value_name = "REV", conflicts_with = "file")]
    to: Option<u64>,
    /// Compare with this file, or with stdin for `-`
    #[arg(long, short)]
    file: Option<PathBuf>,
    #[command(flatten)]
    variant: VariantFlags,
}

impl Diff {
    pub fn run(self, connection: &Connection, output: Output) -> Outcome {
        let (key, variant) = (connection.key(&self.id)?, self.variant.variant());
        let admin = connection.admin()?;
        let side = |revision| -> Outcome<(String, String)> {
            let Version { revision, content, .. } = admin.version(&key, &variant, revision)?;
            Ok((format!("{key} (revision {revision})"), content.as_deref().unwrap_or("").into()))
        };
        let (old, new) = match (&self.file, self.from, self.to) {
            (Some(file), from, _) => (side(from)?, (input::name(file), input::read(file)?)),
            (None, Some(from), Some(to)) => (side(Some(from))?, side(Some(to))?),
            (None, from, _) => {
                // History also has the deletion, where there is no current version.
                let history = admin.history(&key, &variant)?;
                let revision = |age: usize| history.get(age).map(|version| version.revision);
                let new = side(revision(0))?;
                match from.or(revision(1)) {
                    Some(from) => (side(Some(from))?, new),
                    None => (("/dev/null".into(), String::new()), new),
                }
            }
        };
        let diff = diff::unified((&old.0, &old.1), (&new.0, &new.1));
        if diff.is_empty() && !output.json {
            output::remark(format!("{} and {} have the same content", old.0, new.0));
        }
        let value = json!({"from": old.0, "to": new.0, "same": diff.is_empty(), "diff": diff});
        output.show(&value, || diff::painted(&diff))
    }
}

#[derive(Args)]
pub struct Rollback {
    /// The config's data id
    id: String,
    /// The revision to restore, as `history` shows it
    #[arg(value_name = "REV")]
    revision: u64,
    #[command(flatten)]
    variant: VariantFlags,
}

impl Rollback {
    pub fn run(self, connection: &Connection, output: Output) -> Outcome {
        let (key, revision) = (connection.key(&self.id)?, self.revision);
        connection.admin()?.rollback(&key, &self.variant.variant(), revision)?;
        let value = output::about(&key, json!({"restored": revision}));
        output.done(&value, format!("restored revision {revision} of {key}"))
    }
}

#[derive(Args)]
pub struct Beta {
    /// The config's data id
    id: String,
    /// Make the beta the content for everyone, and end it
    #[arg(long, conflicts_with = "stop")]
    promote: bool,
    /// End the beta, so that its hosts get what everyone gets
    #[arg(long)]
    stop: bool,
}

impl Beta {
    pub fn run(self, connection: &Connection, output: Output) -> Outcome {
        let (key, admin) = (connection.key(&self.id)?, connection.admin()?);
        let beta = admin.version(&key, &Variant::Beta, None)?;
        if self.promote {
            admin.promote_beta(&key, beta.md5)?;
            let value = output::about(&key, json!({"promoted": true, "md5": beta.md5}));
            return output.done(&value, format!("promoted the beta of {key} to all hosts"));
        }
        if self.stop {
            admin.stop_beta(&key)?;
            let value = output::about(&key, json!({"stopped": true}));
            return output.done(&value, format!("stopped the beta of {key}"));
        }
        let base = match admin.version(&key, &Variant::Base, None) {
            Err(admin::Error::NotFound(_)) => None,
            base => base?.content,
        };
        output.show(&beta, || {
            let facts = output::facts([
                ("hosts", output::list(&beta.beta_ips)),
                ("revision", beta.revision.to_string()),
                ("time", output::time(beta.time)),
                ("author", beta.author.clone()),
                ("md5", output::cell(beta.md5)),
            ]);
            let diff = diff::unified(
                (&key.to_string(), base.as_deref().unwrap_or_default()),
                (&format!("{key} (beta)"), beta.content.as_deref().unwrap_or_default()),
            );
            format!("{facts}\n{}", diff::painted(&diff))
        })
    }
}
