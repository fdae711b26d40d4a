use std::{
    convert::Infallible,
    fmt,
    sync::Arc,
    task::{self, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response};
use llm_core::{
    Call, Deadline, Failure, Kind, Layer, Next, Outcome, Report, ResponseFuture, Scope, SizeLimits,
    Step,
};
use llm_http::{Body, Chat, Http, HttpService, Layered, ResponseExt, Wire};
use tower_service::Service;

use crate::Answered;

type BoxError = Box<dyn std::error::Error + Send + Sync>;
type Sent = ResponseFuture<Response<Body>, Infallible>;

/// Layers around a backend, ready to call. Clones are cheap and share all state.
///
/// The layers are a [`Stack`](crate::Stack), any single layer, or a tuple of them with the outermost first. A client
/// is itself a tower `Service` that never fails, as axum wants, and with the feature of that name it plugs into
/// `async-openai` (`with_http_service`), `rig` (`connect` or `with_http`) and `reqwest` (`SendThrough`).
///
/// ```no_run
/// use llm_stack::{Client, Route, Stack};
///
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// let stack = Stack::builder().route(Route::openai("gpt-5.5").api_key_env("OPENAI_API_KEY")).build()?;
/// println!("{}", Client::new(stack).ask("Hi").await?.text());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    service: Arc<dyn Fn(Request<Body>) -> Sent + Send + Sync>,
    scope: Option<Scope>,
    deadline: Option<Duration>,
}

impl Client {
    /// `layers` around an [`HttpBackend`](crate::HttpBackend).
    #[cfg(feature = "client")]
    pub fn new(
        layers: impl Layer<Self, Service: HttpService<Error: Into<BoxError>> + Sync>,
    ) -> Self {
        Self::with_backend(layers, crate::HttpBackend::new())
    }

    /// `layers` around any HTTP service. Its errors become failures, with the error as their source.
    pub fn with_backend(
        layers: impl Layer<Self, Service: HttpService<Error: Into<BoxError>> + Sync>,
        backend: impl HttpService<Error: Into<BoxError>> + Sync,
    ) -> Self {
        Self::of(layers.layer(Self::of(backend)))
    }

    fn of(service: impl HttpService<Error: Into<BoxError>> + Sync) -> Self {
        let send = move |request: Request<Body>| {
            let (parts, body) = request.into_parts();
            let wire = Wire::of(&parts);
            let sent = service.clone().dispatch(Request::from_parts(parts, body));
            Sent::new(async move {
                Ok(sent.await.unwrap_or_else(|error| {
                    llm_http::error_response(llm_http::failure_of(error), wire)
                }))
            })
        };
        Self {
            service: Arc::new(send),
            scope: None,
            deadline: None,
        }
    }

    /// This client for one tenant or user: `scope` goes on every request. Further scopes, a request's own included, only
    /// narrow it.
    pub fn scope(&self, scope: Scope) -> Self {
        Self {
            scope: Some(narrowed(self.scope.clone().unwrap_or_default(), &scope)),
            ..self.clone()
        }
    }

    /// This client with the stack's deadline shortened to `limit` for each request.
    pub fn deadline(&self, limit: Duration) -> Self {
        Self {
            deadline: Some(limit),
            ..self.clone()
        }
    }

    /// The whole answer to a [`Chat`], or to a string as the user's one turn.
    pub async fn ask(&self, chat: impl Into<Chat>) -> Result<Answered, Failure> {
        self.send_and_read(chat.into().into_request()?, Body::into_answer)
            .await
    }

    /// The answer as a `T`, whose schema the model is given.
    ///
    /// An answer that `T` cannot read counts as `invalid_output`: the next route is tried, and it is not cached.
    #[cfg(feature = "schemars")]
    pub async fn ask_as<T>(&self, chat: impl Into<Chat>) -> Result<Answered<T>, Failure>
    where
        T: serde::de::DeserializeOwned + schemars::JsonSchema,
    {
        let mut request = chat.into().schema_of::<T>().into_request()?;
        request
            .extensions_mut()
            .insert(llm_http::AnswerCheck::new(|answer| {
                match answer.json::<T>() {
                    Ok(_) => Ok(()),
                    Err(failure) => Err(failure.message().to_owned()),
                }
            }));
        self.send_and_read(request, |body| async { body.into_answer().await?.json() })
            .await
    }

    /// One vector for each of `texts`, from the embedding model `model`. Only routes that serve that model are tried.
    pub async fn embed(
        &self,
        model: &str,
        texts: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Answered<Vec<Vec<f32>>>, Failure> {
        let texts: Vec<String> = texts.into_iter().map(Into::into).collect();
        let request = Request::post(Wire::OpenAiEmbeddings.path(model, false))
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(Body::from(Wire::embeddings_request(model, &texts)))
            .map_err(|error| Failure::from(Kind::InvalidRequest).with_source(error))?;
        let count = texts.len();
        self.send_and_read(request, |body| async move {
            Wire::read_vectors(&body.bytes().await?, count)
        })
        .await
    }

    async fn send_and_read<T, F>(
        &self,
        request: Request<Body>,
        read: impl FnOnce(Body) -> F,
    ) -> Result<Answered<T>, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let (mut parts, body) = self.send(request).await?.into_parts();
        let Some(report) = parts.extensions.remove::<Report>() else {
            return Err(Failure::new(
                Kind::Unsupported,
                "the response has no report",
            ));
        };
        match read(body).await {
            Ok(value) => Ok(Answered { value, report }),
            Err(failure) => Err(failure.with_report(Some(report))),
        }
    }

    /// The answer as a stream, once its first content has come. Read it with [`Body::into_events`] or
    /// [`Body::next_text`].
    pub async fn stream(&self, chat: impl Into<Chat>) -> Result<Response<Body>, Failure> {
        self.send(chat.into().stream().into_request()?).await
    }

    /// Sends a request in any provider's own format. A failure is an `Err`, a refusal included.
    pub async fn send(&self, request: Request<impl Into<Body>>) -> Result<Response<Body>, Failure> {
        let layers = Self {
            scope: None,
            deadline: None,
            ..self.clone()
        };
        let request = self.prepare(request.map(Into::into));
        let Ok(response) = Layered::new(layers, ReadAnswer).dispatch(request).await;
        response.error_for_failure()
    }

    pub(crate) fn respond(&self, request: Request<Body>) -> Sent {
        (self.service)(self.prepare(request))
    }

    /// Gives `request` this client's scope and deadline.
    fn prepare(&self, mut request: Request<Body>) -> Request<Body> {
        let extensions = request.extensions_mut();
        if let Some(scope) = self.scope.clone() {
            let scope = match extensions.get::<Scope>() {
                Some(own) => narrowed(scope, own),
                None => scope,
            };
            extensions.insert(scope);
        }
        if let Some(deadline) = self.deadline.map(Deadline::after)
            && extensions
                .get::<Deadline>()
                .is_none_or(|own| deadline.instant() < own.instant())
        {
            extensions.insert(deadline);
        }
        request
    }
}

/// A step that does nothing, so that its edge reads the answer. Middleware such as a trace layer wraps the body, and
/// what the layers inside have read of it is then out of reach.
#[derive(Clone)]
struct ReadAnswer;

impl Step<Http> for ReadAnswer {
    fn run(
        &self,
        call: Call<Http>,
        next: &impl Next<Http>,
    ) -> impl Future<Output = Outcome<Http>> + Send {
        next.run(call)
    }

    /// The limits are those of the layers inside.
    fn limits(&self) -> Option<SizeLimits> {
        Some(SizeLimits {
            request_bytes: usize::MAX,
            answer_bytes: usize::MAX,
        })
    }
}

/// `scope` with all of `own`. A second tenant becomes a label, so that its answers are still kept apart.
fn narrowed(scope: Scope, own: &Scope) -> Scope {
    let scope = match (scope.tenant_name(), own.tenant_name()) {
        (None, Some(tenant)) => scope.tenant(tenant),
        (Some(first), Some(second)) if first != second => scope.label("tenant", second),
        _ => scope,
    };
    own.labels()
        .fold(scope, |scope, (name, value)| scope.label(name, value))
}

impl<B> Service<Request<B>> for Client
where
    B: http_body::Body<Data = Bytes, Error: 'static> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = ResponseFuture<Response<Body>, Infallible>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        self.respond(request.map(Body::new))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("scope", &self.scope)
            .finish_non_exhaustive()
    }
}
