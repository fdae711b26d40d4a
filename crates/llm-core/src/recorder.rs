use tokio::time::Instant;

use crate::{
    Attempt, Billing, Context, End, Ending, Failure, Kind, Outcome, Price, Protocol, Report,
    Served, Summary, Verdict, outcome::Author,
};

/// Puts one call to a backend on the trail, however it ends.
///
/// Every layer's service has one around its inner service. Only the innermost writes, since the others find
/// that the trail has grown.
#[derive(Debug)]
pub struct Recorder<'a> {
    cx: &'a Context,
    started: Instant,
    /// How many attempts the route had when the call began; `None` once the call is recorded.
    earlier_attempts: Option<usize>,
    request_id: Option<String>,
    price: Option<Price>,
}

impl<'a> Recorder<'a> {
    /// Starts the clock of a call under `cx`.
    pub fn start(cx: &'a Context) -> Self {
        Self {
            cx,
            started: Instant::now(),
            request_id: None,
            price: None,
            earlier_attempts: cx.record(|record| count_under(cx, &record.attempts)),
        }
    }

    /// Gives the price of the model that is called, where the route's own price may not be it.
    pub fn set_price(&mut self, price: Option<Price>) {
        self.price = price;
    }

    /// Notes the provider's id for the call.
    pub fn set_request_id(&mut self, id: Option<String>) {
        self.request_id = id;
    }

    /// Gives `kind` as the reason for an attempt that a layer further in has recorded as cancelled during this call.
    fn amend(&self, kind: Kind) {
        self.cx.edit_latest(|attempt| {
            if attempt.verdict == Verdict::Failed(Kind::Cancelled)
                && attempt.started >= self.started
            {
                attempt.verdict = Verdict::Failed(kind);
            }
        });
    }

    /// Records `outcome`. The record of a stream is completed when the stream ends.
    pub fn finish<P: Protocol>(mut self, outcome: &mut Outcome<P>) {
        match outcome {
            Err(failed) => {
                let mut summary = failed.response().and_then(P::summary).unwrap_or_default();
                summary.usage = summary.usage.or(failed.failure.usage());
                let has_response = failed.response().is_some();
                let billing = Billing::of_failure(&failed.failure, &summary, has_response);
                let is_written = self.write(Verdict::Failed(failed.kind()), Some(summary), billing);
                // Middleware that gave up on a layer further in has left its attempt on the trail as cancelled.
                if !is_written && failed.is_inner_error() {
                    self.amend(failed.kind());
                }
            }
            Ok(response) => {
                let summary = P::summary(response);
                let is_whole = P::is_whole(response);
                let billing = Billing::of_answer(&summary.unwrap_or_default(), is_whole);
                if self.write(Verdict::of_answer(summary), summary, billing) && !is_whole {
                    let cx = self.cx.clone();
                    P::on_end(response, move |end| record_stream_end(&cx, end));
                }
            }
        }
    }

    /// Returns whether the attempt was written here, rather than by a layer further in.
    fn write(&mut self, verdict: Verdict, summary: Option<Summary<'_>>, billing: Billing) -> bool {
        let Some(earlier_attempts) = self.earlier_attempts.take() else {
            return false;
        };
        let is_written = self.cx.record(|record| {
            let has_grown = count_under(self.cx, &record.attempts) > earlier_attempts;
            if has_grown || matches!(record.author, Author::Stored { .. }) {
                return false;
            }
            let mut attempt = self.cx.attempt(verdict, self.started);
            attempt.called = true;
            attempt.billing = billing;
            attempt.price = self.price.or(attempt.price);
            attempt.request_id = self.request_id.take();
            update(&mut attempt, summary);
            attempt.first_content = attempt.latency;
            // Most requests make one attempt, and an open stream keeps its report.
            record.attempts.reserve_exact(1);
            record.attempts.push(attempt);
            true
        });
        is_written == Some(true)
    }
}

impl Drop for Recorder<'_> {
    fn drop(&mut self) {
        if self.earlier_attempts.is_some() {
            let billing = if self.cx.take_unsent() {
                Billing::Free
            } else {
                Billing::CutOff { output: 0 }
            };
            self.write(Verdict::Failed(self.cx.drop_reason()), None, billing);
        }
    }
}

fn count_under(cx: &Context, attempts: &[Attempt]) -> usize {
    let is_under = |attempt: &&Attempt| attempt.leg.is_within(cx.leg());
    attempts.iter().filter(is_under).count()
}

fn update(attempt: &mut Attempt, summary: Option<Summary<'_>>) {
    attempt.latency = attempt.started.elapsed();
    if let Some(summary) = summary {
        attempt.usage = summary.usage;
        attempt.model = summary.model.map(str::to_owned);
    }
}

fn record_stream_end(cx: &Context, end: &End<'_>) {
    let verdict = match end.ending {
        Ending::Completed => Verdict::of_answer(end.summary),
        Ending::Failed(failure) => Verdict::Failed(failure.kind()),
        Ending::Dropped => Verdict::Failed(cx.drop_reason()),
    };
    cx.edit_latest(|attempt| {
        // A layer that turned the stream down has given the better reason.
        if attempt.verdict == Verdict::Ok {
            attempt.verdict = verdict;
        }
        if end.summary.is_some() || attempt.billing != Billing::Reported {
            let is_complete = matches!(end.ending, Ending::Completed);
            attempt.billing = Billing::of_answer(&end.summary.unwrap_or_default(), is_complete);
        }
        update(attempt, end.summary);
    });
}

impl Report {
    /// Says how the request ended for its caller. A stream that breaks later is recorded then.
    #[doc(hidden)]
    pub fn conclude<P: Protocol>(&self, outcome: &mut Outcome<P>) {
        let mut failure = None;
        if let Err(failed) = outcome {
            // The copy that the report keeps must not point back at it, or neither would be freed.
            failure = Some(failed.failure.clone().with_report(None));
            failed.failure = failed.failure.clone().with_report(Some(self.clone()));
        }
        let mut record = self.record();
        let is_answer = failure.as_ref().is_none_or(Failure::is_answer);
        record.served = is_answer.then(|| record.served.unwrap_or(Served::Primary));
        record.failure = failure;
        drop(record);

        if let Ok(response) = outcome
            && !P::is_whole(response)
        {
            let report = self.clone();
            P::on_end(response, move |end| {
                if let Ending::Failed(failure) = end.ending {
                    report.record().failure = Some(failure.clone().with_report(None));
                }
            });
        }
    }
}
