//! `sync`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tinacos::Key;
use tinacos::client::Builder;
use tinacos::sync::{Error, FileSync, Report};

use crate::connection::{Connection, duration, with};
use crate::failure::{Failure, Outcome};
use crate::output::Output;

#[derive(Args)]
pub struct Sync {
    /// Each config and its file; GROUP/ID=PATH overrides --group
    #[arg(required = true, value_name = "ID=PATH", value_parser = mapping)]
    files: Vec<(String, PathBuf)>,
    /// A shell command that must accept the candidate in $TINACOS_FILE before it is put in place
    #[arg(long, value_name = "CMD")]
    check: Option<String>,
    /// A shell command to run after files have changed; retried until it succeeds
    #[arg(long, value_name = "CMD")]
    exec: Option<String>,
    /// Update the files once and exit; the status is 0 only if all are current
    #[arg(long)]
    once: bool,
    /// The permissions of new files; a file that exists keeps its own
    #[arg(long, value_name = "OCTAL", default_value = "600", value_parser = mode)]
    mode: u32,
    /// Kill a command that runs for longer
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration)]
    command_timeout: Duration,
    /// The quiet time that ends a burst of changes
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = duration)]
    settle: Duration,
    /// Keep no copies in the cache folder; a missing file then has to wait for the server
    #[arg(long)]
    no_snapshots: bool,
    /// Read as a client with this tag does
    #[arg(long)]
    tag: Option<String>,
}

impl Sync {
    pub fn run(self, connection: &Connection, output: Output) -> Outcome {
        let builder = with(connection.builder()?, self.tag, Builder::tag);
        let client = builder.snapshots(!self.no_snapshots).build()?;
        let mut sync = FileSync::new(&client)
            .mode(self.mode)
            .command_timeout(self.command_timeout)
            .settle(self.settle);
        sync = with(with(sync, self.check, FileSync::check), self.exec, FileSync::exec);
        for (id, path) in self.files {
            let key = match id.split_once('/') {
                Some((group, id)) => Key::new(connection.namespace(), group, id)?,
                None => connection.key(&id)?,
            };
            sync = sync.file(key, path);
        }

        let (stop, stopped) = crossbeam_channel::bounded(1);
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        std::thread::spawn(move || signals.forever().for_each(|_| _ = stop.try_send(())));
        let sync = sync.stop_on(stopped);
        if self.once {
            conclude(sync.run_once().map_err(Failure::new)?, output)
        } else {
            tinacos::server::tune_process();
            sync.run().map_err(Failure::new)
        }
    }
}

/// The log has already said what was written, so only `--json` prints anything.
fn conclude(Report { written, reloaded, errors, .. }: Report, output: Output) -> Outcome {
    let written: Vec<_> = written.iter().map(|path| path.display().to_string()).collect();
    let causes: Vec<_> = errors.iter().map(Error::to_string).collect();
    let shown = output
        .show(&json!({ "written": written, "reloaded": reloaded, "errors": causes }), String::new);
    if errors.is_empty() {
        shown
    } else if errors.iter().all(|error| matches!(error, Error::NotFound(_))) {
        Err(Failure::NotFound(causes.join("\n")))
    } else {
        Err(Failure::new(causes.join("\n")))
    }
}

fn mapping(text: &str) -> Result<(String, PathBuf), &'static str> {
    let pair = text.split_once('=').filter(|(id, path)| !id.is_empty() && !path.is_empty());
    let (id, path) =
        pair.ok_or("write the config's id, `=` and the file, as in app.yml=./app.yml")?;
    // Most shells leave a `~` alone in this position.
    let path = match path.strip_prefix("~/") {
        Some(rest) => std::env::home_dir().ok_or("there is no home folder")?.join(rest),
        None => path.into(),
    };
    Ok((id.to_owned(), path))
}

fn mode(text: &str) -> Result<u32, &'static str> {
    let mode = u32::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o777);
    mode.ok_or("write three octal digits, such as 644")
}
