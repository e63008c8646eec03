use std::sync::Arc;

use super::{Config, Error};
use crate::{Key, Publish};

/// Whatever a [`Filter`] fails with.
pub type FilterError = Box<dyn std::error::Error + Send + Sync>;

/// Transforms content on its way to and from the server, for example to encrypt it.
///
/// Filters run in the order in which they were added for a publish, and in reverse for a read.
/// Snapshots hold what the server holds, so decrypted content never reaches the disk.
///
/// ```
/// use tinacos::client::{Client, Filter, FilterError};
/// use tinacos::{Key, Publish};
///
/// struct Reverse;
///
/// impl Filter for Reverse {
///     fn on_publish(&self, _: &Key, publish: &mut Publish) -> Result<(), FilterError> {
///         publish.content = publish.content.chars().rev().collect();
///         publish.metadata.encrypted_data_key = Some("reversed".into());
///         Ok(())
///     }
///
///     fn on_read(&self, _: &Key, text: String, key: Option<&str>) -> Result<String, FilterError> {
///         Ok(if key == Some("reversed") { text.chars().rev().collect() } else { text })
///     }
/// }
///
/// let client = Client::builder("127.0.0.1:8848").filter(Reverse).build()?;
/// # Ok::<(), tinacos::client::Error>(())
/// ```
pub trait Filter: Send + Sync + 'static {
    /// Changes what is about to be published.
    fn on_publish(&self, key: &Key, publish: &mut Publish) -> Result<(), FilterError>;

    /// Turns stored content into what the caller sees.
    fn on_read(
        &self,
        key: &Key,
        content: String,
        encrypted_data_key: Option<&str>,
    ) -> Result<String, FilterError>;
}

#[derive(Clone, Default)]
pub(super) struct Filters(pub Vec<Arc<dyn Filter>>);

impl Filters {
    pub fn on_publish(&self, key: &Key, publish: &mut Publish) -> Result<(), Error> {
        let outcome = self.0.iter().try_for_each(|filter| filter.on_publish(key, publish));
        outcome.map_err(|cause| Error::Filter(cause.into()))
    }

    pub fn on_read(&self, config: Config) -> Result<Config, Error> {
        if self.0.is_empty() {
            return Ok(config);
        }
        let filtered = self.0.iter().try_rfold(config.stored().to_string(), |content, filter| {
            filter.on_read(config.key(), content, config.encrypted_data_key())
        });
        Ok(config.with_filtered(filtered.map_err(|cause| Error::Filter(cause.into()))?))
    }
}
