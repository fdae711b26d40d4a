use llm_breaker::BreakerLayer;
use llm_core::{Kind, Layer};
use llm_fallback::{FallbackLayer, Link};
use llm_http::ResponseExt;
use llm_limit::{Counters, Limit, LimitLayer};
use llm_mock::{Mock, Reply, chat, chat_stream, chat_with};
use llm_retry::DeadlineLayer;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tower::ServiceBuilder;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_stream_keeps_its_place_until_it_ends() {
    let provider = Mock::new([ok().every(ms(300))]);
    let service = limited(Limit::new().max_in_flight(3)).layer(provider.clone());
    assert_eq!(
        answered(&service, (0..9).map(|_| chat_stream("Hi"))).await,
        9
    );
    assert_eq!(provider.peak(), 3);
}

#[tokio::test(start_paused = true)]
async fn requests_go_in_the_order_they_came() {
    let provider = Mock::new([using(20, 480).after(secs(1))]);
    let service = limited(Limit::new().tpm(1000)).layer(provider.clone());
    // The small ones would fit sooner, and must not overtake.
    let sizes = [900, 800, 120, 700, 130];
    assert_eq!(answered(&service, sizes.into_iter().map(sized)).await, 5);
    let seen: Vec<_> = provider
        .requests()
        .iter()
        .map(|it| it.max_output_tokens().unwrap() + 20)
        .collect();
    assert_eq!(seen, sizes);
}

#[tokio::test(start_paused = true)]
async fn a_full_route_spills_without_waiting_in_vain() {
    let provider = Mock::new([ok()]);
    let service = ServiceBuilder::new()
        .layer(FallbackLayer::new(["a/one", "b/two"]).unwrap())
        .layer(limited(Limit::new().rpm(5).burst(secs(0))))
        .service(provider.clone());
    let start = Instant::now();
    assert_eq!(
        send(&service, hi()).await.headers()["x-llm-trail"],
        "a/one=ok"
    );
    assert_eq!(
        send(&service, hi()).await.headers()["x-llm-trail"],
        "a/one=throttled, b/two=ok"
    );
    assert_eq!(start.elapsed(), secs(0));
    // The last route is worth waiting for.
    assert_eq!(
        send(&service, hi()).await.headers()["x-llm-trail"],
        "a/one=throttled, b/two=ok"
    );
    assert_eq!(start.elapsed().as_secs(), 12);
}

#[tokio::test(start_paused = true)]
async fn a_wait_beyond_the_deadline_is_refused_at_once_with_the_time_to_come_back() {
    let service = limited(Limit::new().rpm(1)).layer(Mock::new([ok()]));
    assert_eq!(failure(&service, hi()).await, None);
    let start = Instant::now();
    let refused = send(&service, within(secs(30), hi())).await;
    assert_eq!((refused.status().as_u16(), start.elapsed()), (429, secs(0)));
    assert_eq!(refused.headers()["retry-after"], "62");
}

#[tokio::test(start_paused = true)]
async fn under_overload_no_call_starts_too_late_to_finish() {
    let provider = Mock::new([ok().after(secs(1))]);
    let service = ServiceBuilder::new()
        .layer(DeadlineLayer::new(secs(8)))
        .layer(limited(Limit::new().max_in_flight(10)))
        .service(provider.clone());
    let answered = poisson(&service, 1200, 20.0, hi).await;
    assert_eq!(provider.calls(), answered);
    assert!(answered >= 600, "{answered}");
}

#[tokio::test(start_paused = true)]
async fn rpm_stays_inside_a_providers_one_second_burst_from_its_first_rate_limit_on() {
    for rpm in [1, 5, 60, 90, 2000] {
        let per_second = rpm as f64 / 60.0;
        let mut bucket = Bucket::new(per_second.max(1.0), per_second);
        let provider = Mock::from_fn(move |_| {
            if bucket.take(1.0) {
                ok()
            } else {
                Reply::rate_limited(secs(1))
            }
        });
        let service = limited(Limit::new().rpm(rpm)).layer(provider.clone());
        let (start, count) = (Instant::now(), 200.max(rpm as usize));
        let refused = count - poisson(&service, count, 1.5 * per_second, hi).await;
        assert!(
            refused <= if rpm < 1200 { 2 } else { 0 },
            "{refused} refused at {rpm} rpm"
        );
        let share = count as f64 / start.elapsed().as_secs_f64() / per_second;
        assert!(share > 0.93, "only {share} of {rpm} rpm was used");
    }
}

#[tokio::test(start_paused = true)]
async fn a_few_calls_go_at_once_and_no_minute_has_more_than_rpm() {
    for (rpm, at_once) in [(1, 1), (5, 5), (60, 20), (500, 20), (6000, 50)] {
        let (sent, times) = std::sync::mpsc::channel();
        let provider = Mock::from_fn(move |_| sent.send(Instant::now()).map(|()| ok()).unwrap());
        let (service, start) = (
            limited(Limit::new().rpm(rpm as u64)).layer(provider),
            Instant::now(),
        );
        let count = (3 * rpm).min(1200);
        assert_eq!(answered(&service, (0..count).map(|_| hi())).await, count);
        let times: Vec<_> = times.try_iter().collect();
        assert_eq!(
            times.iter().filter(|at| **at == start).count(),
            at_once,
            "at {rpm} rpm"
        );
        assert!(
            times
                .windows(rpm + 1)
                .all(|calls| calls[rpm] - calls[0] > secs(60)),
            "over {rpm} rpm"
        );
        assert!(start.elapsed() < secs(185), "{rpm} rpm was not used");
    }
}

#[tokio::test(start_paused = true)]
async fn burst_lets_a_small_rpm_go_at_once() {
    let limit = Limit::new().rpm(5).burst(secs(60)).max_wait(secs(0));
    assert_eq!(
        answered(
            &limited(limit).layer(Mock::new([ok()])),
            (0..20).map(|_| hi())
        )
        .await,
        5
    );
}

#[tokio::test(start_paused = true)]
async fn unused_tokens_come_back_and_used_ones_do_not() {
    let provider = Mock::new([using(20, 30).after(secs(1))]);
    let service = limited(Limit::new().tpm(1000)).layer(provider.clone());
    let start = Instant::now();
    assert_eq!(answered(&service, (0..4).map(|_| sized(600))).await, 4);
    assert_eq!((provider.peak(), start.elapsed()), (1, secs(4)));

    provider.play([using(20, 900)]);
    sleep(secs(60)).await;
    assert_eq!(failure(&service, hi()).await, None);
    assert_eq!(
        failure(&service, within(secs(10), sized(600))).await,
        Some(Kind::Throttled)
    );
}

#[tokio::test(start_paused = true)]
async fn a_prompt_larger_than_the_bucket_never_waits() {
    let provider = Mock::new([ok()]);
    let service = limited(Limit::new().tpm(500)).layer(provider.clone());
    let start = Instant::now();
    for request in [chat(&"한".repeat(500)), chat(&"word ".repeat(500))] {
        let refusal = send(&service, request)
            .await
            .error_for_failure()
            .unwrap_err();
        assert!(
            refusal
                .message()
                .ends_with("the route's limit is 500 a minute"),
            "{refusal}"
        );
    }
    assert_eq!((provider.calls(), start.elapsed()), (0, secs(0)));
    assert_eq!(failure(&service, sized(5000)).await, None);
}

#[tokio::test(start_paused = true)]
async fn an_image_does_not_count_by_its_bytes() {
    let service = limited(Limit::new().tpm(5000)).layer(Mock::new([ok()]));
    let base64 = "QUJD".repeat(100_000);
    let url = json!({ "type": "image_url", "image_url": { "url": format!("data:image/png;base64,{base64}") } });
    let audio =
        json!({ "type": "input_audio", "input_audio": { "data": base64, "format": "wav" } });
    let request = chat_with(
        "",
        json!({ "messages": [{ "role": "user", "content": [url, audio] }] }),
    );
    assert_eq!(failure(&service, request).await, None);
    assert_eq!(
        failure(&service, chat(&base64)).await,
        Some(Kind::Throttled)
    );
}

#[tokio::test(start_paused = true)]
async fn the_queue_sits_out_a_pause_that_the_provider_asks_for() {
    let provider = Mock::new([Reply::rate_limited(secs(20)).after(secs(1)), ok()]);
    let route = (BreakerLayer::new(), limited(Limit::new().max_in_flight(1)));
    let service = llm_http::Layered::new(provider.clone(), route);
    assert_eq!(answered(&service, (0..3).map(|_| hi())).await, 2);
    assert_eq!(provider.arrivals()[1] - provider.arrivals()[0], secs(21));
}

#[tokio::test(start_paused = true)]
async fn the_queue_moves_on_when_the_circuit_opens() {
    let down = Mock::new([Reply::status(503).after(ms(10))]);
    let chain = [
        Link::with_service("a/down", down.clone()),
        Link::new("b/up"),
    ];
    let route = (BreakerLayer::new(), limited(Limit::new().max_in_flight(1)));
    let service = llm_http::Layered::new(
        Mock::new([ok()]),
        (FallbackLayer::new(chain).unwrap(), route),
    );
    assert_eq!(answered(&service, (0..100).map(|_| hi())).await, 100);
    assert!(down.calls() <= 50, "{}", down.calls());
}

#[tokio::test(start_paused = true)]
async fn the_queue_has_a_cap() {
    let service =
        limited(Limit::new().max_in_flight(1).max_queue(3)).layer(Mock::new([ok().after(secs(1))]));
    assert_eq!(answered(&service, (0..10).map(|_| hi())).await, 4);
}

#[tokio::test(start_paused = true)]
async fn a_new_layer_carries_on_from_shared_counts_with_its_own_numbers() {
    let (counters, provider) = (Counters::new(), Mock::new([ok().every(secs(1))]));
    let with_cap = |cap| {
        limited(Limit::new().max_in_flight(cap))
            .sharing(&counters)
            .layer(provider.clone())
    };
    let first = send(&with_cap(1), chat_stream("Hi")).await;
    let _second = send(&with_cap(2), chat_stream("Hi")).await;
    assert!(timeout(secs(5), send(&with_cap(2), hi())).await.is_err());
    drop(first);
    assert_eq!(failure(&with_cap(2), hi()).await, None);
}

#[tokio::test(start_paused = true)]
async fn extreme_numbers_work_or_name_their_key() {
    let key = |limit| LimitLayer::new().limit(limit).unwrap_err().key().to_owned();
    assert_eq!(key(Limit::new().rpm(0)), "rpm");
    assert_eq!(key(Limit::new().tpm(0)), "tpm");
    assert_eq!(key(Limit::new().max_in_flight(0)), "max_in_flight");
    assert_eq!(key(Limit::new().burst(secs(61))), "burst");

    let huge = Limit::new()
        .rpm(u64::MAX)
        .tpm(u64::MAX)
        .max_in_flight(u32::MAX)
        .max_wait(std::time::Duration::MAX);
    let service = limited(huge).layer(Mock::new([using(u64::MAX, u64::MAX), ok()]));
    assert_eq!(
        failure(&service, chat_with("Hi", json!({ "max_tokens": u64::MAX }))).await,
        None
    );
    assert_eq!(failure(&service, hi()).await, None);
}
