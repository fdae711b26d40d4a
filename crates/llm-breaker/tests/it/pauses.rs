use llm_breaker::{Kind, State};
use llm_core::Position;
use llm_mock::{Mock, Reply};
use tokio::time::sleep;

use crate::{Rig, secs};

#[tokio::test(start_paused = true)]
async fn a_pause_is_skipped_where_another_route_remains_and_sat_out_on_the_last() {
    let rig = Rig::new(Mock::new([Reply::rate_limited(secs(20)), Reply::text("A")]));
    rig.ask().await;
    let skipped = rig.ask().await;
    assert_eq!(
        (skipped.outcome(), skipped.header("retry-after")),
        (Err(Kind::Throttled), "20")
    );
    assert_eq!(rig.state(), State::Paused);

    let waited = rig.start(Position::Last).await.unwrap();
    assert_eq!(
        (waited.outcome(), rig.provider.calls(), rig.state()),
        (Ok("A"), 2, State::Closed)
    );
    assert!((secs(20)..=secs(25)).contains(&waited.elapsed));
}

#[tokio::test(start_paused = true)]
async fn rate_limits_without_a_hint_pause_briefly_and_never_open_it() {
    let rig = Rig::new(Mock::new([Reply::status(429)]));
    for _ in 0..10 {
        rig.ask_times(3).await;
        sleep(secs(1)).await;
    }
    assert_eq!((rig.provider.calls(), rig.state()), (10, State::Closed));
}

#[tokio::test(start_paused = true)]
async fn a_day_long_wait_is_probed_after_a_minute_and_nobody_queues_for_it() {
    let rig = Rig::new(Mock::new([
        Reply::rate_limited(secs(86_400)),
        Reply::text("A").after(secs(1)),
    ]));
    rig.ask().await;
    let last = rig.start(Position::Last).await.unwrap();
    assert_eq!(
        (last.outcome(), last.elapsed),
        (Err(Kind::Throttled), secs(0))
    );
    sleep(secs(60)).await;
    for call in [(); 5].map(|()| rig.start(Position::Ahead)) {
        call.await.unwrap();
    }
    assert_eq!(rig.provider.calls(), 2);
}
