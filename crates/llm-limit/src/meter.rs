//! What a call is expected to use, and what it is charged in the end.

use std::sync::Arc;

use llm_core::{Call, End, Ending, Estimate, Kind, Kinds, Outcome, Protocol, Report, Usage};

use crate::{
    gate::Pass,
    tab::{Bill, Tab},
};

/// The output that is reserved for a request with no cap of its own.
const ASSUMED_OUTPUT: u64 = 1024;

/// What must be free under `limit` for a call to go ahead, and what it should reserve.
///
/// A guessed output takes at most a quarter of the limit, so that it does not block other calls.
pub(crate) fn assumed(estimate: Estimate, limit: u64, cost: impl Fn(&Usage) -> u64) -> (u64, u64) {
    let usage = |input, output| Usage {
        input,
        output,
        ..Usage::default()
    };
    let least = cost(&usage(estimate.input, estimate.max_output.unwrap_or(0)));
    let guess = if estimate.max_output.is_none() {
        cost(&usage(0, ASSUMED_OUTPUT))
    } else {
        0
    };
    (
        least.max(guess.min(1)),
        least.saturating_add(guess.min(limit.div_ceil(4))),
    )
}

type EstimateFn<P> = dyn Fn(&<P as Protocol>::Request) -> Estimate + Send + Sync;
type UsageFn<P> = dyn Fn(&<P as Protocol>::Response) -> Option<Usage> + Send + Sync;

/// Reads tokens from requests and responses.
pub(crate) struct Reader<P: Protocol> {
    pub(crate) estimate: Box<EstimateFn<P>>,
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

/// All that one layer holds for one call. Dropping it settles, so that happens exactly once.
pub(crate) struct Meter {
    pub(crate) pass: Option<Pass>,
    pub(crate) tab: Option<Arc<Tab>>,
    /// Only where tokens are counted.
    pub(crate) estimate: Option<Estimate>,
    /// For a layer that may have several attempts inside it, or none: the report, and its length before them.
    attempts: Option<(Report, usize)>,
    bill: Bill,
}

impl Meter {
    pub(crate) fn new(estimate: Option<Estimate>) -> Self {
        let bill = Bill::Used(Usage::default());
        Self {
            pass: None,
            tab: None,
            estimate,
            attempts: None,
            bill,
        }
    }

    /// Charges by the attempts that `report` gains from now on.
    pub(crate) fn follow(&mut self, report: Option<&Report>) {
        self.attempts = report.map(|report| (report.clone(), report.with_attempts(<[_]>::len)));
    }

    /// Readies `call` to go out. From here on, dropping the meter charges the estimate.
    pub(crate) fn send<P: Protocol>(&mut self, call: &mut Call<P>) {
        self.bill = Bill::Estimate;
        if self.estimate.is_some() {
            P::ask_for_usage(&mut call.request);
        }
        self.pass.iter_mut().for_each(Pass::send);
        if let Some(tab) = &self.tab {
            call.cx.set_ledger(tab.clone());
        }
    }

    /// Settles now, or moves into the body of a stream and settles at its end.
    pub(crate) fn finish<P: Protocol>(
        mut self: Box<Self>,
        outcome: &mut Outcome<P>,
        reader: &Reader<P>,
    ) {
        if let Some(pass) = &self.pass {
            pass.answered(outcome.as_ref().err().map(|failed| &failed.failure));
        }
        let response = match outcome {
            Ok(response) => response,
            Err(failed) => {
                self.charge_failure(failed.kind());
                let is_answer = failed.failure.is_answer();
                match failed.response_mut() {
                    Some(response) if is_answer || (reader.usage)(response).is_some() => response,
                    _ => return,
                }
            }
        };

        let stated = (reader.usage)(response);
        P::on_end(response, move |end| {
            self.charge(
                stated
                    .or_else(|| self.seen(end))
                    .map_or(Bill::Estimate, Bill::Used),
            )
        });
    }

    fn prompt(&self) -> Usage {
        Usage {
            input: self.estimate.map_or(0, |estimate| estimate.input),
            ..Usage::default()
        }
    }

    fn charge(&mut self, bill: Bill) {
        self.bill = bill;
        if let Some(pass) = &mut self.pass {
            pass.used = if let Bill::Used(usage) = bill {
                Some(usage.total())
            } else {
                None
            };
        }
    }

    fn charge_failure(&mut self, kind: Kind) {
        let prompt = self.prompt();
        self.charge(match kind {
            // The model may well have written its whole answer.
            Kind::Timeout | Kind::Cancelled | Kind::InvalidOutput => Bill::Estimate,
            Kind::Interrupted => Bill::Used(prompt),
            _ => Bill::Used(Usage::default()),
        });
        // Providers bill no error, but count its prompt against their rate limit.
        let reached_provider =
            self.attempts.is_none() && kind != Kind::Network && !Kinds::LOCAL.contains(kind);
        if let Some(pass) = self
            .pass
            .as_mut()
            .filter(|pass| reached_provider && pass.used.is_some())
        {
            pass.used = Some(prompt.input);
        }
    }

    /// The provider's own figures, made up from what arrived where they are missing or not final.
    fn seen(&self, end: &End<'_>) -> Option<Usage> {
        let answer = end.summary?;
        let stated = answer.usage.unwrap_or_default();
        if matches!(end.ending, Ending::Completed) && stated.total() > 0 {
            return Some(stated);
        }
        let input = if stated.input > 0 {
            stated.input
        } else {
            self.prompt().input
        };
        let is_final = stated.output > 0 && answer.is_finished;
        let output = if is_final {
            stated.output
        } else {
            stated.output.max(answer.estimated_output)
        };
        Some(Usage {
            input,
            output,
            ..stated
        })
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let (mut price, mut others) = (None, Vec::new());
        if let Some((report, before)) = self.attempts.take().filter(|_| self.estimate.is_some()) {
            report.with_attempts(|attempts| {
                let calls = attempts
                    .iter()
                    .skip(before)
                    .filter(|attempt| attempt.called);
                let mut calls = calls.map(|it| {
                    (
                        it.usage,
                        it.route.as_ref().and_then(|it| it.price().copied()),
                    )
                });
                match calls.next_back() {
                    // A cache inside answered, or no route took the request.
                    None => self.charge(Bill::Used(Usage::default())),
                    Some((usage, last)) => {
                        price = last;
                        if let (Bill::Estimate, Some(usage)) = (self.bill, usage) {
                            self.charge(Bill::Used(usage));
                        }
                    }
                }
                others.extend(calls.filter_map(|(usage, price)| Some((usage?, price))));
            });
        }
        if let Some(tab) = &self.tab {
            tab.settle(self.bill, price, &others);
        }
    }
}
