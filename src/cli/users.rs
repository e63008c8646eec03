//! `user ...`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;
use tinacos::admin::{Account, Admin, Permission, Rights};
use tinacos::{Key, protocol};

use crate::connection::Connection;
use crate::failure::{Failure, Outcome};
use crate::input;
use crate::output::{self, Output};

const PASSWORD_VARIABLE: &str = "TINACOS_NEW_PASSWORD";
const PATTERN_HELP: &str = "Configs as ID, GROUP/ID or NAMESPACE/GROUP/ID, where `*` matches any \
    text. Parts left out come from --namespace and --group; without --group, all groups match";

#[derive(Subcommand, Default)]
pub enum Command {
    /// List the users and what they may do
    #[default]
    #[command(alias = "ls")]
    List,
    /// Create a user, read-only unless told otherwise, and print its password
    #[command(alias = "create")]
    Add {
        /// The user's name
        name: String,
        #[arg(value_name = "PATTERN", default_value = "*", help = PATTERN_HELP)]
        patterns: Vec<String>,
        #[command(flatten)]
        access: Access,
        /// Allow everything, managing users included
        #[arg(long, conflicts_with_all = ["patterns", "write", "read_only"])]
        admin: bool,
        #[command(flatten)]
        password: NewPassword,
    },
    /// Remove a user, whose tokens end at once
    #[command(aliases = ["rm", "delete"])]
    Remove {
        /// The user's name
        name: String,
    },
    /// Change a user's password
    #[command(alias = "passwd")]
    Password {
        /// The user's name
        name: String,
        /// Make a random password and print it, instead of asking
        #[arg(long, conflicts_with = "new_password_file")]
        generate: bool,
        #[command(flatten)]
        password: NewPassword,
    },
    /// Let a user read, or also write, more configs
    Grant {
        /// The user's name
        name: String,
        #[arg(help = PATTERN_HELP)]
        pattern: String,
        #[command(flatten)]
        access: Access,
    },
    /// Take back what `add` or `grant` allowed
    Revoke {
        /// The user's name
        name: String,
        /// The pattern that was granted, as `user list` shows it
        pattern: String,
    },
}

#[derive(Args)]
pub struct Access {
    /// Allow reading only [default]
    #[arg(long, conflicts_with = "write")]
    read_only: bool,
    /// Allow publishing and removing too
    #[arg(long)]
    write: bool,
}

#[derive(Args)]
pub struct NewPassword {
    /// Take the new password from this file's first line [or set TINACOS_NEW_PASSWORD]
    #[arg(long, value_name = "FILE")]
    new_password_file: Option<PathBuf>,
}

impl NewPassword {
    fn given(&self) -> Outcome<Option<String>> {
        input::password(self.new_password_file.as_deref(), PASSWORD_VARIABLE)
    }

    fn given_or_asked(&self, name: &str) -> Outcome<String> {
        if let Some(password) = self.given()? {
            return Ok(password);
        }
        let otherwise =
            format!("pass --generate or --new-password-file, or set {PASSWORD_VARIABLE}");
        let password = input::ask_password(&format!("New password for {name}: "), &otherwise)?;
        if input::ask_password("Once more: ", &otherwise)? != password {
            return Err(Failure::new("the two passwords differ; nothing was changed"));
        }
        Ok(password)
    }
}

impl Command {
    pub fn run(self, connection: &Connection, output: Output) -> Outcome {
        let admin = connection.admin()?;
        match self {
            Self::List => {
                let users = admin.users()?;
                output.show(&users, || output::table(["USER", "MAY"], users.iter().map(row)))
            }
            Self::Add { name, patterns, access, admin: is_admin, password } => {
                let allow = |pattern: &String| permission(connection, pattern, access.write);
                let permissions = patterns.iter().map(allow).collect::<Outcome<_>>()?;
                let rights = if is_admin { Rights::Admin } else { Rights::Only(permissions) };
                add(&admin, &name, &rights, password.given()?, output)
            }
            Self::Remove { name } => {
                admin.remove_user(&name)?;
                output.done(&json!({"username": name, "removed": true}), format!("removed {name}"))
            }
            Self::Password { name, generate, password } => {
                let password =
                    if generate { random_password()? } else { password.given_or_asked(&name)? };
                admin.set_password(&name, &password)?;
                let sentence = format!("changed the password of {name}");
                report(json!({"username": name}), &sentence, generate.then_some(password), output)
            }
            Self::Grant { name, pattern, access } => {
                admin.grant(&name, &permission(connection, &pattern, access.write)?)?;
                show(&admin, &name, output)
            }
            Self::Revoke { name, pattern } => {
                // A resource that was made through Nacos's endpoints is shown, and named, as it is.
                let is_verbatim = admin
                    .user(&name)?
                    .permissions
                    .iter()
                    .any(|held| held.resource == pattern && pattern.contains(':'));
                let resource = match is_verbatim {
                    true => pattern,
                    false => permission(connection, &pattern, false)?.resource,
                };
                admin.revoke(&name, &resource)?;
                show(&admin, &name, output)
            }
        }
    }
}

fn add(
    admin: &Admin,
    name: &str,
    rights: &Rights,
    given: Option<String>,
    output: Output,
) -> Outcome {
    let is_generated = given.is_none();
    let password = given.map_or_else(random_password, Ok)?;
    admin.create_user(name, &password, rights)?;
    let user = admin.user(name)?;
    if !admin.status()?.auth {
        output::remark(
            "note: access control is off on this server, so accounts have no effect yet",
        );
    }
    let sentence = format!("created {name}, who may {}", abilities(&user));
    report(json!(user), &sentence, is_generated.then_some(password), output)
}

/// A generated password is alone on stdout, so that a script can capture it.
fn report(
    mut value: serde_json::Value,
    sentence: &str,
    generated: Option<String>,
    output: Output,
) -> Outcome {
    let Some(password) = generated else { return output.done(&value, sentence) };
    if !output.json {
        output::remark(format!("{sentence}\nthe password is shown only this once:"));
    }
    value["password"] = password.as_str().into();
    output.done(&value, password)
}

fn show(admin: &Admin, name: &str, output: Output) -> Outcome {
    let user = admin.user(name)?;
    output.done(&user, format!("{name} may {}", abilities(&user)))
}

fn random_password() -> Outcome<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| Failure::new(format!("no randomness: {error}")))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

fn permission(connection: &Connection, pattern: &str, write: bool) -> Outcome<Permission> {
    let mut parts = pattern.rsplitn(3, '/');
    let data_id = parts.next().unwrap_or_default();
    let group = parts.next().or(connection.group()).unwrap_or("*");
    let namespace = protocol::normalize_namespace(parts.next().unwrap_or(connection.namespace()));
    let literal = |part: &str| part.replace('*', "x");
    if Key::new(&literal(namespace), &literal(group), &literal(data_id)).is_err() {
        return Err(Failure::new(format!("no config can match {namespace}/{group}/{data_id}"))
            .hint("use ID, GROUP/ID or NAMESPACE/GROUP/ID, of letters, digits and _ - . : *"));
    }
    let allow = if write { Permission::read_write } else { Permission::read };
    Ok(allow(namespace, group, data_id))
}

fn row(user: &Account) -> [String; 2] {
    [user.username.clone(), abilities(user)]
}

fn abilities(user: &Account) -> String {
    let describe = |Permission { resource, action }: &Permission| {
        let verb = match action.as_str() {
            "r" => "read",
            "w" => "write",
            _ => "read and write",
        };
        let names = resource.split_once(':').and_then(|(namespace, rest)| {
            let (group, data_id) = rest.split_once(":config/")?;
            Some(format!("{}/{group}/{data_id}", output::namespace(namespace)))
        });
        format!("{verb} {}", names.as_ref().unwrap_or(resource))
    };
    match &user.permissions[..] {
        _ if user.admin => "do everything".into(),
        [] => "do nothing".into(),
        permissions => output::list(permissions.iter().map(describe)),
    }
}
