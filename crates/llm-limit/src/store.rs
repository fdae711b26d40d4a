//! Stores that let several instances count together. `llm-redis` implements them.
//!
//! A store holds only counts: each call brings its numbers along. Every call is atomic and bounded in time, and
//! what a dropped call took must come back.

use std::{borrow::Cow, fmt, time::Duration};

use futures_util::future::BoxFuture;

/// No amount is larger, so that a store may count in 64-bit floats.
pub const MAX_AMOUNT: u64 = 1 << 53;

/// Names a route, a tenant or a budget. It is a digest, which prints as 32 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(pub(crate) [u8; 16]);

impl Key {
    /// The key for `parts`. Spend files hold keys, so this never changes.
    pub fn of<T: AsRef<[u8]>>(parts: &[T]) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts.iter().map(T::as_ref) {
            hasher
                .update(&(part.len() as u64).to_le_bytes())
                .update(part);
        }
        let mut key = [0; 16];
        key.copy_from_slice(&hasher.finalize().as_bytes()[..16]);
        Self(key)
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

/// What a store has set aside for one call.
pub trait Lease: Send {
    /// Frees it and charges `used`, or with `None` as much as was set aside. It must not block.
    fn settle(self: Box<Self>, used: Option<u64>);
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
pub enum Room {
    /// All of it was taken.
    Granted(Box<dyn Lease>),
    /// None of it was taken. There is no room for at least this long; zero if it depends on calls ending.
    Wait(Duration),
}

/// Shared rates and permits. While it is unavailable, each instance keeps to the limits by itself.
pub trait LimitStore: Send + Sync + 'static {
    /// Takes all of `demand` or nothing.
    fn enter(&self, demand: Demand) -> BoxFuture<'_, Result<Room, Unavailable>>;
}

/// One budget in one period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Period {
    /// The budget.
    pub key: Key,
    /// When the period ends, in seconds since 1970. After that its count can go.
    pub ends: u64,
}

/// One call's claim on a budget, in tokens or billionths of a dollar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    /// What it is charged to.
    pub period: Period,
    /// The budget.
    pub limit: u64,
    /// What must be free for the call to go ahead.
    pub least: u64,
    /// What to set aside, as far as it is free.
    pub most: u64,
}

/// A store's answer to a [`Claim`].
pub enum Funds {
    /// The call may go ahead.
    Reserved(Box<dyn Lease>),
    /// There is enough only if calls in flight use less than they reserved.
    Held {
        /// What ended calls have used. While it moves, waiting is worthwhile.
        spent: u64,
    },
    /// Too little is left in this period.
    Spent,
}

/// Shared budgets.
pub trait BudgetStore: Send + Sync + 'static {
    /// Sets `claim` aside, if there is room.
    fn reserve(&self, claim: Claim) -> BoxFuture<'_, Result<Funds, Unavailable>>;

    /// What is spent or set aside.
    fn used(&self, period: Period) -> BoxFuture<'_, Result<u64, Unavailable>>;
}

impl fmt::Debug for Room {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Granted(_) => f.write_str("Granted"),
            Self::Wait(wait) => f.debug_tuple("Wait").field(wait).finish(),
        }
    }
}

impl fmt::Debug for Funds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reserved(_) => "Reserved",
            Self::Held { .. } => "Held",
            Self::Spent => "Spent",
        })
    }
}
