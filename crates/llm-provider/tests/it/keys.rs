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
