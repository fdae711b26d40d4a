//! Append-only lists in a shared store, in which the semantic cache keeps its entries.

use std::{fmt, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;

/// One list, under the versions that its groups had when it was opened. An invalidation starts a new list.
#[derive(Clone)]
pub struct SharedList(pub(crate) Arc<dyn List>);

/// A run of a list's items, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Page {
    /// The items. Those that have expired may be among them.
    pub items: Vec<Vec<u8>>,
    /// Where the next page starts.
    pub cursor: String,
    /// Whether the next page may have items already.
    pub has_more: bool,
}

impl SharedList {
    /// The items after `cursor`, or the first ones. `None` if there are none, or the store cannot be used now.
    pub async fn read(&self, cursor: Option<&str>) -> Option<Page> {
        self.0.read(cursor).await
    }

    /// Appends `item` in the background. If that fails, other instances never see it.
    pub fn append(&self, item: &[u8], ttl: Duration) {
        self.0.append(item, ttl);
    }
}

impl fmt::Debug for SharedList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SharedList")
    }
}

pub(crate) trait List: Send + Sync {
    fn read<'a>(&'a self, cursor: Option<&'a str>) -> BoxFuture<'a, Option<Page>>;

    fn append(&self, item: &[u8], ttl: Duration);
}
