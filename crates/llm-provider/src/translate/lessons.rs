//! What routes have said that they reject.

use std::{
    collections::HashMap,
    fmt,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use llm_core::{Call, Scope};
use llm_http::{Http, Route};
use llm_wire::Profile;
use tokio::time::Instant;

/// After this the parameter is tried again, since the provider may have begun to take it.
const LIFETIME: Duration = Duration::from_secs(3600);
const MAX_KEYS: usize = 4096;
const MAX_ROWS: usize = 32;

/// A lesson holds for one tenant only. Otherwise a value that is out of range in one tenant's request would cost
/// all the others that parameter.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key(blake3::Hash);

impl Key {
    pub(super) fn of(call: &Call<Http>, route: &Route) -> Self {
        let tenant = call.cx.scope().and_then(Scope::tenant_name);
        let names = (tenant, route.name(), route.model_for(&call.request));
        Self(blake3::hash(&llm_wire::json::to_bytes(&names)))
    }
}

#[derive(Default)]
pub(super) struct Lessons(Mutex<HashMap<Key, Learned>>);

struct Learned {
    rows: Vec<Profile>,
    expires: Instant,
}

impl Lessons {
    fn lock(&self) -> MutexGuard<'_, HashMap<Key, Learned>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn get(&self, key: &Key) -> Vec<Profile> {
        let all = self.lock();
        let learned = all.get(key).filter(|it| it.expires > Instant::now());
        learned.map_or_else(Vec::new, |it| it.rows.clone())
    }

    pub(super) fn add(&self, key: Key, rows: Vec<Profile>) {
        let now = Instant::now();
        let mut all = self.lock();
        all.retain(|_, learned| learned.expires > now);
        if all.len() == MAX_KEYS && !all.contains_key(&key) {
            return;
        }
        let learned = all.entry(key).or_insert(Learned {
            rows: Vec::new(),
            expires: now + LIFETIME,
        });
        // Requests that were in flight together all learn the same.
        for row in rows {
            if learned.rows.len() < MAX_ROWS && !learned.rows.contains(&row) {
                learned.rows.push(row);
            }
        }
    }
}

impl fmt::Debug for Lessons {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lessons").finish_non_exhaustive()
    }
}
