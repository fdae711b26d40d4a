use llm_core::{Deadline, ResponseFuture};
use llm_http::Body;
use reqwest::{Request, RequestBuilder, Response, ResponseBuilderExt};

use crate::Client;

/// Sends a request that was built with reqwest through a [`Client`].
pub trait SendThrough {
    /// Takes the place of `send`. A failure is a response with an error status, and every response has its
    /// [`Report`](crate::Report) among its extensions.
    ///
    /// The request's `timeout` becomes its deadline. The settings of the `reqwest::Client` that began the request
    /// play no part, its default headers included: give those to a [`ReqwestBackend`](crate::ReqwestBackend).
    fn send_through(self, client: &Client) -> ResponseFuture<Response, reqwest::Error>;
}

impl SendThrough for RequestBuilder {
    fn send_through(self, client: &Client) -> ResponseFuture<Response, reqwest::Error> {
        let (client, request) = (client.clone(), self.build());
        ResponseFuture::new(async move { execute(client, request?).await })
    }
}

pub(super) async fn execute(client: Client, mut request: Request) -> reqwest::Result<Response> {
    let (url, timeout) = (request.url().clone(), request.timeout_mut().take());
    let mut request = http::Request::try_from(request)?.map(Body::new);
    if let Some(timeout) = timeout {
        request.extensions_mut().insert(Deadline::after(timeout));
    }
    let Ok(mut response) = client.respond(request).await;
    // Only a builder can tell reqwest a response's URL.
    if let Some(located) = http::Response::builder().url(url).extensions_mut() {
        response.extensions_mut().extend(std::mem::take(located));
    }
    Ok(response.map(reqwest::Body::wrap).into())
}
