//! Makes the program lighter. Nothing here changes how a program that uses the library is linked.

#[cfg(feature = "console")]
mod console;
mod linker;

use std::path::PathBuf;
use std::{env, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    #[cfg(feature = "console")]
    console::pack(&out)?;
    if cfg!(feature = "cli") && variable("PROFILE") == "release" {
        linker::tune(&out)?;
    }
    Ok(())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
