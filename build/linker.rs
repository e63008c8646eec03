//! Options that not every linker and C library has. Each is tried on an empty program first.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use crate::variable;

pub fn tune(out: &Path) -> io::Result<()> {
    fs::write(out.join("empty.rs"), "fn main() {}")?;
    // Only running it shows whether the C library can load it, which takes glibc 2.36.
    let runs =
        || variable("HOST") == variable("TARGET") && succeeds(&mut Command::new(out.join("empty")));

    let layout = format!("-T{}/build/layout.ld", variable("CARGO_MANIFEST_DIR"));
    let fold_identical_code = "-Wl,--icf=all";
    let pack_relocations = "-Wl,-z,pack-relative-relocs";
    for option in [&layout, fold_identical_code, pack_relocations] {
        if links(out, option) && (option != pack_relocations || runs()) {
            println!("cargo::rustc-link-arg-bins={option}");
        }
    }
    Ok(())
}

fn links(out: &Path, option: &str) -> bool {
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(out.join("empty.rs")).arg("--out-dir").arg(out);
    rustc.args(["--target", &variable("TARGET"), &format!("-Clink-arg={option}")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(std::env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    succeeds(&mut rustc)
}

fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}
