//! The configured contract.

use llm_core::SizeLimits;
use llm_http::{Answer, Request};
use llm_validate::Contract;

use super::*;

async fn accepts(layer: &ValidateLayer, text: &str) -> bool {
    passes(layer, Reply::text(text), Value::Null).await
}

#[tokio::test]
async fn length_is_in_characters_without_the_spaces_around() {
    let layer = ValidateLayer::new().min_chars(2);
    assert!(accepts(&layer, "환불").await);
    assert!(!accepts(&layer, " 네 \n").await);
}

#[tokio::test]
async fn required_fields_are_names_or_pointers() {
    let layer = ValidateLayer::new().required(["a.b", "/order/id"]);
    assert!(accepts(&layer, r#"{"a.b": false, "order": {"id": 0}}"#).await);
    for text in [
        r#"{"a.b": 1, "order": {}}"#,
        r#"{"a.b": null, "order": {"id": 0}}"#,
        "[]",
        "prose",
    ] {
        assert!(!accepts(&layer, text).await, "{text}");
    }
}

#[tokio::test]
async fn labels_match_exactly() {
    let whole = ValidateLayer::new().labels(["refund", "환불"]).unwrap();
    assert!(
        accepts(&whole, "환불\n").await
            && !accepts(&whole, "Refund").await
            && !accepts(&whole, "refunds").await
    );
    let field = ValidateLayer::new()
        .field_labels("label", ["refund"])
        .unwrap();
    assert!(accepts(&field, GOOD).await && !accepts(&field, BAD).await);
    assert_eq!(
        ValidateLayer::new().labels([""; 0]).unwrap_err().key(),
        "labels"
    );
}

#[tokio::test]
async fn a_configured_schema_holds_beside_the_requests_own() {
    let layer = ValidateLayer::new()
        .schema(&json!({ "required": ["why"] }))
        .unwrap();
    assert!(
        passes(
            &layer,
            Reply::text(r#"{"label": "other", "why": 1}"#),
            format(label_schema())
        )
        .await
    );
    assert!(!passes(&layer, Reply::text(GOOD), format(label_schema())).await);
    assert!(!passes(&layer, Reply::text(r#"{"why": 1}"#), format(label_schema())).await);
    assert_eq!(
        ValidateLayer::new()
            .schema(&json!({ "type": "text" }))
            .unwrap_err()
            .key(),
        "schema"
    );
}

#[tokio::test]
async fn a_schema_file_may_have_a_byte_order_mark_and_crlf() {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("label.schema.json");
    std::fs::write(
        &path,
        format!("\u{feff}{:#}\n\n", label_schema()).replace('\n', "\r\n"),
    )
    .unwrap();
    let layer = ValidateLayer::new().schema_file(&path).unwrap();
    assert!(accepts(&layer, GOOD).await && !accepts(&layer, BAD).await);
    let missing = ValidateLayer::new()
        .schema_file("no/such.json")
        .unwrap_err();
    assert!(
        missing
            .to_string()
            .starts_with("schema_file: no/such.json: "),
        "{missing}"
    );
}

#[cfg(feature = "schemars")]
#[tokio::test]
async fn a_schema_comes_from_a_type() {
    #[derive(schemars::JsonSchema)]
    #[expect(dead_code, reason = "only its schema is used")]
    struct Ticket {
        label: String,
        related: Option<Vec<Ticket>>,
    }
    let layer = ValidateLayer::new().schema_of::<Ticket>().unwrap();
    assert!(accepts(&layer, GOOD).await);
    assert!(!accepts(&layer, r#"{"label": "a", "related": [{}]}"#).await);
}

#[tokio::test(start_paused = true)]
async fn a_check_that_objects_or_hangs_has_not_passed() {
    let layer = ValidateLayer::new().check(|_, answer| async move {
        match &*answer.text() {
            "rude" => Err("it is rude".into()),
            "slow" => std::future::pending().await,
            _ => Ok(()),
        }
    });
    assert!(accepts(&layer, "kind").await && !accepts(&layer, "slow").await);
    assert_eq!(
        outcome(&layer, Reply::text("rude"), Value::Null)
            .await
            .unwrap_err()
            .message(),
        "it is rude"
    );
}

#[tokio::test]
async fn rules_for_text_leave_embeddings_alone() {
    let vectors = r#"{"object":"list","data":[{"object":"embedding","index":0,"embedding":[0.5]}],"model":"m"}"#;
    let service = ValidateLayer::new()
        .min_chars(2)
        .layer(Mock::new([Reply::raw(200, "application/json", vectors)]));
    let response = service
        .oneshot(llm_mock::post(
            "/v1/embeddings",
            json!({ "model": "m", "input": "Hi" }),
        ))
        .await;
    assert_eq!(response.unwrap().status(), 200);
}

#[tokio::test]
async fn as_a_contract_it_judges_answers_that_no_route_wrote() {
    let (parts, body) = llm_mock::chat_with("Hi", format(label_schema())).into_parts();
    let request = Request::read(parts, body, SizeLimits::DEFAULT)
        .await
        .unwrap();
    for (text, is_good) in [(GOOD, true), ("An agent will reply shortly.", false)] {
        let response = request.respond(Answer::of_text(text)).unwrap();
        assert_eq!(
            Contract::check(&ValidateLayer::new(), &request, &response)
                .await
                .is_ok(),
            is_good
        );
    }
}

#[test]
fn the_fingerprint_follows_the_rules() {
    let least = |chars| ValidateLayer::new().min_chars(chars);
    assert_eq!(least(2).fingerprint(), least(2).reask(true).fingerprint());
    assert_ne!(least(2).fingerprint(), least(3).fingerprint());
    assert_ne!(
        least(2).fingerprint(),
        least(2).required(["a"]).fingerprint()
    );
    assert_eq!(least(2).check(|_, _| async { Ok(()) }).fingerprint(), None);
}
