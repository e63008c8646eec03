//! `edit`.

use std::fs::{self, DirBuilder};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{env, process};

use clap::Args;
use serde_json::json;
use tinacos::admin::{Admin, Version};
use tinacos::client::{self, Client};
use tinacos::protocol::Variant;
use tinacos::{ConfigType, Key, Md5, Publish};

use crate::connection::Connection;
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};
use crate::{diff, input};

#[derive(Args)]
pub struct Edit {
    /// The config's data id
    id: String,
    /// Publish the edit even if it does not parse
    #[arg(long)]
    force: bool,
}

impl Edit {
    pub fn run(self, connection: &Connection, output: Output) -> Outcome {
        let (key, client) = (connection.key(&self.id)?, connection.client()?);
        // A get could give this host's beta or a snapshot, and neither is what gets replaced.
        let old = Admin::new(client.clone()).version(&key, &Variant::Base, None)?;
        if old.metadata.encrypted_data_key.as_ref().is_some_and(|key| !key.is_empty()) {
            return Err(Failure::new(format!(
                "{key} is encrypted by the client that published it"
            )));
        }
        let draft = Draft::new(&key, &old).map_err(|error| {
            Failure::new(format!("cannot write a file in {}: {error}", env::temp_dir().display()))
        })?;
        let result = self.publish(&client, &key, &old, &draft.file, output);
        let is_untouched = fs::read(&draft.file).ok().map(Md5::of) == old.md5;
        match result {
            Err(failure @ Failure::Error(_)) if !is_untouched && draft.file.exists() => {
                Err(failure.hint(format!("your edit is kept in {}", draft.file.display())))
            }
            result => {
                let _ = fs::remove_dir_all(draft.folder);
                result
            }
        }
    }

    fn publish(
        &self,
        client: &Client,
        key: &Key,
        old: &Version,
        file: &Path,
        output: Output,
    ) -> Outcome {
        let before = old.content.as_deref().unwrap_or_default();
        let content = loop {
            open_editor(file)?;
            let content = input::read(file)?;
            let is_checked = !self.force && content != before;
            match input::syntax_fault("the edit", &content, &old.metadata).filter(|_| is_checked) {
                None => break content,
                Some(fault) if wants_another_go(&fault) => {}
                Some(fault) => return Err(Failure::new(fault).hint("--force publishes it anyway")),
            }
        };
        let diff =
            diff::unified((&key.to_string(), before), (&format!("{key} (edited)"), &content));
        let md5 = Md5::of(&content);
        let value =
            output::about(key, json!({"published": !diff.is_empty(), "md5": md5, "diff": diff}));
        if diff.is_empty() {
            return output.done(&value, format!("{key} is unchanged"));
        }
        // Publishing comes first, so that a closed pipe cannot lose the edit.
        let published = client.publish(key, Publish::new(content).if_md5(Md5::of(before)));
        let shown = if output.json { Ok(()) } else { output::print(&diff::painted(&diff)) };
        match published {
            Err(client::Error::Conflict(_)) => {
                Err(Failure::new(format!("conflict: {key} changed while you were editing it"))
                    .hint(format!("`tinacos diff {}` shows that change", output::arguments(key))))
            }
            Err(error) => Err(error.into()),
            Ok(()) => shown.and_then(|()| output.done(&value, format!("published {key}"))),
        }
    }
}

/// The file that the editor opens, in a private folder that also hides the editor's own files.
struct Draft {
    folder: PathBuf,
    file: PathBuf,
}

impl Draft {
    fn new(key: &Key, version: &Version) -> io::Result<Self> {
        let folder = env::temp_dir().join(format!("tinacos-edit-{:016x}", fastrand::u64(..)));
        DirBuilder::new().mode(0o700).create(&folder)?;
        // Editors choose their highlighting by the extension.
        let (data_id, config_type) = (key.data_id(), version.metadata.config_type);
        let file = folder.join(match ConfigType::from_extension(data_id) {
            Some(_) if data_id.len() < 100 => data_id.to_owned(),
            _ => format!("{data_id:.50}.{}", config_type.unwrap_or_default()),
        });
        let mut writer =
            fs::File::options().write(true).create_new(true).mode(0o600).open(&file)?;
        writer.write_all(version.content.as_deref().unwrap_or_default().as_bytes())?;
        Ok(Self { folder, file })
    }
}

fn open_editor(file: &Path) -> Outcome {
    let chosen = |name| env::var(name).ok().filter(|editor| !editor.trim().is_empty());
    let editor = chosen("EDITOR").or_else(|| chosen("VISUAL")).unwrap_or("vi".into());
    // The variable may hold flags, as in `code --wait`. The file's name is never shell text.
    let mut shell = process::Command::new("/bin/sh");
    let status = shell.arg("-c").arg(format!("{editor} \"$1\"")).arg("sh").arg(file).status()?;
    if !status.success() {
        let cause = format!("the editor `{editor}` failed ({status}); nothing was published");
        return Err(Failure::new(cause).hint("set EDITOR to choose another"));
    }
    Ok(())
}

fn wants_another_go(fault: &str) -> bool {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return false;
    }
    output::remark(fault);
    let _ = write!(io::stderr(), "Edit it again? [Y/n] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok_and(|read| read > 0)
        && !answer.trim().starts_with(['n', 'N'])
}
