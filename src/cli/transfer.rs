//! `export` and `import`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use serde_json::json;
use tinacos::admin::{self, Admin, ImportOptions, ImportReport, NamespaceCopy, Policy};
use tinacos::archive::{self, Entry};

use crate::connection::{Connection, Endpoint};
use crate::failure::{Failure, Outcome};
use crate::input;
use crate::output::{self, Output};
use crate::progress::Progress;

/// How many faults a refusal names. It counts the rest.
const NAMED: usize = 10;
/// A larger import prints only its counts, unless it is a dry run.
const LISTED: usize = 50;

#[derive(Args)]
pub struct Export {
    /// A name that ends in `.zip` for a Nacos zip, `-` for one on stdout, or else a folder
    path: PathBuf,
}

impl Export {
    pub fn run(self, connection: &Connection, output: Output) -> Outcome {
        let (admin, path) = (connection.admin()?, &self.path);
        let (namespace, group) = (connection.namespace(), connection.group());
        if path == Path::new("-") {
            if io::stdout().is_terminal() {
                return Err(
                    Failure::new("a zip cannot be shown").hint("redirect it, or name a file")
                );
            }
            return output::print_bytes(&admin.export(namespace, group)?);
        }
        let count = Progress::during("exporting", |_| admin.export_to(path, namespace, group))?;
        let scope = connection.scope();
        if count == 0 {
            return Err(Failure::NotFound(format!("no configs in {scope}; nothing was written")));
        }
        let configs = output::count(count, "config");
        let value = json!({"tenant": namespace, "path": path.to_string_lossy(), "configs": count});
        output.done(&value, format!("exported {configs} from {scope} to {}", path.display()))
    }
}

#[derive(Args)]
pub struct Import {
    /// A Nacos zip, or a folder of GROUP/dataId files
    #[arg(required_unless_present = "from", conflicts_with = "from")]
    path: Option<PathBuf>,
    /// What to do about configs that exist and differ
    #[arg(long, value_enum, ignore_case = true, default_value_t = OnConflict::Abort)]
    policy: OnConflict,
    /// Show what would happen, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Send over 32 MiB in several steps; if one fails, the earlier ones stay written
    #[arg(long)]
    in_parts: bool,
    /// Import files that do not parse too
    #[arg(long)]
    force: bool,
    /// Copy every namespace of this running Nacos, r-nacos or tinacos
    #[arg(long, value_name = "URL")]
    from: Option<String>,
    /// Log in there as this user
    #[arg(long, value_name = "NAME", env = "TINACOS_FROM_USER")]
    from_user: Option<String>,
    /// Take that user's password from this file's first line [or set TINACOS_FROM_PASSWORD]
    #[arg(long, value_name = "FILE", conflicts_with = "path")]
    from_password_file: Option<PathBuf>,
    /// Trust this PEM certificate there
    #[arg(long, value_name = "FILE", conflicts_with = "path")]
    from_ca_cert: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum OnConflict {
    Abort,
    Skip,
    Overwrite,
}

impl Import {
    pub fn run(self, connection: &Connection, output: Output) -> Outcome {
        let policy = match self.policy {
            OnConflict::Abort => Policy::Abort,
            OnConflict::Skip => Policy::Skip,
            OnConflict::Overwrite => Policy::Overwrite,
        };
        let options = ImportOptions { policy, dry_run: self.dry_run, in_parts: self.in_parts };
        let admin = connection.admin()?;
        match &self.path {
            Some(path) => self.files(path, &admin, options, connection, output),
            None => self.server(&admin, options, connection, output),
        }
    }

    fn files(
        &self,
        path: &Path,
        admin: &Admin,
        options: ImportOptions,
        connection: &Connection,
        output: Output,
    ) -> Outcome {
        let report = Progress::during("reading the files", |progress| -> Outcome<_> {
            let mut entries = archive::read(path).map_err(|error| match error {
                archive::Error::Io { .. } => Failure::new(format!("cannot read {error}")),
                _ => Failure::new(format!("cannot import {}: {error}", path.display())),
            })?;
            if let Some(group) = connection.group() {
                keep_group(&mut entries, group)?;
            }
            if !self.force {
                check_syntax(&entries)?;
            }
            progress.set(format!("importing {}", output::count(entries.len(), "config")));
            Ok(admin.import(connection.namespace(), &entries, options)?)
        })?;
        let shown = output.show(&report, || {
            let changed = outcomes(&report).into_iter().filter(|(name, _)| *name != "unchanged");
            let rows = changed.flat_map(|(name, keys)| {
                keys.iter().map(move |key| [name.into(), key.group().into(), key.data_id().into()])
            });
            let counts = outcomes(&report).into_iter().filter(|(_, keys)| !keys.is_empty());
            let counts = output::list(counts.map(|(name, keys)| format!("{} {name}", keys.len())));
            let is_listed = options.dry_run || rows.clone().nth(LISTED).is_none();
            let table = output::table(["OUTCOME", "GROUP", "ID"], rows.filter(|_| is_listed));
            format!("{table}{}: {counts}\n", connection.scope())
        });
        // A closed pipe must not hide a refusal.
        conclude(&[&report], options).and(shown)
    }

    fn server(
        &self,
        admin: &Admin,
        options: ImportOptions,
        connection: &Connection,
        output: Output,
    ) -> Outcome {
        let source = connection.admin_of(&Endpoint {
            servers: self.from.as_deref().unwrap_or_default(),
            user: self.from_user.as_deref(),
            password_file: self.from_password_file.as_deref(),
            ca_cert: self.from_ca_cert.as_deref(),
            prefix: "from-",
        })?;
        let (namespace, group) = (connection.chosen_namespace(), connection.group());
        let copies = Progress::during("listing the source", |progress| {
            admin.import_from(&source, namespace, group, options, |step| match step {
                admin::Progress::Reading { key, done, total } => {
                    let namespace = output::namespace(key.namespace());
                    progress.set(format!("reading {namespace}: {done} of {total}"));
                }
                admin::Progress::Writing(id) => {
                    progress.set(format!("writing {}", output::namespace(id)));
                }
                _ => {}
            })
        })?;
        let row = |NamespaceCopy { namespace, report, .. }: &NamespaceCopy| {
            let [a, b, c, d, e] = outcomes(report).map(|(_, keys)| keys.len().to_string());
            [output::namespace(&namespace.id).into(), namespace.name.clone(), a, b, c, d, e]
        };
        let heading =
            ["NAMESPACE", "NAME", "CREATED", "UPDATED", "UNCHANGED", "SKIPPED", "CONFLICTS"];
        let shown = output.show(&copies, || output::table(heading, copies.iter().map(row)));
        conclude(&copies.iter().map(|copy| &copy.report).collect::<Vec<_>>(), options).and(shown)
    }
}

fn outcomes(report: &ImportReport) -> [(&'static str, &[tinacos::Key]); 5] {
    [
        ("created", &report.created),
        ("updated", &report.updated),
        ("unchanged", &report.unchanged),
        ("skipped", &report.skipped),
        ("in conflict", &report.conflicts),
    ]
}

fn keep_group(entries: &mut Vec<Entry>, group: &str) -> Outcome {
    let before = entries.len();
    entries.retain(|entry| entry.group == group);
    if entries.is_empty() {
        return Err(Failure::NotFound(format!("none of the files is in the group {group}")));
    }
    if entries.len() < before {
        let others = output::count(before - entries.len(), "config");
        output::remark(format!("note: left out {others} outside the group {group}"));
    }
    Ok(())
}

fn check_syntax(entries: &[Entry]) -> Outcome {
    let fault = |Entry { group, data_id, content, metadata }: &Entry| {
        input::syntax_fault(&format!("{group}/{data_id}"), content, metadata)
    };
    let faults: Vec<String> = entries.iter().filter_map(fault).collect();
    refuse(&faults).map_err(|failure| failure.hint("mend the files, or pass --force"))
}

fn conclude(reports: &[&ImportReport], options: ImportOptions) -> Outcome {
    let conflicts = reports.iter().flat_map(|report| &report.conflicts);
    let faults: Vec<String> = conflicts.map(|key| format!("{key} exists and differs")).collect();
    let hint = "pass --policy skip to keep what is there, or --policy overwrite to replace it";
    if reports.iter().any(|report| report.applied) && !faults.is_empty() {
        let cause = format!("only some namespaces were imported: meanwhile {}", faults[0]);
        return Err(Failure::new(cause).hint(hint));
    }
    refuse(&faults).map_err(|failure| failure.hint(hint))?;
    if options.dry_run {
        output::remark("dry run: nothing was written");
    }
    Ok(())
}

fn refuse(faults: &[String]) -> Outcome {
    if faults.is_empty() {
        return Ok(());
    }
    let mut text = String::from("nothing was imported");
    text.extend(faults.iter().take(NAMED).map(|fault| format!("\n  {fault}")));
    if faults.len() > NAMED {
        text += &format!("\n  and {} more", faults.len() - NAMED);
    }
    Err(Failure::new(text))
}
