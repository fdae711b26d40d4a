use futures_util::TryStreamExt;
use llm_mock::{Reply, Server};
use llm_stack::{Client, Kind};
use rig_core::{
    DynModel, ProviderError,
    completion::CompletionRequest,
    http_client::{HttpClientExt, MultipartForm, multipart::Part},
    operation::Completion,
    providers::{anthropic::AnthropicConfig, openai::OpenAIConfig},
    streaming::{Item, StreamEvent},
};

use crate::{clients, cut_streams, quick_retry, serve};

/// A model on each of three wires, through each kind of client.
fn models(server: &Server) -> impl Iterator<Item = DynModel<Completion>> {
    clients().into_iter().flat_map(|client| {
        let openai = OpenAIConfig::new("k")
            .with_base_url(server.url() + "/v1")
            .connect(client.clone());
        let anthropic = AnthropicConfig::new("k")
            .with_base_url(server.url())
            .connect(client);
        [
            openai.chat("m").erase(),
            openai.responses("m").erase(),
            anthropic.completion("claude-sonnet-4-6").erase(),
        ]
    })
}

async fn streamed(model: &DynModel<Completion>, so_far: &mut String) -> Result<(), ProviderError> {
    let mut stream = model.stream(CompletionRequest::new("Hi"))?;
    while let Some(item) = stream.try_next().await? {
        if let Item::Event(StreamEvent::Text { text, .. }) = item {
            so_far.push_str(&text);
        }
    }
    Ok(())
}

#[tokio::test]
async fn failures_before_the_first_content_go_unseen() {
    let (provider, server) = serve([]);
    for model in models(&server) {
        let (hello, mut text) = (Reply::text("Hello there"), String::new());
        provider.play([
            Reply::disconnect(),
            hello.clone(),
            hello.clone().cut_after(0),
            hello,
        ]);
        assert_eq!(
            model
                .call(CompletionRequest::new("Hi"))
                .await
                .unwrap()
                .text(),
            "Hello there"
        );
        streamed(&model, &mut text).await.unwrap();
        assert_eq!(text, "Hello there");
    }
}

#[tokio::test]
async fn a_cut_stream_raises() {
    for reply in cut_streams() {
        let (_, server) = serve([reply]);
        for model in models(&server) {
            let mut text = String::new();
            assert!(streamed(&model, &mut text).await.is_err());
            assert_eq!(text, "one two ");
        }
    }
}

#[tokio::test]
async fn exactly_one_layer_retries() {
    let (provider, server) = serve([Reply::error(Kind::Overloaded)]);
    for client in clients() {
        let before = provider.calls();
        let model = OpenAIConfig::new("k")
            .with_base_url(server.url() + "/v1")
            .connect(client)
            .chat("m");
        let error = model.call(CompletionRequest::new("Hi")).await.unwrap_err();
        assert!(error.to_string().contains("503"), "{error}");
        assert_eq!(provider.calls() - before, 3);
    }
}

#[tokio::test]
async fn a_forms_file_name_stays_a_name() {
    let uploaded = tower::service_fn(async |request: http::Request<llm_stack::Body>| {
        let (parts, body) = request.into_parts();
        let text = format!(
            "{:?} {:?}",
            parts.headers["content-type"],
            body.bytes().await?
        );
        Ok::<_, llm_stack::Failure>(http::Response::new(text))
    });
    let form =
        MultipartForm::new().part(Part::bytes("file", "sound").filename("a\"\r\nX-Evil: 1.wav"));
    let request = http::Request::post("/v1/audio/transcriptions")
        .body(form)
        .unwrap();
    let response = Client::with_backend(quick_retry(), uploaded)
        .send_multipart::<Vec<u8>>(request)
        .await
        .unwrap();
    let seen = String::from_utf8(response.into_body().await.unwrap()).unwrap();
    assert!(
        seen.starts_with("\"multipart/form-data; boundary="),
        "{seen}"
    );
    assert!(
        seen.contains("a%22%0D%0AX-Evil: 1.wav") && seen.contains("sound"),
        "{seen}"
    );
}
