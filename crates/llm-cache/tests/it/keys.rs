//! Which requests are the same.

use std::collections::HashMap;

use llm_cache::Normalise;
use llm_mock::post;
use serde_json::Value;

use super::*;

/// The values that each facet of a request can take. Many differ only in where a boundary falls.
const TEXTS: &[&str] = &[
    "", "a", "ab", "a b", "A", "1.5", "15", "a\",\"b", "a\\", "\\u0061", "a\n", "환불", "😀",
];
const MEMBERS: &[&str] = &[
    "",
    r#","temperature":0"#,
    r#","temperature":"0""#,
    r#","temperature":null"#,
    r#","seed":18446744073709551616"#,
    r#","seed":18446744073709551617"#,
    r#","vendor":{"a":1,"b":2}"#,
    r#","vendor":{"b":2,"a":1}"#,
    r#","vendor":{"stream":true}"#,
    r#","vendor":{"stream":false}"#,
    r#","a":11"#,
    r#","a1":1"#,
    r#","stop":["a","b"]"#,
    r#","stop":["a,b"]"#,
];
const URIS: &[&str] = &[
    "/v1/chat/completions",
    "/v2/chat/completions",
    "/v1/chat/completions?key=a",
    "/v1/chat/completions?key=b",
    "http://localhost/v1/chat/completions",
    "https://localhost/v1/chat/completions",
];
const HEADERS: &[&[(&str, &str)]] = &[
    &[],
    &[("authorization", "Bearer a")],
    &[("authorization", "Bearer b")],
    &[("x-api-key", "Bearer a")],
    &[("cookie", "a"), ("cookie", "b")],
    &[("cookie", "b"), ("cookie", "a")],
    &[("cookie", "ab")],
    &[("x-a", "bc")],
    &[("x-ab", "c")],
    &[("x-a", "")],
];
const TENANTS: &[Option<&str>] = &[None, Some(""), Some("a"), Some("ab")];
const LABELS: &[&[(&str, &str)]] = &[
    &[],
    &[("a", "b")],
    &[("ab", "")],
    &[("x-a", "bc")],
    &[("a", "b"), ("a", "c")],
    &[("tenant", "a")],
];
const POLICIES: &[(&str, &str)] = &[("a", "b"), ("ab", ""), ("a", "c")];
const SIZES: [usize; 8] = [
    TEXTS.len(),
    TEXTS.len(),
    MEMBERS.len(),
    URIS.len(),
    HEADERS.len(),
    TENANTS.len(),
    LABELS.len(),
    POLICIES.len(),
];

/// The request with these facets, in a random spelling.
fn spell(
    [model, text, members, uri, headers, tenant, labels, _]: [usize; 8],
    random: &mut fastrand::Rng,
) -> Request {
    let mut quote = |text: &str| match random.bool() {
        true => Value::from(text).to_string(),
        false => {
            format!(
                "\"{}\"",
                text.encode_utf16()
                    .map(|unit| format!("\\u{unit:04X}"))
                    .collect::<String>()
            )
        }
    };
    let (model, text) = (quote(TEXTS[model]), quote(TEXTS[text]));
    let gap = ["", " ", "\r\n\t"][random.usize(..3)];
    let mut required = [
        format!("\"model\":{gap}{model}"),
        format!("\"messages\":[{gap}{{\"role\":\"user\",{gap}\"content\":{text}}}]"),
    ];
    random.shuffle(&mut required);
    let stream = [
        "",
        r#","stream":false"#,
        r#","stream":true,"stream_options":{"include_usage":true}"#,
    ][random.usize(..3)];
    let mut request = post(
        URIS[uri],
        format!(
            "{{{}{}{stream}}}{gap}",
            required.join(","),
            MEMBERS[members]
        ),
    );
    request = with_header(request, "traceparent", &random.u64(..).to_string());
    request = HEADERS[headers]
        .iter()
        .fold(request, |request, (name, value)| {
            with_header(request, name, value)
        });
    let scope = TENANTS[tenant].map_or_else(Scope::new, |tenant| Scope::new().tenant(tenant));
    scoped(
        request,
        LABELS[labels]
            .iter()
            .fold(scope, |scope, (name, value)| scope.label(*name, *value)),
    )
}

#[tokio::test(start_paused = true)]
async fn requests_share_an_entry_exactly_when_they_mean_the_same() {
    for seed in 0..4 {
        let (mut random, provider, store) = (
            fastrand::Rng::with_seed(seed),
            counting(secs(0)),
            CacheStore::default(),
        );
        let policy = |(name, settings): &(&str, &str)| {
            cache()
                .sharing(&store)
                .namespace(Namespace::new(name, settings))
                .layer(provider.clone())
        };
        let (policies, mut seen): (Vec<_>, _) =
            (POLICIES.iter().map(policy).collect(), HashMap::new());
        for _ in 0..6 {
            let base = SIZES.map(|size| random.usize(..size));
            for _ in 0..200 {
                let mut facets = base;
                for _ in 0..random.usize(1..3) {
                    let facet = random.usize(..SIZES.len());
                    facets[facet] = random.usize(..SIZES[facet]);
                }
                let (number, served) = (
                    seen.len() + 1,
                    if seen.contains_key(&facets) {
                        "cache"
                    } else {
                        "primary"
                    },
                );
                let expected = format!("{} ({served})", seen.entry(facets).or_insert(number));
                assert_eq!(
                    ask(&policies[facets[7]], spell(facets, &mut random)).await,
                    expected,
                    "{seed}: {facets:?}"
                );
            }
        }
    }
}

#[tokio::test]
async fn the_model_in_a_path_counts() {
    let service = cache().layer(counting(secs(0)));
    let body = json!({ "contents": [{ "role": "user", "parts": [{ "text": "Hi" }] }] });
    let gemini = |path: &str| post(&format!("/v1beta/models/{path}"), body.clone());
    assert_eq!(
        ask(&service, gemini("a:generateContent")).await,
        "1 (primary)"
    );
    assert_eq!(
        ask(&service, gemini("b:generateContent")).await,
        "2 (primary)"
    );
    assert_eq!(
        ask(&service, gemini("a:streamGenerateContent?alt=sse")).await,
        "1 (cache)"
    );
}

#[tokio::test]
async fn normalisation_is_opt_in_and_keeps_numbers_apart() {
    let (provider, store) = (counting(secs(0)), CacheStore::default());
    let lenient = cache()
        .sharing(&store)
        .normalise(Normalise::ALL)
        .layer(provider.clone());
    assert_eq!(
        ask(&lenient, chat("  Refund \t\u{1112}\u{1161}\u{11ab} ")).await,
        "1 (primary)"
    );
    assert_eq!(
        provider.requests()[0].last_question().unwrap().0,
        "  Refund \t\u{1112}\u{1161}\u{11ab} "
    );
    assert_eq!(ask(&lenient, chat("refund 한")).await, "1 (cache)");
    assert_eq!(
        ask(&cache().sharing(&store).layer(provider), chat("refund 한")).await,
        "2 (primary)"
    );
    for number in ["1.5", "15", "1 5", "1,5", "-15", "1⁵"] {
        assert!(
            ask(&lenient, chat(number)).await.ends_with("(primary)"),
            "{number}"
        );
    }
}

#[tokio::test]
async fn some_requests_bypass_the_cache() {
    let requests: [fn() -> Request; 6] = [
        || chat_with("News?", json!({ "web_search_options": {} })),
        || {
            post(
                "/v1/responses",
                json!({ "model": "m", "input": "And then?", "previous_response_id": "resp_1" }),
            )
        },
        || post("/v1/moderations", json!({ "input": "Hi" })),
        || post("/v1/chat/completions", "{ not JSON"),
        || with_header(chat("Hi"), "cache-control", "No-Store"),
        || with_header(chat("Hi"), "x-private", "yes"),
    ];
    for request in requests {
        let (provider, store) = (counting(secs(0)), CacheStore::default());
        let layer = cache()
            .sharing(&store)
            .bypass_if(|request| request.headers().contains_key("x-private"));
        let service = layer.layer(provider.clone());
        send(&service, request()).await;
        send(&service, request()).await;
        assert_eq!((provider.calls(), store.entries()), (2, 0));
    }
}
