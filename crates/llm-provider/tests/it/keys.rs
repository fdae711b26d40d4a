//! A route's key never reaches a caller.

use llm_core::Failure;
use llm_http::Route;
use llm_mock::{Mock, Reply};
use serde_json::json;

use crate::rig::*;

const KEY: &str = "sk-Ab3dE6gH9jK2mN5pQ8sWxyz";

fn error(message: &str) -> String {
    json!({ "error": { "message": message, "code": "invalid_api_key" } }).to_string()
}

/// All that the caller gets to see.
async fn seen(route: Route, reply: Reply, streams: bool) -> String {
    let response = send(
        route,
        &Mock::new([reply]),
        ask(CHAT, json!({ "stream": streams })),
    )
    .await;
    let message = response.extensions().get::<Failure>().map(Failure::message);
    format!("{:?} {message:?} ", response.headers()) + &body_of(response).await
}

#[tokio::test]
async fn no_form_of_the_key_shows() {
    let quotes = [
        KEY,
        "sk-Ab3...xyz",
        "sk-Ab3dE********Wxyz",
        "****Wxyz",
        "sk-Ab3dE6g",
        "…Wxyz",
        "ending in Wxyz",
    ];
    for quote in quotes {
        let message = format!("Incorrect API key provided: {quote}. See the dashboard.");
        let content = r#"data: {"choices":[{"delta":{"content":"Hi"}}]}"#;
        let replies = [
            (
                Reply::raw(401, "application/json", error(&message))
                    .header("www-authenticate", &message.replace('…', "...")),
                false,
            ),
            (
                Reply::raw(401, "text/html", format!("<p>{message}</p>")),
                false,
            ),
            (Reply::raw(200, "application/json", error(&message)), false),
            (
                Reply::chunks([format!("{content}\n\ndata: {}\n\n", error(&message))]),
                true,
            ),
        ];
        for (reply, streams) in replies {
            let seen = seen(openai().api_key(KEY), reply, streams).await;
            assert!(!seen.contains("Ab3") && !seen.contains("xyz"), "{seen}");
            assert!(seen.contains("See the dashboard."), "{seen}");
        }
    }
}

#[tokio::test]
async fn keys_in_headers_and_queries_are_hidden_too() {
    let bearer = openai().header("authorization", &format!("Bearer {KEY}"));
    for route in [
        bearer,
        openai().base_url(format!("https://provider.test/v1?key={KEY}")),
        openai().base_url(format!("https://provider.test/v1?x=1&api-key={KEY}")),
        openai().base_url(format!(
            "https://provider.test/v1?Access%5FToken={}",
            KEY.replace('-', "%2D")
        )),
        openai().header("x-relay-api-key", KEY),
        openai().header("cookie", &format!("session={KEY}; theme=dark")),
    ] {
        let seen = seen(
            route,
            Reply::raw(429, "application/json", error(&format!("Slow down, {KEY}"))),
            false,
        )
        .await;
        assert!(
            seen.contains("Slow down, [redacted]") && !seen.contains("Ab3"),
            "{seen}"
        );
    }
}

#[tokio::test]
async fn other_errors_and_a_callers_own_key_come_as_they_were() {
    for (route, message) in [
        (openai().api_key(KEY), "Bad value... see messages[0].role."),
        (openai(), KEY),
    ] {
        let body = format!(r#"{{"error": {{"message": "{message}", "code": 1.10}}}}"#);
        assert!(
            seen(
                route,
                Reply::raw(400, "application/json", body.clone()),
                false
            )
            .await
            .ends_with(&body)
        );
    }
}

#[tokio::test]
async fn ordinary_words_stay_however_the_key_begins_or_ends() {
    let message = "Incorrect API key provided for a provider-specific test. Wait...see ***this***, in 1...5 s.";
    for key in [
        "provider-secret-test",
        "invalid-a8Kq2-my_key",
        "Inco8f3kq0zp",
    ] {
        let reply = Reply::raw(401, "application/json", error(message));
        let seen = seen(openai().api_key(key), reply, false).await;
        assert!(seen.ends_with(&error(message)), "{key}: {seen}");
    }
}

#[tokio::test]
async fn a_key_is_hidden_when_escaped_cut_short_or_used_as_a_name() {
    let key = "provider-secret/with+signs";
    for body in [
        error("Bad key provider-secret%2Fwith%2Bsigns"),
        error("Bad key provider-secret...igns"),
        json!({ "error": { "message": "Bad key", key: "revoked" } }).to_string(),
    ] {
        let reply = Reply::raw(401, "application/json", body);
        let seen = seen(openai().api_key(key), reply, false).await;
        assert!(
            seen.contains("[redacted]") && !seen.contains("secret"),
            "{seen}"
        );
    }
}
