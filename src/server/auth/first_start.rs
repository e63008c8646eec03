//! The secret and the admin account that a store gets when it first needs them.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::accounts::Accounts;
use super::{password, random};
use crate::files;
use crate::server::catalog::{Catalog, Secret};
use crate::server::error::{Error, Result};
use crate::server::store::Actor;

const PASSWORD_FILE: &str = "admin-password";

/// The store's random secret of this name.
pub(crate) fn secret(catalog: &Catalog, name: &'static str) -> Result<[u8; 32]> {
    if let Some(secret) = catalog.directory().secrets.get(name) {
        return Ok(secret.0);
    }
    let fresh = Secret(random()?);
    // Another node may have been quicker.
    catalog.commit(move |tx| match tx.record(name)? {
        Some(Secret(key)) => Ok(key),
        None => tx.set_record(name, Some(&fresh), &Actor::default()).map(|()| fresh.0),
    })
}

/// Creates `admin` if there is no admin, or in any case if `reset` is set.
///
/// Without a `chosen` password it makes one up, and returns the file in `folder` that holds it.
pub(crate) fn ensure_admin(
    catalog: &Catalog,
    chosen: Option<&str>,
    folder: Option<&Path>,
    reset: bool,
) -> Result<Option<PathBuf>> {
    if !reset && catalog.directory().users.values().any(|user| user.is_admin()) {
        return Ok(None);
    }
    let (password, file) = match (chosen, folder) {
        (Some(chosen), _) => (chosen.to_owned(), None),
        (None, Some(folder)) => {
            (URL_SAFE_NO_PAD.encode(random::<18>()?), Some(folder.join(PASSWORD_FILE)))
        }
        (None, None) => {
            let cause = "access control without a data folder needs an admin password";
            return Err(Error::Settings(cause.into()));
        }
    };
    let hash = password::hash(&password)?;
    if let Some(folder) = folder.filter(|_| file.is_none()) {
        // An earlier random password would stay there, and mislead.
        let _ = std::fs::remove_file(folder.join(PASSWORD_FILE));
    }
    catalog.commit(move |tx| {
        let mut accounts = Accounts { tx, actor: &Actor::default() };
        if !reset && accounts.has_admin()? {
            return Ok(None);
        }
        // The file comes first: a crash must not leave an account whose password nobody has.
        if let Some(file) = &file {
            files::replace(file, format!("{password}\n").as_bytes())
                .map_err(Error::io(format!("write {}", file.display())))?;
        }
        accounts.reset_admin(hash).map(|()| file)
    })
}
