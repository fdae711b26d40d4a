//! The library, in process, beside tower-resilience.

use std::{
    convert::Infallible,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response, Uri, header};
use http_body_util::BodyExt;
use llm_stack::{
    Body, BreakerLayer, Failure, Kind, Layer, RetryLayer, Shared, TimeoutLayer,
    config::{self, Settings},
};
use tokio::{runtime::Builder, time::Instant};
use tower::{Service, ServiceBuilder, ServiceExt, service_fn};

use crate::{
    Result, Run,
    load::SECRET,
    policy::{Case, Source},
    provider::{self, wait_once},
    requests::{self, Input, POLICY},
    resilience::{self, Json, Peer},
    table::{Goal, Table, micros},
    timing::{self, Job},
};

pub(crate) fn whole_stack(run: &Run) -> Result<Table> {
    let columns = [
        "Request",
        "Ours",
        "Peer",
        "Ratio",
        "Floor",
        "Peer, `RawValue`",
        "Ratio",
        "Our hit",
        "Peer's hit",
    ];
    let mut table = Table::new("The whole stack in process, µs a request", &columns);
    for input in run.chosen(Input::all()) {
        let peer = |service: Peer| {
            Job::new(
                (service, Case::PLAIN.body(input, POLICY)),
                |(service, body)| {
                    let answer = call_now(service, Bytes::copy_from_slice(body));
                    async { answer.await.expect("the peer answers") }
                },
            )
        };
        let jobs = [
            ("ours", stacked(Case::PLAIN, input)?),
            ("peer", peer(resilience::stack(Json::Value, false)?)),
            ("floor", peer(resilience::floor())),
            ("peer, raw", peer(resilience::stack(Json::Raw, false)?)),
            ("our hit", stacked(Case::HIT, input)?),
            ("peer's hit", peer(resilience::stack(Json::Value, true)?)),
        ];
        let [ours, peer, floor, raw, hit, peers_hit] = run.time(input, &jobs)?;
        let ratios = [
            Goal::None.judge(ours / peer, "x"),
            Goal::None.judge(floor / peer, "x"),
        ];
        let rest = [
            micros(raw),
            Goal::None.judge(ours / raw, "x"),
            micros(hit),
            micros(peers_hit),
        ];
        table.add(
            input,
            [ours, peer]
                .map(micros)
                .into_iter()
                .chain(ratios)
                .chain(rest),
        );
    }
    Ok(table)
}

pub(crate) fn own_types(run: &Run) -> Result<Table> {
    const LIMIT: Duration = Duration::from_secs(300);
    let columns = [
        "The inner service",
        "Ours",
        "Peer",
        "Ratio",
        "tokio's timeout alone",
    ];
    let mut table = Table::new(
        "Retry, breaker and timeout on your own types, ns a call",
        &columns,
    );
    for name in run.chosen(["is ready at once", "waits once"]) {
        let waits = name == "waits once";
        let inner = service_fn(move |number: u64| async move {
            if waits {
                wait_once().await;
            }
            Ok::<_, Kind>(number)
        });
        let classify = |result: &Result<u64, Kind>| result.err();
        let refuse = |failure: Failure| failure.kind();
        let timeout = TimeoutLayer::new().attempt(LIMIT);
        let ours = ServiceBuilder::new()
            .layer(RetryLayer::new().classify(classify).refuse_with(refuse))
            .layer(BreakerLayer::new().classify(classify).refuse_with(refuse))
            .layer(timeout.classify(classify).refuse_with(refuse));
        let timed = inner.map_future(|call| {
            tokio::time::timeout(LIMIT, call).map(|it| it.unwrap_or(Err(Kind::Timeout)))
        });
        let jobs = [
            ("ours", calls(ours.service(inner))),
            ("peer", calls(resilience::three(inner)?)),
            ("floor", calls(timed)),
        ];
        let [ours, peer, floor] = run.time(name, &jobs)?;
        let ratios = [
            Goal::None.judge(ours / peer, "x"),
            Goal::None.judge(floor / peer, "x"),
        ];
        table.add(
            name,
            [ours * 1e3, peer * 1e3]
                .map(micros)
                .into_iter()
                .chain(ratios),
        );
    }
    Ok(table)
}

fn calls<S>(service: S) -> Job
where
    S: Service<u64, Response = u64, Error = Kind, Future: Send> + Clone + Send + Sync + 'static,
{
    Job::new(service, |service| {
        let answer = call_now(service, 7);
        async { assert_eq!(answer.await, Ok(7)) }
    })
}

/// Calls a service that is always ready, without the clone that `oneshot` would need.
fn call_now<S: Service<R>, R>(service: &mut S, request: R) -> S::Future {
    assert!(
        service
            .poll_ready(&mut std::task::Context::from_waker(std::task::Waker::noop()))
            .is_ready()
    );
    service.call(request)
}

pub(crate) fn threads(run: &Run) -> Result<Table> {
    const CALLERS: u64 = 32;
    let mut table = Table::new(
        "Two threads on one route, requests a second",
        &["Request", "One", "Two", "Ratio"],
    );
    for input in run.chosen([Input::SMALL, Input::english(100_000)]) {
        let job = stacked(Case::PLAIN, input)?;
        let each = (run.span().as_secs_f64() / 2.0 / run.timer.time(run, "threads", &job)?) as u64
            / CALLERS
            + 1;
        let [one, two] = run.medians(&[1, 2], |&threads| {
            let runtime = timing::runtime(Builder::new_multi_thread().worker_threads(threads))?;
            let started = Instant::now();
            let callers: Vec<_> = (0..CALLERS)
                .map(|_| runtime.spawn(job.repeat(each)))
                .collect();
            callers
                .into_iter()
                .try_for_each(|caller| runtime.block_on(caller))?;
            let rate = (CALLERS * each) as f64 / started.elapsed().as_secs_f64();
            run.timer.metrics.run_upkeep();
            Ok(rate)
        })?;
        table.add(
            input,
            [
                format!("{one:.0}"),
                format!("{two:.0}"),
                Goal::None.judge(two / one, "x"),
            ],
        );
    }
    Ok(table)
}

pub(crate) fn stacked(case: Case, input: Input) -> Result<Job> {
    sharing(case, input, &Shared::new())
}

pub(crate) fn sharing(case: Case, input: Input, shared: &Shared) -> Result<Job> {
    let settings: Settings = config::parse(&case.toml("http://provider.test"))?;
    let stack = settings
        .builder(POLICY, |_| Some(SECRET.into()))?
        .sharing(shared)
        .build()?;
    requests_to(
        stack.layer(service_fn(provider::answer::<Body>)),
        case,
        input,
    )
}

/// Sends the case's request, freshly copied as if from a socket, and reads the answer to its end.
pub(crate) fn requests_to<S>(service: S, case: Case, input: Input) -> Result<Job>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send>,
    S: Clone + Send + Sync + 'static,
{
    static SERIAL: AtomicU64 = AtomicU64::new(1);
    let uri = Uri::from_static(format!("/{}/v1/chat/completions", case.pace.name()).leak());
    let misses = &*Box::leak(Box::new(AtomicU64::new(0)));
    Ok(Job::new(
        (service, uri, case.body(input, POLICY)),
        move |(service, uri, body)| {
            let body = match case.source {
                Source::ProviderForNew => requests::numbered(body, SERIAL.fetch_add(1, Relaxed)),
                _ => Bytes::copy_from_slice(body),
            };
            let response = call_now(service, requests::post(uri.clone(), body));
            async move {
                let Ok(mut response) = response.await;
                assert!(
                    response.status().is_success(),
                    "{:?}",
                    response.extensions().get::<Failure>()
                );
                let missed =
                    case.source == Source::Cache && !response.headers().contains_key(header::AGE);
                assert!(
                    !missed || misses.fetch_add(1, Relaxed) == 0,
                    "only the first request may miss the cache"
                );
                while let Some(frame) = response.frame().await {
                    frame.expect("the answer is whole");
                }
            }
        },
    ))
}
