//! `list`, `listeners` and `status`.

use clap::Args;
use tinacos::admin::{Listener, Node, Search, Status, Summary, Upstream};

use crate::connection::Connection;
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};
use crate::progress::Progress;

#[derive(Args)]
pub struct List {
    /// A part of the data id or group, or a whole data id in which `*` matches any text
    pattern: Option<String>,
    /// Only configs that hold this text, in which `*` matches any text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    content: Option<String>,
    /// List the deleted configs, which `rollback` can restore
    #[arg(long)]
    deleted: bool,
}

impl List {
    pub fn run(self, connection: &Connection, output: Output) -> Outcome {
        let mut filter = Search {
            namespace: connection.namespace().into(),
            group: connection.group().unwrap_or_default().into(),
            content: self.content.unwrap_or_default(),
            deleted: self.deleted,
            ..Search::default()
        };
        match self.pattern.unwrap_or_default() {
            pattern if pattern.contains('*') => filter.data_id = pattern,
            text => filter.text = text,
        }
        let admin = connection.admin()?;
        let configs = Progress::during("listing", |_| admin.list(&filter))?;
        if configs.is_empty() && !output.json {
            output::remark(format!("no configs found in {}", connection.scope()));
        }
        let row = |config: &Summary| {
            let tags = config.tags.iter().map(|tag| format!("tag {tag}"));
            [
                config.key.group().into(),
                config.key.data_id().into(),
                config.config_type.to_string(),
                output::cell(config.md5.map(|_| output::size(config.size))),
                config.revision.to_string(),
                output::time(config.time),
                output::list(config.beta.then(|| "beta".into()).into_iter().chain(tags)),
                output::cell(config.desc.as_ref()),
            ]
        };
        let heading =
            ["GROUP", "ID", "TYPE", "SIZE", "REVISION", "CHANGED", "VARIANTS", "DESCRIPTION"];
        output.show(&configs, || output::table(heading, configs.iter().map(row)))
    }
}

#[derive(Args)]
pub struct Listeners {
    /// The config's data id
    id: String,
}

impl Listeners {
    pub fn run(self, connection: &Connection, output: Output) -> Outcome {
        let key = connection.key(&self.id)?;
        let mut listeners = connection.admin()?.listeners(&key)?;
        listeners.sort_by_key(|listener| (listener.current, listener.address));
        let row = |listener: &Listener| {
            let tag = listener.tag.as_ref().map(|tag| format!("tag {tag}"));
            [
                listener.address.to_string(),
                if listener.current { "current" } else { "stale" }.into(),
                output::cell(listener.md5.map(output::short_md5)),
                output::cell(listener.beta.then(|| "beta".into()).or(tag)),
                match listener.idle_seconds {
                    0 => "now".into(),
                    seconds => format!("{} ago", output::span(seconds)),
                },
            ]
        };
        let heading = ["ADDRESS", "VERSION", "MD5", "VARIANT", "SEEN"];
        output.show(&listeners, || output::table(heading, listeners.iter().map(row)))?;
        let current = listeners.iter().filter(|listener| listener.current).count();
        match listeners.len() {
            _ if output.json => {}
            0 => output::remark(format!("nobody is watching {key}")),
            all => output::remark(format!("{current} of {all} up to date")),
        }
        Ok(())
    }
}

/// Fails, after printing, if the server cannot write, so that it can serve as a health check.
pub fn status(connection: &Connection, output: Output) -> Outcome {
    let status = connection.admin()?.status()?;
    let shown = output.show(&status, || describe(&status));
    match status.problem {
        Some(problem) => Err(Failure::new(format!("the server cannot write: {problem}"))),
        None => shown,
    }
}

fn describe(status: &Status) -> String {
    let mut text = output::facts([
        ("version", status.version.clone()),
        ("mode", status.mode.clone()),
        ("access control", if status.auth { "on" } else { "off" }.into()),
        ("uptime", output::span(status.uptime_seconds)),
        ("configs", status.configs.to_string()),
        ("revision", status.revision.to_string()),
        ("held polls", status.held_polls.to_string()),
        ("store", output::size(status.store_bytes)),
    ]);
    if let Some(Upstream { address, up, problem, age_seconds, keys, betas }) = &status.upstream {
        text += &output::facts([
            ("upstream", format!("{address} ({})", up_or_down(*up))),
            ("problem", problem.clone().unwrap_or_default()),
            ("age of copy", age_seconds.map_or("never current".into(), output::span)),
            ("mirrored keys", keys.to_string()),
            ("served betas", output::list(betas)),
        ]);
    }
    let row = |node: &Node| {
        [
            format!("{}{}", node.address, if node.is_self { " (this one)" } else { "" }),
            up_or_down(node.up).into(),
            node.revision.to_string(),
            node.held_polls.to_string(),
        ]
    };
    if !status.nodes.is_empty() {
        text += "\n";
        text +=
            &output::table(["NODE", "STATE", "REVISION", "POLLS"], status.nodes.iter().map(row));
    }
    text
}

fn up_or_down(up: bool) -> &'static str {
    if up { "up" } else { "down" }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn status_lists_a_clusters_nodes() {
        let status = json!({
            "version": "1", "mode": "cluster", "auth": true, "uptimeSeconds": 1, "revision": 9,
            "configs": 1, "heldPolls": 2, "storeBytes": 0,
            "nodes": [
                {"address": "a:1", "up": true, "isSelf": true, "revision": 9, "heldPolls": 2},
                {"address": "b:1", "up": false, "isSelf": false, "revision": 7, "heldPolls": 0},
            ],
        });
        let text = super::describe(&serde_json::from_value(status).unwrap());
        let rows = "\na:1 (this one)  up     9         2\nb:1             down   7         0\n";
        assert!(text.ends_with(rows), "{text}");
    }
}
