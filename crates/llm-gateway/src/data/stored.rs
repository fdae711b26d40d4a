//! Keeps clients out of each other's data at a provider, where all of it lies under one key.

use http::Response;
use llm_core::Failure;
use llm_http::{Body, Request, Wire};
use quick_cache::sync::Cache;

use crate::access::forbidden;

const REMEMBERED: usize = 100_000;
const PREVIOUS: &str = "previous_response_id";

/// Which client got which stored response. One that has been forgotten belongs to nobody.
pub(crate) struct Owners(Cache<blake3::Hash, ()>);

impl Default for Owners {
    fn default() -> Self {
        Self(Cache::new(REMEMBERED))
    }
}

impl Owners {
    /// Admits a request that refers to nothing stored, except a response that `client` got itself.
    pub(super) fn check(&self, client: &str, request: &Request) -> Result<(), Failure> {
        if !request.uses_stored_state() {
            return Ok(());
        }
        let mut rest = request.json()?.clone();
        let is_own = rest
            .get::<String>(PREVIOUS)
            .is_some_and(|id| self.0.get(&deed(client, &id)).is_some());
        rest.remove(PREVIOUS);
        if is_own && !request.with_json(rest).uses_stored_state() {
            return Ok(());
        }
        Err(forbidden(
            "the request refers to something stored at the provider that is not known to be this client's: \
             send the content itself, or ask the gateway's operator to set `stored_state` for this client",
        ))
    }

    pub(super) fn note(&self, client: &str, wire: Wire, response: &Response<Body>) {
        let answer = response
            .body()
            .answer()
            .filter(|_| wire == Wire::OpenAiResponses);
        if let Some(answer) = answer.filter(|answer| !answer.id.is_empty()) {
            self.0.insert(deed(client, &answer.id), ());
        }
    }
}

fn deed(client: &str, id: &str) -> blake3::Hash {
    blake3::keyed_hash(blake3::hash(client.as_bytes()).as_bytes(), id.as_bytes())
}
