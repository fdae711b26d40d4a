//! What every cache of answers shares: which requests are the same, what may be kept, and invalidation.
//!
//! A cache takes these steps:
//!
//! 1. It is bypassed unless the request has a [`content()`] digest, and obeys its
//!    [`CacheControl`].
//! 2. It looks up the request's [`Fingerprint`], and serves an entry whose [`Stamp`] is not void.
//! 3. On a miss it takes a stamp, and only then calls the provider.
//! 4. It keeps the answer for its [`lifetime`], if the request [may keep](may_keep) it.

mod canonical;
mod content;
mod control;
mod fingerprint;
mod invalidate;
mod keep;
mod namespace;

pub(crate) use self::content::verbatim;
pub use self::{
    content::{content, stream_form},
    control::CacheControl,
    fingerprint::Fingerprint,
    invalidate::{Follower, Invalidator, Selector, Stamp},
    keep::{is_uncacheable, lifetime, may_keep},
    namespace::Namespace,
};
