use std::time::Duration;

use llm_core::{Failure, Kind, Report};
use llm_http::{Body, HttpService};
use tokio::time::Instant;

/// What a caller saw of one request, with the body read to its end.
#[derive(Debug)]
#[non_exhaustive]
pub struct Seen {
    /// The status.
    pub status: u16,
    /// The headers.
    pub headers: http::HeaderMap,
    /// The answer's text, or why there is no whole answer.
    pub text: Result<String, Failure>,
    /// What the layers reported.
    pub report: Option<Report>,
    /// The time to the end of the body, on tokio's clock.
    pub elapsed: Duration,
}

impl Seen {
    /// A header's value; empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    }

    /// The answer's text, or the kind of failure: for `assert_eq!`.
    pub fn outcome(&self) -> Result<&str, Kind> {
        self.text.as_deref().map_err(Failure::kind)
    }
}

/// Sends `request` through a clone of `service`, which has at least one layer, and reads the whole response.
/// An error from the service is seen as a `network` failure.
pub fn ask<S: HttpService>(
    service: &S,
    request: http::Request<Body>,
) -> impl Future<Output = Seen> + use<S> {
    see(service.clone(), request)
}

async fn see(service: impl HttpService, request: http::Request<Body>) -> Seen {
    let started = Instant::now();
    let response = service.dispatch(request).await;
    let (mut parts, body) = response
        .unwrap_or_else(|_| llm_http::error_response(Failure::from(Kind::Network), None))
        .into_parts();
    let text = match parts.extensions.remove() {
        Some(failure) => Err(failure),
        None => body
            .into_answer()
            .await
            .map(|answer| answer.text().into_owned()),
    };
    let (status, report) = (parts.status.as_u16(), parts.extensions.remove());
    Seen {
        status,
        headers: parts.headers,
        text,
        report,
        elapsed: started.elapsed(),
    }
}
