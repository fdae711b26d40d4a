use std::task::{Context, Poll};

use async_openai::{error::OpenAIError, middleware::HttpRequestFactory};
use llm_core::ResponseFuture;
use tower_service::Service;

use super::for_reqwest::execute;
use crate::Client;

/// Give the client to `async_openai::Client::with_http_service`, where it also takes the place of that SDK's retries.
impl Service<HttpRequestFactory> for Client {
    type Response = reqwest::Response;
    type Error = OpenAIError;
    type Future = ResponseFuture<reqwest::Response, OpenAIError>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), OpenAIError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: HttpRequestFactory) -> Self::Future {
        let client = self.clone();
        ResponseFuture::new(async move { Ok(execute(client, request.build().await?).await?) })
    }
}
