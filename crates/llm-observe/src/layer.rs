use std::{fmt, sync::Arc};

use llm_core::{
    Call, End, Ending, Kind, Next, Outcome, Protocol, Report, Scope, Served, Step, Verdict,
};
use tracing::{Instrument, Span};

use crate::{Finished, measure::Meter, trace};

type Listener = dyn Fn(&Finished<'_>) + Send + Sync;

/// Reports every request once, when it ends: answered, failed, or left by its caller. Put it outermost.
///
/// It emits a `tracing` span after OpenTelemetry's GenAI conventions, an event with the target
/// `llm::request`, and these metrics through version 0.25 of the `metrics` facade. None holds a prompt,
/// an answer or a key.
///
/// | Metric | Labels besides `policy` |
/// |---|---|
/// | `llm_requests_total` | `served`, `outcome` |
/// | `llm_request_duration_seconds` | |
/// | `llm_attempts_total` | `route`, `outcome` |
/// | `llm_retries_total`, `llm_cost_nanousd_total` | `route` |
/// | `llm_route_latency_seconds`, `llm_route_first_content_seconds` | `route` |
/// | `llm_tokens_total` | `route`, `type` |
#[derive(Clone)]
pub struct ObserveLayer(Arc<Observer>);

#[derive(Clone)]
struct Observer {
    meter: Meter,
    listeners: Vec<Arc<Listener>>,
}

llm_core::layer!(ObserveLayer);
llm_http::layer!(ObserveLayer => ObserveService);

impl ObserveLayer {
    /// Labels what it reports with `policy`, the name of the feature or stack.
    pub fn new(policy: impl Into<String>) -> Self {
        Self(Arc::new(Observer {
            meter: Meter::new(policy.into()),
            listeners: Vec::new(),
        }))
    }

    /// Adds the label `client`, which is the scope's tenant, to the counts of requests, tokens and cost. Use it where
    /// tenants' names are your own and few: those past the first 1,024 share the label `other`.
    pub fn by_client(mut self) -> Self {
        Arc::make_mut(&mut self.0).meter.label_clients();
        self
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

impl<P: Protocol> Step<P> for ObserveLayer {
    async fn run(&self, call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        let Some(report) = call.cx.report().cloned() else {
            return next.run(call).await;
        };
        let span = trace::open::<P>(self.0.meter.policy(), &call.request);
        // Made before the call, so that it is dropped after it, when the cancelled attempt is on the trail.
        let mut watch = Watch {
            observer: self.0.clone(),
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
                P::on_end(response, move |end| watch.end(end));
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
struct Watch {
    observer: Arc<Observer>,
    report: Report,
    scope: Option<Scope>,
    span: Span,
    served: Option<Served>,
    outcome: Verdict,
}

impl Watch {
    fn answered(&mut self) {
        self.served = Some(self.report.mark_answered());
    }

    fn end(mut self, end: &End<'_>) {
        self.outcome = match end.ending {
            Ending::Completed => Verdict::of_answer(end.summary),
            Ending::Failed(failure) => Verdict::Failed(failure.kind()),
            Ending::Dropped => Verdict::Failed(Kind::Cancelled),
        };
        trace::record_answer(&self.span, end.summary);
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let observer = &self.observer;
        let finished = Finished {
            policy: observer.meter.policy(),
            tenant: self.scope.as_ref().and_then(Scope::tenant_name),
            served: self.served,
            outcome: self.outcome,
            duration: self.report.started().elapsed(),
            report: &self.report,
        };
        observer.meter.measure(&finished);
        trace::close(&self.span, &finished);
        for listener in &observer.listeners {
            listener(&finished);
        }
    }
}
