use std::{
    fmt,
    hash::{Hash, Hasher},
};

use http::HeaderName;
use llm_core::{Context, RouteInfo, Scope};
use llm_http::Request;

use super::Namespace;

/// A 256-bit cryptographic digest that stands for a request, or for a part of one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    /// The key of `request`: its [content](super::content), method and headers, with the namespace and the
    /// context's scope and route. `None` if it has none.
    pub fn of(namespace: &Namespace, request: &Request, cx: &Context) -> Option<Self> {
        Some(super::content(request)?.sent_as(request, namespace, cx))
    }

    /// [`of`](Self::of), with this digest in the place of the request's content.
    pub fn sent_as(self, request: &Request, namespace: &Namespace, cx: &Context) -> Self {
        let mut headers: Vec<_> = request
            .headers()
            .iter()
            .filter(|(name, _)| !is_volatile(name))
            .collect();
        // A stable sort, since the order of one header's values can matter.
        headers.sort_by_key(|(name, _)| name.as_str());
        let mut parts = self.parts_with(namespace, cx);
        parts.add(request.method().as_str());
        for (name, value) in headers {
            parts.add(name);
            parts.add(value);
        }
        parts.finish()
    }

    /// This digest with the namespace and the context's scope and route: the key of a request that has no headers.
    pub fn within(self, namespace: &Namespace, cx: &Context) -> Self {
        self.parts_with(namespace, cx).finish()
    }

    fn parts_with(self, namespace: &Namespace, cx: &Context) -> Parts {
        let tenant = cx.scope().and_then(Scope::tenant_name);
        let mut parts = Parts::new();
        parts.add(self.0);
        parts.add(namespace.digest().0);
        parts.add(cx.route().map_or("", RouteInfo::name));
        parts.add([u8::from(tenant.is_some())]);
        parts.add(tenant.unwrap_or_default());
        parts.add((cx.scope().map_or(0, |scope| scope.labels().len()) as u64).to_le_bytes());
        for (name, value) in cx.scope().into_iter().flat_map(Scope::labels) {
            parts.add(name);
            parts.add(value);
        }
        parts
    }

    /// A digest of `parts`, in which their order and their boundaries count.
    pub fn of_parts(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut all = Parts::new();
        parts.into_iter().for_each(|part| all.add(part));
        all.finish()
    }

    /// The digest. Someone who can guess a request can confirm the guess by it, so keep it private.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// Its first 64 bits.
    pub fn short(&self) -> u64 {
        self.0.first_chunk().copied().map_or(0, u64::from_le_bytes)
    }
}

impl From<[u8; 32]> for Fingerprint {
    fn from(digest: [u8; 32]) -> Self {
        Self(digest)
    }
}

impl Hash for Fingerprint {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.short());
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Fingerprint")
    }
}

struct Parts(Vec<u8>);

impl Parts {
    fn new() -> Self {
        Self(Vec::with_capacity(512))
    }

    fn add(&mut self, part: impl AsRef<[u8]>) {
        let part = part.as_ref();
        // Keys in shared stores depend on this encoding, in which a short length takes one byte.
        match u8::try_from(part.len()) {
            Ok(short) if short < u8::MAX => self.0.push(short),
            _ => self.0.extend(
                [u8::MAX]
                    .into_iter()
                    .chain((part.len() as u64).to_le_bytes()),
            ),
        }
        self.0.extend_from_slice(part);
    }

    fn finish(self) -> Fingerprint {
        Fingerprint(blake3::hash(&self.0).into())
    }
}

/// Whether a header tells of the connection, the client's software, its session or a trace, and so cannot change an answer.
fn is_volatile(name: &HeaderName) -> bool {
    let name = name.as_str();
    matches!(
        name,
        "accept"
            | "accept-encoding"
            | "cache-control"
            | "connection"
            | "content-length"
            | "date"
            | "expect"
            | "idempotency-key"
            | "keep-alive"
            | "te"
            | "transfer-encoding"
            | "user-agent"
            | "x-goog-api-client"
            | "b3"
            | "request-id"
            | "sentry-trace"
            | "session-id"
            | "session_id"
            | "thread-id"
            | "traceparent"
            | "tracestate"
            | "x-amzn-trace-id"
            | "x-client-request-id"
            | "x-cloud-trace-context"
            | "x-correlation-id"
            | "x-ms-client-request-id"
            | "x-request-id"
            | "x-codex-parent-thread-id"
            | "x-codex-turn-state"
            | "x-codex-window-id"
            | "x-openai-subagent"
    ) || [
        "x-stainless-",
        "x-b3-",
        "x-datadog-",
        "x-claude-code-",
        "x-session-",
    ]
    .iter()
    .any(|family| name.starts_with(family))
}
