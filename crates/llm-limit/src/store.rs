//! Stores that let several instances count together. `llm-redis` implements them.
//!
//! A store holds only counts: each call brings its limits along. Every call is atomic and bounded in time, and
//! what a dropped call took must come back.

use std::{borrow::Cow, fmt, time::Duration};

use futures_util::future::BoxFuture;

/// No amount is larger, so that a store may count in 64-bit floats.
pub const MAX_AMOUNT: u64 = 1 << 53;

/// Names a route, a tenant or a budget. It is a digest, which prints as 32 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(pub(crate) [u8; 16]);

impl Key {
    /// The key for `parts`. Stored spend goes by these keys, so the digest must never change.
    pub(crate) fn of<T: AsRef<[u8]>>(parts: &[T]) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts.iter().map(T::as_ref) {
            hasher.update(&(part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
        let mut key = [0; 16];
        hasher.finalize_xof().fill(&mut key);
        Self(key)
    }

    /// The key that prints as `digits`.
    #[doc(hidden)]
    pub fn from_hex(digits: &str) -> Option<Self> {
        let number = u128::from_str_radix(digits, 16).ok()?;
        Some(Self(number.to_be_bytes()))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// Why a store could not answer, in words that are safe to show to a caller.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub Cow<'static, str>);

/// What a store has set aside for one call. Dropping it frees that and charges nothing.
pub trait Lease: fmt::Debug + Send {
    /// Frees what is set aside and charges `used`. It must not block.
    fn settle(self: Box<Self>, used: u64);
}

/// A token bucket.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    /// How fast it refills.
    pub per_second: f64,
    /// How much it holds.
    pub burst: f64,
}

/// One call's demand on a route's or a tenant's limits.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// Whose limits.
    pub key: Key,
    /// The bucket that the call takes one request from.
    pub requests: Option<Rate>,
    /// The bucket in which `reserve` is set aside, and from which the lease's charge is taken.
    pub tokens: Option<Rate>,
    /// The tokens to set aside.
    pub reserve: u64,
    /// How many leases may be out at once.
    pub max_in_flight: Option<u32>,
}

/// A store's answer to a [`Demand`].
#[derive(Debug)]
pub enum Admission {
    /// All of it was taken.
    Granted(Box<dyn Lease>),
    /// None of it was taken. There is no room for at least this long; zero if it depends on calls ending.
    Wait(Duration),
}

/// Shared rates and permits. While it is unavailable, each instance keeps to the limits by itself.
pub trait LimitStore: Send + Sync + 'static {
    /// Takes all of `demand` or nothing.
    fn try_acquire(&self, demand: Demand) -> BoxFuture<'_, Result<Admission, Unavailable>>;
}

/// One budget in one period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Period {
    /// The budget.
    pub key: Key,
    /// When the period ends, in seconds since 1970. After that its count can go.
    pub ends: u64,
}

/// Where a budget stands, in tokens or billionths of a dollar.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// What calls that have ended were charged.
    pub spent: u64,
    /// What is set aside for calls in flight.
    pub reserved: u64,
}

/// One call's claim on a budget, in tokens or billionths of a dollar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Claim {
    /// The budget.
    pub limit: u64,
    /// With less than this unspent, the call is refused.
    pub least: u64,
    /// With less than this free, the call waits for those in flight, if there are any.
    pub enough: u64,
    /// All that the call may use.
    pub most: u64,
    /// What to charge if the process dies before the call is settled.
    pub if_lost: u64,
}

impl Claim {
    /// How much to set aside in a budget that stands at `totals`; `None` if the call cannot go ahead now.
    ///
    /// A call that does not fit whole takes half of what is free, so that it leaves room for others. So does one
    /// that has the budget to itself, since a budget may be exceeded by one answer.
    pub fn grant(&self, totals: Totals) -> Option<u64> {
        let unspent = self.limit.saturating_sub(totals.spent);
        let free = unspent.saturating_sub(totals.reserved);
        let needed = self.enough.min(unspent);
        if unspent < self.least || free < needed {
            return None;
        }
        if self.most <= free && totals.reserved > 0 {
            return Some(self.most);
        }
        Some(self.most.min(needed.max(free / 2)))
    }
}

/// A store's answer to a [`Claim`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Funds {
    /// Where the budget stood without this call.
    pub totals: Totals,
    /// What [`Claim::grant`] made of that.
    pub granted: Option<u64>,
}

/// One call's lease on a budget.
pub trait Hold: Lease {
    /// Frees whatever it held, and sets aside what `claim` is granted.
    fn reserve(&mut self, claim: Claim) -> BoxFuture<'_, Result<Funds, Unavailable>>;
}

/// Shared budgets.
pub trait BudgetStore: Send + Sync + 'static {
    /// A lease on `period` that holds nothing yet.
    fn hold(&self, period: Period) -> Box<dyn Hold>;

    /// Where `period` stands.
    fn totals(&self, period: Period) -> BoxFuture<'_, Result<Totals, Unavailable>>;

    /// Replaces what is spent in `period`.
    fn set_spent(&self, period: Period, spent: u64) -> BoxFuture<'_, Result<(), Unavailable>>;

    /// Says that `spent` in all was counted outside this store, in the spend file or the memory that `source` names.
    /// The store adds the part that it has not had from that source before. It must not block.
    fn carry_over(&self, period: Period, source: u64, spent: u64);

    /// After a failure, waits out what may be only a brief outage. Returns whether the store is back.
    fn recovers(&self) -> BoxFuture<'_, bool> {
        Box::pin(async { false })
    }
}
