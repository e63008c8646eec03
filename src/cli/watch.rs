//! `watch`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use clap::Args;
use serde_json::json;
use tinacos::Key;
use tinacos::client::{self, Builder, Config, Event, Source};

use crate::connection::{Connection, with};
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output, Style};
use crate::{configs, diff};

#[derive(Args)]
pub struct Watch {
    /// The configs' data ids
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    /// Watch as a client with this tag does
    #[arg(long)]
    tag: Option<String>,
    /// Print only the lines that changed
    #[arg(long)]
    diff: bool,
}

impl Watch {
    pub fn run(self, connection: &Connection, output: Output) -> Outcome {
        let mut keys = self.ids.iter().map(|id| connection.key(id)).collect::<Outcome<Vec<_>>>()?;
        keys.sort_unstable();
        keys.dedup();
        let client = with(connection.builder()?, self.tag.clone(), Builder::tag).build()?;
        let mut subscriptions = Vec::new();
        // Bounded, so that a reader who stops reading cannot make events pile up here.
        let (sender, events) = crossbeam_channel::bounded(16);
        for key in &keys {
            let sender = sender.clone();
            let forward = move |event| drop(sender.send(event));
            match client.get_and_watch(key, forward.clone()) {
                Ok((first, subscription)) => {
                    subscriptions.push(subscription);
                    match first {
                        Some(new) => self.print(key, None, Some(&new), output)?,
                        None => output::remark(format!("{key} does not exist yet; waiting for it")),
                    }
                }
                Err(error @ (client::Error::Unreachable { .. } | client::Error::Server { .. })) => {
                    output::remark(format!("warning: {error}; waiting for {key}"));
                    subscriptions.push(client.watch(key, forward)?);
                }
                Err(error) => return Err(Failure::from(error)),
            }
        }
        for event in events {
            match &event {
                Event::Changed { old, new } => {
                    self.print(new.key(), old.as_ref(), Some(new), output)?
                }
                Event::Deleted { old } => self.print(old.key(), Some(old), None, output)?,
                Event::Failed { key, error } => output::remark(format!("warning: {key}: {error}")),
                _ => {}
            }
        }
        Ok(())
    }

    fn print(
        &self,
        key: &Key,
        old: Option<&Config>,
        new: Option<&Config>,
        output: Output,
    ) -> Outcome {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or(Duration::ZERO);
        let now = now.as_millis() as u64;
        let mut value = new.map_or_else(|| output::about(key, json!({})), configs::as_json);
        value["event"] = if new.is_some() { "changed" } else { "deleted" }.into();
        value["time"] = now.into();
        output.show(&value, || {
            let state = match new {
                None => "deleted".into(),
                Some(new) if new.source() != Source::Server => format!("from the {}", new.source()),
                Some(new) if new.is_beta() => format!("beta, md5 {}", output::short_md5(new.md5())),
                Some(new) => format!("md5 {}", output::short_md5(new.md5())),
            };
            let heading =
                Style::Bold.paint(&format!("==> {key} at {} ({state})", output::time(now)));
            let body = match (old, new) {
                (_, None) => String::new(),
                (Some(old), Some(new)) if self.diff => {
                    diff::painted(&diff::unified(("before", old.content()), ("now", new.content())))
                }
                (_, Some(new)) => output::lines(new.content()),
            };
            let end = if body.is_empty() || body.ends_with('\n') { "" } else { "\n" };
            format!("{heading}\n{body}{end}")
        })
    }
}
