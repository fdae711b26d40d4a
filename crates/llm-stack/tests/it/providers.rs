//! The table `[providers.NAME]`.

use std::time::Duration;

use llm_mock::{Mock, Reply, post};
use llm_stack::{Chat, Client, ConfigError, Kind, Route, Stack, config::Settings};
use serde_json::json;

/// The policy `p` over the provider `a`. Each variable holds its own name.
fn stack(provider: &str, more: &str) -> Result<Stack, ConfigError> {
    let text = format!("{more}\n[providers.a]\n{provider}");
    let settings: Settings = llm_stack::config::parse(&text)?;
    settings.builder("p", |name| Some(name.into()))?.build()
}

const LOCAL: &str = "wire = 'OpenAI'\nbase_url = 'http://127.0.0.1/v1'";
const CLAUDE: &str = "wire = 'anthropic'\nbase_url = 'http://127.0.0.1'";
const ONE_ROUTE: &str = "policies.p.chain = ['a/m']";

/// Answers with the model that it was asked for.
fn echo_model() -> Mock {
    Mock::from_fn(|request| match request.uri().path() {
        "/v1/embeddings" => Reply::raw(200, "application/json", r#"{"data":[{"embedding":[1]}]}"#),
        _ => Reply::text(&request.model().unwrap()),
    })
}

#[tokio::test(start_paused = true)]
async fn each_key_has_its_own_limits_and_pause() {
    let keys = format!("{LOCAL}\napi_key_env = ['ONE', 'TWO', 'SPENT']");
    let limited = format!("{ONE_ROUTE}\nroutes.'a/m'.max_in_flight = 1");
    let provider = Mock::from_fn(
        |request| match request.headers()["authorization"].as_bytes() {
            b"Bearer SPENT" => Reply::rate_limited(Duration::from_secs(50)),
            _ => Reply::text("Hi").after(Duration::from_secs(1)),
        },
    );
    let client = Client::with_backend(stack(&keys, &limited).unwrap(), provider.clone());
    for number in 0..20 {
        client.ask(format!("Question {number}")).await.unwrap();
    }
    let sent = provider.requests();
    let calls_with = |key: &str| {
        let calls = sent
            .iter()
            .filter(|it| it.headers()["authorization"] == key);
        calls.count()
    };
    assert_eq!(calls_with("Bearer SPENT"), 1);
    assert!(calls_with("Bearer ONE") > 0 && calls_with("Bearer TWO") > 0);

    let burst = (0..30).map(|number| client.ask(format!("Question {number}")));
    for answered in futures_util::future::join_all(burst).await {
        answered.unwrap();
    }
    assert_eq!(provider.peak(), 2);
}

#[tokio::test]
async fn a_key_file_is_found_beside_the_configuration() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("stack.toml");
    let text = format!("{ONE_ROUTE}\n[providers.a]\n{LOCAL}\napi_key_file = 'a.key'");
    std::fs::write(&path, text).unwrap();
    let error = Stack::from_file(&path, "p").unwrap_err();
    assert!(error.key().ends_with("providers.a.api_key_file"), "{error}");

    std::fs::write(folder.path().join("a.key"), "from-file\n").unwrap();
    let provider = echo_model();
    let client = Client::with_backend(Stack::from_file(&path, "p").unwrap(), provider.clone());
    client.ask("Hi").await.unwrap();
    assert_eq!(
        provider.requests()[0].headers()["authorization"],
        "Bearer from-file"
    );
}

#[tokio::test]
async fn a_chat_gets_the_model_that_it_sets_or_an_error() {
    let ask = async |routes: &[&str], model: &str| {
        let builder = routes
            .iter()
            .fold(Stack::builder(), |it, name| it.route(Route::new(name)));
        let client = Client::with_backend(builder.build().unwrap(), echo_model());
        let answered = client.ask(Chat::from("Hi").set("model", model)).await;
        answered
            .map(|it| it.text().into_owned())
            .map_err(|it| it.kind())
    };
    assert_eq!(
        ask(&["a/large", "b/small"], "small").await.unwrap(),
        "small"
    );
    assert_eq!(ask(&["a/large", "b/*"], "new").await.unwrap(), "new");
    assert_eq!(ask(&["a/large"], "new").await, Err(Kind::InvalidRequest));
}

#[tokio::test]
async fn embeddings_keep_their_model_unless_it_is_the_policys_name() {
    let provider = echo_model();
    let stack = stack(LOCAL, "policies.p.chain = ['a/first', 'a/second']").unwrap();
    let client = Client::with_backend(stack, provider.clone());
    for (named, sent) in [("p", "first"), ("second", "second"), ("other", "other")] {
        let request = post("/v1/embeddings", json!({ "model": named, "input": "Hi" }));
        client.send(request).await.unwrap();
        assert_eq!(provider.requests().pop().unwrap().model().unwrap(), sent);
    }
}

#[test]
fn a_table_that_cannot_work_names_its_key() {
    let two_clouds = "wire = 'openai'\nazure.resource = 'r'\nbedrock.region = 'us-east-1'";
    for (provider, key) in [
        ("wire = 'openai'", "providers.a.base_url"),
        ("wire = 'open-ai'", "providers.a.wire"),
        (
            &format!("{LOCAL}\napi_key_env = []"),
            "providers.a.api_key_env",
        ),
        (
            &format!("{LOCAL}\napi_key_env = ['A', 'A']"),
            "providers.a.api_key_env",
        ),
        (two_clouds, "providers.a.azure"),
    ] {
        let error = stack(provider, ONE_ROUTE).unwrap_err();
        assert!(error.to_string().contains(key), "{error}");
    }
}

/// Each has a key, so that no identity is looked up.
#[cfg(feature = "cloud")]
#[tokio::test]
async fn each_cloud_takes_one_table() {
    for (table, url) in [
        (
            "wire = 'openai-chat'\nazure = { resource = 'acme' }",
            "https://acme.openai.azure.com/openai/v1/chat/completions",
        ),
        (
            "wire = 'anthropic'\nbedrock = { region = 'us-east-1' }",
            "https://bedrock-mantle.us-east-1.api.aws/anthropic/v1/messages",
        ),
        (
            "wire = 'anthropic'\nvertex = { project = 'p', location = 'eu' }\nbase_url = 'https://private.test'",
            "https://private.test/v1/projects/p/locations/eu/publishers/anthropic/models/m:rawPredict",
        ),
    ] {
        let provider = Mock::new([Reply::text("Hello")]);
        let stack = stack(&format!("{table}\napi_key_env = 'KEY'"), ONE_ROUTE).unwrap();
        let client = Client::with_backend(stack, provider.clone());
        assert_eq!(client.ask("Hi").await.unwrap().text(), "Hello");
        let request = provider.requests().remove(0);
        assert_eq!(request.uri(), url);
        assert_eq!(request.headers()["authorization"], "Bearer KEY");
    }
}

#[tokio::test]
async fn translation_follows_the_files_models_and_strictness() {
    let row = "[[models]]\nmodel = 'm'\nmax_output_tokens = 7";
    let ask = async |mode: &str| {
        let more = format!("{ONE_ROUTE}\npolicies.p.translation = '{mode}'\n{row}");
        let provider = Mock::new([Reply::text("Hi")]);
        let client = Client::with_backend(stack(CLAUDE, &more).unwrap(), provider.clone());
        let chat = Chat::from("Hi").set("next_month", 1);
        client
            .ask(chat)
            .await
            .map(|_| provider.requests().remove(0))
    };
    assert_eq!(ask("lenient").await.unwrap().max_output_tokens(), Some(7));
    assert_eq!(ask("strict").await.unwrap_err().kind(), Kind::Unsupported);

    let misspelt = format!("{ONE_ROUTE}\n{row}\nrejects = ['temprature']");
    let error = stack(CLAUDE, &misspelt).unwrap_err().to_string();
    assert!(error.contains("models[0].rejects"), "{error}");
}
