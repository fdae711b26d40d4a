use std::{
    collections::VecDeque,
    fmt,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
};

use futures_util::future::{BoxFuture, join_all};
use llm_core::{Failure, Scope};
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use super::Namespace;

/// How many invalidations are remembered. A stamp that has missed more than these is void.
const REMEMBERED: usize = 4096;

/// Which answers to invalidate: those that meet every condition given.
///
/// ```
/// use llm_cache::reuse::Selector;
///
/// let one_user = Selector::all().tenant("acme").label("user", "42");
/// # assert_ne!(one_user, Selector::all());
/// ```
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Selector {
    policy: Option<String>,
    tenant: Option<String>,
    label: Option<(String, String)>,
}

impl Selector {
    /// Every answer.
    pub fn all() -> Self {
        Self {
            policy: None,
            tenant: None,
            label: None,
        }
    }

    /// Only those of this policy.
    pub fn policy(self, policy: impl Into<String>) -> Self {
        Self {
            policy: Some(policy.into()),
            ..self
        }
    }

    /// Only those of this tenant.
    pub fn tenant(self, tenant: impl Into<String>) -> Self {
        Self {
            tenant: Some(tenant.into()),
            ..self
        }
    }

    /// Only those whose scope has this label. A selector has one label; a second call replaces the first.
    pub fn label(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        Self {
            label: Some((name.into(), value.into())),
            ..self
        }
    }
}

// Label values can name a person, so they stay out.
impl fmt::Debug for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { policy, tenant, .. } = self;
        f.debug_struct("Selector")
            .field("policy", policy)
            .field("tenant", tenant)
            .finish_non_exhaustive()
    }
}

/// A cache that acts on invalidations as they happen.
pub trait Follower: Send + Sync + 'static {
    /// Frees the entries whose stamps are void.
    fn sweep(&self) {}

    /// Takes an invalidation beyond this process. It is called just before any stamp goes void.
    fn spread(
        self: Arc<Self>,
        _selector: &Selector,
    ) -> Option<BoxFuture<'static, Result<(), Failure>>> {
        None
    }
}

/// Invalidates answers in every cache that was given a clone of it.
#[derive(Clone, Default)]
pub struct Invalidator(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// How many invalidations there have been. It changes only under the write lock of `latest`.
    count: AtomicU64,
    latest: RwLock<VecDeque<Selector>>,
    followers: Mutex<Vec<Weak<dyn Follower>>>,
}

impl Invalidator {
    /// A handle that no cache has yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Invalidates the selected answers, those still in flight too.
    ///
    /// An error means that a shared store could not be told yet. This process has forgotten the answers all the
    /// same, and keeps trying.
    pub async fn invalidate(&self, selector: Selector) -> Result<(), Failure> {
        let spreading: Vec<_> = self
            .followers()
            .into_iter()
            .filter_map(|it| it.spread(&selector))
            .collect();
        self.invalidate_locally(selector);
        join_all(spreading).await.into_iter().collect()
    }

    /// Invalidates the selected answers in this process alone.
    #[doc(hidden)]
    pub fn invalidate_locally(&self, selector: Selector) {
        let mut latest = self.0.latest.write();
        latest.truncate(REMEMBERED - 1);
        latest.push_front(selector);
        self.0.count.fetch_add(1, Ordering::SeqCst);
        drop(latest);
        self.followers()
            .iter()
            .for_each(|follower| follower.sweep());
    }

    /// A stamp for an answer that is about to be asked for.
    #[doc(hidden)]
    pub fn stamp(&self, namespace: &Namespace, scope: Option<&Scope>) -> Stamp {
        Stamp {
            checked_up_to: self.0.count.load(Ordering::SeqCst).into(),
            invalidator: self.clone(),
            policy: namespace.policy.clone(),
            scope: scope.cloned(),
        }
    }

    /// Tells `follower` of each invalidation for as long as it lives.
    #[doc(hidden)]
    pub fn add_follower(&self, follower: Weak<dyn Follower>) {
        let mut followers = self.0.followers.lock();
        followers.retain(|known| known.strong_count() > 0 && !known.ptr_eq(&follower));
        followers.push(follower);
    }

    fn followers(&self) -> Vec<Arc<dyn Follower>> {
        self.0
            .followers
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .collect()
    }
}

impl fmt::Debug for Invalidator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Invalidator")
    }
}

/// Whose answer an entry holds and when it was asked for. Any later invalidation that selects it makes it void.
pub struct Stamp {
    /// This many invalidations are known not to select it.
    checked_up_to: AtomicU64,
    invalidator: Invalidator,
    policy: Arc<str>,
    scope: Option<Scope>,
}

impl Stamp {
    /// Whether the answer has been invalidated. It takes a lock only once after each invalidation.
    pub fn is_void(&self) -> bool {
        let shared = &self.invalidator.0;
        let checked_up_to = self.checked_up_to.load(Ordering::Relaxed);
        if shared.count.load(Ordering::SeqCst) == checked_up_to {
            return false;
        }
        let latest = shared.latest.read();
        let count = shared.count.load(Ordering::SeqCst);
        let unseen = usize::try_from(count - checked_up_to).unwrap_or(usize::MAX);
        let is_void =
            unseen > latest.len() || latest.iter().take(unseen).any(|it| self.is_selected_by(it));
        if !is_void {
            self.checked_up_to.fetch_max(count, Ordering::Relaxed);
        }
        is_void
    }

    /// Every selector that selects it, always in the same order.
    pub fn selectors(&self) -> Vec<Selector> {
        let mut all = vec![Selector::all(), Selector::all().policy(&*self.policy)];
        if let Some(tenant) = self.tenant() {
            all.extend(all.clone().into_iter().map(|wider| wider.tenant(tenant)));
        }
        let labelled = |(name, value)| {
            all.iter()
                .map(move |wider| wider.clone().label(name, value))
        };
        let labelled: Vec<_> = self.labels().flat_map(labelled).collect();
        [all, labelled].concat()
    }

    /// About how many bytes it keeps alive.
    pub fn size(&self) -> usize {
        let labels = self
            .labels()
            .map(|(name, value)| name.len() + value.len() + 64)
            .sum::<usize>();
        size_of::<Self>() + self.tenant().map_or(0, str::len) + labels
    }

    fn is_selected_by(
        &self,
        Selector {
            policy,
            tenant,
            label,
        }: &Selector,
    ) -> bool {
        policy
            .as_deref()
            .is_none_or(|policy| policy == &*self.policy)
            && tenant
                .as_deref()
                .is_none_or(|tenant| self.tenant() == Some(tenant))
            && label
                .as_ref()
                .is_none_or(|(name, value)| self.labels().any(|own| own == (name, value)))
    }

    fn tenant(&self) -> Option<&str> {
        self.scope.as_ref()?.tenant_name()
    }

    fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.scope.iter().flat_map(Scope::labels)
    }
}

impl Clone for Stamp {
    fn clone(&self) -> Self {
        Self {
            checked_up_to: self.checked_up_to.load(Ordering::Relaxed).into(),
            invalidator: self.invalidator.clone(),
            policy: self.policy.clone(),
            scope: self.scope.clone(),
        }
    }
}

impl fmt::Debug for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stamp")
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}
