//! `namespace ...`.

use clap::Subcommand;
use serde_json::json;
use tinacos::admin::Namespace;

use crate::connection::Connection;
use crate::failure::Outcome;
use crate::output::{self, Output};

#[derive(Subcommand, Default)]
pub enum Command {
    /// List the namespaces
    #[default]
    #[command(alias = "ls")]
    List,
    /// Create a namespace
    #[command(alias = "add")]
    Create {
        /// The id that clients use: letters, digits, `_` and `-`
        id: String,
        /// The name to show [default: the id]
        #[arg(long)]
        name: Option<String>,
        /// A description
        #[arg(long, value_name = "TEXT")]
        desc: Option<String>,
    },
    /// Change a namespace's name or description
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Update {
        /// The namespace's id
        id: String,
        /// The name to show
        #[arg(long, group = "change")]
        name: Option<String>,
        /// A description
        #[arg(long, value_name = "TEXT", group = "change")]
        desc: Option<String>,
    },
    /// Remove a namespace that has no configs
    #[command(aliases = ["rm", "delete"])]
    Remove {
        /// The namespace's id
        id: String,
    },
}

impl Command {
    pub fn run(self, connection: &Connection, output: Output) -> Outcome {
        let admin = connection.admin()?;
        let (id, verb) = match self {
            Self::List => {
                let namespaces = admin.namespaces()?;
                let heading = ["ID", "NAME", "CONFIGS", "DESCRIPTION"];
                return output
                    .show(&namespaces, || output::table(heading, namespaces.iter().map(row)));
            }
            Self::Create { id, name, desc } => {
                let name = name.as_deref().unwrap_or(&id);
                admin.create_namespace(&id, name, &desc.unwrap_or_default())?;
                (id, "created")
            }
            Self::Update { id, name, desc } => {
                admin.update_namespace(&id, name.as_deref(), desc.as_deref())?;
                (id, "updated")
            }
            Self::Remove { id } => {
                admin.remove_namespace(&id)?;
                (id, "removed")
            }
        };
        output.done(&json!({"namespace": id, verb: true}), format!("{verb} namespace {id}"))
    }
}

fn row(Namespace { id, name, desc, config_count }: &Namespace) -> [String; 4] {
    [
        output::namespace(id).into(),
        name.clone(),
        config_count.to_string(),
        output::cell(desc.as_ref()),
    ]
}
