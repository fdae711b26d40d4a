use llm_breaker::{BreakerLayer, Kind, State};
use llm_core::Position;
use llm_mock::{Mock, Reply, ask, chat};
use tokio::time::sleep;
use tower::Layer;

use crate::{Rig, secs};

#[tokio::test(start_paused = true)]
async fn one_probe_at_a_time_and_two_successes_close_it() {
    let rig = Rig::opened().await;
    rig.provider.play([Reply::text("A").after(secs(1))]);
    sleep(secs(59)).await;
    assert_eq!(rig.ask().await.outcome(), Err(Kind::CircuitOpen));
    sleep(secs(1)).await;
    for (calls, state) in [
        (6, State::HalfOpen),
        (7, State::Closed),
        (17, State::Closed),
    ] {
        for call in (0..10)
            .map(|_| rig.start(Position::Ahead))
            .collect::<Vec<_>>()
        {
            call.await.unwrap();
        }
        assert_eq!((rig.provider.calls(), rig.state()), (calls, state));
    }
    assert_eq!(
        rig.layer.circuits().status(crate::ROUTE).time_open,
        secs(62)
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_probe_starts_the_cooldown_again() {
    let rig = Rig::opened().await;
    sleep(secs(60)).await;
    rig.ask_times(10).await;
    sleep(secs(59)).await;
    rig.ask_times(10).await;
    assert_eq!(rig.provider.calls(), 6);
}

#[tokio::test(start_paused = true)]
async fn neither_a_dropped_nor_a_hung_probe_wedges_it() {
    for drops in [true, false] {
        let rig = Rig::opened().await;
        rig.provider.play([Reply::hang(), Reply::text("A")]);
        sleep(secs(60)).await;
        let probe = rig.start(Position::Ahead);
        sleep(secs(1)).await;
        assert_eq!(rig.ask().await.outcome(), Err(Kind::CircuitOpen));
        if drops {
            probe.abort();
            probe.await.unwrap_err();
        } else {
            sleep(secs(60)).await;
        }
        assert_eq!(rig.ask().await.outcome(), Ok("A"));
    }
}

#[tokio::test(start_paused = true)]
async fn late_results_do_not_move_it() {
    let late_success = Reply::text("A").after(secs(10));
    let late_failure = Reply::status(503).after(secs(100));
    let rig = Rig::new(Mock::new([
        late_success.clone(),
        late_success,
        late_failure,
        Reply::status(503),
    ]));
    let late = [(); 3].map(|()| rig.start(Position::Ahead));
    rig.ask_times(5).await;
    sleep(secs(11)).await;
    assert_eq!(rig.state(), State::Open);

    sleep(secs(50)).await;
    rig.provider.play([Reply::text("A")]);
    rig.ask().await;
    for call in late {
        call.await.unwrap();
    }
    assert_eq!(rig.state(), State::HalfOpen);
}

#[tokio::test(start_paused = true)]
async fn a_last_route_is_probed_every_second_and_its_callers_follow_a_probe_that_outlives_the_failures()
 {
    let rig = Rig::opened().await;
    rig.provider.play([Reply::text("A").after(secs(5))]);
    assert_eq!(
        rig.start(Position::Last).await.unwrap().outcome(),
        Err(Kind::CircuitOpen)
    );
    sleep(secs(1)).await;
    let calls: Vec<_> = (0..10).map(|_| rig.start(Position::Last)).collect();
    sleep(secs(1) / 100).await;
    assert_eq!(rig.provider.calls(), 6);
    sleep(secs(1) / 10).await;
    assert_eq!(rig.provider.calls(), 15);
    for call in calls {
        assert_eq!(call.await.unwrap().outcome(), Ok("A"));
    }
}

#[tokio::test(start_paused = true)]
async fn nobody_waits_for_a_probe_of_a_quick_route_that_hangs() {
    let rig = Rig::new(Mock::new([Reply::text("A")]));
    rig.ask().await;
    rig.provider
        .play([Reply::error(Kind::Timeout).after(secs(30))]);
    rig.ask_times(5).await;
    rig.provider.play([Reply::hang()]);
    sleep(secs(1)).await;
    let _probe = rig.start(Position::Last);
    let seen = rig.start(Position::Last).await.unwrap();
    assert_eq!(
        (seen.outcome(), seen.elapsed),
        (Err(Kind::CircuitOpen), secs(0))
    );
}

#[tokio::test(start_paused = true)]
async fn callers_can_wait_for_recovery() {
    let rig = Rig::opened().await;
    let service = tower::Layer::layer(
        &rig.layer.clone().wait_for_recovery(true),
        rig.provider.clone(),
    );
    let start = || {
        tokio::spawn(llm_mock::ask(
            &service,
            crate::at(Position::Last, llm_mock::chat("Hi")),
        ))
    };
    rig.provider.play([
        Reply::status(503).after(secs(1) / 4),
        Reply::text("A").after(secs(10)),
    ]);
    assert_eq!(start().await.unwrap().outcome(), Err(Kind::Overloaded));

    // A second's rest, then three times what the failure took, then the answer's ten.
    for (call, elapsed) in [start(), start(), start()].into_iter().zip([44, 47, 47]) {
        let seen = call.await.unwrap();
        assert_eq!((seen.outcome(), seen.elapsed), (Ok("A"), secs(elapsed) / 4));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cooldown_that_is_set_applies_to_a_lone_breaker() {
    let provider = Mock::new([Reply::status(503), Reply::text("A")]);
    let layer = BreakerLayer::new().failures(1).cooldown(secs(30));
    let service = layer.layer(provider);
    let refused = Err(Kind::CircuitOpen);
    for (wait, outcome) in [(0, Err(Kind::Overloaded)), (29, refused), (1, Ok("A"))] {
        sleep(secs(wait)).await;
        assert_eq!(ask(&service, chat("Hi")).await.outcome(), outcome);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_last_route_that_hung_takes_everyone_while_it_is_probed() {
    let slow = Reply::text("A").after(secs(45));
    let rig = Rig::new(Mock::new([
        slow.clone(),
        Reply::status(504).after(secs(60)),
    ]));
    rig.ask_times(6).await;
    assert_eq!(rig.state(), State::Open);
    rig.provider.play([slow]);
    for call in [(); 10].map(|()| rig.start(Position::Last)) {
        let seen = call.await.unwrap();
        assert_eq!((seen.outcome(), seen.elapsed), (Ok("A"), secs(45)));
    }
}
