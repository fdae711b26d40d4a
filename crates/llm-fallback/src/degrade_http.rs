//! Degraded answers in the caller's own wire format.

use llm_core::{Failure, Served};
use llm_http::{Answer, Body, Request};
use serde::de::IgnoredAny;

use crate::degrade::DegradeLayer;

llm_http::layer!(DegradeLayer => DegradeService);

impl DegradeLayer {
    /// Answers with `text`, in the caller's format.
    pub fn text(text: impl Into<String>) -> Self {
        let text = text.into();
        Self::new(move |_, _| std::future::ready(Some(text.clone())))
    }

    /// Answers with the text that `answer` finds, such as an FAQ entry. With `None`, the failure stands.
    pub fn new<F>(answer: impl Fn(Request, Failure) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<String>> + Send + 'static,
    {
        let source = move |request: Request, failure| {
            let text = answer(request.clone(), failure);
            async move { write(&request, text.await?) }
        };
        Self::of_source(source, |request| request.shape().schema.is_some())
    }
}

fn write(request: &Request, text: String) -> Option<http::Response<Body>> {
    let shape = request.shape();
    if shape.tool_required || (shape.json && serde_json::from_str::<IgnoredAny>(&text).is_err()) {
        return None;
    }
    let mut answer = Answer::of_text(text);
    answer.id = format!("degraded-{:016x}", fastrand::u64(..));
    answer.model = Served::Degraded.as_str().into();
    request.respond(answer).ok()
}
