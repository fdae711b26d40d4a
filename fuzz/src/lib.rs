//! What the targets share. An input is two bytes that choose a setting, then the text to parse.

mod mutate;

use std::{convert::Infallible, sync::LazyLock};

use bytes::Bytes;
use http::Response;
use http_body::Frame;
use http_body_util::StreamBody;
use llm_core::{Call, Next, Outcome, Position, Protocol, SizeLimits, Step};
use llm_http::{Body, Http, Layered, Request, Route, Wire};
use tokio::runtime::{Builder, Runtime};
use tower::{ServiceExt, service_fn};

pub use crate::mutate::mutate;

/// The four that hold a conversation come first. `seed.py` has them in the same order.
pub const WIRES: [Wire; 9] = [
    Wire::OpenAiChat,
    Wire::AnthropicMessages,
    Wire::OpenAiResponses,
    Wire::Gemini,
    Wire::OpenAiEmbeddings,
    Wire::OpenAiCompaction,
    Wire::OpenAiTokenCount,
    Wire::AnthropicTokenCount,
    Wire::GeminiTokenCount,
];

/// Makes a target of an `async fn(u8, u8, Bytes)`.
#[macro_export]
macro_rules! target {
    ($check:ident) => {
        libfuzzer_sys::fuzz_target!(|input: &[u8]| {
            if let [first, second, text @ ..] = input {
                $crate::block_on($check(*first, *second, text.to_vec().into()));
            }
        });
        libfuzzer_sys::fuzz_mutator!(|input: &mut [u8], size: usize, most: usize, seed: u32| {
            $crate::mutate(input, size, most, seed)
        });
    };
}

pub fn block_on(check: impl Future<Output = ()>) {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
    RUNTIME.block_on(check);
}

pub fn pick<T: Clone>(choices: &[T], byte: u8) -> T {
    choices[usize::from(byte) % choices.len()].clone()
}

pub async fn request(wire: Wire, streams: bool, body: impl Into<Body>) -> Request {
    // Without the extension, layers would leave alone a body that names no model and has no prompt.
    let (parts, ()) = http::Request::post(wire.path("m", streams))
        .extension(wire)
        .body(())
        .unwrap()
        .into_parts();
    Request::read(parts, body.into(), SizeLimits::DEFAULT)
        .await
        .unwrap()
}

pub async fn plain_request(wire: Wire, streams: bool) -> Request {
    request(
        wire,
        streams,
        format!(r#"{{"model":"m","stream":{streams}}}"#),
    )
    .await
}

/// A step that only names the route, if there is one.
#[derive(Clone)]
pub struct Via(pub Option<Route>);

impl Step<Http> for Via {
    async fn run(&self, mut call: Call<Http>, next: &impl Next<Http>) -> Outcome<Http> {
        if let Some(route) = &self.0 {
            call.cx.enter(route.clone().into(), Position::Only);
            Http::set_route(&mut call.request, route);
        }
        next.run(call).await
    }
}

/// What a layer makes of a provider that sends `reply`, in pieces of `piece_bytes`.
pub async fn receive(
    request: Request,
    reply: Response<Bytes>,
    piece_bytes: usize,
) -> Response<Body> {
    let provider = service_fn(move |_: http::Request<Body>| {
        let reply = reply.clone().map(|bytes| {
            let frame = |piece| Ok::<_, Infallible>(Frame::data(bytes.slice_ref(piece)));
            let frames: Vec<_> = bytes.chunks(piece_bytes).map(frame).collect();
            Body::new(StreamBody::new(futures_util::stream::iter(frames)))
        });
        std::future::ready(Ok::<_, Infallible>(reply))
    });
    Layered::new(provider, Via(None))
        .oneshot(request.into_http())
        .await
        .unwrap()
}

/// Checks the syntax alone, since a number or an escape that `Value` refuses may pass through us untouched.
pub fn assert_json(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let parsed =
        serde_json::from_str::<&serde_json::value::RawValue>(text.trim_start_matches('\u{feff}'));
    assert!(parsed.is_ok(), "not JSON: {text}");
}
