use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use llm_core::{Ending, Kind, SizeLimits};
use llm_http::{Body, Route, Wire};
use llm_mock::{Mock, Reply, post};
use serde_json::json;

use crate::rig::{Seen, TALKING_WIRES, ask, ask_with, buffered, send};

fn watch(body: &mut Body) -> mpsc::Receiver<&'static str> {
    let (tell, told) = mpsc::channel();
    body.on_end(move |end| {
        let word = match end.ending {
            Ending::Completed => "completed",
            Ending::Failed(failure) => failure.kind().as_str(),
            Ending::Dropped => "dropped",
        };
        tell.send(word).unwrap();
    });
    told
}

#[tokio::test(start_paused = true)]
async fn a_hook_fires_exactly_once_wherever_the_reader_leaves() {
    let paced = || Reply::text("a b c").every(std::time::Duration::from_secs(1));
    for wire in TALKING_WIRES {
        for (reply, ending) in [
            (paced(), "completed"),
            (paced().cut_after(3), "interrupted"),
            (paced().end_after(3), "interrupted"),
        ] {
            for frames in 0..7 {
                let mock = Mock::new([reply.clone()]);
                let mut body = send(mock.clone(), ask(wire, true)).await.into_body();
                let told = watch(&mut body);
                for _ in 0..frames {
                    body.frame().await;
                }
                drop(body);
                let told: Vec<_> = told.try_iter().collect();
                assert!(
                    told == [ending] || (told == ["dropped"] && frames < 5),
                    "{wire:?} {frames} {told:?}"
                );
                assert!(frames > 2 || (told == ["dropped"] && mock.in_flight() == 0));
            }
        }
    }
}

#[tokio::test]
async fn hooks_run_before_the_last_event_is_passed_on() {
    for (wire, last) in [
        (Wire::OpenAiChat, "[DONE]"),
        (Wire::AnthropicMessages, "message_stop"),
    ] {
        let mut body = send(Mock::new([Reply::text("a b")]), ask(wire, true))
            .await
            .into_body();
        let told = watch(&mut body);
        while !crate::rig::text(body.frame().await.unwrap().unwrap().data_ref().unwrap())
            .contains(last)
        {}
        assert_eq!(told.try_recv(), Ok("completed"));
    }
}

#[tokio::test]
async fn an_endless_reply_stops_at_the_cap() {
    const CAP: usize = 64 << 10;
    let token = "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n";
    let blank = token.replace("\"a\"", "\" \"");
    let cases = [
        ("text/event-stream", token),
        ("text/event-stream", &blank),
        ("text/event-stream", "data: aaaa"),
        ("text/event-stream", ": ping\n\n"),
        ("application/json", "aaaaaaaa"),
    ];
    for (content_type, piece) in cases {
        let (sent, piece) = (Arc::new(AtomicUsize::new(0)), Bytes::from(piece.repeat(16)));
        let (counter, size) = (sent.clone(), piece.len());
        let endless = tower::service_fn(move |_| {
            let counter = counter.clone();
            let pieces = stream::repeat(piece.clone()).take(CAP).map(move |piece| {
                counter.fetch_add(piece.len(), Relaxed);
                Ok::<_, Infallible>(Frame::data(piece))
            });
            std::future::ready(
                http::Response::builder()
                    .header("content-type", content_type)
                    .body(StreamBody::new(pieces)),
            )
        });
        let mut request = ask(Wire::OpenAiChat, true);
        request.extensions_mut().insert(SizeLimits {
            answer_bytes: CAP,
            ..SizeLimits::DEFAULT
        });
        assert_eq!(
            Seen::of(send(endless, request).await).await.kind(),
            Some(Kind::InvalidOutput)
        );
        assert!(sent.load(Relaxed) <= CAP + size);
    }
}

#[tokio::test]
async fn a_request_past_the_cap_is_refused_unsent() {
    let (mock, mut request) = (Mock::new([]), post("/v1/messages", vec![b' '; 100]));
    request.extensions_mut().insert(SizeLimits {
        request_bytes: 99,
        ..SizeLimits::DEFAULT
    });
    assert_eq!(
        (
            send(mock.clone(), request).await.status().as_u16(),
            mock.calls()
        ),
        (413, 0)
    );
}

#[tokio::test]
async fn debug_output_holds_no_prompt_answer_or_key() {
    let asked = || {
        let format =
            json!({ "type": "json_schema", "json_schema": { "schema": { "title": "secret" } } });
        let mut request = ask_with(
            Wire::OpenAiChat,
            true,
            json!({ "messages": [{ "content": "secret" }], "response_format": format }),
        );
        request
            .headers_mut()
            .insert("authorization", "secret".parse().unwrap());
        *request.uri_mut() = "/v1/chat/completions?key=secret".parse().unwrap();
        request
    };
    let request = buffered(asked()).await;
    let route = Route::openai("m")
        .api_key("secret")
        .header("x", "secret")
        .base_url("https://a.test/?key=secret");
    let mut shown = format!(
        "{request:?} {:?} {:?} {route:?}",
        request.json(),
        request.shape()
    );
    for reply in [
        Reply::text("secret secret").cut_after(1),
        Reply::tool_call("secret", "secret"),
    ] {
        let response = send(Mock::new([reply]), asked()).await;
        shown += &format!("{response:?}");
        let seen = Seen::of(response).await;
        shown += &format!(
            "{:?} {:?} {:?} {}",
            seen.answer,
            seen.report,
            seen.report.attempts(),
            seen.failure.unwrap()
        );
    }
    assert!(!shown.contains("secret"), "{shown}");
}
