//! Keys that expire or are rotated.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::join_all;
use llm_core::{Failure, Kind};
use llm_fallback::FallbackLayer;
use llm_http::{ResponseExt, Route, Token, TokenSource};
use llm_mock::{Mock, Reply};
use llm_provider::TranslateLayer;
use tokio::time::{Instant, sleep};
use tower::{ServiceBuilder, ServiceExt};

const HOUR: Duration = Duration::from_secs(3600);
const FETCH_TIME: Duration = Duration::from_secs(2);

/// Issues `secret-token-1`, `secret-token-2` and so on, each for an hour.
#[derive(Default)]
struct Issuer {
    fetches: AtomicUsize,
    is_down: AtomicBool,
}

fn issuing_route() -> (Route, Arc<Issuer>) {
    let issuer = Arc::new(Issuer::default());
    let shared = issuer.clone();
    let source = TokenSource::new(move || {
        let issuer = shared.clone();
        async move {
            let number = issuer.fetches.fetch_add(1, SeqCst) + 1;
            sleep(FETCH_TIME).await;
            if issuer.is_down.load(SeqCst) {
                return Err("the issuer is down".into());
            }
            Ok(Token::bearer(format!("secret-token-{number}")).expires_in(HOUR))
        }
    });
    (Route::openai("gpt-4.1").token_source(&source), issuer)
}

/// Answers with the last character of the key, and rejects the keys that `is_revoked`.
fn provider(is_revoked: impl Fn(&str) -> bool + Send + 'static) -> Mock {
    Mock::from_fn(move |request| {
        let key = request.headers()["authorization"].to_str().unwrap();
        if is_revoked(key) {
            let error = serde_json::json!({ "error": { "message": format!("Bad key: {key}") } });
            return Reply::raw(401, "application/json", error.to_string());
        }
        Reply::text(&key[key.len() - 1..])
    })
}

/// Goes through two layers, each of which has an edge of its own.
async fn ask(route: &Route, provider: &Mock) -> Result<String, Failure> {
    let service = ServiceBuilder::new()
        .layer(FallbackLayer::new([route.clone()]).unwrap())
        .layer(TranslateLayer::new())
        .service(provider.clone());
    let response = service.oneshot(llm_mock::chat("Hi")).await.unwrap();
    Ok(response.into_answer().await?.text().into_owned())
}

async fn ask_together(route: &Route, provider: &Mock) -> Vec<String> {
    let answers = join_all((0..20).map(|_| ask(route, provider))).await;
    answers.into_iter().map(Result::unwrap).collect()
}

#[tokio::test(start_paused = true)]
async fn one_fetch_serves_all_callers_and_the_next_delays_none() {
    let (route, issuer) = issuing_route();
    let provider = provider(|_| false);
    assert_eq!(ask_together(&route, &provider).await, ["1"; 20]);

    sleep(HOUR - Duration::from_secs(200)).await;
    let started = Instant::now();
    assert_eq!(ask_together(&route, &provider).await, ["1"; 20]);
    assert_eq!(started.elapsed(), Duration::ZERO);

    sleep(FETCH_TIME * 2).await;
    assert_eq!(ask(&route, &provider).await.unwrap(), "2");
    sleep(HOUR).await;
    assert_eq!(ask_together(&route, &provider).await, ["3"; 20]);
    assert_eq!(issuer.fetches.load(SeqCst), 3);
}

#[tokio::test(start_paused = true)]
async fn a_revoked_token_is_replaced_once_for_all_callers() {
    let (route, issuer) = issuing_route();
    let provider = provider(|key| key.ends_with('1'));
    assert_eq!(ask_together(&route, &provider).await, ["2"; 20]);
    assert_eq!(issuer.fetches.load(SeqCst), 2);
}

#[tokio::test(start_paused = true)]
async fn an_identity_that_is_always_rejected_neither_loops_nor_shows() {
    let (route, issuer) = issuing_route();
    let provider = provider(|_| true);
    for _ in 0..5 {
        let failure = ask(&route, &provider).await.unwrap_err();
        assert_eq!(failure.kind(), Kind::Auth);
        assert_eq!(failure.message(), "Bad key: Bearer [redacted]");
    }
    assert_eq!((issuer.fetches.load(SeqCst), provider.calls()), (2, 6));
}

#[tokio::test(start_paused = true)]
async fn a_source_that_is_down_matters_only_once_the_token_has_expired() {
    let (route, issuer) = issuing_route();
    let provider = provider(|_| false);
    ask(&route, &provider).await.unwrap();
    issuer.is_down.store(true, SeqCst);

    sleep(HOUR - Duration::from_secs(200)).await;
    for _ in 0..3 {
        assert_eq!(ask(&route, &provider).await.unwrap(), "1");
        sleep(FETCH_TIME * 2).await;
    }
    sleep(HOUR).await;
    let failure = ask(&route, &provider).await.unwrap_err();
    assert_eq!((failure.kind(), failure.is_unsent()), (Kind::Network, true));
    assert!(
        failure.message().ends_with("the issuer is down"),
        "{failure}"
    );

    issuer.is_down.store(false, SeqCst);
    sleep(FETCH_TIME).await;
    ask(&route, &provider).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_leaves_does_not_cancel_the_fetch() {
    let (route, issuer) = issuing_route();
    let provider = provider(|_| false);
    let impatient = tokio::time::timeout(FETCH_TIME / 2, ask(&route, &provider));
    assert!(impatient.await.is_err());
    assert_eq!(ask(&route, &provider).await.unwrap(), "1");
    assert_eq!(issuer.fetches.load(SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn a_key_file_is_read_again_and_survives_its_replacement() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("key");
    let missing = Route::openai("gpt-4.1").api_key_file(&path);
    assert_eq!(missing.check().unwrap_err().key(), "api_key_file");

    std::fs::write(&path, "\u{feff}key-1\r\n\r\n").unwrap();
    let route = Route::openai("gpt-4.1").api_key_file(&path);
    let provider = provider(|_| false);
    for (content, sent) in [(None, "1"), (Some("key-2\n"), "2"), (Some(""), "2")] {
        if let Some(content) = content {
            std::fs::write(&path, content).unwrap();
        }
        sleep(Duration::from_secs(1)).await;
        assert_eq!(ask(&route, &provider).await.unwrap(), sent);
    }
    assert_eq!(
        provider.requests()[0].headers()["authorization"],
        "Bearer key-1"
    );

    // A key that is revoked as soon as it is replaced costs no request.
    std::fs::write(&path, "key-3").unwrap();
    let strict = self::provider(|key| key.ends_with('2'));
    assert_eq!(ask(&route, &strict).await.unwrap(), "3");
}
