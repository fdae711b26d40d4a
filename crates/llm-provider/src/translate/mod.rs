//! Translation of requests: read into one [`Prompt`](prompt::Prompt), then written in the route's format.
//! Answers are read and written by `llm-core`.

mod foreign;
mod prompt;
mod read;
mod schema;
mod write;

use std::fmt;

use http::{HeaderMap, HeaderValue, header};
use llm_core::{Call, Context, Failed, Failure, Kind, Next, Outcome, Step};
use llm_http::{Api, Http, Request, Route, Wire};

use crate::target::Target;

/// Lets a route on one API answer a caller on another.
///
/// Callers on OpenAI chat or Anthropic messages reach routes on OpenAI chat, Anthropic or Gemini, and get
/// answers, streams and errors in their own format. A request that the route cannot express is refused as
/// `unsupported`, so that a chain moves on. On the caller's own API, it only keeps signed reasoning from a
/// provider that did not sign it. Put it inside the layer that picks the [`Route`].
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct TranslateLayer;

llm_http::layer!(TranslateLayer => Translate);

impl TranslateLayer {
    /// Translates to the API that each route [names](Route::api).
    pub fn new() -> Self {
        Self
    }
}

impl Step<Http> for TranslateLayer {
    async fn run(&self, mut call: Call<Http>, next: &impl Next<Http>) -> Outcome<Http> {
        let mut caller = None;
        if let (Some(wire), Some(route)) = (call.request.wire(), &call.request.route().cloned()) {
            if let Some(api) = route.spoken_api().filter(|api| *api != wire.api()) {
                let request =
                    translate(&call.request, wire, route, api).map_err(|it| call.cx.refuse(it))?;
                caller = Some((
                    std::mem::replace(&mut call.request, request),
                    call.cx.clone(),
                ));
            } else if let Some(request) = foreign::without_foreign_reasoning(&call.request, route) {
                call.request = request;
            }
        }
        let outcome = next.run(call).await;
        match caller {
            Some((request, cx)) => translate_back(outcome, &request, &cx),
            None => outcome,
        }
    }
}

fn translate(request: &Request, wire: Wire, route: &Route, api: Api) -> Result<Request, Failure> {
    let prompt = match wire {
        Wire::OpenAiChat => read::chat(request.json()?)?,
        Wire::AnthropicMessages => read::anthropic(request.json()?)?,
        _ => {
            return Err(unsupported(
                "this kind of request: only chat completions and messages are translated",
            ));
        }
    };
    let model = route.model().map(str::to_owned).or_else(|| request.model());
    let model =
        model.ok_or_else(|| Failure::new(Kind::InvalidRequest, "the request names no `model`"))?;
    let target = Target::of(request, Some(route));
    let (wire, body) = match api {
        Api::OpenAi => (
            Wire::OpenAiChat,
            write::chat(&prompt, &model, route, &target)?,
        ),
        Api::Anthropic => (
            Wire::AnthropicMessages,
            write::anthropic(&prompt, &model, route, &target)?,
        ),
        Api::Gemini => (Wire::Gemini, write::gemini(&prompt, &target)?),
        _ => return Err(unsupported("requests in another API")),
    };
    let size = request
        .bytes()
        .map_or(0, |bytes| bytes.len() + bytes.len() / 4);
    let mut translated = request.on_wire(wire, &model, body.into_object(size))?;
    replace_vendor_headers(&mut translated.parts_mut().headers, api);
    Ok(translated)
}

fn replace_vendor_headers(headers: &mut HeaderMap, api: Api) {
    const VENDORS: [&str; 5] = [
        "anthropic-",
        "openai-",
        "x-anthropic-",
        "x-openai-",
        "x-stainless-",
    ];
    let names = headers.keys().filter(|name| {
        VENDORS
            .iter()
            .any(|vendor| name.as_str().starts_with(vendor))
    });
    for name in names.cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
    headers.insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/json"),
    );
    if api == Api::Anthropic {
        let (name, version) = Api::ANTHROPIC_VERSION;
        headers.insert(name, HeaderValue::from_static(version));
    }
}

fn translate_back(outcome: Outcome<Http>, caller: &Request, cx: &Context) -> Outcome<Http> {
    let mut failed: Failed<Http> = match outcome {
        Ok(mut response) => {
            caller
                .translate_response(&mut response, &Default::default())
                .inspect_err(|failure| cx.amend(failure.kind()))?;
            return Ok(response);
        }
        Err(failed) => failed,
    };
    let failure = failed.failure.clone();
    match failed.response_mut() {
        Some(response) if failure.is_answer() => caller
            .translate_response(response, &Default::default())
            .map_err(|_| failure)?,
        // The provider's headers stay, since other layers read waits and quotas from them.
        Some(response) => {
            let (parts, body) = llm_http::error_response(failure, caller.wire()).into_parts();
            (*response.status_mut(), *response.body_mut()) = (parts.status, body);
            response.headers_mut().remove(header::CONTENT_LENGTH);
            response.headers_mut().remove(header::CONTENT_ENCODING);
            response.headers_mut().extend(parts.headers);
        }
        None => {}
    }
    Err(failed)
}

fn unsupported(what: impl fmt::Display) -> Failure {
    Failure::new(
        Kind::Unsupported,
        format!("the route's API cannot express {what}"),
    )
}
