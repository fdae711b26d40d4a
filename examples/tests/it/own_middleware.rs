//! Ordinary tower middleware outside, between and inside the layers, on a user's own types.

use std::time::Duration;

use http::Extensions;
use llm_stack::*;
use tokio::time::{Instant, sleep};
use tower::{
    BoxError, ServiceExt, buffer::BufferLayer, layer::layer_fn, limit::ConcurrencyLimitLayer,
    load_shed::LoadShedLayer, service_fn, util::BoxCloneSyncService,
};

#[derive(Clone, Default)]
struct Ask {
    user: &'static str,
    patience: Option<Duration>,
    extensions: Extensions,
}

#[derive(Clone, Default)]
struct Said {
    text: String,
    report: Option<Report>,
}

type Service = BoxCloneSyncService<Ask, Said, BoxError>;
type Wrap = (&'static str, fn(Service) -> Service);

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

fn usage(_: &Said) -> Option<Usage> {
    Some(Usage {
        output: 7,
        ..Usage::default()
    })
}

/// Knows the backend's errors, and nothing of what layers refuse.
fn classify(result: &Result<Said, BoxError>) -> Option<Kind> {
    let error = result.as_ref().err()?;
    error.is::<std::io::Error>().then_some(Kind::Auth)
}

macro_rules! middleware {
    ($($name:ident: $layer:expr,)*) => {
        [$((stringify!($name), |inner: Service| Service::new($layer.layer(inner))),)*]
    };
}

macro_rules! layers {
    ($($name:ident: $layer:expr,)*) => {
        middleware! {$(
            $name: $layer
                .classify(classify)
                .scope(|ask: &Ask| Scope::new().tenant(ask.user))
                .deadline(|ask| ask.patience.map(Deadline::after))
                .extensions(|ask| &mut ask.extensions)
                .usage(usage)
                .on_report(|result, report| {
                    if let Ok(said) = result {
                        said.report = Some(report.clone());
                    }
                }),
        )*}
    };
}

const MIDDLEWARE: [Wrap; 5] = middleware! {
    timeout: tower::timeout::TimeoutLayer::new(MINUTE),
    buffer: BufferLayer::new(4),
    load_shed: LoadShedLayer::new(),
    concurrency_limit: ConcurrencyLimitLayer::new(4),
    async_call: layer_fn(|inner: Service| service_fn(move |ask| inner.clone().oneshot(ask))),
};

const LAYERS: [Wrap; 13] = layers! {
    observe: ObserveLayer::new("test"),
    retry: RetryLayer::new(),
    cache: CacheLayer::custom(MINUTE, |_: &Ask| ()),
    degrade: DegradeLayer::custom(async |_, _| None),
    deadline: DeadlineLayer::new(MINUTE),
    quota: QuotaLayer::custom(|_| Estimate::default(), usage),
    fallback: FallbackLayer::custom([Link::new("a"), Link::new("b")]).unwrap(),
    validate: ValidateLayer::custom(|_, _| Ok(())),
    shrink: ShrinkLayer::custom(|_| None),
    breaker: BreakerLayer::new(),
    limit: LimitLayer::custom(|_| Estimate::default(), usage),
    timeout: TimeoutLayer::new().attempt(MINUTE),
    stack: Stack::custom().route("a").cache(CacheLayer::custom(MINUTE, |_: &Ask| ())).build().unwrap(),
};

fn services() -> impl Iterator<Item = (String, Service)> {
    let [observe, retry, ..] = LAYERS;
    let arrangements = LAYERS.into_iter().flat_map(move |layer| {
        MIDDLEWARE.into_iter().flat_map(move |middleware| {
            [
                vec![middleware, layer],
                vec![layer, middleware],
                vec![layer, middleware, retry],
                vec![observe, middleware, layer],
            ]
        })
    });
    arrangements.map(|arrangement| build(&arrangement))
}

fn build(arrangement: &[Wrap]) -> (String, Service) {
    let names: Vec<_> = arrangement.iter().map(|(name, _)| *name).collect();
    let backend = Service::new(service_fn(greet));
    let service = arrangement
        .iter()
        .rfold(backend, |inner, (_, wrap)| wrap(inner));
    (names.join(" > "), service)
}

async fn greet(ask: Ask) -> Result<Said, BoxError> {
    sleep(2 * SECOND).await;
    if ask.user == "stranger" {
        return Err(std::io::Error::other("unknown user").into());
    }
    Ok(Said {
        text: format!("Hello {}", ask.user),
        report: None,
    })
}

fn from(user: &'static str) -> Ask {
    Ask {
        user,
        ..Ask::default()
    }
}

#[tokio::test(start_paused = true)]
async fn each_tenant_gets_its_own_text_and_its_usage() {
    for (name, service) in services() {
        for user in ["ann", "bob"] {
            let said = service.clone().oneshot(from(user)).await.unwrap();
            assert_eq!(said.text, format!("Hello {user}"), "{name}");
            assert_eq!(said.report.unwrap().usage().total(), 7, "{name}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_deadline_comes_through() {
    for (name, service) in services() {
        let started = Instant::now();
        let ask = Ask {
            patience: Some(SECOND),
            ..from("ann")
        };
        let error = service.oneshot(ask).await.err().unwrap();
        let kind = error.downcast_ref::<Failure>().unwrap().kind();
        assert_eq!((kind, started.elapsed()), (Kind::Timeout, SECOND), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_backends_error_comes_through_after_one_call() {
    for (name, service) in services() {
        let started = Instant::now();
        let error = service.oneshot(from("stranger")).await.err().unwrap();
        assert!(error.is::<std::io::Error>(), "{name}");
        assert_eq!(started.elapsed(), 2 * SECOND, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_inner_layers_refusal_keeps_its_kind() {
    let [retry, impatient]: [Wrap; 2] = layers! {
        retry: RetryLayer::new().max_retries(1),
        timeout: TimeoutLayer::new().attempt(SECOND),
    };
    for middleware in MIDDLEWARE {
        let (name, service) = build(&[retry, middleware, impatient]);
        let error = service.oneshot(from("ann")).await.err().unwrap();
        let report = error.downcast_ref::<Failure>().unwrap().report().unwrap();
        assert_eq!(report.trail(), "backend=timeout, backend=timeout", "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_deadline_outside_a_breaker_opens_it_on_a_hang() {
    let breaker = BreakerLayer::new();
    let hangs = service_fn(|()| std::future::pending::<Result<(), Failure>>());
    let classify = |result: &Result<(), Failure>| result.as_ref().err().cloned();
    let layers = (
        DeadlineLayer::new(SECOND).classify(classify),
        breaker.clone().classify(classify),
    );
    let service = layers.layer(hangs);
    for _ in 0..5 {
        assert!(service.clone().oneshot(()).await.is_err());
    }
    assert_eq!(breaker.circuits().health("backend"), Health::Unhealthy);
}
