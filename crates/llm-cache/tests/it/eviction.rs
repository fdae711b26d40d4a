//! Which answers a full cache gives up.

use std::ops::Range;

use super::*;

/// A cache with room for about 16 answers.
fn small_cache() -> (impl HttpService, CacheStore) {
    let store = CacheStore::new(112_000);
    let provider = Mock::new([Reply::text(&"x".repeat(1400))]);
    (cache().sharing(&store).layer(provider), store)
}

/// Asks each of `questions` as `tenant`, and counts the hits.
async fn hits(service: &impl HttpService, tenant: &str, questions: Range<u32>) -> usize {
    let mut hits = 0;
    for question in questions {
        let request = scoped(chat(&question.to_string()), Scope::new().tenant(tenant));
        hits += usize::from(ask(service, request).await.ends_with("(cache)"));
    }
    hits
}

#[tokio::test]
async fn a_tenant_that_floods_the_cache_evicts_only_its_own_answers() {
    let (service, store) = small_cache();
    hits(&service, "acme", 0..4).await;
    hits(&service, "zenith", 0..4).await;
    // Asking everything twice makes the flood look popular.
    for question in 0..100 {
        assert_eq!(hits(&service, "noisy", question..question + 1).await, 0);
        assert_eq!(hits(&service, "noisy", question..question + 1).await, 1);
    }
    assert_eq!(hits(&service, "acme", 0..4).await, 4);
    assert_eq!(hits(&service, "zenith", 0..4).await, 4);
    assert!(store.bytes() <= 112_000);
}

#[tokio::test]
async fn a_tenant_may_fill_the_cache_until_another_needs_its_share() {
    let (service, _) = small_cache();
    hits(&service, "first", 0..100).await;
    assert_eq!(hits(&service, "first", 86..100).await, 14);
    hits(&service, "second", 0..6).await;
    assert_eq!(hits(&service, "second", 0..6).await, 6);
}

#[tokio::test]
async fn an_answer_that_is_in_demand_outlasts_those_that_are_not() {
    let (service, _) = small_cache();
    hits(&service, "acme", 0..1).await;
    for round in 1..20 {
        hits(&service, "acme", round * 5..round * 5 + 5).await;
        assert_eq!(hits(&service, "acme", 0..1).await, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn expired_answers_keep_no_share() {
    let (service, _) = small_cache();
    for tenant in 0..16 {
        hits(&service, &tenant.to_string(), 0..1).await;
    }
    sleep(secs(600)).await;
    hits(&service, "acme", 0..14).await;
    assert_eq!(hits(&service, "acme", 0..14).await, 14);
}
