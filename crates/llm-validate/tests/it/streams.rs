use std::time::Duration;

use tokio::time::Instant;

use super::*;

fn streamed() -> Value {
    let mut members = format(label_schema());
    members["stream"] = true.into();
    members
}

#[tokio::test]
async fn a_stream_that_breaks_its_contract_ends_in_an_error_event() {
    let response = send(
        &ValidateLayer::new(),
        &Mock::new([Reply::text(BAD)]),
        streamed(),
    )
    .await;
    let report = response.report().unwrap().clone();
    let events = String::from_utf8(response.into_body().bytes().await.unwrap().into()).unwrap();
    assert!(
        events.contains("category") && events.contains("invalid_output"),
        "{events}"
    );
    assert!(
        !events.contains("[DONE]") && !events.contains("\"stop\""),
        "{events}"
    );
    assert_eq!(report.trail(), "backend=invalid_output");
}

#[tokio::test(start_paused = true)]
async fn a_good_stream_is_not_held_back() {
    let provider = Mock::new([Reply::text(GOOD).every(Duration::from_secs(10))]);
    let mut body = send(&ValidateLayer::new(), &provider, streamed())
        .await
        .into_body();
    let first = Instant::now();
    assert_eq!(body.next_text().await.unwrap().unwrap(), "{\"label\": ");
    assert_eq!(first.elapsed(), Duration::ZERO);
    assert_eq!(body.into_answer().await.unwrap().text(), GOOD);
}

#[tokio::test]
async fn a_buffered_stream_fails_before_its_first_byte() {
    let layer = ValidateLayer::new().buffer(true);
    for (reply, trail) in [
        (Reply::text(BAD), "invalid_output"),
        (Reply::text(GOOD).cut_after(1), "interrupted"),
    ] {
        let response = send(&layer, &Mock::new([reply]), streamed()).await;
        assert_eq!(response.status(), 502);
        assert_eq!(
            response.headers()["x-llm-trail"],
            format!("backend={trail}")
        );
    }
}

#[tokio::test]
async fn a_buffered_stream_can_be_asked_for_again() {
    let provider = Mock::new([Reply::text(BAD), Reply::text(GOOD)]);
    let response = send(
        &ValidateLayer::new().buffer(true).reask(true),
        &provider,
        streamed(),
    )
    .await;
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    assert_eq!(
        response.into_body().into_answer().await.unwrap().text(),
        GOOD
    );
}
