//! What is kept, and what never is.

use std::{
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use futures_util::future::BoxFuture;
use llm_core::{Contract, Failure};
use llm_http::Http;

use super::*;

#[tokio::test]
async fn only_a_good_and_whole_answer_is_kept() {
    let unfit = [
        Reply::status(500),
        Reply::refusal(),
        Reply::text(" "),
        Reply::text("Once upon").truncated(),
        Reply::text("Half of it").cut_after(1),
        Reply::text("Half of it").end_after(1),
        Reply::tool_call("look", "{\"a"),
        Reply::text("An agent will reply.").header("x-llm-served", "degraded"),
        Reply::text("From half the turns").header("x-llm-notes", "hedged, shrunk"),
        Reply::text("My PIN is 1234"),
    ];
    for (reply, request) in unfit
        .iter()
        .flat_map(|reply| [(reply, chat as fn(&str) -> _), (reply, chat_stream)])
    {
        let layer = cache().store_if(|answer| !answer.text().contains("PIN"));
        let service = layer.layer(Mock::new([reply.clone(), Reply::text("Good")]));
        ask(&service, request("Hi")).await;
        assert_eq!(
            ask(&service, request("Hi")).await,
            "Good (primary)",
            "{reply:?}"
        );
        assert_eq!(ask(&service, request("Hi")).await, "Good (cache)");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_its_reader_leaves_is_not_kept() {
    let provider = Mock::new([Reply::text("One two three").every(secs(1))]);
    let service = cache().layer(provider.clone());
    drop(send(&service, chat_stream("Hi")).await);
    assert_eq!(provider.in_flight(), 0);
    assert_eq!(
        ask(&service, chat_stream("Hi")).await,
        "One two three (primary)"
    );
}

#[tokio::test]
async fn prose_is_not_kept_for_a_request_for_json() {
    let service = cache().layer(Mock::new([Reply::text("Sure!"), Reply::text("{}")]));
    for expected in ["Sure! (primary)", "{} (primary)", "{} (cache)"] {
        let request = chat_with(
            "Hi",
            json!({ "response_format": { "type": "json_object" } }),
        );
        assert_eq!(ask(&service, request).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hit_has_its_age_and_no_header_of_the_first_call() {
    let service = cache().layer(Mock::new([Reply::text("Hi")
        .header("set-cookie", "id=1")
        .header("x-request-id", "7")]));
    assert!(
        send(&service, chat("Hi"))
            .await
            .headers()
            .contains_key("set-cookie")
    );
    sleep(secs(42)).await;
    let hit = send(&service, chat("Hi")).await;
    let mut names: Vec<_> = hit.headers().keys().map(|name| name.as_str()).collect();
    names.sort_unstable();
    assert_eq!(names, ["age", "content-type", "x-llm-served"]);
    assert_eq!(hit.headers()["age"], "42");
    assert_eq!(hit.report().unwrap().usage().total(), 0);
}

#[tokio::test]
async fn memory_stays_within_its_bound() {
    let store = CacheStore::new(100_000);
    let provider = Mock::new([Reply::text(&"x".repeat(2000))]);
    let service = cache().sharing(&store).layer(provider.clone());
    for question in 0..200 {
        send(&service, chat(&question.to_string())).await;
        assert!(store.bytes() <= 100_000);
    }
    let kept = store.entries();
    assert!((5..50).contains(&kept), "{kept}");

    provider.play([Reply::text(&"x".repeat(60_000))]);
    send(&service, chat("Huge")).await;
    assert!(ask(&service, chat("Huge")).await.ends_with("(primary)"));
    assert_eq!(store.entries(), kept);
}

#[tokio::test]
async fn extreme_settings_are_no_trouble() {
    for (bytes, second) in [(0, "2 (primary)"), (u64::MAX, "1 (cache)")] {
        let layer = CacheLayer::new(Duration::MAX)
            .stale_if_error(Duration::MAX)
            .sharing(&CacheStore::new(bytes));
        let service = layer.layer(counting(secs(0)));
        ask(&service, chat("Hi")).await;
        assert_eq!(ask(&service, chat("Hi")).await, second);
    }
}

/// Turns down one text, and counts its checks.
struct Forbids(&'static str, Option<u64>, Arc<AtomicUsize>);

impl Contract<Http> for Forbids {
    fn check(
        &self,
        _: &llm_http::Request,
        response: &http::Response<Body>,
    ) -> BoxFuture<'static, Result<(), Failure>> {
        self.2.fetch_add(1, Ordering::Relaxed);
        let is_forbidden = response.body().answer().unwrap().text() == self.0;
        Box::pin(ready(if is_forbidden {
            Err(Kind::InvalidOutput.into())
        } else {
            Ok(())
        }))
    }

    fn fingerprint(&self) -> Option<u64> {
        self.1
    }
}

#[tokio::test]
async fn a_hit_must_meet_todays_contract_and_is_checked_once_under_it() {
    let (provider, store, checks) = (
        counting(secs(0)),
        CacheStore::default(),
        Arc::new(AtomicUsize::new(0)),
    );
    let under = |text, fingerprint| {
        let contract = Arc::new(Forbids(text, fingerprint, checks.clone()));
        cache()
            .sharing(&store)
            .contract(contract)
            .layer(provider.clone())
    };
    ask(&under("", Some(1)), chat("Hi")).await;
    for (fingerprint, expected_checks) in [(Some(1), 1), (None, 3)] {
        for _ in 0..3 {
            assert_eq!(ask(&under("", fingerprint), chat("Hi")).await, "1 (cache)");
        }
        assert_eq!(checks.swap(0, Ordering::Relaxed), expected_checks);
    }
    assert_eq!(ask(&under("1", Some(2)), chat("Hi")).await, "2 (primary)");
}

#[tokio::test(start_paused = true)]
async fn the_answer_of_a_route_that_searches_is_not_kept() {
    use llm_cache::Route;
    let routes = [
        (Route::new("a/m").set("temperature", 0), "1 (cache)"),
        (
            Route::new("a/m").set("web_search_options", json!({})),
            "2 (primary)",
        ),
        (
            Route::new("a/m").set("tools", json!([{ "type": "web_search" }])),
            "2 (primary)",
        ),
        (Route::new("perplexity/sonar-pro"), "2 (primary)"),
    ];
    for (route, second) in routes {
        let service = cache().layer(counting(secs(0)));
        let request = || {
            let mut request = chat("The price now?");
            request.extensions_mut().insert(route.clone());
            request
        };
        ask(&service, request()).await;
        assert_eq!(ask(&service, request()).await, second);
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_fails_the_requests_own_check_is_neither_kept_nor_served() {
    let service = cache().layer(counting(secs(0)));
    let wanting = |text: &'static str| {
        let check = move |answer: &llm_cache::Answer| {
            (answer.text() == text)
                .then_some(())
                .ok_or_else(String::new)
        };
        let mut request = chat("Hi");
        request
            .extensions_mut()
            .insert(llm_cache::AnswerCheck::new(check));
        request
    };
    assert_eq!(ask(&service, wanting("none")).await, "1 (primary)");
    assert_eq!(ask(&service, chat("Hi")).await, "2 (primary)");
    assert_eq!(ask(&service, wanting("2")).await, "2 (cache)");
    assert_eq!(ask(&service, wanting("3")).await, "3 (primary)");
}
