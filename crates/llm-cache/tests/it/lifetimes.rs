use llm_core::{Call, Next, Note, Outcome, Step};
use llm_http::{Http, Layered};

use super::*;

fn controlled(directives: &str) -> Request {
    with_header(chat("Hi"), "cache-control", directives)
}

#[tokio::test(start_paused = true)]
async fn an_answer_expires_after_its_ttl() {
    let service = cache().layer(counting(secs(0)));
    for (wait, expected) in [(0, "1 (primary)"), (599, "1 (cache)"), (1, "2 (primary)")] {
        sleep(secs(wait)).await;
        assert_eq!(ask(&service, chat("Hi")).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn cache_control_is_obeyed() {
    let service = cache().layer(counting(secs(0)));
    let steps = [
        (0, "", "1 (primary)"),
        (0, "no-store", "2 (primary)"),
        (10, "max-age=11", "1 (cache)"),
        (0, "max-age=99, MAX-AGE=\"10\"", "3 (primary)"),
        (0, "max-age=soon", "4 (primary)"),
        (0, "no-cache, ttl=5", "5 (primary)"),
        (4, "", "5 (cache)"),
        (1, "ttl=9999", "6 (primary)"),
        (600, "", "7 (primary)"),
    ];
    for (wait, directives, expected) in steps {
        sleep(secs(wait)).await;
        assert_eq!(
            ask(&service, controlled(directives)).await,
            expected,
            "{directives}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_can_have_a_ttl_of_its_own() {
    let layer = cache().ttl_for(|request| (request.model()? == "steady").then(|| secs(3600)));
    let service = layer.layer(counting(secs(0)));
    let steady = || chat_with("Hi", json!({ "model": "steady" }));
    ask(&service, steady()).await;
    ask(&service, chat("Hi")).await;
    sleep(secs(3599)).await;
    assert_eq!(ask(&service, steady()).await, "1 (cache)");
    assert_eq!(ask(&service, chat("Hi")).await, "3 (primary)");
}

#[tokio::test(start_paused = true)]
async fn a_stale_answer_stands_in_only_for_a_failure_that_is_not_the_callers() {
    let provider = Mock::new([Reply::text("Old")]);
    let service = cache().stale_if_error(secs(100)).layer(provider.clone());
    ask(&service, chat("Hi")).await;
    sleep(secs(699)).await;
    let cases = [
        (Reply::status(503), "", "Old (stale)"),
        (Reply::disconnect(), "", "Old (stale)"),
        (Reply::status(503), "no-cache", "overloaded"),
        (Reply::status(503), "max-age=600", "overloaded"),
        (Reply::status(401), "", "auth"),
        (Reply::status(400), "", "invalid_request"),
        (Reply::refusal(), "", "refused"),
    ];
    for (reply, directives, expected) in cases {
        provider.play([reply]);
        assert_eq!(ask(&service, controlled(directives)).await, expected);
    }
    provider.play([Reply::status(503)]);
    sleep(secs(1)).await;
    assert_eq!(ask(&service, chat("Hi")).await, "overloaded");
}

/// Stands for a layer further in that says how an answer came about.
#[derive(Clone)]
struct Says(fn(&llm_core::Context));

impl Step<Http> for Says {
    async fn run(&self, call: Call<Http>, next: &impl Next<Http>) -> Outcome<Http> {
        let outcome = next.run(call.clone()).await;
        self.0(&call.cx);
        outcome
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallbacks_answer_is_fresh_for_a_minute() {
    let service = cache().layer(Layered::new(
        counting(secs(0)),
        Says(|cx| cx.served_by_route(Served::Fallback)),
    ));
    for (wait, expected) in [(0, "1 (fallback)"), (59, "1 (cache)"), (1, "2 (fallback)")] {
        sleep(secs(wait)).await;
        assert_eq!(ask(&service, chat("Hi")).await, expected);
    }
}

#[tokio::test]
async fn a_degraded_semantic_or_shrunk_answer_is_not_kept() {
    let layers = [
        Says(|cx| cx.served_without_call(Served::Degraded, None, None)),
        Says(|cx| cx.served_without_call(Served::Semantic, None, None)),
        Says(|cx| cx.note(Note::Shrunk)),
        Says(|cx| cx.note(Note::CapLowered)),
    ];
    for inner in layers {
        let store = CacheStore::default();
        ask(
            &cache()
                .sharing(&store)
                .layer(Layered::new(counting(secs(0)), inner)),
            chat("Hi"),
        )
        .await;
        assert_eq!(store.entries(), 0);
    }
}
