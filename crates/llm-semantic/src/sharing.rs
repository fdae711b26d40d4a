//! State that outlives a layer, so that entries survive a change of configuration.

use std::{collections::HashMap, fmt, sync::Arc};

use llm_cache::{CacheStore, Invalidator};
use parking_lot::Mutex;

use crate::store::Store;

/// Where semantic entries are kept: memory for each policy, and the shared store of an exact cache if it has one.
///
/// Clones are the same store. Give it to the layers of a new configuration, and they carry on with the entries of
/// the old ones.
#[derive(Clone, Default)]
pub struct SemanticStore {
    policies: Arc<Mutex<HashMap<String, Arc<Store>>>>,
    pub(crate) invalidator: Invalidator,
    pub(crate) exact: Option<CacheStore>,
}

impl SemanticStore {
    /// The entries of `policy`. If there are none yet, `own` holds them from now on.
    pub(crate) fn join(&self, policy: &str, own: &Arc<Store>) -> Arc<Store> {
        let mut policies = self.policies.lock();
        // A policy that no layer serves any more is forgotten once its entries have expired.
        policies.retain(|_, store| Arc::strong_count(store) > 1 || store.size().0 > 0);
        let store = policies
            .entry(policy.to_owned())
            .or_insert_with(|| own.clone());
        self.invalidator
            .add_follower(Arc::<Store>::downgrade(store));
        store.clone()
    }
}

/// A new store that is invalidated with `exact`, and keeps its entries in the shared store of `exact` too.
impl From<&CacheStore> for SemanticStore {
    fn from(exact: &CacheStore) -> Self {
        Self {
            exact: Some(exact.clone()),
            ..Self::from(&exact.invalidator())
        }
    }
}

/// A new store, in memory only, that `invalidator` reaches.
impl From<&Invalidator> for SemanticStore {
    fn from(invalidator: &Invalidator) -> Self {
        Self {
            policies: Arc::default(),
            invalidator: invalidator.clone(),
            exact: None,
        }
    }
}

impl From<&Self> for SemanticStore {
    fn from(store: &Self) -> Self {
        store.clone()
    }
}

impl fmt::Debug for SemanticStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SemanticStore").finish_non_exhaustive()
    }
}
