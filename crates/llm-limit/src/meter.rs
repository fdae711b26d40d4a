//! What one layer holds for a call, and what the call is charged in the end.

use std::sync::Arc;

use llm_core::{
    Attempt, Billing, Call, Context, Custom, Estimate, Forecast, Kind, Outcome, Protocol,
    Reservation, Usage, Verdict,
};

use crate::{counters::Counters, limit::Subject, limiter::Permit, store::Key};

/// How fast a model is taken to have written while nothing arrived, in tokens a second.
const OUTPUT_PER_SECOND: f64 = 100.0;

type EstimateFn<P> = dyn Fn(&<P as Protocol>::Request) -> Estimate + Send + Sync;
type UsageFn<P> = dyn Fn(&<P as Protocol>::Response) -> Option<Usage> + Send + Sync;

/// Reads tokens from requests and responses.
pub(crate) struct Reader<P: Protocol> {
    pub(crate) estimate: Box<EstimateFn<P>>,
    /// Only for a user's own types. On HTTP the edge has recorded the usage already.
    pub(crate) usage: Box<UsageFn<P>>,
}

impl<P: Protocol> Default for Reader<P> {
    fn default() -> Self {
        Self {
            estimate: Box::new(P::estimate),
            usage: Box::new(|_| None),
        }
    }
}

impl<Req: Send + 'static, Res: Send + 'static, Err: Send + 'static> Reader<Custom<Req, Res, Err>> {
    pub(crate) fn custom(
        estimate: impl Fn(&Req) -> Estimate + Send + Sync + 'static,
        usage: impl Fn(&Res) -> Option<Usage> + Send + Sync + 'static,
    ) -> Self {
        Self {
            estimate: Box::new(estimate),
            usage: Box::new(move |response| usage(response)),
        }
    }
}

impl<P: Protocol> Reader<P> {
    /// Puts the usage that the user's closure finds in `outcome` on the request's report.
    pub(crate) fn report_usage(&self, outcome: &Outcome<P>, cx: &Context) {
        let response = match outcome {
            Ok(response) => Some(response),
            Err(failed) => failed.response(),
        };
        if let Some(usage) = response.and_then(&self.usage) {
            cx.record_usage(usage);
        }
    }
}

/// A call's permit and reservations. Dropping the meter settles them, so that happens exactly once.
///
/// It charges the calls that the report has gained in the meantime. So it is right whether one attempt, several or
/// none ran inside the layer.
pub(crate) struct Meter {
    pub(crate) permit: Option<Permit>,
    pub(crate) reservations: Vec<Arc<dyn Reservation>>,
    /// `None` where no limit or budget counts tokens.
    forecast: Option<Forecast>,
    counters: Counters,
    history: Key,
    cx: Context,
    /// How many calls the report held when the request went on; `None` until it has.
    calls_before: Option<usize>,
    /// How many it held when the request came back. A stream can outlive the start of a later call.
    calls_after: usize,
}

impl Meter {
    /// A meter that goes by, and adds to, the history of answers under `history`.
    pub(crate) fn new<P: Protocol>(
        counters: &Counters,
        history: Key,
        estimate: Option<Estimate>,
        cx: &Context,
    ) -> Self {
        let forecast = estimate.map(|estimate| Forecast {
            can_lower_cap: P::CAN_LOWER_CAP,
            ..counters.histories().forecast(history, estimate)
        });
        Self {
            permit: None,
            reservations: Vec::new(),
            forecast,
            counters: counters.clone(),
            history,
            cx: cx.clone(),
            calls_before: None,
            calls_after: usize::MAX,
        }
    }

    pub(crate) fn forecast(&self) -> Forecast {
        self.forecast.unwrap_or_default()
    }

    /// Readies `call` to go on, with the cap that its reservations pay for.
    pub(crate) fn start<P: Protocol>(&mut self, call: &mut Call<P>) {
        self.calls_before = Some(self.cx.calls().len());
        if let Some(permit) = &mut self.permit {
            permit.mark_sent();
        }
        let Some(forecast) = &mut self.forecast else {
            return;
        };
        P::ask_for_usage(&mut call.request);
        let reservations = call.cx.reservations().iter();
        let lowered_cap = reservations.filter_map(|it| it.lowered_cap()).min();
        forecast.cap = lowered_cap.or(forecast.cap);
        P::lower_cap(&mut call.request, lowered_cap);
    }

    /// Settles now, or at the end of the stream in `outcome`.
    pub(crate) fn finish<P: Protocol>(mut self: Box<Self>, outcome: &mut Outcome<P>) {
        self.calls_after = self.cx.calls().len();
        if let Some(permit) = &self.permit {
            permit.record_outcome(outcome.as_ref().err().map(|failed| &failed.failure));
        }
        let answer = match outcome {
            Ok(response) => Some(response),
            Err(failed) if failed.failure.is_answer() => failed.response_mut(),
            Err(_) => None,
        };
        if let Some(answer) = answer {
            P::on_end(answer, move |_| drop(self));
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let (Some(forecast), Some(calls_before)) = (self.forecast, self.calls_before) else {
            for reservation in &self.reservations {
                reservation.settle(&[]);
            }
            return;
        };
        let calls = self.cx.calls();
        let mut charges = Vec::new();
        for call in calls.iter().take(self.calls_after).skip(calls_before) {
            let usage = charged_usage(call, &forecast);
            if call.billing == Billing::Reported {
                let histories = self.counters.histories();
                histories.record(self.history, usage.output, forecast.cap, call.started);
            }
            if let Some(permit) = &mut self.permit {
                permit.charge(usage.total());
                if permit.subject() == Subject::Route && is_error_from_provider(call) {
                    permit.charge(forecast.input);
                }
            }
            charges.push((usage, call.price));
        }
        for reservation in &self.reservations {
            reservation.settle(&charges);
        }
    }
}

/// Providers do not bill an error, but they count its prompt against their rate limit.
fn is_error_from_provider(call: &Attempt) -> bool {
    call.billing == Billing::Free && call.verdict != Verdict::Failed(Kind::Network)
}

/// The provider's own figures, completed with estimates where they are missing or not final.
fn charged_usage(call: &Attempt, forecast: &Forecast) -> Usage {
    let stated = call.usage.unwrap_or_default();
    let output = match call.billing {
        Billing::Free => return Usage::default(),
        Billing::Reported => return stated,
        Billing::Unreported { output: 0 } => forecast.typical_output,
        Billing::Unreported { output } => output,
        Billing::CutOff { output: arrived } => {
            // The model may have been reasoning for as long as nothing arrived.
            let silence = match arrived {
                0 => call.latency,
                _ => call.first_content,
            };
            let unseen = (silence.as_secs_f64() * OUTPUT_PER_SECOND) as u64;
            let longest = forecast.longest_output.max(forecast.assumed_output);
            let most = longest.min(forecast.cap.unwrap_or(u64::MAX));
            (arrived + unseen).min(most).max(arrived)
        }
    };
    Usage {
        input: match stated.input {
            0 => forecast.input,
            input => input,
        },
        output: output.max(stated.output),
        billed_nano_usd: None,
        ..stated
    }
}
