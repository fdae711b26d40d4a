//! One call to one route, and what came of it.

use bytes::Bytes;
use http::header;
use llm_core::{Failure, Kind};
use llm_http::{Answer, Body, ResponseExt};
use llm_stack::{HttpBackend, StackService};
use tower::ServiceExt;

use super::findings::Sample;

/// Says what is wrong with an answer.
pub(super) type Check<'a> = &'a (dyn Fn(&Answer) -> Result<(), Failure> + Sync);

/// One route under trial.
pub(super) struct Trial<'a, P> {
    pub(super) policy: &'a str,
    pub(super) service: &'a StackService<HttpBackend>,
    /// Called after each call.
    pub(super) progress: &'a P,
}

impl<P: Fn()> Trial<'_, P> {
    /// Posts `body` to `path`. Returns the sample, and the body of a whole answer that passed `check`.
    pub(super) async fn send(
        &self,
        label: String,
        path: &str,
        body: impl Into<Body>,
        check: Check<'_>,
    ) -> (Sample, Option<Bytes>) {
        let mut sample = Sample {
            label,
            failure: None,
            attempts: Vec::new(),
        };
        let request = http::Request::post(path).header(header::CONTENT_TYPE, "application/json");
        let Ok(request) = request.body(body.into()) else {
            sample.failure = Some(Failure::new(Kind::InvalidRequest, "the path is not a URI"));
            return (sample, None);
        };
        let Ok(response) = self.service.clone().oneshot(request).await;
        let report = response.report().cloned();
        let whole = response.body().as_bytes().cloned();
        let answer = response.into_answer().await;
        sample.failure = answer.and_then(|it| is_complete(&it).and(check(&it))).err();
        sample.attempts = report.map(|it| it.attempts()).unwrap_or_default();
        (self.progress)();
        let whole = whole.filter(|_| sample.failure.is_none());
        (sample, whole)
    }
}

fn is_complete(answer: &Answer) -> Result<(), Failure> {
    if answer.is_truncated() {
        return Err(Failure::new(
            Kind::InvalidOutput,
            "the answer was cut off at the output cap",
        ));
    }
    Ok(())
}
