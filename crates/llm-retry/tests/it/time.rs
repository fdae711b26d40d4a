use std::time::Duration;

use llm_mock::{Mock, Reply, ask, chat, chat_stream};
use llm_retry::{Deadline, DeadlineLayer, Kind, RetryLayer, TimeoutLayer};
use tower::{Layer, ServiceExt};

use crate::{gaps, secs};

#[tokio::test(start_paused = true)]
async fn the_deadline_stops_the_call_and_keeps_the_trail() {
    let provider = Mock::new([Reply::status(500), Reply::hang()]);
    let service = DeadlineLayer::new(secs(8)).layer(RetryLayer::new().layer(provider.clone()));
    let seen = ask(&service, chat("Hi")).await;
    assert_eq!(
        (seen.status, seen.elapsed, provider.in_flight()),
        (504, secs(8), 0)
    );
    assert_eq!(
        seen.header("x-llm-trail"),
        "backend=server_error, backend=timeout"
    );
    assert_eq!(seen.header("x-should-retry"), "");
}

#[tokio::test(start_paused = true)]
async fn a_caller_can_shorten_the_deadline_but_not_extend_it() {
    let provider = Mock::new([Reply::hang()]);
    let service = DeadlineLayer::new(secs(8)).layer(provider.clone());
    let huge = u64::MAX.to_string();
    for (millis, status, elapsed) in [
        ("2000", 504, 2),
        (&huge, 504, 8),
        ("0", 504, 0),
        ("soon", 400, 0),
    ] {
        let mut request = chat("Hi");
        request
            .headers_mut()
            .insert("x-llm-deadline-ms", millis.parse().unwrap());
        let seen = ask(&service, request).await;
        assert_eq!((seen.status, seen.elapsed), (status, secs(elapsed)));
    }
    assert_eq!(provider.calls(), 2);
    assert!(
        !provider.requests()[0]
            .headers()
            .contains_key("x-llm-deadline-ms")
    );

    let mut request = chat("Hi");
    request.extensions_mut().insert(Deadline::after(secs(3)));
    assert_eq!(ask(&service, request).await.elapsed, secs(3));
}

#[tokio::test(start_paused = true)]
async fn the_deadline_ends_at_a_streams_first_content() {
    let provider = Mock::new([Reply::text("a b c").every(secs(5))]);
    let seen = ask(
        &DeadlineLayer::new(secs(2)).layer(provider),
        chat_stream("Hi"),
    )
    .await;
    assert_eq!(seen.outcome(), Ok("a b c"));
}

#[tokio::test(start_paused = true)]
async fn attempt_timeouts_grow_with_each_retry() {
    let provider = Mock::new([Reply::hang()]);
    let timeout = TimeoutLayer::new().attempt(secs(1)).growth(2.0);
    let seen = ask(
        &RetryLayer::new()
            .base(Duration::ZERO)
            .layer(timeout.layer(provider.clone())),
        chat("Hi"),
    )
    .await;
    assert_eq!(
        (gaps(&provider), seen.elapsed),
        (vec![secs(1), secs(2)], secs(7))
    );
    assert_eq!(
        seen.header("x-llm-trail"),
        "backend=timeout, backend=timeout, backend=timeout"
    );
}

#[tokio::test(start_paused = true)]
async fn first_content_is_the_limit_for_streams_alone() {
    let service = TimeoutLayer::new().attempt(secs(9)).first_content(secs(2));
    let service = service.layer(Mock::new([Reply::text("a b").stall_after(0)]));
    assert_eq!(ask(&service, chat_stream("Hi")).await.elapsed, secs(2));
    assert_eq!(ask(&service, chat("Hi")).await.elapsed, secs(9));
}

#[tokio::test(start_paused = true)]
async fn pings_do_not_keep_a_stalled_stream_alive() {
    let content = "data: {\"choices\":[{\"delta\":{\"content\":\"Hel\"}}]}\n\n";
    let pings = std::iter::repeat_n(": ping\n\ndata: {\"choices\":[]}\n\n", 100);
    let provider = Mock::new([Reply::chunks([content].into_iter().chain(pings)).every(secs(2))]);
    let seen = ask(
        &TimeoutLayer::new().idle(secs(5)).layer(provider.clone()),
        chat_stream("Hi"),
    )
    .await;
    assert_eq!(
        (seen.outcome(), seen.elapsed, provider.in_flight()),
        (Err(Kind::Timeout), secs(5), 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_is_not_a_stalled_provider() {
    let service = TimeoutLayer::new()
        .idle(secs(5))
        .layer(Mock::new([Reply::text("a b c").every(secs(4))]));
    let mut body = service
        .oneshot(chat_stream("Hi"))
        .await
        .unwrap()
        .into_body();
    let mut text = String::new();
    while let Some(more) = body.next_text().await {
        text += &more.unwrap();
        tokio::time::sleep(secs(60)).await;
    }
    assert_eq!(text, "a b c");
}
