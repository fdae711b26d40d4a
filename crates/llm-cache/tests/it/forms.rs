//! One answer, whole and streamed.

use super::*;

async fn raw(service: &impl HttpService, request: Request) -> String {
    String::from_utf8(
        send(service, request)
            .await
            .into_body()
            .bytes()
            .await
            .unwrap()
            .into(),
    )
    .unwrap()
}

fn with_usage(prompt: &str) -> Request {
    chat_with(
        prompt,
        json!({ "stream": true, "stream_options": { "include_usage": true } }),
    )
}

#[tokio::test]
async fn a_hit_in_the_same_form_has_the_same_bytes() {
    for request in [chat, chat_stream, with_usage] {
        let provider = Mock::new([Reply::text("One two three")]);
        let service = cache().layer(provider.clone());
        assert_eq!(
            raw(&service, request("Hi")).await,
            raw(&service, request("Hi")).await
        );
        assert_eq!(provider.calls(), 1);
    }
}

#[tokio::test]
async fn a_whole_answer_serves_streams_with_usage_only_on_request() {
    let provider = counting(secs(0));
    let service = cache().layer(provider.clone());
    send(&service, chat("Hi")).await;
    for _ in 0..2 {
        assert_eq!(
            send(&service, chat_stream("Hi")).await.headers()["content-type"],
            "text/event-stream"
        );
        let (without, with) = (
            raw(&service, chat_stream("Hi")).await,
            raw(&service, with_usage("Hi")).await,
        );
        assert!(
            without.ends_with("data: [DONE]\n\n") && !without.contains("prompt_tokens"),
            "{without}"
        );
        assert!(with.contains("\"prompt_tokens\":12"), "{with}");
    }
    assert_eq!(provider.calls(), 1);
}

#[tokio::test]
async fn a_stream_serves_a_whole_request_only_if_it_told_its_usage() {
    let service = cache().layer(counting(secs(0)));
    assert_eq!(ask(&service, chat_stream("Hi")).await, "1 (primary)");
    assert_eq!(ask(&service, with_usage("Hi")).await, "2 (primary)");
    assert_eq!(ask(&service, chat("Hi")).await, "2 (cache)");
    assert!(
        raw(&service, chat("Hi"))
            .await
            .contains("\"prompt_tokens\":12")
    );
    assert_eq!(ask(&service, chat_stream("Hi")).await, "2 (cache)");
}

#[tokio::test(start_paused = true)]
async fn an_answer_with_more_than_text_is_kept_in_each_form() {
    let provider = Mock::from_fn(|request| {
        let (member, logprobs) = (
            if request.streams() {
                "delta"
            } else {
                "message"
            },
            json!({ "content": [{}] }),
        );
        let choice =
            json!({ member: { "content": member }, "logprobs": logprobs, "finish_reason": "stop" });
        let body =
            json!({ "choices": [choice], "usage": { "prompt_tokens": 1, "completion_tokens": 1 } });
        match request.streams() {
            true => Reply::chunks([format!("data: {body}\n\ndata: [DONE]\n\n")]),
            false => Reply::raw(200, "application/json", body.to_string()),
        }
    });
    let service = cache().layer(provider);
    for served in ["primary", "cache"] {
        assert_eq!(
            ask(&service, chat("Hi")).await,
            format!("message ({served})")
        );
        assert_eq!(
            ask(&service, chat_stream("Hi")).await,
            format!("delta ({served})")
        );
    }
}

#[tokio::test]
async fn embeddings_are_kept() {
    let vectors = r#"{"object":"list","data":[{"object":"embedding","index":0,"embedding":[0.5]}],"model":"m"}"#;
    let provider = Mock::new([Reply::raw(200, "application/json", vectors)]);
    let service = cache().layer(provider.clone());
    for _ in 0..2 {
        let request = llm_mock::post("/v1/embeddings", json!({ "model": "m", "input": "Hi" }));
        assert_eq!(raw(&service, request).await, vectors);
    }
    assert_eq!(provider.calls(), 1);
}
