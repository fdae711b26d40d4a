//! What is measured: a policy, and the requests that it gets. The library and the gateway read the same TOML.

use bytes::Bytes;
use llm_stack::Wire;

use crate::{
    provider::Pace,
    requests::{Input, POLICY},
};

/// The wires that a conversation can be on.
pub(crate) const WIRES: [Wire; 4] = [
    Wire::OpenAiChat,
    Wire::OpenAiResponses,
    Wire::AnthropicMessages,
    Wire::Gemini,
];

/// A wire's name in a provider's settings, and in the tables.
pub(crate) fn name_of(wire: Wire) -> &'static str {
    match wire {
        Wire::OpenAiResponses => "openai-responses",
        Wire::AnthropicMessages => "anthropic",
        Wire::Gemini => "gemini",
        _ => "openai-chat",
    }
}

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
    pub(crate) caller: Wire,
    pub(crate) route: Wire,
    /// Whether the provider is reached over TLS, where it offers HTTP/2.
    pub(crate) tls: bool,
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
        caller: Wire::OpenAiChat,
        route: Wire::OpenAiChat,
        tls: false,
        settings: "",
        members: "",
        source: Source::Provider,
        pace: Pace::Whole,
    };
    pub(crate) const TLS: Self = Self {
        tls: true,
        ..Self::PLAIN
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
        route: Wire::AnthropicMessages,
        ..Self::PLAIN
    };

    /// This case from each wire to each wire.
    pub(crate) fn in_every_direction(self) -> impl Iterator<Item = Self> {
        WIRES.into_iter().flat_map(move |caller| {
            WIRES.map(|route| Self {
                caller,
                route,
                ..self
            })
        })
    }

    pub(crate) fn direction(&self) -> String {
        format!("{} to {}", name_of(self.caller), name_of(self.route))
    }

    pub(crate) fn scheme(&self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }

    pub(crate) fn models(&self) -> [&'static str; 2] {
        match self.route {
            Wire::AnthropicMessages => ["claude-sonnet-4-6", "claude-haiku-4-5"],
            Wire::Gemini => ["gemini-2.5-flash", "gemini-2.5-pro"],
            _ => ["gpt-4o-mini", "gpt-4o"],
        }
    }

    /// The settings for a provider at `origin`, which is a scheme and an authority.
    pub(crate) fn toml(&self, origin: &str) -> String {
        let [first, second] = self.models();
        let (wire, pace, settings) = (name_of(self.route), self.pace.name(), self.settings);
        let version = if wire.starts_with("openai") {
            "/v1"
        } else {
            ""
        };
        format!(
            r#"
            [providers.main]
            wire = "{wire}"
            base_url = "{origin}/{pace}{version}"
            api_key_env = "BENCH_SECRET"

            [policies.{POLICY}]
            chain = ["main/{first}", "main/{second}"]
            {settings}
            "#
        )
    }

    /// The request, as OpenAI chat.
    pub(crate) fn body(&self, input: Input, model: &str) -> Bytes {
        input.body(model, &[self.members, self.pace.members()].concat())
    }
}
