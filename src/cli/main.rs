//! The `tinacos` program: flags and printing over the library's public API.

mod browse;
mod configs;
mod connection;
mod diff;
mod edit;
mod failure;
mod input;
mod logger;
mod namespaces;
mod output;
mod progress;
mod serve;
mod sync;
mod transfer;
mod users;
mod versions;
mod watch;

use std::alloc::System;
use std::process::ExitCode;

use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use tinacos::server::Allocator;

use self::connection::Connection;
use self::failure::{Failure, Outcome};
use self::output::Output;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator(System);

const EXAMPLES: &str = "\
Examples:
  tinacos serve
  tinacos publish app.yml ./app.yml
  tinacos watch app.yml
  tinacos import --from http://nacos.example.com:8848

Exit status: 0 for done, 1 for not found, 2 for an error.";

/// A configuration centre that speaks the Nacos HTTP protocol
#[derive(Parser)]
#[command(name = "tinacos", version, after_help = EXAMPLES, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(flatten, next_help_heading = "Connection")]
    connection: Connection,
}

#[derive(Subcommand)]
enum Command {
    /// Print a config's content
    Get(configs::Get),
    /// Create or replace a config
    Publish(configs::Publish),
    /// Change a config in $EDITOR
    Edit(edit::Edit),
    /// Remove a config; its history stays
    #[command(aliases = ["rm", "delete"])]
    Remove(configs::Remove),
    /// Print configs, and again whenever they change
    Watch(watch::Watch),
    /// Keep files equal to configs, and reload the program that reads them
    Sync(sync::Sync),
    /// List or search the configs of a namespace
    #[command(alias = "ls")]
    List(browse::List),
    /// List a config's versions
    History(versions::History),
    /// Compare two versions of a config, or one with a file
    Diff(versions::Diff),
    /// Restore an earlier version, even of a removed config
    Rollback(versions::Rollback),
    /// Show, promote or stop a config's beta release
    Beta(versions::Beta),
    /// Show who watches a config, and who has its current version
    Listeners(browse::Listeners),
    /// Write a namespace to a Nacos zip or a folder
    Export(transfer::Export),
    /// Take in a Nacos zip, a folder or a whole running server
    Import(transfer::Import),
    /// List, create, change and remove namespaces
    Namespace {
        #[command(subcommand)]
        command: Option<namespaces::Command>,
    },
    /// Manage users and what they may do
    User {
        #[command(subcommand)]
        command: Option<users::Command>,
    },
    /// Show how the server, its cluster and its upstream are doing
    Status,
    #[command(flatten)]
    Server(serve::Command),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let mut interface = interface();
    let matches = interface.get_matches_mut();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    logger::start(matches!(matches.subcommand_name(), Some("serve" | "sync")));
    let checked = refuse_idle_flags(&interface, &matches);
    // A server would keep them for as long as it runs.
    drop((interface, matches));
    let outcome = checked.and_then(|()| run(cli));
    logger::flush();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}

fn run(Cli { command, json, connection }: Cli) -> Outcome {
    let (connection, output) = (&connection, Output { json });
    match command {
        Command::Get(command) => command.run(connection, output),
        Command::Publish(command) => command.run(connection, output),
        Command::Edit(command) => command.run(connection, output),
        Command::Remove(command) => command.run(connection, output),
        Command::Watch(command) => command.run(connection, output),
        Command::Sync(command) => command.run(connection, output),
        Command::List(command) => command.run(connection, output),
        Command::History(command) => command.run(connection, output),
        Command::Diff(command) => command.run(connection, output),
        Command::Rollback(command) => command.run(connection, output),
        Command::Beta(command) => command.run(connection, output),
        Command::Listeners(command) => command.run(connection, output),
        Command::Export(command) => command.run(connection, output),
        Command::Import(command) => command.run(connection, output),
        Command::Namespace { command } => command.unwrap_or_default().run(connection, output),
        Command::User { command } => command.unwrap_or_default().run(connection, output),
        Command::Status => browse::status(connection, output),
        Command::Server(command) => command.run().map_err(Failure::new),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut interface(), "tinacos", &mut script);
            output::print_bytes(&script)
        }
    }
}

/// Whether `command` has no use for the global flags, which may stand before or after any.
fn is_local(command: &str) -> bool {
    serve::Command::has_subcommand(command) || command == "completions"
}

/// The whole command line, with idle flags left out of each command's help.
fn interface() -> clap::Command {
    // A variable may hold a URL with a password in it.
    let discreet =
        |flag: clap::Arg| if flag.get_env().is_some() { flag.hide_env_values(true) } else { flag };
    let cli = Cli::command().mut_args(discreet);
    let hidden: Vec<_> = cli.get_arguments().map(|flag| flag.clone().hide(true)).collect();
    cli.mut_subcommands(|command| {
        let idle = if is_local(command.get_name()) { &hidden[..] } else { &[] };
        command.mut_args(discreet).args(idle)
    })
}

/// `backup --server far.away` must not quietly back up the local store.
fn refuse_idle_flags(interface: &clap::Command, matches: &ArgMatches) -> Outcome {
    let command = matches.subcommand_name().unwrap_or_default();
    for flag in interface.get_arguments().filter(|flag| flag.is_global_set() && is_local(command)) {
        if matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine) {
            let flag = flag.get_long().unwrap_or_default();
            return Err(Failure::new(format!("`{command}` does not take --{flag}"))
                .hint(format!("see `tinacos {command} --help`")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_flags_collide() {
        super::interface().debug_assert();
    }
}
