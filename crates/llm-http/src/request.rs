use std::{
    fmt,
    sync::{Arc, Mutex, OnceLock},
};

use bytes::Bytes;
use http::{Extensions, HeaderMap, Method, Uri, header, request::Parts};
use llm_core::{Failure, Kind, SizeLimits, lock};
use llm_wire::{PromptSize, RequestView, Shape, Wire, json::Object};

use crate::{
    Body, MemoryBudget, MemoryPermit, Route,
    body::{StreamOptions, Whole},
};

/// An HTTP request as layers hold it: buffered, so that a copy costs three reference counts.
#[derive(Clone)]
pub struct Request {
    head: Arc<Head>,
    content: Content,
    route: Option<Route>,
}

#[derive(Clone)]
struct Head {
    parts: Parts,
    wire: Option<Wire>,
    limits: SizeLimits,
}

#[derive(Clone)]
enum Content {
    Whole(Arc<Whole>, Arc<Findings>),
    /// Streams through to the first backend that takes it.
    Upload(Arc<Mutex<Option<Body>>>),
}

impl Content {
    fn of(whole: Arc<Whole>) -> Self {
        Self::Whole(whole, Arc::default())
    }
}

/// What several layers ask about a body, and what takes a walk through it to answer.
#[derive(Default)]
struct Findings {
    uses_stored_state: OnceLock<bool>,
    uses_live_data: OnceLock<bool>,
    prompt_size: OnceLock<PromptSize>,
}

/// Marks a request that asks for usage on behalf of a caller who did not.
#[derive(Clone)]
pub(crate) struct InjectedUsageOption {
    content: Content,
}

impl Request {
    /// Buffers a request, unless it is an upload to an unknown path.
    pub async fn read(mut parts: Parts, body: Body, limits: SizeLimits) -> Result<Self, Failure> {
        const SMALL: u64 = 1 << 20;
        let limits = parts.extensions.get().copied().unwrap_or(limits);
        let wire = Wire::of(&parts);
        if wire.is_some() {
            parts.headers.remove(header::ACCEPT_ENCODING);
        }
        let buffers = wire.is_some() || {
            let content_type = crate::body::content_type(&parts.headers);
            let small = http_body::Body::size_hint(&body)
                .upper()
                .is_some_and(|size| size <= SMALL);
            content_type.ends_with("json") || (small && !content_type.starts_with("multipart/"))
        };
        let content = if buffers {
            Content::of(
                body.into_whole(limits.request_bytes, MemoryPermit::default())
                    .await
                    .map_err(|error| error.in_request())?,
            )
        } else {
            Content::Upload(Arc::new(Mutex::new(Some(body))))
        };
        let route = parts.extensions.remove();
        Ok(Self {
            head: Arc::new(Head {
                parts,
                wire,
                limits,
            }),
            content,
            route,
        })
    }

    /// The wire format, told from the path or from a [`Wire`] extension.
    pub fn wire(&self) -> Option<Wire> {
        self.head.wire
    }

    /// The route that a chain has chosen for it.
    pub fn route(&self) -> Option<&Route> {
        self.route.as_ref()
    }

    pub(crate) fn set_route(&mut self, route: Route) {
        self.route = Some(route);
    }

    /// What its format reads of it; `None` on an unknown wire.
    #[doc(hidden)]
    pub fn view(&self) -> Option<RequestView<'_>> {
        Some(RequestView {
            wire: self.wire()?,
            uri: self.uri(),
            json: self.json().ok(),
        })
    }

    /// The method.
    pub fn method(&self) -> &Method {
        &self.head.parts.method
    }

    /// The URI.
    pub fn uri(&self) -> &Uri {
        &self.head.parts.uri
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.head.parts.headers
    }

    /// The extensions.
    pub fn extensions(&self) -> &Extensions {
        &self.head.parts.extensions
    }

    /// The method, URI, headers and extensions of this copy alone, to change.
    pub fn parts_mut(&mut self) -> &mut Parts {
        &mut Arc::make_mut(&mut self.head).parts
    }

    /// The body; `None` for an upload.
    pub fn bytes(&self) -> Option<&Bytes> {
        self.whole().map(Whole::bytes)
    }

    /// The body's top-level members, read at most once for all copies.
    #[doc(hidden)]
    pub fn json(&self) -> Result<&Object, Failure> {
        self.whole()
            .ok_or_else(|| Failure::new(Kind::InvalidRequest, "the request is not JSON"))?
            .object()
    }

    /// This request with another body.
    pub fn with_body(&self, body: impl Into<Bytes>) -> Self {
        Self {
            head: self.head.clone(),
            route: self.route.clone(),
            content: Content::of(Whole::new(body.into())),
        }
    }

    /// This request with an edited body.
    #[doc(hidden)]
    pub fn with_json(&self, object: Object) -> Self {
        Self {
            head: self.head.clone(),
            route: self.route.clone(),
            content: Content::of(Whole::of_object(object)),
        }
    }

    /// This request in another wire format: `body` for `model`, at that wire's path.
    #[doc(hidden)]
    pub fn on_wire(&self, wire: Wire, model: &str, body: Object) -> Result<Self, Failure> {
        let uri = crate::uri::relocate(self.uri(), &wire.path(model, self.streams()))?;
        let mut request = self.with_json(body);
        let head = Arc::make_mut(&mut request.head);
        (head.wire, head.parts.uri) = (Some(wire), uri);
        head.parts.extensions.insert(wire);
        Ok(request)
    }

    /// The model that the caller named.
    pub fn model(&self) -> Option<String> {
        self.view()?.model()
    }

    /// Whether the caller asked for a stream.
    pub fn streams(&self) -> bool {
        self.view().is_some_and(|view| view.streams())
    }

    /// The caller's cap on output tokens, over all the choices asked for.
    pub fn max_output_tokens(&self) -> Option<u64> {
        self.wire()?.format().max_output_tokens(self.json().ok()?)
    }

    /// What the request itself demands of its answer.
    #[doc(hidden)]
    pub fn shape(&self) -> Shape {
        self.ask(|wire, json| wire.format().shape(json))
    }

    /// Whether it refers to something stored at the provider, such as a conversation or a file.
    #[doc(hidden)]
    pub fn uses_stored_state(&self) -> bool {
        let find = |wire: Wire, json: &_| wire.format().uses_stored_state(json);
        self.ask_once(|it| &it.uses_stored_state, find) == Some(true)
    }

    /// Whether the answer draws on live data, such as hosted search or code execution.
    #[doc(hidden)]
    pub fn uses_live_data(&self) -> bool {
        let find = |wire: Wire, json: &_| wire.format().uses_live_data(json);
        self.ask_once(|it| &it.uses_live_data, find) == Some(true)
    }

    pub(crate) fn prompt_size(&self) -> Option<PromptSize> {
        self.ask_once(|it| &it.prompt_size, Wire::prompt_size)
    }

    /// Whether the last turn is a tool result, after which an empty answer is fine.
    #[doc(hidden)]
    pub fn follows_tool_result(&self) -> bool {
        self.ask(|wire, json| wire.follows_tool_result(json))
    }

    /// A copy that makes a stream report its usage, to hooks but not to the caller; `None` if it will anyway.
    #[doc(hidden)]
    pub fn asking_for_usage(&self) -> Option<Self> {
        let edited = self.wire()?.format().ask_for_usage(&self.view()?)?;
        let mut asking = self.clone();
        // The option changes none of the findings.
        if let Content::Whole(whole, _) = &mut asking.content {
            *whole = Whole::of_object(edited);
        }
        asking.parts_mut().extensions.insert(InjectedUsageOption {
            content: self.content.clone(),
        });
        Some(asking)
    }

    /// This request before [`asking_for_usage`](Self::asking_for_usage), if it came from that.
    pub(crate) fn before_asking(&self) -> Option<Self> {
        let InjectedUsageOption { content, .. } = self.extensions().get()?;
        Some(Self {
            head: self.head.clone(),
            route: self.route.clone(),
            content: content.clone(),
        })
    }

    pub(crate) fn prompt_prefix(&self) -> Option<Bytes> {
        self.ask(|wire, json| wire.prompt_prefix(json))
    }

    fn ask<T: Default>(&self, question: impl FnOnce(Wire, &Object) -> T) -> T {
        self.wire()
            .and_then(|wire| Some(question(wire, self.json().ok()?)))
            .unwrap_or_default()
    }

    /// Asks a question at most once for all copies; `None` unless the body is JSON on a known wire.
    fn ask_once<T: Copy>(
        &self,
        finding: impl FnOnce(&Findings) -> &OnceLock<T>,
        question: impl FnOnce(Wire, &Object) -> T,
    ) -> Option<T> {
        let Content::Whole(whole, findings) = &self.content else {
            return None;
        };
        let wire = self.wire()?;
        let json = whole.object().ok()?;
        Some(*finding(findings).get_or_init(|| question(wire, json)))
    }

    pub(crate) fn limits(&self) -> SizeLimits {
        self.head.limits
    }

    /// A place for the answer in the request's [`MemoryBudget`], if it has one.
    pub(crate) fn answer_share(&self) -> MemoryPermit {
        self.extensions()
            .get()
            .map_or_else(MemoryPermit::default, MemoryBudget::share)
    }

    pub(crate) fn stream_options(&self) -> StreamOptions {
        let request = self.clone();
        StreamOptions {
            max_bytes: self.limits().answer_bytes,
            signals: self.extensions().get().cloned(),
            hides_usage: self.before_asking().is_some(),
            memory: self.answer_share(),
            may_be_empty: Box::new(move || request.may_be_empty()),
        }
    }

    pub(crate) fn is_replayable(&self) -> bool {
        self.whole().is_some()
    }

    pub(crate) fn whole(&self) -> Option<&Whole> {
        match &self.content {
            Content::Whole(whole, _) => Some(whole),
            Content::Upload(_) => None,
        }
    }

    /// A copy as an `http` request. An upload goes with the first copy.
    #[doc(hidden)]
    pub fn to_http(&self) -> http::Request<Body> {
        self.clone().into_http()
    }

    /// As [`to_http`](Self::to_http), without copying the headers if this is the only copy.
    pub fn into_http(self) -> http::Request<Body> {
        let mut parts = Arc::unwrap_or_clone(self.head).parts;
        let body = match self.content {
            Content::Whole(whole, _) => Body::of_whole(whole),
            Content::Upload(upload) => lock(&upload).take().unwrap_or_default(),
        };
        body.correct_length(&mut parts.headers);
        if let Some(route) = self.route {
            parts.extensions.insert(route);
        }
        http::Request::from_parts(parts, body)
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("wire", &self.wire())
            .finish_non_exhaustive()
    }
}
