use std::time::Duration;

use llm_core::{Context, Position};
use llm_http::Body;
use llm_mock::{Mock, Reply, ask, chat, chat_stream, post};
use llm_retry::{DeadlineLayer, Failure, Growth, Jitter, Kind, RetryLayer};
use tower::{Layer, ServiceExt};

use crate::{gaps, secs};

/// A request as a chain hands it to a route with others behind it.
fn ahead() -> http::Request<Body> {
    let (mut request, mut cx) = (chat("Hi"), Context::default());
    cx.enter("a/model".into(), Position::Ahead);
    request.extensions_mut().insert(cx);
    request
}

#[tokio::test(start_paused = true)]
async fn only_failures_that_may_pass_are_retried() {
    use Kind::*;
    let retried = [Overloaded, ServerError, Timeout, RateLimited].map(|kind| (kind, 3));
    let left = [
        QuotaExhausted,
        ModelUnavailable,
        ContextTooLong,
        Auth,
        InvalidRequest,
    ]
    .map(|kind| (kind, 1));
    for (kind, calls) in retried.into_iter().chain(left) {
        let provider = Mock::new([Reply::error(kind)]);
        let seen = ask(&RetryLayer::new().layer(provider.clone()), chat("Hi")).await;
        assert_eq!((seen.outcome(), provider.calls()), (Err(kind), calls));
        let futile = if kind == QuotaExhausted { "false" } else { "" };
        assert_eq!(seen.header("x-should-retry"), futile);
    }
}

#[tokio::test(start_paused = true)]
async fn the_providers_word_overrides_the_status() {
    for (status, word, calls) in [(500, "false", 1), (400, "true", 3)] {
        let provider = Mock::new([Reply::status(status).header("x-should-retry", word)]);
        let seen = ask(&RetryLayer::new().layer(provider.clone()), chat("Hi")).await;
        assert_eq!(
            (provider.calls(), seen.header("x-should-retry")),
            (calls, word)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn delays_grow_as_chosen_up_to_the_cap() {
    let cases = [
        (Growth::Exponential, [1, 2, 4, 5]),
        (Growth::Linear, [1, 2, 3, 4]),
        (Growth::Fixed, [1; 4]),
    ];
    for (growth, expected) in cases {
        let provider = Mock::new([Reply::status(503)]);
        let retry = RetryLayer::new()
            .max_retries(4)
            .base(secs(1))
            .max_delay(secs(5))
            .jitter(Jitter::None);
        ask(&retry.growth(growth).layer(provider.clone()), chat("Hi")).await;
        assert_eq!(gaps(&provider), expected.map(secs));
    }
}

#[tokio::test(start_paused = true)]
async fn jitter_covers_its_range_and_no_more() {
    fastrand::seed(1);
    for (jitter, least) in [
        (Jitter::Full, 0.0),
        (Jitter::Equal, 0.5),
        (Jitter::Slight, 0.75),
    ] {
        let provider = Mock::new([Reply::status(503)]);
        let retry = RetryLayer::new()
            .max_retries(200)
            .base(secs(1))
            .growth(Growth::Fixed)
            .jitter(jitter);
        ask(&retry.layer(provider.clone()), chat("Hi")).await;
        let gaps = gaps(&provider);
        let (min, max) = (
            gaps.iter().min().unwrap().as_secs_f64(),
            gaps.iter().max().unwrap().as_secs_f64(),
        );
        assert!(
            (least..least + 0.05).contains(&min) && (0.95..=1.001).contains(&max),
            "{jitter:?}: {min} {max}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_stated_wait_is_sat_out_only_on_the_last_route() {
    let script = |wait| Mock::new([Reply::rate_limited(secs(wait)), Reply::text("A")]);
    let last = ask(&RetryLayer::new().layer(script(50)), chat("Hi")).await;
    assert_eq!((last.outcome(), last.elapsed), (Ok("A"), secs(50)));

    let too_long = ask(&RetryLayer::new().layer(script(61)), chat("Hi")).await;
    assert_eq!(
        (
            too_long.status,
            too_long.header("retry-after"),
            too_long.elapsed
        ),
        (429, "61", secs(0))
    );

    assert_eq!(
        ask(&RetryLayer::new().layer(script(8)), ahead())
            .await
            .elapsed,
        secs(8)
    );
    assert_eq!(
        ask(&RetryLayer::new().layer(script(9)), ahead())
            .await
            .outcome(),
        Err(Kind::RateLimited)
    );
}

#[tokio::test(start_paused = true)]
async fn no_wait_outlasts_the_deadline() {
    let service = |provider| {
        DeadlineLayer::new(secs(5)).layer(RetryLayer::batch().base(secs(30)).layer(provider))
    };
    let stated = ask(
        &service(Mock::new([Reply::rate_limited(secs(6))])),
        chat("Hi"),
    )
    .await;
    assert_eq!(
        (stated.outcome(), stated.elapsed),
        (Err(Kind::RateLimited), secs(0))
    );

    let backoff = ask(
        &service(Mock::new([Reply::status(503), Reply::text("A")])),
        chat("Hi"),
    )
    .await;
    assert_eq!(backoff.outcome(), Ok("A"));
}

#[tokio::test(start_paused = true)]
async fn the_budget_binds_only_where_another_route_remains() {
    for (request, expected) in [
        (ahead as fn() -> _, 1290..=1305),
        (|| chat("Hi"), 3000..=3000),
    ] {
        let provider = Mock::new([Reply::status(503)]);
        let service = RetryLayer::new()
            .base(Duration::ZERO)
            .layer(provider.clone());
        for _ in 0..1000 {
            ask(&service, request()).await;
        }
        assert!(
            expected.contains(&provider.calls()),
            "{} calls",
            provider.calls()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_retried_before_its_content_and_never_after() {
    let provider = Mock::new([
        Reply::text("a b").cut_after(0),
        Reply::text("c d").cut_after(1),
        Reply::text("e"),
    ]);
    let seen = ask(
        &RetryLayer::new().layer(provider.clone()),
        chat_stream("Hi"),
    )
    .await;
    let failure = seen.text.unwrap_err();
    assert_eq!(
        (failure.kind(), failure.partial_text(), provider.calls()),
        (Kind::Interrupted, Some("c "), 2)
    );
    assert_eq!(
        seen.report.unwrap().trail(),
        "backend=interrupted, backend=interrupted"
    );
}

#[tokio::test(start_paused = true)]
async fn the_inner_error_comes_back_with_its_own_type() {
    let provider = Mock::new([Reply::disconnect()]);
    let error = RetryLayer::new()
        .layer(provider.clone())
        .oneshot(chat("Hi"))
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), provider.calls()),
        (std::io::ErrorKind::ConnectionReset, 3)
    );
}

#[tokio::test(start_paused = true)]
async fn an_unknown_path_is_retried_by_status_but_an_upload_is_not() {
    let provider = Mock::new([Reply::status(503), Reply::status(204)]);
    let service = RetryLayer::new().layer(provider.clone());
    assert_eq!(
        ask(&service, post("http://provider.test/v1/moderations", "{}"))
            .await
            .status,
        204
    );

    provider.play([Reply::status(503), Reply::status(204)]);
    let upload = http::Request::post("http://provider.test/v1/files")
        .header("content-type", "multipart/form-data; boundary=x");
    let seen = ask(&service, upload.body("--x".into()).unwrap()).await;
    assert_eq!(
        (seen.status, seen.header("x-should-retry"), provider.calls()),
        (503, "", 3)
    );
    assert_eq!(
        provider.requests()[2]
            .to_http()
            .into_body()
            .bytes()
            .await
            .unwrap(),
        "--x"
    );
}

#[tokio::test(start_paused = true)]
async fn an_sdks_own_retry_gets_one_attempt() {
    for (count, calls) in [(0, 3), (1, 1)] {
        let provider = Mock::new([Reply::status(503)]);
        let mut request = chat("Hi");
        let headers = request.headers_mut();
        headers.insert("x-stainless-retry-count", count.into());
        ask(&RetryLayer::new().layer(provider.clone()), request).await;
        assert_eq!(provider.calls(), calls);
    }
}

#[tokio::test(start_paused = true)]
async fn a_setting_stops_the_callers_retries() {
    let layer = RetryLayer::new().stop_caller_retries(true);
    let seen = ask(&layer.layer(Mock::new([Reply::status(503)])), chat("Hi")).await;
    assert_eq!(seen.header("x-should-retry"), "false");
}

#[tokio::test(start_paused = true)]
async fn every_service_of_a_layer_draws_on_one_budget() {
    let provider = Mock::new([Reply::status(503)]);
    let layer = RetryLayer::new().base(Duration::ZERO).budget(0.0);
    for _ in 0..200 {
        ask(&layer.clone().layer(provider.clone()), ahead()).await;
    }
    // The 100 that were saved up, and the one a second that is always allowed.
    assert_eq!(provider.calls(), 200 + 101);
}

#[tokio::test(start_paused = true)]
async fn a_hook_hears_of_each_retry() {
    let (sender, events) = std::sync::mpsc::channel();
    let layer = RetryLayer::new().jitter(Jitter::None).base(secs(1));
    let layer = layer.on_retry(move |event| {
        let heard = (event.retry, event.failure.kind(), event.delay);
        sender.send(heard).unwrap();
    });
    ask(&layer.layer(Mock::new([Reply::status(503)])), chat("Hi")).await;
    let events: Vec<_> = events.try_iter().collect();
    let kind = Kind::Overloaded;
    assert_eq!(events, [(1, kind, secs(1)), (2, kind, secs(2))]);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_not_clone_is_retried_through_a_closure() {
    struct Upload(Option<u8>);
    for (upload, expected) in [(Upload(Some(7)), 3), (Upload(None), 1)] {
        let (sender, calls) = std::sync::mpsc::channel();
        let backend = tower::service_fn(move |upload: Upload| {
            sender.send(upload.0).unwrap();
            async { Err::<(), Failure>(Kind::Network.into()) }
        });
        let service = RetryLayer::new()
            .clone_with(|upload: &Upload| Some(Upload(Some(upload.0?))))
            .classify(|result| result.clone().err())
            .layer(backend);
        service.oneshot(upload).await.unwrap_err();
        assert_eq!(calls.try_iter().count(), expected);
    }
}
