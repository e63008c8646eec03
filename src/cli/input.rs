//! Users' files: content and passwords.

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use tinacos::protocol::limits;
use tinacos::{ConfigType, Metadata, format};

use crate::failure::{Failure, Outcome};

/// What messages call the file.
pub fn name(path: &Path) -> String {
    if path == Path::new("-") { "stdin".into() } else { path.display().to_string() }
}

/// The exact text of a file, or of stdin for `-`.
pub fn read(path: &Path) -> Outcome<String> {
    let name = name(path);
    let unreadable = |error| Failure::new(format!("cannot read {name}: {error}"));
    let input: Box<dyn Read> = match path == Path::new("-") {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path).map_err(unreadable)?),
    };
    let mut bytes = Vec::new();
    input.take(limits::CONTENT_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() > limits::CONTENT_BYTES {
        let limit = limits::CONTENT_BYTES >> 20;
        return Err(Failure::new(format!("{name} is over the limit of {limit} MiB")));
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
        Failure::new(format!("{name} is not UTF-8 (line {line})")).hint("save it as UTF-8")
    })
}

/// Says where `content` breaks the syntax of its type, if it does.
pub fn syntax_fault(name: &str, content: &str, metadata: &Metadata) -> Option<String> {
    let is_encrypted = metadata.encrypted_data_key.as_ref().is_some_and(|key| !key.is_empty());
    let config_type: ConfigType = metadata.config_type.filter(|_| !is_encrypted)?;
    let fault = format::check(config_type, content).err()?;
    Some(format!("{name} is not valid {config_type}: {fault}"))
}

/// The first line of `file`, else the variable's value. A flag would show in the process list.
pub fn password(file: Option<&Path>, variable: &str) -> Outcome<Option<String>> {
    let Some(file) = file else {
        return match env::var(variable) {
            Err(env::VarError::NotUnicode(_)) => {
                Err(Failure::new(format!("{variable} is not UTF-8")))
            }
            value => Ok(value.ok().filter(|value| !value.is_empty())),
        };
    };
    match read(file)?.trim_start_matches('\u{feff}').lines().next() {
        None | Some("") => Err(Failure::new(format!("{} has no password on line 1", name(file)))),
        line => Ok(line.map(String::from)),
    }
}

/// Asks on the terminal, without echo. `otherwise` names the other ways to give the password.
pub fn ask_password(prompt: &str, otherwise: &str) -> Outcome<String> {
    use io::IsTerminal;
    let missing = || Failure::new("no password was given").hint(otherwise);
    if !io::stderr().is_terminal() && !io::stdin().is_terminal() {
        return Err(missing());
    }
    rpassword::prompt_password(prompt).ok().filter(|text| !text.is_empty()).ok_or_else(missing)
}
