//! The layer that has `llm-wire` translate a request for its route, and the answer for its caller.

mod lessons;
pub(crate) mod route;

use std::sync::Arc;

use http::{HeaderMap, HeaderValue, header};
use llm_core::{Call, ConfigError, Context, Failed, Failure, Kind, Next, Outcome, Step};
use llm_http::{Api, Http, Request, Wire};
use llm_wire::{Destination, Lesson, Models, Optional, Profile, Restore, Translation};

use self::lessons::{Key, Lessons};
pub use self::route::unserved;

/// Providers name one rejected parameter at a time, so a request may need several tries to lose them all.
const MAX_RESENDS: usize = 3;

/// Lets a route on one API answer a caller on another.
///
/// Callers on OpenAI chat, OpenAI Responses, Anthropic messages and Gemini reach routes on any of the four, and get
/// answers, streams and errors in their own format. What is left out on the way is named in the report. A request
/// that the route cannot express is refused as `unsupported`, so that a chain moves on. On the caller's own wire,
/// the layer changes only what the route is known to reject. Put it inside the layer that picks the [`Route`](llm_http::Route).
///
/// ```
/// use llm_provider::{Models, Profile, TranslateLayer};
///
/// let models = Models::new().with(Profile::model("support-*").max_output_tokens(4096));
/// let layer = TranslateLayer::new().models(models).strict();
/// ```
#[derive(Clone, Debug, Default)]
pub struct TranslateLayer {
    models: Arc<Models>,
    strict: bool,
    lessons: Arc<Lessons>,
}

llm_http::layer!(TranslateLayer => TranslateService);

impl TranslateLayer {
    /// Translates to the API that each route [names](llm_http::Route::api), by the built-in table of models.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses this table of what models and services take.
    pub fn models(self, models: impl Into<Arc<Models>>) -> Self {
        Self {
            models: models.into(),
            ..self
        }
    }

    /// Refuses a route for which a hint, an unknown member or a hosted tool would be left out.
    pub fn strict(self) -> Self {
        Self {
            strict: true,
            ..self
        }
    }

    /// The request as its route should get it, given what the route has `taught`.
    fn prepare(
        &self,
        call: &Call<Http>,
        wire: Wire,
        taught: &[Profile],
    ) -> Result<Prepared, Failure> {
        let request = &call.request;
        let route = request.route();
        let model = route::model(request);
        let settings = route.map(|route| route::settings_as_row(route, wire));
        let known = route::facts(&self.models, request, &model);
        let facts = settings
            .iter()
            .chain(taught)
            .fold(known, |facts, row| facts.and(row));

        let Some(route) = route.filter(|route| !route.speaks(wire)) else {
            let stands_in = route::stands_in(call, &model, &self.models);
            let fitted = request
                .json()
                .ok()
                .and_then(|json| wire.fit(json, &facts, stands_in));
            let mut prepared = match fitted {
                Some(fitted) => Prepared::of(fitted, |body| Ok(request.with_json(body)))?,
                None => Prepared::unchanged(request),
            };
            if stands_in {
                prepared.optional = Optional::signatures();
            }
            return Ok(prepared);
        };
        if model.is_empty() {
            return Err(Failure::new(
                Kind::InvalidRequest,
                "the request names no `model`",
            ));
        }
        let destination = Destination {
            wire: route::wire(route, &facts),
            model: &model,
            facts: &facts,
            streams: request.streams(),
            strict: self.strict,
        };
        let translation = wire.translate(request.json()?, &destination)?;
        Prepared::of(translation, |body| {
            let mut translated = request.on_wire(destination.wire, &model, body)?;
            if destination.wire.api() != wire.api() {
                replace_vendor_headers(&mut translated.parts_mut().headers, destination.wire.api());
            }
            Ok(translated)
        })
    }
}

impl Step<Http> for TranslateLayer {
    fn check(&self) -> Result<(), ConfigError> {
        self.models.check()
    }

    async fn run(&self, call: Call<Http>, next: &impl Next<Http>) -> Outcome<Http> {
        let (Some(wire), Some(route)) = (call.request.wire(), call.request.route()) else {
            return next.run(call).await;
        };
        let is_translated = !route.speaks(wire);
        let key = is_translated.then(|| Key::of(&call, route));
        let mut taught = key
            .as_ref()
            .map_or_else(Vec::new, |key| self.lessons.get(key));
        let mut lasting = Vec::new();
        let mut resends = 0;
        loop {
            let prepared = self.prepare(&call, wire, &taught);
            let prepared = prepared.map_err(|failure| call.cx.refuse(failure))?;
            for name in prepared.dropped {
                call.cx.name_dropped(name);
            }
            let sent = Call {
                request: prepared.request,
                ..call.clone()
            };
            let outcome = next.run(sent).await;

            let rejected = outcome.as_ref().err().filter(|_| resends < MAX_RESENDS);
            if let Some(lesson) = rejected.and_then(|it| lesson_in(it, &prepared.optional)) {
                lasting.extend(lesson.lasts.then(|| lesson.row.clone()));
                taught.push(lesson.row);
                resends += 1;
                continue;
            }
            // Only an answer proves that the parameter was the cause.
            if let Some(key) = key.filter(|_| outcome.is_ok() && !lasting.is_empty()) {
                self.lessons.add(key, lasting);
            }
            if !is_translated && prepared.restore.is_empty() {
                return outcome;
            }
            return match outcome {
                Err(failed) if !is_translated && !failed.failure.is_answer() => Err(failed),
                outcome => translate_back(outcome, &call.request, &prepared.restore, &call.cx),
            };
        }
    }
}

/// A request that is ready for its route.
struct Prepared {
    request: Request,
    restore: Restore,
    dropped: Vec<String>,
    optional: Optional,
}

impl Prepared {
    fn unchanged(request: &Request) -> Self {
        Self {
            request: request.clone(),
            restore: Restore::default(),
            dropped: Vec::new(),
            optional: Optional::default(),
        }
    }

    fn of(
        translation: Translation,
        with_body: impl FnOnce(llm_wire::json::Object) -> Result<Request, Failure>,
    ) -> Result<Self, Failure> {
        Ok(Self {
            request: with_body(translation.body)?,
            restore: translation.restore,
            dropped: translation.dropped,
            optional: translation.optional,
        })
    }
}

fn lesson_in(failed: &Failed<Http>, optional: &Optional) -> Option<Lesson> {
    if !matches!(failed.kind(), Kind::InvalidRequest | Kind::Unsupported) {
        return None;
    }
    // Some providers name the parameter only in a member of its own.
    let in_body = || {
        let body = failed.response()?.body().as_bytes()?;
        optional.lesson(&String::from_utf8_lossy(body))
    };
    optional.lesson(failed.failure.message()).or_else(in_body)
}

fn replace_vendor_headers(headers: &mut HeaderMap, api: Api) {
    const VENDORS: [&str; 8] = [
        "anthropic-",
        "openai-",
        "x-anthropic-",
        "x-claude-",
        "x-codex-",
        "x-goog-api-client",
        "x-openai-",
        "x-stainless-",
    ];
    let is_vendors = |name: &str| VENDORS.iter().any(|vendor| name.starts_with(vendor));
    let names = headers.keys().filter(|name| is_vendors(name.as_str()));
    for name in names.cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
    headers.insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static(llm_wire::JSON),
    );
    if api == Api::Anthropic {
        let (name, version) = Api::ANTHROPIC_VERSION;
        headers.insert(name, HeaderValue::from_static(version));
    }
}

fn translate_back(
    outcome: Outcome<Http>,
    caller: &Request,
    restore: &Restore,
    cx: &Context,
) -> Outcome<Http> {
    let mut failed = match outcome {
        Ok(mut response) => {
            caller
                .translate_response(&mut response, restore)
                .inspect_err(|failure| cx.amend(failure.kind()))?;
            return Ok(response);
        }
        Err(failed) => failed,
    };
    // The request that the route turned down is our work, not the caller's, so another route may take it.
    if failed.kind() == Kind::InvalidRequest {
        failed.failure = Failure::new(
            Kind::Unsupported,
            "the route rejected the translated request",
        )
        .with_message(failed.failure.message())
        .with_status(failed.failure.status());
        cx.amend(Kind::Unsupported);
    }
    let failure = failed.failure.clone();
    match failed.response_mut() {
        Some(response) if failure.is_answer() => {
            let translated = caller.translate_response(response, restore);
            translated.map_err(|_| failure)?;
        }
        // The provider's headers stay, since other layers read waits and quotas from them.
        Some(response) => {
            let (parts, body) = caller.error_response(failure).into_parts();
            *response.status_mut() = parts.status;
            *response.body_mut() = body;
            response.extensions_mut().extend(parts.extensions);
            response.headers_mut().remove(header::CONTENT_LENGTH);
            response.headers_mut().remove(header::CONTENT_ENCODING);
            response.headers_mut().extend(parts.headers);
        }
        None => {}
    }
    Err(failed)
}
