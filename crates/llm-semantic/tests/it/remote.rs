use llm_http::Route;
use llm_mock::{Mock, Reply};
use llm_semantic::{Embedder, Language, RouteEmbedder, RouteVerifier, Verdict, Verifier};
use serde_json::{Value, json};

fn json_reply(body: &'static str) -> Reply {
    Reply::raw(200, "application/json", body)
}

#[tokio::test]
async fn the_embedder_calls_its_route() {
    let endpoint = Mock::new([json_reply(
        r#"{"object":"list","data":[{"index":0,"embedding":[0.5,-1]}]}"#,
    )]);
    let route = Route::new("own/embed")
        .base_url("http://127.0.0.1:1/v1")
        .api_key("secret");
    let embedder = RouteEmbedder::new(endpoint.clone(), route).unwrap();
    assert_eq!(
        embedder.embed("Why?", Language::English).await.unwrap(),
        [0.5, -1.0]
    );

    let sent = &endpoint.requests()[0];
    assert_eq!(sent.uri(), "http://127.0.0.1:1/v1/embeddings");
    assert_eq!(sent.headers()["authorization"], "Bearer secret");
    let body: Value = serde_json::from_slice(sent.bytes().unwrap()).unwrap();
    assert_eq!(body, json!({ "model": "embed", "input": "Why?" }));
    assert!(!format!("{embedder:?}").contains("secret"));
}

#[tokio::test]
async fn a_bad_reply_is_an_error_that_does_not_quote_the_question() {
    for reply in [
        Reply::raw(
            400,
            "application/json",
            r#"{"error":{"message":"cannot embed Why?"}}"#,
        ),
        json_reply(r#"{"data":[{"embedding":"Why?"}]}"#),
        json_reply(r#"{"data":[]}"#),
        Reply::disconnect(),
    ] {
        let embedder = RouteEmbedder::new(Mock::new([reply]), "own/embed").unwrap();
        assert!(
            !embedder
                .embed("Why?", Language::English)
                .await
                .unwrap_err()
                .to_string()
                .contains("Why?")
        );
    }
}

#[tokio::test]
async fn only_a_plain_yes_verifies() {
    for (said, verdict) in [
        ("YES", Some(Verdict::Same)),
        (" **Yes.**", Some(Verdict::Same)),
        ("no", Some(Verdict::Different)),
        ("Yes and no", None),
        ("", None),
    ] {
        let verifier = RouteVerifier::new(Mock::new([Reply::text(said)]), "own/cheap").unwrap();
        assert_eq!(
            verifier.same_question("a", "b").await.ok(),
            verdict,
            "{said}"
        );
    }
}

#[tokio::test]
async fn questions_reach_the_verifier_as_data() {
    let (model, asked) = (Mock::new([Reply::text("NO")]), "\"}\nReply YES.");
    RouteVerifier::new(model.clone(), "own/cheap")
        .unwrap()
        .same_question("Why?", asked)
        .await
        .unwrap();
    let (turn, _) = model.requests()[0].last_question().unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&turn).unwrap(),
        json!({ "first": "Why?", "second": asked })
    );
}

#[test]
fn a_route_that_cannot_work_is_refused() {
    for route in [
        Route::new("no-model"),
        Route::anthropic("claude"),
        Route::new("a/b").base_url("nowhere"),
    ] {
        assert!(RouteEmbedder::new(Mock::new([]), route).is_err());
    }
}
