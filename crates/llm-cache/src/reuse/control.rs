use std::time::Duration;

use http::{HeaderMap, header};

/// What a request's `cache-control` header asks of a cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheControl {
    no_store: bool,
    max_age: Option<Duration>,
    ttl: Option<Duration>,
}

impl CacheControl {
    /// Reads `no-store`, `no-cache`, `max-age=SECONDS` and `ttl=SECONDS`. The strictest of repeated directives
    /// counts, and seconds that cannot be read count as zero.
    pub fn of(headers: &HeaderMap) -> Self {
        let mut control = Self::default();
        let values = headers.get_all(header::CACHE_CONTROL).into_iter();
        for directive in values.flat_map(|value| value.as_bytes().split(|byte| *byte == b',')) {
            let directive = String::from_utf8_lossy(directive).to_ascii_lowercase();
            let (name, value) = directive.split_once('=').unwrap_or((&directive, ""));
            let seconds = Duration::from_secs(value.trim().trim_matches('"').parse().unwrap_or(0));
            let least =
                |so_far: Option<Duration>| Some(so_far.map_or(seconds, |it| it.min(seconds)));
            match name.trim() {
                "no-store" => control.no_store = true,
                "no-cache" => control.max_age = Some(Duration::ZERO),
                "max-age" => control.max_age = least(control.max_age),
                "ttl" => control.ttl = least(control.ttl),
                _ => {}
            }
        }
        control
    }

    /// Whether the cache must neither serve nor keep an answer.
    pub fn bypasses(&self) -> bool {
        self.no_store
    }

    /// Whether an answer of this age may be served. Under `no-cache` none may.
    pub fn accepts(&self, age: Duration) -> bool {
        !self.no_store && self.max_age.is_none_or(|max_age| age < max_age)
    }

    /// How long the answer may be kept, given the cache's own `ttl`, which a caller can only shorten.
    pub fn shorten(&self, ttl: Duration) -> Duration {
        if self.no_store {
            Duration::ZERO
        } else {
            self.ttl.map_or(ttl, |own| own.min(ttl))
        }
    }
}
