//! Identical requests in flight.

use futures_util::future::join_all;
use tokio::{join, time::timeout};

use super::*;

/// What a crowd gets, sorted, and how long it takes.
async fn crowd(
    service: &impl HttpService,
    size: usize,
    request: fn(&str) -> Request,
) -> (Vec<String>, Duration) {
    let start = Instant::now();
    let mut answers = join_all((0..size).map(|_| ask(service, request("Hi")))).await;
    answers.sort();
    answers.dedup();
    (answers, start.elapsed())
}

#[tokio::test(start_paused = true)]
async fn a_crowd_makes_one_call_even_if_memory_has_no_room() {
    let provider = counting(secs(5));
    let service = cache().sharing(&CacheStore::new(0)).layer(provider.clone());
    assert_eq!(
        crowd(&service, 50, chat).await,
        (vec!["1 (cache)".into(), "1 (primary)".into()], secs(5))
    );
    assert_eq!(provider.calls(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_crowd_shares_a_stream() {
    let provider = Mock::new([Reply::text("One two").after(secs(5)).every(secs(1))]);
    let (answers, _) = crowd(&cache().layer(provider.clone()), 50, chat_stream).await;
    assert_eq!(answers, ["One two (cache)", "One two (primary)"]);
    assert_eq!(provider.calls(), 1);
}

#[tokio::test(start_paused = true)]
async fn one_waiter_takes_over_from_a_leader_that_leaves() {
    let provider = counting(secs(5));
    let service = cache().layer(provider.clone());
    let mut leader = Box::pin(ask(&service, chat("Hi")));
    assert!(timeout(secs(0), &mut leader).await.is_err());
    let (_, (answers, _)) = join!(timeout(secs(1), leader), crowd(&service, 20, chat));
    assert_eq!(answers, ["2 (cache)", "2 (primary)"]);
    assert_eq!((provider.calls(), provider.peak()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn one_waiter_takes_over_from_a_leader_that_fails() {
    let failures = [
        (Reply::status(500).after(secs(1)), "server_error"),
        (
            Reply::text("A b c").every(secs(1)).cut_after(2),
            "interrupted",
        ),
    ];
    for (failure, kind) in failures {
        let provider = Mock::new([failure, Reply::text("Good").after(secs(1))]);
        let (answers, _) = crowd(&cache().layer(provider.clone()), 20, chat_stream).await;
        assert_eq!(answers, ["Good (cache)", "Good (primary)", kind]);
        assert_eq!(provider.calls(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_crowd_does_not_fail_one_after_another() {
    let cases = [
        (Reply::status(500), 3),
        (Reply::status(400), 2),
        (Reply::text("Cut").truncated(), 2),
    ];
    for (reply, rounds) in cases {
        let (_, took) = crowd(&cache().layer(Mock::new([reply.after(secs(1))])), 50, chat).await;
        assert_eq!(took, secs(rounds));
    }
}

#[tokio::test(start_paused = true)]
async fn leaders_that_keep_leaving_do_not_starve_a_patient_waiter() {
    let service = cache().layer(counting(secs(5)));
    let impatient = (0..20).map(|second| {
        let request = ask(&service, chat("Hi"));
        async move { timeout(secs(second + 1), request).await.is_ok() }
    });
    let start = Instant::now();
    let patient = async { (ask(&service, chat("Hi")).await, start.elapsed()) };
    let (_, (answer, took)) = join!(join_all(impatient), patient);
    assert!(
        answer.contains('(') && took <= secs(9),
        "{answer} after {took:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_waiter_keeps_its_own_deadline() {
    let service = cache().layer(counting(secs(5)));
    let start = Instant::now();
    let hurried = async {
        sleep(secs(1)).await;
        (
            ask(
                &service,
                with_header(chat("Hi"), "x-llm-deadline-ms", "1000"),
            )
            .await,
            start.elapsed(),
        )
    };
    let (leader, waiter) = join!(ask(&service, chat("Hi")), hurried);
    assert_eq!(
        (leader, waiter),
        ("1 (primary)".into(), ("timeout".into(), secs(2)))
    );
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_does_not_read_its_stream_holds_nobody_for_long() {
    for (deadline, wait) in [("600000", 3), ("2000", 1)] {
        let service = cache().layer(Mock::new([
            Reply::text("A b c").every(secs(9)),
            Reply::text("Own"),
        ]));
        let _unread = send(&service, chat_stream("Hi")).await;
        let start = Instant::now();
        let answer = ask(
            &service,
            with_header(chat_stream("Hi"), "x-llm-deadline-ms", deadline),
        )
        .await;
        assert_eq!(
            (answer, start.elapsed()),
            ("Own (primary)".into(), secs(wait))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn no_cache_does_not_wait_for_an_earlier_call() {
    let service = cache().layer(counting(secs(5)));
    let fresh = with_header(chat("Hi"), "cache-control", "no-cache");
    let answers = join_all([ask(&service, chat("Hi")), ask(&service, fresh)]).await;
    assert_eq!(answers, ["1 (primary)", "2 (primary)"]);
}
