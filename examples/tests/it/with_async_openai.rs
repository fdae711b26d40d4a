use std::time::Duration;

use async_openai::{
    config::OpenAIConfig,
    error::OpenAIError,
    types::chat::{ChatCompletionRequestUserMessage, CreateChatCompletionRequest},
};
use futures_util::TryStreamExt;
use llm_mock::{Reply, Server};
use llm_stack::{BreakerLayer, CacheLayer, Client, DegradeLayer, Kind, Scope};

use crate::{clients, cut_streams, quick_retry, serve};

type Sdk = async_openai::Client<OpenAIConfig>;

fn sdk(server: &Server, client: Client) -> Sdk {
    let config = OpenAIConfig::new()
        .with_api_base(server.url() + "/v1")
        .with_api_key("sk-caller");
    Sdk::with_config(config).with_http_service(client)
}

fn request() -> CreateChatCompletionRequest {
    let messages = vec![ChatCompletionRequestUserMessage::from("Hi").into()];
    CreateChatCompletionRequest {
        model: "m".into(),
        messages,
        ..Default::default()
    }
}

async fn whole(sdk: &Sdk) -> Result<String, OpenAIError> {
    Ok(sdk
        .chat()
        .create(request())
        .await?
        .choices
        .remove(0)
        .message
        .content
        .unwrap())
}

async fn streamed(sdk: &Sdk, text: &mut String) -> Result<(), OpenAIError> {
    let mut stream = sdk.chat().create_stream(request()).await?;
    while let Some(chunk) = stream.try_next().await? {
        text.extend(
            chunk
                .choices
                .into_iter()
                .filter_map(|choice| choice.delta.content),
        );
    }
    Ok(())
}

#[tokio::test]
async fn failures_before_the_first_content_go_unseen() {
    for client in clients() {
        let hello = Reply::text("Hello there");
        let (provider, server) = serve([
            Reply::disconnect(),
            hello.clone(),
            hello.clone().cut_after(0),
            hello,
        ]);
        let (sdk, mut text) = (sdk(&server, client), String::new());
        assert_eq!(whole(&sdk).await.unwrap(), "Hello there");
        streamed(&sdk, &mut text).await.unwrap();
        assert_eq!((&*text, provider.calls()), ("Hello there", 4));
        assert_eq!(
            provider.requests()[3].headers()["authorization"],
            "Bearer sk-caller"
        );
    }
}

#[tokio::test]
async fn a_cut_stream_raises() {
    for (client, reply) in clients()
        .iter()
        .flat_map(|client| cut_streams().map(|reply| (client.clone(), reply)))
    {
        let ((provider, server), mut text) = (serve([reply]), String::new());
        let error = streamed(&sdk(&server, client), &mut text)
            .await
            .unwrap_err();
        assert!(error.to_string().contains("interrupted"), "{error}");
        assert_eq!((&*text, provider.calls()), ("one two ", 1));
    }
}

#[tokio::test]
async fn exactly_one_layer_retries() {
    for client in clients() {
        let (provider, server) = serve([Reply::error(Kind::Overloaded)]);
        let error = whole(&sdk(&server, client)).await.unwrap_err();
        assert!(matches!(error, OpenAIError::ApiError(error) if error.status_code == 503));
        assert_eq!(provider.calls(), 3);
    }
}

#[tokio::test]
async fn a_layers_refusal_is_an_api_error() {
    let (_, server) = serve([Reply::hang()]);
    let [stack, _] = clients();
    let error = whole(&sdk(&server, stack.deadline(Duration::from_millis(20))))
        .await
        .unwrap_err();
    assert!(matches!(error, OpenAIError::ApiError(error) if error.status_code == 504));
}

#[tokio::test]
async fn a_degraded_answer_reads_like_any_other_but_for_its_model() {
    let (_, server) = serve([Reply::status(503)]);
    let (sdk, mut text) = (
        sdk(&server, Client::new(DegradeLayer::text("Back soon"))),
        String::new(),
    );
    assert_eq!(
        sdk.chat().create(request()).await.unwrap().model,
        "degraded"
    );
    streamed(&sdk, &mut text).await.unwrap();
    assert_eq!(text, "Back soon");
}

#[tokio::test]
async fn three_layers_infer_and_tenants_are_kept_apart() {
    let (_, server) = serve(["first", "second"].map(Reply::text));
    let client = Client::new((
        CacheLayer::new(Duration::from_secs(60)),
        quick_retry(),
        BreakerLayer::new(),
    ));
    for (tenant, expected) in [("acme", "first"), ("globex", "second"), ("acme", "first")] {
        assert_eq!(
            whole(&sdk(&server, client.scope(Scope::new().tenant(tenant))))
                .await
                .unwrap(),
            expected
        );
    }
}
