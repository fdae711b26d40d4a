use llm_breaker::{BreakerLayer, Event, Health, Kind};
use llm_core::Position;
use llm_mock::{Mock, Reply, ask, chat};
use tower::{BoxError, Layer, ServiceBuilder, ServiceExt};

use crate::{ROUTE, Rig, at, secs};

#[tokio::test(start_paused = true)]
async fn a_forced_circuit_takes_no_call_from_anyone_until_it_is_reset() {
    let rig = Rig::new(Mock::new([Reply::text("A")]));
    rig.ask_times(200).await;
    rig.layer.circuits().force_open(ROUTE);
    tokio::time::sleep(secs(3600)).await;
    let mut with_own_key = chat("Hi");
    with_own_key
        .headers_mut()
        .insert("authorization", "Bearer own".parse().unwrap());
    for request in [chat("Hi"), with_own_key] {
        assert_eq!(
            ask(&rig.service, at(Position::Only, request))
                .await
                .outcome(),
            Err(Kind::CircuitOpen)
        );
    }
    rig.layer.circuits().reset(ROUTE);
    assert_eq!(rig.ask().await.outcome(), Ok("A"));
}

#[tokio::test(start_paused = true)]
async fn health_can_be_watched_and_passed_to_another_instance() {
    let (here, there) = (
        Rig::new(Mock::new([Reply::status(503)])),
        Rig::new(Mock::new([Reply::text("A")])),
    );
    let (mut changes, mut echoes) = (
        here.layer.circuits().watch(),
        there.layer.circuits().watch(),
    );
    here.ask_times(5).await;
    let (first, second) = (changes.next().await.unwrap(), changes.next().await.unwrap());
    assert_eq!((first.health, first.event), (Health::Degraded, None));
    assert_eq!(
        (second.health, second.event),
        (Health::Unhealthy, Some(Event::Opened))
    );

    there.layer.circuits().apply(&second.circuit, Event::Opened);
    assert_eq!(there.ask().await.outcome(), Err(Kind::CircuitOpen));
    assert_eq!(echoes.next().await.unwrap().event, None);
}

#[tokio::test(start_paused = true)]
async fn layers_that_share_circuits_learn_from_each_other() {
    let rig = Rig::opened().await;
    let other = BreakerLayer::new()
        .sharing(rig.layer.circuits())
        .layer(Mock::new([Reply::text("A")]));
    assert_eq!(
        ask(&other, at(Position::Ahead, chat("Hi"))).await.outcome(),
        Err(Kind::CircuitOpen)
    );
}

#[tokio::test(start_paused = true)]
async fn it_guards_a_service_whose_requests_cannot_be_cloned() {
    struct Once;
    let classify = |result: &Result<(), BoxError>| result.is_err().then_some(Kind::Network);
    let layer = BreakerLayer::new().failures(2).classify(classify);
    let service = ServiceBuilder::new()
        .layer(layer)
        .service_fn(|Once| async { Err("down".into()) });
    for expected in ["down", "down", "circuit_open: the route's circuit is open"] {
        assert_eq!(
            service.clone().oneshot(Once).await.unwrap_err().to_string(),
            expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_status_tells_the_cause_the_next_probe_and_who_waits() {
    let rig = Rig::opened().await;
    tokio::time::sleep(secs(20)).await;
    let status = rig.layer.circuits().status(ROUTE);
    assert_eq!(status.cause, Some(Kind::Overloaded));
    assert_eq!(status.cause_status, Some(503));
    assert_eq!(status.next_probe, Some(secs(40)));

    rig.layer.circuits().reset(ROUTE);
    rig.provider.play([Reply::hang()]);
    let _calls = [(); 3].map(|()| rig.start(Position::Ahead));
    tokio::time::sleep(secs(61)).await;
    let status = rig.layer.circuits().status(ROUTE);
    assert_eq!((status.waiting, status.longest_wait), (3, Some(secs(61))));
    assert!(status.is_silent);
}

#[tokio::test(start_paused = true)]
async fn a_hook_hears_of_each_change() {
    let (sender, events) = std::sync::mpsc::channel();
    let layer = BreakerLayer::new().failures(1).successes(1);
    let layer = layer.on_change(move |change| sender.send(change.event).unwrap());
    let service = layer.layer(Mock::new([Reply::status(503), Reply::text("A")]));
    for _ in 0..2 {
        ask(&service, chat("Hi")).await;
        tokio::time::sleep(secs(1)).await;
    }
    let events: Vec<_> = events.try_iter().flatten().collect();
    assert_eq!(events, [Event::Opened, Event::Closed]);
}

#[test]
fn a_bad_setting_is_named() {
    let cases = [
        (BreakerLayer::new().failures(0).probes(0), "failures"),
        (BreakerLayer::new().window(129), "window"),
        (BreakerLayer::new().failure_rate(f64::NAN), "failure_rate"),
        (BreakerLayer::new().successes(0), "successes"),
    ];
    for (layer, key) in cases {
        let error = llm_core::Step::<llm_http::Http>::check(&layer).unwrap_err();
        assert_eq!(error.key(), key);
    }
}
