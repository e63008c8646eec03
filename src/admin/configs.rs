//! Finding configs, their versions, their betas and their listeners.

use super::call::{Params, request};
use super::{Admin, Error, Listener, Summary, Version};
use crate::client::Method;
use crate::protocol::{Variant, wire};
use crate::{Key, Md5};

/// Which configs [`Admin::list`] finds. An empty field matches everything, but for the namespace.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Search {
    /// The namespace; empty for the default one.
    pub namespace: String,
    /// The group, where `*` matches any text.
    pub group: String,
    /// The data id, where `*` matches any text.
    pub data_id: String,
    /// A part of the data id or the group, in any letter case.
    pub text: String,
    /// A part of the content, where `*` matches any text.
    pub content: String,
    /// Finds the deleted configs that history still has, in place of the live ones.
    pub deleted: bool,
}

impl Admin {
    /// The configs that match, sorted by group and data id.
    pub fn list(&self, search: &Search) -> Result<Vec<Summary>, Error> {
        let params = [
            ("tenant", search.namespace.as_str()),
            ("group", &search.group),
            ("dataId", &search.data_id),
            ("q", &search.text),
            ("content", &search.content),
            ("deleted", if search.deleted { "true" } else { "" }),
        ];
        self.pages("/v1/tinacos/configs", &params)
    }

    /// The versions that the server keeps, newest first and without their content.
    pub fn history(&self, key: &Key, variant: &Variant) -> Result<Vec<Version>, Error> {
        self.pages("/v1/tinacos/history", &naming(key, variant))
    }

    /// The version of that revision, or else the current one, with its content.
    pub fn version(
        &self,
        key: &Key,
        variant: &Variant,
        revision: Option<u64>,
    ) -> Result<Version, Error> {
        let number = revision.map(|revision| revision.to_string());
        let mut params = naming(key, variant);
        params.extend(number.as_deref().map(|number| ("revision", number)));
        self.get("/v1/tinacos/config", &params).map_err(naming_absent(key, variant, revision))
    }

    /// Restores that revision's content and metadata as a new version, even of a deleted config.
    pub fn rollback(&self, key: &Key, variant: &Variant, revision: u64) -> Result<(), Error> {
        let number = revision.to_string();
        let mut params = naming(key, variant);
        params.push(("revision", &number));
        self.write(Method::POST, "/v1/tinacos/rollback", &params).map_err(naming_absent(
            key,
            variant,
            Some(revision),
        ))
    }

    /// Makes the beta the content for everyone and ends it, in one step.
    ///
    /// With `if_md5`, it is a conflict unless the beta still has that checksum.
    pub fn promote_beta(&self, key: &Key, if_md5: Option<Md5>) -> Result<(), Error> {
        let md5 = if_md5.map(|md5| md5.to_string());
        let mut params = naming(key, &Variant::Base);
        params.extend(md5.as_deref().map(|md5| (wire::CAS_MD5, md5)));
        self.write(Method::POST, "/v1/tinacos/promote", &params).map_err(naming_absent(
            key,
            &Variant::Beta,
            None,
        ))
    }

    /// Ends the beta, if there is one, so that its hosts get what everyone gets.
    pub fn stop_beta(&self, key: &Key) -> Result<(), Error> {
        self.write(Method::DELETE, wire::CONFIGS, &naming(key, &Variant::Beta))
    }

    /// Whether the server has content for the config: the tag's if one is named, else any.
    pub fn exists(&self, key: &Key, tag: Option<&str>) -> Result<bool, Error> {
        let variant = tag.map_or(Variant::Base, |tag| Variant::Tag(tag.into()));
        match self.send(&request(Method::GET, wire::CONFIGS, &naming(key, &variant))) {
            Err(Error::NotFound(_)) if tag.is_some() => return Ok(false),
            Err(Error::NotFound(_)) => {}
            result => return result.map(|_| true),
        }
        // There may still be a beta or a tag.
        let (namespace, group, data_id) = key.parts();
        let (namespace, group, data_id) = (namespace.into(), group.into(), data_id.into());
        match self.list(&Search { namespace, group, data_id, ..Search::default() }) {
            Err(Error::NotTinacos) => Ok(false),
            found => Ok(!found?.is_empty()),
        }
    }

    /// The hosts that watch the config, and whether each has the current version.
    pub fn listeners(&self, key: &Key) -> Result<Vec<Listener>, Error> {
        self.get("/v1/tinacos/listeners", &naming(key, &Variant::Base))
    }
}

pub(super) fn naming<'a>(key: &'a Key, variant: &'a Variant) -> Params<'a> {
    let (namespace, group, data_id) = key.parts();
    let mut params = vec![("dataId", data_id), ("group", group), ("tenant", namespace)];
    match variant {
        Variant::Base => {}
        Variant::Beta => params.push(("beta", "true")),
        Variant::Tag(tag) => params.push(("tag", tag)),
    }
    params
}

/// Says what exactly was not found, which the server's own words do not.
fn naming_absent(key: &Key, variant: &Variant, revision: Option<u64>) -> impl Fn(Error) -> Error {
    move |error| match (error, revision, variant) {
        (Error::NotFound(_), Some(revision), _) => {
            Error::NotFound(format!("{key} has no revision {revision}"))
        }
        (Error::NotFound(_), _, Variant::Base) => Error::NotFound(format!("{key} does not exist")),
        (Error::NotFound(_), _, Variant::Beta) => Error::NotFound(format!("{key} has no beta")),
        (Error::NotFound(_), _, Variant::Tag(tag)) => {
            Error::NotFound(format!("{key} has no tag {tag}"))
        }
        (other, ..) => other,
    }
}
