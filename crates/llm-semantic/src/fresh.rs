//! What the cache takes from a provider's response.

use http::Response;
use llm_cache::reuse::{is_uncacheable, may_keep};
use llm_core::Ending;
use llm_http::{Answer, Body, Choice, Part, Request};

/// Calls `hook` once the response has ended, if a model has just written it and it is fit to serve again.
pub(crate) fn on_answer(
    response: &mut Response<Body>,
    request: Request,
    hook: impl FnOnce(&Answer) + Send + 'static,
) {
    if is_uncacheable(response) {
        return;
    }
    response.body_mut().on_end(move |end| {
        if let (Ending::Completed, Some(answer)) = (end.ending, end.answer)
            && may_keep(&request, answer)
        {
            hook(answer);
        }
    });
}

/// The answer without its reasoning, which dwells on the wording of the question that it was written for.
/// `None` if it calls tools, whose arguments can copy that wording, or has citations or the like
/// beside its text.
pub(crate) fn text_only(answer: &Answer) -> Option<Answer> {
    let mut tool_calls = answer.choices.iter().flat_map(Choice::tool_calls);
    if !answer.is_unannotated() || tool_calls.next().is_some() {
        return None;
    }
    let mut kept = answer.clone();
    kept.choices.first_mut()?.parts = vec![Part::Text(answer.text().into_owned())];
    Some(kept)
}
