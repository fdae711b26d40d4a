//! Exports spans over OTLP, as OpenTelemetry's standard variables say.

use std::{error::Error, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use llm_stack::{Body, HttpBackend};
use opentelemetry::{propagation::TextMapPropagator, trace::TracerProvider};
use opentelemetry_http::{HeaderExtractor, HeaderInjector, HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use tokio::{runtime::Handle, time::timeout};
use tower::ServiceExt;
use tracing::{Level, Span, Subscriber};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, filter::Targets, registry::LookupSpan};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Dropping it sends the spans that are still pending.
pub(super) struct Exporter(SdkTracerProvider);

impl Exporter {
    /// It must be called inside a multi-threaded tokio runtime.
    pub(super) fn from_env() -> Result<Self, Box<dyn Error + Send + Sync>> {
        if let Some(protocol) = setting("PROTOCOL")
            && protocol != "http/protobuf"
        {
            let cause = format!(
                "OTEL_EXPORTER_OTLP_PROTOCOL is {protocol:?}, but only http/protobuf is spoken"
            );
            return Err(cause.into());
        }
        let millis = setting("TIMEOUT").map(|millis| millis.parse()).transpose();
        let millis = millis
            .map_err(|_| "OTEL_EXPORTER_OTLP_TIMEOUT takes a whole number of milliseconds")?;
        let client = Client {
            backend: HttpBackend::new(),
            runtime: Handle::try_current()?,
            timeout: millis.map_or(DEFAULT_TIMEOUT, Duration::from_millis),
        };
        let exporter = SpanExporter::builder().with_http().with_http_client(client);
        let provider = SdkTracerProvider::builder()
            .with_resource(resource())
            .with_batch_exporter(exporter.build()?);
        Ok(Self(provider.build()))
    }

    pub(super) fn layer<S>(&self) -> impl Layer<S> + use<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        tracing_opentelemetry::layer()
            .with_tracer(self.0.tracer("llm-gateway"))
            .with_location(false)
            .with_threads(false)
            .with_filter(Targets::new().with_target(super::TARGET_PREFIX, Level::INFO))
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        if let Err(error) = self.0.shutdown() {
            tracing::warn!(%error, "the last spans could not be exported");
        }
    }
}

/// Makes `span` a child of the caller's span, and the parent that the provider is told of.
pub(super) fn join_trace(span: &Span, headers: &mut HeaderMap) {
    let propagator = TraceContextPropagator::new();
    if span
        .set_parent(propagator.extract(&HeaderExtractor(headers)))
        .is_ok()
    {
        propagator.inject_context(&span.context(), &mut HeaderInjector(headers));
    }
}

/// The exporter's setting `name` for traces, or else for all signals.
fn setting(name: &str) -> Option<String> {
    ["OTEL_EXPORTER_OTLP_TRACES_", "OTEL_EXPORTER_OTLP_"]
        .into_iter()
        .filter_map(|prefix| crate::process_env(&format!("{prefix}{name}")))
        .find(|value| !value.is_empty())
}

fn resource() -> Resource {
    let detected = Resource::builder().build();
    let name = detected.get(&"service.name".into());
    if name.is_some_and(|name| !name.as_str().starts_with("unknown_service")) {
        return detected;
    }
    Resource::builder().with_service_name("llm-gateway").build()
}

/// Sends through the stack's own HTTP client, so that exports honour the same proxies and certificates as calls.
#[derive(Debug)]
struct Client {
    backend: HttpBackend,
    /// The exporter calls from a thread of its own, which has no runtime.
    runtime: Handle,
    timeout: Duration,
}

#[async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let call = self.backend.clone().oneshot(request.map(Body::from));
        let limit = self.timeout;
        let Ok(response) = self
            .runtime
            .spawn(async move { timeout(limit, call).await })
            .await??;
        if !response.status().is_success() {
            tracing::warn!(
                status = response.status().as_u16(),
                "spans could not be exported"
            );
        }
        Ok(response.map(|_| Bytes::new()))
    }
}
