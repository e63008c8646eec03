//! The `tinacos` program.

mod serve;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: serve::Command,
}

fn main() -> ExitCode {
    env_logger::init_from_env(env_logger::Env::default().default_filter_or("info"));
    match Cli::parse().command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("tinacos: {error}");
            ExitCode::from(2)
        }
    }
}
