//! Metrics, a span and a log line for every request, all made from its [`Report`] when it ends.

mod handles;
mod measure;
mod trace;

use std::{borrow::Cow, fmt, sync::Arc, time::Duration};

use tokio::time::Instant;
use tracing::{Instrument, Span};

use self::measure::Meter;
use crate::{
    Answer, Call, End, Ending, Kind, Next, Outcome, Protocol, Report, Scope, Served, Step, Verdict,
};

type Listener = dyn Fn(&Finished<'_>) + Send + Sync;

/// Reports every request once, when it ends: answered, failed, or left by its caller. Put it outermost.
///
/// It emits a `tracing` span after OpenTelemetry's GenAI conventions, an event with the target
/// `llm::request`, and these metrics through version 0.25 of the `metrics` facade. None holds a prompt,
/// an answer or a key. Past 1,000 requests in a tenth of a second, a thread hands its figures over every 10 ms,
/// which needs tokio's timers.
///
/// | Metric | Labels besides `policy` |
/// |---|---|
/// | `llm_requests_total` | `served`, `outcome` |
/// | `llm_request_duration_seconds` | |
/// | `llm_attempts_total` | `route`, `outcome` |
/// | `llm_retries_total`, `llm_cost_nanousd_total` | `route` |
/// | `llm_route_latency_seconds`, `llm_route_first_content_seconds` | `route` |
/// | `llm_tokens_total` | `route`, `type` |
///
/// ```
/// use llm_core::{Body, ObserveLayer};
/// use tower::{ServiceBuilder, ServiceExt};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), std::io::Error> {
/// let service = ServiceBuilder::new()
///     .layer(ObserveLayer::new("support").on_finish(|request| println!("{}", request.report.trail())))
///     .service_fn(async |_| Ok::<_, std::io::Error>(http::Response::new(Body::from("Hello"))));
/// service.oneshot(http::Request::new(Body::default())).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct ObserveLayer(Arc<Observer>);

#[derive(Clone)]
struct Observer {
    meter: Arc<Meter>,
    listeners: Vec<Arc<Listener>>,
}

crate::layer!(ObserveLayer => Observe);

impl ObserveLayer {
    /// Labels what it reports with `policy`, the name of the feature or stack.
    pub fn new(policy: impl Into<String>) -> Self {
        Self(Arc::new(Observer {
            meter: Arc::new(Meter::new(policy.into())),
            listeners: Vec::new(),
        }))
    }

    /// Also tells `listener` of each request. It runs on the request's task, so it must be quick.
    pub fn on_finish(mut self, listener: impl Fn(&Finished<'_>) + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.0)
            .listeners
            .push(Arc::new(listener));
        self
    }
}

impl fmt::Debug for ObserveLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ObserveLayer")
            .field(&self.0.meter.policy())
            .finish()
    }
}

/// A request that has ended. See [`ObserveLayer::on_finish`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Finished<'a> {
    /// The name that the layer was given.
    pub policy: &'a str,
    /// The scope's tenant.
    pub tenant: Option<&'a str>,
    /// How the answer was produced; `None` if the caller got no content.
    pub served: Option<Served>,
    /// How it ended. A caller who left is `cancelled`.
    pub outcome: Verdict,
    /// From its entry to its end, a stream's included.
    pub duration: Duration,
    /// Its attempts, usage and cost.
    pub report: &'a Report,
}

impl Finished<'_> {
    /// Whether the caller got a model's whole answer, fresh or stored.
    pub fn succeeded(&self) -> bool {
        !matches!(self.outcome, Verdict::Failed(_)) && self.served != Some(Served::Degraded)
    }

    /// The calls that repeated an earlier one on the same route.
    pub fn retries(&self) -> usize {
        self.report.with_attempts(|all| {
            (0..all.len())
                .filter(|&at| measure::is_retry(all, at))
                .count()
        })
    }
}

impl<P: Protocol> Step<P> for ObserveLayer {
    const NEEDS_REPORT: bool = true;

    async fn run(&self, call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        let Some(report) = call.cx.report().cloned() else {
            return next.run(call).await;
        };
        let span = trace::open::<P>(self.0.meter.policy(), &call.request);
        // Made before the call, so that it is dropped after it, when the cancelled attempt is on the trail.
        let mut watch = Watch {
            observer: Some(Cow::Borrowed(&self.0)),
            report,
            scope: call.cx.scope().cloned(),
            span: span.clone(),
            served: None,
            outcome: Verdict::Failed(Kind::Cancelled),
        };
        let mut outcome = next.run(call).instrument(span).await;
        match &mut outcome {
            Ok(response) => {
                watch.answered();
                if P::is_whole(response) {
                    watch.end(&End::completed(P::answer(response)));
                } else {
                    let watch = watch.into_owned();
                    P::on_end(response, move |end| watch.end(end));
                }
            }
            Err(failed) => {
                watch.outcome = Verdict::Failed(failed.kind());
                if failed.failure.is_answer() {
                    watch.answered();
                }
            }
        }
        outcome
    }
}

/// Reports its request when it is dropped, so that no way of ending is missed.
struct Watch<'a> {
    observer: Option<Cow<'a, Arc<Observer>>>,
    report: Report,
    scope: Option<Scope>,
    span: Span,
    served: Option<Served>,
    outcome: Verdict,
}

impl Watch<'_> {
    fn into_owned(mut self) -> Watch<'static> {
        Watch {
            observer: self
                .observer
                .take()
                .map(|observer| Cow::Owned(observer.into_owned())),
            report: self.report.clone(),
            scope: self.scope.take(),
            span: self.span.clone(),
            ..self
        }
    }

    fn answered(&mut self) {
        self.served = Some(*self.report.record().served.get_or_insert(Served::Primary));
    }

    fn end(mut self, end: &End<'_>) {
        self.outcome = match end.ending {
            Ending::Completed if end.answer.is_some_and(Answer::is_truncated) => Verdict::Truncated,
            Ending::Completed => Verdict::Ok,
            Ending::Failed(failure) => Verdict::Failed(failure.kind()),
            Ending::Dropped => Verdict::Failed(Kind::Cancelled),
        };
        trace::record_answer(&self.span, end.answer);
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let Some(observer) = &self.observer else {
            return;
        };
        let now = Instant::now();
        let finished = Finished {
            policy: observer.meter.policy(),
            tenant: self.scope.as_ref().and_then(Scope::tenant_name),
            served: self.served,
            outcome: self.outcome,
            duration: now.saturating_duration_since(self.report.started()),
            report: &self.report,
        };
        observer.meter.measure(&finished, now);
        trace::close(&self.span, &finished);
        for listener in &observer.listeners {
            listener(&finished);
        }
    }
}
