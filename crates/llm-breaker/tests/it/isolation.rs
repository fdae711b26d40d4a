//! One tenant, request, endpoint or impatient caller must not open a circuit for the others.

use llm_breaker::{Body, BreakerLayer, Failure, Health, Kind, Scope};
use llm_core::{Context, Position};
use llm_mock::{Mock, Reply, ask, chat, post};
use tokio::time::{sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};

use crate::{ROUTE, Rig, at, secs};

fn from(tenant: &str, request: http::Request<Body>) -> http::Request<Body> {
    let mut request = at(Position::Ahead, request);
    request.extensions_mut().insert(Scope::new().tenant(tenant));
    request
}

/// A route that has been answering the tenant `good`, and fails every request that says "poison" or is not a chat.
async fn picky() -> Rig {
    let rig = Rig::new(Mock::from_fn(|request| {
        let is_poison = String::from_utf8_lossy(request.bytes().unwrap()).contains("poison");
        if is_poison || !request.uri().path().contains("chat") {
            return Reply::status(500);
        }
        Reply::text("A")
    }));
    for _ in 0..30 {
        ask(&rig.service, from("good", chat("Hi"))).await;
    }
    rig
}

#[tokio::test(start_paused = true)]
async fn a_tenant_opens_it_only_for_itself() {
    let rig = picky().await;
    for _ in 0..100 {
        ask(&rig.service, from("bad", chat("poison"))).await;
    }
    assert_eq!(rig.provider.calls(), 35);
    assert_eq!(rig.layer.circuits().health(ROUTE), Health::Degraded);
    for tenant in ["new", "good"] {
        let seen = ask(&rig.service, from(tenant, chat("Hi"))).await;
        assert_eq!(seen.outcome(), Ok("A"));
    }
}

#[tokio::test(start_paused = true)]
async fn five_tenants_open_it_for_all() {
    let rig = picky().await;
    for tenant in ["a", "b", "c", "d", "good"] {
        ask(&rig.service, from(tenant, chat("poison"))).await;
    }
    let seen = ask(&rig.service, from("new", chat("Hi"))).await;
    assert_eq!(seen.outcome(), Err(Kind::CircuitOpen));
    assert_eq!(rig.layer.circuits().health(ROUTE), Health::Unhealthy);
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_opens_it_only_for_itself() {
    let rig = picky().await;
    for tenant in ["a", "b", "c", "d", "good", "good"] {
        let embedding = post("/v1/embeddings", r#"{"model":"m","input":"Hi"}"#);
        ask(&rig.service, from(tenant, embedding)).await;
    }
    assert_eq!(rig.provider.calls(), 35);
    let seen = ask(&rig.service, from("good", chat("Hi"))).await;
    assert_eq!(seen.outcome(), Ok("A"));
}

#[tokio::test(start_paused = true)]
async fn a_request_counts_once_however_often_it_is_sent() {
    let rig = picky().await;
    for count in 0..10 {
        let mut retried = from("good", chat("poison"));
        let cx = retried.extensions_mut().get_mut::<Context>().unwrap();
        cx.count_retry();
        ask(&rig.service, retried).await;

        let mut resent = from("good", chat("poison"));
        let headers = resent.headers_mut();
        headers.insert("x-stainless-retry-count", count.into());
        ask(&rig.service, resent).await;
    }
    let seen = ask(&rig.service, from("good", chat("Hi"))).await;
    assert_eq!(seen.outcome(), Ok("A"));
}

#[tokio::test(start_paused = true)]
async fn another_instance_opens_it_only_for_the_same_tenant() {
    let here = picky().await;
    let there = picky().await;
    let mut changes = here.layer.circuits().watch();
    for _ in 0..5 {
        ask(&here.service, from("bad", chat("poison"))).await;
    }
    changes.next().await.unwrap();
    let opened = changes.next().await.unwrap();
    let circuits = there.layer.circuits();
    circuits.open_for(&opened.circuit, opened.source.unwrap());
    for (tenant, outcome) in [("bad", Err(Kind::CircuitOpen)), ("new", Ok("A"))] {
        let seen = ask(&there.service, from(tenant, chat("Hi"))).await;
        assert_eq!(seen.outcome(), outcome);
    }
}

#[tokio::test(start_paused = true)]
async fn alone_it_opens_on_a_hang_but_not_for_an_impatient_caller() {
    let breaker = BreakerLayer::new();
    let backend = service_fn(async |seconds| {
        sleep(secs(seconds)).await;
        Ok::<_, Failure>(())
    });
    let layer = breaker.clone().classify(|result| result.clone().err());
    let service = layer.layer(backend);
    let call = |takes, waits| timeout(secs(waits), service.clone().oneshot(takes));

    call(3, 10).await.unwrap().unwrap();
    for _ in 0..20 {
        call(3, 1).await.unwrap_err();
    }
    assert_eq!(breaker.circuits().health("backend"), Health::Healthy);

    for _ in 0..5 {
        call(1000, 10).await.unwrap_err();
    }
    let status = breaker.circuits().status("backend");
    assert_eq!((status.health, status.is_silent), (Health::Unhealthy, true));
}

#[tokio::test(start_paused = true)]
async fn own_types_get_a_circuit_for_each_key() {
    let backend = service_fn(async |model: &str| match model {
        "retired" => Err(Failure::from(Kind::ModelUnavailable)),
        _ => Ok(()),
    });
    let service = BreakerLayer::new()
        .failures(1)
        .key(|model: &&str| model.to_string())
        .classify(|result| result.clone().err())
        .layer(backend);
    let call = async |model| service.clone().oneshot(model).await.map_err(|it| it.kind());
    assert_eq!(call("retired").await, Err(Kind::ModelUnavailable));
    assert_eq!(call("current").await, Ok(()));
    assert_eq!(call("retired").await, Err(Kind::CircuitOpen));
}
