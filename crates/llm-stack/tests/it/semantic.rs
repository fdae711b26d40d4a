use llm_stack::{ConfigError, Stack};

fn stack(models_url: &str, semantic: &str) -> Result<Stack, ConfigError> {
    Stack::from_toml(&config(models_url, semantic), "help")
}

fn config(models_url: &str, semantic: &str) -> String {
    format!(
        r#"
        providers.main = {{ wire = "openai", base_url = "http://127.0.0.1:1/v1" }}
        providers.aid = {{ wire = "openai", base_url = "{models_url}/v1" }}

        [policies.help]
        chain = ["main/large"]
        cache = {{ ttl = "1m" }}
        semantic = {{ ttl = "1m", {semantic} }}
        "#
    )
}

#[cfg(not(feature = "semantic"))]
#[test]
fn the_key_names_the_missing_feature() {
    let error = stack(
        "http://127.0.0.1:1",
        r#"embedder = "aid/a", verifier = "aid/b""#,
    )
    .unwrap_err();
    assert_eq!(
        error.to_string(),
        "policies.help.semantic: needs a build with the cargo feature `semantic`"
    );
}

#[cfg(feature = "semantic")]
#[test]
fn a_model_that_cannot_work_is_named() {
    for (models, key) in [
        (r#"embedder = "nobody/a", verifier = "aid/b""#, "embedder"),
        (
            r#"embedder = "aid/a", verifier = "folder:no/such""#,
            "verifier",
        ),
        (
            r#"embedder = "aid/a", verifier = "aid/b", timeout = "0s""#,
            "timeout",
        ),
    ] {
        assert_eq!(
            stack("http://127.0.0.1:1", models).unwrap_err().key(),
            format!("policies.help.semantic.{key}")
        );
    }
}

#[cfg(feature = "semantic")]
#[tokio::test]
async fn it_serves_behind_the_exact_cache_and_is_invalidated_with_it() {
    use llm_mock::{Mock, Reply, chat};
    use llm_stack::{Layer, Selector};
    use tower::ServiceExt;

    let server = agreeable_models().serve().unwrap();
    let stack = stack(
        &server.url(),
        r#"embedder = "aid/a", verifier = "aid/b", timeout = "1m""#,
    )
    .unwrap();
    let service = stack.layer(Mock::new([Reply::text("Hello")]));
    let served = async |question| {
        let response = service.clone().oneshot(chat(question)).await.unwrap();
        assert_eq!(response.headers()["x-llm-route"], "main/large");
        response.headers()["x-llm-served"].clone()
    };

    assert_eq!(served("How do I reset my password?").await, "primary");
    assert_eq!(served("How do I reset my password?").await, "cache");
    for _ in 0..2 {
        assert_eq!(served("How can I reset my password?").await, "semantic");
    }
    stack
        .invalidator()
        .invalidate(Selector::all().policy("help"))
        .await
        .unwrap();
    assert_eq!(served("How can I reset my password?").await, "primary");
    assert_eq!(stack.semantic_stats().unwrap().hits, 2);
}

#[cfg(feature = "semantic")]
#[tokio::test]
async fn entries_survive_a_reload_unless_the_embedder_changes() {
    use llm_mock::{Mock, Reply, chat};
    use llm_stack::{
        Layer, Shared,
        config::{Settings, parse},
    };
    use tower::ServiceExt;

    let server = agreeable_models().serve().unwrap();
    let shared = Shared::new();
    for (embedder, question, served) in [
        ("a", "How do I reset my password?", "primary"),
        ("a", "How can I reset my password?", "semantic"),
        ("c", "How could I reset my password?", "primary"),
    ] {
        let models = format!(r#"embedder = "aid/{embedder}", verifier = "aid/b", timeout = "1m""#);
        let settings: Settings = parse(&config(&server.url(), &models)).unwrap();
        let stacks = settings.build(&shared, |_| None).unwrap();
        let service = stacks["help"].layer(Mock::new([Reply::text("Hello")]));
        let response = service.oneshot(chat(question)).await.unwrap();
        assert_eq!(response.headers()["x-llm-served"], served);
    }
}

/// An embedder and a verifier that find all questions the same.
#[cfg(feature = "semantic")]
fn agreeable_models() -> llm_mock::Mock {
    use llm_mock::{Mock, Reply};

    Mock::from_fn(|request| match request.wire() {
        Some(llm_stack::Wire::OpenAiEmbeddings) => {
            Reply::raw(200, "application/json", r#"{"data":[{"embedding":[1]}]}"#)
        }
        _ => Reply::text("YES"),
    })
}
