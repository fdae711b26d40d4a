//! What a provider says about when to come back: waits, its word on retrying, and headroom.

use std::time::Duration;

use llm_core::{Headroom, Kind::*};
use llm_http::Wire;
use llm_mock::Reply;
use serde_json::json;

use crate::rig::{error, events, failure, saying, see, whole};

const DATE: &str = "Sat, 02 Jan 2027 12:00:00 GMT";

#[tokio::test]
async fn hints_count_in_their_order() {
    let headers = [
        ("retry-after-ms", "1000.0"),
        ("retry-after", "2.0"),
        ("x-amz-retry-after", "3000"),
    ];
    for dropped in 0..7 {
        let mut body =
            json!({ "message": if dropped < 6 { "Please retry after 6 seconds." } else { "No." } });
        if dropped < 4 {
            body["details"] = json!([{ "retryDelay": "4s" }]);
        }
        if dropped < 5 {
            body["availability"] = json!({ "retry_after": 5 });
        }
        let reply = error(429, body)
            .header("x-ratelimit-remaining-project-tokens", "0")
            .header("x-ratelimit-reset-project-tokens", "7s");
        let reply = headers
            .iter()
            .skip(dropped)
            .fold(reply, |reply, (name, value)| reply.header(name, value));
        assert_eq!(
            failure(reply).await.wait(),
            Some(Duration::from_secs(dropped as u64 + 1))
        );
    }
}

#[tokio::test]
async fn unusable_hints_are_passed_over() {
    for hint in [
        "-1",
        "NaN",
        "inf",
        "1e999",
        "soon",
        "",
        "Sat, 02 Jan 2027 11:00:00 GMT",
    ] {
        let reply = saying(429, "Please try again in 1m2.5s.").header("date", DATE);
        let reply = reply
            .header("retry-after-ms", hint)
            .header("retry-after", hint);
        assert_eq!(
            failure(reply).await.wait(),
            Some(Duration::from_millis(62_500)),
            "{hint}"
        );
    }
    let unspent = Reply::status(429)
        .header("x-ratelimit-remaining-tokens", "5")
        .header("x-ratelimit-reset-tokens", "9s");
    assert_eq!(failure(unspent).await.wait(), None);
}

#[tokio::test]
async fn wait_headers_apply_to_an_error_inside_a_200() {
    let body = json!({ "choices": [{ "error": { "code": 429 }, "finish_reason": "error" }] });
    for (streams, reply) in [(false, whole(200, body.clone())), (true, events([body]))] {
        let failure = see(Wire::OpenAiChat, streams, reply.header("retry-after", "3"))
            .await
            .failure
            .unwrap();
        assert_eq!(
            (failure.kind(), failure.wait()),
            (RateLimited, Some(Duration::from_secs(3)))
        );
    }
}

#[tokio::test]
async fn the_providers_word_on_retrying_is_kept() {
    let retryable = || {
        error(
            404,
            json!({ "availability": { "code": "no_endpoints", "retryable": true } }),
        )
    };
    assert_eq!(failure(retryable()).await.should_retry(), Some(true));
    assert_eq!(
        failure(retryable().header("x-should-retry", "false"))
            .await
            .should_retry(),
        Some(false)
    );
    assert_eq!(failure(Reply::status(500)).await.should_retry(), None);
}

#[test]
fn headroom_is_that_of_the_tightest_limit() {
    let headers = [
        ("date", DATE),
        ("anthropic-ratelimit-requests-remaining", "49"),
        ("anthropic-ratelimit-tokens-remaining", "900"),
        ("anthropic-ratelimit-input-tokens-remaining", "700"),
        (
            "anthropic-ratelimit-input-tokens-reset",
            "2027-01-02T12:00:30Z",
        ),
    ];
    let headers = headers
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
        .collect();
    let Headroom {
        requests, tokens, ..
    } = llm_wire::classify::headroom(&headers);
    assert_eq!(
        requests.map(|left| (left.remaining, left.reset)),
        Some((49, None))
    );
    assert_eq!(
        tokens.map(|left| (left.remaining, left.reset)),
        Some((700, Some(Duration::from_secs(30))))
    );
    assert_eq!(
        llm_wire::classify::headroom(&http::HeaderMap::new()),
        Headroom::default()
    );
}
