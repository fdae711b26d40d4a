//! What a route's name, address and settings mean for translation.

use llm_core::{Attempt, Call, Position};
use llm_http::{Api, Http, Request, Route, Wire};
use llm_wire::{Facts, Models, Profile};

const CHAT_ONLY: [&str; 10] = [
    "max_tokens",
    "max_completion_tokens",
    "reasoning_effort",
    "response_format",
    "verbosity",
    "stop",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "logit_bias",
];

/// The model that the request is about to be sent to; empty if nobody named one.
pub(crate) fn model(request: &Request) -> String {
    let named = match request.route() {
        Some(route) => route.model_for(request),
        None => request.model(),
    };
    named.unwrap_or_default()
}

/// What the table says about `model` at the service that the request is about to be sent to.
pub(crate) fn facts<'m>(models: &'m Models, request: &Request, model: &str) -> Facts<'m> {
    let route = request.route();
    let host = route.and_then(Route::authority).or(request.uri().host());
    let service = [route.map(Route::provider), host].map(Option::unwrap_or_default);
    models.facts(&service, model)
}

/// What the route's own settings tell about it, as a row of the table.
pub(super) fn settings_as_row(route: &Route, caller: Wire) -> Profile {
    let set = route
        .overrides()
        .filter_map(|(member, value)| value.and(Some(member)));
    let mut row = Profile::default().accepts(set);
    if route.speaks(caller) {
        return row;
    }
    let names_older_cap = |it| {
        matches!(
            it,
            ("max_completion_tokens", None) | ("max_tokens", Some(_))
        )
    };
    if route.overrides().any(names_older_cap) {
        row = row.rejects(["max_completion_tokens"]);
    }
    // Overrides in the terms of chat would be rejected on Responses.
    if route
        .overrides()
        .any(|(member, _)| CHAT_ONLY.contains(&member))
    {
        row = row.rejects(["responses"]);
    }
    let (header, version) = Api::ANTHROPIC_VERSION;
    if route.headers().get(header).is_some_and(|it| it != version) {
        row = row.rejects(["temperature", "top_p", "top_k"]);
    }
    row
}

/// The format in which a translated request goes to `route`.
pub(super) fn wire(route: &Route, facts: &Facts<'_>) -> Wire {
    let usual = match route.spoken_api() {
        Some(Api::Anthropic) => Wire::AnthropicMessages,
        Some(Api::Gemini) => Wire::Gemini,
        _ if facts.accepts("responses") => Wire::OpenAiResponses,
        _ => Wire::OpenAiChat,
    };
    route.spoken_wire().unwrap_or(usual)
}

/// Whether the request may have been written for another model than `model`, which is about to get it.
pub(super) fn stands_in(call: &Call<Http>, model: &str, models: &Models) -> bool {
    let is_another = |attempt: &Attempt| {
        let tried = attempt.route_name().split_once('/');
        let is_this_route = call
            .cx
            .route()
            .is_some_and(|it| it.name() == attempt.route_name());
        !is_this_route && tried.is_some_and(|(_, tried)| tried != model && tried != "*")
    };
    let report = call.cx.report();
    if report.is_some_and(|report| report.with_attempts(|all| all.iter().any(is_another))) {
        return true;
    }
    // Any other name than a known model's is that of a policy, whose first route the caller has in mind.
    let named = call.request.model().unwrap_or_default();
    named != model && (call.cx.position() == Position::Last || models.facts(&[], &named).is_known())
}

/// The callers that no route of a chain can serve, or can serve only in part, each with the reason.
///
/// ```
/// use llm_provider::{Route, Wire, unserved};
///
/// let gaps = unserved(&[Route::anthropic("claude-sonnet-4-6")]);
/// assert!(gaps.iter().any(|(wire, _)| *wire == Wire::OpenAiEmbeddings));
/// assert!(gaps.iter().all(|(wire, _)| *wire != Wire::AnthropicMessages));
/// ```
pub fn unserved(chain: &[Route]) -> Vec<(Wire, &'static str)> {
    const TRANSLATED: &str = "are served only by translation, which refuses stored state, hosted tools alone and \
        the like";
    let callers = [
        (Wire::OpenAiChat, TRANSLATED),
        (Wire::OpenAiResponses, TRANSLATED),
        (Wire::AnthropicMessages, TRANSLATED),
        (Wire::Gemini, TRANSLATED),
        (
            Wire::OpenAiEmbeddings,
            "cannot be served: no route speaks OpenAI's API",
        ),
    ];
    let is_spoken = |wire| chain.iter().any(|route| route.speaks(wire));
    callers
        .into_iter()
        .filter(|(wire, _)| !is_spoken(*wire))
        .collect()
}
