//! Locks that outlive a panic: one failed request or callback must not take the rest with it.

use std::sync::{LockResult, PoisonError};

pub(crate) trait Unpoisoned<T> {
    /// The guard, whether or not an earlier holder panicked.
    fn unpoisoned(self) -> T;
}

impl<T> Unpoisoned<T> for LockResult<T> {
    fn unpoisoned(self) -> T {
        self.unwrap_or_else(PoisonError::into_inner)
    }
}
