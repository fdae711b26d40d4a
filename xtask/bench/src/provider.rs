//! A provider that costs next to nothing: it drains each request and plays bytes that were made beforehand.

use std::{
    convert::Infallible,
    future::poll_fn,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::Poll,
    time::Duration,
};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderValue, Request, Response, header};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use llm_mock::{Mock, Reply};
use llm_stack::{Body, Finish, Part, Wire};
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::{Result, policy::WIRES};

/// The tokens in a streamed answer.
pub(crate) const TOKENS: usize = 200;
/// Every answer holds this.
pub(crate) const WORD: &str = "refund";

/// The calls that came over HTTP.
static CALLS: AtomicU64 = AtomicU64::new(0);
/// The events that were sent at a pace, counting only as many of each answer as it has tokens.
static PACED_EVENTS: AtomicU64 = AtomicU64::new(0);

/// How an answer is sent. It is the first segment of the path, so that no request has to be parsed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    Whole,
    /// Events as fast as they can be written.
    Burst,
    /// An event every 2 ms, so that each arrives alone.
    Paced,
    /// A few events, and then silence.
    Held,
}

impl Pace {
    pub(crate) fn name(self) -> &'static str {
        ["whole", "burst", "paced", "held"][self as usize]
    }

    /// What a request says to get this pace's kind of answer.
    pub(crate) fn members(self) -> &'static str {
        if self == Self::Whole {
            ""
        } else {
            r#","stream":true"#
        }
    }

    fn of(path: &str) -> Self {
        let all = [Self::Whole, Self::Burst, Self::Paced, Self::Held];
        all.into_iter()
            .find(|pace| path[1..].starts_with(pace.name()))
            .unwrap_or(Self::Whole)
    }
}

struct Script {
    whole: &'static [u8],
    events: &'static [&'static [u8]],
}

/// What is played on each of [`WIRES`].
static SCRIPTS: OnceLock<Vec<Script>> = OnceLock::new();

/// Writes the answers, which must be done before the first call.
pub(crate) async fn prepare() -> Result<()> {
    let mut scripts = vec![openai()];
    for wire in &WIRES[1..] {
        let events = written(*wire, TOKENS, true).await?;
        scripts.push(script(
            written(*wire, 50, false).await?.concat(),
            events.into_iter(),
        ));
    }
    SCRIPTS.get_or_init(|| scripts);
    Ok(())
}

/// The chunks in which `llm-mock` sends an answer of so many tokens.
async fn written(wire: Wire, tokens: usize, streams: bool) -> Result<Vec<String>> {
    let parts = pieces(tokens).into_iter().map(Part::Text);
    let reply = if streams {
        Reply::parts(parts, Finish::Stop)
    } else {
        Reply::parts([Part::Text(pieces(tokens).concat())], Finish::Stop)
    };
    let request = llm_mock::post(
        &wire.path("model", streams),
        json!({ "model": "model", "stream": streams }),
    );
    let mut body = Mock::new([reply]).oneshot(request).await?.into_body();
    let mut chunks = Vec::new();
    while let Some(frame) = body.frame().await {
        chunks.push(String::from_utf8(
            frame?.into_data().unwrap_or_default().into(),
        )?);
    }
    Ok(chunks)
}

/// Is pending once, as any real call is, so that timers are really set.
pub(crate) async fn wait_once() {
    let mut waited = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut waited, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

pub(crate) async fn answer<B: http_body::Body + Unpin>(
    request: Request<B>,
) -> Result<Response<Body>, Infallible> {
    let (parts, mut body) = request.into_parts();
    while body.frame().await.is_some_and(|frame| frame.is_ok()) {}
    wait_once().await;
    let pace = Pace::of(parts.uri.path());
    let wire = WIRES
        .iter()
        .position(|wire| Some(*wire) == Wire::of(&parts))
        .unwrap_or(0);
    let Script { whole, events } = SCRIPTS.get().expect("the answers have been prepared")[wire];
    let (content_type, body) = match pace {
        Pace::Whole => (
            "application/json",
            Body::new(Full::new(Bytes::from_static(whole))),
        ),
        _ => ("text/event-stream", play(events, pace)),
    };
    let mut response = Response::new(body);
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    Ok(response)
}

fn play(events: &'static [&'static [u8]], pace: Pace) -> Body {
    Body::new(StreamBody::new(stream::iter(0..events.len()).then(
        move |at| async move {
            match pace {
                Pace::Paced => {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                    PACED_EVENTS.fetch_add((at < TOKENS).into(), Relaxed);
                }
                Pace::Held if at == 20 => std::future::pending().await,
                _ => wait_once().await,
            }
            Ok::<_, Infallible>(Frame::data(Bytes::from_static(events[at])))
        },
    )))
}

/// How many paced answers have been sent, counting parts of one.
pub(crate) fn paced_answers() -> f64 {
    PACED_EVENTS.load(Relaxed) as f64 / TOKENS as f64
}

pub(crate) fn count_call() {
    CALLS.fetch_add(1, Relaxed);
}

pub(crate) fn calls() -> u64 {
    CALLS.load(Relaxed)
}

/// The answer's text in `tokens` pieces. It is JSON, so that it can be held to a schema.
fn pieces(tokens: usize) -> Vec<String> {
    let words = [
        WORD, "is", "on", "its", "way", "and", "should", "arrive", "within", "three", "days",
    ];
    let words = words
        .iter()
        .cycle()
        .take(tokens - 2)
        .map(|word| format!(" {word}"));
    [r#"{"label":"billing","reply":""#.into()]
        .into_iter()
        .chain(words)
        .chain([r#""}"#.into()])
        .collect()
}

fn script(whole: String, events: impl Iterator<Item = String>) -> Script {
    let events: Vec<_> = events.map(|event| event.leak().as_bytes()).collect();
    Script {
        whole: whole.leak().as_bytes(),
        events: events.leak(),
    }
}

fn openai() -> Script {
    let envelope = |object: &str, rest: &str| {
        format!(
            r#"{{"id":"chatcmpl-B9MBs8CjcvOU2jLn4n570S5qMJKcT","object":"{object}","created":1741569952,"model":"gpt-4o-mini-2024-07-18","service_tier":"default","system_fingerprint":"fp_06737a9306",{rest}}}"#
        )
    };
    let usage = r#""usage":{"prompt_tokens":250,"completion_tokens":50,"total_tokens":300,"prompt_tokens_details":{"cached_tokens":0,"audio_tokens":0},"completion_tokens_details":{"reasoning_tokens":0,"audio_tokens":0}}"#;
    let choice = |name: &str, said: Value, finish: &str| {
        format!(
            r#""choices":[{{"index":0,"{name}":{said},"logprobs":null,"finish_reason":{finish}}}]"#
        )
    };
    let message = json!({ "role": "assistant", "content": pieces(50).concat(), "refusal": null, "annotations": [] });
    let whole = envelope(
        "chat.completion",
        &format!("{},{usage}", choice("message", message, r#""stop""#)),
    );
    let chunks = [choice(
        "delta",
        json!({ "role": "assistant", "content": "" }),
        "null",
    )]
    .into_iter()
    .chain(
        pieces(TOKENS)
            .into_iter()
            .map(|text| choice("delta", json!({ "content": text }), "null")),
    )
    .chain([
        choice("delta", json!({}), r#""stop""#),
        format!(r#""choices":[],{usage}"#),
    ]);
    let data = chunks
        .map(|rest| envelope("chat.completion.chunk", &rest))
        .chain(["[DONE]".into()]);
    script(whole, data.map(|data| format!("data: {data}\n\n")))
}
