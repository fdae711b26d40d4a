use tokio::time::Instant;

use crate::{Answer, Context, End, Ending, Failure, Outcome, Protocol, Verdict, report::Author};

/// Puts one call to a backend on the trail, however it ends.
///
/// Every layer's service has one around its inner service. Only the innermost writes, since the others find
/// that the trail has grown.
pub(super) struct Recorder<'a> {
    cx: &'a Context,
    /// When the call began, and how many attempts its route had by then.
    start: Option<(Instant, usize)>,
}

impl<'a> Recorder<'a> {
    pub(super) fn start(cx: &'a Context) -> Self {
        let so_far = cx.record(|record| {
            record
                .attempts
                .iter()
                .filter(|it| it.leg.is_within(cx.leg()))
                .count()
        });
        Self {
            cx,
            start: so_far.map(|so_far| (Instant::now(), so_far)),
        }
    }

    /// Records `outcome`. Returns whether it was written here.
    pub(super) fn finish<P: Protocol>(
        mut self,
        outcome: &Outcome<P>,
        answer: Option<&Answer>,
    ) -> bool {
        self.write(
            verdict(outcome.as_ref().err().map(|failed| &failed.failure), answer),
            answer,
        )
    }

    fn write(&mut self, verdict: Verdict, answer: Option<&Answer>) -> bool {
        let (Some((started, so_far)), cx) = (self.start.take(), self.cx) else {
            return false;
        };
        let written = cx.record(|record| {
            let grown = record
                .attempts
                .iter()
                .filter(|it| it.leg.is_within(cx.leg()))
                .count()
                > so_far;
            if grown || matches!(record.author, Author::Stored { .. }) {
                return false;
            }
            let mut attempt = cx.attempt(verdict, started);
            attempt.called = true;
            attempt.latency = started.elapsed();
            attempt.first_content = attempt.latency;
            attempt.usage = answer.and_then(|answer| answer.usage);
            attempt.model = answer
                .map(|answer| answer.model.clone())
                .filter(|model| !model.is_empty());
            record.attempts.push(attempt);
            true
        });
        written == Some(true)
    }
}

impl Drop for Recorder<'_> {
    fn drop(&mut self) {
        if self.start.is_some() {
            self.write(Verdict::Failed(self.cx.drop_reason()), None);
        }
    }
}

/// Completes the record of a stream's attempt.
pub(super) fn stream_ended(cx: &Context, end: &End<'_>) {
    let verdict = match end.ending {
        Ending::Completed => verdict(None, end.answer),
        Ending::Failed(failure) => Verdict::Failed(failure.kind()),
        Ending::Dropped => Verdict::Failed(cx.drop_reason()),
    };
    cx.edit_latest(|attempt| {
        // A layer that turned the stream down has given the better reason.
        if attempt.verdict == Verdict::Ok {
            attempt.verdict = verdict;
        }
        attempt.latency = attempt.started.elapsed();
        attempt.usage = end.answer.and_then(|answer| answer.usage);
        attempt.model = end
            .answer
            .map(|answer| answer.model.clone())
            .filter(|model| !model.is_empty());
    });
}

fn verdict(failure: Option<&Failure>, answer: Option<&Answer>) -> Verdict {
    match failure {
        Some(failure) => Verdict::Failed(failure.kind()),
        None if answer.is_some_and(Answer::is_truncated) => Verdict::Truncated,
        None => Verdict::Ok,
    }
}
