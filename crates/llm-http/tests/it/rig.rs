use bytes::Bytes;
use llm_core::{Call, Failure, Kind, Next, Outcome, Position, Protocol, Report, SizeLimits, Step};
use llm_http::{Answer, Body, Http, HttpService, Layered, Request, Route, Wire};
use llm_mock::{Mock, Reply, post};
use serde_json::{Value, json};
use tower::ServiceExt;

pub(crate) const TALKING_WIRES: [Wire; 4] = [
    Wire::OpenAiChat,
    Wire::OpenAiResponses,
    Wire::AnthropicMessages,
    Wire::Gemini,
];

/// A step that only names the route, if there is one, so that the edge does all the work.
#[derive(Clone)]
pub(crate) struct Via(pub(crate) Option<Route>);

impl Step<Http> for Via {
    async fn run(&self, mut call: Call<Http>, next: &impl Next<Http>) -> Outcome<Http> {
        if let Some(route) = &self.0 {
            call.cx.enter(route.clone().into(), Position::Only);
            Http::set_route(&mut call.request, route);
        }
        next.run(call).await
    }
}

pub(crate) async fn send(
    backend: impl HttpService,
    request: http::Request<Body>,
) -> http::Response<Body> {
    Layered::new(backend, Via(None))
        .oneshot(request)
        .await
        .ok()
        .expect("a response")
}

pub(crate) fn ask_with(wire: Wire, streams: bool, mut body: Value) -> http::Request<Body> {
    if wire != Wire::Gemini {
        body["model"] = "asked".into();
    }
    if streams && wire != Wire::Gemini {
        (body["stream"], body["stream_options"]) = (true.into(), json!({ "include_usage": true }));
    }
    post(&wire.path("asked", streams), body)
}

pub(crate) fn ask(wire: Wire, streams: bool) -> http::Request<Body> {
    ask_with(wire, streams, json!({}))
}

pub(crate) async fn buffered(request: http::Request<Body>) -> Request {
    let (parts, body) = request.into_parts();
    Request::read(parts, body, SizeLimits::DEFAULT)
        .await
        .unwrap()
}

pub(crate) fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

pub(crate) fn events(data: impl IntoIterator<Item = Value>) -> Reply {
    Reply::chunks(data.into_iter().map(|data| format!("data: {data}\n\n")))
}

pub(crate) fn whole(status: u16, body: Value) -> Reply {
    Reply::raw(status, "application/json", body.to_string())
}

/// All that a caller can learn from one call.
pub(crate) struct Seen {
    pub(crate) status: u16,
    pub(crate) bytes: Bytes,
    pub(crate) answer: Answer,
    pub(crate) failure: Option<Failure>,
    /// Whether content got past the gate before anything went wrong.
    pub(crate) passed_gate: bool,
    pub(crate) report: Report,
}

impl Seen {
    pub(crate) async fn of(response: http::Response<Body>) -> Self {
        let (parts, mut body) = response.into_parts();
        let (tell, told) = std::sync::mpsc::channel();
        body.on_end(move |end| tell.send(end.answer.cloned().unwrap_or_default()).unwrap());
        let bytes = body.bytes().await.unwrap();
        let report = parts.extensions.get::<Report>().unwrap().clone();
        Self {
            status: parts.status.as_u16(),
            bytes,
            answer: told.try_recv().unwrap(),
            failure: report.failure(),
            passed_gate: parts.extensions.get::<Failure>().is_none(),
            report,
        }
    }

    pub(crate) fn kind(&self) -> Option<Kind> {
        self.failure.as_ref().map(Failure::kind)
    }

    /// A kind, `truncated` or `ok`.
    pub(crate) fn verdict(&self) -> &'static str {
        self.kind().map_or(
            if self.answer.is_truncated() {
                "truncated"
            } else {
                "ok"
            },
            Kind::as_str,
        )
    }
}

pub(crate) async fn see(wire: Wire, streams: bool, reply: Reply) -> Seen {
    Seen::of(send(Mock::new([reply]), ask(wire, streams)).await).await
}

/// The content of an answer, in a form that an assertion can print.
pub(crate) fn parts(answer: &Answer) -> Vec<String> {
    use llm_http::Part;
    let parts = answer
        .choices
        .iter()
        .flat_map(|choice| &choice.parts)
        .map(|part| match part {
            Part::Text(text) => format!("text {text}"),
            Part::Refusal(text) => format!("refusal {text}"),
            Part::Reasoning(text) => format!("reasoning {text}"),
            Part::Signature(it) => {
                format!(
                    "{} {:?} {}",
                    if it.redacted { "redacted" } else { "signed" },
                    it.signer,
                    it.value
                )
            }
            Part::ToolCall(call) => format!("call {} {}", call.name, call.arguments_json()),
            _ => "other".into(),
        });
    parts.collect()
}

pub(crate) async fn failure(reply: Reply) -> Failure {
    see(Wire::OpenAiChat, false, reply).await.failure.unwrap()
}

pub(crate) fn error(status: u16, error: Value) -> Reply {
    whole(status, json!({ "error": error }))
}

pub(crate) fn saying(status: u16, message: &str) -> Reply {
    error(status, json!({ "message": message }))
}

pub(crate) fn read(wire: Wire, body: &Value) -> Answer {
    wire.read(body.to_string().as_bytes()).unwrap()
}

pub(crate) fn chat(message: Value) -> Value {
    json!({ "choices": [{ "message": message, "finish_reason": "stop" }] })
}
