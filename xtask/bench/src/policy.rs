//! What is measured: a policy, and the requests that it gets. The library and the gateway read the same TOML.

use bytes::Bytes;

use crate::{
    provider::Pace,
    requests::{Input, POLICY},
};

/// Where a request's answer should come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Provider,
    /// Each request is a new one, so a cache misses.
    ProviderForNew,
    Cache,
}

#[derive(Clone, Copy)]
pub(crate) struct Case {
    pub(crate) wire: &'static str,
    /// The policy's settings besides its chain, and any tables after them.
    pub(crate) settings: &'static str,
    /// More members for the request.
    pub(crate) members: &'static str,
    pub(crate) source: Source,
    pub(crate) pace: Pace,
}

impl Case {
    /// A chain of two routes, and every default.
    pub(crate) const PLAIN: Self = Self {
        wire: "openai",
        settings: "",
        members: "",
        source: Source::Provider,
        pace: Pace::Whole,
    };
    pub(crate) const HIT: Self = Self {
        settings: r#"cache = { ttl = "1h" }"#,
        source: Source::Cache,
        ..Self::PLAIN
    };
    pub(crate) const MISS: Self = Self {
        source: Source::ProviderForNew,
        ..Self::HIT
    };
    pub(crate) const TRANSLATED: Self = Self {
        wire: "anthropic",
        ..Self::PLAIN
    };

    pub(crate) fn toml(&self, provider: &str) -> String {
        let Self {
            wire,
            settings,
            pace,
            ..
        } = self;
        let (version, [first, second]) = match *wire {
            "openai" => ("/v1", ["gpt-4o-mini", "gpt-4o"]),
            _ => ("", ["claude-sonnet-4-6", "claude-haiku-4-5"]),
        };
        let pace = pace.name();
        format!(
            r#"
            [providers.main]
            wire = "{wire}"
            base_url = "http://{provider}/{pace}{version}"
            api_key_env = "BENCH_SECRET"

            [policies.{POLICY}]
            chain = ["main/{first}", "main/{second}"]
            {settings}
            "#
        )
    }

    pub(crate) fn body(&self, input: Input, model: &str) -> Bytes {
        input.body(model, &[self.members, self.pace.members()].concat())
    }
}
