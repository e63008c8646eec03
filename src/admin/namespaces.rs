use serde::Deserialize;

use super::call::request;
use super::{Admin, Error, Namespace};
use crate::client::Method;
use crate::protocol::normalize_namespace;

pub(super) const NAMESPACES: &str = "/v1/console/namespaces";

impl Admin {
    /// All namespaces, the default one first. Its id is empty.
    pub fn namespaces(&self) -> Result<Vec<Namespace>, Error> {
        #[derive(Deserialize)]
        struct Envelope {
            data: Vec<Namespace>,
        }
        let mut namespaces = self.get::<Envelope>(NAMESPACES, &[])?.data;
        for namespace in &mut namespaces {
            namespace.id = normalize_namespace(&namespace.id).into();
        }
        Ok(namespaces)
    }

    /// Creates a namespace. Its id may hold ASCII letters, digits, `_` and `-`.
    pub fn create_namespace(&self, id: &str, name: &str, desc: &str) -> Result<(), Error> {
        let id = changeable(id)?;
        let params = [("customNamespaceId", id), ("namespaceName", name), ("namespaceDesc", desc)];
        if self.send(&request(Method::POST, NAMESPACES, &params))?.body == b"true" {
            return Ok(());
        }
        Err(Error::Refused(match self.namespace(id) {
            Ok(_) => format!("namespace {id:?} exists already"),
            Err(_) => format!("invalid namespace id {id:?}: use up to 128 of A-Z a-z 0-9 _ -"),
        }))
    }

    /// Changes a namespace's name, its description or both.
    pub fn update_namespace(
        &self,
        id: &str,
        name: Option<&str>,
        desc: Option<&str>,
    ) -> Result<(), Error> {
        let old = self.namespace(changeable(id)?)?;
        let params = [
            ("namespace", old.id.as_str()),
            ("namespaceShowName", name.unwrap_or(&old.name)),
            ("namespaceDesc", desc.or(old.desc.as_deref()).unwrap_or_default()),
        ];
        self.write(Method::PUT, NAMESPACES, &params)
    }

    /// Removes a namespace. tinacos refuses while it has configs.
    pub fn remove_namespace(&self, id: &str) -> Result<(), Error> {
        let old = self.namespace(changeable(id)?)?;
        self.write(Method::DELETE, NAMESPACES, &[("namespaceId", &old.id)])
    }

    /// Nacos answers `true` to changes of namespaces that do not exist, so they are looked up.
    fn namespace(&self, id: &str) -> Result<Namespace, Error> {
        let found = self.namespaces()?.into_iter().find(|namespace| namespace.id == id);
        found.ok_or_else(|| Error::NotFound(format!("namespace {id:?} does not exist")))
    }
}

fn changeable(id: &str) -> Result<&str, Error> {
    match normalize_namespace(id) {
        "" => Err(Error::Refused("the default namespace always exists, and is fixed".into())),
        id => Ok(id),
    }
}
