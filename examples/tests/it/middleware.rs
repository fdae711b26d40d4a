//! Ordinary tower middleware outside, between and inside the layers, on HTTP.

use std::{error::Error, time::Duration};

use http::{Request, Response};
use llm_mock::{Mock, Reply, chat, chat_stream, post};
use llm_stack::*;
use tokio::time::Instant;
use tower::{
    BoxError, ServiceBuilder, ServiceExt,
    buffer::BufferLayer,
    layer::util::Identity,
    limit::ConcurrencyLimitLayer,
    load_shed::LoadShedLayer,
    service_fn,
    util::{BoxCloneSyncService, MapErr, MapResponse},
};
use tower_http::{decompression::DecompressionLayer, trace::TraceLayer};

type Service = BoxCloneSyncService<Request<Body>, Response<Body>, BoxError>;
type Wrap = (&'static str, fn(Service) -> Service);

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

macro_rules! wraps {
    ($($name:ident: $layer:expr,)*) => {
        [$((stringify!($name), |inner: Service| {
            let unwrap = |response: Response<_>| response.map(Body::new);
            Service::new(MapResponse::new($layer.layer(inner), unwrap))
        }),)*]
    };
}

const MIDDLEWARE: [Wrap; 6] = wraps! {
    timeout: tower::timeout::TimeoutLayer::new(MINUTE),
    buffer: BufferLayer::new(4),
    load_shed: LoadShedLayer::new(),
    concurrency_limit: ConcurrencyLimitLayer::new(4),
    trace: TraceLayer::new_for_http(),
    decompression: DecompressionLayer::new(),
};

const LAYERS: [Wrap; 15] = wraps! {
    observe: ObserveLayer::new("test"),
    degrade: DegradeLayer::new(async |_, _| None),
    cache: CacheLayer::new(MINUTE),
    deadline: DeadlineLayer::new(MINUTE),
    quota: QuotaLayer::new().budget(Budget::tokens(1 << 40, Per::Day)).unwrap(),
    fallback: FallbackLayer::new(["a/m", "b/m"]).unwrap(),
    validate: ValidateLayer::new().min_chars(2),
    shrink: ShrinkLayer::drop_oldest_turns(),
    retry: RetryLayer::new(),
    breaker: BreakerLayer::new(),
    limit: LimitLayer::new().limit(Limit::new().tpm(1 << 30)).unwrap(),
    timeout: TimeoutLayer::new().attempt(MINUTE),
    translate: TranslateLayer::new(),
    prompt_cache: PromptCacheLayer::new(),
    stack: Stack::builder().route("a/m").route("b/m").build().unwrap(),
};

/// Each layer with each middleware: outside it, inside it, and between it and another layer, either way round.
fn arrangements() -> impl Iterator<Item = Vec<Wrap>> {
    let [observe, _, _, _, _, _, _, _, retry, ..] = LAYERS;
    LAYERS.into_iter().flat_map(move |layer| {
        MIDDLEWARE.into_iter().flat_map(move |middleware| {
            [
                vec![middleware, layer],
                vec![layer, middleware],
                vec![layer, middleware, retry],
                vec![observe, middleware, layer],
            ]
        })
    })
}

fn build(arrangement: &[Wrap], backend: Service) -> (String, Service) {
    let names: Vec<_> = arrangement.iter().map(|(name, _)| *name).collect();
    let service = arrangement
        .iter()
        .rfold(backend, |inner, (_, wrap)| wrap(inner));
    (names.join(" > "), service)
}

fn backend(provider: &Mock) -> Service {
    Service::new(MapErr::new(provider.clone(), BoxError::from))
}

fn long_answer() -> Reply {
    let usage = Usage {
        input: 12,
        output: 10_000,
        ..Usage::default()
    };
    Reply::text("one two three").every(SECOND).usage(usage)
}

#[tokio::test(start_paused = true)]
async fn text_and_usage_come_through() {
    for arrangement in arrangements() {
        let (name, service) = build(&arrangement, backend(&Mock::new([long_answer()])));
        let client = Client::with_backend(Identity::new(), service);

        let answer = client.ask("Whole").await.unwrap();
        assert_eq!(answer.text(), "one two three", "{name}");
        assert_eq!(answer.report().usage().total(), 10_012, "{name}");

        let chat = Chat::from("Streamed").set(
            "stream_options",
            serde_json::json!({ "include_usage": true }),
        );
        let mut response = client.stream(chat).await.unwrap();
        let mut text = String::new();
        while let Some(piece) = response.body_mut().next_text().await {
            text += &piece.unwrap();
        }
        assert_eq!(text, "one two three", "{name}");
        assert_eq!(response.report().unwrap().usage().total(), 10_012, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_cut_is_an_error() {
    for arrangement in arrangements() {
        let provider = Mock::new([long_answer().cut_after(2)]);
        let (name, service) = build(&arrangement, backend(&provider));
        let response = Client::with_backend(Identity::new(), service)
            .stream("Hi")
            .await;
        let failure = response.unwrap().into_answer().await.unwrap_err();
        assert_eq!(failure.kind(), Kind::Interrupted, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_scope_and_the_deadline_come_through() {
    for arrangement in arrangements() {
        let provider = Mock::new([Reply::hang()]);
        let (name, service) = build(&arrangement, backend(&provider));
        let started = Instant::now();
        let mut request = chat("Hi");
        request.extensions_mut().insert(Scope::new().tenant("acme"));
        request.extensions_mut().insert(Deadline::after(SECOND));

        let failure = service
            .oneshot(request)
            .await
            .unwrap()
            .error_for_failure()
            .unwrap_err();
        assert_eq!(
            (failure.kind(), started.elapsed()),
            (Kind::Timeout, SECOND),
            "{name}"
        );
        let sent = &provider.requests()[0];
        let cx: &Context = sent.extensions().get().unwrap();
        assert_eq!(cx.scope().unwrap().tenant_name(), Some("acme"), "{name}");
        assert_eq!(cx.deadline().unwrap().instant(), started + SECOND, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_kind_of_an_inner_error_comes_through() {
    for arrangement in arrangements() {
        let rejects = service_fn(async |_| Err(Failure::from(Kind::Auth).into()));
        let (name, service) = build(&arrangement, Service::new(rejects));
        let failure = Client::with_backend(Identity::new(), service)
            .ask("Hi")
            .await
            .unwrap_err();
        assert_eq!(failure.kind(), Kind::Auth, "{name}");
        let trail = failure.report().unwrap().trail();
        assert!(
            trail.ends_with("=auth") && !trail.contains(','),
            "{name}: {trail}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_budget_is_charged_the_usage_that_the_caller_did_not_ask_for() {
    for (name, middleware) in MIDDLEWARE {
        let quota = QuotaLayer::new()
            .budget(Budget::tokens(100_000, Per::Month))
            .unwrap();
        let inner = RetryLayer::new().layer(backend(&Mock::new([long_answer()])));
        let service = quota.layer(middleware(Service::new(inner)));
        let response = service.oneshot(chat_stream("Hi")).await.unwrap();
        let bytes = response.into_body().bytes().await.unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("10000"), "{name}");
        assert_eq!(quota.balances().await.unwrap()[0].used, 10_012.0, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn towers_timeout_is_a_timeout_and_keeps_its_source() {
    let timed = tower::timeout::Timeout::new(
        BreakerLayer::new().layer(Mock::new([Reply::hang()])),
        SECOND,
    );
    let client = Client::with_backend(RetryLayer::new().max_retries(1), timed);
    let failure = client.ask("Hi").await.unwrap_err();
    assert_eq!(
        failure.report().unwrap().trail(),
        "backend=timeout, backend=timeout"
    );
    assert!(
        failure
            .source()
            .unwrap()
            .is::<tower::timeout::error::Elapsed>()
    );
}

#[tokio::test(start_paused = true)]
async fn load_that_is_shed_inside_is_neither_retried_nor_held_against_the_route() {
    let provider = Mock::new([Reply::text("Hello").after(SECOND)]);
    let shedding = ServiceBuilder::new()
        .load_shed()
        .concurrency_limit(1)
        .service(provider);
    let breaker = BreakerLayer::new().failures(1);
    let client = Client::with_backend((RetryLayer::new(), breaker.clone()), shedding);
    let (first, second) = tokio::join!(client.ask("First"), client.ask("Second"));
    assert_eq!(first.unwrap().text(), "Hello");
    assert_eq!(
        second.unwrap_err().report().unwrap().trail(),
        "backend=throttled"
    );
    assert_eq!(breaker.circuits().health("backend"), Health::Healthy);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_no_model_call_passes_untouched() {
    let others = [
        ("/refund", r#"{"order":7}"#),
        ("/surveys/7/responses", r#"{"input":"Very good"}"#),
        ("/api/v1/messages", r#"{"to":"ann"}"#),
        ("/embeddings", "name=logo"),
    ];
    for layer in LAYERS {
        for (path, body) in others {
            let app = Mock::new([Reply::raw(409, "text/plain", "Already done")]);
            let (name, service) = build(&[layer], backend(&app));
            let response = service.oneshot(post(path, body)).await.unwrap();
            assert_eq!(
                (response.status().as_u16(), app.calls()),
                (409, 1),
                "{name} {path}"
            );
            assert_eq!(response.headers().len(), 1, "{name} {path}");
            assert_eq!(app.requests()[0].bytes().unwrap(), body, "{name} {path}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_pair_of_steps_keeps_its_size_limits() {
    let limits = SizeLimits {
        request_bytes: 10,
        ..SizeLimits::DEFAULT
    };
    let stack = Stack::builder().size_limits(limits).build().unwrap();
    let pair = llm_http::Layered::new(
        Mock::new([Reply::text("Hello")]),
        (RetryLayer::new(), Some(stack)),
    );
    assert_eq!(pair.oneshot(chat("Hi")).await.unwrap().status(), 413);
}
